"""Walks from a function to everything that can change its answers, and digests it.

The digests are part of the store's format. A change to any of them re-bills what users have, unless it goes
through `HashVersion` and the old rule is kept in `_store/migrations`.
"""

import dataclasses
import functools
import inspect
import random
import re
from collections import deque
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from hashlib import blake2b
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import jinja2
import numpy as np
from pydantic import BaseModel, SecretStr
from pydantic_ai import Agent
from pydantic_evals.evaluators import Evaluator, ReportEvaluator

from oryxnb._core.digest import mix
from oryxnb._fingerprint import agents, annotated, attribute_paths, libraries
from oryxnb._fingerprint.attribute_paths import MISSING, Spot
from oryxnb._fingerprint.calls import Calls
from oryxnb._fingerprint.files.caches import of_templates
from oryxnb._fingerprint.hash_version import CURRENT, HashVersion
from oryxnb._fingerprint.name_usage import LOOKS_OUTSIDE
from oryxnb._fingerprint.notes import Notes
from oryxnb._fingerprint.scope import Bound
from oryxnb._fingerprint.state import State

_JSON = frozenset({str, int, float, bool, type(None)})
_DEEPEST = 60
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_SETUP = ("__init__", "__post_init__", "model_post_init")
_MACHINERY = re.compile(r"__.*__|_abc_impl|model_(config|fields|computed_fields)|_[a-z0-9_]+_|_is_protocol")


def _is_json(value: Any, depth: int = 0) -> bool:
    kind = type(value)
    if kind is dict and depth < _DEEPEST:
        return all(type(k) is str and (type(v) in _JSON or _is_json(v, depth + 1)) for k, v in value.items())
    if kind is list and depth < _DEEPEST:
        return all(type(item) in _JSON or _is_json(item, depth + 1) for item in value)
    return kind in _JSON


class Walk(Notes):
    """One pass over an object graph.

    Args:
        as_data: Whether these are a case's values, in which text shaped like a key is only text.
        version: The hash version of its digests.

    Attributes:
        literals: The plain data that it reaches, and the constants in its code.
        opaque: The types of the library objects whose content could not be read.
        mentions: Each global or attribute name in the user's code.
    """

    def __init__(
        self,
        root: Path,
        ignore: Collection[str],
        state: State,
        *,
        as_data: bool = False,
        version: HashVersion = CURRENT,
    ) -> None:
        super().__init__(ignore)
        self.version = version
        self.root, self.state, self._as_data = root, state, as_data
        self.opaque: list[str] = []
        self.classes: dict[type, None] = {}
        self.variables: dict[str, None] = {}
        self.mentions: set[str] = set()
        self.literals: list[Any] = []
        self._calls = Calls(self)
        self._done: dict[Any, tuple[str, Any]] = {}
        self._depth = 0

    def once(self, key: Any, keep: Any, digest: Callable[[], str]) -> str:
        """Digest something at most once, which also ends cycles. `keep` is held so that no id is reused."""
        if key not in self._done:
            self._done[key] = "cycle", keep
            self._depth += 1
            try:
                self._done[key] = digest(), keep
            finally:
                self._depth -= 1
        return self._done[key][0]

    def only_vouches(self, spot: Spot) -> bool:
        """Whether `ignore=` names this, and it is a library's and cannot be read. It then stays in the digest."""
        value = getattr(spot.value, "__wrapped__", spot.value) if inspect.isroutine(spot.value) else spot.value
        if not self.version.covers_ignored_libraries or not self.ignored(spot.label) or attribute_paths.is_own(value):
            return False
        is_own_code = isinstance(value, FunctionType) and not libraries.is_library_file(value.__code__.co_filename)
        if is_own_code or isinstance(
            value, (*attribute_paths.CONTAINERS, tuple, MethodType, functools.partial, functools._lru_cache_wrapper)
        ):
            return False
        trial = Walk(self.root, (), State())
        trial.value(value, spot.label)
        return bool(trial.unread) or spot.label in (*LOOKS_OUTSIDE, "environ")

    def named(self, spot: Spot, bound: Bound | None = None) -> str:
        """The digest of a value that has a name, entered in the manifest."""
        if self.only_vouches(spot):
            with self.vouching(spot.label):
                return self.named(spot, bound)
        if self.ignored(spot.label) or self.state.leaves_out(spot):
            return "state"
        self.state.watch(spot)
        before = len(self.manifest)
        digest = self.state.steadied(spot, self.value(spot.value, spot.label, bound))
        # Code, and objects that have been entered part by part, need no entry for the whole.
        by_parts = len(self.manifest) > before and not isinstance(spot.value, attribute_paths.CONTAINERS)
        if spot.value is not MISSING and not by_parts and not (callable(spot.value) and "parameter" not in spot.label):
            self.note(spot.label, digest)
        return digest

    def value(self, value: Any, label: str, bound: Bound | None = None) -> str:
        """The digest of any value. `bound` is what is known of its arguments, if it is being called."""
        if _is_json(value):
            return mix(value if self._as_data else self._without_secrets(value, label))
        if value is MISSING:
            return "missing"
        if self._depth > _DEEPEST:
            self.note_unread(label.partition(".")[0], f"{label:.60} (nested too deeply)", foreign=True)
            return "deep"
        if isinstance(value, FunctionType | MethodType | functools.partial):
            return self._calls.digest(value, label, bound or {})
        return self.once(id(value), value, lambda: self._object(value, label))

    def _without_secrets(self, value: Any, label: str) -> Any:
        self.literals.append(value)
        if type(value) not in (str, dict):
            return value
        return self.version.without_secrets(value, label, self.left_out)

    def subject(self, subject: Any, label: str, bound: Bound) -> str:
        """The digest of a target or an evaluator, whose own name is no part of it."""
        if (
            isinstance(subject, ReportEvaluator)
            and attribute_paths.is_own(subject)
            and self.version.covers_report_evaluators
        ):
            return self.value(subject, label)
        method = "evaluate" if isinstance(subject, Evaluator) else "__call__"
        if not isinstance(subject, type) and (entry := attribute_paths.attribute(Spot("self", subject), method)):
            versioned = attribute_paths.attribute(Spot("self", subject), "get_evaluator_version")
            digest = mix(self.subject(entry.value, label, bound), versioned and self.value(versioned.value, label))
            own_async = (
                attribute_paths.attribute(Spot("self", subject), "evaluate_async") if method == "evaluate" else None
            )
            if own_async and self.version.covers_evaluate_async(label):
                return mix(digest, self.subject(own_async.value, label, bound))
            return digest
        if isinstance(subject, FunctionType | MethodType | functools.partial):
            return self._calls.digest(subject, label, bound, anonymous=True)
        digest = self.value(subject, label)
        return digest if self.manifest else self.note(label, digest)

    def _each(self, label: str, parts: Mapping[str, Any], holder: Any = None) -> list[Any]:
        """Named parts, in the order of their names."""
        spots = {
            n: Spot(f"{label}.{n}".rstrip("."), parts[n], None if holder is None else (id(holder), n)) for n in parts
        }
        digests = [(name, self.named(spots[name])) for name in sorted(spots)]
        return [entry for entry in digests if entry[1] != "state"]

    def _items(self, value: Any, label: str) -> Any:
        """The content of a built-in container or scalar, of whatever subclass; else None."""
        if isinstance(value, dict | MappingProxyType):
            entries = dict.items(value) if isinstance(value, dict) else value.items()
            return [
                (self.value(k, label), self.value(v, f"{label}[{k:.40}]" if type(k) is str else label))
                for k, v in entries
            ]
        kind: Any
        for kind in (list, tuple, deque, set, frozenset):
            if isinstance(value, kind):
                digests = [self.value(each, label) for each in kind.__iter__(value)]
                return sorted(digests) if kind in (set, frozenset) else digests
        if isinstance(value, bytes | bytearray):
            return blake2b(value).hexdigest()
        return next((kind.__repr__(value) for kind in (str, int, float) if isinstance(value, kind)), None)

    def _object(self, value: Any, label: str) -> str:
        kind = type(value)
        if isinstance(value, ModuleType):
            # Text that a module read from a file when it was imported is not in its source.
            texts = {
                n: v
                for n, v in vars(value).items()
                if type(v) is str and n[:2] != "__" and attribute_paths.is_own(value)
            }
            return mix(self._calls.modules([value.__name__], None), self._each(label, texts, value))
        if isinstance(value, type):
            return self._class(value)
        if libraries.package(kind.__module__) == "oryxnb" and hasattr(kind, "_oryx_identity"):
            return mix("ours", self.value(value._oryx_identity(), label))
        if isinstance(value, Enum):
            return mix(self.value(kind, label), value._name_)
        if isinstance(value, PurePath):
            self.literals.append(value)
            return mix(
                "path",
                (value.relative_to(self.root) if value.is_relative_to(self.root) else value).as_posix(),
            )
        if attribute_paths.is_own(value):
            return self._instance(value, label)
        if "__wrapped__" in getattr(value, "__dict__", ()):
            self.note_origin(kind.__module__, kind.__name__)
            self.note_memoised(value, label)
            return self.value(value.__wrapped__, label)
        bound_to = getattr(value, "__self__", None) if isinstance(value, BuiltinFunctionType) else MISSING
        if (
            bound_to is None
            or isinstance(bound_to, ModuleType)
            or (callable(value) and libraries.package(kind.__module__) == "numpy")
        ):
            return self.library(value)
        if kind.__name__.endswith("_descriptor"):
            return mix(value.__qualname__)
        self.note_origin(kind.__module__, kind.__name__)
        if isinstance(value, jinja2.Environment):
            self.caches.append(of_templates(value))
        self.variables |= dict.fromkeys(agents.variables(value))
        if isinstance(value, SecretStr):
            self.left_out[label] = None
        parts = self._library_parts(value, label)
        if parts is None and (items := self._items(value, label)) is not None:
            return mix(kind.__name__, items)
        if parts is None:
            self.opaque.append(libraries.public_name(kind))
        if (parts is None and not isinstance(value, _GENERATORS)) or libraries.hides_content(value):
            self._note_opaque(value, label, foreign=parts is None)
        elif (client := agents.client_of(value)) is not None:
            self._note_client(client, label)
        # How typing spells its classes differs between versions, and so does whose class a date or frame is.
        is_type = "of" in (parts or ()) or libraries.package(kind.__module__).startswith("typ")
        return mix("" if is_type else libraries.public_name(kind), self._each(label, parts or {}))

    def _library_parts(self, value: Any, label: str) -> dict[str, Any] | None:
        if (parts := self._agent_parts(value, label)) is not None:
            return parts
        if (parts := self.version.langchain_parts(value)) is not None and not self._as_data:
            return parts
        return libraries.parts(value)

    def _agent_parts(self, value: Any, label: str) -> dict[str, Any] | None:
        parts = agents.parts(value)
        if parts is None or self._as_data:
            return parts
        return parts | self.version.further_settings(value, label)

    def library(self, thing: Any) -> str:
        """A library's function or class, by name."""
        self.note_library(getattr(thing, "__module__", None), getattr(thing, "__name__", ""))
        return mix(libraries.public_name(thing))

    def _instance(self, value: Any, label: str) -> str:
        kind = type(value)
        if not self._as_data:
            # Its methods may count in it, which only a walk with `self` known can tell.
            for name in {name for cls in kind.__mro__ if attribute_paths.is_own(cls) for name in vars(cls)} - {*_SETUP}:
                if (spot := attribute_paths.attribute(Spot(label, value), name)) and isinstance(spot.value, MethodType):
                    self._calls.survey(spot.value)
        inherited = self._agent_parts(value, label) if isinstance(value, (Agent, *agents.JUDGES)) else None
        state = (
            attribute_paths.own_state(value)
            if inherited is None
            else inherited | _public(attribute_paths.own_state(value))
        )
        owner = "namespace" if kind is SimpleNamespace else self.value(kind, label)
        if self._as_data:
            return mix(
                owner,
                [(name, self.value(state[name], label)) for name in sorted(state)],
                self._items(value, label),
            )
        return mix(owner, self._each(label, state, value), self._items(value, label))

    def _class(self, cls: type) -> str:
        generic = vars(cls).get("__pydantic_generic_metadata__") or {}
        if generic.get("origin"):
            self.classes[cls] = None
            return self.value((generic["origin"], generic["args"]), cls.__name__)
        if not attribute_paths.is_own(cls):
            return self.library(cls)
        self.classes[cls] = None
        name, namespace = cls.__name__, vars(cls)
        skipped = self.version.skipped_members
        members = {key: item for key, item in namespace.items() if key not in skipped and _is_written(key, item)}
        doc = namespace.get("__doc__")
        described: dict[str, Any] = {
            "doc": inspect.cleandoc(doc).strip() if doc and not doc.startswith(f"{name}(") else None
        }
        if issubclass(cls, BaseModel):
            described |= {"fields": dict(cls.model_fields), "config": dict(cls.model_config)}
        elif issubclass(cls, Enum):
            described = {"members": {key: member._value_ for key, member in cls._member_map_.items()}}
            members = {key: item for key, item in members.items() if key not in cls._member_map_}
        else:
            fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
            described["factories"] = [f.default_factory for f in fields if f.default_factory is not dataclasses.MISSING]
            described["fields"] = annotated.with_classes(cls)
        bases = [self.value(base, name) for base in cls.__bases__]
        own = self.note(name, mix(name, bases, self.value(described, name)))
        return mix(own, self._each(name, members, cls))


def _public(state: dict[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in state.items() if not name.startswith("_")}


def _is_written(name: str, member: Any) -> bool:
    """Whether the user wrote this member of a class, rather than dataclasses, pydantic or enum."""
    function = inspect.unwrap(getattr(member, "__func__", member)) if inspect.isroutine(member) else None
    if isinstance(function, FunctionType):
        code = function.__code__
        generated = code.co_filename == "<string>" and name.startswith("__")
        return not (generated or libraries.is_library_file(code.co_filename))
    return not _MACHINERY.fullmatch(name) and type(member).__name__ not in (
        "member_descriptor",
        "_tuplegetter",
    )
