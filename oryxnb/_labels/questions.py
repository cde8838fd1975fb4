"""What people are asked about a result: a label for each output, or a choice within each pair.

The annotator, the sheets and the list of disagreements are written against `Question`, and serve both.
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
from oryxnb._core.run_info import PairLabel, ScorerInfo
from oryxnb._labels.correction.alignment import AnyAlignment
from oryxnb._labels.correction.corrected import stretch_of, why_uncorrected
from oryxnb._labels.label_file import IN_QUEUE, Item, Label, LabelLog, Source
from oryxnb._labels.output_pairs import OutputPair, OutputPairs
from oryxnb._labels.queue import LabelQueue, shuffled
from oryxnb._labels.scales import AnswerScale, PreferenceScale, answers_for, people_in
from oryxnb._labels.votes import Vote, tally
from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.judgements import showings
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData

# Adding a case can reorder the last few of the queue, so this many gaps do not bias a sample.
HARMLESS_GAPS = 2


class Ask(NamedTuple):
    """One thing to label.

    Attributes:
        rows: One output's, or those of a pair in the order shown.
        group: Its arm, or its two arms.
        judged: The judge's answer as people would give it. NaN if it has none, or none of that kind.
    """

    item: Item
    rows: tuple[int, ...]
    group: str
    judged: float


class Question(ABC):
    """One criterion of one result.

    Attributes:
        subject: The metric, or the name of the preference.
        judges: The evaluators that answer the same question.
        caveat: Why these labels will not correct the judge, if they will not.
    """

    subject: MetricSpec | str
    title: str
    answers: AnswerScale
    judges: list[ScorerInfo]
    caveat: str | None = None

    def __init__(self, data: ResultData, items: LabelQueue, folder: Path, criterion: str) -> None:
        self.data, self.items, self.criterion = data, items, criterion
        self.log = LabelLog(folder, criterion)

    @property
    @abstractmethod
    def groups(self) -> list[str]:
        """The arms, or the pairs of arms."""

    @cached_property
    def queue(self) -> list[Ask]:
        """The random sample, in its order. An item comes once for each group that has it."""
        sample = self._sample()
        return [sample[place] for place in shuffled([ask.item for ask in sample])]

    @abstractmethod
    def _sample(self) -> list[Ask]: ...

    @abstractmethod
    def _unjudged(self) -> tuple[int, int]:
        """How many items are not in the queue because the judge crashed on them, and because it has no answer yet."""

    def why_no_more(self) -> str:
        """What to say to a person who has reached the end of the queue."""
        crashed, waiting = self._unjudged()
        if not (self.queue or crashed or waiting):
            return "There is nothing to label yet: the result has no output, or pair of different outputs, that counts."
        told = ["You have labelled all that the judge has answered." if self.queue else "Nothing can be labelled yet."]
        if crashed:
            told.append(
                f"The judge crashed on {crashed:,}, so those are not offered: mend it, and run the sweep again."
            )
        if waiting:
            told.append(f"The judge has given no answer on {waiting:,}. They are offered once a run has judged them.")
        return " ".join(told) if crashed or waiting else "Nothing is left to label."

    @abstractmethod
    def asks(self, item: Item) -> list[Ask]:
        """Every place in this result that has the item."""

    @abstractmethod
    def reason(self, ask: Ask) -> str:
        """The judge's, with no word of the arms."""

    @abstractmethod
    def carried(self) -> dict[Item, float]:
        """People's answers as the result holds them, which may be from a file that is not at hand."""

    @abstractmethod
    def asked_of(self, other: ResultData) -> "Question":
        """The same question of another run."""

    @property
    def rubric(self) -> str | None:
        return next((judge.rubric for judge in self.judges if judge.rubric), None)

    @property
    def judge(self) -> str | None:
        """A short fingerprint of the judges, if they have one."""
        return "".join(judge.fingerprint[:12] for judge in self.judges) or None

    def judged(self, item: Item) -> float:
        """The judge's answer on an item, or its mean where it was asked more than once. NaN if it has none."""
        given = [ask.judged for ask in self.asks(item) if not math.isnan(ask.judged)]
        return fmean(given) if given else math.nan

    def against(self, people: dict[Item, float], judge: dict[Item, float] | None = None) -> AnyAlignment:
        """How this result's judge, or the answers in `judge`, line up with these labels."""
        said = [self.judged(item) if judge is None else judge.get(item, math.nan) for item in people]
        both = np.array([said, list(people.values())], dtype=np.float64)
        return self.answers.alignment(*both[:, ~np.isnan(both[0])])

    def votes(self, labels: list[Label] | None = None) -> dict[Item, Vote]:
        """On the items that this result has, from these labels or else from the file."""
        labels = self.log.read().standing if labels is None else labels
        return tally((label for label in labels if self.asks(label.item)), self.answers)

    def dealt_with(self, labels: list[Label]) -> list[Label]:
        """Those of these labels that take an item off the queue: a skip, or an answer of this kind."""
        return [x for x in labels if x.source in IN_QUEUE and (x.skipped or self.answers.read(x) is not None)]

    def _past_a_gap(self, labels: list[Label], in_queue: set[Item]) -> list[Ask]:
        """What was labelled in the queue, but now comes after new or changed outputs of its arm that have no label.

        The outputs that an edit left alone are no random sample, so these count only once the gaps are filled.
        """
        imported = {label.item for label in labels if label.source == "import"}
        gaps, found = Counter[str](), []
        for ask in (ask for ask in self.queue if ask.item not in imported) if in_queue else ():
            if ask.item not in in_queue:
                gaps[ask.group] += 1
            elif gaps[ask.group] > HARMLESS_GAPS:
                found.append(ask)
        return found

    def not_a_sample(self, labels: list[Label]) -> list[Ask]:
        """What is past a gap; and all of an arm of which over a quarter was skipped, since skipping is choosing."""
        dealt_with = self.dealt_with(labels)
        in_queue = {label.item for label in dealt_with}
        answered = {label.item for label in dealt_with if not label.skipped}
        skipped = in_queue - answered
        skips, answers = (
            Counter(ask.group for ask in self.queue if ask.item in items) for items in (skipped, answered)
        )
        chosen = {group for group, count in skips.items() if count > max(HARMLESS_GAPS, answers[group] / 3)}
        of_chosen = [ask for ask in self.queue if ask.group in chosen and ask.item in answered]
        return self._past_a_gap(labels, in_queue) + of_chosen

    def case_of(self, ask: Ask) -> str:
        return self.data.cases[int(self.data.case_codes[ask.rows[0]])]

    def arms_of(self, ask: Ask) -> list[str]:
        return [self.data.arms[self.data.arm_codes[row]] for row in ask.rows]

    def shown(self, ask: Ask) -> tuple[Any, Any, list[Any]]:
        """The input, the expected value, and the output or outputs."""
        value, first = self.items.parts.value, ask.rows[0]
        outputs = [value(column_names.OUTPUT, row) for row in ask.rows]
        return value(column_names.INPUT, first), value(column_names.EXPECTED, first), outputs

    def label(self, ask: Ask, value: float | None, source: Source, by: str, note: str = "") -> Label:
        """A label that is ready for the log. None is a skip."""
        fields: dict[str, Any] = {"passed": None} if value is None else self.answers.fields(value)
        fields |= zip(("input", "output", "second"), ask.item, strict=False)
        fields |= zip(("arm", "versus"), self.arms_of(ask), strict=False)
        if not math.isnan(ask.judged):
            fields["judged"] = self.answers.recorded(ask.judged)
        return Label(**fields, case=self.case_of(ask), note=note, annotator=by, source=source, judge=self.judge)


class OutputQuestion(Question):
    """A pass or fail, or a grade, for a metric."""

    subject: MetricSpec

    def __init__(self, data: ResultData, items: LabelQueue, folder: Path, metric: MetricSpec) -> None:
        super().__init__(data, items, folder, metric.criterion)
        self.subject, self.title, self.answers = metric, metric.label, answers_for(metric)
        self.judges, self.measure = data.scorers_of(metric), Measure(data, metric)
        factor, offset = stretch_of(self.measure)
        reason = why_uncorrected(self.measure)
        self._judged = np.full(len(data.df), np.nan) if reason else self.measure.reading.values * factor + offset
        self.caveat = None if metric.by_people else reason

    @property
    def groups(self) -> list[str]:
        return self.data.arms

    def ask(self, row: int) -> Ask:
        return Ask(self.items.of(row), (row,), self.data.arms[self.data.arm_codes[row]], float(self._judged[row]))

    def _sample(self) -> list[Ask]:
        """The rows that the metric counts and, if it has a judge, that were judged."""
        reading = self.measure.reading
        askable = reading.eligible if self.subject.by_people else ~np.isnan(reading.values)
        return [self.ask(row) for row in np.flatnonzero(self.items.sampled & askable).tolist()]

    def _unjudged(self) -> tuple[int, int]:
        reading = self.measure.reading
        rows = self.items.sampled & (reading.unscored | reading.undecided) & (not self.subject.by_people)
        crashed = cells.crashed(self.data.df)
        return int((rows & crashed).sum()), int((rows & ~crashed & ~self.data.bad_replies).sum())

    def asks(self, item: Item) -> list[Ask]:
        return [self.ask(row) for row in self.items.rows.get(item, ())]

    def reason(self, ask: Ask) -> str:
        columns = [*self.subject.columns_named()[:1], *(column for judge in self.judges for column in judge.columns)]
        reasons = (self.items.parts.cell(column + column_names.REASON_SUFFIX, ask.rows[0]) for column in columns)
        return next((str(reason) for reason in reasons if reason), "")

    def carried(self) -> dict[Item, float]:
        people = people_in(self.data.df, self.subject)
        return {self.items.of(row): float(people[row]) for row in np.flatnonzero(~np.isnan(people)).tolist()}

    def asked_of(self, other: ResultData) -> "OutputQuestion":
        # A metric's function cannot be stored, so a past run has its values in a column, under the same label.
        metric = next((each for each in other.settings.metrics if each.label == self.title), self.subject)
        then = dataclasses.replace(metric, scale=self.subject.scale)
        return OutputQuestion(other, LabelQueue(other), self.log.path.parent, then)


class PairQuestion(Question):
    """Which of two arms' outputs is better."""

    subject: str

    def __init__(self, data: ResultData, items: LabelQueue, folder: Path, name: str) -> None:
        super().__init__(data, items, folder, name + column_names.HUMAN_SUFFIX)
        self.subject, self.title, self.answers = name, name, PreferenceScale()
        self.pairs = OutputPairs(data, items, name)
        self.judges = [self.pairs.judge] if self.pairs.judge else []

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(group_of(pair.arm, pair.versus) for pair in self.pairs.every))

    def _ask(self, pair: OutputPair) -> Ask:
        item, arm_first = self.pairs.shown(pair)
        score = math.nan if pair.score is None else pair.score
        if arm_first:
            return Ask(item, pair.rows, group_of(pair.arm, pair.versus), score)
        return Ask(item, pair.rows[::-1], group_of(pair.arm, pair.versus), 1 - score)

    @cached_property
    def _by_item(self) -> dict[Item, list[tuple[Ask, OutputPair]]]:
        found: dict[Item, list[tuple[Ask, OutputPair]]] = {}
        for pair in self.pairs.every:
            if not pair.equal:
                ask = self._ask(pair)
                found.setdefault(ask.item, []).append((ask, pair))
        return found

    def _sample(self) -> list[Ask]:
        return [self._ask(pair) for pair in self.pairs.sampled]

    def _unjudged(self) -> tuple[int, int]:
        causes = Counter(pair.unmeasured for pair in self.data.facts.pairs if pair.name == self.subject)
        return causes["judge"], causes["due"]

    def asks(self, item: Item) -> list[Ask]:
        return [ask for ask, _ in self._by_item.get(item, ())]

    def between(self, one: int, other: int) -> Ask | None:
        """The pair that these two rows make, in either order."""
        (inputs, first), (_, second) = self.items.of(one), self.items.of(other)
        asks = [*self.asks((inputs, first, second)), *self.asks((inputs, second, first))]
        arms = {self.data.arms[self.data.arm_codes[row]] for row in (one, other)}
        return next((ask for ask in asks if set(self.arms_of(ask)) == arms), None)

    def reason(self, ask: Ask) -> str:
        """From the order that people see, so that "the first output" is theirs too."""
        judgement = next(pair.judgement for each, pair in self._by_item[ask.item] if each.rows == ask.rows)
        first = self.arms_of(ask)[0]
        given = [shown for shown in (showings(judgement) if judgement else ()) if shown.reason]
        same_order = next((shown.reason for shown in given if shown.first == first), None)
        return same_order or next((f"Seeing them the other way round: {shown.reason}" for shown in given), "")

    def carried(self) -> dict[Item, float]:
        found = {}
        for pair, score in self.pairs.labelled():
            item, arm_first = self.pairs.shown(pair)
            found[item] = score if arm_first else 1 - score
        return found

    def sampled_labels(self, labels: list[Label]) -> list[PairLabel]:
        """People's answers on the pairs of the random sample, as a result carries them."""
        carried, votes, found = self.carried(), self.votes(labels), []
        late = {ask.rows for ask in self.not_a_sample(labels)}
        for pair in self.pairs.sampled:
            ask = self._ask(pair)
            vote = None if ask.rows in late else votes.get(ask.item)
            if ask.item in carried or (vote and any(self._samples(label, pair) for label in vote.random)):
                first = vote.value if vote else carried[ask.item]
                score = first if ask.rows == pair.rows else 1 - first
                case = self.data.cases[pair.case]
                found.append(
                    PairLabel(
                        name=self.subject, case_name=case, rep=pair.rep, arm=pair.arm, versus=pair.versus, score=score
                    )
                )
        return found

    def _samples(self, label: Label, pair: OutputPair) -> bool:
        """An imported sample of two arms is no sample of two others that happen to share some outputs."""
        named = {label.arm, label.versus}
        return label.source in IN_QUEUE or named == {pair.arm, pair.versus} or not named <= set(self.data.arms)

    def asked_of(self, other: ResultData) -> "PairQuestion":
        return PairQuestion(other, LabelQueue(other), self.log.path.parent, self.subject)


def group_of(arm: str, versus: str) -> str:
    return f"{arm} against {versus}"
