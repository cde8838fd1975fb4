"""One case across arms, as plain values. The viewer and its markdown both read this."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from oryxnb import _columns
from oryxnb._analysis.browse import Index
from oryxnb._analysis.parts import canonical
from oryxnb._analysis.study import Measure

State = Literal["pass", "fail", "mixed", "value", "unscored", "error", "none"]


@dataclass(frozen=True, kw_only=True)
class Score:
    """`good` is None where the value is neither a pass nor a failure."""

    name: str
    value: Any
    reason: str | None
    good: bool | None


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How some repeats fare on the metric: `passed` of `scored` for a rate, and otherwise their `mean`."""

    state: State
    passed: int = 0
    scored: int = 0
    errors: int = 0
    mean: float | None = None


@dataclass(frozen=True, kw_only=True)
class Output:
    """One call. `inputs` and `expected` are set only where they are not the case's, as in combined results."""

    row: int
    rep: int
    output: Any
    error: str | None
    evaluator_error: str | None
    scores: list[Score]
    tool_calls: list[dict[str, Any]]
    standing: Standing
    inputs: Any = None
    expected: Any = None


@dataclass(frozen=True, kw_only=True)
class ArmView:
    name: str
    standing: Standing
    outputs: list[Output]


@dataclass(frozen=True, kw_only=True)
class CaseView:
    name: str
    inputs: Any
    expected: Any
    arms: list[ArmView]


def _leading(index: Index) -> Measure | None:
    return index.study.main or next(iter(index.measures), None)


def standing(index: Index, rows: list[int]) -> Standing:
    errors, measure = int(index.study.errored[rows].sum()), _leading(index)
    values = [v for v in measure.reading.values[rows].tolist() if not math.isnan(v)] if measure else []
    if measure is None or not values:
        owed = measure is not None and (measure.reading.unscored | measure.reading.undecided)[rows].any()
        return Standing(state="error" if errors else "unscored" if owed else "none", errors=errors)
    if not measure.is_rate:
        return Standing(state="value", scored=len(values), errors=errors, mean=sum(values) / len(values))
    passed = values.count(float(measure.metric.higher_is_better))
    state: State = "pass" if passed == len(values) else "mixed" if passed else "fail"
    return Standing(state=state, passed=passed, scored=len(values), errors=errors)


def _scores(index: Index, row: int) -> list[Score]:
    """Every evaluator's result, and each metric that is computed from them. A metric says which way is good."""
    study, cell, suffix = index.study, index.parts.cell, _columns.REASON_SUFFIX
    read = {m.metric.column if isinstance(m.metric.column, str) else m.metric.label: m for m in study.measures}
    names = [column for scorer in study.facts.scorers for column in scorer.columns]
    names += [str(c) for c in study.df.columns if f"{c}{suffix}" in study.df and not str(c).startswith(_columns.OUTPUT)]
    scores = []
    for name in dict.fromkeys([*read, *names]):
        value, good = cell(name, row), None
        if measure := read.get(name):
            figure = float(measure.reading.values[row])
            if not math.isnan(figure):
                value = bool(figure) if measure.is_rate else figure
                good = value == measure.metric.higher_is_better if measure.is_rate else None
        elif isinstance(value, bool):
            good = value
        if value is not None:
            scores.append(Score(name=name, value=value, reason=cell(name + suffix, row), good=good))
    return scores


def case_view(index: Index, case: int, arms: tuple[str, ...]) -> CaseView:
    parts = index.parts
    rows = {arm: parts.rows(case, index.study.arms.index(arm)) for arm in arms}
    first = next((found[0] for found in rows.values() if found), parts.first_row(case))
    given = {part: parts.value(part, first) for part in (_columns.INPUT, _columns.EXPECTED)}

    def other(part: str, row: int) -> Any:
        return None if canonical(value := parts.value(part, row)) == canonical(given[part]) else value

    def output(rep: int, row: int) -> Output:
        return Output(
            row=row,
            rep=rep,
            output=parts.value(_columns.OUTPUT, row),
            error=parts.cell(_columns.ERROR, row) or None,
            evaluator_error=parts.cell(_columns.EVALUATOR_ERROR, row) or None,
            scores=[] if index.study.errored[row] else _scores(index, row),
            tool_calls=parts.cell(_columns.TOOL_CALLS, row) or [],
            standing=standing(index, [row]),
            inputs=other(_columns.INPUT, row),
            expected=other(_columns.EXPECTED, row),
        )

    return CaseView(
        name=index.study.cases[case],
        inputs=given[_columns.INPUT],
        expected=given[_columns.EXPECTED],
        arms=[
            ArmView(name=arm, standing=standing(index, found), outputs=[output(*each) for each in enumerate(found)])
            for arm, found in rows.items()
        ],
    )


def telling_repeat(view: CaseView) -> int:
    """The first repeat on which the arms' scores differ, or a call failed."""
    for rep in range(max((len(arm.outputs) for arm in view.arms), default=0)):
        outputs = [arm.outputs[rep] for arm in view.arms if rep < len(arm.outputs)]
        calls = {tuple((score.name, score.good) for score in output.scores) for output in outputs}
        if len(calls) > 1 or any(output.error or output.evaluator_error for output in outputs):
            return rep
    return 0
