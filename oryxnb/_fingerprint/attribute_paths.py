"""Follows a path such as `config.prompts[arm]` to what it leads to, without running any of the user's code."""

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

Place = tuple[int, Any]


@dataclass(frozen=True)
class Spot:
    """A value, where it is kept, and how to look there again."""

    label: str
    value: Any
    place: Place | None = None
    look: Callable[[], Any] | None = None


def is_own(value: Any) -> bool:
    """Whether a module, class or instance is the user's, so that its attributes can be followed one by one."""
    if isinstance(value, ModuleType):
        return not libraries.is_library(value.__name__)
    kind = value if isinstance(value, type) else type(value)
    return kind is SimpleNamespace or not libraries.is_library(kind.__module__)


def own_state(value: Any) -> dict[str, Any]:
    """An instance's attributes, in its dict, its slots, and pydantic's extra and private stores."""
    state: dict[str, Any] = {}
    for cls in type(value).__mro__:
        for name, member in vars(cls).items():
            if isinstance(member, MemberDescriptorType) and name not in (
                "__weakref__",
                "__pydantic_fields_set__",
            ):
                item = _slot(member, value)
                state |= (item or {}) if name.startswith("__pydantic") and item is not MISSING else {name: item}
    with suppress(AttributeError):
        state |= object.__getattribute__(value, "__dict__")
    memos = {n for cls in type(value).__mro__ for n, m in vars(cls).items() if isinstance(m, functools.cached_property)}
    return {
        name: item for name, item in state.items() if item is not MISSING and name not in {*memos, "__orig_class__"}
    }


def _slot(member: Any, holder: Any) -> Any:
    try:
        return member.__get__(holder)
    except AttributeError:
        return MISSING


def _content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _entry(label: str, holder: dict[Any, Any], key: Any, owner: Any = None) -> Spot:
    def look() -> Any:
        return dict.get(holder, key, MISSING)

    return Spot(label, look(), (id(holder if owner is None else owner), key), look)


def outer_name(function: FunctionType, name: str) -> Spot:
    """A name that a function takes from its closure or its globals."""
    if name in function.__code__.co_freevars:
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
        return Spot(name, _content(cell), (id(cell), name), lambda: _content(cell))
    return _entry(source.as_written(name), function.__globals__, name)


def item(spot: Spot, key: Any) -> Spot | None:
    """One entry of a dict, or None where the whole value has to stand for it."""
    if type(spot.value) not in DICTS or (
        type(key) not in (str, int, float, bool) and not hasattr(type(key), "_member_map_")
    ):
        return None
    shown = f'"{key:.40}"' if type(key) is str else getattr(key, "_name_", key)
    entry = _entry(f"{spot.label}[{shown}]", spot.value, key)
    return (
        None
        if entry.value is MISSING and type(spot.value) is defaultdict and is_own(spot.value.default_factory)
        else entry
    )


def attribute(spot: Spot, name: str) -> Spot | None:
    """One attribute of the user's module, class or instance, or None where the whole has to stand for it."""
    holder, label = spot.value, f"{spot.label}.{name}"
    if isinstance(holder, FunctionType) and name in vars(holder):
        return _entry(label, vars(holder), name, holder)
    if holder is MISSING or not is_own(holder):
        return None
    if isinstance(holder, ModuleType):
        return _entry(label, vars(holder), name)
    cls = holder if isinstance(holder, type) else type(holder)
    if name == "__class__":
        return Spot(cls.__name__, cls)
    if cls is not holder and name in (state := own_state(holder)):
        kept = getattr(holder, "__dict__", {})
        return _entry(label, kept, name, holder) if name in kept else Spot(label, state[name], (id(holder), name))
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    if owner is None:
        dynamic = inspect.getattr_static(cls, "__getattr__", None) is not None
        return None if dynamic else Spot(label, MISSING, (id(holder), name))
    found = vars(owner)[name]
    if isinstance(found, property | functools.cached_property):
        found = found.fget if isinstance(found, property) else found.func
    if isinstance(found, staticmethod):
        return Spot(label, found.__func__)
    if libraries.is_library(owner.__module__) or isinstance(found, MemberDescriptorType):
        return None
    if isinstance(found, classmethod):
        return Spot(label, MethodType(found.__func__, cls))
    if cls is not holder and (isinstance(found, FunctionType) or "__wrapped__" in getattr(found, "__dict__", ())):
        return Spot(label, MethodType(found, holder))
    if hasattr(type(found), "__get__") and cls is not holder:
        return None
    return Spot(label, found, (id(holder), name), lambda: vars(owner).get(name, MISSING))
