"""Caches and lazily built objects. Their content is no part of a key, so it must come from the code that is."""

import ast
import dataclasses
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

from oryxnb._fingerprint import source
from oryxnb._fingerprint.places import CONTAINERS, MISSING

_READERS = ("open", "read", "load", "safe_load", "get_template")


@dataclass(frozen=True, kw_only=True)
class Cache:
    """One cache, as a walk found it.

    Attributes:
        content: The object that it holds now, or its own container; None if it is empty.
        code: The function that fills it. `filling` digests that with the walk that it is given.
    """

    key: Hashable
    label: str
    content: Any
    code: CodeType
    filling: Callable[[Any], str]


@dataclass
class _Vintage:
    digest: str
    content: Any
    seen_empty: bool
    keep: Cache


_vintages: dict[Hashable, _Vintage] = {}


def held(value: Any) -> Any:
    """What a lazily filled name holds, or None if nothing yet."""
    return None if value is MISSING or (isinstance(value, CONTAINERS) and not value) else value


def review(cache: Cache, digest: str) -> tuple[str | None, str | None]:
    """The digest of other code that filled the cache, if any did; and a sentence on what is in doubt."""
    known = _vintages.get(cache.key)
    if known is None or cache.content is None or not (known.content is None or known.content is cache.content):
        known = _vintages[cache.key] = _Vintage(digest, cache.content, cache.content is None, cache)
    known.content = cache.content
    if known.digest != digest:
        return known.digest, (
            f"{cache.label} was filled before the last edit, so it may hand back what the old code made. "
            "Re-run the cell that defines it, or restart the kernel."
        )
    reads = any(name.startswith(_READERS) for code in source.nested(cache.code) for name in code.co_names)
    if not known.seen_empty and (reads or isinstance(cache.content, CONTAINERS)):
        return None, (
            f"{cache.label} was filled before the sweep first saw it, so what it holds is not followed. "
            "Empty it, or cover it with watch= or version= and name it in ignore=."
        )
    return None, None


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
