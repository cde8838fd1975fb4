"""Gives each call of a run the replies that it may replay, and stores the requests that it made."""

from functools import cache
from typing import Any

from oryxnb._engine.capture.attempt import Attempt
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.plan.billing import Billing
from oryxnb._engine.plan.estimate import SHARED_WORKER
from oryxnb._engine.plan.replay import Asker, Replays
from oryxnb._engine.plan.rows import Row
from oryxnb._engine.plan.sweep_state import SweepState
from oryxnb._engine.requests.budget import Budget
from oryxnb._engine.requests.log import Recording
from oryxnb._engine.run.open_store import OpenStore
from oryxnb._store.requests import Packer
from oryxnb._store.work import WorkRecord


class KeptRequests:
    """The requests of one run.

    Attributes:
        notes: What went wrong in recording, each sentence once.
    """

    def __init__(self, state: SweepState, store: OpenStore, budget: Budget, approval: Approval) -> None:
        self.notes: dict[str, None] = {}
        self._spec, self._writer, self._budget, self._approval = state.spec, store.writer, budget, approval
        self._replays, self._packer = Replays(state, store.reader), Packer()
        self._marked: set[Asker] = set()
        self._open: dict[Recording, tuple[Asker | None, Row]] = {}
        self.asker = cache(self._replays.asker)
        if markers := self._replays.set_aside():
            store.writer.put(markers)

    def recording(self, asker: Asker | None, row: Row, billing: Billing | None, failed: WorkRecord | None) -> Recording:
        """How to treat the requests of a target's call, or with a `billing` of an evaluator's.

        Args:
            failed: The record of its last try. If that failed on its own account, the same replies would fail again.
        """
        recording = Recording(budget=self._budget, keep_text=self._spec.record, resumes=self._spec.replay)
        if billing and not billing.billed:
            vouched = billing.declared is False
            recording.may_ask = self._approval.unlisted or (self._approval.billed and vouched)
            recording.may_connect = recording.may_ask or vouched or billing.self_contained
        recording.self_contained = bool(billing and billing.self_contained)
        if asker:
            recording.replies = self._replays.replies(asker, row, failed.id if failed and failed.own_error else "")
        self._open[recording] = asker, row
        return recording

    def keep(self, recording: Recording, attempt: Attempt | None) -> dict[str, Any]:
        """Store a call's requests, even if it was cut short. Returns the fields by which its record tells of them."""
        key = self._store(recording, self._packer, partial=attempt is None or attempt.partial)
        if attempt is None or not (key or attempt.models or attempt.notes):
            return {}
        self.notes |= dict.fromkeys(attempt.notes)
        last = [request for request in recording.requests if not request.earlier]
        return {
            "transcript": key,
            "requests": len(recording.requests),
            "models": attempt.models,
            "unread": sorted({*attempt.unread, *[SHARED_WORKER] * attempt.shared}),
            "truncated": any(request.truncated for request in last),
            "refused": any(request.refused for request in last),
        }

    def abandon(self) -> None:
        """Store what the calls in flight have been answered, and let them send no more. Any thread may call this."""
        for recording in list(self._open):
            if log := recording.live:
                log.barred = True
                recording.add(log.finished())
            self._store(recording, Packer(), partial=True)

    def _store(self, recording: Recording, packer: Packer, *, partial: bool) -> str:
        place = self._open.pop(recording, None)
        if place is None or not recording.requests:
            return ""
        asker, row = place
        key = self._replays.new_key(asker, row)
        items = packer.packed(key, recording.requests, partial=partial)
        if asker and asker not in self._marked and any(request.seal for request in recording.requests):
            self._marked.add(asker)
            items.append(self._replays.marker(asker))
        self._writer.put(items)
        return key
