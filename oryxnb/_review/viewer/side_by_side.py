"""`SideBySide`: the arms' outputs on the same cases, next to each other."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from oryxnb._cases.formats.saved_cases import save_cases
from oryxnb._core.atomic_write import FilePath, check_writable, write_atomic
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.printable import escape_unprintable
from oryxnb._core.run_info import Subset
from oryxnb._labels.label_book import LabelBook
from oryxnb._review import report
from oryxnb._review.viewer import case_html, viewer_html
from oryxnb._review.viewer.case_listing import UNTAGGED, require_choice
from oryxnb._review.viewer.case_view import case_view
from oryxnb._review.viewer.viewer_state import ViewerState
from oryxnb._ui import markdown
from oryxnb._ui.display import Displayable
from oryxnb._ui.jinja import standalone_html

TemplateSource = str | os.PathLike[str]

_KEEP: Any = ...


def _compile_template(template: TemplateSource | None) -> jinja2.Template:
    if template is None:
        return markdown.environment().get_template("side_by_side.md")
    try:
        is_text = isinstance(template, str) and any(mark in template for mark in ("{{", "{%", "\n"))
        return markdown.environment().from_string(str(template) if is_text else Path(template).read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"template= is Jinja text or the path of a UTF-8 file, and this is neither: {error}") from None
    except jinja2.TemplateSyntaxError as error:
        raise SetupError(f"The template has a mistake on line {error.lineno}: {error.message}") from None


def _names(names: Iterable[Any]) -> list[str]:
    """Convert one name, or several, to a list of strings."""
    return [names] if isinstance(names, str) else list(map(str, names))


class SideBySide(Displayable):
    """The viewer in a cell, and markdown as `str()`. Both follow the current filter, and make no calls.

    `result.side_by_side()` creates one. Pass it to a sweep as `only=` to run the cases that it lists.

    Example:
        >>> from oryxnb import EvalResult, Metric
        >>> df = pd.DataFrame({"arm": "v1", "case_name": ["x", "y"], "output": ["4", "five"], "ok": [True, False]})
        >>> EvalResult(df, metric=Metric("accuracy", "ok")).side_by_side()
        Side by side, 1 of 2 cases: failures.
    """

    def __init__(self, book: LabelBook, *, everything: bool = False, template: TemplateSource | None = None) -> None:
        self._state = ViewerState(book, everything=everything)
        self._template, self._has_user_template = _compile_template(template), template is not None

    def select(
        self,
        filter: str = _KEEP,
        *,
        search: str = _KEEP,
        slice: tuple[str, Any] | None = _KEEP,
        cases: Iterable[str] | None = _KEEP,
        arms: Sequence[str] = _KEEP,
        baseline: str = _KEEP,
        arm: str = _KEEP,
        tag: str | None = _KEEP,
        transcripts: bool = _KEEP,
    ) -> "SideBySide":
        """Change what is listed, as the viewer's controls do, and return the viewer. Omitted settings are kept.

        Args:
            filter: "disagreements" (with errors), "regressions", "improvements", "wins", "losses", "failures",
                "errors", "label disagreements" or "all".
            search: Text to find in anything that the viewer shows of a case.
            slice: A metadata key or input field, and its value.
            cases: Only these names.
            arms: The arms to show beside the baseline.
            baseline: The arm that the others are compared with.
            arm: The one arm to show, with no baseline.
            tag: Only cases that have this tag; "" for those that have none.
            transcripts: Whether the search also reads every transcript from the store.

        Example:
            >>> from oryxnb import EvalResult, Metric
            >>> df = pd.DataFrame({"arm": ["a", "a", "b", "b"], "case_name": ["x", "y"] * 2, "ok": [1, 0, 0, 1]})
            >>> EvalResult(df, metric=Metric("accuracy", "ok")).side_by_side().select("failures", arm="b").cases
            ['x']
        """
        query = self._state.query
        changes: dict[str, Any] = {"filter": filter, "search": search, "transcripts": transcripts}
        if slice is not _KEEP:
            if slice is not None and (isinstance(slice, str) or len(slice) != 2):
                raise ArgumentError(f"slice= is a key and its value, such as ('language', 'de'), not {slice!r:.60}.")
            changes["slice"] = slice and (slice[0], str(slice[1]))
        if cases is not _KEEP:
            changes["only"] = None if cases is None else frozenset(_names(cases))
        if tag is not _KEEP:
            if tag not in (None, UNTAGGED):
                require_choice("tag", str(tag), self._state.book.tags.current.names)
            changes["tag"] = tag
        if arm is _KEEP:
            first = query.arms[:1] if baseline is _KEEP else (baseline,)
            changes["arms"] = (*first, *(query.arms if arms is _KEEP else _names(arms)))
        elif arms is _KEEP and baseline is _KEEP:
            changes["arms"] = (arm,)
        else:
            raise ArgumentError("arm= shows one arm alone, so it goes with neither arms= nor baseline=.")
        self._state.change(**{name: value for name, value in changes.items() if value is not _KEEP})
        return self

    @property
    def cases(self) -> list[str]:
        """The names of the cases under the current filter, regressions first."""
        return self._state.names

    @property
    def df(self) -> pd.DataFrame:
        """The result's rows for those cases and the arms shown, in the same order."""
        index, arms = self._state.index, self._state.query.arms
        listed = self._state.listing.cases.tolist()
        rows = [row for case in listed for row in index.case_rows(case, *arms)]
        return index.data.df.iloc[np.array(rows, dtype=np.intp)]

    @property
    def subset(self) -> Subset | None:
        """How the listed cases were picked, for the verdict of a run of them. None if they are the whole set."""
        return self._state.subset

    def tag(self, case: str, tag: str, arm: str | None = None) -> None:
        """Tag a case with what went wrong. The tag is saved beside the labels before this returns.

        Args:
            case: The case's name. The tag goes on its wrong outputs; if it has none, on its errors, or on them all.
            tag: A few words.
            arm: The arm whose output to tag; by default each arm that is shown.

        Example:
            >>> viewer.tag("q17", "wrong date")  # doctest: +SKIP
        """
        self._state.book.tags.tag(self._state.rows_to_tag(str(case), arm), tag)

    def untag(self, case: str, tag: str, arm: str | None = None) -> None:
        """Remove a tag from every output of a case, in one arm or in each that is shown.

        Example:
            >>> viewer.untag("q17", "wrong date")  # doctest: +SKIP
        """
        self._state.book.tags.untag(self._state.rows_of(str(case), arm), tag)

    def save_cases(self, path: FilePath) -> Path:
        """Write the listed cases as a file that `load_cases` reads back equal, such as a regression set.

        If the cases were picked by how an arm did on them, the file records that, and so does any verdict on them.

        Args:
            path: A .jsonl, .json, .yaml or .csv file.

        Example:
            >>> viewer.select("failures").save_cases("regressions.jsonl")  # doctest: +SKIP
        """
        if not self.cases:
            raise SetupError(f"There are no cases to save. {viewer_html.empty_text(self._state)}")
        return save_cases(self._state.listed_cases(), path, self.subset)

    def save(self, path: FilePath) -> Path:
        """Write the markdown or, if the path ends in .html, a viewer that works without a kernel.

        Example:
            >>> viewer.save("outputs.html")  # doctest: +SKIP
        """
        as_page = check_writable(path).suffix.lower() in report.HTML and not self._has_user_template
        return write_atomic(path, report.viewer_page(self._state) if as_page else str(self))

    def __str__(self) -> str:
        state = self._state
        index, arms, tags = state.index, state.query.arms, state.row_tags
        listed = state.listing.cases.tolist()
        try:
            text = self._template.render(
                name=index.data.settings.name,
                arms=arms,
                baseline=next(iter(arms), None),
                summary=viewer_html.summary_text(state) if listed else viewer_html.empty_text(state),
                cases=[case_view(index, case, arms, tags) for case in listed],
                status_text=case_html.status_text,
                score=case_html.score_text,
            )
        except jinja2.TemplateError as error:
            raise SetupError(f"The template failed: {error}. It is given name, arms, baseline and cases.") from None
        return escape_unprintable(text)

    def __repr__(self) -> str:
        return escape_unprintable(f"Side by side, {viewer_html.summary_text(self._state)}")

    def _plain(self) -> str:
        return repr(self)

    def _static_html(self) -> str:
        return standalone_html(viewer_html.static_html(self._state), "viewer")


def state_of(viewer: SideBySide) -> ViewerState:
    """Return a viewer's state. For internal use."""
    return viewer._state
