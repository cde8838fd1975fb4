"""The fingerprint of a target or an evaluator, and the digest of a case's values."""

import inspect
import sys
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

from oryxnb._core.digest import mix
from oryxnb._core.errors import SetupError
from oryxnb._fingerprint import cache_origins, places, secrets, unseen
from oryxnb._fingerprint.places import Spot
from oryxnb._fingerprint.released import Spelling
from oryxnb._fingerprint.state import Changes, State
from oryxnb._fingerprint.walk import Walk

_MOST_MOVED = 20
_GENERATORS = ("random.Random", "random.SystemRandom", "numpy.Generator", "numpy.RandomState")


def _cells_run() -> tuple[int, int]:
    """Moves when a notebook cell starts, and again when it ends."""
    # Not `IPython.get_ipython`, which goes through a lazy import. This is on every call's path.
    shells = getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None)
    if shells is None or not shells.initialized():
        return 0, 0
    shell = shells.instance()
    return shell.execution_count, id(shell.last_execution_result)


def _walked(
    subject: Any, params: Mapping[str, Any], ignore: Collection[str], root: Path, spelling: Spelling
) -> tuple[Walk, str, Changes]:
    """A finished walk, its digest, and what the code changes."""
    bound: dict[int | str, Spot] = {name: Spot(f"parameter {name}", params[name]) for name in sorted(params)}
    label = subject.__name__ if isinstance(subject, FunctionType | type) else type(subject).__name__

    def once(state: State) -> tuple[Walk, str]:
        walk = Walk(root, ignore, state, spelling=spelling)
        return walk, mix(walk.subject(subject, label, bound), [(k, walk.named(spot)) for k, spot in bound.items()])

    walk, digest = once(State())
    known = walk.state.found
    if known.updated:  # Which names are state is known only once all the code has been seen.
        walk, digest = once(State(known))
    return walk, digest, known


class Fingerprint:
    """What `subject(inputs, **params)` depends on. Taking one runs none of the user's code.

    Attributes:
        manifest: A short digest of each named part, to say later which one changed. It holds no values.
        untracked: What could not be followed, or drifts, a sentence each.
        state: Names that were left out because the code only updates them.
        env: Environment variables that the code names, secrets aside. Their values are not in the digest.
        paid: Whether it reaches an agent, a model, or a provider, HTTP, socket or subprocess library.
        unread: The libraries and objects that keep it from being fully read.
        holders: The id of each piece of code that may keep the files it reads, by where its frames say that it is.
        caches: What is known of each cache that it reaches.
        literals: The plain data that it reaches, and the constants in its code.
        classes: The user's classes that it reaches.
        left_out: The names of what was taken for an API key, and so is not in the digest.
        own_state: The subject's own attributes that its code both sets and reads, so that calls must not overlap.
        mentions: Each global or attribute name in its code.
        newly_covered: The names of what is in the digest, and was not in that of oryxnb 26.12.25.
    """

    def __init__(self, subject: Any, *, params: Mapping[str, Any], ignore: Collection[str], root: Path) -> None:
        self.again = partial(Fingerprint, subject, params=params, ignore=ignore, root=root)
        self._cells = _cells_run()
        self._walked = partial(_walked, subject, params, ignore, root)
        walk, self.digest, known = self._walked(Spelling.CURRENT)
        opaque = (name for name, kind in walk.opaque if kind not in _GENERATORS)
        self.unread = tuple(sorted(walk.unlisted) or opaque) or ("code that it finds as it runs",) * bool(walk.gaps)
        self.caches: list[cache_origins.Review] = []
        for cache in walk.caches.values():
            filler = Walk(root, ignore, State(known))
            self.caches.append(review := cache_origins.review(cache, cache.filling(filler), filler.mentions))
            if review.older:
                self.digest = mix(self.digest, review.older)
            if review.gap:
                walk.gaps[review.gap] = None
        self.holders = dict(sorted(walk.holders))
        self._state, self.literals = walk.state, walk.literals
        self.manifest = {name: digest[:8] for name, digest in walk.manifest.items()}
        self.state, self.env, self.paid = tuple(walk.state.left_out), tuple(walk.variables), walk.paid
        self.classes = tuple(walk.classes)
        self.left_out, self.newly_covered = tuple(walk.left_out), tuple(walk.newly_covered)
        self.mentions = frozenset(walk.mentions)
        self._respelled = walk.respelled or bool(walk.newly_covered)
        drifting = {name: place for name, (place, *_) in walk.state.drifting.items() if place not in known.defaulted}
        owner = id(subject.__self__ if inspect.ismethod(subject) else subject)
        self.own_state = tuple(
            name for name, place in drifting.items() if place[0] == owner or name.startswith("self.")
        )
        self.untracked = (
            *(
                f"{name} is a {kind}, whose content cannot be read. If it can change an output, cover it with "
                "version= or watch=; if not, name it in ignore=."
                for name, kind in walk.opaque
            ),
            *(
                f"{name} is both read and changed by the code, so it drifts from call to call. Copy it in each "
                "call, or name it in ignore=."
                for name in drifting
            ),
            *walk.gaps,
            *unseen.gaps(walk.mentions, walk.reached, walk.ignored),
        )

    def as_released(self) -> list[tuple[str, tuple[str, ...]]]:
        """Each other digest that oryxnb 26.12.25 may have given this, with the environment variables that it kept."""
        if not self._respelled or any(review.older for review in self.caches):
            return []
        found = []
        for spelling in (Spelling.RELEASED, Spelling.RELEASED_311):
            walk, digest, _ = self._walked(spelling)
            found.append((digest, tuple(walk.variables)))
        return found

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

    def settle(self) -> None:
        """After a run: what its own calls did to drifting inputs must not bill them again."""
        later = self.again()
        later._state.carry_over(self._state)
        # With no cell run and no name rebound, only the calls can have changed anything else.
        for _ in range(_MOST_MOVED if later.digest != self.digest and self.suspect() is None else 0):
            if not self.again()._state.pin_moved(self._state):
                break


def fingerprint(subject: Any, *, params: Mapping[str, Any], ignore: Collection[str], root: Path) -> Fingerprint:
    secrets.learn_environment()
    return Fingerprint(subject, params=params, ignore=ignore, root=root)


class Values:
    """Digests the values of many cases, reading each class among them once."""

    def __init__(self, root: Path) -> None:
        self._walk = Walk(root, (), State(), as_data=True)

    def digest(self, value: Any) -> str:
        """1, 1.0, True and "1" all differ, and so do dicts in another order, as a prompt would."""
        digest = self._walk.value(value, "it")
        for _, kind in self._walk.opaque:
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
    elif places.is_own(subject):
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
