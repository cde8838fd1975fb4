"""Resolves a path such as `config.prompts[arm]` to its value, without running any of the user's code."""

import functools
import inspect
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from oryxnb._fingerprint import libraries, source

MISSING: Any = type("Missing", (), {})()
WHOLE = ...
DICTS = (dict, defaultdict, OrderedDict, Counter)
CONTAINERS = (*DICTS, list, set, deque, bytearray)

# Where a value is stored: the id of its holder, and its name or key there. `WHOLE` means the holder itself.
Address = tuple[int, Any]


@dataclass(frozen=True)
class ValueRef:
    """A value with its label, the address where it is stored, and a function that reads that address again."""

    label: str
    value: Any
    address: Address | None = None
    reread: Callable[[], Any] | None = None


def is_user_defined(value: Any) -> bool:
    """Whether a module, class or instance is the user's, so that its attributes can be followed individually."""
    if isinstance(value, ModuleType):
        return not libraries.is_library(value.__name__)
    kind = value if isinstance(value, type) else type(value)
    return kind is SimpleNamespace or not libraries.is_library(kind.__module__)


def instance_state(value: Any) -> dict[str, Any]:
    """Return an instance's attributes, from its dict, its slots, and pydantic's extra and private stores."""
    state: dict[str, Any] = {}
    skipped = {"__orig_class__"}
    for cls in type(value).__mro__:
        for name, member in vars(cls).items():
            if isinstance(member, functools.cached_property):
                skipped.add(name)
            elif isinstance(member, MemberDescriptorType) and name not in ("__weakref__", "__pydantic_fields_set__"):
                item = _slot_value(member, value)
                if name.startswith("__pydantic") and item is not MISSING:
                    state |= item or {}
                else:
                    state[name] = item
    with suppress(AttributeError):
        state |= object.__getattribute__(value, "__dict__")
    return {name: item for name, item in state.items() if item is not MISSING and name not in skipped}


def _slot_value(member: Any, holder: Any) -> Any:
    try:
        return member.__get__(holder)
    except AttributeError:
        return MISSING


def _cell_value(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _entry(label: str, holder: dict[Any, Any], key: Any, owner: Any = None) -> ValueRef:
    def reread() -> Any:
        return dict.get(holder, key, MISSING)

    return ValueRef(label, reread(), (id(holder if owner is None else owner), key), reread)


def resolve_outer_name(function: FunctionType, name: str) -> ValueRef:
    """Resolve a name that a function takes from its closure or its globals."""
    if name in function.__code__.co_freevars:
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
        return ValueRef(name, _cell_value(cell), (id(cell), name), lambda: _cell_value(cell))
    return _entry(source.as_written(name), function.__globals__, name)


def item(ref: ValueRef, key: Any) -> ValueRef | None:
    """Resolve one entry of a dict. Return None if the whole value must be digested instead."""
    is_plain_key = type(key) in (str, int, float, bool) or hasattr(type(key), "_member_map_")
    if type(ref.value) not in DICTS or not is_plain_key:
        return None
    key_text = f'"{key:.40}"' if type(key) is str else getattr(key, "_name_", key)
    entry = _entry(f"{ref.label}[{key_text}]", ref.value, key)
    if entry.value is MISSING and type(ref.value) is defaultdict and is_user_defined(ref.value.default_factory):
        return None
    return entry


def attribute(ref: ValueRef, name: str) -> ValueRef | None:
    """Resolve an attribute of the user's module, class or instance. Return None if the whole must be digested."""
    holder, label = ref.value, f"{ref.label}.{name}"
    if isinstance(holder, FunctionType) and name in vars(holder):
        return _entry(label, vars(holder), name, holder)
    if holder is MISSING or not is_user_defined(holder):
        return None
    if isinstance(holder, ModuleType):
        return _entry(label, vars(holder), name)
    cls = holder if isinstance(holder, type) else type(holder)
    if name == "__class__":
        return ValueRef(cls.__name__, cls)
    if cls is not holder and name in (state := instance_state(holder)):
        instance_dict = getattr(holder, "__dict__", {})
        if name in instance_dict:
            return _entry(label, instance_dict, name, holder)
        return ValueRef(label, state[name], (id(holder), name))
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    if owner is None:
        dynamic = inspect.getattr_static(cls, "__getattr__", None) is not None
        return None if dynamic else ValueRef(label, MISSING, (id(holder), name))
    member = vars(owner)[name]
    if isinstance(member, property | functools.cached_property):
        member = member.fget if isinstance(member, property) else member.func
    if isinstance(member, staticmethod):
        return ValueRef(label, member.__func__)
    if libraries.is_library(owner.__module__) or isinstance(member, MemberDescriptorType):
        return None
    if isinstance(member, classmethod):
        return ValueRef(label, MethodType(member.__func__, cls))
    if cls is not holder and (isinstance(member, FunctionType) or "__wrapped__" in getattr(member, "__dict__", ())):
        return ValueRef(label, MethodType(member, holder))
    if hasattr(type(member), "__get__") and cls is not holder:
        return None
    return ValueRef(label, member, (id(holder), name), lambda: vars(owner).get(name, MISSING))
