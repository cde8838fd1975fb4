"""Human preferences between arms, used alone or to correct a pairwise judge."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from oryxnb._labels.correction.alignment import GradeAlignment, deduplicate
from oryxnb._labels.correction.corrected import MIN_ARM_LABELS
from oryxnb._labels.items import LabelItems
from oryxnb._labels.output_pairs import OutputPair, OutputPairs, preference_names
from oryxnb._labels.scales import PreferenceScale
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats import correction
from oryxnb._stats.intervals import moments

Method = Literal["corrected", "people", "too few labels"]


@dataclass(frozen=True, kw_only=True)
class CorrectedPair:
    """How often people prefer `arm` to `versus`, counting a tie as half.

    Attributes:
        p: The p-value against 0.5, not adjusted for multiple comparisons.
        observed: The judge's uncorrected rate, or NaN if there is no judge.
        method: If this is "too few labels", the estimates are NaN.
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
    """Corrects a preference for each pair of arms with that pair's labels.

    Attributes:
        labelled: The pairs in the random sample, each with the human score for its `arm`.
    """

    def __init__(self, data: ResultData, name: str) -> None:
        self.data, self.name, self.pairs = data, name, OutputPairs(data, LabelItems(data), name)
        self.labelled = self.pairs.human_scores()

    @cached_property
    def alignment(self) -> GradeAlignment:
        """The judge's agreement, computed in display order so that kappa does not depend on which arm is better."""
        items, answers = [], []
        judged_pairs = self.labelled if self.pairs.judge else []
        for pair, score in judged_pairs:
            item, arm_first = self.pairs.display_order(pair)
            both = np.array([pair.score, score])
            items.append(item)
            answers.append(both if arm_first else 1 - both)
        judge, human = np.reshape(answers, (-1, 2)).T
        return PreferenceScale().alignment(*deduplicate(items, judge, human))

    @property
    def disputed_cases(self) -> tuple[str, ...]:
        """The cases with a labelled pair on which the judge disagrees with the human label."""
        agree = PreferenceScale().agree
        cases = (pair.case for pair, human in self.labelled if pair.score is not None and not agree(pair.score, human))
        return tuple(self.data.cases[case] for case in dict.fromkeys(cases))

    @cached_property
    def figures(self) -> list[CorrectedPair]:
        """The corrected preference of each pair of arms that is compared."""
        grouped: dict[tuple[str, str], list[OutputPair]] = {}
        for pair in self.pairs.all:
            grouped.setdefault((pair.arm, pair.versus), []).append(pair)
        return [self._correct_pair(arm, versus, pairs) for (arm, versus), pairs in grouped.items()]

    def _correct_pair(self, arm: str, versus: str, pairs: list[OutputPair]) -> CorrectedPair:
        size, cases = len(self.data.cases), np.array([pair.case for pair in pairs], dtype=np.intp)
        differs = moments(np.array([not pair.equal for pair in pairs], dtype=np.float64), cases, size).mean
        leads = moments(np.array([_lead(pair) for pair in pairs]), cases, size).mean
        # Two cases with one input and the same outputs share a label.
        labels = {
            self.pairs.display_order(pair)[0]: (pair, score)
            for pair, score in self.labelled
            if (pair.arm, pair.versus) == (arm, versus)
        }
        value = low = high = p = math.nan
        method: Method = "too few labels"
        if len(labels) >= MIN_ARM_LABELS:
            judge, human = np.full((2, size), np.nan)
            for pair, score in labels.values():
                judge[pair.case], human[pair.case] = _lead(pair), score - 0.5
            sample = correction.Sample(judge, human, PreferenceScale.miss, self.data.layout.sampling.clusters)
            lead = correction.preference_margin(differs, leads, sample)
            low, high = (0.5 + end for end in lead.interval(-0.5, 0.5))
            value, p = min(max(0.5 + lead.value, 0.0), 1.0), lead.p
            method = "corrected" if self.pairs.judge else "people"
        return CorrectedPair(
            name=self.name,
            arm=arm,
            versus=versus,
            value=value,
            low=low,
            high=high,
            p=p,
            n_labels=len(labels),
            n_cases=len(np.unique(cases)),
            observed=0.5 + float(np.nanmean(leads)) if self.pairs.judge else math.nan,
            method=method,
        )


def _lead(pair: OutputPair) -> float:
    """Return the judge's score centred on 0, or 0 if there is no judge."""
    return 0.0 if pair.score is None else pair.score - 0.5


def pair_corrections(data: ResultData) -> list[PairCorrection]:
    """Return a correction for each preference that has a sample of labels."""
    return data.once(_pair_corrections)


def _pair_corrections(data: ResultData) -> list[PairCorrection]:
    labelled = {label.name for label in data.facts.pair_labels}
    return [PairCorrection(data, name) for name in preference_names(data) if name in labelled]


def corrected_preferences(data: ResultData) -> list[CorrectedPair]:
    """Return the corrected preference of each pair of arms that has enough labels."""
    return [
        pair for preference in pair_corrections(data) for pair in preference.figures if pair.method != "too few labels"
    ]
