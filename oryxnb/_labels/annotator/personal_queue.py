"""One annotator's progress through a question's random sample."""

from oryxnb._labels.correction.alignment import AnyAlignment
from oryxnb._labels.label_file import Item, Label
from oryxnb._labels.questions import LabelUnit, Question


class PersonalQueue:
    """One annotator's queue. It reveals nothing about other annotators' answers.

    The position is always derived from the label file, so every view and kernel agrees on it.
    """

    def __init__(self, question: Question, annotator: str) -> None:
        self.question, self.annotator = question, annotator
        self._units: dict[Item, LabelUnit] = {}
        for unit in question.queue:
            self._units.setdefault(unit.item, unit)
        self._cached: tuple[object, list[Label]] | None = None

    @property
    def total(self) -> int:
        """The number of items in the queue. An output that several arms share counts once."""
        return len(self._units)

    def _labels(self) -> list[Label]:
        """Return this annotator's labels on items in the queue, oldest first."""
        stamp = self.question.log.stamp()
        if self._cached is None or self._cached[0] != stamp:
            labels = [
                label
                for label in self.question.log.read().active
                if label.annotator == self.annotator and label.item in self._units
            ]
            self._cached = stamp, labels
        return self._cached[1]

    def responses(self) -> dict[Item, Label]:
        """Return this annotator's latest answer or skip on each item."""
        return {label.item: label for label in self.question.queue_responses(self._labels())}

    def next(self) -> LabelUnit | None:
        responses = self.responses()
        return next((unit for item, unit in self._units.items() if item not in responses), None)

    def answer(self, unit: LabelUnit, value: float | None, note: str) -> None:
        """Save an answer. A `value` of None is a skip."""
        self.question.log.add(self.question.make_label(unit, value, "queue", self.annotator, note))

    def last(self) -> Label | None:
        """Return the label that `undo` would remove. Labels from a sheet arrive together and are not undone singly."""
        responses = self.question.queue_responses(self._labels())
        return next((label for label in reversed(responses) if label.source == "queue"), None)

    def undo(self) -> tuple[LabelUnit, Label] | None:
        """Undo the latest answer or skip, from whichever view. Return its unit and label."""
        if (last := self.last()) is None:
            return None
        self.question.log.undo(last)
        return self._units[last.item], last

    def progress(self) -> dict[str, tuple[int, int]]:
        """Return, for each group, how many items this annotator has labelled and how many are in the queue."""
        labelled = {item for item, label in self.responses().items() if not label.skipped}
        counts = dict.fromkeys(self.question.groups, (0, 0))
        for unit in self.question.queue:
            done, total = counts[unit.group]
            counts[unit.group] = done + (unit.item in labelled), total + 1
        return counts

    def alignment(self) -> AnyAlignment:
        """Measure the judge's agreement with this annotator alone."""
        votes = self.question.votes(self._labels())
        return self.question.alignment({item: vote.value for item, vote in votes.items() if vote.random_labels})
