"""Translates a JavaScript regular expression with no flags to an equivalent Python pattern."""

import re
from functools import lru_cache

_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_NOT_SPACE = (
    r"\0-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff"
    r"\u3001-\ufefe\uff00-\uffff"
)
_TRANSLATIONS = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    r"\s": f"[{_SPACE}]",
    r"\S": f"[{_NOT_SPACE}]",
    r"\B": r"(?!\b)",
    "[]": "(?!)",
    "[^]": r"[\0-\uffff]",
}
_CLASS_TRANSLATIONS = {r"\s": rf"{_SPACE}\t-\r", r"\S": _NOT_SPACE, "[": r"\[", "&": r"\&", "~": r"\~", "|": r"\|"}
_TOKEN = re.compile(
    r"(?P<set>\[(?:\\.|[^\]\\])*\])|\\(?P<number>[1-9]\d*)|\\k<(?P<name>\w+)>|(?P<named>\(\?<(?![=!]))"
    r"|(?P<python>\(\?(?![:=!<])|(?:[*+?]|\{\d+,?\d*\})\+|\{,\d*\}|\\[AZzaUN]|\[|\\B[*+?{])|\\.|.",
    re.DOTALL,
)


def _code_units(text: str) -> str:
    """Split each character above U+FFFF into a surrogate pair, as JavaScript does."""

    def surrogate_pair(match: re.Match[str]) -> str:
        high, low = divmod(ord(match[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return re.sub("[\U00010000-\U0010ffff]", surrogate_pair, text)


def _translate_in_class(match: re.Match[str]) -> str:
    if match[0] in (r"\a", r"\U", r"\N"):
        raise re.error(f"{match[0]} means something else in JavaScript")
    return _CLASS_TRANSLATIONS.get(match[0], match[0])


def _translate_token(token: re.Match[str]) -> str:
    if token["python"]:
        raise re.error(f"{token[0]} means something else in JavaScript, or nothing")
    if token[0] in _TRANSLATIONS:
        return _TRANSLATIONS[token[0]]
    if token["set"]:
        return "[" + re.sub(r"\\.|.", _translate_in_class, token[0][1:-1], flags=re.DOTALL) + "]"
    # In JavaScript, a reference to a group that has matched nothing matches the empty text.
    if number := token["number"]:
        return rf"(?({number})\{number})"
    if name := token["name"]:
        return f"(?({name})(?P={name}))"
    return "(?P<" if token["named"] else token[0]


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Translate and compile a pattern. Raises `re.error` if it cannot be translated."""
    return re.compile(_TOKEN.sub(_translate_token, _code_units(pattern)), re.ASCII)


def matches(pattern: str, text: str) -> bool:
    return compile_pattern(pattern).search(_code_units(text)) is not None
