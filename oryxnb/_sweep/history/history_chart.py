"""Charts the metric across a sweep's versions."""

import datetime as dt
import math
from functools import partial

from oryxnb._store.versions import Version
from oryxnb._ui.charts.parts import Bar, Chart, Panel, bar_panel, printable
from oryxnb._ui.numbers import Scale
from oryxnb._ui.style import arm_colours

_MAX_VERSIONS, _MAX_ARMS = 8, 4


def version_name(version: Version) -> str:
    """Format a version's name, as in "version 2 (26 Dec 14:05)"."""
    return f"version {version.number} ({dt.datetime.fromisoformat(version.runs[0].time).astimezone():%d %b %H:%M})"


def _arm_figures(version: Version, arm: str, *, single_arm: bool) -> dict[str, float | None] | None:
    figures = version.latest.figures
    # A single arm is matched regardless of its name, because the name may be its prompt.
    return next(iter(figures.values())) if single_arm and len(figures) == 1 else figures.get(arm)


def trend_chart(versions: list[Version], metric: str) -> Chart | None:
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
