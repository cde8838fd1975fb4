"""Jinja for HTML: every value is escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oryxnb._render.style import ROOT_CLASSES, css


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("oryxnb._render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def sendable(text: str) -> str:
    """Spell out lone surrogates, which neither a kernel message nor a UTF-8 file can carry."""
    return text.encode("utf-8", "backslashreplace").decode("utf-8")


def render_html(template: str, /, **values: Any) -> Markup:
    """Render `templates/<template>.html`."""
    return Markup(sendable(_environment().get_template(f"{template}.html").render(**values)))


def styled(body: Markup, *sheets: str) -> str:
    """Wrap HTML in the root element and the styles that it needs to stand alone."""
    return f'<div class="{" ".join(ROOT_CLASSES)}"><style>{css(*sheets)}</style>{body}</div>'
