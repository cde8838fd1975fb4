"""The tabs of the result view, and the links from their counts to the cases."""

from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup

from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.charts.svg import chart_html


class Links:
    """Renders links and records the cases that each opens. A link with nothing to open is plain text.

    Attributes:
        chart: Renders a chart as HTML. A widget passes a renderer that fits the chart to the widget's width.
    """

    def __init__(self, *, live: bool = True, chart: Callable[[Chart], Markup] = chart_html) -> None:
        self.live, self.chart = live, chart
        self.selections: list[tuple[str, Selection]] = []

    def action(self, title: str, selection: Selection) -> str | None:
        """Return the `data-action` for a custom button that opens these cases under this title."""
        if not self.live or not selection:
            return None
        self.selections.append((title, selection))
        return f"lead:{len(self.selections) - 1}"

    def link(self, text: str, title: str, selection: Selection) -> str:
        """Return `text` as a link to these cases."""
        action = self.action(title, selection)
        if action is None:
            return text
        button = Markup('<button class="oryx-link" data-action="{}" title="{}">{}</button>')
        return button.format(action, title, text)


@dataclass(frozen=True, kw_only=True)
class Tab:
    """A tab that is rendered from a result's data alone. `result_tabs.TABS` lists them.

    Attributes:
        is_available: Whether a result has this tab. It is called for every result, so it must be fast.
        render: Returns the HTML, given the data, the links and a choice. The choice is "" at first, and "x" once a
            control with `data-action="choose:x"` has been used.
        shows_outputs: Whether the tab quotes outputs or expected values, which a report omits by default.
    """

    name: str
    is_available: Callable[[ResultData], bool]
    render: Callable[[ResultData, Links, str], Markup]
    shows_outputs: bool = False
