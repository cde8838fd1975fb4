"""The metric over a sweep's versions."""

import datetime as dt
import math
from functools import partial

from oryxnb._store.versions import Version
from oryxnb._ui.charts.parts import Bar, Chart, Panel, bar_panel, printable
from oryxnb._ui.numbers import Scale
from oryxnb._ui.style import arm_colours

_MOST_VERSIONS, _MOST_ARMS = 8, 4


def version_name(version: Version) -> str:
    """ "version 2 (26 Dec 14:05)"."""
    return f"version {version.number} ({dt.datetime.fromisoformat(version.runs[0].time).astimezone():%d %b %H:%M})"


def _figures(version: Version, arm: str, *, lone: bool) -> dict[str, float | None] | None:
    figures = version.latest.figures
    # A lone arm is the same arm whatever it is called: its name may be its prompt.
    return next(iter(figures.values())) if lone and len(figures) == 1 else figures.get(arm)


def over_versions(versions: list[Version], metric: str) -> Chart | None:
    """A panel for each arm whose figure has moved, those that moved last first. None with only one version.

    Args:
        versions: The current one, then the others from the most recent.
    """
    recent = [version for version in versions if version.latest.metric == metric][:_MOST_VERSIONS]
    if len(recent) < 2 or recent[0] is not versions[0]:
        return None
    now = recent[0].latest
    lone, colours = len(now.figures) == 1, arm_colours(list(now.figures))
    scale = Scale.fitting(now.is_rate, now.unit, (figures["value"] for figures in now.figures.values()))

    def unchanged_for(arm: str) -> int:
        """For how many versions back this arm has had its key and its figures."""
        states = [(each.latest.arm_keys.get(arm), _figures(each, arm, lone=lone)) for each in recent]
        return next((back for back, state in enumerate(states) if state != states[0]), len(states))

    moved = [arm for arm in now.figures if unchanged_for(arm) < len(recent)] or list(now.figures)
    panels, told = list[Panel](), []
    for arm in sorted(moved, key=unchanged_for)[:_MOST_ARMS]:
        bars = []
        for version in sorted(recent, key=lambda version: version.number):
            if figures := _figures(version, arm, lone=lone):
                value, low, high = (
                    math.nan if (at := figures[end]) is None else at for end in ("value", "low", "high")
                )
                current = version is versions[0]
                name = f"version {version.number}" + ", current" * current
                figure = f"{scale.bare.value(value)} ({version.changed:.32})"
                bars.append(Bar(name, value, low, high, figure=figure, colour=colours[arm], hollow=not current))
        title = f"{metric}{scale.per} over versions" + f": {arm}" * (not lone)
        panels.append(partial(bar_panel, title, bars, scale))
        told.append(f"{title}: {'; '.join(bar.figure for bar in bars)}.")
    description = printable(" ".join(told))
    return Chart(panels=panels, description=description) if panels else None
