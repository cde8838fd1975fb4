"""The result view: the conclusion, then tabs that are built when first opened."""

import threading
from collections.abc import Callable, Sequence

import ipywidgets
from markupsafe import Markup

from oryxnb._engine.failures import explain
from oryxnb._render import charts, result_tabs, verdict
from oryxnb._render.bill import note_html
from oryxnb._render.jinja import render_html
from oryxnb._render.wording import brief, sentence
from oryxnb._result import EvalResult
from oryxnb._widgets.pane import Pane, box, card
from oryxnb._widgets.registry import view

_EXPORTS = {".md": "markdown", ".html": "HTML", ".csv": "CSV", ".parquet": "parquet"}


class ResultView:
    def __init__(self, result: EvalResult) -> None:
        self._result, self._study = result, result._study
        self._tabs: dict[str, Callable[[], ipywidgets.Widget]] = {
            "Verdict": self._verdict,
            "Slices": lambda: self._sections(
                result_tabs.slice_sections(self._study), "Give the sweep slices= to break the metric down."
            ),
            "Errors": lambda: self._sections(
                result_tabs.error_sections(self._study), "No call, evaluator or check failed."
            ),
            "Export": self._export,
        }
        self._built: dict[str, ipywidgets.Widget] = {}
        self._head, self._status, self._body = Pane(on_action=self._guarded(self._open)), Pane(), box("oryx-tab-body")
        self.widget = card("result", [self._head, self._status, self._body])
        self._guarded(self._open)("tab", "Verdict")

    def _guarded(self, handler: Callable[[str, str], None]) -> Callable[[str, str], None]:
        def handle(name: str, argument: str) -> None:
            self._status.show("")
            try:
                handler(name, argument)
            except Exception as error:
                self._status.show(note_html(explain(error), "bad"))

        return handle

    def _open(self, _: str, tab: str) -> None:
        doc = verdict.document(self._result._judgement)
        self._head.show(render_html("result_head", doc=doc, tabs=list(self._tabs), chosen=tab))
        if tab not in self._built:
            self._built[tab] = self._tabs[tab]()
        self._body.children = [self._built[tab]]

    def _show_cases(self, title: str, cases: Sequence[str]) -> None:
        self._status.show(note_html(f"{title}: {', '.join(cases)}", "good"))

    def _verdict(self) -> ipywidgets.Widget:
        judgement, picture = self._result._judgement, charts.overview(self._study)

        def lead(_: str, place: str) -> None:
            found = judgement.findings[int(place)]
            self._show_cases(brief(sentence(found, self._study)), found.cases)

        def html(chart: Markup | None) -> Markup:
            return verdict.as_html(judgement, chart=chart, live=True, headed=False)

        pane = Pane(
            html(picture and Markup('<span class="oryx-muted">Drawing the chart...</span>')), self._guarded(lead)
        )
        if picture:  # The first chart takes a second or two, and the words do not wait for it.
            draw = self._guarded(lambda *_: pane.show(html(charts.inline_svg(picture.spec))))
            threading.Thread(target=draw, args=("", ""), daemon=True).start()
        return pane

    def _sections(self, sections: Sequence[result_tabs.Section], empty: str) -> ipywidgets.Widget:
        def lead(_: str, place: str) -> None:
            section, row = map(int, place.split(":"))
            self._show_cases(*sections[section].leads[row])

        return Pane(result_tabs.sections_html(sections, empty), self._guarded(lead))

    def _export(self) -> ipywidgets.Widget:
        result = self._result

        def export(action: str, detail: str) -> None:
            if action == "copy":
                told = (
                    "Copied the markdown."
                    if detail == "done"
                    else "The browser did not allow copying. The text is selected: copy it by hand."
                )
            else:
                write = {".csv": result.to_csv, ".parquet": result.save}.get(detail, result.report)
                told = f"Saved {write(result._path(None, detail))}"
            self._status.show(note_html(told, "good"))

        return Pane(
            render_html("export", kinds=_EXPORTS, markdown=result.verdict().to_markdown()), self._guarded(export)
        )


@view.register
def _result_view(result: EvalResult) -> ipywidgets.Widget:
    return ResultView(result).widget
