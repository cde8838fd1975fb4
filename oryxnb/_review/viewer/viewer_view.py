"""The viewer widget. The data stays in the kernel, and the browser receives one page of the list and one case."""

import os
from dataclasses import replace

from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._labels.annotator_name import sign_in
from oryxnb._metrics.selection import Selection
from oryxnb._review.failures_html import failures_html
from oryxnb._review.report import default_path
from oryxnb._review.viewer import viewer_html
from oryxnb._review.viewer.case_html import OpenCase, Position
from oryxnb._review.viewer.side_by_side import SideBySide, state_of
from oryxnb._review.viewer.viewer_state import all_arms
from oryxnb._ui.jinja import render_html
from oryxnb._ui.pane import Pane, card, view
from oryxnb._verdict.tabs import Links

_MAX_OFFERED_TAGS = 12


class Viewer:
    """The widget for a `SideBySide`. With `failures`, it always shows a summary of every arm's failures."""

    def __init__(self, side_by_side: SideBySide, *, failures: bool = False) -> None:
        self._side_by_side, self._state, self._always_failures = side_by_side, state_of(side_by_side), failures
        self._position, self._query = Position(), self._state.query
        self._open_case: OpenCase | None = None
        self._links, self._saved_path = Links(), ""
        # A tag keeps its keyboard shortcut for the life of this view, even when its count changes.
        self._offered_tags: list[str] = []
        self._rendered_sources: tuple[object, ...] = ()
        self._pane = Pane(render_html("viewer", failures="", controls="", search="", list=""), self._act)
        self.widget = card("viewer", self._pane)
        self._state.changed.connect(self._try_render)
        LABELS_WRITTEN.connect(self._labels_written)
        self._try_render()

    def open_selection(self, title: str, selection: Selection) -> None:
        """List exactly these cases."""
        self._state.open(title, selection)

    def focus(self) -> None:
        self._pane.focus()

    def refresh(self) -> None:
        """Render again if the labels or the tags have changed."""
        if self._rendered_sources != self._sources():
            self._try_render()

    def _sources(self) -> tuple[object, ...]:
        return self._state.book.stamps, self._state.book.tags.current, self._state.book.annotator

    def _labels_written(self) -> None:
        if self._pane.watchers:
            self._pane.attempt(self.refresh)

    def _try_render(self) -> None:
        self._pane.attempt(self._render)

    def _act(self, action: str, argument: str) -> None:
        self._saved_path = ""
        # A query change is rendered through the `changed` signal, like a change made from code.
        if self._navigate(action, argument) or self._write(action, argument):
            self._render()
        else:
            self._change_query(action, argument)

    def _navigate(self, action: str, argument: str) -> bool:
        """Open another case, change how it is shown, or set the annotator. Return whether the action was handled."""
        position, arms = self._position, self._state.book.unlabelled.arms
        match action:
            case "open":
                self._go_to(int(argument))
            case "step":
                self._go_to(position.index + int(argument))
            case "page":
                self._go_to((position.index // viewer_html.PAGE + int(argument)) * viewer_html.PAGE)
            case "highlight":
                position.highlight = argument == "1"
            case "rendered":
                position.rendered = argument == "1"
            case "transcripts":
                position.transcripts = not position.transcripts
            case "unfold":
                position.unfolded = True
            case "repeat":
                arm, rep = map(int, argument.split(":"))
                position.reps[arms[arm]] = rep
            case "sign":
                sign_in(self._state.book.folder, argument or self._state.book.annotator or "")
            case "aim":
                position.tagging = arms[int(argument)]
            case _:
                return False
        return True

    def _go_to(self, index: int) -> None:
        self._position, self._open_case = self._position.at(index), None

    def _change_query(self, action: str, argument: str) -> None:
        state, arms = self._state, self._state.book.unlabelled.arms
        match action:
            case "filter":
                state.change(filter=argument)
            case "search":
                state.change(search=argument)
            case "deep":
                state.change(transcripts=argument == "1")
            case "slice":
                choices = [*viewer_html.slice_choices(state.index), state.query.slice]
                state.change(slice=choices[int(argument)] if argument else None)
            case "tagged":
                state.change(tag=argument.removeprefix("=") if argument else None)
            case "widen":
                state.change(only=None)
            case "baseline":
                state.change(arms=(arms[int(argument)], *state.query.arms))
            case "arm":
                code, ticked = map(int, argument.split(":"))
                state.show_arm(arms[code], shown=bool(ticked))
            case "lead":
                state.open(*self._links.selections[int(argument)])
                self.focus()

    def _write(self, action: str, argument: str) -> bool:
        """Write a tag, a label, or the listed cases. Return whether the action was handled."""
        book, open_case = self._state.book, self._open_case
        first, _, rest = argument.partition(":")
        match action:
            case "tag" | "toggle" if open_case and open_case.tagging:
                output, name, arm = open_case.chosen[open_case.tagging], open_case.view.name, open_case.tagging
                if action == "toggle" and argument in output.tags:
                    book.tags.untag(self._state.rows_of(name, arm), argument)
                else:
                    rows = self._state.rows_to_tag(name, arm)
                    book.tags.tag(rows if output.row in rows else [output.row], argument)
            case "untag":
                data, row = book.unlabelled, int(first)
                case, arm = data.cases[data.case_codes[row]], data.arms[data.arm_codes[row]]
                book.tags.untag(self._state.rows_of(case, arm), rest)
            case "label" if labels := self._state.index.annotator_labels:
                book.toggle(labels.metric, int(first), passed=float(rest))
            case "settle":
                disputed = tuple(map(int, first.split(",")))
                for subject, dispute in self._state.index.disputes.get(disputed[0], ()):
                    if dispute.rows == disputed:
                        book.settle(subject, dispute, float(rest))
            case "save":
                path = self._side_by_side.save_cases(default_path(book.unlabelled.settings.name, "-cases.jsonl"))
                self._saved_path = os.path.relpath(path)
            case _:
                return False
        return True

    def _update_position(self) -> None:
        """Stay on the open case while it is listed, unless the user has asked for another list."""
        state, before = self._state, self._query
        self._query, cases = state.query, state.listing.cases.tolist()
        if replace(before, arms=state.query.arms) != state.query:
            self._go_to(0)
        elif self._open_case and self._open_case.case in cases:
            self._position.index = cases.index(self._open_case.case)
        else:
            self._go_to(max(min(self._position.index, len(cases) - 1), 0))

    def _render(self) -> None:
        self._update_position()
        state, position, self._links = self._state, self._position, Links()
        self._rendered_sources, cases = self._sources(), state.listing.cases
        self._open_case = OpenCase(state, int(cases[position.index]), position, "live") if len(cases) else None
        self._offer_tags()
        summary_arms = all_arms(state.index) if self._always_failures else state.query.arms
        shows_failures = self._always_failures or state.query.filter == "failures"
        self._pane.fill(
            failures=failures_html(state, self._links, summary_arms) if shows_failures else "",
            controls=viewer_html.controls_html(state, position),
            search=viewer_html.search_html(state),
            list=viewer_html.list_html(state, position),
            save=render_html("viewer_save", total=len(cases), saved=self._saved_path),
            tagger=viewer_html.tagger_html(state, self._open_case, self._offered_tags),
            case=self._open_case.html() if self._open_case else viewer_html.empty_html(state),
        )

    def _offer_tags(self) -> None:
        """Offer every tag on this result, and tags from the project's other results while there is room."""
        tags = self._state.book.tags.current
        in_result = {name for names in tags.by_row.values() for name in names}
        for name in tags.names:
            if name not in self._offered_tags and (name in in_result or len(self._offered_tags) < _MAX_OFFERED_TAGS):
                self._offered_tags.append(name)


@view.register
def _viewer(side_by_side: SideBySide) -> Pane:
    return Viewer(side_by_side).widget
