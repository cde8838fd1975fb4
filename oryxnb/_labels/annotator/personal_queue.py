"""One person's way through a question's random sample."""

from oryxnb._labels.correction.alignment import AnyAlignment
from oryxnb._labels.label_file import Item, Label
from oryxnb._labels.questions import Ask, Question


class PersonalQueue:
    """It keeps no place of its own: the file says how far a person is, so every view and kernel agrees.

    Nothing here tells of anyone else's answers.
    """

    def __init__(self, question: Question, annotator: str) -> None:
        self.question, self.annotator = question, annotator
        self._asks: dict[Item, Ask] = {}
        for ask in question.queue:
            self._asks.setdefault(ask.item, ask)
        self._read: tuple[object, list[Label]] | None = None

    @property
    def total(self) -> int:
        """An output that several arms share is asked about once."""
        return len(self._asks)

    def _own(self) -> list[Label]:
        """This person's labels on items in the queue, oldest first."""
        stamp = self.question.log.stamp()
        if self._read is None or self._read[0] != stamp:
            labels = self.question.log.read().standing
            self._read = stamp, [x for x in labels if x.annotator == self.annotator and x.item in self._asks]
        return self._read[1]

    def done(self) -> dict[Item, Label]:
        """The latest answer or skip on each item that this person has dealt with."""
        return {label.item: label for label in self.question.dealt_with(self._own())}

    def next(self) -> Ask | None:
        done = self.done()
        return next((ask for item, ask in self._asks.items() if item not in done), None)

    def answer(self, ask: Ask, value: float | None, note: str) -> None:
        """None is a skip."""
        self.question.log.add(self.question.label(ask, value, "queue", self.annotator, note))

    def last(self) -> Label | None:
        """What `undo` would take back. A sheet's labels came all at once, so they are not taken back one by one."""
        given = self.question.dealt_with(self._own())
        return next((label for label in reversed(given) if label.source == "queue"), None)

    def undo(self) -> tuple[Ask, Label] | None:
        """Take back the latest answer or skip, wherever it was given. Returns it, with what it was about."""
        if (last := self.last()) is None:
            return None
        self.question.log.undo(last)
        return self._asks[last.item], last

    def progress(self) -> dict[str, tuple[int, int]]:
        """For each arm, or two arms: how many this person has labelled, and how many are in the queue."""
        labelled = {item for item, label in self.done().items() if not label.skipped}
        counts = dict.fromkeys(self.question.groups, (0, 0))
        for ask in self.question.queue:
            done, total = counts[ask.group]
            counts[ask.group] = done + (ask.item in labelled), total + 1
        return counts

    def alignment(self) -> AnyAlignment:
        """The judge against this person alone."""
        votes = self.question.votes(self._own())
        return self.question.against({item: vote.value for item, vote in votes.items() if vote.random})
