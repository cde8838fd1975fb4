"""Joins the label files to a result, and keeps the two in step."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._labels import disagreements
from oryxnb._labels.annotators import viewing, whoami
from oryxnb._labels.correction.corrected import why_uncorrected
from oryxnb._labels.disagreements import Disagreement, Said
from oryxnb._labels.label_columns import label_columns
from oryxnb._labels.label_facts import LabelledData, label_facts
from oryxnb._labels.label_file import LabelLog
from oryxnb._labels.output_pairs import BY_PEOPLE, preference_names
from oryxnb._labels.questions import OutputQuestion, PairQuestion, Question
from oryxnb._labels.queue import LabelQueue
from oryxnb._labels.tag_book import TagBook
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData

# A metric, or the name of a preference.
Subject = MetricSpec | str


class Given(NamedTuple):
    """One annotator's answers on a metric, by row, and the answers that can be given, by the word for each."""

    metric: MetricSpec
    rows: dict[int, bool | float]
    choices: dict[str, float]


class LabelBook:
    """`bare` is a result without the label files, and `data` is the same with them as they are now."""

    def __init__(self, bare: ResultData, folder: Path) -> None:
        self.bare, self.folder, self.items = bare, folder, LabelQueue(bare)
        self.tags = TagBook(bare, self.items, folder)
        labellable = [metric for metric in bare.settings.metrics if metric.statistic is None]
        self._metrics = {metric.criterion: metric for metric in reversed(labellable)}
        self._preferences = {name: PairQuestion(bare, self.items, folder, name) for name in preference_names(bare)}
        self._known: tuple[list[object], ResultData] | None = None

    @property
    def stamps(self) -> list[object]:
        """Differs whenever a label file does. It reads none of them."""
        logs = [LabelLog(self.folder, criterion) for criterion in self._metrics]
        return [log.stamp() for log in (*logs, *(question.log for question in self._preferences.values()))]

    @property
    def annotator(self) -> str | None:
        """Whose labels and tags the views write, if that is known."""
        return viewing(self.folder)

    @property
    def data(self) -> ResultData:
        stamps = self.stamps
        if self._known is None or self._known[0] != stamps:
            self._known = stamps, self._joined()
        return self._known[1]

    def _joined(self) -> ResultData:
        bare, facts = self.bare, {}
        columns: dict[str, Any] = {}
        found = {criterion: LabelLog(self.folder, criterion).read() for criterion in self._metrics}
        for criterion, labels in found.items():
            columns |= label_columns(bare, self.items, self._metrics[criterion], labels.standing)
        data = ResultData(bare.df.assign(**columns), bare.settings) if columns else bare
        for criterion, labels in found.items():
            if labels.standing or labels.unreadable:
                question = OutputQuestion(data, self.items, self.folder, self._metrics[criterion])
                facts[criterion] = label_facts(question, labels)
                mark = criterion + column_names.SAMPLED_SUFFIX
                if mark in columns:
                    columns[mark].iloc[[ask.rows[0] for ask in question.not_a_sample(labels.standing)]] = False
        pair_labels = list(bare.facts.pair_labels)
        for name, pairs in self._preferences.items():
            labels = pairs.log.read()
            if labels.standing or labels.unreadable:
                facts.setdefault(pairs.criterion, label_facts(pairs, labels))
                pair_labels = [label for label in pair_labels if label.name != name]
                pair_labels += pairs.sampled_labels(labels.standing)
        if not facts:
            return data
        known = dataclasses.replace(bare.facts, pair_labels=tuple(pair_labels))
        settings = dataclasses.replace(bare.settings, facts=known)
        return LabelledData(bare.df.assign(**columns), settings, list(facts.values()))

    def subject(self, wanted: Subject | None) -> Subject:
        """What to label: the one named, else the one that a judge or people score, else the main metric."""
        settings = self.bare.settings
        if isinstance(wanted, MetricSpec):
            if wanted.statistic is None:
                self._metrics.setdefault(wanted.criterion, wanted)
            return wanted
        if wanted is None:
            likeliest = self._judge_scored() or self._preference() or next(iter(settings.deciding), None)
            if likeliest:
                return likeliest
        names: dict[str, Subject] = {name: name for name in self._preferences}
        names |= {
            name: m for m in settings.metrics for name in (m.criterion, m.column, m.label) if isinstance(name, str)
        }
        if wanted not in names:
            choosing = f', or "{BY_PEOPLE}" to choose between two arms\' outputs' if BY_PEOPLE in names else ""
            raise SetupError(
                "Labels need a metric. Pass one of this result's by name, or a Metric; for one that people alone "
                f'score, Metric("helpful", "helpful_human"){choosing}.{did_you_mean(str(wanted), names)}'
            )
        return names[str(wanted)]

    def question(self, wanted: Subject | None) -> Question:
        subject = self.subject(wanted)
        if isinstance(subject, str):
            return self._preferences[subject]
        if subject.statistic is not None:
            raise SetupError(str(why_uncorrected(Measure(self.data, subject))))
        return self._about_outputs(subject)

    def question_to_ask(self, wanted: Subject | None) -> Question:
        """The same, for a person who is about to be shown outputs."""
        if len(self.bare.df) and not self.items.parts.has(column_names.OUTPUT):
            raise SetupError("This result has no outputs to label. Its frame needs `output` or `output_<field>`.")
        return self.question(wanted)

    def _about_outputs(self, metric: MetricSpec) -> OutputQuestion:
        return OutputQuestion(self.data, self.items, self.folder, metric)

    def questions(self) -> list[Question]:
        """Everything that people can be asked about this result."""
        return [*map(self._about_outputs, self._metrics.values()), *self._preferences.values()]

    def _judge_scored(self) -> MetricSpec | None:
        # What a function reads is only a guess, so metrics that name their column go first.
        for metric in sorted(self.bare.settings.deciding, key=lambda metric: callable(metric.column)):
            judges = any(scorer.billed or scorer.rubric for scorer in self.bare.scorers_of(metric))
            for_people = metric.human or metric.scale or metric.by_people or metric.criterion in self.data.df
            if metric.statistic is None and (judges or for_people):
                return metric
        return None

    def _preference(self) -> str | None:
        """The one that decides the verdict, or else the first that has a judge or labels."""
        if self.bare.settings.preference in self._preferences:
            return self.bare.settings.preference
        labelled = {label.name for label in self.data.facts.pair_labels}
        return next((name for name, asked in self._preferences.items() if asked.judges or name in labelled), None)

    def offered(self) -> MetricSpec | None:
        """The metric for which views offer a label on each output, without being asked."""
        return self._judge_scored() if self.items.parts.has(column_names.OUTPUT) else None

    def offered_subjects(self) -> list[Subject]:
        """That metric, and a preference that has a judge or labels. The annotator takes the first by default."""
        if not self.items.parts.has(column_names.OUTPUT):
            return []
        return [subject for subject in (self._judge_scored(), self._preference()) if subject]

    def given(self, metric: MetricSpec, me: str) -> Given:
        question = self._about_outputs(metric)
        own = {item: vote.latest[me][1] for item, vote in question.votes().items() if me in vote.latest}
        rows = {row: question.answers.recorded(value) for item, value in own.items() for row in self.items.rows[item]}
        return Given(metric, rows, question.answers.choices)

    def toggle(self, metric: MetricSpec, row: int, *, passed: bool | float) -> None:
        """Label a chosen output, or take back the same label. `passed` is a grade where the metric has a scale."""
        question, me = self._about_outputs(metric), whoami(self.annotator)
        ask = question.ask(row)
        vote = question.votes().get(ask.item)
        last, value = vote.latest.get(me, (None, None)) if vote else (None, None)
        if value != passed:
            question.log.add(question.label(ask, float(passed), "chosen", me))
        elif last and last.source == "chosen":
            question.log.undo(last)

    def disagreements(self, subject: Subject) -> list[Disagreement]:
        return disagreements.disagreements(self.question(subject))

    def notes(self, subject: Subject) -> dict[int, tuple[Said, ...]]:
        """Everyone's answers and notes, by row."""
        return disagreements.notes(self.question(subject))

    def settle(self, subject: Subject, disagreement: Disagreement, value: float, note: str = "") -> None:
        """Give the answer that stands, as one of `disagreement.choices`' values. People's own answers are kept."""
        question = self.question(subject)
        question.log.add(question.label(disagreement.ask, float(value), "settled", whoami(self.annotator), note))
