"""Walks from a function to everything that can change its answers, and digests it.

The digests are part of the store's format. A change to any of them re-bills what users have, unless it goes
through `HashVersion` and the old rule is kept in `_store/migrations`. That includes the string literals here.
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
from oryxnb._fingerprint.attribute_paths import MISSING, ValueRef
from oryxnb._fingerprint.calls import Calls
from oryxnb._fingerprint.files.caches import template_cache
from oryxnb._fingerprint.hash_version import CURRENT, HashVersion
from oryxnb._fingerprint.mutable_state import State
from oryxnb._fingerprint.name_usage import READS_EXTERNAL_STATE
from oryxnb._fingerprint.scope import BoundArgs
from oryxnb._fingerprint.walk_recorder import WalkRecorder

_JSON = frozenset({str, int, float, bool, type(None)})
_MAX_DEPTH = 60
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
# Library types whose instances hold the user's data or code.
_HOLDERS = (*attribute_paths.CONTAINERS, tuple, MethodType, functools.partial, functools._lru_cache_wrapper)
_CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")
_GENERATED_MEMBER = re.compile(r"__.*__|_abc_impl|model_(config|fields|computed_fields)|_[a-z0-9_]+_|_is_protocol")


def _is_json(value: Any, depth: int = 0) -> bool:
    kind = type(value)
    if kind is dict and depth < _MAX_DEPTH:
        return all(type(k) is str and (type(v) in _JSON or _is_json(v, depth + 1)) for k, v in value.items())
    if kind is list and depth < _MAX_DEPTH:
        return all(type(item) in _JSON or _is_json(item, depth + 1) for item in value)
    return kind in _JSON


class Walk(WalkRecorder):
    """One pass over an object graph.

    Args:
        as_data: Whether the objects are a case's values, in which text that looks like an API key is ordinary text.
        version: The hash version to compute digests with.

    Attributes:
        literals: The plain data that the walk reached, and the constants in the user's code.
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

    def once(self, key: Any, keep_alive: Any, compute: Callable[[], str]) -> str:
        """Compute a digest at most once per key, which also ends cycles. Holding `keep_alive` stops id reuse."""
        if key not in self._done:
            self._done[key] = "cycle", keep_alive
            self._depth += 1
            try:
                self._done[key] = compute(), keep_alive
            finally:
                self._depth -= 1
        return self._done[key][0]

    def is_ignored_library_object(self, ref: ValueRef) -> bool:
        """Whether `ignore=` names an unreadable library object, which stays in the digest but is not reported."""
        value = getattr(ref.value, "__wrapped__", ref.value) if inspect.isroutine(ref.value) else ref.value
        if not self.version.covers_ignored_libraries or not self.is_ignored(ref.label):
            return False
        if attribute_paths.is_user_defined(value) or libraries.is_user_function(value) or isinstance(value, _HOLDERS):
            return False
        trial = Walk(self.root, (), State())
        trial.value(value, ref.label)
        return bool(trial.unread) or ref.label in (*READS_EXTERNAL_STATE, "environ")

    def named_value(self, ref: ValueRef, bound: BoundArgs | None = None) -> str:
        """Return the digest of a named value, and record it in the manifest."""
        if self.is_ignored_library_object(ref):
            with self.suppress_unread(ref.label):
                return self.named_value(ref, bound)
        if self.is_ignored(ref.label) or self.state.omits(ref):
            return "state"
        self.state.watch(ref)
        entries_before = len(self.manifest)
        digest = self.state.stable_digest(ref, self.value(ref.value, ref.label, bound))
        # Code, and objects whose parts were recorded, need no entry for the whole.
        is_container = isinstance(ref.value, attribute_paths.CONTAINERS)
        recorded_in_parts = len(self.manifest) > entries_before and not is_container
        is_code = callable(ref.value) and "parameter" not in ref.label
        if ref.value is not MISSING and not recorded_in_parts and not is_code:
            self.record(ref.label, digest)
        return digest

    def value(self, value: Any, label: str, bound: BoundArgs | None = None) -> str:
        """Return the digest of any value. If the value is being called, `bound` has its known arguments."""
        if _is_json(value):
            return mix(value if self._as_data else self._without_secrets(value, label))
        if value is MISSING:
            return "missing"
        if self._depth > _MAX_DEPTH:
            self.record_unread(label.partition(".")[0], f"{label:.60} (nested too deeply)", is_code=True)
            return "deep"
        if isinstance(value, FunctionType | MethodType | functools.partial):
            return self._calls.digest(value, label, bound or {})
        return self.once(id(value), value, lambda: self._object(value, label))

    def _without_secrets(self, value: Any, label: str) -> Any:
        self.literals.append(value)
        if type(value) not in (str, dict):
            return value
        return self.version.without_secrets(value, label, self.omitted_secrets)

    def subject(self, subject: Any, label: str, bound: BoundArgs) -> str:
        """Return the digest of a target or an evaluator. Its name is not part of the digest."""
        if (
            isinstance(subject, ReportEvaluator)
            and attribute_paths.is_user_defined(subject)
            and self.version.covers_report_evaluators
        ):
            return self.value(subject, label)
        method = "evaluate" if isinstance(subject, Evaluator) else "__call__"
        receiver = ValueRef("self", subject)
        if not isinstance(subject, type) and (entry := attribute_paths.attribute(receiver, method)):
            get_version = attribute_paths.attribute(receiver, "get_evaluator_version")
            digest = mix(self.subject(entry.value, label, bound), get_version and self.value(get_version.value, label))
            async_entry = attribute_paths.attribute(receiver, "evaluate_async") if method == "evaluate" else None
            if async_entry and self.version.covers_evaluate_async(label):
                return mix(digest, self.subject(async_entry.value, label, bound))
            return digest
        if isinstance(subject, FunctionType | MethodType | functools.partial):
            return self._calls.digest(subject, label, bound, anonymous=True)
        digest = self.value(subject, label)
        return digest if self.manifest else self.record(label, digest)

    def _digest_parts(self, label: str, parts: Mapping[str, Any], holder: Any = None) -> list[Any]:
        """Return the name and digest of each part that is not state, sorted by name."""
        digests = []
        for name in sorted(parts):
            address = None if holder is None else (id(holder), name)
            digest = self.named_value(ValueRef(f"{label}.{name}".rstrip("."), parts[name], address))
            if digest != "state":
                digests.append((name, digest))
        return digests

    def _items(self, value: Any, label: str) -> Any:
        """Return the content of a built-in container or scalar, or of a subclass of one. Otherwise return None."""
        if isinstance(value, dict | MappingProxyType):
            entries = dict.items(value) if isinstance(value, dict) else value.items()
            return [
                (self.value(k, label), self.value(v, f"{label}[{k:.40}]" if type(k) is str else label))
                for k, v in entries
            ]
        kind: Any
        for kind in (list, tuple, deque, set, frozenset):
            if isinstance(value, kind):
                digests = [self.value(item, label) for item in kind.__iter__(value)]
                return sorted(digests) if kind in (set, frozenset) else digests
        if isinstance(value, bytes | bytearray):
            return blake2b(value).hexdigest()
        return next((kind.__repr__(value) for kind in (str, int, float) if isinstance(value, kind)), None)

    def _object(self, value: Any, label: str) -> str:
        kind = type(value)
        if isinstance(value, ModuleType):
            # Text that a module read from a file when it was imported is not in its source.
            texts = {
                name: member
                for name, member in vars(value).items()
                if type(member) is str and name[:2] != "__" and attribute_paths.is_user_defined(value)
            }
            return mix(self._calls.modules([value.__name__], None), self._digest_parts(label, texts, value))
        if isinstance(value, type):
            return self._class(value)
        if libraries.package(kind.__module__) == "oryxnb" and hasattr(kind, "_oryx_identity"):
            return mix("ours", self.value(value._oryx_identity(), label))
        if isinstance(value, Enum):
            return mix(self.value(kind, label), value._name_)
        if isinstance(value, PurePath):
            self.literals.append(value)
            path = value.relative_to(self.root) if value.is_relative_to(self.root) else value
            return mix("path", path.as_posix())
        if attribute_paths.is_user_defined(value):
            return self._instance(value, label)
        if "__wrapped__" in getattr(value, "__dict__", ()):
            self.record_origin(kind.__module__, kind.__name__)
            self.record_memoised(value, label)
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
        self.record_origin(kind.__module__, kind.__name__)
        if isinstance(value, jinja2.Environment):
            self.caches.append(template_cache(value))
        self.variables |= dict.fromkeys(agents.variables(value))
        if isinstance(value, SecretStr):
            self.omitted_secrets[label] = None
        parts = self._library_parts(value, label)
        if parts is None and (items := self._items(value, label)) is not None:
            return mix(kind.__name__, items)
        if parts is None:
            self.opaque.append(libraries.public_name(kind))
        if (parts is None and not isinstance(value, _GENERATORS)) or libraries.hides_content(value):
            self._record_opaque(value, label, is_code=parts is None)
        elif (client := agents.client_of(value)) is not None:
            self._record_client(client, label)
        # The names of typing's classes differ between versions, as do the modules that define dates and frames.
        is_type = "of" in (parts or ()) or libraries.package(kind.__module__).startswith("typ")
        return mix("" if is_type else libraries.public_name(kind), self._digest_parts(label, parts or {}))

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
        return parts | self.version.extra_settings(value, label)

    def library(self, value: Any) -> str:
        """Return the digest of a library's function or class, which covers only its name."""
        self.record_library(getattr(value, "__module__", None), getattr(value, "__name__", ""))
        return mix(libraries.public_name(value))

    def _instance(self, value: Any, label: str) -> str:
        kind = type(value)
        if not self._as_data:
            # Its methods may keep counters in it, which shows only when they are analysed with `self` bound.
            user_classes = filter(attribute_paths.is_user_defined, kind.__mro__)
            for name in {name for cls in user_classes for name in vars(cls)} - {*_CONSTRUCTORS}:
                ref = attribute_paths.attribute(ValueRef(label, value), name)
                if ref and isinstance(ref.value, MethodType):
                    self._calls.record_method_accesses(ref.value)
        inherited = self._agent_parts(value, label) if isinstance(value, (Agent, *agents.JUDGES)) else None
        state = attribute_paths.instance_state(value)
        if inherited is not None:
            state = inherited | {name: item for name, item in state.items() if not name.startswith("_")}
        owner = "namespace" if kind is SimpleNamespace else self.value(kind, label)
        if self._as_data:
            parts = [(name, self.value(state[name], label)) for name in sorted(state)]
        else:
            parts = self._digest_parts(label, state, value)
        return mix(owner, parts, self._items(value, label))

    def _class(self, cls: type) -> str:
        generic = vars(cls).get("__pydantic_generic_metadata__") or {}
        if generic.get("origin"):
            self.classes[cls] = None
            return self.value((generic["origin"], generic["args"]), cls.__name__)
        if not attribute_paths.is_user_defined(cls):
            return self.library(cls)
        self.classes[cls] = None
        name, namespace = cls.__name__, vars(cls)
        skipped = self.version.skipped_members
        members = {key: item for key, item in namespace.items() if key not in skipped and _is_user_written(key, item)}
        doc = namespace.get("__doc__")
        definition: dict[str, Any] = {
            "doc": inspect.cleandoc(doc).strip() if doc and not doc.startswith(f"{name}(") else None
        }
        if issubclass(cls, BaseModel):
            definition |= {"fields": dict(cls.model_fields), "config": dict(cls.model_config)}
        elif issubclass(cls, Enum):
            definition = {"members": {key: member._value_ for key, member in cls._member_map_.items()}}
            members = {key: item for key, item in members.items() if key not in cls._member_map_}
        else:
            fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
            definition["factories"] = [
                f.default_factory for f in fields if f.default_factory is not dataclasses.MISSING
            ]
            definition["fields"] = annotated.annotations_with_classes(cls)
        bases = [self.value(base, name) for base in cls.__bases__]
        class_digest = self.record(name, mix(name, bases, self.value(definition, name)))
        return mix(class_digest, self._digest_parts(name, members, cls))


def _is_user_written(name: str, member: Any) -> bool:
    """Whether the user wrote this member of a class, rather than dataclasses, pydantic or enum."""
    function = inspect.unwrap(getattr(member, "__func__", member)) if inspect.isroutine(member) else None
    if isinstance(function, FunctionType):
        code = function.__code__
        generated = code.co_filename == "<string>" and name.startswith("__")
        return not (generated or libraries.is_library_file(code.co_filename))
    return not _GENERATED_MEMBER.fullmatch(name) and type(member).__name__ not in ("member_descriptor", "_tuplegetter")
