"""What a walk finds beside its digest: the named parts, the clients' settings, and all that it could not read."""

import functools
import inspect
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from oryxnb._core import redaction
from oryxnb._core.digest import mix
from oryxnb._fingerprint import client_settings, libraries
from oryxnb._fingerprint.files.caches import UserCache, of_function, of_templates


def _enter(digests: dict[str, str], label: str, digest: str) -> None:
    """Two things with one label share an entry."""
    digests[label] = digest if digests.get(label, digest) == digest else mix(digests[label], digest)


def _names(name: str, label: str) -> bool:
    """Whether a name in `ignore=` stands for what has this label, or for something that it is a part of."""
    return (
        label == name or label.endswith((f".{name}", f"parameter {name}")) or label.startswith((f"{name}.", f"{name}["))
    )


class Notes:
    """What has been found so far, less what `ignore=` vouches for.

    Attributes:
        manifest: A digest for each function, class and value that was reached, by the name it was reached under.
        settings: The same for the settings of model clients.
        unread: A description of all that could not be read, by the name that `ignore=` takes for it.
        foreign: Those names that stand for code which is not read, and so may ask a model.
        reached: The functions and classes of libraries that it reaches, by package and name.
        left_out: The names of what was taken for an API key.
    """

    def __init__(self, ignore: Collection[str]) -> None:
        self.ignore = ignore
        self.left_out: dict[str, None] = {}
        self.manifest: dict[str, str] = {}
        self.settings: dict[str, str] = {}
        self.unread: dict[str, str] = {}
        self.foreign: dict[str, None] = {}
        self.reached: set[tuple[str, str]] = set()
        self.caches: list[UserCache] = []
        self.paid = False
        self._vouching = False

    def note(self, label: str, digest: str) -> str:
        _enter(self.manifest, label, digest)
        return digest

    def note_unread(self, name: str, description: str, *, foreign: bool = False) -> None:
        if not (self._vouching or self.ignored(name)):
            self.unread[name] = description if self.unread.get(name, name) == name else self.unread[name]
            self.foreign |= {name: None} if foreign else {}

    def note_origin(self, module: str | None, name: str = "") -> None:
        """Note that some code of a library may run."""
        package = libraries.package(module)
        self.paid |= libraries.is_paid(module, name)
        self.reached.add((package, name))
        if not libraries.is_safe(module, name):
            unread = f"{package}.{name}".rstrip(".") if libraries.is_safe(package) else package
            self.note_unread(unread, unread, foreign=True)

    def note_library(self, module: str | None, name: str = "") -> None:
        self.note_origin(module, name)
        if (package := libraries.package(module)) == "jinja2":
            self.caches.append(of_templates())
        if package in (*client_settings.SDKS, "pydantic_ai"):  # The code may build a client of its own.
            self._note_settings(client_settings.from_environment())
        if package in client_settings.SDKS and package in sys.modules:
            self._note_settings(
                {f"{package}.{k}": value for k, value in client_settings.settings(sys.modules[package])}
            )

    def _note_settings(self, settings: Mapping[str, Any]) -> None:
        for label, value in settings.items():
            if not any(_names(each, label.lstrip("$")) for name in self.ignore for each in (name, name.lower())):
                _enter(self.settings, label, mix(redaction.without_secrets(value, label, self.left_out)))

    def _note_client(self, client: Any, label: str) -> None:
        if hasattr(client, "__dict__") and client_settings.is_read_whole(client):
            self.reached.add((libraries.package(type(client).__module__), ""))
            self._note_settings({f"{label}.{name}": value for name, value in client_settings.settings(client)})
        else:
            self._note_opaque(client, label, foreign=False)

    def _note_opaque(self, value: Any, label: str, *, foreign: bool) -> None:
        kind, package = type(value), libraries.package(type(value).__module__)
        if libraries.is_safe(kind.__module__, kind.__name__):
            self.note_unread(label, f"{label} (a {libraries.public_name(kind)})", foreign=foreign)
        else:
            self.note_unread(package, f"{package} (as in {label})", foreign=foreign)

    def note_memoised(self, function: Any, label: str) -> None:
        """Note a function under `functools.cache`."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        if (
            isinstance(function, functools._lru_cache_wrapper)
            and code
            and not libraries.is_library_file(code.co_filename)
        ):
            self.caches.append(of_function(function, code, label))

    def ignored(self, label: str) -> bool:
        return bool(self.ignore) and any(_names(name, label) for name in self.ignore)

    @contextmanager
    def vouching(self, label: str) -> Iterator[None]:
        """If `ignore=` names this, nothing that the block finds counts as unread."""
        before = self.ignore, self._vouching
        self._vouching |= self.ignored(label)
        self.ignore = [name for name in self.ignore if not _names(name, label)]
        try:
            yield
        finally:
            self.ignore, self._vouching = before
