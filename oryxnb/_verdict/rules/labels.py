"""Rules on the label files: which labels were left out, how annotators agree, and whether the judge has changed."""

from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._labels.correction.alignment import MIN_LABELS, AnyAlignment
from oryxnb._labels.label_facts import label_facts_of
from oryxnb._labels.questions import MAX_QUEUE_GAPS
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import format_list
from oryxnb._verdict.findings import Finding, Level
from oryxnb._verdict.rules.judges import subject_of


def _items(finding: Finding, data: ResultData, number: int) -> str:
    return count(number, "pair" if isinstance(subject_of(finding, data), str) else "output")


def _kappa(alignment: AnyAlignment) -> str:
    return next(iter(alignment.figures.values()))


@dataclass(frozen=True, kw_only=True)
class JudgeChanged(Finding):
    """A judge that was edited after labelling. The fields are those of `JudgeHistory`."""

    before: AnyAlignment
    now: AnyAlignment
    previous: bool
    fresh: AnyAlignment

    def sentence(self, data: ResultData) -> str:
        earlier = "the previous judge" if self.previous else "the judge that they were given under"
        text = (
            f"The judge of {self.metric} has changed since labels were given. On {count(self.now.n, 'label')}, kappa "
            f"was {_kappa(self.before)} with {earlier}, and is now {_kappa(self.now)}."
        )
        if self.fresh.n:
            text += (
                f" On the {self.fresh.n:,} given since the change, which are a fair test, it is {_kappa(self.fresh)}."
            )
        if self.fresh.n < MIN_LABELS:
            more = count(MIN_LABELS - self.fresh.n, "more fresh one")
            text += f" Labels that a judge was tuned against are no longer a fair test of it: give {more}."
        return text


@dataclass(frozen=True, kw_only=True)
class _AffectedOutputs(Finding):
    outputs: int


class TiedLabels(_AffectedOutputs):
    def sentence(self, data: ResultData) -> str:
        return (
            f"On {self.metric}, people are evenly split on {_items(self, data, self.outputs)} "
            f"({format_list(self.cases)}). "
            "A tie counts as half a label each way. Settle it under Label disagreements, in the viewer."
        )


class GappedSample(_AffectedOutputs):
    def sentence(self, data: ResultData) -> str:
        return (
            f"The labels for {self.metric} pass over {count(self.outputs, 'new or changed output')}, so the later "
            "ones are no random sample. They count again once those are labelled, and the queue offers those first."
        )


@dataclass(frozen=True, kw_only=True)
class UnreadableLabels(Finding):
    lines: tuple[int, ...]

    def sentence(self, data: ResultData) -> str:
        lines = format_list(list(map(str, self.lines)))
        unreadable = count(len(self.lines), "unreadable line")
        return f"The label file of {self.metric} has {unreadable} ({lines}). The rest count."


class LabelsOnAnotherScale(_AffectedOutputs):
    def sentence(self, data: ResultData) -> str:
        return (
            f"Left out of the figures for {self.metric}: labels on {_items(self, data, self.outputs)} that were given "
            "on another scale. They count again if the metric goes back to it."
        )


@dataclass(frozen=True, kw_only=True)
class ChosenLabels(Finding):
    labels: int

    def sentence(self, data: ResultData) -> str:
        labels = count(self.labels, "label")
        return f"Left out of the figures for {self.metric}: {labels} on chosen outputs, which are not a random sample."


@dataclass(frozen=True, kw_only=True)
class RevisedLabels(Finding):
    labels: int

    def sentence(self, data: ResultData) -> str:
        return (
            f"On {_items(self, data, self.labels)} in the sample for {self.metric}, the label was changed outside the "
            "blind queue. The latest answer counts. Looking again only where the judge disagrees flatters the judge."
        )


class SkippedLabels(_AffectedOutputs):
    def sentence(self, data: ResultData) -> str:
        return (
            f"People skipped {_items(self, data, self.outputs)} for {self.metric}. The labels speak for the rest,"
            " unless over a quarter of an arm was skipped."
        )


@dataclass(frozen=True, kw_only=True)
class AnnotatorAgreement(Finding):
    annotators: tuple[str, str]
    alignment: AnyAlignment

    def sentence(self, data: ResultData) -> str:
        aligned = self.alignment
        return (
            f"On {self.metric}, {' and '.join(self.annotators)} agree on {round(aligned.agreement * aligned.n):,} of "
            f"{_items(self, data, aligned.n)}: {next(iter(aligned.figures))} {_kappa(aligned)}."
        )


def label_findings(data: ResultData) -> Iterator[Finding]:
    for facts in label_facts_of(data):
        title = facts.title
        if history := facts.history:
            level: Level = "warning" if history.fresh.n < MIN_LABELS else "note"
            yield JudgeChanged(level=level, metric=title, **vars(history))
        if facts.tied:
            cases = tuple(dict.fromkeys(facts.tied))
            yield TiedLabels(level="warning", metric=title, cases=cases, outputs=len(facts.tied))
        if facts.queue_gaps > MAX_QUEUE_GAPS:
            yield GappedSample(level="warning", metric=title, outputs=facts.queue_gaps)
        if facts.unreadable:
            yield UnreadableLabels(level="warning", metric=title, lines=facts.unreadable)
        if facts.other_scale:
            yield LabelsOnAnotherScale(level="warning", metric=title, outputs=facts.other_scale)
        if facts.chosen:
            yield ChosenLabels(metric=title, labels=facts.chosen)
        if facts.revised:
            yield RevisedLabels(metric=title, labels=facts.revised)
        if facts.skipped:
            yield SkippedLabels(metric=title, outputs=facts.skipped)
        for first, second, alignment in facts.annotators:
            yield AnnotatorAgreement(metric=title, annotators=(first, second), alignment=alignment)
