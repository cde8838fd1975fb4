"""A syntax tree as text that is the same on every Python, whatever the comments and formatting."""

import ast
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from oryxnb._core.redaction import KEY_NAMES, could_be_key, without_keys

_SKIPPED = frozenset({"ctx", "kind", "type_comment", "type_ignores", "simple"})
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Module)


class KeyRule(NamedTuple):
    """What is left out of code as an API key.

    Attributes:
        strip: Takes the keys out of a text.
        is_key: Whether a constant that is passed under a name such as `api_key` is one.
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


def spells_key(tree: ast.AST) -> bool:
    """Whether `canonical` leaves a key out of this code."""
    for node in ast.walk(tree):
        text = node.value if isinstance(node, ast.Constant) else None
        if _passes_key(node, KEY_RULE) or (isinstance(text, str) and KEY_RULE.strip(text) != text):
            return True
    return False


def canonical(node: Any, rule: KeyRule = KEY_RULE) -> str:
    """Empty fields are dropped, as each new Python adds some. So are API keys."""
    if isinstance(node, list):
        return f"[{','.join(canonical(each, rule) for each in node)}]"
    if isinstance(node, str):
        return ascii(rule.strip(node))
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: value for name, value in ast.iter_fields(node) if name not in _SKIPPED}
    if isinstance(node, ast.JoinedStr):
        fields["values"] = _joined(node.values)
    elif _passes_key(node, rule):
        del fields["value"]
    elif isinstance(node, _DEFINITIONS) and (doc := ast.get_docstring(node, clean=False)) is not None:
        # Docstrings stay, as they are tool prompts; their indentation is formatting.
        fields["body"] = [ast.Constant(inspect.cleandoc(doc).strip()), *node.body[1:]]
    kept = (f"{name}={canonical(fields[name], rule)}" for name in sorted(fields) if fields[name] not in (None, []))
    return f"{type(node).__name__}({','.join(kept)})"


def _joined(values: list[ast.expr]) -> list[Any]:
    """Python versions cut an f-string's text at different places."""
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
    """A function without its name, decorators and defaults, which are followed as values instead."""
    arguments = {**dict(ast.iter_fields(node.args)), "defaults": [], "kw_defaults": []}
    fields = {**dict(ast.iter_fields(node)), "args": ast.arguments(**arguments)}
    if not isinstance(node, ast.Lambda):
        fields |= {"name": "", "decorator_list": []}
    return canonical(type(node)(**fields), rule)
