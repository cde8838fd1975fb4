"""The fingerprint of a target or an evaluator, and the digest of a case's values."""

import inspect
import sys
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

from oryxnb._core import redaction
from oryxnb._core.digest import mix
from oryxnb._core.errors import SetupError
from oryxnb._fingerprint import attribute_paths, libraries
from oryxnb._fingerprint.attribute_paths import ValueRef
from oryxnb._fingerprint.hash_version import CURRENT, HashVersion
from oryxnb._fingerprint.mutable_state import State
from oryxnb._fingerprint.name_usage import READS_EXTERNAL_STATE
from oryxnb._fingerprint.walk import Walk

_MAX_MUTATED_VALUES = 20
# Names that show that code sets a deadline or measures elapsed time.
_CLOCK_NAMES = frozenset(
    """wait_for wait timeout timeout_at as_completed fail_after move_on_after alarm setitimer Timer TimeoutError
    monotonic monotonic_ns perf_counter perf_counter_ns time_ns""".split()  # noqa: SIM905
)


def _cell_marker() -> tuple[int, int]:
    """Return a value that changes when a notebook cell starts, and again when it ends."""
    # This runs for every call, so it avoids `IPython.get_ipython`, which goes through a lazy import.
    shell_class = getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None)
    if shell_class is None or not shell_class.initialized():
        return 0, 0
    shell = shell_class.instance()
    # Older releases of IPython raise `execution_count` only when a cell ends.
    return len(shell.history_manager.input_hist_parsed), id(shell.last_execution_result)


def _run_walk(
    subject: Any, params: Mapping[str, Any], ignore: Collection[str], root: Path, version: HashVersion
) -> tuple[Walk, str]:
    """Walk the subject and its parameters. Return the finished walk and its digest."""
    bound: dict[int | str, ValueRef] = {name: ValueRef(f"parameter {name}", params[name]) for name in sorted(params)}
    label = subject.__name__ if isinstance(subject, FunctionType | type) else type(subject).__name__

    def walk_once(state: State) -> tuple[Walk, str]:
        walk = Walk(root, ignore, state, version=version)
        return walk, mix(walk.subject(subject, label, bound), [(k, walk.named_value(ref)) for k, ref in bound.items()])

    walk, digest = walk_once(State())
    changes = walk.state.changes
    if changes.updated:  # Which names are state is known only once all the code has been seen.
        walk, digest = walk_once(State(changes))
    return walk, digest


class Fingerprint:
    """What `subject(inputs, **params)` depends on. Computing a fingerprint runs none of the user's code.

    Attributes:
        manifest: A short digest of each named part, used later to say which part changed. It holds no values.
        settings: A digest of each setting of the subject's model clients. These are not in `digest`.
        unread: A description of each thing that keeps the subject from being fully read, by its name for `ignore=`.
        unread_code: The names in `unread` that refer to a library or an object, which may call a model.
        libraries: A digest of the versions of the allow-listed libraries that the subject reaches.
        uses_clock: Whether the subject may set a deadline or read a clock.
        state: Names that were left out because the code only updates them.
        env: Environment variables that the code names, except secrets. Their values are not in the digest.
        paid: Whether the subject reaches an agent, a model, or a provider, HTTP, socket or subprocess library.
        caches: The user's caches that the subject reaches.
        literals: The plain data that the subject reaches, and the constants in its code.
        classes: The user's classes that the subject reaches.
        omitted_secrets: The names of values that were treated as API keys, and so are not in the digest.
        mutated_attributes: The subject's attributes that its code both sets and reads, so that calls must not overlap.
        mentions: Each global or attribute name in the subject's code.
    """

    def __init__(self, subject: Any, *, params: Mapping[str, Any], ignore: Collection[str], root: Path) -> None:
        self.recompute = partial(Fingerprint, subject, params=params, ignore=ignore, root=root)
        self._cells = _cell_marker()
        self._run_walk = partial(_run_walk, subject, params, ignore, root)
        walk, self.digest = self._run_walk(CURRENT)
        self.caches, self.settings = list(dict.fromkeys(walk.caches)), walk.settings
        self._state, self.literals = walk.state, walk.literals
        self.manifest = {name: digest[:8] for name, digest in walk.manifest.items()}
        self.state, self.env, self.paid = tuple(walk.state.omitted), tuple(walk.variables), walk.paid
        self.classes = tuple(walk.classes)
        self.omitted_secrets = tuple(walk.omitted_secrets)
        self.mentions = frozenset(walk.mentions)
        drifting = {name: entry.address for name, entry in walk.state.drifting.items()}
        owner = id(subject.__self__ if inspect.ismethod(subject) else subject)
        self.mutated_attributes = tuple(
            name for name, address in drifting.items() if address[0] == owner or name.startswith("self.")
        )
        for name in drifting:
            walk.record_unread(name, f"{name} (which the code both reads and changes)")
        for name in sorted(walk.mentions & READS_EXTERNAL_STATE):
            walk.record_unread(name, f"what {name} tells the code")
        self.unread, self.unread_code, self.ignores = walk.unread, tuple(walk.unread_code), walk.is_ignored
        packages = {package for package, _ in walk.reached}
        self.libraries = mix(releases)[:8] if (releases := libraries.versions(packages)) else ""
        # Keyword names are among the constants. With threads, `timeout=` is a deadline and not a client's setting.
        waits = packages & {"threading", "concurrent", "multiprocessing"} and ("timeout",) in walk.literals
        names_used = walk.mentions | {name for _, name in walk.reached}
        self.uses_clock = bool(waits or names_used & _CLOCK_NAMES or ("time", "time") in walk.reached)

    def digest_under(self, version: HashVersion) -> tuple[str, tuple[str, ...]]:
        """Return the `digest` and `env` of the same code under another hash version. This walks the code again."""
        walk, digest = self._run_walk(version)
        return digest, tuple(walk.variables)

    def possible_edit(self) -> str | None:
        """Check cheaply for edits. Return a name that may have been edited, "" if a cell has run, or else None."""
        for label, unchanged in self._state.watched:
            if not unchanged():
                return label
        return None if _cell_marker() == self._cells else ""

    def differences(self, later: "Fingerprint") -> list[str]:
        """Return the names of the parts that differ in `later`, except for drifting inputs."""
        if later.digest == self.digest:
            return []
        drifting = tuple(self._state.drifting)
        names = [name for name in self.manifest | later.manifest if self.manifest.get(name) != later.manifest.get(name)]
        names = [
            name for name in names if not name.startswith(drifting) and not any(d.startswith(name) for d in drifting)
        ]
        return names if names or drifting else ["The code"]

    def reconcile_after_run(self) -> dict[str, str]:
        """After a run, keep what its calls did to their inputs from changing the key. Return what is newly unread."""
        later = self.recompute()
        later._state.record_drift(self._state)
        # With no cell run and no name rebound, only the calls can have changed anything else.
        if self.possible_edit() is not None:
            return {}
        if later.digest != self.digest:
            for _ in range(_MAX_MUTATED_VALUES):
                if not self.recompute()._state.record_first_mutation(self._state):
                    break
            later = self.recompute()
        return {name: description for name, description in later.unread.items() if name not in self.unread}


def fingerprint(subject: Any, *, params: Mapping[str, Any], ignore: Collection[str], root: Path) -> Fingerprint:
    redaction.learn_environment()
    return Fingerprint(subject, params=params, ignore=ignore, root=root)


class ValueHasher:
    """Digests the values of many cases, reading each class among them once."""

    def __init__(self, root: Path) -> None:
        self._walk = Walk(root, (), State(), as_data=True)

    def digest(self, value: Any) -> str:
        """Return a value's digest. As in a prompt, 1, 1.0, True and "1" all differ, and the order of a dict matters."""
        digest = self._walk.value(value, "it")
        for kind in self._walk.opaque:
            raise SetupError(
                f"a {kind} has no content that can be compared between runs. Use plain data, or a path to it."
            )
        return digest


def redefined_name(subject: Any) -> str | None:
    """Return the name of a function, or of an instance's class, if it has since been defined differently."""
    while isinstance(subject, partial) or inspect.ismethod(subject):
        subject = subject.func if isinstance(subject, partial) else subject.__self__
    inner = inspect.unwrap(subject) if "__wrapped__" in getattr(subject, "__dict__", ()) else subject
    if isinstance(inner, FunctionType):
        old, name, namespace = subject, inner.__qualname__, inner.__globals__
    elif attribute_paths.is_user_defined(subject):
        old = subject if isinstance(subject, type) else type(subject)
        name, namespace = old.__qualname__, getattr(sys.modules.get(old.__module__), "__dict__", {})
    else:
        return None
    new = namespace.get(name, old)
    # `judge = wrap(judge)` leaves the old definition valid; only another def or class of that name replaces it.
    if new is old or getattr(new, "__qualname__", None) != name:
        return None
    before, after = (Fingerprint(definition, params={}, ignore=(), root=Path()).digest for definition in (old, new))
    return None if before == after else name
