"""Jinja for HTML: every value is escaped."""

import re
from base64 import b64encode
from functools import cache
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from oryxnb._ui import names
from oryxnb._ui.style import ROOT_CLASSES, css
from oryxnb._ui.template_files import LOADER

# Every control character but tab and line ends. A carriage return alone would overwrite a terminal's line.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_CHART = re.compile(r'<div role="img" aria-label="([^"]*)">(<svg.*?</svg>)</div>', re.DOTALL)
_ON_WHITE = '<svg style="background: #fff; color: #212121; --oryx-muted: #616161; --oryx-line: #e0e0e0"'


@cache
def _environment() -> Environment:
    made = Environment(
        loader=LOADER,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters["names"] = names.as_html
    return made


def sendable(text: str) -> str:
    """Spell out what a terminal would obey, and lone surrogates, which no kernel message or UTF-8 file can carry."""
    inert = _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
    return inert.encode("utf-8", "backslashreplace").decode("utf-8")


def render_html(template: str, /, **values: Any) -> Markup:
    """Render `<template>.html`."""
    return Markup(sendable(_environment().get_template(f"{template}.html").render(**values)))


def _with_still(chart: re.Match[str]) -> str:
    """An untrusted notebook drops style sheets, and of inline SVG all but its text. It does show an image.

    So the SVG, which takes the theme's colours, is hidden until the style sheet shows it in the image's place.
    """
    description, svg = chart.groups()
    still = b64encode(svg.replace("<svg", _ON_WHITE, 1).encode()).decode()
    return (
        f'<div class="oryx-drawn" hidden="hidden" role="img" aria-label="{description}">{svg}</div>'
        f'<img class="oryx-still" alt="{description}" src="data:image/svg+xml;base64,{still}">'
    )


def styled(body: Markup, *sheets: str) -> str:
    """Wrap HTML in the root element and the styles that it needs to stand alone."""
    return f'<div class="{" ".join(ROOT_CLASSES)}"><style>{css(*sheets)}</style>{_CHART.sub(_with_still, body)}</div>'


def note_html(text: str, tone: str) -> Markup:
    return Markup('<div class="oryx-note oryx-note-{} oryx-message" role="status">{}</div>').format(tone, text)
