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
from oryxnb._fingerprint.attribute_paths import Spot
from oryxnb._fingerprint.hash_version import CURRENT, HashVersion
from oryxnb._fingerprint.name_usage import LOOKS_OUTSIDE
from oryxnb._fingerprint.state import State
from oryxnb._fingerprint.walk import Walk

_MOST_MOVED = 20
# The names by which code sets itself a deadline, or reads how long it has taken.
_DEADLINES = frozenset(
    """wait_for wait timeout timeout_at as_completed fail_after move_on_after alarm setitimer Timer TimeoutError
    monotonic monotonic_ns perf_counter perf_counter_ns time_ns""".split()  # noqa: SIM905
)


def _cells_run() -> tuple[int, int]:
    """Moves when a notebook cell starts, and again when it ends."""
    # Not `IPython.get_ipython`, which goes through a lazy import. This is on every call's path.
    shells = getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None)
    if shells is None or not shells.initialized():
        return 0, 0
    shell = shells.instance()
    return shell.execution_count, id(shell.last_execution_result)


def _walked(
    subject: Any, params: Mapping[str, Any], ignore: Collection[str], root: Path, version: HashVersion
) -> tuple[Walk, str]:
    """A finished walk, and its digest."""
    bound: dict[int | str, Spot] = {name: Spot(f"parameter {name}", params[name]) for name in sorted(params)}
    label = subject.__name__ if isinstance(subject, FunctionType | type) else type(subject).__name__

    def once(state: State) -> tuple[Walk, str]:
        walk = Walk(root, ignore, state, version=version)
        return walk, mix(walk.subject(subject, label, bound), [(k, walk.named(spot)) for k, spot in bound.items()])

    walk, digest = once(State())
    known = walk.state.found
    if known.updated:  # Which names are state is known only once all the code has been seen.
        walk, digest = once(State(known))
    return walk, digest


class Fingerprint:
    """What `subject(inputs, **params)` depends on. Taking one runs none of the user's code.

    Attributes:
        manifest: A short digest of each named part, to say later which one changed. It holds no values.
        settings: The same for the settings of its model clients, which are not in the digest.
        unread: What keeps it from being fully read, described, by the name that `ignore=` takes for it.
        foreign: Those names that stand for a library or an object, which may ask a model.
        libraries: A digest of the versions of the allow-listed libraries that it reaches.
        keeps_time: Whether it may set a deadline or read a clock.
        state: Names that were left out because the code only updates them.
        env: Environment variables that the code names, secrets aside. Their values are not in the digest.
        paid: Whether it reaches an agent, a model, or a provider, HTTP, socket or subprocess library.
        caches: Those that it reaches.
        literals: The plain data that it reaches, and the constants in its code.
        classes: The user's classes that it reaches.
        left_out: The names of what was taken for an API key, and so is not in the digest.
        own_state: The subject's own attributes that its code both sets and reads, so that calls must not overlap.
        mentions: Each global or attribute name in its code.
    """

    def __init__(self, subject: Any, *, params: Mapping[str, Any], ignore: Collection[str], root: Path) -> None:
        self.again = partial(Fingerprint, subject, params=params, ignore=ignore, root=root)
        self._cells = _cells_run()
        self._walked = partial(_walked, subject, params, ignore, root)
        walk, self.digest = self._walked(CURRENT)
        self.caches, self.settings = list(dict.fromkeys(walk.caches)), walk.settings
        self._state, self.literals = walk.state, walk.literals
        self.manifest = {name: digest[:8] for name, digest in walk.manifest.items()}
        self.state, self.env, self.paid = tuple(walk.state.left_out), tuple(walk.variables), walk.paid
        self.classes = tuple(walk.classes)
        self.left_out = tuple(walk.left_out)
        self.mentions = frozenset(walk.mentions)
        drifting = {name: place for name, (place, *_) in walk.state.drifting.items()}
        owner = id(subject.__self__ if inspect.ismethod(subject) else subject)
        self.own_state = tuple(
            name for name, place in drifting.items() if place[0] == owner or name.startswith("self.")
        )
        for name in drifting:
            walk.note_unread(name, f"{name} (which the code both reads and changes)")
        for name in sorted(walk.mentions & LOOKS_OUTSIDE):
            walk.note_unread(name, f"what {name} tells the code")
        self.unread, self.foreign, self.ignores = walk.unread, tuple(walk.foreign), walk.ignored
        packages = {package for package, _ in walk.reached}
        self.libraries = mix(releases)[:8] if (releases := libraries.versions(packages)) else ""
        # A keyword is among the constants. With threads, `timeout=` is a deadline and no client's setting.
        waits = packages & {"threading", "concurrent", "multiprocessing"} and ("timeout",) in walk.literals
        named = walk.mentions | {name for _, name in walk.reached}
        self.keeps_time = bool(waits or named & _DEADLINES or ("time", "time") in walk.reached)

    def digest_under(self, version: HashVersion) -> tuple[str, tuple[str, ...]]:
        """The `digest` and `env` of the same code under another hash version. It takes another walk."""
        walk, digest = self._walked(version)
        return digest, tuple(walk.variables)

    def suspect(self) -> str | None:
        """A name that may have been edited since this was taken, or "" if some cell has run. It is cheap."""
        for label, unchanged in self._state.watched:
            if not unchanged():
                return label
        return None if _cells_run() == self._cells else ""

    def differences(self, later: "Fingerprint") -> list[str]:
        """The parts that have changed, besides those that drift."""
        drifting = tuple(self._state.drifting)
        names = [name for name in self.manifest | later.manifest if self.manifest.get(name) != later.manifest.get(name)]
        names = [
            name for name in names if not name.startswith(drifting) and not any(d.startswith(name) for d in drifting)
        ]
        return [] if later.digest == self.digest else names or ([] if drifting else ["The code"])

    def settle(self) -> dict[str, str]:
        """After a run: what its calls did to their inputs must not change the key. Returns what is then unread."""
        later = self.again()
        later._state.carry_over(self._state)
        # With no cell run and no name rebound, only the calls can have changed anything else.
        if self.suspect() is not None:
            return {}
        if later.digest != self.digest:
            for _ in range(_MOST_MOVED):
                if not self.again()._state.pin_moved(self._state):
                    break
            later = self.again()
        return {name: what for name, what in later.unread.items() if name not in self.unread}


def fingerprint(subject: Any, *, params: Mapping[str, Any], ignore: Collection[str], root: Path) -> Fingerprint:
    redaction.learn_environment()
    return Fingerprint(subject, params=params, ignore=ignore, root=root)


class Values:
    """Digests the values of many cases, reading each class among them once."""

    def __init__(self, root: Path) -> None:
        self._walk = Walk(root, (), State(), as_data=True)

    def digest(self, value: Any) -> str:
        """1, 1.0, True and "1" all differ, and so do dicts in another order, as a prompt would."""
        digest = self._walk.value(value, "it")
        for kind in self._walk.opaque:
            raise SetupError(
                f"a {kind} has no content that can be compared between runs. Use plain data, or a path to it."
            )
        return digest


def redefined(subject: Any) -> str | None:
    """The name of a function, or of an instance's class, that has since been given another definition."""
    while isinstance(subject, partial) or inspect.ismethod(subject):
        subject = subject.func if isinstance(subject, partial) else subject.__self__
    inner = inspect.unwrap(subject) if "__wrapped__" in getattr(subject, "__dict__", ()) else subject
    if isinstance(inner, FunctionType):
        old, name, namespace = subject, inner.__qualname__, inner.__globals__
    elif attribute_paths.is_own(subject):
        old = subject if isinstance(subject, type) else type(subject)
        name, namespace = old.__qualname__, getattr(sys.modules.get(old.__module__), "__dict__", {})
    else:
        return None
    new = namespace.get(name, old)
    # `scorer = wrap(scorer)` leaves the old one as it was; only another def or class of that name replaces it.
    if new is old or getattr(new, "__qualname__", None) != name:
        return None
    before, after = (Fingerprint(each, params={}, ignore=(), root=Path()).digest for each in (old, new))
    return None if before == after else name
