"""Reads records from the store, and decides which of them are still valid."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from oryxnb._engine.spec.case_keys import CaseKeys
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state import old_tool_calls
from oryxnb._engine.state.snapshots import Snapshots
from oryxnb._fingerprint.files.digests import FileDigests
from oryxnb._gateway.exchange import snapshots
from oryxnb._store import check_records, keys, records, requests
from oryxnb._store.check_records import CheckRecord
from oryxnb._store.disk import Reader
from oryxnb._store.records import ID_LENGTH
from oryxnb._store.work import CallRecord, ScoreRecord, WorkRecord

R = TypeVar("R", bound=WorkRecord)


@dataclass(frozen=True, kw_only=True)
class Redo:
    """A request to reset (if `calls`) or to rescore. Records with an id below `before` are no longer valid."""

    calls: bool
    before: str = field(default_factory=keys.new_id)


class RecordLoader:
    """Loads records through one reader, and validates them against files, model snapshots and the timeout.

    Attributes:
        damaged: The prefixes of the keys whose records failed their integrity check.
        scanned: The number of keys found under each prefix that was read.
    """

    def __init__(self, reader: Reader, spec: Spec) -> None:
        self.reader, self._files, self._timeout = reader, FileDigests(spec.root), spec.timeout
        self.snapshots = Snapshots(reader)
        self.damaged: set[str] = set()
        self.scanned: dict[str, int] = {}

    def _scan(self, prefix: str) -> list[tuple[str, Any]]:
        rows = self.reader.scan(prefix)
        self.scanned[prefix] = len(rows)
        return rows

    def _record_damage(self, key: str) -> None:
        self.damaged.add(key[:-ID_LENGTH])

    def _grouped(self, kind: type[R], rows: list[tuple[str, Any]]) -> dict[str, list[R]]:
        groups: dict[str, list[R]] = {}
        for record in kind.unpack(rows, self._record_damage):
            groups.setdefault(record.key[:-ID_LENGTH], []).append(record)
        return groups

    def grouped(self, kind: type[R], *prefixes: str) -> dict[str, list[R]]:
        """Return the records under these prefixes, grouped by call or score, with the oldest attempt first."""
        return self._grouped(kind, [row for prefix in prefixes for row in self._scan(prefix)])

    def scores(
        self, arm: str, evaluator_keys: Collection[str], call_ids: Collection[str]
    ) -> dict[str, list[ScoreRecord]]:
        """Return these evaluators' scores of these calls, grouped as by `grouped`."""
        rows = []
        for evaluator_key in evaluator_keys:
            prefix = keys.under(keys.SCORE, arm, f"{evaluator_key}/")
            call_id = slice(len(prefix), len(prefix) + ID_LENGTH)
            rows += [row for row in self._scan(prefix) if row[0][call_id] in call_ids]
        return self._grouped(ScoreRecord, rows)

    def invalidated_ids(self, arm: str) -> set[str]:
        """Return the ids of an arm's records that a reset or a rescore has invalidated."""
        markers = records.unpack(self._scan(keys.under(keys.RETIRED, arm)), self._record_damage)
        return set[str]().union(*(marker.body["ids"] for marker in markers))

    def check_results(self, arm: str) -> list[CheckRecord]:
        """Return the results of the checks of an arm's work, oldest first."""
        checks = records.unpack(self._scan(keys.under(keys.CHECK, arm)))
        return [CheckRecord.of(body) for _, body in checks if body["version"] <= check_records.VERSION]

    def filter_valid(self, attempts: Sequence[R], invalidated: Collection[str]) -> tuple[list[R], str | None]:
        """Return the attempts that are still valid and, if there are none, what has changed."""
        valid, changed = list[R](), None
        for record in attempts:
            if invalidated and record.id in invalidated:
                # Failures before an invalidated record are obsolete too, and so are the edits that led to it.
                valid, changed = [earlier for earlier in valid if earlier.error is None], None
            elif part := self.what_changed(record):
                changed = part
            else:
                valid.append(record)
        return valid, None if valid else changed

    def what_changed(self, record: WorkRecord) -> str | None:
        """Return the file, model or timeout that has changed since this record was made, if any."""
        if (record.files or record.held) and (file := self._files.changed(record.files, record.held)):
            return file
        is_late = self._timeout and record.duration > self._timeout and record.error is None
        if is_late and isinstance(record, CallRecord) and (record.timeout or math.inf) > (self._timeout or 0):
            return "timeout"
        if isinstance(record, ScoreRecord) and (record.unmeasured or "").startswith(old_tool_calls.NO_SPANS):
            return "how tool calls are read"
        return self.snapshot_change(record)

    def snapshot_change(self, record: WorkRecord) -> str | None:
        """Describe the change, if a model that served this record's requests now has another snapshot."""
        if not (self.snapshots.by_model and (record.served or record.requests)):
            return None
        if not (record.served or record.libraries):  # An earlier release stored it.
            entries = requests.entries(records.read_one(self.reader, record.transcript))
            record.served = snapshots(entry.read_reply(self.reader) for entry in entries)
        return self.snapshots.describe_change(record.served)

    def case_numbers(self, cases: CaseKeys, calls: Mapping[str, Sequence[CallRecord]]) -> list[int]:
        """Number the cases with equal inputs in one arm, so that none gets another's stored output."""
        ambiguous = cases.duplicated_inputs | {keys.inputs_of(prefix) for prefix in calls if ".0." not in prefix}
        ambiguous = set(filter(cases.any_named, ambiguous))
        if not ambiguous:
            return cases.numbers
        stored_numbers: dict[str, dict[str, int]] = {}
        numbered = set()
        in_history: dict[str, str] | None = None
        for prefix, attempts in calls.items():
            inputs, number, _ = keys.slot_of(prefix)
            if inputs not in ambiguous or (inputs, number) in numbered:
                continue
            name = attempts[0].case
            if name is None:
                in_history = self._names_in_history() if in_history is None else in_history
                name = next((in_history[call.id] for call in attempts if call.id in in_history), None)
            if name is not None:
                stored_numbers.setdefault(inputs, {}).setdefault(name, number)
                numbered.add((inputs, number))
        return cases.reconcile_numbers(stored_numbers)

    def _names_in_history(self) -> dict[str, str]:
        """Return the case name of each call in a finished run. The first store format has no other."""
        runs = (record.body for record in records.read(self.reader, f"{keys.ROWS}/"))
        return {call: run["cases"][case][0] for run in runs for _, case, _, call, *_ in run["rows"]}


def best_attempt(valid: Sequence[R]) -> R | None:
    """Return the newest successful record, or else the newest error."""
    for record in reversed(valid):
        if record.error is None:
            return record
    return valid[-1] if valid else None


def best_call(valid: Sequence[CallRecord], wrong_exceptions: Collection[str]) -> CallRecord | None:
    """Like `best_attempt`, except that an exception that counts as a wrong answer is never replaced by a retry."""
    if len(valid) < 2:
        return valid[0] if valid else None
    chosen = next((call for call in valid if call.is_wrong_answer(wrong_exceptions)), None) or best_attempt(valid)
    assert chosen is not None
    # Records in the first store format do not have this count.
    chosen.earlier_errors = sum(call.has_app_error for call in valid[: valid.index(chosen)])
    return chosen
