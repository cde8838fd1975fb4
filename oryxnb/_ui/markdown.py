"""Jinja for GitHub-flavoured markdown. Every value is escaped on output, so a template cannot forget to do so."""

import json
import re
from functools import cache
from typing import Any

from jinja2 import StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

from oryxnb._core.printable import escape_unprintable
from oryxnb._ui.names import format_sentence
from oryxnb._ui.template_files import LOADER

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=\bwww)\.|^[#+=-](?!\d)|(?<=^\d)[.)](?= )")
# GitHub looks for mentions and references after it has read the escapes, so only a zero-width space stops them.
_REFERENCE = re.compile(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)", re.IGNORECASE)


class _Markdown(str):
    """Text that needs no more escaping."""


def inline(value: object) -> str:
    """Escape a value so that it renders as literal text on one line, anywhere in a page."""
    if isinstance(value, _Markdown):
        return value
    return _Markdown(format_sentence(re.sub(r"\r\n?", "\n", str(value).strip()), _escape, _code_span))


def _escape(text: str) -> str:
    return _REFERENCE.sub(r"\g<0>&#8203;", _MARKUP.sub(r"\\\g<0>", escape_unprintable(text))).replace("\n", "<br>")


def _backticks(text: str, min_length: int) -> str:
    return "`" * max(min_length, 1 + max(map(len, re.findall(r"`+", text)), default=0))


def _code_span(name: str, _: str | None) -> str:
    """Return a code span that nothing in the name can close."""
    text = escape_unprintable(name).replace("\n", " ")
    ticks = _backticks(text, 1)
    # Markdown strips one space from each end of a code span.
    space = " " if not text or text != text.strip("` ") else ""
    return f"{ticks}{space}{text}{space}{ticks}"


def _with_string_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_string_keys(item) for key, item in value.items()}
    return list(map(_with_string_keys, value)) if isinstance(value, list) else value


def fence(value: object) -> str:
    """Return a code block that nothing in the value can close."""
    structured = isinstance(value, dict | list)
    text = json.dumps(_with_string_keys(value), ensure_ascii=False, indent=2, default=str) if structured else str(value)
    ticks = _backticks(text, 3)
    return _Markdown(f"{ticks}{'json' if structured else 'text'}\n{text}\n{ticks}")


@cache
def environment() -> SandboxedEnvironment:
    sandbox = SandboxedEnvironment(
        loader=LOADER,
        finalize=inline,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    sandbox.filters |= {"fence": fence, "raw": _Markdown}
    return sandbox


def render_markdown(template: str, /, **values: Any) -> str:
    return escape_unprintable(environment().get_template(f"{template}.md").render(**values))
