"""Which recorded replies may stand in for a call's requests.

A call's requests are stored under its arm's key, which every edit changes, and then under its *line*, which no edit
does: the arm's name and version, the case's inputs, the repeat, and who asked. A marker lists each key that a name has
had, so the requests of all earlier versions can be found.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from oryxnb._core.steps import TARGET
from oryxnb._engine.plan.identity import Identity
from oryxnb._engine.plan.rows import Row, RowTable
from oryxnb._engine.plan.sweep_state import SweepState
from oryxnb._store import keys, records, requests
from oryxnb._store.disk import Reader
from oryxnb._store.records import ID_LENGTH
from oryxnb._store.requests import Request, StoredRequest


class Asker(NamedTuple):
    """An arm's target, or one evaluator on that arm's outputs. `lineage` is the same in all their versions."""

    arm: int
    lineage: str
    scores: bool


class Replays:
    """The store's recorded replies for one sweep, as they were when this was made."""

    def __init__(self, state: SweepState, reader: Reader) -> None:
        self._state, self._reader = state, reader
        self._arm_keys = defaultdict[str, list[str]](list)
        # The id before which an arm's replies no longer count, since the user asked for fresh ones.
        self._since: dict[str, str] = {}
        for marker in records.read(reader, f"{keys.REPLAY}/"):
            _, arm_key, name = marker.key.split("/")
            if "before" in marker.body:
                self._since[name] = max(self._since.get(name, ""), marker.body["before"])
            else:
                self._arm_keys[name].append(arm_key)

    def asker(self, arm: int, name: str = TARGET, evaluator: Identity | None = None) -> Asker:
        own = self._state.arms[arm]
        versions = [own.identity.manifest.get("version")]
        if evaluator:
            versions += [evaluator.manifest.get("version"), evaluator.manifest.get("scorer_version")]
        return Asker(arm, keys.digest(own.name, name, versions), evaluator is not None)

    def possible(self, asker: Asker) -> bool:
        """Whether any of its requests might be replayed."""
        spec, redo = self._state.spec, self._state.redo
        afresh = redo is not None and (redo.calls or asker.scores)
        return spec.replay and not afresh and asker.lineage in self._arm_keys

    def after_edit(self, asker: Asker) -> bool:
        """Whether some of the replies that it might be given were made by another version of its arm."""
        return self.possible(asker) and self._arm_keys[asker.lineage] != [self._state.arms[asker.arm].key]

    def marker(self, asker: Asker) -> tuple[str, bytes]:
        """What to store with its first requests."""
        return records.pack(keys.under(keys.REPLAY, self._state.arms[asker.arm].key, asker.lineage), {})

    def set_aside(self) -> list[tuple[str, bytes]]:
        """What a reset or a rescore stores first, so that a run which takes up after it asks afresh too."""
        if (redo := self._state.redo) is None:
            return []
        return [
            records.pack(keys.under(keys.REPLAY, arm.key, _redone(arm.name, scores)), {"before": redo.before})
            for arm in self._state.arms
            for scores in ((True, False) if redo.calls else (True,))
        ]

    def new_key(self, asker: Asker | None, row: Row) -> str:
        """Where to store a call's requests. With no asker, they are never replayed."""
        line = self._line(asker, row) if asker else "once"
        return keys.under(keys.REQUEST, self._state.arms[row.arm].key, f"{line}/{keys.new_id()}")

    def _line(self, asker: Asker, row: Row) -> str:
        return keys.text_digest(asker.lineage, self._state.slot(row))

    def replies(self, asker: Asker, row: Row) -> dict[str, list[Request]]:
        """For each fingerprint, the newest recorded reply to its first occurrence, its second, and so on."""
        line, since = self._line(asker, row), self._since.get(_redone(self._state.arms[row.arm].name, asker.scores), "")
        prefixes = (keys.under(keys.REQUEST, arm_key, f"{line}/") for arm_key in self._arm_keys[asker.lineage])
        found = [record for prefix in prefixes for record in records.read(self._reader, prefix) if record.id > since]
        newest: dict[str, list[StoredRequest]] = {}
        for record in sorted(found, key=lambda record: record.key[-ID_LENGTH:]):
            for fingerprint, own in by_fingerprint(requests.entries(record.body)).items():
                newest[fingerprint] = own + newest.get(fingerprint, [])[len(own) :]
        return {key: [each.read_reply(self._reader) for each in stored] for key, stored in newest.items()}


def _redone(arm: str, scores: bool) -> str:
    return keys.digest("redone", arm, scores)


def by_fingerprint(stored: list[StoredRequest]) -> dict[str, list[StoredRequest]]:
    """The requests of a call's last attempt that were answered, in order."""
    groups: dict[str, list[StoredRequest]] = {}
    for each in stored:
        if not (each.request.earlier or each.request.error):
            groups.setdefault(each.request.fingerprint, []).append(each)
    return groups


def listed(table: RowTable) -> Iterator[tuple[str, str, int, str, str, int]]:
    """Where the requests behind each row are, for `StoredTranscripts`."""
    for row in table.rows:
        if row.call is None:
            continue
        for place, record in enumerate((row.call, *row.scores)):
            if record is not None and record.requests:
                by = row.uses[place - 1].name if place else TARGET
                case = str(table.cases[row.case].name)
                yield table.arms[row.arm].name, case, row.rep, by, record.transcript, record.requests


def listing(state: SweepState) -> list[tuple[str, str, int, str, str, int]]:
    """The same for a sweep, where a pair's judgement stands once, with the row whose output was shown first."""
    found, seen = list(listed(state.table)), set[str]()
    for pair in state.pairs.all:
        for prefix, row, _ in state.pairs.showings(pair):
            if (record := state.pairs.records.get(prefix)) and record.requests and prefix not in seen:
                seen.add(prefix)
                arm, case = state.arms[row.arm].name, str(state.spec.cases[row.case].name)
                found.append((arm, case, row.rep, pair.judge.name, record.transcript, record.requests))
    return found
