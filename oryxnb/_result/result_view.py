"""The result view: the conclusion, then tabs that are built when first opened."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from markupsafe import Markup

from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._metrics.selection import Selection
from oryxnb._result.basis import basis_of
from oryxnb._result.result import EvalResult
from oryxnb._review import result_tabs
from oryxnb._review.failures_html import fixes_html
from oryxnb._review.report import default_path
from oryxnb._review.viewer.browser import failing_arm
from oryxnb._review.viewer.viewer_view import Viewer
from oryxnb._ui.jinja import note_html, render_html
from oryxnb._ui.pane import Pane, card, view
from oryxnb._ui.phrases import brief
from oryxnb._verdict import document, result_charts
from oryxnb._verdict.tabs import Links, Tab

_VERDICT, _FAILURES, _CASES, _LABEL, _EXPORT = "Verdict", "Failures", "Side by side", "Label", "Export"
_FRAME = '<div data-part="head"></div><div class="oryx-tab-body" data-part="body"></div>'


class ResultView:
    """`warns` is False inside a panel, which says itself that a result is unchecked, beside its button."""

    def __init__(self, result: EvalResult, *, warns: bool = True) -> None:
        self._warns = warns
        self._result, self._basis, self._tab = result, basis_of(result), _VERDICT
        self._built: dict[str, Pane] = {}
        self._stamps: object = None
        self._head: dict[str, object] = {}
        self._fixes = Pane(on_action=lambda _, at: self._show_cases(*self._fixes_links.leads[int(at)]))
        self._fixes_links = Links()
        self._pane = Pane(_FRAME, self._act)
        self.widget = card("result", self._pane, result_tabs.SHEETS)
        LABELS_WRITTEN.connect(self._labels_written)
        self._pane.attempt(lambda: self._open(_VERDICT))

    def _act(self, action: str, tab: str) -> None:
        self._open(tab if action == "tab" else self._tab)
        if self._tab == _LABEL:  # On the tab itself, the arrow keys would move between tabs.
            self._annotator.focus(".oryx-item", scroll=False)

    def _builders(self) -> dict[str, Callable[[], Pane]]:
        """The tabs that this result has, in order."""
        data = self._basis.data
        tabs: dict[str, Callable[[], Pane]] = {_VERDICT: self._verdict}
        if data.main and len(data.df):
            tabs[_FAILURES] = lambda: self._failures.widget
        for tab in (result_tabs.SLICES, *result_tabs.TABS):
            if tab.offered(data):
                tabs[tab.name] = partial(self._drawn_tab, tab)
        tabs[_CASES] = lambda: self._viewer.widget
        tabs[result_tabs.ERRORS.name] = partial(self._drawn_tab, result_tabs.ERRORS)
        if self._basis.book.offered_subjects():
            tabs[_LABEL] = lambda: self._annotator
        return tabs | {_EXPORT: self._export}

    def _open(self, tab: str) -> None:
        if self._stamps != (stamps := self._basis.book.stamps):  # New labels change the figures.
            self._stamps, self._built = stamps, {}
        builders = self._builders()
        self._tab = tab if tab in builders else _VERDICT
        self._head = {"doc": document.document(self._basis.assessment), "tabs": list(builders), "chosen": self._tab}
        self._head["warns"] = self._warns
        # A tab that cannot be drawn costs only itself.
        self._pane.fill(head=render_html("result_head", stale=False, **self._head), body="")
        if self._tab not in self._built or self._tab == _EXPORT:  # The markdown has the tags, which change no figure.
            self._built[self._tab] = builders[self._tab]()
        if self._tab == _VERDICT:
            self._draw_fixes()
        elif self._tab in (_FAILURES, _CASES):
            (self._failures if self._tab == _FAILURES else self._viewer).refresh()
        self._pane.fill(body=self._built[self._tab])

    def _labels_written(self) -> None:
        if self._pane.watchers and self._head:
            self._pane.attempt(self._follow_labels)

    def _follow_labels(self) -> None:
        """Say that the figures are out of date, and leave them until asked.

        A notebook may hold many result views, and figures that moved with each label would give its arm away.
        """
        if self._tab == _VERDICT:
            self._draw_fixes()
        if self._stamps != self._basis.book.stamps:
            self._pane.fill(head=render_html("result_head", stale=True, **self._head))

    @cached_property
    def _viewer(self) -> Viewer:
        return Viewer(self._result.side_by_side(all=len(self._result.arms) < 2))

    @cached_property
    def _failures(self) -> Viewer:
        shown = self._result.side_by_side().select("failures", arm=failing_arm(self._basis.data))
        return Viewer(shown, failures=True)

    @cached_property
    def _annotator(self) -> Pane:
        return view(self._result.annotate())

    def _show_cases(self, title: str, selection: Selection) -> None:
        self._viewer.lead_to(title, selection)
        self._open(_CASES)
        self._viewer.focus()

    def _draw_fixes(self) -> None:
        self._fixes_links = Links()
        self._fixes.show(fixes_html(self._basis.fixes, self._fixes_links))

    def _verdict(self) -> Pane:
        assessment = self._basis.assessment

        def lead(_: str, place: str) -> None:
            found = assessment.findings[int(place)]
            self._show_cases(brief(found.sentence(assessment.data)), found.selection)

        pane, picture, fixes = (
            Pane(on_action=lead),
            result_charts.overview(assessment.data),
            Markup('<div data-part="fixes"></div>'),
        )
        pane.show(
            document.as_html(
                assessment, chart=pane.chart(picture) if picture else None, fixes=fixes, live=True, headed=False
            )
        )
        pane.fill(fixes=self._fixes)
        return pane

    def _drawn_tab(self, tab: Tab) -> Pane:
        def act(action: str, argument: str) -> None:
            if action == "lead":
                self._show_cases(*links.leads[int(argument)])
            else:
                pane.show(tab.draw(self._basis.data, links, argument))

        pane = Pane(on_action=act)
        links = Links(chart=pane.chart)
        act("choose", "")
        return pane

    def _export(self) -> Pane:
        result = self._result
        writers: dict[str, Callable[[], Path]] = {
            "markdown": result.report,
            "HTML": lambda: result.report(default_path(result.name, ".html")),
            "HTML with outputs": lambda: result.report(outputs=True),
            "CSV": result.to_csv,
            "parquet": result.save,
        }

        def export(action: str, detail: str) -> None:
            if action == "save":
                told = f"Saved {os.path.relpath(writers[detail]())}"
            elif detail == "done":
                told = "Copied the markdown."
            else:
                told = "The browser did not allow copying. The text is selected: copy it by hand."
            pane.fill(status=note_html(told, "good"))

        pane = Pane(render_html("export", kinds=list(writers), markdown=result.verdict().to_markdown()), export)
        return pane


@view.register
def _result_view(result: EvalResult) -> Pane:
    return ResultView(result).widget
