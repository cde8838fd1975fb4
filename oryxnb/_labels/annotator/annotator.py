"""`Annotator`: a blind, random queue of outputs for a person to label."""

from typing import Any, NamedTuple

from oryxnb._core.errors import SetupError
from oryxnb._core.printable import escape_unprintable
from oryxnb._labels.annotator.annotator_html import summary_html, summary_text
from oryxnb._labels.annotator.personal_queue import PersonalQueue
from oryxnb._labels.annotator_name import resolve_annotator, sign_in
from oryxnb._labels.correction.alignment import AnyAlignment
from oryxnb._labels.correction.corrected import Correction
from oryxnb._labels.correction.corrected_pairs import PairCorrection
from oryxnb._labels.label_book import LabelBook, Subject
from oryxnb._labels.questions import LabelUnit
from oryxnb._metrics.measure import Measure
from oryxnb._ui.display import Displayable
from oryxnb._ui.jinja import standalone_html


class Candidate(NamedTuple):
    """An output to label. It reveals neither its arm nor the judge's answer."""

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
    """Labels outputs, as a widget in a cell or from code. Each action is on disk when it returns.

    Attributes:
        metric: What is being labelled: a metric, or the name of a preference.
        annotator: The name that labels are saved under. Every annotator gets the same queue.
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

    def __init__(self, book: LabelBook, requested: Subject | None, annotator: str | None) -> None:
        self._book = book
        self._has_explicit_name = bool(annotator)
        self._subjects = book.default_subjects() if requested is None else []
        self._open(requested, resolve_annotator(annotator))

    def _open(self, requested: Subject | None, annotator: str) -> None:
        question = self._book.answerable_question(requested)
        self.metric, self.annotator, self.path = question.subject, annotator, question.log.path
        self._queue = PersonalQueue(question, annotator)
        self._current_unit: LabelUnit | None = None

    @property
    def current(self) -> Candidate | CandidatePair | None:
        """The next item to label, or None at the end of the queue.

        It has `inputs`, `expected`, and the `output`; or, for a preference, `first` and `second`.
        """
        self._current_unit = self._queue.next()
        if self._current_unit is None:
            return None
        inputs, expected, outputs = self._queue.question.contents(self._current_unit)
        if len(outputs) == 1:
            return Candidate(inputs, outputs[0], expected)
        return CandidatePair(inputs, outputs[0], outputs[1], expected)

    def _answer(self, value: float | None, note: str) -> None:
        # The answer applies to the item that `current` last returned, even if another kernel has advanced the queue.
        if (unit := self._current_unit or self._queue.next()) is None:
            raise SetupError(self._queue.question.empty_queue_message())
        self._queue.answer(unit, value, str(note))
        if self._has_explicit_name:
            sign_in(self._book.folder, self.annotator)
        self._current_unit = None

    def label(self, passed: bool | int | str, note: str = "") -> None:
        """Label `current`, as in `label(True)`, `label(4, "terse")` or `label("first")`.

        Args:
            passed: What the metric's column should hold: True or False, or a grade where the metric has a scale.
                For a preference, "first", "second" or "tie".
            note: Shown with the label in the viewer.
        """
        self._answer(self._queue.question.answers.from_argument(passed), note)

    def skip(self, note: str = "") -> None:
        """Skip `current` permanently, as in `skip("not in English")`.

        Args:
            note: The reason for skipping.
        """
        self._answer(None, note)

    def undo(self) -> None:
        """Undo this annotator's last label or skip, from whichever view. The item returns to the queue."""
        self._queue.undo()
        self._current_unit = None

    @property
    def progress(self) -> dict[str, tuple[int, int]]:
        """For each arm or pair of arms: how many items this annotator has labelled, and how many are in the queue."""
        return self._queue.progress()

    @property
    def alignment(self) -> AnyAlignment:
        """The judge's agreement with all annotators' random labels so far. The main figure is `kappa`."""
        if isinstance(self.metric, str):
            return PairCorrection(self._book.data, self.metric).alignment
        return Correction(Measure(self._book.data, self.metric)).alignment

    def __repr__(self) -> str:
        return escape_unprintable(summary_text(self._queue))

    def _static_html(self) -> str:
        return standalone_html(summary_html(self._queue), "annotator")


class AnnotatorState:
    """The view's access to an `Annotator`, which can switch the annotator's name and the subject.

    An `Annotator` created without a name follows the name that was last used for labelling.
    """

    def __init__(self, annotator: Annotator) -> None:
        self._annotator, self._book, self.subjects = annotator, annotator._book, annotator._subjects
        if annotator._has_explicit_name:
            sign_in(self._book.folder, annotator.annotator, replace=False)

    @property
    def queue(self) -> PersonalQueue | None:
        """The annotator's queue, or None until a Voila visitor has given a name."""
        annotator = self._annotator
        name = annotator.annotator if annotator._has_explicit_name else self._book.annotator
        if name is None:
            return None
        if name != annotator.annotator:
            annotator._open(annotator.metric, name)
        return annotator._queue

    def set_name(self, name: str) -> None:
        """Label under this name, in this view and in all views created without a name."""
        sign_in(self._book.folder, name)
        if name.strip() != self._annotator.annotator:
            self._annotator._open(self._annotator.metric, name.strip())

    def select_subject(self, index: int) -> None:
        """Switch to the subject at this index of `subjects`."""
        self._annotator._open(self.subjects[index], self._annotator.annotator)
