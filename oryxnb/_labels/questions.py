"""The questions that annotators answer about a result: a label for each output, or a choice for each pair.

The annotator, the sheets and the list of disagreements use only the `Question` interface, so they support both.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections import Counter
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from oryxnb._core import column_names
from oryxnb._core.run_info import EvaluatorInfo, PairLabel
from oryxnb._labels.correction.alignment import AnyAlignment
from oryxnb._labels.correction.corrected import score_transform, uncorrectable_reason
from oryxnb._labels.items import LabelItems, queue_order
from oryxnb._labels.label_file import QUEUE_SOURCES, Item, Label, LabelLog, Source
from oryxnb._labels.output_pairs import OutputPair, OutputPairs
from oryxnb._labels.scales import AnswerScale, PreferenceScale, answer_scale_for, human_labels
from oryxnb._labels.votes import Vote, tally
from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.judgements import ordered_answers
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData

# Adding a case can reorder the last few items of the queue, so up to this many gaps do not count as bias.
MAX_QUEUE_GAPS = 2


class LabelUnit(NamedTuple):
    """An item to label, as it occurs in one arm or pair of arms.

    Attributes:
        rows: The row of the output, or the two rows of a pair in the order shown.
        group: The name of the arm, or of the pair of arms.
        judged: The judge's answer on the annotators' scale. NaN if it has no answer of that kind.
    """

    item: Item
    rows: tuple[int, ...]
    group: str
    judged: float


class Question(ABC):
    """One criterion to label on one result.

    Attributes:
        subject: The metric, or the name of the preference.
        judges: The evaluators that answer the same question.
        caveat: The reason why these labels cannot correct the judge, or None.
    """

    subject: MetricSpec | str
    title: str
    answers: AnswerScale
    judges: list[EvaluatorInfo]
    caveat: str | None = None

    def __init__(self, data: ResultData, items: LabelItems, folder: Path, criterion: str) -> None:
        self.data, self.items, self.criterion = data, items, criterion
        self.log = LabelLog(folder, criterion)

    @property
    @abstractmethod
    def groups(self) -> list[str]:
        """The arms, or the pairs of arms."""

    @cached_property
    def queue(self) -> list[LabelUnit]:
        """The random sample in labelling order. An item appears once for each group that has it."""
        sample = self._sample()
        return [sample[index] for index in queue_order([unit.item for unit in sample])]

    @abstractmethod
    def _sample(self) -> list[LabelUnit]: ...

    @abstractmethod
    def _count_unjudged(self) -> tuple[int, int]:
        """Count the items missing from the queue: those the judge crashed on, and those it has yet to answer."""

    def empty_queue_message(self) -> str:
        """Return the message for an annotator who has reached the end of the queue."""
        crashed, waiting = self._count_unjudged()
        if not (crashed or waiting):
            if self.queue:
                return "Nothing is left to label."
            return "There is nothing to label yet: the result has no usable output or pair of different outputs."
        sentences = [
            "You have labelled all that the judge has answered." if self.queue else "Nothing can be labelled yet."
        ]
        if crashed:
            sentences.append(
                f"The judge crashed on {crashed:,}, so those are not offered: fix it, and run the sweep again."
            )
        if waiting:
            sentences.append(
                f"The judge has given no answer on {waiting:,}. They are offered once a run has judged them."
            )
        return " ".join(sentences)

    @abstractmethod
    def units_of(self, item: Item) -> list[LabelUnit]:
        """Return every occurrence of the item in this result."""

    @abstractmethod
    def judge_reason(self, unit: LabelUnit) -> str:
        """Return the judge's reason, without naming any arm."""

    @abstractmethod
    def labels_in_result(self) -> dict[Item, float]:
        """Return the human labels stored in the result itself, whose label file may not be available."""

    @abstractmethod
    def for_run(self, run: ResultData) -> "Question":
        """Return the same question for another run."""

    @property
    def rubric(self) -> str | None:
        return next((judge.rubric for judge in self.judges if judge.rubric), None)

    @property
    def judge_fingerprint(self) -> str | None:
        """A short fingerprint of the judges, or None if there is none."""
        return "".join(judge.fingerprint[:12] for judge in self.judges) or None

    def judge_answer(self, item: Item) -> float:
        """Return the judge's answer on an item, averaged if it answered more than once. NaN if it has none."""
        answers = [unit.judged for unit in self.units_of(item) if not math.isnan(unit.judged)]
        return fmean(answers) if answers else math.nan

    def alignment(self, human: dict[Item, float], judge: dict[Item, float] | None = None) -> AnyAlignment:
        """Measure how well this result's judge, or the answers in `judge`, agree with the `human` labels."""
        judged = [self.judge_answer(item) if judge is None else judge.get(item, math.nan) for item in human]
        both = np.array([judged, list(human.values())], dtype=np.float64)
        return self.answers.alignment(*both[:, ~np.isnan(both[0])])

    def votes(self, labels: list[Label] | None = None) -> dict[Item, Vote]:
        """Return the vote on each of this result's items, from `labels` or by default from the label file."""
        labels = self.log.read().active if labels is None else labels
        return tally((label for label in labels if self.units_of(label.item)), self.answers)

    def queue_responses(self, labels: list[Label]) -> list[Label]:
        """Return the labels that remove an item from the queue: skips, and answers on this question's scale."""
        return [
            label
            for label in labels
            if label.source in QUEUE_SOURCES and (label.skipped or self.answers.from_label(label) is not None)
        ]

    def _labelled_after_gaps(self, labels: list[Label], completed: set[Item]) -> list[LabelUnit]:
        """Return the units that were labelled in the queue but now follow unlabelled outputs of their group.

        An edit creates such gaps by adding or changing outputs. The outputs that it left unchanged are not a random
        sample, so their labels count only once the gaps are filled.
        """
        if not completed:
            return []
        imported = {label.item for label in labels if label.source == "import"}
        gaps = Counter[str]()
        units = []
        for unit in self.queue:
            if unit.item in imported:
                continue
            if unit.item not in completed:
                gaps[unit.group] += 1
            elif gaps[unit.group] > MAX_QUEUE_GAPS:
                units.append(unit)
        return units

    def non_random_units(self, labels: list[Label]) -> list[LabelUnit]:
        """Return the labelled units that do not count as a random sample.

        These are the units after gaps in the queue, and all units of a group in which over a quarter were skipped,
        since skipping that many is a way of choosing.
        """
        responses = self.queue_responses(labels)
        completed = {label.item for label in responses}
        answered = {label.item for label in responses if not label.skipped}
        skipped = completed - answered
        skips = Counter(unit.group for unit in self.queue if unit.item in skipped)
        answers = Counter(unit.group for unit in self.queue if unit.item in answered)
        biased_groups = {group for group, count in skips.items() if count > max(MAX_QUEUE_GAPS, answers[group] / 3)}
        biased = [unit for unit in self.queue if unit.group in biased_groups and unit.item in answered]
        return self._labelled_after_gaps(labels, completed) + biased

    def case_of(self, unit: LabelUnit) -> str:
        return self.data.cases[int(self.data.case_codes[unit.rows[0]])]

    def arms_of(self, unit: LabelUnit) -> list[str]:
        return [self.data.arms[self.data.arm_codes[row]] for row in unit.rows]

    def contents(self, unit: LabelUnit) -> tuple[Any, Any, list[Any]]:
        """Return the input, the expected value, and the output or outputs."""
        value, first = self.items.row_values.value, unit.rows[0]
        outputs = [value(column_names.OUTPUT, row) for row in unit.rows]
        return value(column_names.INPUT, first), value(column_names.EXPECTED, first), outputs

    def make_label(self, unit: LabelUnit, value: float | None, source: Source, annotator: str, note: str = "") -> Label:
        """Build a label to add to the log. A `value` of None is a skip."""
        fields: dict[str, Any] = {"passed": None} if value is None else self.answers.label_fields(value)
        fields |= zip(("input", "output", "second"), unit.item, strict=False)
        fields |= zip(("arm", "versus"), self.arms_of(unit), strict=False)
        if not math.isnan(unit.judged):
            fields["judged"] = self.answers.to_stored(unit.judged)
        return Label(
            **fields,
            case=self.case_of(unit),
            note=note,
            annotator=annotator,
            source=source,
            judge=self.judge_fingerprint,
        )


class OutputQuestion(Question):
    """Asks for a pass or fail, or a grade, on each output for a metric."""

    subject: MetricSpec

    def __init__(self, data: ResultData, items: LabelItems, folder: Path, metric: MetricSpec) -> None:
        super().__init__(data, items, folder, metric.criterion)
        self.subject, self.title, self.answers = metric, metric.label, answer_scale_for(metric)
        self.judges, self.measure = data.evaluators_of(metric), Measure(data, metric)
        factor, offset = score_transform(self.measure)
        reason = uncorrectable_reason(self.measure)
        if reason:
            self._judge_scores = np.full(len(data.df), np.nan)
        else:
            self._judge_scores = self.measure.reading.values * factor + offset
        self.caveat = None if metric.is_human_rated else reason

    @property
    def groups(self) -> list[str]:
        return self.data.arms

    def unit_at(self, row: int) -> LabelUnit:
        arm = self.data.arms[self.data.arm_codes[row]]
        return LabelUnit(self.items.item_at(row), (row,), arm, float(self._judge_scores[row]))

    def _sample(self) -> list[LabelUnit]:
        """Return the sampled rows that the metric counts and that its judge, if it has one, has scored."""
        reading = self.measure.reading
        eligible = reading.eligible if self.subject.is_human_rated else ~np.isnan(reading.values)
        return [self.unit_at(row) for row in np.flatnonzero(self.items.sampled & eligible).tolist()]

    def _count_unjudged(self) -> tuple[int, int]:
        if self.subject.is_human_rated:
            return 0, 0
        reading = self.measure.reading
        rows = self.items.sampled & (reading.unscored | reading.undecided)
        crashed = cells.crashed(self.data.df)
        return int((rows & crashed).sum()), int((rows & ~crashed & ~self.data.bad_replies).sum())

    def units_of(self, item: Item) -> list[LabelUnit]:
        return [self.unit_at(row) for row in self.items.rows.get(item, ())]

    def judge_reason(self, unit: LabelUnit) -> str:
        columns = [*self.subject.columns_named()[:1], *(column for judge in self.judges for column in judge.columns)]
        reasons = (self.items.row_values.cell(column + column_names.REASON_SUFFIX, unit.rows[0]) for column in columns)
        return next((str(reason) for reason in reasons if reason), "")

    def labels_in_result(self) -> dict[Item, float]:
        human = human_labels(self.data.df, self.subject)
        return {self.items.item_at(row): float(human[row]) for row in np.flatnonzero(~np.isnan(human)).tolist()}

    def for_run(self, run: ResultData) -> "OutputQuestion":
        # A metric's function cannot be stored, so a past run has its values in a column, under the same label.
        stored = next((metric for metric in run.settings.metrics if metric.label == self.title), self.subject)
        past_metric = dataclasses.replace(stored, scale=self.subject.scale)
        return OutputQuestion(run, LabelItems(run), self.log.path.parent, past_metric)


class PairQuestion(Question):
    """Asks which of two arms' outputs is better."""

    subject: str

    def __init__(self, data: ResultData, items: LabelItems, folder: Path, name: str) -> None:
        super().__init__(data, items, folder, name + column_names.HUMAN_SUFFIX)
        self.subject, self.title, self.answers = name, name, PreferenceScale()
        self.pairs = OutputPairs(data, items, name)
        self.judges = [self.pairs.judge] if self.pairs.judge else []

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(arm_pair_name(pair.arm, pair.versus) for pair in self.pairs.all))

    def _unit_for(self, pair: OutputPair) -> LabelUnit:
        item, arm_first = self.pairs.display_order(pair)
        score = math.nan if pair.score is None else pair.score
        if arm_first:
            return LabelUnit(item, pair.rows, arm_pair_name(pair.arm, pair.versus), score)
        return LabelUnit(item, pair.rows[::-1], arm_pair_name(pair.arm, pair.versus), 1 - score)

    @cached_property
    def _by_item(self) -> dict[Item, list[tuple[LabelUnit, OutputPair]]]:
        by_item: dict[Item, list[tuple[LabelUnit, OutputPair]]] = {}
        for pair in self.pairs.all:
            if not pair.equal:
                unit = self._unit_for(pair)
                by_item.setdefault(unit.item, []).append((unit, pair))
        return by_item

    def _sample(self) -> list[LabelUnit]:
        return [self._unit_for(pair) for pair in self.pairs.sampled]

    def _count_unjudged(self) -> tuple[int, int]:
        causes = Counter(pair.unmeasured for pair in self.data.facts.pairs if pair.name == self.subject)
        return causes["judge"], causes["due"]

    def units_of(self, item: Item) -> list[LabelUnit]:
        return [unit for unit, _ in self._by_item.get(item, ())]

    def find_pair(self, rows: tuple[int, int]) -> LabelUnit | None:
        """Return the unit made of these two rows, in either order, or None if there is none."""
        inputs, first = self.items.item_at(rows[0])
        _, second = self.items.item_at(rows[1])
        units = [*self.units_of((inputs, first, second)), *self.units_of((inputs, second, first))]
        arms = {self.data.arms[self.data.arm_codes[row]] for row in rows}
        return next((unit for unit in units if set(self.arms_of(unit)) == arms), None)

    def judge_reason(self, unit: LabelUnit) -> str:
        """Prefer the reason for the order that annotators see, so that "the first output" means the same to both."""
        judgement = next(pair.judgement for candidate, pair in self._by_item[unit.item] if candidate.rows == unit.rows)
        if not judgement:
            return ""
        first_arm = self.arms_of(unit)[0]
        with_reasons = [answer for answer in ordered_answers(judgement) if answer.reason]
        if same_order := next((answer.reason for answer in with_reasons if answer.first == first_arm), None):
            return same_order
        return f"Seeing them the other way round: {with_reasons[0].reason}" if with_reasons else ""

    def labels_in_result(self) -> dict[Item, float]:
        scores = {}
        for pair, score in self.pairs.human_scores():
            item, arm_first = self.pairs.display_order(pair)
            scores[item] = score if arm_first else 1 - score
        return scores

    def sampled_labels(self, labels: list[Label]) -> list[PairLabel]:
        """Return the human labels on the pairs of the random sample, in the form that a result stores."""
        stored, votes = self.labels_in_result(), self.votes(labels)
        pair_labels = []
        non_random = {unit.rows for unit in self.non_random_units(labels)}
        for pair in self.pairs.sampled:
            unit = self._unit_for(pair)
            vote = None if unit.rows in non_random else votes.get(unit.item)
            if unit.item in stored or (vote and any(self._samples_pair(label, pair) for label in vote.random_labels)):
                first_score = vote.value if vote else stored[unit.item]
                score = first_score if unit.rows == pair.rows else 1 - first_score
                case = self.data.cases[pair.case]
                pair_labels.append(
                    PairLabel(
                        name=self.subject, case_name=case, rep=pair.rep, arm=pair.arm, versus=pair.versus, score=score
                    )
                )
        return pair_labels

    def _samples_pair(self, label: Label, pair: OutputPair) -> bool:
        """Whether a random label puts this pair in the sample of its two arms."""
        # An imported sample of two arms is not a sample of two others that happen to share some outputs.
        label_arms = {label.arm, label.versus}
        return (
            label.source in QUEUE_SOURCES
            or label_arms == {pair.arm, pair.versus}
            or not label_arms <= set(self.data.arms)
        )

    def for_run(self, run: ResultData) -> "PairQuestion":
        return PairQuestion(run, LabelItems(run), self.log.path.parent, self.subject)


def arm_pair_name(arm: str, versus: str) -> str:
    return f"{arm} against {versus}"
