"""The sets of cases that a sweep has run on, as digests of their inputs.

They tell which runs were on the same cases, and which held-out cases have been tuned on. They outlive pruned runs.
"""

from collections.abc import Iterable
from typing import NamedTuple

from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.migrations import old_runs
from oryxnb._store.runs import RunRecord

VERSION = 1


class CaseSet(NamedTuple):
    """`inputs` has the digest of each case's inputs, as in the key of a call."""

    inputs: frozenset[str]
    held_out: bool


def _key(sweep: str, digest: str, *, held_out: bool) -> str:
    return keys.under(keys.CASES, keys.digest(sweep), digest + (".holdout" if held_out else ""))


def unsaved(
    reader: Reader, sweep: str, digest: str, inputs: Iterable[str], *, held_out: bool
) -> list[tuple[str, bytes]]:
    """Return the record of a set of cases, unless the store has it. For a run, `digest` is that of its cases."""
    if reader.get(key := _key(sweep, digest, held_out=held_out)):
        return []
    parts = sorted(set(map(keys.inputs_part, inputs)))
    return [records.pack(key, {"version": VERSION, "inputs": parts, "held_out": held_out})]


class CaseSets:
    """Reads one sweep's sets, each at most once."""

    def __init__(self, reader: Reader, sweep: str) -> None:
        self._reader, self._sweep = reader, sweep
        self._by_key: dict[str, CaseSet] = {}

    def of(self, run: RunRecord) -> CaseSet:
        key = _key(self._sweep, run.digests["cases"], held_out=run.held_out)
        if key not in self._by_key:
            body = records.read_one(self._reader, key) or old_runs.case_set(self._reader, run)
            self._by_key[key] = CaseSet(frozenset(body["inputs"]), body["held_out"])
        return self._by_key[key]

    def tuned_on(self, runs: Iterable[RunRecord]) -> set[str]:
        """Return the inputs of every case that has been in an ordinary run, whole or partial."""
        stored = records.read(self._reader, keys.under(keys.CASES, keys.digest(self._sweep)))
        self._by_key |= {key: CaseSet(frozenset(body["inputs"]), body["held_out"]) for key, body in stored}
        sets = {*self._by_key.values(), *map(self.of, runs)}
        return set[str]().union(*(cases.inputs for cases in sets if not cases.held_out))
