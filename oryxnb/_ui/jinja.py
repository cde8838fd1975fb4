"""Jinja for HTML: every value is escaped."""

import re
from base64 import b64encode
from functools import cache
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from oryxnb._core.printable import escape_unprintable
from oryxnb._ui import names
from oryxnb._ui.style import ROOT_CLASSES, css
from oryxnb._ui.template_files import LOADER

_CHART = re.compile(r'<div role="img" aria-label="([^"]*)">(<svg.*?</svg>)</div>', re.DOTALL)
_ON_WHITE = '<svg style="background: #fff; color: #212121; --oryx-muted: #616161; --oryx-line: #e0e0e0"'


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=LOADER,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["names"] = names.as_html
    return environment


def render_html(template: str, /, **values: Any) -> Markup:
    """Render `<template>.html`."""
    return Markup(escape_unprintable(_environment().get_template(f"{template}.html").render(**values)))


def _add_fallback_image(chart: re.Match[str]) -> str:
    """Add an image of the chart for untrusted notebooks, which drop style sheets and reduce inline SVG to its text.

    The SVG, which takes the theme's colours, is hidden until the style sheet shows it in place of the image.
    """
    description, svg = chart.groups()
    encoded = b64encode(svg.replace("<svg", _ON_WHITE, 1).encode()).decode()
    return (
        f'<div class="oryx-drawn" hidden="hidden" role="img" aria-label="{description}">{svg}</div>'
        f'<img class="oryx-still" alt="{description}" src="data:image/svg+xml;base64,{encoded}">'
    )


def standalone_html(body: Markup, *sheets: str) -> str:
    """Wrap HTML in the root element and the styles that it needs to stand alone."""
    content = _CHART.sub(_add_fallback_image, body)
    return f'<div class="{" ".join(ROOT_CLASSES)}"><style>{css(*sheets)}</style>{content}</div>'


def note_html(text: str, tone: str) -> Markup:
    return Markup('<div class="oryx-note oryx-note-{} oryx-message" role="status">{}</div>').format(tone, text)
