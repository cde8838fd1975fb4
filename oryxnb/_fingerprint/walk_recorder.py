"""Collects what a walk finds besides its digest: named parts, client settings, and whatever it could not read."""

import functools
import inspect
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from oryxnb._core import redaction
from oryxnb._core.digest import mix
from oryxnb._fingerprint import client_settings, libraries
from oryxnb._fingerprint.files.caches import UserCache, function_cache, template_cache


def _add_digest(digests: dict[str, str], label: str, digest: str) -> None:
    """Add a digest under a label. Values with the same label share one entry."""
    digests[label] = digest if digests.get(label, digest) == digest else mix(digests[label], digest)


def _matches_label(name: str, label: str) -> bool:
    """Whether a name in `ignore=` refers to the value with this label, or to a value that contains it."""
    return (
        label == name or label.endswith((f".{name}", f"parameter {name}")) or label.startswith((f"{name}.", f"{name}["))
    )


class WalkRecorder:
    """What a walk has found so far, except what `ignore=` names.

    Attributes:
        manifest: A digest for each function, class and value that was reached, by the name it was reached under.
        settings: A digest of each setting of the model clients.
        unread: A description of each thing that could not be read, by its name for `ignore=`.
        unread_code: The names in `unread` that refer to code, which may call a model.
        reached: The library functions and classes that were reached, by package and name.
        omitted_secrets: The names of values that were treated as API keys.
    """

    def __init__(self, ignore: Collection[str]) -> None:
        self.ignore = ignore
        self.omitted_secrets: dict[str, None] = {}
        self.manifest: dict[str, str] = {}
        self.settings: dict[str, str] = {}
        self.unread: dict[str, str] = {}
        self.unread_code: dict[str, None] = {}
        self.reached: set[tuple[str, str]] = set()
        self.caches: list[UserCache] = []
        self.paid = False
        self._suppressing_unread = False

    def record(self, label: str, digest: str) -> str:
        _add_digest(self.manifest, label, digest)
        return digest

    def record_unread(self, name: str, description: str, *, is_code: bool = False) -> None:
        if not (self._suppressing_unread or self.is_ignored(name)):
            if self.unread.get(name, name) == name:  # A description may replace a bare name, but not another one.
                self.unread[name] = description
            if is_code:
                self.unread_code[name] = None

    def record_origin(self, module: str | None, name: str = "") -> None:
        """Record that some code of a library may run."""
        package = libraries.package(module)
        self.paid |= libraries.is_paid(module, name)
        self.reached.add((package, name))
        if not libraries.is_safe(module, name):
            unread = f"{package}.{name}".rstrip(".") if libraries.is_safe(package) else package
            self.record_unread(unread, unread, is_code=True)

    def record_library(self, module: str | None, name: str = "") -> None:
        self.record_origin(module, name)
        if (package := libraries.package(module)) == "jinja2":
            self.caches.append(template_cache())
        builds_model = package == "oryxnb" and libraries.is_paid(module, name)
        if package in (*client_settings.SDKS, "pydantic_ai") or builds_model:  # The code may build a client itself.
            self._record_settings(client_settings.from_environment())
        if package in client_settings.SDKS and package in sys.modules:
            self._record_settings(
                {f"{package}.{k}": value for k, value in client_settings.settings(sys.modules[package])}
            )

    def _record_settings(self, settings: Mapping[str, Any]) -> None:
        for label, value in settings.items():
            if not any(
                _matches_label(variant, label.lstrip("$")) for name in self.ignore for variant in (name, name.lower())
            ):
                _add_digest(self.settings, label, mix(redaction.without_secrets(value, label, self.omitted_secrets)))

    def _record_client(self, client: Any, label: str) -> None:
        if hasattr(client, "__dict__") and client_settings.is_fully_readable(client):
            self.reached.add((libraries.package(type(client).__module__), ""))
            self._record_settings({f"{label}.{name}": value for name, value in client_settings.settings(client)})
        else:
            self._record_opaque(client, label, is_code=False)

    def _record_opaque(self, value: Any, label: str, *, is_code: bool) -> None:
        kind, package = type(value), libraries.package(type(value).__module__)
        if libraries.is_safe(kind.__module__, kind.__name__):
            self.record_unread(label, f"{label} (a {libraries.public_name(kind)})", is_code=is_code)
        else:
            self.record_unread(package, f"{package} (as in {label})", is_code=is_code)

    def record_memoised(self, function: Any, label: str) -> None:
        """Record a user's function that is wrapped by `functools.cache`."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        if (
            isinstance(function, functools._lru_cache_wrapper)
            and code
            and not libraries.is_library_file(code.co_filename)
        ):
            self.caches.append(function_cache(function, code, label))

    def is_ignored(self, label: str) -> bool:
        return bool(self.ignore) and any(_matches_label(name, label) for name in self.ignore)

    @contextmanager
    def suppress_unread(self, label: str) -> Iterator[None]:
        """If `ignore=` names this label, report nothing that the block finds as unread."""
        previous = self.ignore, self._suppressing_unread
        self._suppressing_unread |= self.is_ignored(label)
        self.ignore = [name for name in self.ignore if not _matches_label(name, label)]
        try:
            yield
        finally:
            self.ignore, self._suppressing_unread = previous
