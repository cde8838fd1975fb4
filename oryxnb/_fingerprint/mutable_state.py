"""Separates the counters and logs that code keeps from its inputs, and detects edits during a run.

A name that the code only updates is *state*, and is left out of the digest. A name that the code both updates and
reads is a *drifting input*: it is digested as it was before oryxnb's calls changed it.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oryxnb._fingerprint.attribute_paths import DICTS, MISSING, WHOLE, Address, ValueRef

# For each drifting input: its digests after and before the last calls, and its value, so that no id is reused.
_drifted: dict[Address, tuple[str, str, Any]] = {}
# The values that calls were seen to mutate in ways that their syntax does not show, by address.
_mutated: dict[Address, Any] = {}


@dataclass
class Changes:
    """The accesses that a first walk finds, from which the second walk knows what is state.

    Attributes:
        reads: Each address that is read, with the addresses that the read feeds. That set is empty if the value is
            only printed, and None if the read is not part of an update.
    """

    updated: set[Address] = field(default_factory=set)
    memos: set[Address] = field(default_factory=set)
    reads: list[tuple[Address, frozenset[Address] | None]] = field(default_factory=list)

    def state(self) -> set[Address]:
        """Return the updated addresses that nothing reads, except to print them or to update other state."""
        state = set(self.updated)
        while read := {
            address
            for address, into in self.reads
            if address in state - self.memos and (into is None or (into and not into & state))
        }:
            state -= read
        return state


def addresses_of(ref: ValueRef) -> list[Address]:
    """Return the address where a value is stored, and that of the value itself, which may be mutated."""
    return [*filter(None, [ref.address]), (id(ref.value), WHOLE)]


class DriftingInput(NamedTuple):
    """An input that the code both reads and updates. `stable_digest` is the digest that keys use."""

    address: Address
    digest: str
    stable_digest: str
    ref: ValueRef


class State:
    """One walk's view of state.

    Attributes:
        changes: The accesses that this walk has found.
        omitted: The names of the state that was left out of the digest.
        seen: The digest of each named value that has an address. Parts come before their whole.
        drifting: The drifting inputs, by name.
    """

    def __init__(self, first_walk: Changes | None = None) -> None:
        self.changes = Changes()
        self.omitted: dict[str, None] = {}
        self.drifting: dict[str, DriftingInput] = {}
        self.seen: dict[str, tuple[ValueRef, str]] = {}
        self.watched: list[tuple[str, Callable[[], bool]]] = []
        self._state = first_walk.state() if first_walk else set()
        self._updated = first_walk.updated if first_walk else set()
        self._holders = {holder for holder, _ in self._updated}

    def omits(self, ref: ValueRef) -> bool:
        if self._state.isdisjoint(addresses_of(ref)):
            return False
        self.omitted[ref.label] = None
        return True

    def _drifts(self, ref: ValueRef) -> bool:
        entry_updated = type(ref.value) in DICTS and id(ref.value) in self._holders
        is_mutated = ref.address is not None and _mutated.get(ref.address, MISSING) is ref.value is not MISSING
        return is_mutated or entry_updated or not self._updated.isdisjoint(addresses_of(ref))

    def stable_digest(self, ref: ValueRef, digest: str) -> str:
        """Return the digest to key on. For an input that only oryxnb's calls have changed, that is the earlier one."""
        if not self._drifts(ref):
            if ref.address is not None:
                self.seen[ref.label] = ref, digest
            return digest
        address = addresses_of(ref)[0]
        after, before, _ = _drifted.get(address, ("", "", None))
        stable = before if after == digest else digest
        self.drifting[ref.label] = DriftingInput(address, digest, stable, ref)
        return stable

    def record_drift(self, start: "State") -> None:
        """Record that the calls made since `start` caused the current values of the drifting inputs."""
        for label, (address, digest, _, ref) in self.drifting.items():
            if label in start.drifting:
                _drifted[address] = digest, start.drifting[label].stable_digest, ref

    def record_first_mutation(self, start: "State") -> bool:
        """Record the first value that differs from `start` as mutated by the calls. Return whether one was."""
        for label, (ref, digest) in self.seen.items():
            before = start.seen.get(label, (ref, digest))[1]
            if before != digest and ref.address is not None:
                is_code = inspect.isroutine(ref.value) or isinstance(ref.value, type)
                if is_code or hasattr(type(ref.value), "_oryx_identity"):
                    return False
                _mutated[ref.address], _drifted[ref.address] = ref.value, (digest, before, ref)
                return True
        return False

    def watch(self, ref: ValueRef, *, content: bool = True) -> None:
        """Register a cheap check that detects when this name is rebound, or a string in its dict is replaced."""
        if self._drifts(ref) or self.omits(ref):
            return
        value, reread = ref.value, ref.reread
        if reread is not None and value is not MISSING:
            self.watched.append((ref.label, lambda: reread() is value))
        is_small_dict = type(value) is dict and len(value) <= 50
        if content and is_small_dict and (texts := {k: v for k, v in value.items() if type(v) is str}):
            self.watched.append((ref.label, lambda: all(value.get(k) is text for k, text in texts.items())))
