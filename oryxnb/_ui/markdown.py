"""Jinja for GitHub-flavoured markdown. Every value is escaped on its way out, so a template cannot forget to."""

import json
import re
from functools import cache
from typing import Any

from jinja2 import StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

from oryxnb._ui.jinja import sendable
from oryxnb._ui.names import written
from oryxnb._ui.template_files import LOADER

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=\bwww)\.|^[#+=-](?!\d)|(?<=^\d)[.)](?= )")
# GitHub looks for mentions and references after it has read the escapes, so only a zero-width space stops them.
_REFERENCE = re.compile(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)", re.IGNORECASE)


class _Markdown(str):
    """Text that needs no more escaping."""


def inline(value: object) -> str:
    """Text that stays text, on one line, anywhere in a page."""
    if isinstance(value, _Markdown):
        return value
    return _Markdown(written(re.sub(r"\r\n?", "\n", str(value).strip()), _escaped, _code))


def _escaped(text: str) -> str:
    return _REFERENCE.sub(r"\g<0>&#8203;", _MARKUP.sub(r"\\\g<0>", sendable(text))).replace("\n", "<br>")


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall(r"`+", text)), default=0))


def _code(name: str, _: str | None) -> str:
    """A code span that nothing in the name can close. Markdown takes one space off each end of it."""
    text = sendable(name).replace("\n", " ")
    ticks, space = _ticks(text, 1), " " * (text != text.strip("` ") or not text)
    return f"{ticks}{space}{text}{space}{ticks}"


def _readable(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _readable(item) for key, item in value.items()}
    return list(map(_readable, value)) if isinstance(value, list) else value


def fence(value: object) -> str:
    """A code block that nothing in the value can close."""
    structured = isinstance(value, dict | list)
    text = json.dumps(_readable(value), ensure_ascii=False, indent=2, default=str) if structured else str(value)
    ticks = _ticks(text, 3)
    return _Markdown(f"{ticks}{'json' if structured else 'text'}\n{text}\n{ticks}")


@cache
def environment() -> SandboxedEnvironment:
    made = SandboxedEnvironment(
        loader=LOADER,
        finalize=inline,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    made.filters |= {"fence": fence, "raw": _Markdown}
    return made


def render_markdown(template: str, /, **values: Any) -> str:
    return sendable(environment().get_template(f"{template}.md").render(**values))
