"""Runs work on its recorded replies, and stores what that shows: that its record is current, or what has changed."""

from collections import Counter
from typing import Any, NamedTuple

from oryxnb._engine.capture.attempt import Attempt
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.run import differences
from oryxnb._engine.run.attempt_runner import Attempts, Made, Runnable
from oryxnb._engine.run.kept_requests import KeptRequests
from oryxnb._engine.run.open_store import OpenStore
from oryxnb._engine.state.freshness import original
from oryxnb._engine.state.replay import Asker, Offer
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway import charges
from oryxnb._gateway.budget import USUAL_OUTPUT
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.log import Recording
from oryxnb._store import keys, records, requests
from oryxnb._store.check_records import CheckRecord
from oryxnb._store.requests import Request
from oryxnb._store.work import CallRecord, WorkRecord

_FEW_TOKENS = 100


class Work(NamedTuple):
    """One call, score, judgement or analysis.

    Attributes:
        prefix: That of its records, and `before` the one in use: a failure, or an answer that is not proven.
        asker: Whose recorded replies it may be given.
    """

    code: Runnable
    row: Row
    prefix: str
    before: WorkRecord | None
    asker: Asker | None = None


class Checker:
    """Every piece of a run's work goes through `make`.

    Args:
        goes_live: Whether a check may go on to send a request that differs.

    Attributes:
        changed: Why each call had changed, and `rows_changed` the rows in which any work had.
        counts: How many calls and scores were "checked", had "changed", or were due and were "kept" or "held".
    """

    def __init__(
        self,
        state: SweepState,
        store: OpenStore,
        attempts: Attempts,
        kept: KeptRequests,
        approval: Approval,
        *,
        goes_live: bool,
    ) -> None:
        self._state, self._freshness, self._store = state, state.freshness, store
        self._attempts, self._kept, self._approval = attempts, kept, approval
        self._goes_live = goes_live and state.spec.replay
        self.changed: dict[Row, str] = {}
        self.rows_changed: set[Row] = set()
        self.counts = Counter[tuple[str, str]]()

    async def make(self, work: Work, argument: Any, *, may_ask: bool) -> Made | None:
        """Run some code, and keep its requests. None where it was not run, or `before` has proved current.

        Without `may_ask` it runs only as far as its recorded replies go, and only if that is approved.
        """
        doubt = self._freshness.doubt(work.before)
        checked = original(self._store.reader, work.before) if work.before and doubt else None
        free = not may_ask or (doubt == "check" and not self._goes_live)
        if free and not (self._approval.checks if checked else self._approval.replays):
            return None
        offer = self._offer(work, checked)
        if free and not (checked or offer.latest):  # Without all its requests on record, it could spend unseen.
            return None
        recording = self._kept.recording(work.code, work.asker, work.row, offer, free=free)
        made = await self._attempts.make(work.code, argument, recording)
        if made and checked:
            is_news = self._compare(work, checked, offer, made, recording)
        else:
            is_news = bool(made and self._note_due(work, offer, made, recording))
        if (checked or free) and not is_news and all(request.replayed for request in recording.requests):
            self._kept.forget(recording)
        told = self._kept.keep(recording, made.attempt if made and not made.attempt.cut else None)
        if made is None or made.fields is None:
            return made
        made.fields.update(told)
        if made.attempt.files:
            self._freshness.used_unread(work.code.identity, made.attempt.files)
        return made if is_news else None

    def _offer(self, work: Work, checked: WorkRecord | None) -> Offer:
        failed, finding = work.before if checked is None else None, self._freshness.findings.get(work.prefix)
        # The same replies would fail again, unless they are those that had served until something else changed.
        is_afresh = (
            failed and failed.own_error and not (finding and finding.stale and failed.replayed == failed.requests)
        )
        after, own = failed.id if failed and is_afresh else "", checked.transcript if checked else ""
        return self._kept.replays.offer(work.asker, work.row, after, own)

    def _note_due(self, work: Work, offer: Offer, made: Made, recording: Recording) -> bool:
        """Store what came of work that was due. Returns whether it has an answer to keep."""
        attempt, is_answer = made.attempt, made.fields is not None
        if is_answer and (due := self._freshness.due.get(work.prefix)):
            self._keep(work, stale=[due[0].id])
        if recording.free:
            self.counts["score" if work.code.billing else "call", "kept" if is_answer else "held"] += 1
        if recording.free and attempt.held_back:
            cost = _cost_left(differences.unused(offer.latest, attempt), attempt.held_back, recording)
            last = self._freshness.findings.get(work.prefix) or CheckRecord(id="", work="")
            self._keep(work, cost=cost, part=last.part, reason=last.reason, again=last.again)
        return is_answer

    def _compare(self, work: Work, checked: WorkRecord, offer: Offer, made: Made, recording: Recording) -> bool:
        """Store what an attempt shows of the record before it. Returns whether it has another answer to keep."""
        assert work.before is not None
        attempt, is_answer = made.attempt, made.fields is not None
        new = next((request for request in attempt.requests if not request.replayed), attempt.held_back)
        if not (is_answer or new):
            self._freshness.set_inconclusive(work.before, "a shared worker wanted to ask a model meanwhile")
            return False
        left = differences.unused(offer.latest, attempt)
        if left and attempt.cache_is_old and not new:
            why = f"it was answered from {attempt.cached}, which was filled before the run and has to be emptied"
            self._freshness.set_inconclusive(work.before, why)
            return False
        self.counts["score" if work.code.billing else "call", "checked"] += 1
        # A cache of the app's changes which call makes a request, and may spare a call all of them.
        is_cached = attempt.cached or getattr(checked, "cached", "") or not attempt.requests
        if new:
            cost = _cost_left(left, new, recording) if attempt.cut else None
            self.replace(work, "what it sends", self._how_new(checked, attempt, new, recording), cost)
        elif reason := differences.in_answer(work.before, attempt, results_of(attempt)):
            self.replace(work, "its output", reason)
        elif attempt.unread or (not is_cached and (left or len(attempt.requests) > len(offer.latest))):
            self.replace(work, "what it sends", "it makes other requests than it did")
        else:
            self.passed(work)
            return False
        return is_answer

    def _how_new(self, checked: WorkRecord, attempt: Attempt, new: Exchange, recording: Recording) -> str:
        reader = self._store.reader
        stored = requests.entries(records.read_one(reader, checked.transcript))
        recorded = [each.read_whole(reader) for each in stored if not (each.request.earlier or each.request.error)]
        return differences.in_request(recorded, differences.unused(recorded, attempt), new, recording.ignore)

    def passed(self, work: Work) -> None:
        """Keep the record that a check has shown to be current."""
        assert work.before is not None
        self._freshness.set_proven(work.before)
        last, libraries = self._freshness.findings.get(work.prefix), work.code.identity.code.libraries
        if (last and last.reason) or libraries != ((last and last.libraries) or work.before.libraries):
            self._keep(work, libraries=libraries)

    def replace(self, work: Work, part: str, reason: str = "", cost: float | None = None) -> None:
        """Set aside the record that a check has shown to be stale."""
        assert work.before is not None
        last, billing = self._freshness.findings.get(work.prefix), work.code.billing
        again = bool(reason and last and last.reason) and (billing is None or billing.billed)
        stale = {work.before.id, original(self._store.reader, work.before).id}
        self._keep(work, stale=sorted(stale), part=part, reason=reason, again=again, cost=cost)
        self._freshness.doubts.pop(work.before.id, None)
        self.rows_changed.add(work.row)
        self.counts["score" if billing else "call", "changed"] += 1
        if isinstance(work.before, CallRecord):
            self.changed[work.row] = reason

    def _keep(self, work: Work, **found: Any) -> None:
        arm, finding = self._state.arms[work.row.arm], CheckRecord(id=keys.new_id(), work=work.prefix, **found)
        self._store.writer.put([finding.packed(arm.key)])
        self._freshness.findings[work.prefix] = finding
        arm.retired.update(finding.stale)
        if finding.part and work.code.billing is None:
            arm.stale[work.prefix] = finding.part


def results_of(attempt: Attempt) -> Any:
    """What an evaluator's attempt gave, as a score has it. A judge of pairs gives a choice."""
    if isinstance(attempt.value, dict):
        return [[None, attempt.value.get("choice"), attempt.value.get("reason")]]
    return attempt.value or []


def _cost_left(left: list[Request], new: Exchange, recording: Recording) -> float | None:
    """What a call that was held back has yet to pay: what the requests that it has not made cost the last time."""
    like, read = left[0] if left else Request(), charges.input_tokens_in(new)
    costs = [like.cost, *(request.cost for request in left[1:])]
    if like.model != new.model or read > (like.input_tokens or 0) + _FEW_TOKENS:
        read, written = max(read, like.input_tokens or 0), like.output_tokens or USUAL_OUTPUT
        costs[0] = charges.estimate(new, read, written, recording.budget.prices) if new.fingerprint else None
    return None if None in costs else sum(filter(None, costs))
