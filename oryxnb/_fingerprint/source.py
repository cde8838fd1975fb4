"""Finds the syntax of a function that is running, never newer text that has taken its place."""

import __future__

import ast
import linecache
import re
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any

from oryxnb._fingerprint import syntax

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_ANNOTATIONS = __future__.annotations.compiler_flag
_CELL_PREFIX = re.compile(r"^_cell_[\w-]+?(?=_)")


def as_written(name: str) -> str:
    """A name as the user wrote it. marimo puts the cell's id before one that starts with `_`."""
    return _CELL_PREFIX.sub("", name) if name.startswith("_cell_") else name


def shape(code: CodeType) -> tuple[Any, ...]:
    """What a code object does, apart from where it stands. It differs between Python versions."""
    names = tuple(map(as_written, code.co_names))
    return code.co_code.hex(), list(map(_constant, code.co_consts)), names, code.co_varnames, code.co_freevars


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return shape(value)
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else ascii(value)


def nested(code: CodeType) -> Iterator[CodeType]:
    """A code object and all those inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _texts(filename: str) -> Iterator[str]:
    if lines := linecache.getlines(filename):
        yield "".join(lines)
    with suppress(OSError, SyntaxError, UnicodeDecodeError), tokenize.open(filename) as file:
        yield file.read()
    if filename.startswith(("<timed", "<magic", "<string")):
        # Under %%time a cell's code is the last argument of a call, in the cell that IPython ran.
        for entry in reversed(list(linecache.cache.values())):
            text = "".join(entry[2]) if len(entry) == 4 else ""
            if text.startswith("get_ipython().run_cell_magic(") and (tree := parse(text)):
                yield from (n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str))


@lru_cache(maxsize=256)
def parse(text: str) -> ast.Module | None:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text)
    return None


@lru_cache(maxsize=256)
def _compiled(text: str, flags: int, apart: bool) -> list[CodeType]:
    """A file is compiled whole and a cell statement by statement, which can give other bytecode."""
    tree, found = parse(text), list[CodeType]()
    if tree is None:
        return found
    for body in [[statement] for statement in tree.body] if apart else [tree.body]:
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
            module = ast.Module(body, [])
            found += nested(compile(module, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))
    return found


def _node_for(tree: ast.Module, code: CodeType) -> Function | None:
    def first_line(node: ast.stmt | Function) -> int:
        return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))

    nodes = [
        node
        for statement in tree.body
        if first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0)
        for node in ast.walk(statement)
        if isinstance(node, Function)
        and getattr(node, "name", "<lambda>") == as_written(code.co_name)
        and first_line(node) == code.co_firstlineno
    ]
    if len(nodes) < 2:
        return next(iter(nodes), None)
    # Several lambdas on a line: the innermost whose body holds every instruction.
    spots = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    bodies = [(node, node.body) for node in nodes if isinstance(node, ast.Lambda)]
    holding = [
        node
        for node, body in bodies
        if any(
            (body.lineno, body.col_offset) <= spot < (body.end_lineno or 0, body.end_col_offset or 0) for spot in spots
        )
        and all(
            (node.lineno, node.col_offset) <= spot < (node.end_lineno or 0, node.end_col_offset or 0) for spot in spots
        )
    ]
    return holding[-1] if holding else None


@lru_cache(maxsize=4096)
def _syntax(code: CodeType, filename: str) -> Function | None:
    wanted, name = shape(code), as_written(code.co_name)
    rewritten = any("@pytest_ar" in inner.co_names for inner in nested(code))  # pytest rewrites asserts.
    for text in _texts(filename):
        if (tree := parse(text)) is None:
            continue
        if rewritten:
            return _node_for(tree, code)
        for apart in (False, True):
            candidates = [c for c in _compiled(text, code.co_flags & _ANNOTATIONS, apart) if c.co_name == name]
            for candidate in sorted(candidates, key=lambda c: abs(c.co_firstlineno - code.co_firstlineno)):
                if shape(candidate) == wanted:
                    return _node_for(tree, candidate)
    return None


def syntax_of(code: CodeType) -> Function | None:
    """The definition that compiles to this code, or None if no text does."""
    return _syntax(code, code.co_filename)


_text = lru_cache(maxsize=4096)(syntax.function_text)


def text_of(code: CodeType, rule: syntax.KeyRule = syntax.KEY_RULE) -> str | tuple[Any, ...]:
    """What a function is known by: its canonical text, or its shape if no text compiles to it."""
    return _text(node, rule) if (node := syntax_of(code)) else shape(code)


spells_key = lru_cache(maxsize=4096)(syntax.spells_key)
