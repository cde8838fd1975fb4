"""Reads records from the store, and says which of them still hold."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from oryxnb._engine.spec.case_keys import CaseKeys
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.snapshots import Snapshots
from oryxnb._fingerprint.files.digests import Files
from oryxnb._gateway.exchange import snapshots
from oryxnb._store import check_records, keys, records, requests
from oryxnb._store.check_records import CheckRecord
from oryxnb._store.disk import Reader
from oryxnb._store.records import ID_LENGTH
from oryxnb._store.work import CallRecord, ScoreRecord, WorkRecord

R = TypeVar("R", bound=WorkRecord)


@dataclass(frozen=True, kw_only=True)
class Redo:
    """A reset (`calls`) or a rescore: records from before the request no longer count."""

    calls: bool
    before: str = field(default_factory=keys.new_id)


class Stored:
    """One look at the store, and at the files that its records rest on.

    Attributes:
        damaged: Prefixes of the keys whose records failed their check.
        scanned: How many keys were found under each prefix that was read.
    """

    def __init__(self, reader: Reader, spec: Spec) -> None:
        self.reader, self._files, self._timeout = reader, Files(spec.root), spec.timeout
        self.snapshots = Snapshots(reader)
        self.damaged: set[str] = set()
        self.scanned: dict[str, int] = {}

    def _scan(self, prefix: str) -> list[tuple[str, Any]]:
        found = self.reader.scan(prefix)
        self.scanned[prefix] = len(found)
        return found

    def _note_damage(self, key: str) -> None:
        self.damaged.add(key[:-ID_LENGTH])

    def _grouped(self, kind: type[R], rows: list[tuple[str, Any]]) -> dict[str, list[R]]:
        groups: dict[str, list[R]] = {}
        for record in kind.unpack(rows, self._note_damage):
            groups.setdefault(record.key[:-ID_LENGTH], []).append(record)
        return groups

    def grouped(self, kind: type[R], *prefixes: str) -> dict[str, list[R]]:
        """Every attempt at each piece of work under these prefixes, oldest first."""
        return self._grouped(kind, [row for prefix in prefixes for row in self._scan(prefix)])

    def scores(self, arm: str, scorers: Collection[str], call_ids: Collection[str]) -> dict[str, list[ScoreRecord]]:
        """These evaluators' scores of these calls, as `grouped` gives them."""
        rows = []
        for scorer in scorers:
            prefix = keys.under(keys.SCORE, arm, f"{scorer}/")
            call_id = slice(len(prefix), len(prefix) + ID_LENGTH)
            rows += [row for row in self._scan(prefix) if row[0][call_id] in call_ids]
        return self._grouped(ScoreRecord, rows)

    def retired(self, arm: str) -> set[str]:
        """The ids of an arm's records that a reset or a rescore has set aside."""
        markers = records.unpack(self._scan(keys.under(keys.RETIRED, arm)), self._note_damage)
        return set[str]().union(*(marker.body["ids"] for marker in markers))

    def findings(self, arm: str) -> list[CheckRecord]:
        """What checks have found of an arm's work, oldest first."""
        found = records.unpack(self._scan(keys.under(keys.CHECK, arm)))
        return [CheckRecord.of(body) for _, body in found if body["version"] <= check_records.VERSION]

    def holding(self, found: Sequence[R], retired: Collection[str]) -> tuple[list[R], str | None]:
        """The records that still hold; and, if none does, what has changed since one was made."""
        held, changed = list[R](), None
        for record in found:
            if retired and record.id in retired:
                held = [each for each in held if each.error is None]  # The failures before it are no news.
            elif part := self.changed(record):
                changed = part
            else:
                held.append(record)
        return held, None if held else changed

    def changed(self, record: WorkRecord) -> str | None:
        """A file, a model or a time-out that is no longer what it was for this record."""
        if (record.files or record.held) and (file := self._files.changed(record.files, record.held)):
            return file
        is_late = self._timeout and record.duration > self._timeout and record.error is None
        if is_late and isinstance(record, CallRecord) and (record.timeout or math.inf) > (self._timeout or 0):
            return "timeout"
        return self.moved(record)

    def moved(self, record: WorkRecord) -> str | None:
        """A model that answered this record's requests, and whose name has since moved to another snapshot."""
        if not (self.snapshots.known and (record.served or record.requests)):
            return None
        if not (record.served or record.libraries):  # An earlier release stored it.
            stored = requests.entries(records.read_one(self.reader, record.transcript))
            record.served = snapshots(each.read_reply(self.reader) for each in stored)
        return self.snapshots.moved(record.served)

    def case_numbers(self, cases: CaseKeys, calls: Mapping[str, Sequence[CallRecord]]) -> list[int]:
        """Each case's number among its twins in one arm, so that none is given another's output."""
        contested = cases.twinned | {keys.slot_of(prefix)[0] for prefix in calls if ".0." not in prefix}
        contested = set(filter(cases.any_named, contested))
        if not contested:
            return cases.numbers
        owners: dict[str, dict[str, int]] = {}
        numbered = set()
        in_history: dict[str, str] | None = None
        for prefix, found in calls.items():
            inputs, number, _ = keys.slot_of(prefix)
            if inputs not in contested or (inputs, number) in numbered:
                continue
            name = found[0].case
            if name is None:
                in_history = self._names_in_history() if in_history is None else in_history
                name = next((in_history[call.id] for call in found if call.id in in_history), None)
            if name is not None:
                owners.setdefault(inputs, {}).setdefault(name, number)
                numbered.add((inputs, number))
        return cases.claimed(owners)

    def _names_in_history(self) -> dict[str, str]:
        """The case that each call stood for in a finished run. The first store format has it nowhere else."""
        runs = (record.body for record in records.read(self.reader, f"{keys.ROWS}/"))
        return {call: run["cases"][case][0] for run in runs for _, case, _, call, *_ in run["rows"]}


def best(held: Sequence[R]) -> R | None:
    """The newest answer, else the newest error."""
    for record in reversed(held):
        if record.error is None:
            return record
    return held[-1] if held else None


def best_call(held: Sequence[CallRecord], wrong: Collection[str]) -> CallRecord | None:
    """The same for a call, where an exception that counts as wrong is an answer that no retry replaces."""
    if len(held) < 2:
        return held[0] if held else None
    chosen = next((call for call in held if call.is_wrong_answer(wrong)), None) or best(held)
    assert chosen is not None
    # Records of the first format do not hold this count.
    chosen.earlier_errors = sum(call.own_error for call in held[: held.index(chosen)])
    return chosen
