"""A sweep's arms and evaluators, each with the key that its work is stored under."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from oryxnb._core.errors import StoreError
from oryxnb._engine.spec.billing import Billing, BillingRegistry, declared_cost
from oryxnb._engine.spec.evaluator_slots import EvaluatorSlot
from oryxnb._engine.spec.spec import Spec, Target
from oryxnb._engine.state.claims import Claims
from oryxnb._engine.state.identity import Identity, arm_identity, evaluator_identity, slot_identity
from oryxnb._engine.state.rows import CaseEvaluator
from oryxnb._fingerprint import context_fields
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.writer import write


@dataclass(kw_only=True, eq=False)
class KeyedCode:
    """An arm or an evaluator, with the key that its work is stored under. An arm has no `billing`."""

    name: str
    identity: Identity
    key: str
    billing: Billing | None = None


@dataclass(kw_only=True, eq=False)
class ArmState(KeyedCode):
    """An arm, and what the store has under its key.

    Attributes:
        numbers: Each case's number among the cases with equal inputs.
        invalidated: The ids of the records that a reset, a rescore or a check has invalidated.
        newly_invalidated: The invalidated ids that have yet to be stored.
        stale: By prefix, what has changed for each call whose record is no longer valid.
        newest: By prefix, the id of each call's newest record when the store was read, whether valid or not.
        has_calls: Whether any call has a record.
        note: The stored note on the last version of this arm that ran.
    """

    target: Target
    numbers: list[int] = field(default_factory=list)
    invalidated: set[str] = field(default_factory=set)
    newly_invalidated: list[str] = field(default_factory=list)
    stale: dict[str, str] = field(default_factory=dict)
    newest: dict[str, str] = field(default_factory=dict)
    has_calls: bool = False
    note: dict[str, Any] | None = None


@dataclass(kw_only=True, eq=False)
class KeyedEvaluator(KeyedCode):
    """An evaluator of any kind. `subject` is the object that the user passed."""

    subject: Any
    billing: Billing

    @property
    def billed(self) -> bool:
        return self.billing.billed

    @property
    def declared_cost(self) -> Any:
        return declared_cost(self.subject)


@dataclass(kw_only=True, eq=False)
class EvaluatorState(KeyedEvaluator):
    """An evaluator that scores one row at a time.

    Attributes:
        reads: The fields of the evaluator context that it reads.
        stale: What has changed since one of its stored scores was computed.
    """

    slot: EvaluatorSlot
    reads: frozenset[str]
    stale: str | None = None


def arm_states(spec: Spec, claims: Claims) -> list[ArmState]:
    identities = [arm_identity(spec, target) for target in spec.targets]
    keyed = zip(spec.targets, identities, claims.assign_keys("arm", identities), strict=True)
    return [
        ArmState(name=target.arm.name, target=target, identity=identity, key=key) for target, identity, key in keyed
    ]


def reporter_states(spec: Spec, claims: Claims, billings: BillingRegistry) -> Iterator[KeyedEvaluator]:
    for evaluator in spec.report_evaluators:
        name, identity = evaluator.get_serialization_name(), evaluator_identity(spec, evaluator)
        key = identity.key = claims.assign_key("reporter", identity)
        billing = billings.of(key, identity.code, evaluator, evaluator.evaluate)
        yield KeyedEvaluator(name=name, subject=evaluator, identity=identity, key=key, billing=billing)


def evaluator_states(
    spec: Spec, claims: Claims, billings: BillingRegistry, digest: Callable[[int, str], str]
) -> tuple[dict[str, EvaluatorState], list[tuple[CaseEvaluator, ...]]]:
    """Return the distinct evaluators by key, and the evaluators of each case.

    Args:
        digest: Returns the digest of one field of a case, given the case's index and the field's name.
    """
    evaluators: dict[str, EvaluatorState] = {}
    identities: dict[int, Identity] = {}

    @cache
    def assign_keys(slots: tuple[EvaluatorSlot, ...]) -> list[tuple[EvaluatorSlot, str, list[str]]]:
        """Return each evaluator with its key and the fields of a case that it reads."""
        for slot in slots:
            if id(slot.evaluator) not in identities:
                identities[id(slot.evaluator)] = slot_identity(spec, slot)
        slot_identities = [identities[id(slot.evaluator)] for slot in slots]
        slot_keys, entries = claims.assign_keys("scorer", slot_identities), []
        for slot, identity, key in zip(slots, slot_identities, slot_keys, strict=True):
            if key not in evaluators:
                reads, billing = context_fields(slot.subject), slot.billing(billings, key, identity.code)
                evaluators[key] = EvaluatorState(
                    name=slot.name,
                    subject=slot.subject,
                    slot=slot,
                    identity=identity,
                    key=key,
                    reads=reads,
                    billing=billing,
                )
            entries.append((slot, key, sorted(evaluators[key].reads & {"name", "expected_output", "metadata"})))
        return entries

    by_case = [
        tuple(
            CaseEvaluator(slot.name, slot.gates, key, ".".join([digest(case, part)[:16] for part in parts]))
            for slot, key, parts in assign_keys(slots)
        )
        for case, slots in enumerate(spec.slots)
    ]
    return evaluators, by_case


def _owner_key(spec: Spec, key: str) -> str:
    return keys.under(keys.OWNER, key, keys.digest(spec.name))


def owner_record(spec: Spec, key: str, name: str) -> tuple[str, bytes]:
    """Return the record that stores a sweep's name for the code with this key."""
    return records.pack(_owner_key(spec, key), {"sweep": spec.name, "arm": name})


def save_renames(reader: Reader, spec: Spec, arms: Sequence[ArmState]) -> None:
    """Record each rename as soon as it is seen: a rename makes no work due, and a later edit would hide it."""
    items = []
    for arm in arms:
        old_name = (records.read_one(reader, _owner_key(spec, arm.key)) or {}).get("arm", arm.name)
        if old_name != arm.name and reader.count(keys.under(keys.REPLAY, arm.key)):
            marker = keys.under(keys.REPLAY, arm.key, keys.digest("renamed", old_name, arm.name))
            body = {"name": arm.name, "was": old_name, "until": keys.new_id()}
            items += [records.pack(marker, body), owner_record(spec, arm.key, arm.name)]
    if items:
        with suppress(StoreError):  # The store may be read-only.
            write(spec.store, items)
