"""Marks the names of arms and metrics in a sentence, so that they can be styled.

A name is marked where it is put into a sentence, since "a is better than b" could not be searched for them afterwards.
The marks are noncharacters, which Unicode reserves for internal use. Each output format replaces them.
"""

import re
from collections.abc import Callable

from markupsafe import Markup, escape

_NAME = re.compile("\ufdd0(#[0-9A-F]{6})?\ufdd1(.*?)\ufdd2", re.DOTALL)


def mark_name(name: str, colour: str = "") -> str:
    """Mark the name of a metric, or, given a `colour`, the name of an arm."""
    return f"\ufdd0{colour}\ufdd1{name}\ufdd2"


def format_sentence(
    sentence: str, format_words: Callable[[str], str], format_name: Callable[[str, str | None], str]
) -> str:
    """Apply `format_name` to each marked name and its colour, and `format_words` to the text between them."""
    first, *rest = _NAME.split(sentence)
    names = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return format_words(first) + "".join(
        format_name(text, colour) + format_words(after) for colour, text, after in names
    )


def strip_marks(sentence: str) -> str:
    return _NAME.sub(r"\2", sentence)


def without_prefix(name: str, prefix: str) -> str:
    """`str.removeprefix`, for a marked name."""
    return name.replace(f"\ufdd1{prefix}", "\ufdd1", 1)


def _name_html(name: str, colour: str | None) -> str:
    if colour is None:
        return str(Markup('<b class="oryx-metric-name">{}</b>').format(name))
    return str(Markup('<b class="oryx-arm-name" style="--arm: {}">{}</b>').format(colour, name))


def as_html(sentence: str) -> Markup:
    return Markup(format_sentence(sentence, lambda words: str(escape(words)), _name_html))
