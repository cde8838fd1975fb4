"""What a tab of the result view is, and how its counts lead to their cases."""

from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup

from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.charts.svg import chart_html


class Links:
    """Draws links, and remembers what each one opens. Where nothing can be opened, a link is its text alone.

    Attributes:
        chart: Gives the HTML that stands for a chart. A widget puts in its own, which it keeps at its width.
    """

    def __init__(self, *, live: bool = True, chart: Callable[[Chart], Markup] = chart_html) -> None:
        self.live, self.chart = live, chart
        self.leads: list[tuple[str, Selection]] = []

    def action(self, title: str, selection: Selection) -> str | None:
        """The `data-action` for a button of your own that opens these cases, under this title."""
        if not self.live or not selection:
            return None
        self.leads.append((title, selection))
        return f"lead:{len(self.leads) - 1}"

    def link(self, text: str, title: str, selection: Selection) -> str:
        """`text`, as a link to these cases."""
        action = self.action(title, selection)
        if action is None:
            return text
        button = Markup('<button class="oryx-link" data-action="{}" title="{}">{}</button>')
        return button.format(action, title, text)


@dataclass(frozen=True, kw_only=True)
class Tab:
    """A tab that is drawn from a result's data alone. `result_tabs.TABS` lists them.

    Attributes:
        offered: Whether a result has this tab. It is asked of every result, so it must be quick.
        draw: Its HTML, given the data, the links and a choice. The choice is "" at first, and "x" once a control
            with `data-action="choose:x"` has been used.
        shows_outputs: Whether it quotes outputs or expected values, which a report leaves out unless asked.
    """

    name: str
    offered: Callable[[ResultData], bool]
    draw: Callable[[ResultData, Links, str], Markup]
    shows_outputs: bool = False
