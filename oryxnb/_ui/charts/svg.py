"""A Vega-Lite specification as SVG that needs no network. A chart that cannot be drawn costs only the chart."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache

from markupsafe import Markup

from oryxnb._ui.charts.parts import GRID, INK, MUTED, Chart, Frame, Spec, printable

_THEMED = {INK: "currentColor", MUTED: "var(--oryx-muted)", GRID: "var(--oryx-line)"}
_SECONDS = 60
# In pixels: the room under which a chart is compact, that from which it has two columns, and its narrowest plot.
_NARROW, _WIDE, _LEAST_PLOT = 700, 1080, 110
_room = ContextVar("oryxnb chart width", default=860)
_IN_A_CHILD = """
import json, sys
sys.path[:], spec = json.load(sys.stdin)
import vl_convert
sys.stdout.buffer.write(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode())
"""


class _NotDrawn(Exception):
    """Its message is a sentence for the reader."""


def _memory_is_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    limits = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    return any(resource.getrlimit(limit)[0] != resource.RLIM_INFINITY for limit in limits)


def _drawn_in_a_child(spec: str) -> str:
    given = json.dumps([list(map(str, sys.path)), spec]).encode()
    child = subprocess.run(
        [sys.executable, "-I", "-c", _IN_A_CHILD], input=given, capture_output=True, timeout=_SECONDS
    )
    if child.returncode:
        raise _NotDrawn("Drawing it needs more address space than this process's limit (ulimit -v) allows.")
    return child.stdout.decode()


@lru_cache(maxsize=64)
def _drawn(spec: str) -> str:
    try:
        # vl-convert's JavaScript engine reserves many gigabytes of addresses, and aborts the process if it cannot.
        if _memory_is_limited():
            return _drawn_in_a_child(spec)
        import vl_convert

        return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    except _NotDrawn:
        raise
    except Exception as error:
        raise _NotDrawn(printable(f"{type(error).__name__}: {error}")[:200]) from error


def svg(spec: Spec) -> str:
    """A file's worth of SVG, on white so that it reads on any page."""
    try:
        return _drawn(json.dumps(spec | {"background": "white"}))
    except _NotDrawn as error:
        page = Markup(
            '<svg xmlns="http://www.w3.org/2000/svg" width="720" height="44" font-family="sans-serif" font-size="12">'
            '<rect width="720" height="44" fill="white"/>'
            '<text x="4" y="18">The chart could not be drawn.</text><text x="4" y="36">{}</text></svg>'
        )
        return str(page.format(str(error)))


def inline_svg(spec: Spec) -> Markup:
    """SVG for a notebook or a page, in the colours of the theme around it; or else the chart in words."""
    description = spec.get("description", "")
    try:
        drawn = _drawn(json.dumps(spec | {"background": "transparent"}))
    except _NotDrawn as error:
        note = Markup('<div>{}</div><div class="oryx-muted">The chart could not be drawn. {}</div>')
        return note.format(description, str(error))
    # Only a style, not an attribute, can hold a CSS variable.
    drawn = re.sub(
        rf' (fill|stroke)="({"|".join(_THEMED)})"(?=[^<>]*>)', lambda m: f' style="{m[1]}: {_THEMED[m[2]]}"', drawn
    )
    return Markup('<div role="img" aria-label="{}">{}</div>').format(description, Markup(drawn))


@contextmanager
def drawing_at(width: int) -> Iterator[None]:
    """Within this block, charts that are given no width fill this one."""
    token = _room.set(width)
    try:
        yield
    finally:
        _room.reset(token)


def _fitted(picture: Chart, width: int) -> Spec:
    """The words around the plots take what they need, and a first drawing shows how much that leaves."""
    columns = 2 if width >= _WIDE and len(picture.panels) > 1 else 1
    frame = Frame(compact=width < _NARROW or columns > 1)
    with suppress(_NotDrawn):
        first = _drawn(json.dumps(picture.drawn_in(frame, columns) | {"background": "transparent"}))
        spare = width - float(first.partition(' width="')[2].partition('"')[0])
        frame = Frame(width=max(frame.width + int(spare / columns), _LEAST_PLOT), compact=frame.compact)
    return picture.drawn_in(frame, columns)


def chart_html(picture: Chart, width: int | None = None) -> Markup:
    """A picture that fills a width in pixels, with its text at its usual size."""
    return Markup('<div class="oryx-chart">{}</div>').format(inline_svg(_fitted(picture, width or _room.get())))
