"""Caches and lazily built objects. Their content is no part of a key, so it must come from the code that is."""

import ast
import dataclasses
import inspect
import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import jinja2
from pydantic import BaseModel

from oryxnb._core.digest import mix
from oryxnb._fingerprint import source
from oryxnb._fingerprint.places import CONTAINERS, MISSING

_READERS = re.compile(
    r"open|read(_\w+|lines)?|safe_load|get_template|FileSystemLoader|PackageLoader|r?glob|listdir|iterdir|scandir"
)


class Holder(NamedTuple):
    """Code that keeps what it reads.

    Attributes:
        where: `module:qualname`, by which its frames are known, in any process.
        id: Differs once the code is edited.
    """

    where: str
    id: str

    @classmethod
    def at(cls, module: str, qualname: str, text: Any) -> "Holder":
        return cls(f"{module}:{qualname}", mix(module, qualname, text))

    @classmethod
    def of(cls, function: FunctionType) -> "Holder":
        code = function.__code__
        return cls.at(function.__globals__.get("__name__", ""), code.co_qualname, source.text_of(code))


JINJA = Holder("jinja2", "jinja2")


@dataclass(frozen=True, kw_only=True)
class Cache:
    """One cache, as a walk found it.

    Attributes:
        content: The object that it holds now, or its own container; None if it is empty.
        size: A count that grows whenever it is filled.
        names: The global and attribute names in the code that fills it.
        filling: Digests that code, with the walk that it is given.
        clear: Empties it, where that is known to be safe.
    """

    key: Hashable
    label: str
    content: Any
    size: int
    holder: Holder
    names: frozenset[str]
    filling: Callable[[Any], str]
    clear: Callable[[], None] | None = None


def of_templates(environment: jinja2.Environment, label: str) -> Cache | None:
    """The templates that a Jinja environment has loaded."""
    if (kept := environment.cache) is None or environment.loader is None:
        return None
    return Cache(
        key=environment,
        label=label,
        content=kept if len(kept) else None,
        size=len(kept),
        holder=JINJA,
        names=frozenset({"get_template"}),
        filling=lambda walk: "",
        clear=kept.clear,
    )


def held(value: Any) -> Any:
    """What a lazily filled name holds, or None if nothing yet."""
    return None if value is MISSING or (isinstance(value, CONTAINERS) and not value) else value


def size_of(value: Any) -> int:
    return len(value) if isinstance(value, CONTAINERS) else int(held(value) is not None)


def names_in(nodes: Iterable[ast.AST]) -> frozenset[str]:
    parts = (part for node in nodes for part in ast.walk(node))
    return frozenset(
        p.id if isinstance(p, ast.Name) else p.attr for p in parts if isinstance(p, ast.Name | ast.Attribute)
    )


def reads_files(names: Iterable[str]) -> bool:
    return any(map(_READERS.fullmatch, names))


def can_be_given(holder: Any, name: Any) -> bool:
    """Whether what code fills in when it is None could also have been set by the user, and so be an input."""
    kind = type(holder)
    if isinstance(holder, type | ModuleType):
        return False
    if isinstance(holder, dict | SimpleNamespace) or (isinstance(holder, BaseModel) and name in kind.model_fields):
        return True
    if dataclasses.is_dataclass(kind) and any(field.name == name and field.init for field in dataclasses.fields(kind)):
        return True
    inits = [init for cls in kind.__mro__ if inspect.isfunction(init := vars(cls).get("__init__"))]
    return any(_passes_on(init.__code__, name) for init in inits)


def _passes_on(init: CodeType, name: str) -> bool:
    node, arguments = source.syntax_of(init), init.co_varnames[1 : init.co_argcount + init.co_kwonlyargcount]
    for statement in ast.walk(node) if node else ():
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            parts = list(ast.walk(statement))
            sets = any(isinstance(p, ast.Attribute) and p.attr == name and isinstance(p.ctx, ast.Store) for p in parts)
            if sets and any(isinstance(part, ast.Name) and part.id in arguments for part in parts):
                return True
    return False
