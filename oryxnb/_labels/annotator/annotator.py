"""`Annotator`: a blind, random queue of outputs for a person to label."""

from typing import Any, NamedTuple

from oryxnb._core.errors import SetupError
from oryxnb._labels.annotator.annotator_html import summary_html, summary_text
from oryxnb._labels.annotator.personal_queue import PersonalQueue
from oryxnb._labels.annotators import sign_in, whoami
from oryxnb._labels.correction.alignment import AnyAlignment
from oryxnb._labels.correction.corrected import Correction
from oryxnb._labels.correction.corrected_pairs import PairCorrection
from oryxnb._labels.label_book import LabelBook, Subject
from oryxnb._labels.questions import Ask
from oryxnb._metrics.measure import Measure
from oryxnb._ui.display import Displayable
from oryxnb._ui.jinja import sendable, styled


class Candidate(NamedTuple):
    """An output to label, with nothing that tells its arm or the judge's answer."""

    inputs: Any
    output: Any
    expected: Any


class CandidatePair(NamedTuple):
    """Two outputs to choose between, in a random order."""

    inputs: Any
    first: Any
    second: Any
    expected: Any


class Annotator(Displayable):
    """The labelling widget in a cell, and the same from code. Each action is on disk when it returns.

    Attributes:
        metric: What is being labelled: a metric, or the name of a preference.
        annotator: Whose labels these are. Each annotator is given the same queue.
        path: The label file.

    Example:
        >>> import tempfile, pandas as pd, oryxnb as ev
        >>> df = pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "output": ["Hi", "Go"], "kind": True})
        >>> annotator = ev.EvalResult(df, metric=ev.Metric("kindness", "kind"), labels=tempfile.mkdtemp()).annotate()
        >>> while annotator.current:
        ...     annotator.label(annotator.current.output == "Hi")
        >>> annotator.progress, annotator.alignment.agreement
        ({'a': (2, 2)}, 0.5)
    """

    def __init__(self, book: LabelBook, wanted: Subject | None, annotator: str | None) -> None:
        self._book, self._is_named = book, bool(annotator)
        self._subjects = book.offered_subjects() if wanted is None else []
        self._open(wanted, whoami(annotator))

    def _open(self, wanted: Subject | None, annotator: str) -> None:
        question = self._book.question_to_ask(wanted)
        self.metric, self.annotator, self.path = question.subject, annotator, question.log.path
        self._queue = PersonalQueue(question, annotator)
        self._offered: Ask | None = None

    @property
    def current(self) -> Candidate | CandidatePair | None:
        """What to label next, or None when there is no more.

        It has `inputs`, `expected`, and the `output`; or, for a preference, `first` and `second`.
        """
        self._offered = self._queue.next()
        if self._offered is None:
            return None
        inputs, expected, outputs = self._queue.question.shown(self._offered)
        if len(outputs) == 1:
            return Candidate(inputs, outputs[0], expected)
        return CandidatePair(inputs, outputs[0], outputs[1], expected)

    def _answer(self, value: float | None, note: str) -> None:
        # The answer is about what was last looked at, even if another kernel has moved the queue since.
        if (ask := self._offered or self._queue.next()) is None:
            raise SetupError(self._queue.question.why_no_more())
        self._queue.answer(ask, value, str(note))
        if self._is_named:
            sign_in(self._book.folder, self.annotator)
        self._offered = None

    def label(self, passed: bool | int | str, note: str = "") -> None:
        """Answer for `current`, as in `label(True)`, `label(4, "terse")` or `label("first")`.

        Args:
            passed: What the metric's column should hold: True or False, or a grade where the metric has a scale.
                For a preference, "first", "second" or "tie".
            note: Shown with the label in the viewer.
        """
        self._answer(self._queue.question.answers.given(passed), note)

    def skip(self, note: str = "") -> None:
        """Pass over `current` for good, as in `skip("not in English")`.

        Args:
            note: Why.
        """
        self._answer(None, note)

    def undo(self) -> None:
        """Take back this annotator's last label or skip, in whichever view it was given. It is offered again."""
        self._queue.undo()
        self._offered = None

    @property
    def progress(self) -> dict[str, tuple[int, int]]:
        """For each arm, or each two arms: how many this annotator has labelled, and how many are in the queue."""
        return self._queue.progress()

    @property
    def alignment(self) -> AnyAlignment:
        """The judge against everyone's random labels so far. Read its `kappa`."""
        if isinstance(self.metric, str):
            return PairCorrection(self._book.data, self.metric).alignment
        return Correction(Measure(self._book.data, self.metric)).alignment

    def __repr__(self) -> str:
        return sendable(summary_text(self._queue))

    def _static_html(self) -> str:
        return styled(summary_html(self._queue), "annotator")


class AnnotatorState:
    """An annotator as its view sees it, which can change the person and what they are asked.

    One that was given no name takes the name that was last used to label.
    """

    def __init__(self, annotator: Annotator) -> None:
        self._annotator, self._book, self.subjects = annotator, annotator._book, annotator._subjects
        if annotator._is_named:
            sign_in(self._book.folder, annotator.annotator, replace=False)

    @property
    def queue(self) -> PersonalQueue | None:
        """None until a visitor has given a name."""
        annotator = self._annotator
        name = annotator.annotator if annotator._is_named else self._book.annotator
        if name is not None and name != annotator.annotator:
            annotator._open(annotator.metric, name)
        return None if name is None else annotator._queue

    def sign(self, name: str) -> None:
        """Label under this name, here and in the views that were given none."""
        sign_in(self._book.folder, name)
        if name.strip() != self._annotator.annotator:
            self._annotator._open(self._annotator.metric, name.strip())

    def ask_about(self, subject: int) -> None:
        """Change to one of `subjects`."""
        self._annotator._open(self.subjects[subject], self._annotator.annotator)
