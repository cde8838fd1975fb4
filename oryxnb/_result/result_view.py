"""The result view: the conclusion, then tabs that are built when first opened."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from markupsafe import Markup

from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._metrics.selection import Selection
from oryxnb._result.result import EvalResult
from oryxnb._result.result_state import result_state
from oryxnb._review import result_tabs
from oryxnb._review.failures_html import fixes_html
from oryxnb._review.report import default_path
from oryxnb._review.viewer.viewer_state import failing_arm
from oryxnb._review.viewer.viewer_view import Viewer
from oryxnb._ui.jinja import note_html, render_html
from oryxnb._ui.pane import Pane, card, view
from oryxnb._verdict import document, result_charts
from oryxnb._verdict.tabs import Links, Tab

_VERDICT, _FAILURES, _CASES, _LABEL, _EXPORT = "Verdict", "Failures", "Side by side", "Label", "Export"
_FRAME = '<div data-part="head"></div><div class="oryx-tab-body" data-part="body"></div>'


class ResultView:
    """The notebook view of a result. `warns` is False inside a panel, which shows its own unchecked warning."""

    def __init__(self, result: EvalResult, *, warns: bool = True) -> None:
        self._warns = warns
        self._result, self._state, self._tab = result, result_state(result), _VERDICT
        self._built: dict[str, Pane] = {}
        self._stamps: object = None
        self._head: dict[str, object] = {}
        self._fixes = Pane(on_action=lambda _, at: self._show_cases(*self._fixes_links.selections[int(at)]))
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
        data = self._state.data
        tabs: dict[str, Callable[[], Pane]] = {_VERDICT: self._verdict}
        if data.main and len(data.df):
            tabs[_FAILURES] = lambda: self._failures.widget
        for tab in (result_tabs.SLICES, *result_tabs.TABS):
            if tab.is_available(data):
                tabs[tab.name] = partial(self._build_tab, tab)
        tabs[_CASES] = lambda: self._viewer.widget
        tabs[result_tabs.ERRORS.name] = partial(self._build_tab, result_tabs.ERRORS)
        if self._state.book.default_subjects():
            tabs[_LABEL] = lambda: self._annotator
        return tabs | {_EXPORT: self._export}

    def _open(self, tab: str) -> None:
        if self._stamps != (stamps := self._state.book.stamps):  # New labels change the figures.
            self._stamps, self._built = stamps, {}
        builders = self._builders()
        self._tab = tab if tab in builders else _VERDICT
        self._head = {
            "doc": document.build_document(self._state.assessment),
            "tabs": list(builders),
            "chosen": self._tab,
            "warns": self._warns,
        }
        # Render the head first, so that the other tabs stay usable if this one fails.
        self._pane.fill(head=render_html("result_head", stale=False, **self._head), body="")
        if self._tab not in self._built or self._tab == _EXPORT:  # The markdown has the tags, which change no figure.
            self._built[self._tab] = builders[self._tab]()
        if self._tab == _VERDICT:
            self._render_fixes()
        elif self._tab == _FAILURES:
            self._failures.refresh()
        elif self._tab == _CASES:
            self._viewer.refresh()
        self._pane.fill(body=self._built[self._tab])

    def _labels_written(self) -> None:
        if self._pane.watchers and self._head:
            self._pane.attempt(self._mark_stale)

    def _mark_stale(self) -> None:
        """Show that the figures are out of date, without updating them until the user asks.

        A notebook may hold many result views, and figures that changed with each label would reveal its arm.
        """
        if self._tab == _VERDICT:
            self._render_fixes()
        if self._stamps != self._state.book.stamps:
            self._pane.fill(head=render_html("result_head", stale=True, **self._head))

    @cached_property
    def _viewer(self) -> Viewer:
        return Viewer(self._result.side_by_side(all=len(self._result.arms) < 2))

    @cached_property
    def _failures(self) -> Viewer:
        viewer = self._result.side_by_side().select("failures", arm=failing_arm(self._state.data))
        return Viewer(viewer, failures=True)

    @cached_property
    def _annotator(self) -> Pane:
        return view(self._result.annotate())

    def _show_cases(self, title: str, selection: Selection) -> None:
        self._viewer.open_selection(title, selection)
        self._open(_CASES)
        self._viewer.focus()

    def _render_fixes(self) -> None:
        self._fixes_links = Links()
        self._fixes.show(fixes_html(self._state.fixes, self._fixes_links))

    def _verdict(self) -> Pane:
        assessment = self._state.assessment
        links = document.finding_links(assessment, Links())
        pane = Pane(on_action=lambda _, index: self._show_cases(*links.selections[int(index)]))
        overview = result_charts.overview_chart(assessment.data)
        chart = pane.chart(overview) if overview else None
        fixes = Markup('<div data-part="fixes"></div>')
        pane.show(document.as_html(assessment, links, chart=chart, fixes=fixes, headed=False))
        pane.fill(fixes=self._fixes)
        return pane

    def _build_tab(self, tab: Tab) -> Pane:
        def act(action: str, argument: str) -> None:
            if action == "lead":
                self._show_cases(*links.selections[int(argument)])
            else:
                pane.show(tab.render(self._state.data, links, argument))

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
                message = f"Saved {os.path.relpath(writers[detail]())}"
            elif detail == "done":
                message = "Copied the markdown."
            else:
                message = "The browser did not allow copying. The text is selected: copy it by hand."
            pane.fill(status=note_html(message, "good"))

        pane = Pane(render_html("export", kinds=list(writers), markdown=result.verdict().to_markdown()), export)
        return pane


@view.register
def _result_view(result: EvalResult) -> Pane:
    return ResultView(result).widget
