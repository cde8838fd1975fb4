"""Gives each call of a run the replies that it may replay, and stores the requests that it made."""

from collections import Counter, defaultdict
from functools import cache
from typing import Any

from oryxnb._engine.capture.attempt import Attempt
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.plan.estimate import SHARED_WORKER
from oryxnb._engine.run.attempt_runner import Runnable
from oryxnb._engine.run.open_store import OpenStore
from oryxnb._engine.state.replay import Asker, Offer, Replays, ignored_headers
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway.budget import Budget
from oryxnb._gateway.exchange import snapshots
from oryxnb._gateway.log import Recording
from oryxnb._gateway.transcripts import step_of
from oryxnb._store.requests import Packer, Request


def _is_blank(request: Request) -> bool:
    reply = step_of(request, "").reply
    return reply is not None and not (reply.text.strip() or reply.images or reply.tool_calls)


class KeptRequests:
    """The requests of one run.

    Attributes:
        notes: What went wrong in recording, each sentence once.
        served: For each model, how many of the replies that were sent for came from each snapshot.
    """

    def __init__(self, state: SweepState, store: OpenStore, budget: Budget, approval: Approval) -> None:
        self.notes: dict[str, None] = {}
        self.served = defaultdict[str, Counter[str]](Counter)
        self._reads_time, self._ignore = state.reads_time, ignored_headers(state.spec)
        self._spec, self._writer, self._budget, self._approval = state.spec, store.writer, budget, approval
        self.replays, self._packer = Replays(state, store.reader), Packer()
        self._marked: set[Asker] = set()
        self._open: dict[Recording, tuple[Asker | None, Row]] = {}
        self.asker = cache(self.replays.asker)
        if markers := self.replays.first_markers():
            store.writer.put(markers)

    def recording(self, code: Runnable, asker: Asker | None, row: Row, offer: Offer, *, free: bool) -> Recording:
        """How to treat the requests of some code. If it is run for `free`, it may send none."""
        spec, billing = self._spec, code.billing
        recording = Recording(budget=self._budget, keep_text=spec.record, resumes=spec.replay, replies=offer.replies)
        recording.ignore, recording.free, recording.may_ask = self._ignore, free, not free
        recording.paced = code.identity.code.keeps_time or (self._reads_time and billing is None)
        if billing and not billing.billed:
            vouched = billing.declared is False
            recording.may_ask = self._approval.unlisted or (self._approval.billed and vouched)
            recording.may_connect = recording.may_ask or vouched or billing.self_contained
        recording.self_contained = bool(billing and billing.self_contained)
        self._open[recording] = asker, row
        return recording

    def forget(self, recording: Recording) -> None:
        """Store nothing of a call whose requests are all in the store already."""
        self._open.pop(recording, None)

    def keep(self, recording: Recording, attempt: Attempt | None) -> dict[str, Any]:
        """Store a call's requests, even if it was cut short. Returns the fields by which its record tells of them."""
        key = self._store(recording, self._packer, partial=attempt is None or attempt.partial)
        if attempt is None or not (key or attempt.models or attempt.notes):
            return {}
        self.notes |= dict.fromkeys(attempt.notes)
        last = [request for request in recording.requests if not request.earlier]
        replayed = [request for request in last if request.replayed]
        return {
            "served": snapshots(last),
            "replayed": len(replayed),
            "saved": sum(request.cost or 0.0 for request in replayed) if recording.replies else None,
            "transcript": key,
            "requests": len(recording.requests),
            "models": attempt.models,
            "unread": sorted({*attempt.unread, *[SHARED_WORKER] * attempt.shared}),
            "truncated": any(request.truncated for request in last),
            "refused": any(request.refused for request in last),
            "blank_reply": attempt.failure is not None and bool(last) and _is_blank(last[-1]),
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
        for request in recording.requests:
            for model, served in ({} if request.replayed else snapshots([request])).items():
                self.served[model].update(served)
        key = self.replays.new_key(asker, row)
        items = packer.packed(key, recording.requests, partial=partial)
        if asker and asker not in self._marked and any(request.seal for request in recording.requests):
            self._marked.add(asker)
            items.append(self.replays.marker(asker))
        self._writer.put(items)
        return key
