"""A noise probe as a small state: a few stored outputs, each with the same judge on it several times."""

from collections import defaultdict
from collections.abc import Iterable

from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._engine.state.frame import results_of
from oryxnb._engine.state.rows import CaseEvaluator, Row
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._stats import noise
from oryxnb._store import keys
from oryxnb._store.keys import PROBE_MARK
from oryxnb._store.work import ScoreRecord


def judge_of(state: SweepState, column: str | None) -> str:
    """The evaluator that fills a column; with no column, the first billed one."""
    owners: dict[str, str] = {}
    for row in state.rows:
        for use, record in zip(row.uses, row.scores, strict=True):
            if column is None and state.scorers[use.scorer].billed:
                return use.name
            owners.setdefault(use.name, use.name)
            owners |= {
                name: use.name for name, _, _ in (results_of(use.name, record) if record and not record.error else ())
            }
        if column in owners:
            return owners[column]
    if column is None:
        raise SetupError("Say which judge to probe: probe_judge(metric=...) takes a Metric or an evaluator's column.")
    raise SetupError(
        f"No evaluator fills the column {column!r}, so there is no judge to probe.{did_you_mean(column, owners)}"
    )


def narrowed(state: SweepState, judge: str, outputs: int, repeats: int) -> SweepState:
    """A state of just the probe's judgements. The sample is seeded, and takes the arms in turn."""
    by_arm = defaultdict[int, list[tuple[Row, CaseEvaluator]]](list)
    for row in sorted(
        (row for row in state.rows if row.answered),
        key=lambda r: (r.rep, keys.digest(state.call_prefix(r))),
    ):
        for place, use in enumerate(row.uses):
            if use.name == judge and row.state(place) != "skipped":
                by_arm[row.arm].append((row, use))
    in_turn = sorted(((turn, *found) for arm in by_arm.values() for turn, found in enumerate(arm)), key=lambda t: t[0])
    if not in_turn:
        raise SetupError(f"There are no stored outputs for {judge} to judge. Run the sweep, or check a call, first.")
    rows = []
    for _, row, use in in_turn[:outputs]:
        uses = tuple(use._replace(gates=(), context=f"{use.context}{PROBE_MARK}{n}") for n in range(repeats))
        sampled = Row(row.arm, row.case, row.rep, uses, row.call, [None] * repeats)
        sampled.scores = [state.probed.get(state.score_prefix(sampled, place)) for place in range(repeats)]
        rows.append(sampled)
    return state.with_rows(rows)


def observed(judge: str, records: Iterable[ScoreRecord | None]) -> list[dict[str, bool | float | str]]:
    """Each judgement's results by column. One that failed, or is yet to be made, has none."""
    return [
        {name: value for name, value, _ in results_of(judge, record)} if record and not record.error else {}
        for record in records
    ]


def stored_noise(state: SweepState) -> dict[str, float]:
    """The noise ceiling of each column that has been probed with its judge and outputs as they are now."""
    return {column: noise.noise_ceiling(noise.deltas(scores)) for column, scores in _repeated_scores(state).items()}


def stored_sd(state: SweepState) -> dict[str, float]:
    """For the same columns, the standard deviation of one output's scores."""
    return {column: noise.output_sd(scores) for column, scores in _repeated_scores(state).items()}


def _repeated_scores(state: SweepState) -> dict[str, list[list[float]]]:
    if not state.probed:
        return {}
    groups = defaultdict[str, list[ScoreRecord]](list)
    for prefix, record in state.probed.items():
        groups[prefix.partition(PROBE_MARK)[0] + "/"].append(record)
    scores = defaultdict[str, list[list[float]]](list)
    for row in state.rows:
        for place, use in enumerate(row.uses if row.answered else ()):
            judgements = observed(use.name, groups.get(state.score_prefix(row, place), ()))
            for column in {name for judgement in judgements for name in judgement}:
                scores[column].append([float(v) for j in judgements if isinstance(v := j.get(column), int | float)])
    return {column: outputs for column, outputs in scores.items() if noise.deltas(outputs)}
