"""`Annotator`: a blind, random queue of outputs for a person to label."""

from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from oryxnb import _columns
from oryxnb._analysis.alignment import Alignment
from oryxnb._analysis.corrected import Correction
from oryxnb._analysis.items import Item
from oryxnb._analysis.label_facts import askable
from oryxnb._analysis.labelled import LabelBook, whoami
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.study import Measure
from oryxnb._display import Displayable
from oryxnb._errors import ArgumentError, SetupError
from oryxnb._render.annotator import standing_html
from oryxnb._render.jinja import sendable, styled
from oryxnb._store.labels import Label


class Candidate(NamedTuple):
    """An output to label, with nothing that tells its arm or the judge's answer."""

    inputs: Any
    output: Any
    expected: Any


class Annotator(Displayable):
    """The labelling widget in a cell, and the same from code. Each action is on disk when it returns.

    Attributes:
        metric: What is being labelled.
        annotator: Whose labels these are. Each annotator is given the same queue.
        path: The label file.
    """

    def __init__(self, book: LabelBook, metric: MetricSpec, annotator: str | None) -> None:
        if len(book.bare.df) and not book.items.parts.has(_columns.OUTPUT):
            raise SetupError("This result has no outputs to label. Its frame needs `output` or `output_<field>`.")
        self.metric, self.annotator = metric, whoami(annotator)
        self._book, self._log, self._items = book, book.log(metric), book.items
        self.path = self._log.path
        self._queue = book.items.queue(askable(self._measure))
        self._offered: int | None = None

    @property
    def _measure(self) -> Measure:
        return Measure(self._book.study, self.metric)

    def _done(self) -> dict[Item, Label]:
        """This annotator's answers on outputs in this queue, the latest last."""
        queued, labels = set(map(self._items.of, self._queue)), self._log.read().standing
        own = (label for label in reversed(labels) if label.annotator == self.annotator and label.source == "queue")
        return dict(reversed({label.item: label for label in own if label.item in queued}.items()))

    def _next(self) -> int | None:
        done = self._done()
        return next((row for row in self._queue if self._items.of(row) not in done), None)

    def _candidate(self, row: int | None) -> Candidate | None:
        parts = (_columns.INPUT, _columns.OUTPUT, _columns.EXPECTED)
        return None if row is None else Candidate(*(self._items.parts.value(part, row) for part in parts))

    @property
    def current(self) -> Candidate | None:
        """The output to label next, or None when there are no more."""
        self._offered = self._next()
        return self._candidate(self._offered)

    def _answer(self, row: int | None, passed: bool | None, note: str) -> None:
        if row is None:
            raise SetupError("Nothing is left to label.")
        self._log.add(self._book.label(self._measure, row, passed, "queue", self.annotator, str(note)))
        self._offered = None

    def _asked(self) -> int | None:
        # The answer is about what was last looked at, even if another kernel has moved the queue since.
        return self._next() if self._offered is None else self._offered

    def label(self, passed: bool, note: str = "") -> None:
        """Say what the metric's column should hold for the current output."""
        if not isinstance(passed, bool | np.bool_):
            raise ArgumentError(f"A label is True or False, not {passed!r:.40}. To give none, use skip().")
        self._answer(self._asked(), bool(passed), note)

    def skip(self, note: str = "") -> None:
        """Pass over the current output for good."""
        self._answer(self._asked(), None, note)

    def undo(self) -> None:
        """Take back the last label or skip, if there is one. Its output is offered again."""
        if done := self._done():
            self._log.undo(done.popitem()[1])
        self._offered = None

    @property
    def progress(self) -> dict[str, tuple[int, int]]:
        """For each arm: the outputs that this annotator has labelled, and those in the queue."""
        study, labelled = self._book.bare, {item for item, label in self._done().items() if label.passed is not None}
        arms = study.arm_codes[self._queue]
        have = np.array([self._items.of(row) in labelled for row in self._queue], dtype=bool)
        return {arm: (int(have[arms == code].sum()), int((arms == code).sum())) for code, arm in enumerate(study.arms)}

    @property
    def alignment(self) -> Alignment:
        """The judge against the random labels so far."""
        return Correction(self._measure).alignment

    def __repr__(self) -> str:
        counts = ", ".join(f"{arm} {done:,} of {total:,}" for arm, (done, total) in self.progress.items())
        aligned = self.alignment
        return sendable(f"Labelled for {self.metric.label}: {counts}." + f"\n{aligned}" * bool(aligned.n))

    def _standing_html(self) -> Markup:
        seen = {row for item in self._done() for row in self._items.rows[item]}
        return standing_html(self._measure, self._items.parts, self.progress, seen)

    def _static_html(self) -> str:
        title = Markup('<div class="oryx-title">{}</div>').format(sendable(self.metric.label))
        return styled(title + self._standing_html(), "viewer")
