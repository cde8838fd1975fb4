"""Renders a Vega-Lite specification as SVG, offline. If a chart fails to render, the rest of the view still shows."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache

from markupsafe import Markup

from oryxnb._ui.charts.parts import GRID, INK, MUTED, Chart, PanelLayout, Spec, printable

_THEMED = {INK: "currentColor", MUTED: "var(--oryx-muted)", GRID: "var(--oryx-line)"}
_TIMEOUT_S = 60
# Widths in pixels.
_NARROW = 700  # Below this, a chart is compact.
_WIDE = 1080  # From this, a chart has two columns.
_MIN_PLOT_WIDTH = 110
_default_width = ContextVar("oryxnb chart width", default=860)
_SUBPROCESS_SCRIPT = """
import json, sys
sys.path[:], spec = json.load(sys.stdin)
import vl_convert
sys.stdout.buffer.write(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode())
"""


class _RenderError(Exception):
    """A chart could not be rendered. The message is shown to the user."""


def _memory_is_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    limits = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    return any(resource.getrlimit(limit)[0] != resource.RLIM_INFINITY for limit in limits)


def _render_in_subprocess(spec: str) -> str:
    payload = json.dumps([list(map(str, sys.path)), spec]).encode()
    child = subprocess.run(
        [sys.executable, "-I", "-c", _SUBPROCESS_SCRIPT], input=payload, capture_output=True, timeout=_TIMEOUT_S
    )
    if child.returncode:
        raise _RenderError("Drawing it needs more address space than this process's limit (ulimit -v) allows.")
    return child.stdout.decode()


@lru_cache(maxsize=64)
def _render(spec: str) -> str:
    try:
        # vl-convert's JavaScript engine reserves many gigabytes of addresses, and aborts the process if it cannot.
        if _memory_is_limited():
            return _render_in_subprocess(spec)
        import vl_convert

        return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    except _RenderError:
        raise
    except Exception as error:
        raise _RenderError(printable(f"{type(error).__name__}: {error}")[:200]) from error


def svg(spec: Spec) -> str:
    """Render a standalone SVG file, on white so that it is legible on any page."""
    try:
        return _render(json.dumps(spec | {"background": "white"}))
    except _RenderError as error:
        page = Markup(
            '<svg xmlns="http://www.w3.org/2000/svg" width="720" height="44" font-family="sans-serif" font-size="12">'
            '<rect width="720" height="44" fill="white"/>'
            '<text x="4" y="18">The chart could not be drawn.</text><text x="4" y="36">{}</text></svg>'
        )
        return str(page.format(str(error)))


def inline_svg(spec: Spec) -> Markup:
    """Render SVG in the colours of the surrounding theme, or the chart's description if that fails."""
    description = spec.get("description", "")
    try:
        image = _render(json.dumps(spec | {"background": "transparent"}))
    except _RenderError as error:
        note = Markup('<div>{}</div><div class="oryx-muted">The chart could not be drawn. {}</div>')
        return note.format(description, str(error))
    # Only a style, not an attribute, can hold a CSS variable.
    image = re.sub(
        rf' (fill|stroke)="({"|".join(_THEMED)})"(?=[^<>]*>)', lambda m: f' style="{m[1]}: {_THEMED[m[2]]}"', image
    )
    return Markup('<div role="img" aria-label="{}">{}</div>').format(description, Markup(image))


@contextmanager
def default_chart_width(width: int) -> Iterator[None]:
    """Set the width of the charts that are rendered in this block without an explicit width."""
    token = _default_width.set(width)
    try:
        yield
    finally:
        _default_width.reset(token)


def _fit_to_width(chart: Chart, width: int) -> Spec:
    """Return a specification that fills `width`. A trial render measures how much room the labels take."""
    columns = 2 if width >= _WIDE and len(chart.panels) > 1 else 1
    layout = PanelLayout(compact=width < _NARROW or columns > 1)
    with suppress(_RenderError):
        trial = _render(json.dumps(chart.to_spec(layout, columns) | {"background": "transparent"}))
        spare = width - float(trial.partition(' width="')[2].partition('"')[0])
        layout = PanelLayout(width=max(layout.width + int(spare / columns), _MIN_PLOT_WIDTH), compact=layout.compact)
    return chart.to_spec(layout, columns)


def chart_html(chart: Chart, width: int | None = None) -> Markup:
    """Render a chart to fill a width in pixels, without scaling its text."""
    return Markup('<div class="oryx-chart">{}</div>').format(
        inline_svg(_fit_to_width(chart, width or _default_width.get()))
    )
