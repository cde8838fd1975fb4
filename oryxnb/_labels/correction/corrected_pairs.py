"""People's preferences between arms: on their own, or correcting a pairwise judge."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from oryxnb._labels.correction.alignment import GradeAlignment, once_each
from oryxnb._labels.correction.corrected import OWN_LABELS
from oryxnb._labels.output_pairs import OutputPair, OutputPairs, preference_names
from oryxnb._labels.queue import LabelQueue
from oryxnb._labels.scales import PreferenceScale
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats import correction
from oryxnb._stats.intervals import moments

Method = Literal["corrected", "people", "too few labels"]


@dataclass(frozen=True, kw_only=True)
class CorrectedPair:
    """How often people prefer `arm` to `versus`, with a tie as half.

    Attributes:
        p: Against 0.5, not adjusted for other pairs.
        observed: The judge's own figure, or NaN where there is none.
        method: Under "too few labels", the figures are NaN.
    """

    name: str
    arm: str
    versus: str
    value: float
    low: float
    high: float
    p: float
    n_labels: int
    n_cases: int
    observed: float
    method: Method


class PairCorrection:
    """Each two arms are corrected with their own labels.

    Attributes:
        labelled: The pairs in the random sample, each with people's score for its `arm`.
    """

    def __init__(self, data: ResultData, name: str) -> None:
        self.data, self.name, self.pairs = data, name, OutputPairs(data, LabelQueue(data), name)
        self.labelled = self.pairs.labelled()

    @cached_property
    def alignment(self) -> GradeAlignment:
        """In the order shown, so that kappa does not depend on which arm is the better."""
        items, answers = [], []
        for pair, score in self.labelled if self.pairs.judge else ():
            item, arm_first = self.pairs.shown(pair)
            both = np.array([pair.score, score])
            items.append(item)
            answers.append(both if arm_first else 1 - both)
        judge, people = np.reshape(answers, (-1, 2)).T
        return PreferenceScale().alignment(*once_each(items, judge, people))

    @property
    def disputed_cases(self) -> tuple[str, ...]:
        """Those with a labelled pair on which the judge chose otherwise."""
        agree = PreferenceScale().agree
        cases = (x.case for x, people in self.labelled if x.score is not None and not agree(x.score, people))
        return tuple(self.data.cases[case] for case in dict.fromkeys(cases))

    @cached_property
    def figures(self) -> list[CorrectedPair]:
        """One for each two arms that are compared."""
        grouped: dict[tuple[str, str], list[OutputPair]] = {}
        for pair in self.pairs.every:
            grouped.setdefault((pair.arm, pair.versus), []).append(pair)
        return [self._figures(arm, versus, pairs) for (arm, versus), pairs in grouped.items()]

    def _figures(self, arm: str, versus: str, pairs: list[OutputPair]) -> CorrectedPair:
        size, cases = len(self.data.cases), np.array([pair.case for pair in pairs], dtype=np.intp)
        differs = moments(np.array([not pair.equal for pair in pairs], dtype=np.float64), cases, size).mean
        leads = moments(np.array([_lead(pair) for pair in pairs]), cases, size).mean
        # Two cases with one input and the same outputs share a label.
        own = {self.pairs.shown(x)[0]: (x, score) for x, score in self.labelled if (x.arm, x.versus) == (arm, versus)}
        value = low = high = p = math.nan
        method: Method = "too few labels"
        if len(own) >= OWN_LABELS:
            judge, people = np.full((2, size), np.nan)
            for pair, score in own.values():
                judge[pair.case], people[pair.case] = _lead(pair), score - 0.5
            sample = correction.Sample(judge, people, PreferenceScale.miss, self.data.layout.sampling.clusters)
            found = correction.lead(differs, leads, sample)
            low, high = (0.5 + end for end in found.interval(-0.5, 0.5))
            value, p = min(max(0.5 + found.value, 0.0), 1.0), found.p
            method = "corrected" if self.pairs.judge else "people"
        return CorrectedPair(
            name=self.name,
            arm=arm,
            versus=versus,
            value=value,
            low=low,
            high=high,
            p=p,
            n_labels=len(own),
            n_cases=len(np.unique(cases)),
            observed=0.5 + float(np.nanmean(leads)) if self.pairs.judge else math.nan,
            method=method,
        )


def _lead(pair: OutputPair) -> float:
    return 0.0 if pair.score is None else pair.score - 0.5


def pair_corrections(data: ResultData) -> list[PairCorrection]:
    """One for each preference that has a sample of labels."""
    return data.once(_pair_corrections)


def _pair_corrections(data: ResultData) -> list[PairCorrection]:
    labelled = {label.name for label in data.facts.pair_labels}
    return [PairCorrection(data, name) for name in preference_names(data) if name in labelled]


def corrected_preferences(data: ResultData) -> list[CorrectedPair]:
    """People's figures, for each two arms that have enough labels of their own."""
    return [each for found in pair_corrections(data) for each in found.figures if each.method != "too few labels"]
