"""Draws up the bill for what a sweep's state lacks, a line for each arm and evaluator."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from oryxnb._engine.plan import due_reasons, notices, prompts
from oryxnb._engine.plan.bill import Bill, Line
from oryxnb._engine.plan.estimate import (
    after_cuts,
    after_replay,
    before_the_edit,
    borrowed,
    costs,
    price,
    price_notes,
    sent_share,
)
from oryxnb._engine.spec import billing
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.judge_pairs import PairJudge
from oryxnb._engine.state.keyed import ArmState
from oryxnb._engine.state.replay import Replays
from oryxnb._engine.state.rows import Row
from oryxnb._engine.state.stored import Stored
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.work import WorkRecord


def _count(state: SweepState, found: Iterable[WorkRecord | None], doubt: str) -> int:
    return sum(state.freshness.doubt(record) == doubt for record in found) if state.freshness.doubts else 0


def _cost_left(state: SweepState, prefix: str, newest: str = "") -> float | None:
    """What a check found that some work has yet to send, unless it has been made since."""
    finding = state.freshness.findings.get(prefix)
    return finding.cost if finding and finding.id > newest and not state.redo else None


def _shares(state: SweepState, replays: Replays, index: int, due: Sequence[Row]) -> list[float]:
    """The share of its price that each call will pay, going by this arm's calls so far, or one with the same edits."""

    def edits(arm: int) -> list[str]:
        return due_reasons.edits_since(state.arms[arm].note, state.arms[arm].identity)

    asker, share = replays.asker(index), None
    if due and state.freshness.open_since and replays.possible(asker):
        alike = [index, *(arm for arm in range(len(state.arms)) if edits(arm) == edits(index))]
        known = (sent_share(state, (row.call for row in state.rows_of(arm))) for arm in alike)
        share = next((each for each in known if each is not None), None)
    others_ask = bool(state.freshness.due) and any(row.call and row.call.requests for row in state.rows_of(index))

    def of(row: Row) -> float:
        before = state.freshness.due.get(state.call_prefix(row)) if others_ask else None
        if before and not (before[0].requests or before[0].unread or before[0].cost):
            return 0.0  # It needed no model the last time.
        return share if share is not None and not row.call and replays.has_replies(asker, row) else 1.0

    return list(map(of, due))


def _arm_line(state: SweepState, replays: Replays, index: int, arm: ArmState) -> Line:
    rows = state.rows_of(index)
    unsettled = [row for row in rows if not row.settled]
    due = [row for row in unsettled if not state.closed(row)]
    edits = due_reasons.edits_since(arm.note, arm.identity)
    retries = sum(row.call is not None for row in due)
    earlier = before_the_edit(arm.note, arm.identity, state.spec.prices)
    estimate = price(state.spec.declared_cost(arm.name), costs(row.call for row in rows), earlier)
    if due and estimate.dollars is None:
        estimate = borrowed(state, index)
    estimate = after_cuts(estimate, arm.note, arm.identity, len(rows) - len(unsettled), len(due))
    prefixes = map(state.call_prefix, due) if state.freshness.findings else ()
    left = [_cost_left(state, prefix, arm.newest.get(prefix, "")) for prefix in prefixes] or [None] * len(due)
    whole, estimate = estimate, after_replay(estimate, left, _shares(state, replays, index, due))
    asker = replays.asker(index)
    may_replay = replays.after_edit(asker) or (replays.possible(asker) and bool(arm.stale or state.freshness.due))
    return Line(
        name=arm.name,
        stored=len(rows) - len(unsettled),
        new=len(due),
        untried=len(due) - retries,
        retries=retries,
        to_check=_count(state, (row.call for row in rows), "check"),
        at_most=estimate is whole and len(due) > retries and may_replay,
        up_to=bool(due) and state.spec.race and arm.name != state.spec.baseline,
        price=estimate.dollars,
        source=estimate.source,
        why=due_reasons.of_arm(state, arm, due, edits) if due else "",
    )


def _to_be_asked(state: SweepState, owed: list[tuple[Row, int]]) -> tuple[list[tuple[Row, int]], int]:
    """Those of a judge's scores that cannot be copied from an equal output, and how many copies will need a check."""
    asked, pointers, to_check = [], set[str](), 0
    with records.reading(state.spec.store) as reader:
        stored = Stored(reader, state.spec)
        for row, place in owed:
            # One that waits on a check may never be made, so no other can count on it.
            if row.answered and (pointer := state.sharing.pointer(row, place)):
                if pointer in pointers:
                    continue
                if found := state.equal_score(stored, row, place, pointer):
                    to_check += found[1] == "check"
                    continue
                if not row.uses[place].gates:
                    pointers.add(pointer)
            asked.append((row, place))
    return asked, to_check


def _unsure(billings: Iterable[billing.Billing]) -> str:
    for each in billings:
        if each.billed and not each.is_judge:
            if each.reach == "unsure":
                return "a shared worker asked one while it ran"
            return f"it uses {', '.join(each.unread[:3])}, which oryxnb cannot read"
    return ""


def evaluator_line(state: SweepState, name: str, places: list[tuple[Row, int]]) -> Line:
    scorers = [state.scorers[key] for key in dict.fromkeys(row.uses[place].scorer for row, place in places)]
    billed, note = any(scorer.billed for scorer in scorers), state.scorer_notes.get(name)

    def will_run(row: Row) -> bool:
        if state.closed(row):
            return row.answered and not billed
        return row.answered or not row.settled

    owed = [(row, place) for row, place in places if row.owed(place) and will_run(row)]
    asked, copies_to_check = _to_be_asked(state, owed) if billed and owed else (owed, 0)
    crashed = sum(row.state(place) != "due" for row, place in asked if row.answered)
    unscored = sum(row.answered for row, _ in asked) - crashed
    stored = [record for row, place in places if (record := row.scores[place]) and record.error is None]
    is_undo = bool(stored and note and note["manifest"] != scorers[0].identity.manifest)
    edits = due_reasons.edits_since(note, scorers[0].identity) if len(scorers) == 1 and not is_undo else []
    files = [scorer.stale for scorer in scorers if scorer.stale]
    gated = any(row.state(gate) != "done" for row, place in asked for gate in row.uses[place].gates)
    earlier = before_the_edit(note, scorers[0].identity, state.spec.prices)
    estimate = price(scorers[0].slot.declared_cost, costs(stored), earlier)
    estimate = after_cuts(estimate, note, scorers[0].identity, len(stored), len(asked))
    unproven, in_use = "", []
    if state.freshness.findings or state.freshness.due:
        prefixes = [state.score_prefix(row, place) if row.call else "" for row, place in asked]
        estimate = after_replay(estimate, [_cost_left(state, each) for each in prefixes], [1.0] * len(asked))
        unproven = next((state.freshness.due[each][1] for each in prefixes if each in state.freshness.due), "")
    if state.freshness.doubts:
        in_use = [row.scores[place] for row, place in places if row.state(place) != "skipped"]
    reruns = _count(state, in_use, "rerun")
    return Line(
        name=name,
        stored=len(stored),
        new=len(asked) + reruns,
        to_check=_count(state, in_use, "check") + copies_to_check,
        untried=reruns + unscored + sum(row.call is None for row, _ in asked),
        retries=crashed,
        billed=billed,
        up_to=gated or (bool(asked) and state.spec.race),
        shared=len(owed) - len(asked) - copies_to_check,
        unsure=_unsure(scorer.billing for scorer in scorers),
        price=estimate.dollars,
        source=estimate.source,
        why=due_reasons.of_evaluator(
            state,
            name,
            crashed=crashed,
            unscored=unscored,
            stored=len(stored),
            edits=edits,
            files=files,
            unproven=unproven,
        ),
    )


def _with_replays(state: SweepState, replays: Replays, line: Line) -> Line:
    """An edited judge may send what it sent before."""
    scorers = [scorer for scorer in state.scorers.values() if scorer.slot.name == line.name]
    edited = [each for each in scorers if due_reasons.edits_since(state.scorer_notes.get(line.name), each.identity)]
    askers = (replays.asker(arm, line.name, each.identity) for each in edited for arm in range(len(state.arms)))
    return replace(line, at_most=bool(line.untried) and any(map(replays.possible, askers)))


def _pair_line(state: SweepState, judge: PairJudge) -> Line:
    pairs = [p for p in state.pairs.all if p.judge is judge and not (judge.billed and state.pair_closed(p))]
    owed = {showing.prefix for pair in pairs for showing in state.pairs.owed(pair)}
    crashed = sum(prefix in state.pairs.records for prefix in owed)
    # A pair that waits on a call may turn out to need no judge, as two equal outputs do.
    sides = [(pair.row, pair.versus) for pair in pairs if not pair.answered]
    waiting = [rows for rows in sides if all(r.answered or not (r.settled or state.closed(r)) for r in rows)]
    orders = 2 if judge.prefer.swap else 1
    stored = [record for record in state.pairs.used(judge) if record.error is None]
    note = state.scorer_notes[judge.name]
    edits = due_reasons.edits_since(note, judge.identity)
    earlier = before_the_edit(note, judge.identity, state.spec.prices)
    estimate = price(judge.prefer.declared_cost, costs(stored), earlier)
    unscored, new = len(owed) - crashed, len(owed) + orders * len(waiting)
    estimate = after_cuts(estimate, note, judge.identity, len(stored), new)
    reruns = _count(state, stored, "rerun")
    return Line(
        name=judge.name,
        stored=len(stored),
        new=new + reruns,
        to_check=_count(state, stored, "check"),
        untried=reruns
        + unscored
        + orders * sum(all(row.answered or row.call is None for row in rows) for rows in waiting),
        retries=crashed,
        billed=judge.billed,
        up_to=bool(waiting),
        unsure=_unsure([judge.billing]),
        price=estimate.dollars,
        source=estimate.source,
        why=due_reasons.of_evaluator(
            state, judge.name, crashed=crashed, unscored=unscored, stored=len(stored), edits=edits, files=[]
        ),
    )


def _report_lines(state: SweepState, rows_change: bool) -> Iterable[Line]:
    for place, evaluator in enumerate(state.spec.report_evaluators):
        found = [state.analysis(arm, place) for arm in range(len(state.arms))]
        unmade = found.count(None) + _count(state, found, "rerun")
        untried = len(found) if rows_change else unmade
        crashed = 0 if rows_change else sum(bool(record and record.error) for record in found)
        estimate = price(billing.declared_cost(evaluator), costs(found))
        yield Line(
            name=evaluator.get_serialization_name(),
            stored=len(found) - untried - crashed,
            new=untried + crashed,
            untried=unmade,
            to_check=0 if rows_change else _count(state, found, "check"),
            retries=crashed,
            billed=state.reporter_billings[place].billed,
            unsure=_unsure([state.reporter_billings[place]]),
            price=estimate.dollars,
            source=estimate.source,
        )


def _with_edits(state: SweepState, reader: Reader, kind: str, line: Line, identity: Identity | None) -> Line:
    if not (identity and line.untried):
        return line
    return replace(line, edits=prompts.edits(state, reader, kind, line.name, identity))


def draw_up(state: SweepState, baseline: str | None) -> Bill:
    """The bill for everything that the state lacks."""
    spec = state.spec
    with records.reading(spec.store) as reader:
        replays = Replays(state, reader)
        arms = tuple(_arm_line(state, replays, index, arm) for index, arm in enumerate(state.arms))
    evaluators = [evaluator_line(state, name, places) for name, places in state.scores_by_name.items()]
    evaluators = [_with_replays(state, replays, line) for line in evaluators]
    evaluators += _report_lines(state, any(line.new or line.shared for line in (*arms, *evaluators)))
    evaluators += [_pair_line(state, judge) for judge in state.pairs.judges]
    judges = {each.slot.name: each.identity for each in state.scorers.values()}
    judges |= {judge.name: judge.identity for judge in state.pairs.judges}
    with records.reading(spec.store) as reader:
        coded = zip(arms, state.arms, strict=True)
        arms = tuple(_with_edits(state, reader, "arm", line, arm.identity) for line, arm in coded)
        evaluators = [_with_edits(state, reader, "scorer", line, judges.get(line.name)) for line in evaluators]
    work = [(line.name, line.new, line.to_check, line.billed) for line in (*arms, *evaluators)]
    identities = [arm.key for arm in state.arms], list(state.scorers), [each.key for each in state.identities]
    sizes = {"arm": len(arms), "case": len(spec.cases), "repeat": spec.repeats}
    shape = " x ".join(f"{size:,} {noun}{'s' * (size != 1)}" for noun, size in sizes.items())
    others = {"held out": len(spec.cases.excluded), "with no expected value": spec.cases._without_expected()}
    return Bill(
        name=spec.name,
        shape=shape + "".join(f", {cases:,} {what}" for what, cases in others.items() if cases),
        baseline=baseline,
        arms=arms,
        evaluators=tuple(evaluators),
        untracked=tuple(state.freshness.unread.values()),
        unread=tuple(state.freshness.unread),
        hosts=tuple(state.freshness.hosts),
        standing=state.freshness.standing,
        left_out=tuple(dict.fromkeys(name for identity in state.identities for name in identity.code.left_out)),
        warnings=(*notices.warnings(state), *spec.cases.notices),
        max_cost=spec.max_cost,
        may_stop_early=state.sequential is not None,
        root=spec.root,
        store=spec.store,
        subset=spec.subset,
        price_notes=price_notes(state),
        signature=keys.digest(identities, state.cases_digest(), work),
    )
