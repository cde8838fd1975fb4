"""Joins the label files to a result, and joins them again when they change."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._labels import disagreements
from oryxnb._labels.annotator_name import current_annotator, resolve_annotator
from oryxnb._labels.correction.alignment import TIED_SUFFIX, read_pass_fail
from oryxnb._labels.correction.corrected import uncorrectable_reason
from oryxnb._labels.disagreements import AnnotatorAnswer, Disagreement
from oryxnb._labels.items import LabelItems
from oryxnb._labels.label_facts import LabelledData, label_facts
from oryxnb._labels.label_file import QUEUE_SOURCES, Label, LabelLog
from oryxnb._labels.output_pairs import HUMAN_PREFERENCE, preference_names
from oryxnb._labels.questions import OutputQuestion, PairQuestion, Question
from oryxnb._labels.scales import answer_scale_for, human_labels
from oryxnb._labels.tag_book import TagBook
from oryxnb._labels.votes import tally
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData

# A metric, or the name of a preference.
Subject = MetricSpec | str


class AnnotatorLabels(NamedTuple):
    """One annotator's answers on a metric, by row, and the value of each possible answer, by its word."""

    metric: MetricSpec
    rows: dict[int, bool | float]
    choices: dict[str, float]


class LabelBook:
    """Reads and writes the labels of a result.

    Attributes:
        unlabelled: The result without the label files. `data` is the result joined to their current contents.
    """

    def __init__(self, unlabelled: ResultData, folder: Path) -> None:
        self.unlabelled = unlabelled
        self.folder = folder
        self.items = LabelItems(unlabelled)
        self.tags = TagBook(unlabelled, self.items, folder)
        labellable = [metric for metric in unlabelled.settings.metrics if metric.statistic is None]
        self._metrics = {metric.criterion: metric for metric in reversed(labellable)}
        self._preferences = {
            name: PairQuestion(unlabelled, self.items, folder, name) for name in preference_names(unlabelled)
        }
        self._cached: tuple[list[object], ResultData] | None = None

    @property
    def stamps(self) -> list[object]:
        """A value that changes whenever a label file changes. No file is read."""
        logs = [LabelLog(self.folder, criterion) for criterion in self._metrics]
        return [log.stamp() for log in (*logs, *(question.log for question in self._preferences.values()))]

    @property
    def annotator(self) -> str | None:
        """The name under which the views write labels and tags, or None if it is not known."""
        return current_annotator(self.folder)

    @property
    def data(self) -> ResultData:
        stamps = self.stamps
        if self._cached is None or self._cached[0] != stamps:
            self._cached = stamps, self._join()
        return self._cached[1]

    def _join(self) -> ResultData:
        unlabelled = self.unlabelled
        facts = {}
        columns: dict[str, Any] = {}
        labels_by_criterion = {criterion: LabelLog(self.folder, criterion).read() for criterion in self._metrics}
        for criterion, labels in labels_by_criterion.items():
            columns |= label_columns(unlabelled, self.items, self._metrics[criterion], labels.active)
        data = ResultData(unlabelled.df.assign(**columns), unlabelled.settings) if columns else unlabelled
        for criterion, labels in labels_by_criterion.items():
            if labels.active or labels.unreadable:
                question = OutputQuestion(data, self.items, self.folder, self._metrics[criterion])
                facts[criterion] = label_facts(question, labels)
                sampled_column = criterion + column_names.SAMPLED_SUFFIX
                if sampled_column in columns:
                    non_random_rows = [unit.rows[0] for unit in question.non_random_units(labels.active)]
                    columns[sampled_column].iloc[non_random_rows] = False
        pair_labels = list(unlabelled.facts.pair_labels)
        for name, pair_question in self._preferences.items():
            labels = pair_question.log.read()
            if labels.active or labels.unreadable:
                facts.setdefault(pair_question.criterion, label_facts(pair_question, labels))
                pair_labels = [label for label in pair_labels if label.name != name]
                pair_labels += pair_question.sampled_labels(labels.active)
        if not facts:
            return data
        run_facts = dataclasses.replace(unlabelled.facts, pair_labels=tuple(pair_labels))
        settings = dataclasses.replace(unlabelled.settings, facts=run_facts)
        return LabelledData(unlabelled.df.assign(**columns), settings, list(facts.values()))

    def subject(self, requested: Subject | None) -> Subject:
        """Resolve what to label. The default is whatever a judge or people score, or else the main metric."""
        settings = self.unlabelled.settings
        if isinstance(requested, MetricSpec):
            if requested.statistic is None:
                self._metrics.setdefault(requested.criterion, requested)
            return requested
        if requested is None:
            default = self._default_metric() or self._default_preference() or next(iter(settings.deciding), None)
            if default:
                return default
        names: dict[str, Subject] = {name: name for name in self._preferences}
        names |= {
            name: metric
            for metric in settings.metrics
            for name in (metric.criterion, metric.column, metric.label)
            if isinstance(name, str)
        }
        if requested not in names:
            pair_hint = ""
            if HUMAN_PREFERENCE in names:
                pair_hint = f', or "{HUMAN_PREFERENCE}" to choose between two arms\' outputs'
            raise SetupError(
                "Labels need a metric. Pass one of this result's by name, or a Metric; for one that people alone "
                f'score, Metric("helpful", "helpful_human"){pair_hint}.{did_you_mean(str(requested), names)}'
            )
        return names[str(requested)]

    def question(self, requested: Subject | None) -> Question:
        subject = self.subject(requested)
        if isinstance(subject, str):
            return self._preferences[subject]
        if subject.statistic is not None:
            raise SetupError(str(uncorrectable_reason(Measure(self.data, subject))))
        return self._output_question(subject)

    def answerable_question(self, requested: Subject | None) -> Question:
        """Like `question`, but raise if the result has no outputs to show to an annotator."""
        if len(self.unlabelled.df) and not self.items.has_outputs:
            raise SetupError("This result has no outputs to label. Its frame needs `output` or `output_<field>`.")
        return self.question(requested)

    def _output_question(self, metric: MetricSpec) -> OutputQuestion:
        return OutputQuestion(self.data, self.items, self.folder, metric)

    def questions(self) -> list[Question]:
        """Return a question for every metric and preference that can be labelled."""
        return [*map(self._output_question, self._metrics.values()), *self._preferences.values()]

    def _default_metric(self) -> MetricSpec | None:
        # The columns that a function reads can only be guessed, so metrics that name their column go first.
        for metric in sorted(self.unlabelled.settings.deciding, key=lambda metric: callable(metric.column)):
            has_judge = any(evaluator.billed or evaluator.rubric for evaluator in self.unlabelled.evaluators_of(metric))
            expects_labels = metric.human or metric.scale or metric.is_human_rated or metric.criterion in self.data.df
            if metric.statistic is None and (has_judge or expects_labels):
                return metric
        return None

    def _default_preference(self) -> str | None:
        """Return the preference that decides the verdict, or else the first that has a judge or labels."""
        if self.unlabelled.settings.preference in self._preferences:
            return self.unlabelled.settings.preference
        labelled = {label.name for label in self.data.facts.pair_labels}
        return next((name for name, question in self._preferences.items() if question.judges or name in labelled), None)

    def default_subjects(self) -> list[Subject]:
        """Return the default metric and the default preference, if they exist. The annotator opens the first."""
        if not self.items.has_outputs:
            return []
        return [subject for subject in (self._default_metric(), self._default_preference()) if subject]

    def labels_by(self, annotator: str | None) -> AnnotatorLabels | None:
        """Return an annotator's labels on the default metric, or None if views cannot offer to label it."""
        metric = self._default_metric() if self.items.has_outputs else None
        if not (metric and annotator):
            return None
        question = self._output_question(metric)
        rows: dict[int, bool | float] = {}
        for item, vote in question.votes().items():
            if annotator in vote.latest:
                _, value = vote.latest[annotator]
                rows |= dict.fromkeys(self.items.rows[item], question.answers.to_stored(value))
        return AnnotatorLabels(metric, rows, question.answers.choices)

    def toggle(self, metric: MetricSpec, row: int, *, passed: bool | float) -> None:
        """Label an output that the user picked, or undo the same label. `passed` is a grade on a graded metric."""
        question = self._output_question(metric)
        annotator = resolve_annotator(self.annotator)
        unit = question.unit_at(row)
        vote = question.votes().get(unit.item)
        last_label, last_value = vote.latest.get(annotator, (None, None)) if vote else (None, None)
        if last_value != passed:
            question.log.add(question.make_label(unit, float(passed), "chosen", annotator))
        elif last_label and last_label.source == "chosen":
            question.log.undo(last_label)

    def disagreements(self, subject: Subject) -> list[Disagreement]:
        return disagreements.disagreements(self.question(subject))

    def notes(self, subject: Subject) -> dict[int, tuple[AnnotatorAnswer, ...]]:
        """Return every annotator's answers and notes, by row."""
        return disagreements.notes(self.question(subject))

    def settle(self, subject: Subject, disagreement: Disagreement, value: float, note: str = "") -> None:
        """Resolve a disagreement with a value from `disagreement.choices`. The annotators' answers are kept."""
        question = self.question(subject)
        annotator = resolve_annotator(self.annotator)
        question.log.add(question.make_label(disagreement.unit, float(value), "settled", annotator, note))


def label_columns(
    data: ResultData, items: LabelItems, metric: MetricSpec, labels: list[Label]
) -> dict[str, "pd.Series[Any]"]:
    """Build a criterion's columns: the labels, whether each row is in the random sample, and any ties.

    Labels from the file override those already in the frame.
    """
    df, name = data.df, metric.criterion
    votes = tally((label for label in labels if label.item in items.rows), answer_scale_for(metric))
    if not votes and (name in df or not metric.is_human_rated):
        return {}
    values = human_labels(df, metric)
    sampled_column = name + column_names.SAMPLED_SUFFIX
    sampled = read_pass_fail(df, sampled_column, "Labels") == 1 if sampled_column in df else ~np.isnan(values)
    for item, vote in votes.items():
        for row in items.rows[item]:
            values[row] = vote.value
            sampled[row] |= any(_samples_row(data, items, label, row) for label in vote.random_labels)

    def column(cells: np.ndarray, dtype: Any = "boolean") -> "pd.Series[Any]":
        return pd.Series(cells, index=df.index).astype(dtype)

    in_sample = {sampled_column: column(items.first_repeats(sampled & ~np.isnan(values)))}
    if metric.scale:
        return {name: column(values, "Float64")} | in_sample
    tied = values == 0.5
    ties = {name + TIED_SUFFIX: column(tied)} if tied.any() or name + TIED_SUFFIX in df else {}
    return {name: column(np.where(tied, np.nan, values))} | in_sample | ties


def _samples_row(data: ResultData, items: LabelItems, label: Label, row: int) -> bool:
    """Whether a random label puts this row in the sample of the row's arm."""
    if label.source in QUEUE_SOURCES:
        return bool(items.sampled[row])
    # An imported sample of one arm is not a sample of another arm that happens to share some outputs.
    return label.arm not in data.arms or label.arm == data.arms[data.arm_codes[row]]
