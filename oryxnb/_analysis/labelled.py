"""Joins the label files to a result's frame, and keeps the two in step."""

import dataclasses
import getpass
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from oryxnb import _columns
from oryxnb._analysis.alignment import verdicts
from oryxnb._analysis.items import Item, Items
from oryxnb._analysis.label_facts import label_facts
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.study import Measure, Study
from oryxnb._errors import SetupError, did_you_mean
from oryxnb._store.labels import Label, LabelLog, Labels, Source


class Given(NamedTuple):
    """One annotator's answers on a metric, by row."""

    metric: MetricSpec
    rows: dict[int, bool]


def whoami(annotator: str | None = None) -> str:
    return annotator or os.environ.get("ORYXNB_ANNOTATOR") or getpass.getuser()


def _vote(labels: Iterable[Label]) -> float:
    """What most annotators said last. A tie is no label."""
    said = [passed for passed in {label.annotator: label.passed for label in labels}.values() if passed is not None]
    return np.nan if 2 * sum(said) == len(said) else float(2 * sum(said) > len(said))


class LabelBook:
    """`bare` is a result without the label files, and `study` is the same with them as they are now."""

    def __init__(self, bare: Study, folder: Path) -> None:
        self.bare, self.folder, self.items = bare, folder, Items(bare)
        self._metrics = {metric.criterion: metric for metric in reversed(bare.settings.metrics)}
        self._known: tuple[list[object], Study] | None = None

    def log(self, metric: MetricSpec) -> LabelLog:
        return LabelLog(self.folder, metric.criterion)

    @property
    def study(self) -> Study:
        stamps: list[object] = [self.log(metric).stamp() for metric in self._metrics.values()]
        if self._known is None or self._known[0] != stamps:
            self._known = stamps, self._joined()
        return self._known[1]

    def _joined(self) -> Study:
        found = {criterion: self.log(metric).read() for criterion, metric in self._metrics.items()}
        columns = {
            name: pd.Series(values, index=self.bare.df.index).astype("boolean")
            for criterion, labels in found.items()
            for name, values in self._columns(self._metrics[criterion], labels).items()
        }
        if not columns and not any(labels.unreadable for labels in found.values()):
            return self.bare
        study = Study(self.bare.df.assign(**columns), self.bare.settings)
        facts = {
            c: label_facts(study, self._metrics[c], self.items, found[c]) for c in found if any(vars(found[c]).values())
        }
        return Study(study.df, dataclasses.replace(study.settings, labels=facts))

    def _columns(self, metric: MetricSpec, labels: Labels) -> dict[str, np.ndarray]:
        df, name, mark = self.bare.df, metric.criterion, metric.criterion + _columns.SAMPLED_SUFFIX
        by_item: dict[Item, list[Label]] = {}
        for label in labels.standing:
            if label.item in self.items.rows:
                by_item.setdefault(label.item, []).append(label)
        if not by_item and (name in df or not metric.by_people):
            return {}
        values = verdicts(df, name, "Labels") if name in df else np.full(len(df), np.nan)
        sampled = verdicts(df, mark, "Labels") == 1 if mark in df else ~np.isnan(values)
        for item, given in by_item.items():
            # A label given after seeing the judge must not displace a blind one.
            random = [label for label in given if label.source != "chosen" and label.passed is not None]
            rows = self.items.rows[item]
            if random or not sampled[rows].any():
                values[rows] = _vote(random or given)
            for row in rows:
                sampled[row] |= any(self._samples(label, row) for label in random)
        return {name: values, mark: self.items.firsts(sampled & ~np.isnan(values))}

    def _samples(self, label: Label, row: int) -> bool:
        """An imported sample of one arm is no sample of another that happens to share some outputs."""
        arms = self.bare.arms
        own = label.arm not in arms or label.arm == arms[self.bare.arm_codes[row]]
        return bool(self.items.sampled[row]) if label.source == "queue" else own

    def metric(self, wanted: MetricSpec | str | None) -> MetricSpec:
        """The metric to label: the one named, else the one that a judge or people score, else the main one."""
        metrics = self.bare.settings.metrics
        if isinstance(wanted, MetricSpec):
            self._metrics.setdefault(wanted.criterion, wanted)
            return wanted
        if wanted is None and metrics:
            return self._judged() or self.bare.settings.judged[0]
        names = {name: m for m in metrics for name in (m.criterion, m.column, m.label) if isinstance(name, str)}
        if wanted not in names:
            raise SetupError(
                "Labels need a metric. Pass one of this result's by name, or a Metric; for one that people alone "
                f'score, Metric("helpful", "helpful_human").{did_you_mean(str(wanted), names)}'
            )
        return names[str(wanted)]

    def _judged(self) -> MetricSpec | None:
        # What a function reads is only a guess, so metrics that name their column go first.
        for metric in sorted(self.bare.settings.judged, key=lambda metric: callable(metric.column)):
            judges = any(scorer.billed or scorer.rubric for scorer in self.bare.scorers_of(metric))
            if judges or metric.human or metric.by_people or metric.criterion in self.study.df:
                return metric
        return None

    def offered(self) -> MetricSpec | None:
        """The metric for which views offer labelling without being asked."""
        return self._judged() if self.items.parts.has(_columns.OUTPUT) else None

    def label(self, measure: Measure, row: int, passed: bool | None, source: Source, by: str, note: str = "") -> Label:
        """A label for this row's output, ready for the log."""
        study, said = measure.study, float(measure.reading.values[row])
        has_judge = measure.is_rate and not measure.metric.by_people and not np.isnan(said)
        return Label(
            passed=passed,
            case=study.cases[study.case_codes[row]],
            arm=study.arms[study.arm_codes[row]],
            note=note,
            annotator=by,
            source=source,
            input=self.items.of(row)[0],
            output=self.items.of(row)[1],
            judge=study.judge_of(measure.metric),
            judged=bool(said) if has_judge else None,
        )

    def _own(self, metric: MetricSpec) -> dict[Item, Label]:
        labels = self.log(metric).read().standing
        return {label.item: label for label in labels if label.annotator == whoami() and label.passed is not None}

    def given(self, metric: MetricSpec) -> Given:
        own = self._own(metric).items()
        return Given(metric, {row: bool(label.passed) for item, label in own for row in self.items.rows.get(item, ())})

    def toggle(self, metric: MetricSpec, row: int, *, passed: bool) -> None:
        """Label a chosen output, or take back the same label."""
        last = self._own(metric).get(self.items.of(row))
        if last and last.source == "chosen" and last.passed == passed:
            self.log(metric).undo(last)
        else:
            self.log(metric).add(self.label(Measure(self.study, metric), row, passed, "chosen", whoami()))
