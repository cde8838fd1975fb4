"""Finds the class that a stored output names, among those that are already loaded."""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel

_written: WeakValueDictionary[str, type] = WeakValueDictionary()

_FITS: dict[str, Callable[[type], bool]] = {
    "model": lambda cls: issubclass(cls, BaseModel),
    "root": lambda cls: issubclass(cls, BaseModel),
    "enum": lambda cls: issubclass(cls, Enum),
    "dataclass": dataclasses.is_dataclass,
    "namedtuple": lambda cls: issubclass(cls, tuple) and hasattr(cls, "_fields"),
}


class Fields(dict[str, Any]):
    """Stands in for an instance whose class is not loaded: its fields, by key or attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def remember(cls: type) -> str:
    """The name under which instances of `cls` are stored."""
    name = f"{cls.__module__}:{cls.__qualname__}"
    _written[name] = cls
    return name


class Classes:
    """Resolves stored class names, preferring the classes that the target itself reaches.

    Those win so that a class moved from a cell to a file, or defined again, is found as it is now.

    Attributes:
        missing: The names that were asked for and not found.
    """

    def __init__(self, reached: Iterable[type] = ()) -> None:
        self.missing: set[str] = set()
        self._reached = tuple(reached)
        self._found: dict[tuple[str, str], type] = {}

    def find(self, tag: str, name: str) -> type | None:
        """The loaded class of the kind `tag` that goes by `name`, if there is one."""
        if (tag, name) not in self._found:
            fitting = (c for c in self._candidates(name) if isinstance(c, type) and _FITS[tag](c))
            if (cls := next(fitting, None)) is None:
                self.missing.add(name)
                return None
            self._found[tag, name] = cls
        return self._found[tag, name]

    def _candidates(self, name: str) -> Iterable[object]:
        module, _, qualname = name.partition(":")
        short = qualname.rpartition(".")[2]
        alike = [cls for cls in self._reached if cls.__name__ == short]
        yield from (cls for cls in alike if (cls.__module__, cls.__qualname__) == (module, qualname))
        yield _attribute(module, qualname) if not alike or module != "__main__" else None
        yield from alike
        yield _written.get(name)
        yield _attribute("__main__", qualname)
        # A generic model such as Page[Item] is in no module's namespace.
        yield from (cls for cls in _models(BaseModel) if cls.__qualname__ == qualname)


def _attribute(module: str, qualname: str) -> object:
    found: object = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


def _models(base: type) -> Iterable[type]:
    subclasses: list[type] = base.__subclasses__()
    for cls in reversed(subclasses):
        yield cls
        yield from _models(cls)
