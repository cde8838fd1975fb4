"""Combines several annotators' labels on one item."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from oryxnb._labels.label_file import RANDOM_SOURCES, Item, Label
from oryxnb._labels.scales import AnswerScale


@dataclass(frozen=True)
class Vote:
    """All answers on one output or pair. `history` has each label with its numeric value, oldest first."""

    answers: AnswerScale
    history: list[tuple[Label, float]]

    @cached_property
    def latest(self) -> dict[str, tuple[Label, float]]:
        """Each annotator's latest answer, from any source. A settlement is not the annotator's personal answer."""
        return {label.annotator: (label, value) for label, value in self.history if label.source != "settled"}

    @cached_property
    def settlement(self) -> tuple[Label, float] | None:
        return next((answer for answer in reversed(self.history) if answer[0].source == "settled"), None)

    @property
    def settled(self) -> bool:
        """Whether a settlement decides the value. Once anyone answers again, it counts only as one more vote."""
        return self.settlement is self.history[-1]

    @cached_property
    def value(self) -> float:
        if self.settled:
            return self.history[-1][1]
        values = [value for _, value in self.latest.values()]
        if self.settlement:
            values.append(self.settlement[1])
        return self.answers.combine(values)

    @property
    def divided(self) -> bool:
        return len({value for _, value in self.latest.values()}) > 1

    @property
    def tied(self) -> bool:
        """Whether people disagree with no majority. Grades are averaged, so they never tie."""
        return self.divided and not self.settled and self.answers.is_tie(self.value)

    @property
    def random_labels(self) -> list[Label]:
        """The labels that put this output in a random sample."""
        return [label for label, _ in self.history if label.source in RANDOM_SOURCES]

    @property
    def revised(self) -> bool:
        """Whether answers given with the judge's answer visible have changed the outcome of the blind answers."""
        blind = {label.annotator: value for label, value in self.history if label.source in RANDOM_SOURCES}
        return bool(blind) and not self.settled and self.answers.combine(list(blind.values())) != self.value


def tally(labels: Iterable[Label], answers: AnswerScale) -> dict[Item, Vote]:
    """Return the vote on each item that has an answer on this scale."""
    histories: dict[Item, list[tuple[Label, float]]] = {}
    for label in labels:
        if (value := answers.from_label(label)) is not None:
            histories.setdefault(label.item, []).append((label, value))
    return {item: Vote(answers, history) for item, history in histories.items()}
