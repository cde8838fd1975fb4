"""Gives each call of a run the replies that it may replay, and stores the requests that it made."""

from functools import cache
from typing import Any

from oryxnb._engine.capture.attempt import Attempt
from oryxnb._engine.plan.replay import Asker, Replays
from oryxnb._engine.plan.rows import Row
from oryxnb._engine.plan.sweep_state import SweepState
from oryxnb._engine.requests.log import Recording
from oryxnb._engine.run.open_store import OpenStore
from oryxnb._store.requests import Packer


class KeptRequests:
    """The requests of one run.

    Attributes:
        notes: What went wrong in recording, each sentence once.
    """

    def __init__(self, state: SweepState, store: OpenStore) -> None:
        self.notes: dict[str, None] = {}
        self._spec, self._writer, self._prices = state.spec, store.writer, dict(state.spec.prices or {})
        self._replays, self._packer = Replays(state, store.reader), Packer()
        self._marked: set[Asker] = set()
        self.asker = cache(self._replays.asker)
        if markers := self._replays.set_aside():
            store.writer.put(markers)

    def recording(self, asker: Asker | None, row: Row, *, retry: bool = False) -> Recording:
        """How to treat a call's requests. The `retry` of one that failed with this same code asks afresh."""
        recording = Recording(keep_text=self._spec.record, prices=self._prices)
        if asker and not retry and self._replays.possible(asker):
            recording.replies = self._replays.replies(asker, row)
        return recording

    def keep(self, asker: Asker | None, row: Row, attempt: Attempt) -> dict[str, Any]:
        """Store a call's requests, and return the fields by which its own record tells of them."""
        if attempt.notes:
            self.notes |= dict.fromkeys(attempt.notes)
        if not attempt.requests:
            return {"models": attempt.models} if attempt.models else {}
        key = self._replays.new_key(asker, row)
        items = self._packer.packed(key, attempt.requests, partial=attempt.partial)
        if asker and asker not in self._marked and any(request.seal for request in attempt.requests):
            self._marked.add(asker)
            items.append(self._replays.marker(asker))
        self._writer.put(items)
        return {
            "transcript": key,
            "requests": len(attempt.requests),
            "models": attempt.models,
            "truncated": any(request.truncated and not request.earlier for request in attempt.requests),
        }
