"""Finds the syntax that a function was compiled from, even if newer text has since replaced it."""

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
    """Return a name as the user wrote it. marimo puts the cell's id before a name that starts with `_`."""
    return _CELL_PREFIX.sub("", name) if name.startswith("_cell_") else name


def shape(code: CodeType) -> tuple[Any, ...]:
    """Return a code object's bytecode, constants and names, but not its location. They vary by Python version."""
    names = tuple(map(as_written, code.co_names))
    return code.co_code.hex(), list(map(_constant, code.co_consts)), names, code.co_varnames, code.co_freevars


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return shape(value)
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else ascii(value)


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object and all the code objects inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _candidate_texts(filename: str) -> Iterator[str]:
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
def _compiled(text: str, flags: int, by_statement: bool) -> list[CodeType]:
    """Compile text whole, as a file is, or statement by statement, as a cell is. The bytecode can differ."""
    tree, codes = parse(text), list[CodeType]()
    if tree is None:
        return codes
    for body in [[statement] for statement in tree.body] if by_statement else [tree.body]:
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
            module = ast.Module(body, [])
            codes += nested(compile(module, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))
    return codes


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
    # Among several lambdas on a line, choose the innermost one that contains every instruction.
    positions = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    bodies = [(node, node.body) for node in nodes if isinstance(node, ast.Lambda)]
    enclosing = [
        node
        for node, body in bodies
        if any(
            (body.lineno, body.col_offset) <= position < (body.end_lineno or 0, body.end_col_offset or 0)
            for position in positions
        )
        and all(
            (node.lineno, node.col_offset) <= position < (node.end_lineno or 0, node.end_col_offset or 0)
            for position in positions
        )
    ]
    return enclosing[-1] if enclosing else None


@lru_cache(maxsize=4096)
def _syntax(code: CodeType, filename: str) -> Function | None:
    expected, name = shape(code), as_written(code.co_name)
    rewritten = any("@pytest_ar" in inner.co_names for inner in nested(code))  # pytest rewrites asserts.
    for text in _candidate_texts(filename):
        if (tree := parse(text)) is None:
            continue
        if rewritten:
            return _node_for(tree, code)
        for by_statement in (False, True):
            candidates = [c for c in _compiled(text, code.co_flags & _ANNOTATIONS, by_statement) if c.co_name == name]
            for candidate in sorted(candidates, key=lambda c: abs(c.co_firstlineno - code.co_firstlineno)):
                if shape(candidate) == expected:
                    return _node_for(tree, candidate)
    return None


def syntax_of(code: CodeType) -> Function | None:
    """Return the definition that compiles to this code, or None if no text does."""
    return _syntax(code, code.co_filename)


_text = lru_cache(maxsize=4096)(syntax.function_text)


def text_of(code: CodeType, rule: syntax.KeyRule = syntax.KEY_RULE) -> str | tuple[Any, ...]:
    """Return what identifies a function: its canonical text, or its `shape` if no text compiles to it."""
    return _text(node, rule) if (node := syntax_of(code)) else shape(code)


contains_key = lru_cache(maxsize=4096)(syntax.contains_key)
