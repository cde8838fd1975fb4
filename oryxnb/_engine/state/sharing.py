"""An evaluator that would see the same things again is not asked again: across arms, repeats and edits.

Every row still has a score record of its own. One that was not asked for is a copy, and the store keeps a pointer
from what an evaluator saw to the record of what it said.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from oryxnb._engine.state.keyed import ArmState, Scorer
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.stored import Redo, Stored, best
from oryxnb._fingerprint import fingerprint
from oryxnb._store import keys, records
from oryxnb._store.work import CallRecord, ScoreRecord

# No two calls agree in these.
_NEVER_EQUAL = frozenset({"duration", "span_tree"})


class OutputHasher:
    """Digests outputs. One that holds a user's class is that class's code too, since a judge may call its methods."""

    def __init__(self, arms: Sequence[ArmState], root: Path, ignore: Collection[str]) -> None:
        self._classes = [arm.identity.code.classes for arm in arms]
        self._code_of = cache(lambda kind: fingerprint(kind, params={}, ignore=ignore, root=root).digest)

    def digest(self, arm: int | None, value: Any, *more: str) -> str:
        """`value` is in its stored form."""
        text, code = records.to_json(value), []
        if arm is not None and '"$"' in text:
            code = sorted(self._code_of(kind) for kind in self._classes[arm] if kind.__name__ in text)
        return keys.text_digest(text, *code, *more)


class Sharing:
    """Finds the score that an evaluator has already given to what it would see on a row."""

    def __init__(
        self, arms: Sequence[ArmState], scorers: Mapping[str, Scorer], outputs: OutputHasher, redo: Redo | None
    ) -> None:
        self._arms, self._scorers, self._outputs, self._redo = arms, scorers, outputs, redo
        self._known: dict[str, ScoreRecord] = {}
        self._has_pointers: dict[str, bool] = {}
        # The first store format kept no pointers, and its notes have no "why".
        self._without_pointers = [arm.note["key"] for arm in arms if arm.note and "why" not in arm.note]
        self._adopted: dict[str, ScoreRecord] | None = None

    def pointer(self, row: Row, place: int) -> str | None:
        """The key for what an evaluator sees of a row, or None if it has to be asked afresh."""
        assert row.call is not None
        use = row.uses[place]
        return self._pointer(self._scorers[use.scorer], row.arm, row.call, use.context)

    def _pointer(self, scorer: Scorer, arm: int | None, call: CallRecord, context: str) -> str | None:
        if keys.PROBE_MARK in context or not _NEVER_EQUAL.isdisjoint(scorer.reads):
            return None
        seen = [call.output, list(call.hidden), call.attributes if "attributes" in scorer.reads else None]
        if "tools" in scorer.reads and call.tools:
            seen.append(call.tools)
        if "metrics" in scorer.reads:
            seen.append(sorted(call.metrics.items()))
        # Always with the inputs: one judgement shared by different cases would make them less than independent.
        inputs, _, _ = keys.slot_of(call.key)
        return keys.under(keys.SEEN, scorer.key, self._outputs.digest(arm, seen, inputs, context))

    def remember(self, pointer: str, record: ScoreRecord) -> tuple[str, bytes]:
        """Note a fresh score, and return the pointer to store with it."""
        self._known[pointer] = record
        return _packed(pointer, record)

    def find(self, stored: Stored, pointer: str, scorer: str, *, latest: bool = False) -> ScoreRecord | None:
        """A score that still holds. With `latest`, also one that another run has stored since this one began."""
        record = self._known.get(pointer)
        if record is not None and not record.files:
            return record
        if scorer not in self._has_pointers:
            self._has_pointers[scorer] = bool(stored.reader.count(keys.under(keys.SEEN, scorer)))
        if record is None and (latest or self._has_pointers[scorer]):
            record = _pointed_to(stored, pointer)
        record = record or self._adopt(stored).get(pointer)
        if record is None or (self._redo and record.id < self._redo.before):
            return None
        if any(record.id in arm.retired for arm in self._arms):
            return None
        return best(stored.holding([record], ())[0])

    def missing_pointers(self, stored: Stored) -> list[tuple[str, bytes]]:
        """The pointers to store, once, for scores that were made before there were any."""
        return [_packed(pointer, record) for pointer, record in self._adopt(stored).items()]

    def _adopt(self, stored: Stored) -> dict[str, ScoreRecord]:
        if self._adopted is None:
            self._adopted = dict(found for arm in self._without_pointers for found in self._scores_of(stored, arm))
        return self._adopted

    def _scores_of(self, stored: Stored, arm: str) -> Iterator[tuple[str, ScoreRecord]]:
        calls = {call.id: call for call in CallRecord.unpack(stored.reader.scan(keys.under(keys.CALL, arm)))}
        retired = stored.retired(arm)
        for scorer in self._scorers.values():
            for record in ScoreRecord.unpack(stored.reader.scan(keys.under(keys.SCORE, arm, f"{scorer.key}/"))):
                *_, call_id, context, _ = record.key.split("/")
                sound = record.error is None and call_id in calls and record.id not in retired
                if sound and "tools" in scorer.reads and calls[call_id].tools:
                    continue  # It was made on the output alone.
                if sound and (pointer := self._pointer(scorer, None, calls[call_id], context)):
                    yield pointer, record


def _packed(pointer: str, record: ScoreRecord) -> tuple[str, bytes]:
    return records.pack(pointer, {"score": record.key})


def _pointed_to(stored: Stored, pointer: str) -> ScoreRecord | None:
    """None also where the score has been pruned."""
    body = records.read_one(stored.reader, pointer)
    return best(ScoreRecord.unpack(stored.reader.scan(body["score"]))) if body else None


def copied(record: ScoreRecord, key: str) -> ScoreRecord:
    """The same score for another row, which took no time and cost nothing."""
    return ScoreRecord(
        key=key,
        same_as=record.key,
        results=record.results,
        named=record.named,
        unmeasured=record.unmeasured,
        served=record.served,
        libraries=record.libraries,
        files=record.files,
        held=record.held,
    )
