"""Every patch that oryxnb applies to another library, and how long each one lasts.

Nothing is patched on import. Some patches last for the process, because threads and clients outlive a run and an audit
hook cannot be removed. They pass through everything that does not belong to a sweep.
docs/reference/requests.md lists `PATCHES`.
"""

import asyncio
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from importlib import import_module
from pkgutil import resolve_name
from types import FunctionType, ModuleType
from typing import Any, ClassVar, Literal
from warnings import warn
from weakref import WeakSet

from opentelemetry import trace
from pydantic_ai.models.instrumented import InstrumentationSettings

from oryxnb._engine.capture import private_names, span_collector
from oryxnb._engine.capture.threads import waiting_loop
from oryxnb._fingerprint.files import opened_files
from oryxnb._gateway import attribution, budget, rate_limits, unsupported_clients, via_httpx, via_urllib3


@dataclass
class Patch(ABC):
    """One change to a library. `target` is `module:attribute`."""

    target: str
    lifetime: ClassVar[Literal["process", "run"]] = "process"

    @abstractmethod
    def install(self) -> None:
        """Apply the patch, unless it is already applied. Called at the start of every run."""

    def remove(self) -> None:  # noqa: B027
        """Undo the patch, if its lifetime is the run. Called when the last active run ends."""


@dataclass
class _Wrap(Patch):
    """Replaces a function with the wrapper that `hook_for` builds from it.

    Attributes:
        is_lazy: Whether to wait until the user's code has imported the library. Otherwise the library is imported at
            once, since a call may be the first to use it.
        requires: An attribute that the module has only in the versions that the hook supports.
        warns: Whether to warn if the installed version lacks the function.
    """

    hook_for: Callable[[Any], Any]
    is_lazy: bool = False
    requires: str | None = None
    warns: bool = False
    _hooks: set[Any] = field(default_factory=set, init=False)

    def install(self) -> None:
        module_name, path = self.target.split(":")
        module = self._module(module_name)
        if module is None or (self.requires and not hasattr(module, self.requires)):
            return
        class_name, _, name = path.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        original = getattr(owner, name, None)
        if original is None and self.warns:
            warn(f"oryxnb cannot record or price requests sent with {module_name} {module.__version__}.", stacklevel=1)
        # Anything other than a function is a user's mock, which is left in place.
        if isinstance(original, FunctionType) and original not in self._hooks:
            hook = wraps(original)(self.hook_for(original))
            self._hooks.add(hook)
            setattr(owner, name, hook)

    def _module(self, name: str) -> ModuleType | None:
        if not self.is_lazy:
            return _try_import(name)
        if name.partition(".")[0] not in sys.modules:
            return None
        return sys.modules.get(name) or _try_import(name)


@cache
def _try_import(name: str) -> ModuleType | None:
    with suppress(ImportError):
        return import_module(name)
    return None


@dataclass
class _Once(Patch):
    """A patch that is applied by calling `change` once."""

    change: Callable[[], None]
    _is_installed: bool = field(default=False, init=False)

    def install(self) -> None:
        if not self._is_installed:
            self.change()
            self._is_installed = True


class _SpanProcessors(Patch):
    """Adds a collector to the global tracer provider, and to any other provider passed to `listen`."""

    def __init__(self, target: str) -> None:
        super().__init__(target)
        self._listening: WeakSet[Any] = WeakSet()
        self._lock = threading.RLock()

    def install(self) -> None:
        if hasattr(provider := trace.get_tracer_provider(), "add_span_processor"):
            self.listen(provider)

    def listen(self, provider: Any) -> None:
        with self._lock:
            if provider not in self._listening:
                self._listening.add(provider)
                provider.add_span_processor(span_collector.Collector())


@dataclass
class _InstrumentAll(Patch):
    """Turns on pydantic-ai's instrumentation, unless the user already has.

    Attributes:
        default: The key of that setting in `PRIVATE_NAMES`.
    """

    default: str
    lifetime = "run"

    def install(self) -> None:
        if private_names.current(self.default) is False:
            resolve_name(self.target)(span_collector.private_settings())

    def remove(self) -> None:
        if private_names.current(self.default) is span_collector.private_settings():
            resolve_name(self.target)(False)


def _run_sync_hook(run_until_complete: Any) -> Any:
    """Make `Agent.run_sync` use the run's event loop.

    By default it creates a loop for each thread, and a client shared between those loops fails after its request has
    been answered.
    """

    def hook(coroutine: Any) -> Any:
        loop = waiting_loop()
        if loop is None:
            return run_until_complete(coroutine)
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    return hook


def _replace_tracer() -> None:
    InstrumentationSettings.tracer = span_collector.TracerAttribute(_SPAN_PROCESSORS.listen)  # type: ignore[assignment]


def _add_audit_hooks() -> None:
    # A call may be the first to import aiohttp. It connects before it sends, so it can be patched then.
    sys.addaudithook(unsupported_clients.audit_hook(on_connect=_AIOHTTP.install))
    sys.addaudithook(opened_files.audit)


def _register_at_fork() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=budget.renew_lock)
        os.register_at_fork(after_in_child=rate_limits.renew_lock)


_AIOHTTP = _Wrap("aiohttp:ClientRequest.send", unsupported_clients.aiohttp_hook, is_lazy=True)
_SPAN_PROCESSORS = _SpanProcessors("opentelemetry.sdk.trace:TracerProvider.add_span_processor")

PATCHES: tuple[Patch, ...] = (
    *(
        _Wrap(f"{library}:{client}._transport_for_url", partial(via_httpx.hook_for, library), warns=True)
        for library in ("httpx", "httpx2")
        for client in ("Client", "AsyncClient")
    ),
    # Requests sent with urllib3 1.x are detected through http.client instead.
    _Wrap("urllib3:HTTPConnectionPool._make_request", via_urllib3.hook_for, requires="BaseHTTPResponse"),
    _AIOHTTP,
    _Wrap("dspy._vendor.lm15.transports:StdlibTransport.stream", unsupported_clients.dspy_hook, is_lazy=True),
    _Wrap("dspy._vendor.lm15.transports:StdlibAsyncTransport.stream", unsupported_clients.dspy_hook, is_lazy=True),
    _Wrap("threading:Thread.start", attribution.start_hook),
    _Wrap("concurrent.futures:ThreadPoolExecutor.submit", attribution.submit_hook),
    _Wrap("concurrent.futures:ProcessPoolExecutor.submit", unsupported_clients.process_hook),
    _Once("sys:addaudithook", _add_audit_hooks),
    _Once("os:register_at_fork", _register_at_fork),
    _Wrap(private_names.PRIVATE_NAMES["run_until_complete"], _run_sync_hook),
    _Once("pydantic_ai.models.instrumented:InstrumentationSettings.tracer", _replace_tracer),
    _SPAN_PROCESSORS,
    _InstrumentAll("pydantic_ai:Agent.instrument_all", "agents_default"),
    _InstrumentAll("pydantic_ai:Embedder.instrument_all", "embedders_default"),
)


class _Installer:
    """Counts the active runs, which share the patches."""

    def __init__(self) -> None:
        self._runs = 0
        self._lock = threading.RLock()

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Keep every patch applied while the block runs."""
        private_names.check()
        with self._lock:
            for patch in PATCHES:
                patch.install()
            self._runs += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                if not self._runs:
                    for patch in PATCHES:
                        patch.remove()


installed = _Installer().installed
