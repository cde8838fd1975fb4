"""A sweep's arms and evaluators, each with the key that its work is stored under."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from oryxnb._engine.spec.billing import Billing, Billings
from oryxnb._engine.spec.scorers import Slot
from oryxnb._engine.spec.spec import Spec, Target
from oryxnb._engine.state.claims import Claims
from oryxnb._engine.state.identity import Identity, arm_identity, evaluator_identity, slot_identity
from oryxnb._engine.state.rows import CaseEvaluator
from oryxnb._fingerprint import context_fields


@dataclass(kw_only=True, eq=False)
class ArmState:
    """An arm's key, and what was found under it.

    Attributes:
        numbers: Each case's number among those with equal inputs.
        retired: Ids of records that a reset, a rescore or a check has set aside; `retiring` are those not yet on disk.
        stale: For calls whose record no longer holds, what has changed.
        newest: The id of each call's newest record when it was read, by prefix, whether or not that holds.
        has_calls: Whether any call has one now.
        note: What the store remembers of the last version of this arm that ran.
    """

    target: Target
    identity: Identity
    key: str
    numbers: list[int] = field(default_factory=list)
    retired: set[str] = field(default_factory=set)
    retiring: list[str] = field(default_factory=list)
    stale: dict[str, str] = field(default_factory=dict)
    newest: dict[str, str] = field(default_factory=dict)
    has_calls: bool = False
    note: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        return self.target.arm.name


@dataclass(kw_only=True, eq=False)
class Scorer:
    """An evaluator's key, and what it reads.

    Attributes:
        stale: What has changed since it gave one of its stored scores.
    """

    slot: Slot
    identity: Identity
    key: str
    reads: frozenset[str]
    billing: Billing
    stale: str | None = None

    @property
    def billed(self) -> bool:
        return self.billing.billed


def arm_states(spec: Spec, claims: Claims) -> list[ArmState]:
    identities = [arm_identity(spec, target) for target in spec.targets]
    keyed = zip(spec.targets, identities, claims.for_arms(identities), strict=True)
    return [ArmState(target=target, identity=identity, key=key) for target, identity, key in keyed]


def reporters(spec: Spec, claims: Claims) -> list[Identity]:
    """The report evaluators, each with the key that its analyses are stored under."""
    identities = [evaluator_identity(spec, evaluator) for evaluator in spec.report_evaluators]
    for identity in identities:
        identity.key = claims.for_reporter(identity)
    return identities


def scorers_and_uses(
    spec: Spec, claims: Claims, billings: Billings, digest: Callable[[int, str], str]
) -> tuple[dict[str, Scorer], list[tuple[CaseEvaluator, ...]]]:
    """The distinct evaluators by key, and each case's uses of them. `digest` is of one part of a case."""
    scorers: dict[str, Scorer] = {}
    identities: dict[int, Identity] = {}

    @cache
    def keyed(slots: tuple[Slot, ...]) -> list[tuple[Slot, str, list[str]]]:
        for slot in slots:
            if id(slot.evaluator) not in identities:
                identities[id(slot.evaluator)] = slot_identity(spec, slot)
        own, found = [identities[id(slot.evaluator)] for slot in slots], []
        for slot, identity, key in zip(slots, own, claims.for_scorers(own), strict=True):
            if key not in scorers:
                reads, billing = context_fields(slot.subject), slot.billing(billings, key, identity.code)
                scorers[key] = Scorer(slot=slot, identity=identity, key=key, reads=reads, billing=billing)
            found.append((slot, key, sorted(scorers[key].reads & {"name", "expected_output", "metadata"})))
        return found

    uses = [
        tuple(
            CaseEvaluator(slot.name, slot.gates, key, ".".join([digest(case, part)[:16] for part in parts]))
            for slot, key, parts in keyed(slots)
        )
        for case, slots in enumerate(spec.slots)
    ]
    return scorers, uses
