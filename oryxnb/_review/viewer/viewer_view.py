"""The viewer. The data stays here, and the browser is sent one page and one case."""

import os

from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._labels.annotators import sign_in
from oryxnb._metrics.selection import Selection
from oryxnb._review.failures_html import failures_html
from oryxnb._review.report import default_path
from oryxnb._review.viewer import viewer_html
from oryxnb._review.viewer.browser import every_arm
from oryxnb._review.viewer.side_by_side import SideBySide, browser_of
from oryxnb._review.viewer.viewer_case import OpenCase, Position
from oryxnb._ui.jinja import render_html
from oryxnb._ui.pane import Pane, card, view
from oryxnb._verdict.tabs import Links

_OFFERED_TAGS = 12


class Viewer:
    """With `failures`, every arm's failures are summed up on top, whatever is listed."""

    def __init__(self, shown: SideBySide, *, failures: bool = False) -> None:
        self._shown, self._browser, self._always_failures = shown, browser_of(shown), failures
        self._position, self._query = Position(), self._browser.query
        self._opened: OpenCase | None = None
        self._links, self._saved = Links(), ""
        # A tag keeps its key for as long as this view lasts, though its count changes.
        self._offered: list[str] = []
        self._drawn_from: tuple[object, ...] = ()
        self._pane = Pane(render_html("viewer", failures="", controls="", search="", list=""), self._act)
        self.widget = card("viewer", self._pane)
        self._browser.changed.connect(self._redraw)
        LABELS_WRITTEN.connect(self._labels_written)
        self._redraw()

    def lead_to(self, title: str, selection: Selection) -> None:
        """List exactly these cases."""
        self._browser.open(title, selection)

    def focus(self) -> None:
        self._pane.focus()

    def refresh(self) -> None:
        """Draw again if the labels or the tags have changed."""
        if self._drawn_from != self._sources():
            self._redraw()

    def _sources(self) -> tuple[object, ...]:
        return self._browser.book.stamps, self._browser.book.tags.now, self._browser.book.annotator

    def _labels_written(self) -> None:
        if self._pane.watchers:
            self._pane.attempt(self.refresh)

    def _redraw(self) -> None:
        self._pane.attempt(self._draw)

    def _act(self, action: str, argument: str) -> None:
        self._saved = ""
        # A change to the query draws by its signal, as one from code does.
        if self._move(action, argument) or self._mark(action, argument):
            self._draw()
        else:
            self._narrow(action, argument)

    def _move(self, action: str, argument: str) -> bool:
        """Open another case, show this one another way, or change the reader's name."""
        position, arms = self._position, self._browser.book.bare.arms
        match action:
            case "open":
                self._go(int(argument))
            case "step":
                self._go(position.place + int(argument))
            case "page":
                self._go((position.place // viewer_html.PAGE + int(argument)) * viewer_html.PAGE)
            case "highlight":
                position.highlight = argument == "1"
            case "rendered":
                position.rendered = argument == "1"
            case "transcripts":
                position.transcripts = not position.transcripts
            case "unfold":
                position.whole = True
            case "repeat":
                arm, rep = map(int, argument.split(":"))
                position.reps[arms[arm]] = rep
            case "sign":
                sign_in(self._browser.book.folder, argument or self._browser.book.annotator or "")
            case "aim":
                position.tagging = arms[int(argument)]
            case _:
                return False
        return True

    def _go(self, place: int) -> None:
        self._position, self._opened = self._position.at(place), None

    def _narrow(self, action: str, argument: str) -> None:
        """Change what is listed."""
        browser, arms = self._browser, self._browser.book.bare.arms
        match action:
            case "filter":
                browser.change(filter=argument)
            case "search":
                browser.change(search=argument)
            case "deep":
                browser.change(transcripts=argument == "1")
            case "slice":
                choices = [*viewer_html.slice_choices(browser.index), browser.query.slice]
                browser.change(slice=choices[int(argument)] if argument else None)
            case "tagged":
                browser.change(tag=argument.removeprefix("=") if argument else None)
            case "widen":
                browser.change(only=None)
            case "baseline":
                browser.change(arms=(arms[int(argument)], *browser.query.arms))
            case "arm":
                code, ticked = map(int, argument.split(":"))
                browser.show_arm(arms[code], shown=bool(ticked))
            case "lead":
                browser.open(*self._links.leads[int(argument)])
                self.focus()

    def _mark(self, action: str, argument: str) -> bool:
        """Write a tag, a label, or the listed cases."""
        book, opened, (first, _, rest) = self._browser.book, self._opened, argument.partition(":")
        match action:
            case "tag" | "toggle" if opened and opened.tagging:
                output, name, arm = opened.chosen[opened.tagging], opened.view.name, opened.tagging
                if action == "toggle" and argument in output.tags:
                    book.tags.untag(self._browser.rows_of(name, arm), argument)
                else:
                    rows = self._browser.rows_to_tag(name, arm)
                    book.tags.tag(rows if output.row in rows else [output.row], argument)
            case "untag":
                data, row = book.bare, int(first)
                case, arm = data.cases[data.case_codes[row]], data.arms[data.arm_codes[row]]
                book.tags.untag(self._browser.rows_of(case, arm), rest)
            case "label" if given := self._browser.index.given:
                book.toggle(given.metric, int(first), passed=float(rest))
            case "settle":
                disputed = tuple(map(int, first.split(",")))
                for subject, dispute in self._browser.index.disputes.get(disputed[0], ()):
                    if dispute.rows == disputed:
                        book.settle(subject, dispute, float(rest))
            case "save":
                path = self._shown.save_cases(default_path(book.bare.settings.name, "-cases.jsonl"))
                self._saved = os.path.relpath(path)
            case _:
                return False
        return True

    def _keep_place(self) -> None:
        """Stay on the open case while it is listed, unless the reader has asked for another list."""
        browser, before = self._browser, self._query
        self._query, cases = browser.query, browser.listing.cases.tolist()
        if not browser.query.lists_like(before):
            self._go(0)
        elif self._opened and self._opened.case in cases:
            self._position.place = cases.index(self._opened.case)
        else:
            self._go(max(min(self._position.place, len(cases) - 1), 0))

    def _draw(self) -> None:
        self._keep_place()
        browser, position, self._links = self._browser, self._position, Links()
        self._drawn_from, cases = self._sources(), browser.listing.cases
        self._opened = OpenCase(browser, int(cases[position.place]), position, "live") if len(cases) else None
        self._offer_tags()
        summed = every_arm(browser.index) if self._always_failures else browser.query.arms
        shows_failures = self._always_failures or browser.query.filter == "failures"
        self._pane.fill(
            failures=failures_html(browser, self._links, summed) if shows_failures else "",
            controls=viewer_html.controls_html(browser, position),
            search=viewer_html.search_html(browser),
            list=viewer_html.list_html(browser, position),
            save=render_html("viewer_save", total=len(cases), saved=self._saved),
            tagger=viewer_html.tagger_html(browser, self._opened, self._offered),
            case=self._opened.html() if self._opened else viewer_html.empty_html(browser),
        )

    def _offer_tags(self) -> None:
        """The tags on this result come first. Those of other results in the project fill the first keys left."""
        tags = self._browser.book.tags.now
        here = {name for names in tags.by_row.values() for name in names}
        for name in tags.names:
            if name not in self._offered and (name in here or len(self._offered) < _OFFERED_TAGS):
                self._offered.append(name)


@view.register
def _viewer(shown: SideBySide) -> Pane:
    return Viewer(shown).widget
