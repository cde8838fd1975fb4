"""Converts a syntax tree to text that is the same on every Python, whatever the comments and formatting."""

import ast
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from oryxnb._core.redaction import KEY_NAMES, could_be_key, without_keys

_SKIPPED = frozenset({"ctx", "kind", "type_comment", "type_ignores", "simple"})
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Module)


class KeyRule(NamedTuple):
    """The rule for leaving API keys out of code.

    Attributes:
        strip: Removes the keys from a text.
        is_key: Whether a constant that is passed under a name such as `api_key` is a key.
    """

    strip: Callable[[str], str]
    is_key: Callable[[Any], bool]


KEY_RULE = KeyRule(
    strip=lambda text: without_keys(text, ""),
    is_key=lambda value: isinstance(value, str) and could_be_key(value),
)


def _passes_key(node: ast.AST, rule: KeyRule) -> bool:
    """Whether this is an argument such as `api_key="sk-..."`."""
    if not (isinstance(node, ast.keyword) and isinstance(node.value, ast.Constant)):
        return False
    return bool(KEY_NAMES.search(node.arg or "")) and rule.is_key(node.value.value)


def contains_key(tree: ast.AST) -> bool:
    """Whether this code contains an API key, which `canonical` leaves out."""
    for node in ast.walk(tree):
        text = node.value if isinstance(node, ast.Constant) else None
        if _passes_key(node, KEY_RULE) or (isinstance(text, str) and KEY_RULE.strip(text) != text):
            return True
    return False


def canonical(node: Any, rule: KeyRule = KEY_RULE) -> str:
    """Return a tree's canonical text, without API keys or empty fields, since each new Python adds some fields."""
    if isinstance(node, list):
        return f"[{','.join(canonical(item, rule) for item in node)}]"
    if isinstance(node, str):
        return ascii(rule.strip(node))
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: value for name, value in ast.iter_fields(node) if name not in _SKIPPED}
    if isinstance(node, ast.JoinedStr):
        fields["values"] = _merge_text_pieces(node.values)
    elif _passes_key(node, rule):
        del fields["value"]
    elif isinstance(node, _DEFINITIONS) and (doc := ast.get_docstring(node, clean=False)) is not None:
        # Docstrings stay, as they are tool prompts; their indentation is formatting.
        fields["body"] = [ast.Constant(inspect.cleandoc(doc).strip()), *node.body[1:]]
    entries = (f"{name}={canonical(fields[name], rule)}" for name in sorted(fields) if fields[name] not in (None, []))
    return f"{type(node).__name__}({','.join(entries)})"


def _merge_text_pieces(values: list[ast.expr]) -> list[Any]:
    """Merge the adjacent text pieces of an f-string, which Python versions split at different places."""
    pieces: list[Any] = []
    for value in values:
        if not isinstance(value, ast.Constant):
            pieces.append(value)
        elif pieces and isinstance(pieces[-1], str):
            pieces[-1] += str(value.value)
        elif value.value:
            pieces.append(value.value)
    return pieces


def function_text(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, rule: KeyRule = KEY_RULE) -> str:
    """Return a function's text without its name, decorators and defaults, which are followed as values instead."""
    arguments = {**dict(ast.iter_fields(node.args)), "defaults": [], "kw_defaults": []}
    fields = {**dict(ast.iter_fields(node)), "args": ast.arguments(**arguments)}
    if not isinstance(node, ast.Lambda):
        fields |= {"name": "", "decorator_list": []}
    return canonical(type(node)(**fields), rule)
