"""Project modules that are imported inside a function, or used as a whole. They are digested from their files."""

import ast
import importlib.util
import re
import sys
import tokenize
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, NamedTuple

from oryxnb._core import redaction
from oryxnb._fingerprint import libraries, name_usage, source, syntax

# The text of each loaded module's file when it was first seen. A reload makes a new spec, and so a new entry.
_loaded: dict[int, tuple[ModuleSpec, str]] = {}
_READS_FILES = re.compile(r"open|(read|load)(_\w+|lines)?|safe_load|\w+Loader|r?glob|listdir|iterdir|scandir")
_KEEPS_STATE = re.compile(r"environ|getenv|(lru_)?cache|cached_property")
tree_text = lru_cache(maxsize=256)(syntax.canonical)


class Module(NamedTuple):
    """A project module's syntax, and the `settings` in it that were overridden from outside."""

    tree: ast.Module
    settings: list[tuple[str, Any]]

    @property
    def plain_settings(self) -> list[tuple[str, Any]]:
        """The settings that are not API keys."""
        return [(key, v) for key, v in self.settings if not (isinstance(v, str) and redaction.is_secret(key, v))]

    @property
    def contains_key(self) -> bool:
        return source.contains_key(self.tree) or self.plain_settings != self.settings


def _find_spec(name: str) -> ModuleSpec | None:
    """Find a module's spec. Unlike importlib's search, this imports no parent package."""
    if (module := sys.modules.get(name)) is not None:
        spec: ModuleSpec | None = vars(module).get("__spec__")
        return spec
    parent, _, _ = name.rpartition(".")
    with suppress(ImportError, ValueError, KeyError):
        if not parent:
            return importlib.util.find_spec(name)
        if (parent_spec := _find_spec(parent)) and parent_spec.submodule_search_locations:
            return PathFinder.find_spec(name, list(parent_spec.submodule_search_locations))
    return None


def _source_text(spec: ModuleSpec) -> str:
    if id(spec) in _loaded:
        return _loaded[id(spec)][1]
    text = ""
    with suppress(OSError, SyntaxError, UnicodeDecodeError), tokenize.open(spec.origin or "") as file:
        text = file.read()
    if spec.name in sys.modules:
        _loaded[id(spec)] = spec, text
    return text


def _overridden_settings(name: str, tree: ast.Module) -> list[tuple[str, Any]]:
    """Return the settings that were overridden from outside, as by `config.MODEL = "other"` in a cell."""
    namespace, overrides = getattr(sys.modules.get(name), "__dict__", {}), {}
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=key)], value=ast.Constant(value=in_source)) if key in namespace:
                # Whole numbers are left out, as they are more often counters than settings.
                is_setting = type(namespace[key]) in (str, float, bool) and type(in_source) is type(namespace[key])
                overrides[key] = namespace[key] if is_setting and namespace[key] != in_source else None
    rebound = {key for node in ast.walk(tree) if isinstance(node, ast.Global) for key in node.names}
    stores = Counter(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    set_by_module = {key for key in overrides if key in rebound or stores[key] > 1}
    return [(key, value) for key, value in overrides.items() if value is not None and key not in set_by_module]


def _names_in(node: ast.AST) -> set[str]:
    return {
        p.id if isinstance(p, ast.Name) else p.attr for p in ast.walk(node) if isinstance(p, ast.Name | ast.Attribute)
    }


def has_state(name: str) -> bool:
    """Whether a module depends on more than its text: on files read on import, the environment, or a cache."""
    if (spec := _find_spec(name)) is None or (tree := source.parse(_source_text(spec))) is None:
        return False
    on_import = (
        node for node in tree.body if not isinstance(node, source.Function) and "__name__" not in _names_in(node)
    )
    return (
        any(_READS_FILES.fullmatch(word) for node in on_import for word in _names_in(node))
        or any(_KEEPS_STATE.fullmatch(word) or word in name_usage.READS_EXTERNAL_STATE for word in _names_in(tree))
        or any(name_usage.usage_of(node).memos for node in ast.walk(tree) if isinstance(node, source.Function))
    )


def imported_modules(names: list[str], within: str | None, seen: set[str]) -> Iterator[tuple[str, Module | None]]:
    """Yield each module that these imports load, with its content if it is a project module."""
    for imported in names:
        with suppress(ImportError):
            parts = importlib.util.resolve_name(imported, within).split(".")
            for name in (".".join(parts[: end + 1]) for end in range(len(parts))):
                if name in seen:
                    continue
                seen.add(name)
                top = _find_spec(parts[0])
                location = top and (top.origin or next(iter(top.submodule_search_locations or ()), None))
                if not location or location in ("built-in", "frozen") or libraries.is_library_file(location):
                    yield name, None
                elif (spec := _find_spec(name)) and spec.origin and (tree := source.parse(_source_text(spec))):
                    yield name, Module(tree, _overridden_settings(name, tree))
                    yield from imported_modules(name_usage.imports_in(tree), spec.parent, seen)
