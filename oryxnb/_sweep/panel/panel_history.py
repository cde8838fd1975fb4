"""The part of a panel that shows a sweep's other versions: the trend chart, and the comparison with one version."""

import datetime as dt
import math
from functools import partial
from pathlib import Path

from markupsafe import Markup

from oryxnb._core.steps import Edit
from oryxnb._result.result import EvalResult, combine
from oryxnb._result.result_state import result_state
from oryxnb._review.edits import prompt_edits
from oryxnb._store.versions import Version
from oryxnb._sweep.history.history import describe_changes, load_run, versions_of
from oryxnb._sweep.history.tries_chart import tries_chart
from oryxnb._ui.charts.parts import Bar, Chart, Panel, bar_panel, printable
from oryxnb._ui.jinja import note_html
from oryxnb._ui.numbers import Scale
from oryxnb._ui.style import arm_colours
from oryxnb._values.prompt_diff import edits_html

_MAX_VERSIONS, _MAX_ARMS = 8, 4


def version_name(version: Version) -> str:
    """Format a version's name, as in "version 2 (26 Dec 14:05)"."""
    return f"version {version.number} ({dt.datetime.fromisoformat(version.runs[0].time).astimezone():%d %b %H:%M})"


def _arm_figures(version: Version, arm: str, *, single_arm: bool) -> dict[str, float | None] | None:
    figures = version.latest.figures
    # A single arm is matched regardless of its name, because the name may be its prompt.
    return next(iter(figures.values())) if single_arm and len(figures) == 1 else figures.get(arm)


def _trend_chart(versions: list[Version], metric: str) -> Chart | None:
    """Chart each arm whose value has changed, most recently changed first. Return None with only one version.

    Args:
        versions: The current version, then the others, most recent first.
    """
    recent = [version for version in versions if version.latest.metric == metric][:_MAX_VERSIONS]
    if len(recent) < 2 or recent[0] is not versions[0]:
        return None
    current_run = recent[0].latest
    single_arm, colours = len(current_run.figures) == 1, arm_colours(list(current_run.figures))
    scale = Scale.for_values(
        current_run.is_rate, current_run.unit, (figures["value"] for figures in current_run.figures.values())
    )

    def unchanged_for(arm: str) -> int:
        """Count the most recent versions in which this arm has the same key and figures."""
        states = [
            (version.latest.arm_keys.get(arm), _arm_figures(version, arm, single_arm=single_arm)) for version in recent
        ]
        return next((age for age, state in enumerate(states) if state != states[0]), len(states))

    changed_arms = [arm for arm in current_run.figures if unchanged_for(arm) < len(recent)] or list(current_run.figures)
    panels, descriptions = list[Panel](), []
    for arm in sorted(changed_arms, key=unchanged_for)[:_MAX_ARMS]:
        bars = []
        for version in sorted(recent, key=lambda version: version.number):
            if figures := _arm_figures(version, arm, single_arm=single_arm):
                value, low, high = (
                    math.nan if (number := figures[key]) is None else number for key in ("value", "low", "high")
                )
                is_current = version is versions[0]
                name = f"version {version.number}" + (", current" if is_current else "")
                figure = f"{scale.without_per.value(value)} ({version.changed:.32})"
                bars.append(Bar(name, value, low, high, figure=figure, colour=colours[arm], hollow=not is_current))
        title = f"{metric}{scale.per} over versions" + ("" if single_arm else f": {arm}")
        panels.append(partial(bar_panel, title, bars, scale))
        descriptions.append(f"{title}: {'; '.join(bar.figure for bar in bars)}.")
    description = printable(" ".join(descriptions))
    return Chart(panels=panels, description=description) if panels else None


def _join(charts: list[Chart]) -> Chart | None:
    panels = [panel for chart in charts for panel in chart.panels]
    return Chart(panels=panels, description=" ".join(chart.description for chart in charts)) if panels else None


class PanelHistory:
    """A sweep's history, relative to one result.

    Attributes:
        others: The versions to compare with. The first is the previous version, preferably on the same cases.
        chosen: The version that `comparison` pairs with the result, or None if no comparison is shown.
    """

    def __init__(self, store: Path, result: EvalResult, *, held_out: bool) -> None:
        versions = versions_of(store, str(result.name), held_out=held_out)
        self._store, self._result = store, result
        self._version = versions.of_run(result.run_id)
        same_cases = versions.with_same_cases(self._version.latest) if self._version else []
        ordered = dict.fromkeys([*same_cases, *versions.recent]) if self._version else {}
        self.others: list[Version] = [version for version in ordered if version is not self._version]
        charts = []
        if self._version and result.metric:
            earlier = [version for version in self.others if version in same_cases] or self.others
            tries = result_state(result).unlabelled.tries
            if tries.versions > len(tries.numbers) or result.facts.withheld:
                charts.append(tries_chart(store, self._version.latest, result.baseline))
            charts.append(_trend_chart([self._version, *earlier], result.metric.label))
        self.trend = _join([chart for chart in charts if chart])
        self.chosen: Version | None = None
        self.comparison: EvalResult | None = None
        self._edits: dict[str, list[Edit]] = {}

    def compare(self, number: int | None) -> None:
        """Compare the result with the version that has this number, or end the comparison if `number` is None."""
        if number is None:
            self.chosen = self.comparison = None
            return
        version = next(version for version in self.others if version.number == number)
        self.comparison = combine(before=load_run(version.latest.run_id, self._store), after=self._result)
        self.chosen, self._edits = version, prompt_edits(result_state(self.comparison).unlabelled)

    def caption_html(self) -> Markup:
        """Name the two compared versions and say what changed, with the diff of each edited prompt."""
        assert self.chosen is not None
        assert self._version is not None
        versions = f"Before is {version_name(self.chosen)}, and after is {version_name(self._version)}."
        changes = describe_changes(self.chosen.latest, self._version.latest)
        edits_by_title = {
            "The prompt" if name == "after" else f"The prompt of {name}": edits for name, edits in self._edits.items()
        }
        return note_html(f"{versions} What changed: {changes}.", "plain") + edits_html(edits_by_title)
