"""Measures a judge's noise by scoring each of a few stored outputs several times."""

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
    """Return the name of the evaluator that fills a column, or with no column, of the first billed evaluator."""
    evaluator_by_column: dict[str, str] = {}
    for row in state.rows:
        for evaluator, record in zip(row.evaluators, row.scores, strict=True):
            if column is None and state.evaluators[evaluator.evaluator_key].billed:
                return evaluator.name
            evaluator_by_column.setdefault(evaluator.name, evaluator.name)
            if record and not record.error:
                evaluator_by_column |= {name: evaluator.name for name, _, _ in results_of(evaluator.name, record)}
        if column in evaluator_by_column:
            return evaluator_by_column[column]
    if column is None:
        raise SetupError("Say which judge to probe: probe_judge(metric=...) takes a Metric or an evaluator's column.")
    hint = did_you_mean(column, evaluator_by_column)
    raise SetupError(f"No evaluator fills the column {column!r}, so there is no judge to probe.{hint}")


def probe_state(state: SweepState, judge: str, outputs: int, repeats: int) -> SweepState:
    """Return a state with only the probe's judgements. The sample is seeded, and alternates between the arms."""
    by_arm = defaultdict[int, list[tuple[Row, CaseEvaluator]]](list)
    answered = (row for row in state.rows if row.answered)
    for row in sorted(answered, key=lambda row: (row.rep, keys.digest(state.call_prefix(row)))):
        for position, evaluator in enumerate(row.evaluators):
            if evaluator.name == judge and row.score_state(position) != "skipped":
                by_arm[row.arm].append((row, evaluator))
    ranked = (
        (rank, row, evaluator) for candidates in by_arm.values() for rank, (row, evaluator) in enumerate(candidates)
    )
    interleaved = sorted(ranked, key=lambda item: item[0])
    if not interleaved:
        raise SetupError(f"There are no stored outputs for {judge} to judge. Run the sweep, or check a call, first.")
    rows = []
    for _, row, evaluator in interleaved[:outputs]:
        copies = tuple(
            evaluator._replace(gates=(), context=f"{evaluator.context}{PROBE_MARK}{n}") for n in range(repeats)
        )
        sampled = Row(row.arm, row.case, row.rep, copies, row.call, [None] * repeats)
        sampled.scores = [state.probed.get(state.score_prefix(sampled, position)) for position in range(repeats)]
        rows.append(sampled)
    return state.with_rows(rows)


def results_by_column(judge: str, records: Iterable[ScoreRecord | None]) -> list[dict[str, bool | float | str]]:
    """Return each judgement's results by column. They are empty for a failed or missing judgement."""
    return [
        {name: value for name, value, _ in results_of(judge, record)} if record and not record.error else {}
        for record in records
    ]


def repeated_scores(state: SweepState) -> dict[str, list[list[float]]]:
    """Return each output's scores, for each column that was probed with the current judge and outputs."""
    if not state.probed:
        return {}
    groups = defaultdict[str, list[ScoreRecord]](list)
    for prefix, record in state.probed.items():
        groups[prefix.partition(PROBE_MARK)[0] + "/"].append(record)
    scores = defaultdict[str, list[list[float]]](list)
    for row in state.rows:
        if not row.answered:
            continue
        for position, evaluator in enumerate(row.evaluators):
            judgements = results_by_column(evaluator.name, groups.get(state.score_prefix(row, position), ()))
            for column in {name for judgement in judgements for name in judgement}:
                values = (judgement.get(column) for judgement in judgements)
                scores[column].append([float(value) for value in values if isinstance(value, int | float)])
    return {column: outputs for column, outputs in scores.items() if noise.deltas(outputs)}
