"""What a run would do and cost, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from oryxnb import _columns
from oryxnb._engine import gaps, reports
from oryxnb._engine.identity import differences
from oryxnb._engine.ledger import ArmState, Ledger, Scorer
from oryxnb._engine.sheet import Row
from oryxnb._store import keys
from oryxnb._store.records import Record


@dataclass(frozen=True, kw_only=True)
class Line:
    """One arm, or one evaluator, on the bill.

    Attributes:
        new: Calls that a confirmed run makes. `retries` of them failed before, and `untried` never ran;
            an evaluator's others wait on a target call that failed.
        up_to: Whether `when` may spare some of them.
        price: Dollars a call, or None if unknown; `source` says where that figure is from.
    """

    name: str
    stored: int
    new: int
    untried: int
    retries: int
    billed: bool = True
    up_to: bool = False
    price: float | None = None
    source: str | None = None
    why: str = ""

    @property
    def cost(self) -> float | None:
        if not (self.new and self.billed):
            return 0.0
        return None if self.price is None else self.price * self.new


@dataclass(frozen=True, kw_only=True, repr=False)
class Bill:
    """`oryxnb.Plan` documents this. `signature` differs between any two bills that buy different work."""

    name: str
    shape: str
    baseline: str | None
    arms: tuple[Line, ...]
    evaluators: tuple[Line, ...]
    untracked: tuple[str, ...]
    warnings: tuple[str, ...]
    max_cost: float | None
    may_stop_early: bool
    root: Path
    store: Path
    signature: str

    @property
    def new_calls(self) -> int:
        """Target calls that a confirmed run makes, retries of failed ones included."""
        return sum(line.new for line in self.arms)

    @property
    def cached_calls(self) -> int:
        """Target calls whose output is stored."""
        return sum(line.stored for line in self.arms)

    @property
    def new_judge_calls(self) -> int:
        """Runs of billed evaluators that a confirmed run makes, at most."""
        return sum(line.new for line in self.evaluators if line.billed)

    @property
    def new_scores(self) -> int:
        """Runs of evaluators that cost nothing."""
        return sum(line.new for line in self.evaluators if not line.billed)

    @property
    def retries(self) -> int:
        """Billed calls, of the target or a judge, that failed before."""
        return sum(line.retries for line in (*self.arms, *self.evaluators) if line.billed)

    @property
    def needs_approval(self) -> bool:
        """Whether any billed call has yet to be tried."""
        return any(line.untried for line in (*self.arms, *self.evaluators) if line.billed)

    @property
    def cost(self) -> float | None:
        """The estimate in dollars, or None if any due call has no known price."""
        costs = [line.cost for line in (*self.arms, *self.evaluators)]
        return None if None in costs else sum(cost or 0.0 for cost in costs)

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why each arm or evaluator has work due."""
        return tuple(f"{line.name}: {line.why}" for line in (*self.arms, *self.evaluators) if line.why)


def costs(found: Iterable[Record | None]) -> list[float]:
    """The measured price of each successful record that has one."""
    metrics = (record.body.get("metrics") for record in found if record and "error" not in record.body)
    return [entry[_columns.COST] for entry in metrics if entry and _columns.COST in entry]


def scores_by_name(ledger: Ledger) -> dict[str, list[tuple[Row, int]]]:
    """Where each evaluator's column is filled. Per-case evaluators of one name share it."""
    places = defaultdict[str, list[tuple[Row, int]]](list)
    for row in ledger.rows:
        for place, use in enumerate(row.uses):
            places[use.name].append((row, place))
    return places


def _priced(
    declared: float | None, measured: list[float], note: dict[str, Any] | None, edits: list[str]
) -> dict[str, Any]:
    if declared is not None:
        return {"price": declared, "source": "cost_per_call"}
    if measured:
        return {
            "price": fmean(measured),
            "source": f"{len(measured):,} stored call{'s' * (len(measured) > 1)}",
        }
    if note and note.get("price") is not None and not any("model" in name.lower() for name in edits):
        return {"price": note["price"], "source": "stored calls before the edit"}
    return {}


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{', '.join(names[:3])}{more} changed"


def _counted(counts: Counter[str]) -> str:
    return "; ".join(why.format(n=f"{n:,}", s="s" * (n != 1)) for why, n in counts.items() if n)


def _arm_why(ledger: Ledger, arm: ArmState, due: list[Row], edits: list[str]) -> str:
    if ledger.redo and ledger.redo.calls:
        return "reset"
    if edits and not arm.stored_slots:
        return _listed(edits)
    if not arm.stored_slots and not ledger.damaged:
        return "new arm" if any(other.note and other.note["finished"] for other in ledger.arms) else "first run"
    repeats = arm.note["repeats"] if arm.note else ledger.spec.repeats
    counts, files = Counter[str](), dict[str, None]()
    started = {prefix.rpartition(".")[0] for prefix in arm.stored_slots}
    unfinished = bool(arm.note and not arm.note["finished"])
    new_cases = set()
    for row in due:
        prefix = ledger.call_prefix(row)
        if row.call is not None:
            counts["{n} failed call{s}"] += 1
        elif prefix in arm.stale:
            files[arm.stale[prefix]] = None
        elif prefix in ledger.damaged:
            counts["{n} damaged record{s}"] += 1
        elif row.rep >= repeats and prefix.rpartition(".")[0] in started:
            counts["more repeats"] += 1
        elif unfinished or prefix in arm.stored_slots or prefix.rpartition(".")[0] in started:
            counts["{n} not yet run"] += 1
        else:
            new_cases.add(row.case)
    counts["{n} new or edited case{s}"] = len(new_cases)
    return "; ".join(filter(None, [_listed(list(files)) if files else "", _counted(counts)]))


def _arm_line(ledger: Ledger, index: int, arm: ArmState) -> Line:
    rows = ledger.rows_of(index)
    unanswered = [row for row in rows if not row.answered]
    due = [] if ledger.stopped_early else unanswered
    edits = differences(arm.note["manifest"], arm.identity.manifest) if arm.note else []
    retries = sum(row.call is not None for row in due)
    return Line(
        name=arm.name,
        stored=len(rows) - len(unanswered),
        new=len(due),
        untried=len(due) - retries,
        retries=retries,
        why=_arm_why(ledger, arm, due, edits) if due else "",
        **_priced(ledger.spec.declared_cost(arm.name), costs(row.call for row in rows), arm.note, edits),
    )


def evaluator_line(ledger: Ledger, name: str, places: list[tuple[Row, int]]) -> Line:
    scorers: list[Scorer] = [ledger.scorers[key] for key in dict.fromkeys(r.uses[p].scorer for r, p in places)]
    owed = [(row, place) for row, place in places if row.owed(place)]
    billed, note = any(scorer.billed for scorer in scorers), ledger.scorer_notes.get(name)
    if ledger.stopped_early:
        owed = [(row, place) for row, place in owed if row.answered and not billed]
    crashed = sum(row.state(place) != "due" for row, place in owed if row.answered)
    unscored = sum(row.answered for row, _ in owed) - crashed
    edits = differences(note["manifest"], scorers[0].identity.manifest) if note and len(scorers) == 1 else []
    stored = [record for row, place in places if (record := row.scores[place]) and "error" not in record.body]

    why = [f"crashed on {crashed:,}"] if crashed else []
    if unscored and ledger.redo:
        why.append("rescore")
    elif unscored and (files := [scorer.stale for scorer in scorers if scorer.stale]):
        why.append(_listed(files))
    elif unscored and not stored:
        why.append(_listed(edits) if edits else "not yet run" if note else "new evaluator")
    elif unscored:
        why.append(f"{unscored:,} not yet scored, or the case changed")
    return Line(
        name=name,
        stored=len(stored),
        new=len(owed),
        untried=unscored + sum(row.call is None for row, _ in owed),
        retries=crashed,
        billed=billed,
        up_to=any(row.state(gate) != "done" for row, place in owed for gate in row.uses[place].gates),
        why="; ".join(why),
        **_priced(scorers[0].slot.declared_cost, costs(stored), note, edits),
    )


def _report_lines(ledger: Ledger, rows_change: bool) -> Iterable[Line]:
    for place, evaluator in enumerate(ledger.spec.report_evaluators):
        found = [ledger.analyses.get(reports.prefix(ledger, arm, place)) for arm in range(len(ledger.arms))]
        untried = len(found) if rows_change else found.count(None)
        crashed = 0 if rows_change else sum(bool(record and record.error) for record in found)
        yield Line(
            name=evaluator.get_serialization_name(),
            stored=len(found) - untried - crashed,
            new=untried + crashed,
            untried=found.count(None),
            retries=crashed,
            billed=reports.billed(ledger, place),
        )


def draw_up(ledger: Ledger, baseline: str | None) -> Bill:
    """The bill for everything that the ledger lacks."""
    spec = ledger.spec
    arms = tuple(_arm_line(ledger, index, arm) for index, arm in enumerate(ledger.arms))
    evaluators = [evaluator_line(ledger, name, places) for name, places in scores_by_name(ledger).items()]
    evaluators += _report_lines(ledger, any(line.new for line in (*arms, *evaluators)))
    work = [(line.name, line.new, line.billed) for line in (*arms, *evaluators)]
    identities = [arm.key for arm in ledger.arms], list(ledger.scorers), [r.key for r in ledger.reporters]
    sizes = {"arm": len(arms), "case": len(spec.cases), "repeat": spec.repeats}
    shape = " x ".join(f"{size:,} {noun}{'s' * (size != 1)}" for noun, size in sizes.items())
    return Bill(
        name=spec.name,
        shape=shape + (f", {len(spec.cases.excluded):,} held out" if spec.cases.excluded else ""),
        baseline=baseline,
        arms=arms,
        evaluators=tuple(evaluators),
        untracked=gaps.untracked(ledger),
        warnings=(*gaps.damage(ledger), *gaps.stuck(ledger)),
        max_cost=spec.max_cost,
        may_stop_early=ledger.sequential is not None,
        root=spec.root,
        store=spec.store,
        signature=keys.digest(identities, ledger.cases_digest(), work),
    )
