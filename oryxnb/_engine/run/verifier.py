"""Runs the target on its stored calls, with every request answered from the record, to see which would differ."""

import asyncio
import json
from collections import deque
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Literal

from oryxnb._engine.capture import tracing
from oryxnb._engine.capture.attempt import Attempt, Job
from oryxnb._engine.files.opens import Opens
from oryxnb._engine.plan.rows import Row
from oryxnb._engine.plan.sweep_state import SweepState
from oryxnb._engine.requests.budget import Budget
from oryxnb._engine.requests.log import Recording, by_fingerprint
from oryxnb._engine.run.executors import placed
from oryxnb._engine.run.progress import ArmProgress, Progress
from oryxnb._fingerprint import credentials
from oryxnb._fingerprint.secrets import redact, redact_known
from oryxnb._store import records, requests
from oryxnb._store.disk import Reader
from oryxnb._store.requests import Request
from oryxnb._store.work import CallRecord

_BEFORE, _AFTER = 30, 60


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What came of one stored call. `part` is what changed, as a bill names it."""

    outcome: Literal["same", "changed", "unverifiable"]
    reason: str = ""
    part: str = ""


def _unverifiable(reason: str) -> Finding:
    return Finding(outcome="unverifiable", reason=reason)


class Verifier:
    """It writes nothing to the store. `stop` and `progress` work from any thread.

    Attributes:
        found: For each call that has been looked at, in the order of the rows once `execute` has ended.
    """

    def __init__(self, state: SweepState) -> None:
        self.state, spec = state, state.spec
        self.found: dict[Row, Finding] = {}
        self._rows = [row for row in state.rows if row.settled and row.call and not row.call.given]
        self._queue, self._stopping, self._start = deque(self._rows), False, monotonic()
        jobs = [Job(arm.target.function, arm.target.params, scores=False) for arm in state.arms]
        self._runners = [placed(job, spec.name, spec) for job in jobs]
        self._budget = Budget(approved=False)
        self._arms = [ArmProgress(name=arm.name) for arm in state.arms]
        for row in self._rows:
            self._arms[row.arm].total += 1

    @property
    def stale(self) -> dict[str, str]:
        """What has changed in each call that has, by the id of its record."""
        return {row.call.id: found.part for row, found in self.found.items() if row.call and found.part}

    def stop(self) -> None:
        """Look at no more calls. Those that are left count as unverifiable."""
        self._stopping = True

    def progress(self) -> Progress:
        return Progress(
            arms=tuple(replace(arm) for arm in self._arms),
            elapsed=monotonic() - self._start,
            in_flight=len(self._rows) - len(self._queue) - len(self.found),
            spent=0.0,
            unpriced=0,
            waiting=0,
            slowed_to=None,
            stopping=self._stopping,
            last_error=None,
        )

    async def execute(self) -> None:
        with records.reading(self.state.spec.store) as reader, tracing.instrumented(self._budget):
            await asyncio.gather(*(self._work(reader) for _ in range(self.state.spec.concurrency)))
        left = _unverifiable("the check was stopped first")
        self.found = {row: self.found.get(row, left) for row in self._rows}

    async def _work(self, reader: Reader) -> None:
        while self._queue and not self._stopping:
            row = self._queue.popleft()
            self.found[row] = await self._verify(reader, row)
            self._arms[row.arm].done += 1
            await asyncio.sleep(0)  # A replay never waits, and Stop must be heard.

    async def _verify(self, reader: Reader, row: Row) -> Finding:
        spec, call = self.state.spec, row.call
        assert call is not None
        body = records.read_one(reader, call.transcript) if call.requests else None
        stored = [each for each in requests.entries(body) if not each.request.earlier]
        if body is None or not stored:
            return _unverifiable("no model request of it is recorded")
        if body.get("partial"):
            return _unverifiable("some of its model requests could not be recorded")
        replies = by_fingerprint((each.read_reply(reader) for each in stored), lambda request: request)
        answered = [request for own in replies.values() for request in own]
        if any(each.request.fingerprint not in replies for each in stored):
            return _unverifiable("one of its requests got no reply")
        for request in answered:
            # One with a credential blanked can be restored only once the call has sent that credential again.
            if not ((request.seal and request.hidden) or request.original_reply()):
                return _unverifiable(request.unfit or "a recorded reply is no longer whole")
        recording = Recording(budget=self._budget, replies=replies, may_ask=False)
        attempt = await self._runners[row.arm](spec.cases[row.case].inputs, Opens(spec.root), spec.timeout, recording)
        if attempt.shared or (attempt.cut and not attempt.held_back):
            return _unverifiable("a shared worker wanted to ask a model while it ran")
        if attempt.held_back is None:
            return _by_outcome(call, attempt)
        if not attempt.held_back.fingerprint:
            return _unverifiable(attempt.held_back.unfit)
        if any(request.original_reply() is None for request in replies.get(attempt.held_back.fingerprint, ())):
            return _unverifiable("a recorded reply holds a credential that is not at hand")
        recorded = [each.read_whole(reader) for each in stored if not each.request.error]
        return Finding(outcome="changed", part="what it sends", reason=_other_request(recorded, attempt))


def _by_outcome(call: CallRecord, attempt: Attempt) -> Finding:
    if attempt.failure and (attempt.failure.providers or attempt.failure.kind == "interrupt"):
        return _unverifiable(f"it could not be run ({attempt.failure.message})")
    if attempt.failure and attempt.failure.message != call.error:
        return Finding(outcome="changed", part="its output", reason=f"it raises {attempt.failure.message}")
    if call.error and not attempt.failure:
        return Finding(outcome="changed", part="its output", reason=f"it returns, where it raised {call.error}")
    was, now = _comparable(call.output), redact_known(_comparable(attempt.value))
    if was == now:
        return Finding(outcome="same")
    return Finding(outcome="changed", part="its output", reason=f"its output differs: {_quoted(was, now)}")


def _comparable(stored: Any) -> str:
    def in_order(holder: dict[str, Any]) -> dict[str, Any]:
        # A set's order differs from one process to the next.
        return holder | {"v": sorted(holder["v"], key=repr)} if holder.get("$") in ("set", "frozenset") else holder

    return json.dumps(json.loads(json.dumps(stored), object_hook=in_order), sort_keys=True)


def _other_request(recorded: list[Request], attempt: Attempt) -> str:
    """How the request that was held back differs from the likest of those that were not asked for."""
    new, left = attempt.held_back, list(recorded)
    assert new is not None
    for served in attempt.requests:
        left.remove(next(each for each in left if each.fingerprint == served.fingerprint))
    if not left:
        return f"it sends a further request, to {new.model or new.host}"
    texts = {name: credentials.blanked(text, new.credentials) for name, text in new.body.items()}
    old = max(left, key=lambda each: sum(_fork(texts.get(n, ""), t) for n, t in each.body.items()))
    which = f"request {recorded.index(old) + 1}"
    if (old.host, old.path) != (new.host, new.path):
        return f"{which} goes to {new.host}{new.path}, and went to {old.host}{old.path}"
    for name in {**old.body, **texts}:
        if old.body.get(name) != texts.get(name):
            return f"{which} differs in {name}: {_quoted(old.body.get(name, ''), texts.get(name, ''))}"
    return f"{which} differs in a header or a key"


def _fork(one: str, other: str) -> int:
    """The length of what two texts begin with alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _quoted(was: str, now: str) -> str:
    """Two JSON texts around the first place where they part."""
    # Accents and other scripts are read as they are, not as escapes.
    was, now = (redact(json.dumps(json.loads(text), ensure_ascii=False)) if text else "" for text in (was, now))
    fork = _fork(was, now)

    def around(text: str) -> str:
        start, end = max(0, fork - _BEFORE), fork + _AFTER
        return "…" * (start > 0) + text[start:end] + "…" * (end < len(text)) or "nothing"

    return f"was {around(was)}, is now {around(now)}"
