"""A syntax tree as text that is the same on every Python, whatever the comments and formatting.

It uses only the standard library, so that a bare interpreter can check it.
"""

import ast
import inspect
import re
from typing import Any

# These shapes are API keys wherever they appear.
KEY_SHAPES = re.compile(
    r"\b(?:sk-[\w-]{12,}|gsk_\w{20,}|hf_\w{20,}|xai-\w{20,}|AIza[\w-]{30,}|AKIA[A-Z0-9]{16}|gh[pousr]_\w{30,})"
    r"|(?<=Bearer )[\w.~+/=-]{12,}"
)
KEY_NAMES = re.compile(
    r"(?:^|[\W_])(?:api[_-]?key|(?:access|auth|api|bearer)[_-]?token|(?:secret|access)[_-]?key|client[_-]?secret"
    r"|authorization)\W*$",
    re.IGNORECASE,
)
_SKIPPED = frozenset({"ctx", "kind", "type_comment", "type_ignores", "simple"})
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Module)


def canonical(node: Any) -> str:
    """Empty fields are dropped, as each new Python adds some."""
    if isinstance(node, list):
        return f"[{','.join(map(canonical, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(KEY_SHAPES.sub("", node) if isinstance(node, str) else node)
    fields = {name: value for name, value in ast.iter_fields(node) if name not in _SKIPPED}
    if isinstance(node, ast.JoinedStr):
        fields["values"] = _joined(node.values)
    elif isinstance(node, ast.keyword) and KEY_NAMES.search(node.arg or "") and isinstance(node.value, ast.Constant):
        del fields["value"]
    elif isinstance(node, _DEFINITIONS) and (doc := ast.get_docstring(node, clean=False)) is not None:
        # Docstrings stay, as they are tool prompts; their indentation is formatting.
        fields["body"] = [ast.Constant(inspect.cleandoc(doc).strip()), *node.body[1:]]
    kept = (f"{name}={canonical(fields[name])}" for name in sorted(fields) if fields[name] not in (None, []))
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


def function_text(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> str:
    """A function without its name, decorators and defaults, which are followed as values instead."""
    arguments = {**dict(ast.iter_fields(node.args)), "defaults": [], "kw_defaults": []}
    fields = {**dict(ast.iter_fields(node)), "args": ast.arguments(**arguments)}
    if not isinstance(node, ast.Lambda):
        fields |= {"name": "", "decorator_list": []}
    return canonical(type(node)(**fields))
