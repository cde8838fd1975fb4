"""What the store holds for a sweep as it is now. Reading it runs no target and no evaluator."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from oryxnb._engine.identity import Identity, arm_identity, evaluator_identity, slot_identity
from oryxnb._engine.reads import Files
from oryxnb._engine.scorers import Slot
from oryxnb._engine.sheet import Row, Sheet, Use
from oryxnb._engine.spec import Spec, Target
from oryxnb._errors import SetupError
from oryxnb._facts import SequentialTest
from oryxnb._fingerprint import Values, context_fields
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.records import ID_LENGTH, Record

PROBE_MARK = "~"


@dataclass(frozen=True, kw_only=True)
class Redo:
    """A reset (`calls`) or a rescore: records from before the request no longer count."""

    calls: bool
    before: str = field(default_factory=keys.new_id)


@dataclass(kw_only=True, eq=False)
class ArmState:
    """An arm's key, and what was found under it.

    Attributes:
        retired: Ids of records that a reset or rescore has set aside; `retiring` are those not yet on disk.
        stale: For calls whose record rests on a file that has since changed, that file.
        note: What the store remembers of the last version of this arm that ran.
    """

    target: Target
    identity: Identity
    key: str
    retired: set[str] = field(default_factory=set)
    retiring: list[str] = field(default_factory=list)
    stale: dict[str, str] = field(default_factory=dict)
    stored_slots: set[str] = field(default_factory=set)
    note: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        return self.target.arm.name


@dataclass(kw_only=True, eq=False)
class Scorer:
    """An evaluator's key, and what it reads."""

    slot: Slot
    identity: Identity
    key: str
    reads: frozenset[str]
    billed: bool
    stale: str | None = None


def note_key(sweep: str, kind: str, name: str) -> str:
    return keys.under(keys.NOTE, keys.digest(sweep), keys.digest(kind, name))


class Ledger:
    """Every call of a sweep, with the records that still hold for it.

    Attributes:
        damaged: Prefixes of the keys whose records failed their check.
        scanned: How many keys were found under each prefix that was read.
        probed: The repeated judgements of a noise probe, by prefix.
        sequential: Set by whoever tests for an early stop. Once it has stopped, nothing more is due.
    """

    def __init__(self, spec: Spec, redo: Redo | None = None) -> None:
        self.spec, self.redo = spec, redo
        self.damaged: set[str] = set()
        self.scanned: dict[str, int] = {}
        self.probed: dict[str, Record] = {}
        self.sequential: SequentialTest | None = None
        self.scorers: dict[str, Scorer] = {}
        self._values = Values(spec.root)
        self._digest = cache(self._digest_of)
        self.arms = self._arm_states()
        self.inputs = [self._digest(case, "inputs") for case in range(len(spec.cases))]
        self._occurrences = self._number_equal_inputs()
        self._uses = self._case_uses()
        self.reporters = [evaluator_identity(spec, evaluator) for evaluator in spec.report_evaluators]
        self._by_arm: list[list[Row]] = []
        with records.reading(spec.store) as reader:
            files = Files(spec.root)
            for index, arm in enumerate(self.arms):
                self._by_arm.append(self._load(reader, files, index, arm))
            self.rows = [row for rows in self._by_arm for row in rows]
            names = dict.fromkeys(scorer.slot.name for scorer in self.scorers.values())
            self.scorer_notes = {n: records.read_one(reader, note_key(spec.name, "scorer", n)) for n in names}
            self.analyses = {
                record.key[:-ID_LENGTH]: record
                for arm in (self.arms if self.reporters else ())
                for record in records.read(reader, keys.under(keys.ANALYSIS, arm.key))
                if not (redo and record.id < redo.before)
            }

    @property
    def sheet(self) -> Sheet:
        return Sheet(arms=[arm.target.arm for arm in self.arms], cases=self.spec.cases, rows=self.rows)

    @property
    def stopped_early(self) -> bool:
        return self.sequential is not None and self.sequential.stopped

    @property
    def identities(self) -> list[Identity]:
        """Those of the arms, the evaluators and the report evaluators."""
        return [*(a.identity for a in self.arms), *(s.identity for s in self.scorers.values()), *self.reporters]

    def rows_of(self, arm: int) -> list[Row]:
        return self._by_arm[arm]

    def cases_digest(self) -> str:
        """Differs when any case's inputs, or anything that an evaluator reads of it, does."""
        each = zip(self.inputs, self._uses, strict=True)
        return keys.digest(sorted(inputs + "".join(use.context for use in uses) for inputs, uses in each))

    def slot(self, row: Row) -> str:
        return keys.slot(self.inputs[row.case], self._occurrences[row.case], row.rep)

    def call_prefix(self, row: Row) -> str:
        return keys.call(self.arms[row.arm].key, self.slot(row))

    def score_prefix(self, row: Row, place: int) -> str:
        assert row.call is not None
        use = row.uses[place]
        return keys.score(self.arms[row.arm].key, use.scorer, row.call.id, use.context)

    def look_again(self, reader: Reader, arm: ArmState, prefix: str) -> Record | None:
        """An answer that another run has stored under `prefix` since this ledger was read."""
        found = reader.scan(prefix)
        record = found and _choose(records.unpack(found), arm, Files(self.spec.root))[0]
        return record if record and not record.error else None

    def _digest_of(self, case: int, part: str) -> str:
        try:
            return self._values.digest(getattr(self.spec.cases[case], part))
        except SetupError as error:
            raise SetupError(f"Case {self.spec.cases[case].name!r}, {part}: {error}") from None

    def _arm_states(self) -> list[ArmState]:
        # Two arms that are alike are an A/A test, and need separate calls.
        alike, arms = Counter[str](), []
        for target in self.spec.targets:
            identity = arm_identity(self.spec, target)
            arms.append(ArmState(target=target, identity=identity, key=keys.digest(identity.key, alike[identity.key])))
            alike[identity.key] += 1
        return arms

    def _number_equal_inputs(self) -> list[int]:
        """Cases with equal inputs are separate calls, numbered in an order that reordering cannot change."""
        groups, numbers = defaultdict[str, list[int]](list), [0] * len(self.inputs)
        for case, inputs in enumerate(self.inputs):
            groups[inputs].append(case)
        for group in groups.values():
            if len(group) > 1:
                group.sort(key=lambda c: [self._digest(c, part) for part in ("expected_output", "metadata", "name")])
                for number, case in enumerate(group):
                    numbers[case] = number
        return numbers

    def _case_uses(self) -> list[tuple[Use, ...]]:
        identities: dict[int, Identity] = {}

        @cache
        def scorers(slots: tuple[Slot, ...]) -> list[tuple[Scorer, list[str]]]:
            alike, found = Counter[str](), []
            for slot in slots:
                if id(slot.evaluator) not in identities:
                    identities[id(slot.evaluator)] = slot_identity(self.spec, slot)
                identity = identities[id(slot.evaluator)]
                key = keys.digest(identity.key, alike[identity.key])
                alike[identity.key] += 1
                if key not in self.scorers:
                    reads = context_fields(slot.subject)
                    billed = slot.billed(identity.code.paid)
                    self.scorers[key] = Scorer(slot=slot, identity=identity, key=key, reads=reads, billed=billed)
                scorer = self.scorers[key]
                found.append((scorer, sorted(scorer.reads & {"name", "expected_output", "metadata"})))
            return found

        return [
            tuple(
                Use(slot.name, slot.gates, scorer.key, ".".join(self._digest(case, p)[:16] for p in parts))
                for slot, (scorer, parts) in zip(slots, scorers(slots), strict=True)
            )
            for case, slots in enumerate(self.spec.slots)
        ]

    def _grouped(self, reader: Reader, prefixes: Sequence[str]) -> dict[str, list[Record]]:
        groups: dict[str, list[Record]] = {}
        for prefix in prefixes:
            self.scanned[prefix] = len(found := reader.scan(prefix))
            for record in records.unpack(found, lambda key: self.damaged.add(key[:-ID_LENGTH])):
                groups.setdefault(record.key[:-ID_LENGTH], []).append(record)
        return groups

    def _load(self, reader: Reader, files: Files, index: int, arm: ArmState) -> list[Row]:
        for markers in self._grouped(reader, [keys.under(keys.RETIRED, arm.key)]).values():
            arm.retired.update(retired for marker in markers for retired in marker.body["ids"])
        arm.note = records.read_one(reader, note_key(self.spec.name, "arm", arm.name))
        calls = self._grouped(reader, [keys.under(keys.CALL, arm.key)])
        scores = self._grouped(reader, [keys.under(keys.SCORE, arm.key, f"{key}/") for key in self.scorers])
        arm.stored_slots = set(calls)
        for prefix, found in scores.items():
            if PROBE_MARK in prefix and (record := _choose(found, arm, files)[0]):
                self.probed[prefix] = record

        def choose(found: list[Record], redone: bool) -> tuple[Record | None, str | None]:
            if redone and self.redo:
                old = [r.id for r in found if r.id < self.redo.before and r.id not in arm.retired]
                arm.retired.update(old)
                arm.retiring += old
            return _choose(found, arm, files)

        reset, rows = self.redo is not None and self.redo.calls, []
        for case, uses in enumerate(self._uses):
            for rep in range(self.spec.repeats):
                row = Row(index, case, rep, uses, None, [None] * len(uses))
                rows.append(row)
                if (prefix := self.call_prefix(row)) not in calls:
                    continue
                row.call, changed = choose(calls[prefix], reset)
                if changed:
                    arm.stale[prefix] = changed
                for place, use in enumerate(uses if row.call else ()):
                    if scored := scores.get(self.score_prefix(row, place)):
                        row.scores[place], changed = choose(scored, not reset)
                        if changed:
                            self.scorers[use.scorer].stale = changed
        return rows


def _choose(found: list[Record], arm: ArmState, files: Files) -> tuple[Record | None, str | None]:
    """The newest answer that still holds, else the newest such error, else the file that has changed."""
    error = changed = None
    for record in reversed(found):
        body = record.body
        if arm.retired and record.id in arm.retired:
            continue
        if ("files" in body or "held" in body) and (file := files.changed(body)):
            changed = changed or file
        elif "error" not in body:
            return record, None
        else:
            error = error or record
    return error, None if error else changed
