"""Decides whether stored work is current, which takes proof: all its code was read, or running it again agreed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state import watch
from oryxnb._engine.state.claims import Claims
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.key_states import KeyedCode
from oryxnb._fingerprint.files.digests import HOST, NOT_FOLLOWED
from oryxnb._store import check_records, keys, records, requests
from oryxnb._store.check_records import CheckRecord
from oryxnb._store.disk import Reader
from oryxnb._store.work import CallRecord, ScoreRecord, WorkRecord

# What to do with stored work that is not proven current:
# - "check": run it again on its recorded replies.
# - "rerun": run it again in full, since it is free.
# - "due": stop using it, since it cannot be checked.
# - "unchecked": use it as it is.
UnprovenAction = Literal["check", "rerun", "due", "unchecked"]


@dataclass
class Proof:
    """The work that has been shown to be current in the course of one user action.

    Attributes:
        since: Work with a higher id was made during this action, so it is current.
        passed: The ids of the records that passed a check.
        inconclusive: By record id, why its check proved nothing.
        checked_first: Whether the checks have had a run of their own, which a sweep that may stop early needs.
    """

    since: str = field(default_factory=keys.new_id)
    passed: set[str] = field(default_factory=set)
    inconclusive: dict[str, str] = field(default_factory=dict)
    checked_first: bool = False


def original_record(reader: Reader, record: WorkRecord) -> WorkRecord:
    """Return the score that a record was copied from, or else the record itself."""
    if isinstance(record, ScoreRecord) and record.same_as:
        return next(iter(ScoreRecord.unpack(reader.get(record.same_as))), record)
    return record


def _why_uncheckable(reader: Reader, record: WorkRecord) -> str:
    """Return why a record cannot be checked on its recorded replies, or "" if it can."""
    body = records.read_one(reader, record.transcript) if record.requests else None
    sent = [entry.request for entry in requests.entries(body) if not entry.request.earlier]
    if record.unread:
        return f"a model request is sent {record.unread[0]}"
    if body is None or not sent:
        return "no model request of it is recorded"
    if body.get("partial"):
        return "some of its model requests could not be recorded"
    answered = {request.fingerprint for request in sent if not request.error}
    if any(request.fingerprint not in answered for request in sent):
        return "one of its requests got no reply"
    return next(
        (request.unfit or "a reply was not kept" for request in sent if not (request.error or request.seal)), ""
    )


class Freshness:
    """Tracks which records in a sweep's state are not proven current.

    Args:
        verify: As for `Sweep.run`.

    Attributes:
        unread: A description of everything that could not be read, by the name that `ignore=` accepts for it.
        hosts: The hosts, other than model providers, that stored work contacted.
        unproven: By id, what to do with each record that is in use but is not proven current.
        due: By prefix, each record that cannot be checked and so is not in use, with the reason.
        uncheckable: The number of stored calls that cannot be checked, by reason.
        check_results: By prefix, the latest check result of each call or score.
        open_since: The id at which an unfinished run began, or "". The work of that run needs no check.
        resumed_calls: The number of calls that are used without a check for that reason alone.
    """

    def __init__(self, reader: Reader, spec: Spec, claims: Claims, verify: bool | None, proof: Proof | None) -> None:
        self._spec, self._claims, self._verify, self.proof = spec, claims, verify, proof or Proof()
        self.unread: dict[str, str] = {}
        self.hosts: dict[str, None] = {}
        self.unproven: dict[str, UnprovenAction] = {}
        self.due: dict[str, tuple[WorkRecord, str]] = {}
        self.uncheckable = Counter[str]()
        self.check_results: dict[str, CheckRecord] = {}
        opened = next(iter(check_records.read_facts(reader, "open", spec.name)), {})
        self.open_since: str = opened.get("since", "")
        self._finished_part: bool = opened.get("finished_part", False)
        self.resumed_calls = 0
        self._unrecorded_clients: dict[str, str] = {}

    def action_for(self, record: WorkRecord | None) -> UnprovenAction | None:
        return self.unproven.get(record.id) if self.unproven and record else None

    def is_from_unfinished_run(self, record: WorkRecord | None) -> bool:
        """Whether a record was made by a run that has not finished."""
        return record is not None and "" < self.open_since < record.id

    def close_if_complete(self, calls: Iterable[CallRecord | None], *, whole: bool) -> None:
        """Treat the unfinished run as finished if it made all of these calls, so that they need proof.

        This applies to a whole sweep that is only being read (`verify=False`), and to a subset that has finished
        before.
        """
        applies = self._verify is False if whole else self._finished_part
        if applies and all(map(self.is_from_unfinished_run, calls)):
            self.open_since = ""

    def open_run(self) -> list[tuple[str, bytes]]:
        """Mark a run as unfinished, and return the records to store before it spends."""
        if self.open_since:
            return []
        self.open_since = keys.new_id()
        return [check_records.pack_fact(self._spec.name, "open", since=self.open_since, finished_part=False)]

    def close_run(self, *, whole: bool) -> list[tuple[str, bytes]]:
        """Mark a run of the whole sweep, or of a subset, as finished, and return the records to store."""
        if not self.open_since:
            return []
        if whole:
            self.open_since = ""
        return [check_records.pack_fact(self._spec.name, "open", since=self.open_since, finished_part=not whole)]

    @cached_property
    def _watched(self) -> set[Path]:
        return watch.watched_files(self._spec)

    def add_unread(self, identity: Identity, names: Mapping[str, str]) -> bool:
        """Add the names that `ignore=` does not cover to `unread`, and return whether there are any."""
        not_ignored = {name: description for name, description in names.items() if not identity.code.ignores(name)}
        self.unread |= not_ignored
        return bool(not_ignored)

    def add_unread_resources(self, identity: Identity, files: Mapping[str, str]) -> bool:
        """Add the untracked resources in a record's `files` to `unread`, and return whether there are any."""
        spec, marks = self._spec, {key: mark for key, mark in files.items() if mark in NOT_FOLLOWED}
        self.hosts |= {key: None for key, mark in marks.items() if mark == HOST}
        names = {
            key: NOT_FOLLOWED[mark].format(key)
            for key, mark in marks.items()
            if key.rpartition(":")[0] not in spec.ignore and not watch.covers(self._watched, spec.root, key)
        }
        return self.add_unread(identity, names)

    def review(self, reader: Reader, code: KeyedCode, work: Sequence[WorkRecord]) -> set[str]:
        """Assess the successful records of one arm or evaluator, and return the ids of those that are due."""
        identity, claim = code.identity, self._claims[code.key]
        is_unread = self.add_unread(identity, identity.code.unread | (claim.changes or {}))
        # An unrecorded client reuses its connection, so it may also have served calls that show no sign of it.
        if how := next((record.unread[0] for record in work if record.unread), None):
            self._unrecorded_clients[code.key] = f"some of its code's model requests are sent {how}"
        due, libraries = set(), identity.code.libraries
        for record in work:
            is_unaffected = record.libraries == libraries and not record.files
            if is_unaffected and not (is_unread or self._verify):
                continue
            if (action := self.assess(reader, code, record)) == "due":
                due.add(record.id)
            elif action:
                self.unproven[record.id] = action
        return due

    def assess(self, reader: Reader, code: KeyedCode, record: WorkRecord) -> UnprovenAction | None:
        """Decide what to do with one record. Returns None if it can be used as current."""
        identity, billing = code.identity, code.billing
        claim, last_check = self._claims[code.key], self.check_results.get(record.prefix)
        is_unread = self.add_unread(identity, identity.code.unread | (claim.changes or {}))
        is_unread |= self.add_unread_resources(identity, record.files)
        libraries = record.libraries or claim.libraries
        if last_check and last_check.id > record.id and last_check.libraries:
            libraries = last_check.libraries
        is_upgraded = bool(libraries) and libraries != identity.code.libraries
        if record.id in self.proof.passed or not (is_unread or is_upgraded or self._verify):
            return None
        source = original_record(reader, record)
        if source.id > self.proof.since or source.id in self.proof.passed:
            return None
        action: UnprovenAction | None
        if record.id in self.proof.inconclusive:
            action = "unchecked"
        elif billing and not billing.billed:
            action = "rerun" if is_unread else None
        elif self.is_from_unfinished_run(source) and not self._verify:
            action = None
            self.resumed_calls += billing is None
        elif reason := _why_uncheckable(reader, source) or self._unrecorded_clients.get(code.key):
            self.uncheckable[reason] += billing is None
            action = "due" if is_unread and not self.is_from_unfinished_run(source) else None
            if action and self._verify is not False:
                self.due[record.prefix] = record, reason
        else:
            action = "check"
        return "unchecked" if action and self._verify is False else action

    def set_inconclusive(self, record: WorkRecord, why: str) -> None:
        self.unproven[record.id], self.proof.inconclusive[record.id] = "unchecked", why

    def set_proven(self, record: WorkRecord) -> None:
        self.unproven.pop(record.id, None)
        self.proof.passed.add(record.id)
        if isinstance(record, ScoreRecord) and record.same_as:
            self.proof.passed.add(record.same_as[-records.ID_LENGTH :])
