"""What several people's labels on one output come to."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from oryxnb._labels.label_file import RANDOM, Item, Label
from oryxnb._labels.scales import AnswerScale


@dataclass(frozen=True)
class Vote:
    """Every answer on one output, or pair, oldest first, each with its number."""

    answers: AnswerScale
    given: list[tuple[Label, float]]

    @cached_property
    def latest(self) -> dict[str, tuple[Label, float]]:
        """Each person's last answer, wherever it was given. To settle is not to answer for oneself."""
        return {label.annotator: (label, value) for label, value in self.given if label.source != "settled"}

    @cached_property
    def settlement(self) -> tuple[Label, float] | None:
        return next((each for each in reversed(self.given) if each[0].source == "settled"), None)

    @property
    def settled(self) -> bool:
        """A settlement decides until someone answers again. From then on it is one voice more."""
        return self.settlement is self.given[-1]

    @cached_property
    def value(self) -> float:
        if self.settled:
            return self.given[-1][1]
        voices = [*self.latest.values(), *filter(None, [self.settlement])]
        return self.answers.together([value for _, value in voices])

    @property
    def divided(self) -> bool:
        return len({value for _, value in self.latest.values()}) > 1

    @property
    def tied(self) -> bool:
        """Whether people disagree with no majority. Grades are averaged, so they never tie."""
        return self.divided and not self.settled and self.answers.evenly_split(self.value)

    @property
    def random(self) -> list[Label]:
        """The labels that put this output in a random sample."""
        return [label for label, _ in self.given if label.source in RANDOM]

    @property
    def revised(self) -> bool:
        """Whether answers given with the judge's in view have changed what the blind ones came to."""
        blind = {label.annotator: value for label, value in self.given if label.source in RANDOM}
        return bool(blind) and not self.settled and self.answers.together(list(blind.values())) != self.value


def tally(labels: Iterable[Label], answers: AnswerScale) -> dict[Item, Vote]:
    """The vote on each item that has an answer of this kind."""
    given: dict[Item, list[tuple[Label, float]]] = {}
    for label in labels:
        if (value := answers.read(label)) is not None:
            given.setdefault(label.item, []).append((label, value))
    return {item: Vote(answers, each) for item, each in given.items()}
