"""The result view: the conclusion, then tabs that are built when first opened."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property

import ipywidgets
from markupsafe import Markup

from oryxnb._render import charts, result_tabs, verdict
from oryxnb._render.bill import note_html
from oryxnb._render.jinja import render_html
from oryxnb._render.wording import brief, sentence
from oryxnb._result import EvalResult
from oryxnb._widgets.annotator import Labeller
from oryxnb._widgets.pane import Pane, box, card
from oryxnb._widgets.registry import view
from oryxnb._widgets.viewer import Viewer

_EXPORTS = {".md": "markdown", ".html": "HTML", ".csv": "CSV", ".parquet": "parquet"}
_VERDICT, _CASES, _LABEL, _EXPORT = "Verdict", "Side by side", "Label", "Export"


class ResultView:
    def __init__(self, result: EvalResult) -> None:
        self._result, self._tab = result, _VERDICT
        self._tabs: dict[str, Callable[[], ipywidgets.Widget]] = {
            _VERDICT: self._verdict,
            "Slices": lambda: self._sections(
                result_tabs.slice_sections(result._study), "Give the sweep slices= to break the metric down."
            ),
            _CASES: lambda: self._viewer.widget,
            "Errors": lambda: self._sections(
                result_tabs.error_sections(result._study), "No call, evaluator or check failed."
            ),
            _LABEL: lambda: Labeller(result.annotate(), self._draw_head).widget,
            _EXPORT: self._export,
        }
        self._built: dict[str, ipywidgets.Widget] = {}
        self._drawn_from: object = None
        self._head, self._body = Pane(on_action=lambda _, tab: self._open(tab)), box("oryx-tab-body")
        self.widget = card("result", [self._head, self._body])
        self._head.attempt(lambda: self._open(_VERDICT))

    def _draw_head(self) -> None:
        tabs = [tab for tab in self._tabs if tab != _LABEL or self._result._book.offered()]
        doc = verdict.document(self._result._judgement)
        self._head.show(render_html("result_head", doc=doc, tabs=tabs, chosen=self._tab))

    def _open(self, tab: str) -> None:
        if self._drawn_from is not self._result._study:  # New labels change the figures.
            self._drawn_from = self._result._study
            self._built = {name: built for name, built in self._built.items() if name in (_CASES, _LABEL)}
        self._tab = tab
        self._draw_head()
        if tab not in self._built:
            self._built[tab] = self._tabs[tab]()
        self._body.children = [self._built[tab]]

    @cached_property
    def _viewer(self) -> Viewer:
        return Viewer(self._result.side_by_side(all=len(self._result.arms) < 2))

    def _show_cases(self, title: str, cases: Sequence[str]) -> None:
        self._viewer.lead_to(title, list(cases))
        self._open(_CASES)

    def _verdict(self) -> ipywidgets.Widget:
        judgement = self._result._judgement

        def lead(_: str, place: str) -> None:
            found = judgement.findings[int(place)]
            self._show_cases(brief(sentence(found, judgement.study)), found.cases)

        picture = charts.overview(judgement.study)
        waiting = Markup('<div data-part="chart"><span class="oryx-muted">Drawing the chart...</span></div>')
        pane = Pane(verdict.as_html(judgement, chart=waiting if picture else None, live=True, headed=False), lead)
        if picture:  # The first chart takes a second or two, and the words do not wait for it.
            draw = [lambda: pane.fill(chart=charts.inline_svg(picture.spec))]
            threading.Thread(target=pane.attempt, args=draw, daemon=True).start()
        return pane

    def _sections(self, sections: Sequence[result_tabs.Section], empty: str) -> ipywidgets.Widget:
        def lead(_: str, place: str) -> None:
            section, row = map(int, place.split(":"))
            self._show_cases(*sections[section].leads[row])

        return Pane(result_tabs.sections_html(sections, empty), lead)

    def _export(self) -> ipywidgets.Widget:
        result = self._result

        def export(action: str, detail: str) -> None:
            if action == "save":
                write = {".csv": result.to_csv, ".parquet": result.save}.get(detail, result.report)
                told = f"Saved {write(result._path(None, detail))}"
            elif detail == "done":
                told = "Copied the markdown."
            else:
                told = "The browser did not allow copying. The text is selected: copy it by hand."
            pane.fill(status=note_html(told, "good"))

        pane = Pane(render_html("export", kinds=_EXPORTS, markdown=result.verdict().to_markdown()), export)
        return pane


@view.register
def _result_view(result: EvalResult) -> ipywidgets.Widget:
    return ResultView(result).widget
