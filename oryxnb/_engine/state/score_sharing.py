"""Reuses a score when an evaluator would see the same values again, across arms, repeats and edits.

Every row still has its own score record, which may be a copy. To find the original, the store keeps a *pointer*: a
record whose key digests what the evaluator saw, and whose body is the key of the score.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from oryxnb._engine.state.key_states import ArmState, EvaluatorState
from oryxnb._engine.state.record_loader import RecordLoader, Redo, best_attempt
from oryxnb._engine.state.rows import Row
from oryxnb._fingerprint import fingerprint
from oryxnb._store import keys, records
from oryxnb._store.work import CallRecord, ScoreRecord

# Context fields that differ between any two calls.
_NEVER_EQUAL = frozenset({"duration", "span_tree"})


class OutputHasher:
    """Digests outputs, with the code of any user's class in them, since a judge may call its methods."""

    def __init__(self, arms: Sequence[ArmState], root: Path, ignore: Collection[str]) -> None:
        self._classes = [arm.identity.code.classes for arm in arms]
        self._code_of = cache(lambda kind: fingerprint(kind, params={}, ignore=ignore, root=root).digest)

    def digest(self, arm: int | None, value: Any, *extra_parts: str) -> str:
        """Digest `value`, which must be in its stored form."""
        text, code = records.to_json(value), []
        if arm is not None and '"$"' in text:
            code = sorted(self._code_of(kind) for kind in self._classes[arm] if kind.__name__ in text)
        return keys.text_digest(text, *code, *extra_parts)


class Sharing:
    """Finds a score that an evaluator has already given for the same values that it would see on a row."""

    def __init__(
        self,
        arms: Sequence[ArmState],
        evaluators: Mapping[str, EvaluatorState],
        outputs: OutputHasher,
        redo: Redo | None,
    ) -> None:
        self._arms, self._evaluators, self._outputs, self._redo = arms, evaluators, outputs, redo
        self._by_pointer: dict[str, ScoreRecord] = {}
        self._has_pointers: dict[str, bool] = {}
        # The first store format kept no pointers, and its notes have no "why".
        self._legacy_arm_keys = [arm.note["key"] for arm in arms if arm.note and "why" not in arm.note]
        self._legacy_scores: dict[str, ScoreRecord] | None = None

    def pointer(self, row: Row, position: int) -> str | None:
        """Return the pointer key for what an evaluator sees of a row, or None if its score cannot be shared."""
        assert row.call is not None
        evaluator = row.evaluators[position]
        return self._pointer(self._evaluators[evaluator.evaluator_key], row.arm, row.call, evaluator.context)

    def _pointer(self, evaluator: EvaluatorState, arm: int | None, call: CallRecord, context: str) -> str | None:
        if keys.PROBE_MARK in context or not _NEVER_EQUAL.isdisjoint(evaluator.reads):
            return None
        seen = [call.output, list(call.hidden), call.attributes if "attributes" in evaluator.reads else None]
        if "tools" in evaluator.reads:
            if call.tool_source in ("", "unknown"):  # What the evaluator is shown then is not in the record.
                return None
            seen.append(call.tools)
        if "metrics" in evaluator.reads:
            seen.append(sorted(call.metrics.items()))
        # Always include the inputs: cases that shared one judgement would not be independent.
        digest = self._outputs.digest(arm, seen, keys.inputs_of(call.key), context)
        return keys.under(keys.SEEN, evaluator.key, digest)

    def remember(self, pointer: str, record: ScoreRecord) -> tuple[str, bytes]:
        """Remember a new score, and return the pointer record to store with it."""
        self._by_pointer[pointer] = record
        return _pack_pointer(pointer, record)

    def find(
        self, loader: RecordLoader, pointer: str, evaluator_key: str, *, latest: bool = False
    ) -> ScoreRecord | None:
        """Return the score for a pointer, if it is still valid.

        With `latest`, also look for a score that another run has stored since this run began.
        """
        record = self._by_pointer.get(pointer)
        if record is not None and not record.files:
            return record
        if evaluator_key not in self._has_pointers:
            self._has_pointers[evaluator_key] = bool(loader.reader.count(keys.under(keys.SEEN, evaluator_key)))
        if record is None and (latest or self._has_pointers[evaluator_key]):
            record = _follow_pointer(loader, pointer)
        record = record or self._load_legacy_scores(loader).get(pointer)
        if record is None or (self._redo and record.id < self._redo.before):
            return None
        if any(record.id in arm.invalidated for arm in self._arms):
            return None
        return best_attempt(loader.filter_valid([record], ())[0])

    def missing_pointers(self, loader: RecordLoader) -> list[tuple[str, bytes]]:
        """Return the pointer records to store, once, for scores from before pointers existed."""
        return [_pack_pointer(pointer, record) for pointer, record in self._load_legacy_scores(loader).items()]

    def _load_legacy_scores(self, loader: RecordLoader) -> dict[str, ScoreRecord]:
        if self._legacy_scores is None:
            self._legacy_scores = dict(
                item for arm in self._legacy_arm_keys for item in self._legacy_scores_of(loader, arm)
            )
        return self._legacy_scores

    def _legacy_scores_of(self, loader: RecordLoader, arm: str) -> Iterator[tuple[str, ScoreRecord]]:
        calls = {call.id: call for call in CallRecord.unpack(loader.reader.scan(keys.under(keys.CALL, arm)))}
        retired = loader.invalidated_ids(arm)
        for evaluator in self._evaluators.values():
            for record in ScoreRecord.unpack(loader.reader.scan(keys.under(keys.SCORE, arm, f"{evaluator.key}/"))):
                *_, call_id, context, _ = record.key.split("/")
                if record.error is not None or call_id not in calls or record.id in retired:
                    continue
                if pointer := self._pointer(evaluator, None, calls[call_id], context):
                    yield pointer, record


def _pack_pointer(pointer: str, record: ScoreRecord) -> tuple[str, bytes]:
    return records.pack(pointer, {"score": record.key})


def _follow_pointer(loader: RecordLoader, pointer: str) -> ScoreRecord | None:
    """Return the score that a pointer refers to, or None if either is missing, as after pruning."""
    body = records.read_one(loader.reader, pointer)
    return best_attempt(ScoreRecord.unpack(loader.reader.scan(body["score"]))) if body else None


def fields_of_copy(record: ScoreRecord) -> dict[str, Any]:
    """Return the fields of a copy of a score for another row, which has no duration and no cost."""
    return {
        "same_as": record.key,
        "results": record.results,
        "named": record.named,
        "unmeasured": record.unmeasured,
        "served": record.served,
        "libraries": record.libraries,
        "files": record.files,
        "held": record.held,
    }
