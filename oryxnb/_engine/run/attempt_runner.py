"""Runs one piece of the user's code, and says what its record has to hold. It stops the run if that code is edited."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oryxnb._core.column_names import COST
from oryxnb._engine.capture.attempt import Attempt, Invocation
from oryxnb._engine.plan.estimate import costs
from oryxnb._engine.run.dispatch import Dispatcher
from oryxnb._engine.run.executors import Runner
from oryxnb._engine.run.spending_cap import Account
from oryxnb._engine.spec.billing import Billing, Reach
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway.log import Recording
from oryxnb._store.work import WorkRecord
from oryxnb._store.writer import Writer


@dataclass(frozen=True, eq=False)
class Runnable:
    """A target, or with a `billing` an evaluator of any kind, ready to be run.

    Attributes:
        runner: The job, or what runs it on the sweep's executor.
        reached: What an evaluator's attempts have reached in this run.
    """

    job: Invocation
    runner: Runner
    identity: Identity
    key: str
    account: Account
    billing: Billing | None = None
    reached: set[Reach] = field(default_factory=set)


class Made(NamedTuple):
    """An attempt, with the fields that every kind of record has; those are None if it must not be stored."""

    attempt: Attempt
    fields: dict[str, Any] | None


def account(
    name: str, declared: float | None, stored: Iterable[WorkRecord | None], billing: Billing | None = None
) -> Account:
    """`stored` is read only for work that is billed."""
    billed = billing is None or billing.billed
    return Account(
        name=name,
        declared=declared,
        dearest=max(costs(stored), default=None) if billed else None,
        billed=billed,
        is_judge=billing is not None,
        free_offline=billing is not None and not billing.declared,
    )


def _reach(attempt: Attempt, billing: Billing) -> Reach | None:
    """What an evaluator's attempt shows of its spending, if anything."""
    if attempt.requests or attempt.unread or attempt.held_back:
        return "model"
    trusted = billing.self_contained or billing.declared is False
    if not trusted and (attempt.connected or attempt.sent.get(COST) or (attempt.models and not attempt.shared)):
        return "network"
    if attempt.cut == "approval" or (attempt.shared and not trusted):
        return "unsure"
    return None if attempt.failure or attempt.cut else "nothing"


class Attempts:
    """Every call of a run goes through `make`."""

    def __init__(self, state: SweepState, dispatcher: Dispatcher, writer: Writer) -> None:
        self._state, self._spec, self._dispatcher, self._writer = state, state.spec, dispatcher, writer
        self._edited: set[Identity] = set()

    async def make(self, code: Runnable, argument: Any, recording: Recording) -> Made | None:
        """Run some code, with its retries. None if the run stopped first."""
        identity = code.identity
        # Work that may send nothing takes no room under the limit.
        account = Account(name="", declared=None, dearest=None, billed=False) if recording.free else code.account
        attempt = await self._dispatcher.call(
            lambda: code.runner(argument, self._spec.timeout, recording),
            account,
            lambda: self._ready(identity) and not ((account.billed or recording.free) and self._dispatcher.stopped),
            recording,
        )
        if attempt is None:
            return None
        if code.billing and (reach := _reach(attempt, code.billing)):
            code.reached.add(reach)
        if attempt.cut == "limit":
            so_far = sum(request.cost or request.set_aside or 0.0 for request in attempt.requests)
            self._state.cut_short.setdefault(identity, []).append(so_far + (recording.budget.refused or 0.0))
        if attempt.cut:
            return Made(attempt, None) if self._holds(identity) else None
        if attempt.failure and attempt.failure.kind == "interrupt":
            self._dispatcher.stop("interrupted", "The run was interrupted.")
            return None
        fields: dict[str, Any] = {"duration": attempt.duration, "metrics": attempt.metrics, "retried": attempt.retried}
        if failure := attempt.failure:
            fields |= {"error": failure.message, "frames": failure.frames}
            fields |= {"raised": failure.raised, "providers": failure.providers}
        fields |= {"files": attempt.files, "libraries": identity.code.libraries}
        return Made(attempt, fields if self._holds(identity) else None)

    def _holds(self, identity: Identity) -> bool:
        """Whether the code is still what its key says. If not, a call that overlapped the edit has no true key."""
        if identity not in self._edited and (name := identity.edited()):
            self._edited.add(identity)
            self._dispatcher.stop(
                "stopped", f"{name} changed during the run. Calls that overlapped the change were dropped."
            )
        return identity not in self._edited

    def _ready(self, identity: Identity) -> bool:
        if self._writer.error:
            self._dispatcher.stop("store", str(self._writer.error))
        return self._holds(identity)
