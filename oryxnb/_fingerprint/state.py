"""Tells what code only keeps count in from what it is given, and notices edits during a run.

A name that the code only updates is state, and is left out. One that it updates and also reads is an
input that drifts: it is digested as it was before our own calls moved it.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from oryxnb._fingerprint.attribute_paths import DICTS, MISSING, WHOLE, Place, Spot

# For each drifting input: its digest after our last calls, and the digest from before them that it stands for.
_drifted: dict[Place, tuple[str, str, Any]] = {}
# What our calls were seen to change in ways that their syntax does not show, each with the object that it was.
_moved: dict[Place, Any] = {}


@dataclass
class Changes:
    """What a first walk learns, for the second."""

    updated: set[Place] = field(default_factory=set)
    memos: set[Place] = field(default_factory=set)
    reads: list[tuple[Place, frozenset[Place] | None]] = field(default_factory=list)

    def state(self) -> set[Place]:
        """The updated places that nothing reads, except to print them or to update other state."""
        state = set(self.updated)
        while read := {
            place
            for place, into in self.reads
            if place in state - self.memos and (into is None or (into and not into & state))
        }:
            state -= read
        return state


def places_of(spot: Spot) -> list[Place]:
    """Where a value is kept, and the value itself, which may be changed in place."""
    return [*filter(None, [spot.place]), (id(spot.value), WHOLE)]


class State:
    """One walk's view of state.

    Attributes:
        found: What this walk has learnt.
        left_out: The names of state.
        seen: Each name that has a place, with its digest; parts come before their whole.
        drifting: The names of drifting inputs, each with its place and present digest.
    """

    def __init__(self, known: Changes | None = None) -> None:
        self.found = Changes()
        self.left_out: dict[str, None] = {}
        self.drifting: dict[str, tuple[Place, str, str, Any]] = {}
        self.seen: dict[str, tuple[Spot, str]] = {}
        self.watched: list[tuple[str, Callable[[], bool]]] = []
        self._state = known.state() if known else set()
        self._updated = known.updated if known else set()
        self._holders = {holder for holder, _ in self._updated}

    def leaves_out(self, spot: Spot) -> bool:
        if self._state.isdisjoint(places_of(spot)):
            return False
        self.left_out[spot.label] = None
        return True

    def _drifts(self, spot: Spot) -> bool:
        entry_updated = type(spot.value) in DICTS and id(spot.value) in self._holders
        moved = spot.place is not None and _moved.get(spot.place, MISSING) is spot.value is not MISSING
        return moved or entry_updated or not self._updated.isdisjoint(places_of(spot))

    def steadied(self, spot: Spot, digest: str) -> str:
        """The digest to key on: for an input that only our own calls have moved, the one it had before."""
        if not self._drifts(spot):
            if spot.place is not None:
                self.seen[spot.label] = spot, digest
            return digest
        place = places_of(spot)[0]
        after, before, _ = _drifted.get(place, ("", "", None))
        steady = before if after == digest else digest
        self.drifting[spot.label] = place, digest, steady, spot
        return steady

    def carry_over(self, start: "State") -> None:
        """Remember that the calls made since `start` brought the drifting inputs to where they are now."""
        for label, (place, digest, _, spot) in self.drifting.items():
            if label in start.drifting:
                _drifted[place] = digest, start.drifting[label][2], spot

    def pin_moved(self, start: "State") -> bool:
        """Take the first value that differs from `start` for one that our calls moved, if there is one."""
        for label, (spot, digest) in self.seen.items():
            before = start.seen.get(label, (spot, digest))[1]
            if before != digest and spot.place is not None:
                if (
                    inspect.isroutine(spot.value)
                    or isinstance(spot.value, type)
                    or hasattr(type(spot.value), "_oryx_identity")
                ):
                    return False
                _moved[spot.place], _drifted[spot.place] = spot.value, (digest, before, spot)
                return True
        return False

    def watch(self, spot: Spot, *, content: bool = True) -> None:
        """Arrange to notice, cheaply, when this name is given another value, or a dict another text."""
        if self._drifts(spot) or self.leaves_out(spot):
            return
        value, look = spot.value, spot.look
        if look is not None and value is not MISSING:
            self.watched.append((spot.label, lambda: look() is value))
        if (
            content
            and type(value) is dict
            and len(value) <= 50
            and (texts := {k: v for k, v in value.items() if type(v) is str})
        ):
            self.watched.append((spot.label, lambda: all(value.get(k) is text for k, text in texts.items())))
