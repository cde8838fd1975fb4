"""A syntax tree as text that is the same on every Python, whatever the comments and formatting.

It uses only the standard library, so that a bare interpreter can check it.
"""

import ast
import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

# Text that starts as providers' API keys do. It is one, wherever it appears, if it also `is_random`.
KEY_SHAPES = re.compile(
    r"\b(?:sk-[\w-]{12,}|gsk_\w{20,}|hf_\w{20,}|xai-\w{20,}|AIza[\w-]{30,}|AKIA[A-Z0-9]{16}|gh[pousr]_\w{30,})"
    r"|(?<=Bearer )[\w.~+/=-]{12,}"
)
KEY_NAMES = re.compile(
    r"(?:^|[\W_])(?:api[_-]?key|(?:access|auth|api|bearer)[_-]?token|(?:secret|access)[_-]?key|client[_-]?secret"
    r"|authorization)\W*$",
    re.IGNORECASE,
)
# Keys have a long stretch with no separator, unlike names such as `claude-3-5-sonnet-20241022`.
UNBROKEN = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{12}|[A-Za-z]{16}")
_SKIPPED = frozenset({"ctx", "kind", "type_comment", "type_ignores", "simple"})
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Module)


def is_random(text: str) -> bool:
    """Whether some of it was drawn at random, unlike `hf_llama_finetune_checkpoint_v1`."""
    return bool(UNBROKEN.search(text)) or len(re.findall("[a-z][A-Z]", text)) >= 4


def could_be_key(text: str) -> bool:
    """Whether a text under a name such as `api_key` is one. A prompt, a word and a model's name are not."""
    token = text.strip().removeprefix("Bearer ").removeprefix("Basic ")
    if not re.fullmatch(r"[\w.~+/=:|$%-]+", token, re.ASCII):
        return False
    return token.startswith("sk-") or (len(token) >= 16 and is_random(token))


def without_keys(text: str, mark: str) -> str:
    """The text with `mark` in place of each thing that is plainly an API key."""
    return KEY_SHAPES.sub(lambda found: mark if is_random(found[0]) else found[0], text)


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
