"""`SideBySide`: outputs of the same cases, arm beside arm."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from oryxnb._analysis.browse import FILTERS, Index, Query
from oryxnb._analysis.case_view import case_view
from oryxnb._analysis.labelled import LabelBook
from oryxnb._display import Displayable
from oryxnb._errors import SetupError
from oryxnb._render import markdown, viewer
from oryxnb._render.jinja import sendable, styled
from oryxnb._render.numbers import count

TemplateSource = str | os.PathLike[str]

_STATIC_CASES = 3
_KEEP: Any = ...


def _compiled(template: TemplateSource | None) -> jinja2.Template:
    if template is None:
        return markdown.environment().get_template("side_by_side.md")
    try:
        is_text = isinstance(template, str) and any(mark in template for mark in ("{{", "{%", "\n"))
        return markdown.environment().from_string(str(template) if is_text else Path(template).read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"template= is Jinja text or the path of a UTF-8 file, and this is neither: {error}") from None
    except jinja2.TemplateSyntaxError as error:
        raise SetupError(f"The template has a mistake on line {error.lineno}: {error.message}") from None


class SideBySide(Displayable):
    """The diff viewer in a cell, and markdown as `str()`. Both follow the current filter, and make no calls."""

    def __init__(self, book: LabelBook, *, everything: bool = False, template: TemplateSource | None = None) -> None:
        study = book.study
        self._book, self._index, self._template = book, Index(study), _compiled(template)
        first = [study.baseline] if study.baseline in study.arms else []
        arms: tuple[str, ...] = tuple(dict.fromkeys([*first, *study.arms]))
        if pairs := study.settings.pairs:  # Combined results open on an arm that changed, beside its earlier self.
            known = study.facts.fingerprints
            arms = next((pair for pair in pairs if known.get(pair[0]) != known.get(pair[1])), pairs[0])[::-1]
        self._query = Query(arms=arms, filter="all" if everything else FILTERS[0])

    def select(
        self,
        filter: str = _KEEP,
        *,
        search: str = _KEEP,
        slice: tuple[str, Any] | None = _KEEP,
        cases: Iterable[str] | None = _KEEP,
        arms: Sequence[str] = _KEEP,
        baseline: str = _KEEP,
    ) -> "SideBySide":
        """Change what is listed, as the viewer's controls do, and return the viewer. What is not given stays.

        Args:
            filter: "disagreements" (with errors), "regressions", "improvements", "errors" or "all".
            search: Text to find in a case's name, input, expected value, outputs or errors.
            slice: A metadata key or input field, and its value.
            cases: Only these names.
            arms: The arms to show beside the baseline.
            baseline: The arm that the others are compared with.
        """
        now = self._query
        given: dict[str, Any] = {"filter": filter, "search": search}
        given |= {} if slice is _KEEP else {"slice": slice and (slice[0], str(slice[1]))}
        given |= {} if cases is _KEEP else {"only": None if cases is None else frozenset(map(str, cases))}
        first = now.arms[:1] if baseline is _KEEP else (baseline,)
        given["arms"] = (*first, *(now.arms if arms is _KEEP else arms))
        query = self._index.checked(dataclasses.replace(now, **{k: v for k, v in given.items() if v is not _KEEP}))
        in_order = sorted(query.arms[1:], key=self._index.study.arms.index)
        self._query = dataclasses.replace(query, arms=(*query.arms[:1], *in_order))
        return self

    @property
    def _listed(self) -> list[int]:
        return list(self._index.listing(self._query).cases.tolist())

    @property
    def cases(self) -> list[str]:
        """The names of the cases under the current filter, regressions first."""
        return [self._index.study.cases[case] for case in self._listed]

    @property
    def df(self) -> pd.DataFrame:
        """The result's rows for those cases and the arms shown, in the same order."""
        arms = [self._index.study.arms.index(arm) for arm in self._query.arms]
        rows = [row for case in self._listed for arm in arms for row in self._index.parts.rows(case, arm)]
        return self._book.study.df.iloc[np.array(rows, dtype=np.intp)]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the markdown."""
        text, file = str(self), Path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8", newline="")
        return file

    def __str__(self) -> str:
        study, arms = self._index.study, self._query.arms
        try:
            return sendable(
                self._template.render(
                    name=study.settings.name,
                    arms=arms,
                    baseline=next(iter(arms), None),
                    summary=self._summary() if self._listed else viewer.nothing_text(self._query),
                    cases=[case_view(self._index, case, arms) for case in self._listed],
                    standing=viewer.standing_text,
                    score=viewer.score_text,
                )
            )
        except jinja2.TemplateError as error:
            raise SetupError(f"The template failed: {error}. It is given name, arms, baseline and cases.") from None

    def _summary(self) -> str:
        what = {FILTERS[0]: "disagreements and errors", "all": "no filter"}.get(self._query.filter, self._query.filter)
        return f"{len(self._listed):,} of {count(len(self._index.study.cases), 'case')}: {what}."

    def __repr__(self) -> str:
        return f"Side by side, {self._summary()}"

    def _plain(self) -> str:
        return repr(self)

    def _static_html(self) -> str:
        places = range(min(len(self._listed), _STATIC_CASES) or 1)
        cases = [viewer.case_html(self._index, self._query, viewer.Position(place=p), live=False) for p in places]
        more = f" The first {_STATIC_CASES} are shown." * (len(self._listed) > _STATIC_CASES)
        return styled(
            Markup('<div class="oryx-muted">{}</div>').format(f"{self!r}{more}") + Markup().join(cases), "viewer"
        )
