"""Finds the class that a stored output names, among those that are already loaded."""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel

_encoded_classes: WeakValueDictionary[str, type] = WeakValueDictionary()

_MATCHES_TAG: dict[str, Callable[[type], bool]] = {
    "model": lambda cls: issubclass(cls, BaseModel),
    "root": lambda cls: issubclass(cls, BaseModel),
    "enum": lambda cls: issubclass(cls, Enum),
    "dataclass": dataclasses.is_dataclass,
    "namedtuple": lambda cls: issubclass(cls, tuple) and hasattr(cls, "_fields"),
}


class Fields(dict[str, Any]):
    """A placeholder for an instance whose class is not loaded. Its fields can be read by key or attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def remember(cls: type) -> str:
    """Record `cls` for later decoding, and return the name under which its instances are stored."""
    name = f"{cls.__module__}:{cls.__qualname__}"
    _encoded_classes[name] = cls
    return name


class Classes:
    """Resolves stored class names, preferring the classes that the target itself reaches.

    That way a class that was moved from a cell to a file, or redefined, resolves to its current definition.

    Attributes:
        missing: The names that were asked for and not found.
    """

    def __init__(self, reached: Iterable[type] = ()) -> None:
        self.missing: set[str] = set()
        self._reached = tuple(reached)
        self._resolved: dict[tuple[str, str], type] = {}

    def find(self, tag: str, name: str) -> type | None:
        """Return the loaded class of the kind `tag` that is stored as `name`, if there is one."""
        if (tag, name) not in self._resolved:
            matching = (c for c in self._candidates(name) if isinstance(c, type) and _MATCHES_TAG[tag](c))
            if (cls := next(matching, None)) is None:
                self.missing.add(name)
                return None
            self._resolved[tag, name] = cls
        return self._resolved[tag, name]

    def _candidates(self, name: str) -> Iterable[object]:
        module, _, qualname = name.partition(":")
        short = qualname.rpartition(".")[2]
        same_name = [cls for cls in self._reached if cls.__name__ == short]
        yield from (cls for cls in same_name if (cls.__module__, cls.__qualname__) == (module, qualname))
        if not same_name or module != "__main__":
            yield _attribute(module, qualname)
        yield from same_name
        yield _encoded_classes.get(name)
        yield _attribute("__main__", qualname)
        # A generic model such as Page[Item] is in no module's namespace.
        yield from (cls for cls in _all_subclasses(BaseModel) if cls.__qualname__ == qualname)


def _attribute(module: str, qualname: str) -> object:
    value: object = sys.modules.get(module)
    for part in qualname.split("."):
        value = getattr(value, "__dict__", {}).get(part)
    return value


def _all_subclasses(base: type) -> Iterable[type]:
    subclasses: list[type] = base.__subclasses__()
    for cls in reversed(subclasses):
        yield cls
        yield from _all_subclasses(cls)
