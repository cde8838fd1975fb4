"""Rules on claims that depend on excluding unscored rows. Each rule counts those rows against the claim."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from oryxnb._core import column_names
from oryxnb._metrics import cells
from oryxnb._metrics.estimator import Estimator
from oryxnb._metrics.grid import estimator_of
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._stats.intervals import ALPHA, Mask
from oryxnb._ui.numbers import count
from oryxnb._verdict.contests import Contest, contest_fields, main_contest
from oryxnb._verdict.findings import Finding, row_fields
from oryxnb._verdict.rules.replies import StrictEstimate, strict_budget_findings


@dataclass(frozen=True, kw_only=True)
class FragileLead(Finding):
    """A lead that disappears if the unscored `rows` of `arm` count as failed, and those of `versus` as passed.

    On a preference, `rows` are the unmeasured pairs.
    """

    preference_kind: ClassVar[str] = "fragile_preference"

    rows: int

    def sentence(self, data: ResultData) -> str:
        rows = count(self.rows, "unscored row")
        arm, versus = data.title(self.arm), data.title(self.versus)
        if self.of_preference:
            how = f"the {count(self.rows, 'unmeasured pair')} counted as lost"
        elif self.versus not in self.arms:
            how = f"its {rows} counted as failed"
        elif self.arm not in self.arms:
            how = f"the {rows} of {versus} counted as passed"
        else:
            how = f"the {rows} of both counted against it"
        return f"The lead of {arm} over {versus} disappears with {how}."

    def obstacle(self, data: ResultData) -> str:
        unscored = "unmeasured pairs" if self.of_preference else "unscored rows"
        return f"the lead of {data.title(self.arm)} rests on {unscored}"

    def scores(self, data: ResultData) -> dict[str, Any]:
        return super().scores(data) | {"pairs": self.rows}


def unscored_fields(contest: Contest, arm: str, versus: str, unscored: Mask) -> dict[str, Any]:
    """Return the `Finding` fields for the rows, or pairs, that `pessimistic` counts against an arm."""
    fields = contest_fields(contest) | {"arm": arm, "versus": versus, "rows": int(unscored.sum())}
    if isinstance(contest, Measure):
        return fields | row_fields(contest.data, unscored) | {"arms": contest.data.arms_in(unscored)}
    judged = contest.judgements.get((arm, versus)) or contest.judgements[versus, arm]
    return fields | {"cases": judged.case_names_of(unscored)}


def _fragile_lead(contest: Contest, arm: str, versus: str, unscored: Mask) -> FragileLead:
    return FragileLead(level="serious", blocks=True, **unscored_fields(contest, arm, versus, unscored))


def _hidden_rivals(measure: Measure, leader: str, runner_up: str) -> Iterator[Finding]:
    """Check the arms below the runner-up, which may rank lower only because of their unscored rows."""
    data, sign = measure.data, measure.metric.direction
    for rival in (arm for arm in data.contenders if arm not in (leader, runner_up)):
        failed, passed = measure.unscored_against(leader, rival)
        if not passed.any():
            continue
        at_best = measure.estimator_assuming(np.zeros_like(passed), passed).estimates(data.arms.index(rival))[0]
        gap = measure.estimator_assuming(failed, passed).differences(data.arms.index(leader), data.arms.index(rival))[0]
        is_beaten = sign * gap.value > 0 and gap.p < ALPHA
        if sign * at_best.value > sign * measure.estimates[runner_up].value and not is_beaten:
            yield _fragile_lead(measure, leader, rival, failed | passed)


def fragile_leads(data: ResultData) -> Iterator[Finding]:
    """An arm may look better only because its hard cases went unscored, or because its rival's easy ones did."""
    if (contest := main_contest(data)) is None:
        return
    for comparison in (c for c in contest.comparisons if c.better):
        worst, unscored = contest.pessimistic(comparison)
        if not worst.better:
            yield _fragile_lead(contest, comparison.arm, comparison.versus, unscored)
        elif data.baseline is None and isinstance(contest, Measure):
            yield from _hidden_rivals(contest, comparison.arm, comparison.versus)


class FragileBudget(StrictEstimate):
    """A budget that an arm would break if its unscored rows counted against it."""

    def sentence(self, data: ResultData) -> str:
        rows = count(self.rows, "unscored row")
        return f"With its {rows} counted against it, {data.title(self.arm)} has {self.against_budget(data)}."

    def obstacle(self, data: ResultData) -> str:
        return f"{data.title(self.arm)} keeps its budget on {self.metric} only if its unscored rows are left out"


def _strict_estimator(measure: Measure) -> Estimator | None:
    """Return an estimator that fails a rate's missing rows, or includes an amount's over-budget failed calls."""
    metric, df = measure.metric, measure.data.df
    if metric.budget is None or not measure.missing.any():
        return None
    if measure.is_rate:
        return measure.estimator_assuming(measure.missing)
    if metric.column not in column_names.AMOUNTS or metric.column not in df:
        return None
    so_far = cells.to_floats(df[metric.column], f"The column {metric.column!r}")
    reading = measure.reading.with_value(measure.missing & (so_far > metric.budget), so_far)
    return estimator_of(metric, reading, measure.data.layout)


def fragile_budgets(data: ResultData) -> Iterator[Finding]:
    """Skip arms that were never measured, which have a separate finding."""
    for measure in data.deciding:
        if (strict := _strict_estimator(measure)) is not None:
            findings = strict_budget_findings(strict, measure, measure.missing, FragileBudget)
            yield from (finding for finding in findings if finding.arm in measure.ranked)
