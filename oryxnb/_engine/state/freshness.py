"""Whether stored work is current. It is only if that is proven: by reading all its code, or by running it again."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from oryxnb._engine.spec.billing import Billing
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state import watch
from oryxnb._engine.state.claims import Claims
from oryxnb._engine.state.identity import Identity
from oryxnb._fingerprint.files.digests import HOST, NOT_FOLLOWED
from oryxnb._store import check_records, keys, records, requests
from oryxnb._store.check_records import CheckRecord
from oryxnb._store.disk import Reader
from oryxnb._store.work import CallRecord, ScoreRecord, WorkRecord

# Work that is not proven is to be run on its recorded replies; or again, being free; or is due; or is used as it is.
Doubt = Literal["check", "rerun", "due", "unchecked"]


@dataclass
class Proof:
    """What one request of the user's has shown to be current: all work made `since`, and the ids that `passed`.

    Attributes:
        inconclusive: By id, why a check that was made proves nothing.
        checked_first: Whether a run has been made of the checks alone, as a sweep that may stop early needs.
    """

    since: str = field(default_factory=keys.new_id)
    passed: set[str] = field(default_factory=set)
    inconclusive: dict[str, str] = field(default_factory=dict)
    checked_first: bool = False


def original(reader: Reader, record: WorkRecord) -> WorkRecord:
    """The score that a record is a copy of, or else the record."""
    if isinstance(record, ScoreRecord) and record.same_as:
        return next(iter(ScoreRecord.unpack(reader.get(record.same_as))), record)
    return record


def _why_uncheckable(reader: Reader, record: WorkRecord) -> str:
    body = records.read_one(reader, record.transcript) if record.requests else None
    sent = [each.request for each in requests.entries(body) if not each.request.earlier]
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
    """What is not proven about one state of a sweep.

    Args:
        verify: As for `Sweep.run`.

    Attributes:
        unread: A description of all that could not be read, by the name that `ignore=` takes for it.
        hosts: Those, besides the models', that stored work contacted.
        doubts: By id, the records that are in use and are not proven.
        due: By prefix, each record that cannot be checked and so is not in use, with the reason.
        uncheckable: How many stored calls cannot be checked, for each reason.
        findings: By prefix, the latest of each piece of work.
        open_since: The id from which work was made towards a run that is not yet complete, if there is one.
        standing: How many calls are used for that reason alone.
    """

    def __init__(self, reader: Reader, spec: Spec, claims: Claims, verify: bool | None, proof: Proof | None) -> None:
        self._spec, self._claims, self._verify, self.proof = spec, claims, verify, proof or Proof()
        self.unread: dict[str, str] = {}
        self.hosts: dict[str, None] = {}
        self.doubts: dict[str, Doubt] = {}
        self.due: dict[str, tuple[WorkRecord, str]] = {}
        self.uncheckable = Counter[str]()
        self.findings: dict[str, CheckRecord] = {}
        opened = next(iter(check_records.facts(reader, "open", spec.name)), {})
        self.open_since: str = opened.get("since", "")
        self._finished_part: bool = opened.get("finished_part", False)
        self.standing = 0
        self._unseen: dict[str, str] = {}

    def doubt(self, record: WorkRecord | None) -> Doubt | None:
        return self.doubts.get(record.id) if self.doubts and record else None

    def is_pending(self, record: WorkRecord | None) -> bool:
        """Whether it was made towards a run that is not yet complete."""
        return record is not None and "" < self.open_since < record.id

    def note_calls(self, calls: Iterable[CallRecord | None], *, whole: bool) -> None:
        """With no call left to make, none stands for a mere look, nor for a finished part that is asked for again."""
        if (self._verify is False if whole else self._finished_part) and all(map(self.is_pending, calls)):
            self.open_since = ""

    def opening(self) -> list[tuple[str, bytes]]:
        """What a run stores before it spends."""
        if self.open_since:
            return []
        self.open_since = keys.new_id()
        return [check_records.fact(self._spec.name, "open", since=self.open_since, finished_part=False)]

    def closing(self, *, whole: bool) -> list[tuple[str, bytes]]:
        """What a run stores once it is complete."""
        since, self.open_since = self.open_since, "" if whole else self.open_since
        return (
            [check_records.fact(self._spec.name, "open", since=self.open_since, finished_part=not whole)]
            if since
            else []
        )

    @cached_property
    def _watched(self) -> set[Path]:
        return watch.watched_files(self._spec)

    def note_unread(self, identity: Identity, names: Mapping[str, str]) -> bool:
        """Take in those of these that `ignore=` does not name, and return whether there are any."""
        left = {name: what for name, what in names.items() if not identity.code.ignores(name)}
        self.unread |= left
        return bool(left)

    def used_unread(self, identity: Identity, files: Mapping[str, str]) -> bool:
        """Whether some work was seen to use something that is not followed. `files` are as in its record."""
        spec, marks = self._spec, {key: mark for key, mark in files.items() if mark in NOT_FOLLOWED}
        self.hosts |= {key: None for key, mark in marks.items() if mark == HOST}
        names = {
            key: NOT_FOLLOWED[mark].format(key)
            for key, mark in marks.items()
            if key.rpartition(":")[0] not in spec.ignore and not watch.covers(self._watched, spec.root, key)
        }
        return self.note_unread(identity, names)

    def review(
        self, reader: Reader, identity: Identity, key: str, billing: Billing | None, found: list[WorkRecord]
    ) -> set[str]:
        """Note the doubts about some code's answers. Returns the ids of those that are due."""
        is_unread = self.note_unread(identity, identity.code.unread | (self._claims[key].changes or {}))
        # A client that is not seen keeps its connection, so it may have served the calls that show no sign of it.
        if how := next((record.unread[0] for record in found if record.unread), None):
            self._unseen[key] = f"some of its code's model requests are sent {how}"
        due, libraries = set(), identity.code.libraries
        for record in found:
            is_plain = record.libraries == libraries and not record.files
            if is_plain and not (is_unread or self._verify):
                continue
            if (doubt := self.assess(reader, identity, key, billing, record)) == "due":
                due.add(record.id)
            elif doubt:
                self.doubts[record.id] = doubt
        return due

    def assess(
        self, reader: Reader, identity: Identity, key: str, billing: Billing | None, record: WorkRecord
    ) -> Doubt | None:
        """The rule, for one answer of some code."""
        claim, finding = self._claims[key], self.findings.get(record.prefix)
        is_unread = self.note_unread(identity, identity.code.unread | (claim.changes or {}))
        is_unread |= self.used_unread(identity, record.files)
        ran_on = (finding and finding.id > record.id and finding.libraries) or record.libraries or claim.libraries
        is_upgraded = bool(ran_on) and ran_on != identity.code.libraries
        if record.id in self.proof.passed or not (is_unread or is_upgraded or self._verify):
            return None
        made = original(reader, record)
        if made.id > self.proof.since or made.id in self.proof.passed:
            return None
        doubt: Doubt | None
        if record.id in self.proof.inconclusive:
            doubt = "unchecked"
        elif billing and not billing.billed:
            doubt = "rerun" if is_unread else None
        elif self.is_pending(made) and not self._verify:
            doubt = None
            self.standing += billing is None
        elif why := _why_uncheckable(reader, made) or self._unseen.get(key):
            self.uncheckable[why] += billing is None
            doubt = "due" if is_unread and not self.is_pending(made) else None
            if doubt and self._verify is not False:
                self.due[record.prefix] = record, why
        else:
            doubt = "check"
        return "unchecked" if doubt and self._verify is False else doubt

    def set_inconclusive(self, record: WorkRecord, why: str) -> None:
        self.doubts[record.id], self.proof.inconclusive[record.id] = "unchecked", why

    def set_proven(self, record: WorkRecord) -> None:
        self.doubts.pop(record.id, None)
        self.proof.passed.add(record.id)
        if isinstance(record, ScoreRecord) and record.same_as:
            self.proof.passed.add(record.same_as[-records.ID_LENGTH :])
