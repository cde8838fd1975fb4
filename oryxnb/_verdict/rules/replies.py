"""Rules on the replies themselves: cut off, refused, unusable, retried until they passed, or nearly right."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from oryxnb._core import column_names
from oryxnb._metrics import cells
from oryxnb._metrics.class_codes import class_name
from oryxnb._metrics.estimator import Estimate, Estimator
from oryxnb._metrics.measure import Comparison, Measure, budget_state
from oryxnb._metrics.phrases import budget_text, estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import part_columns
from oryxnb._stats.intervals import Mask
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import brief, joined, listed
from oryxnb._verdict.findings import Finding, GateEffect, counting

_FENCE = re.compile(r"(`{3,}|~{3,})(?:[\w+-]*[ \t]*\r?\n)?(.*?)\1", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Truncated(Finding):
    """`rows` of an arm's `calls` had a reply that ended at its token limit."""

    rows: int
    calls: int

    def sentence(self, data: ResultData) -> str:
        return (
            f"CUT OFF: in {data.title(self.arm)}, {self.rows:,} of {count(self.calls, 'call')} had a reply that ended"
            f" at the token limit ({listed(self.cases)}). They are scored as they stand, so raise the limit before"
            " judging their quality."
        )


@dataclass(frozen=True, kw_only=True)
class Refused(Finding):
    """On `rows` of an arm's `calls`, a model declined to answer or a provider's filter stopped it."""

    rows: int
    calls: int

    def sentence(self, data: ResultData) -> str:
        return (
            f"REFUSED: in {data.title(self.arm)}, the model declined or a filter stopped {self.rows:,} of"
            f" {count(self.calls, 'call')} ({listed(self.cases)}). A refusal is an answer, and is not left out."
        )


@dataclass(frozen=True, kw_only=True)
class EmptyAnswers(Finding):
    """On `rows` of an arm's `calls`, the output is None or blank."""

    rows: int
    calls: int

    def sentence(self, data: ResultData) -> str:
        return (
            f"EMPTY: in {data.title(self.arm)}, {self.rows:,} of {count(self.calls, 'call')} gave no answer"
            f" ({listed(self.cases)}). An empty answer is an answer, and is not left out."
        )


def _by_arm(data: ResultData, rows: Mask) -> Iterator[tuple[str, Mask]]:
    return ((arm, rows & data.rows_of(arm)) for arm in data.arms_in(rows))


def _counted_by_arm(data: ResultData, kind: type[Truncated | Refused | EmptyAnswers], among: Mask) -> Iterator[Finding]:
    for arm, rows in _by_arm(data, among & ~data.set_aside):
        calls = int((data.rows_of(arm) & ~data.set_aside).sum())
        yield kind(level="count", arm=arm, **counting(data, rows), rows=int(rows.sum()), calls=calls)


def _refused(data: ResultData) -> Mask:
    return cells.added_flag(data.df, data.facts, column_names.REFUSED)


def truncated(data: ResultData) -> Iterator[Finding]:
    return _counted_by_arm(data, Truncated, cells.added_flag(data.df, data.facts, column_names.TRUNCATED))


def refusals(data: ResultData) -> Iterator[Finding]:
    return _counted_by_arm(data, Refused, _refused(data))


def empty_answers(data: ResultData) -> Iterator[Finding]:
    """Only where some of them fail, since None may be the right answer."""
    if measure := data.main:
        empty = cells.empty_answers(data.df, data.facts) & ~_refused(data) & ~measure.reading.unscored
        if (empty & measure.failed).any():
            yield from _counted_by_arm(data, EmptyAnswers, empty)


@dataclass(frozen=True, kw_only=True)
class BadReplies(Finding):
    """Calls that raised an exception that `count_as_wrong` names. They are `wrong` on a rate, and else unscored."""

    rows: int
    first: str
    wrong: bool

    def sentence(self, data: ResultData) -> str:
        fate = "counted as wrong" if self.wrong else "left unscored"
        calls = f"{count(self.rows, 'call')} in {data.title(self.arm)}"
        return f"{calls} gave an unusable reply, {fate} ({listed(self.cases)}). First: {brief(self.first)}"


def bad_replies(data: ResultData) -> Iterator[Finding]:
    column = cells.added(data.df, data.facts, column_names.BAD_REPLY) or column_names.BAD_REPLY
    for arm, rows in _by_arm(data, data.bad_replies & ~_refused(data)):
        yield BadReplies(
            level="count",
            arm=arm,
            **counting(data, rows),
            rows=int(rows.sum()),
            first=str(data.df[column][rows].iloc[0]),
            wrong=data.main is not None and data.main.is_rate,
        )


@dataclass(frozen=True, kw_only=True)
class EarlierErrors(Finding):
    """Calls that have an answer only because they were run again after an error of their own.

    It `blocks` where the conclusion depends on them.

    Attributes:
        estimate: The arm's figure with those calls counted as failures.
    """

    rows: int
    estimate: Estimate

    def sentence(self, data: ResultData) -> str:
        strict = estimate_text(scale_of(self.measure(data)), self.estimate)
        changes = ", which changes the conclusion" if self.blocks else ""
        return (
            f"{count(self.rows, 'call')} in {data.title(self.arm)} answered only when run again after an error"
            f" ({listed(self.cases)}). Counting such calls as failures gives {strict} on {self.metric}{changes}."
            " If the error means a bad answer, name it in count_as_wrong= and run with reset=True."
        )

    def obstacle(self, data: ResultData) -> str:
        return f"some calls of {data.title(self.arm)} passed only when run again"

    def gate_effect(self, data: ResultData) -> GateEffect:
        if not self.blocks:
            return None
        # If the retries helped the baseline, a regression from it may not be real.
        return "undecided" if self.arm in data.yardsticks else "no pass"


def _retried(data: ResultData) -> Mask:
    earlier = cells.added_flag(data.df, data.facts, column_names.EARLIER_ERRORS)
    return earlier & data.counted & ~data.errored & ~data.bad_replies


def _breaks_only_then(measure: Measure, arm: str, then: Estimate) -> bool:
    is_judged = arm not in measure.data.yardsticks
    return is_judged and budget_state(then, measure.metric) == "broken" and measure.budget_state(arm) != "broken"


def _undoes(arm: str, now: Comparison, then: Comparison) -> bool:
    """Whether an arm's own failures would take away a difference in its favour, or show one against it."""
    if arm == now.arm:
        return (now.better and not then.better) or (then.worse and not now.worse)
    # That a rival would look worse still is no reason to doubt the arm that is judged.
    return arm == now.versus and now.worse and not then.worse


def earlier_errors(data: ResultData) -> Iterator[Finding]:
    """A failed call is made again on each run, so a prompt that often breaks its format can end with no failure."""
    retried = _retried(data)
    if (measure := data.main) is None or not retried.any():
        return
    strict = measure.assuming(retried)
    both = list(zip(measure.comparisons, measure.compare(strict), strict=True))
    for arm, rows in _by_arm(data, retried):
        estimate = strict.estimates(data.arms.index(arm))[0]
        matters = _breaks_only_then(measure, arm, estimate) or any(_undoes(arm, now, then) for now, then in both)
        yield EarlierErrors(
            level="serious" if matters else "count",
            blocks=matters,
            arm=arm,
            metric=measure.metric.label,
            **counting(data, rows),
            rows=int(rows.sum()),
            estimate=estimate,
        )


@dataclass(frozen=True, kw_only=True)
class FragileGuardrail(Finding):
    """A floor that an arm keeps only while its unusable replies are left out."""

    rows: int
    estimate: Estimate

    def sentence(self, data: ResultData) -> str:
        measure = self.measure(data)
        scale = scale_of(measure)
        return (
            f"With the {count(self.rows, 'call')} that gave an unusable reply counted as failed, {data.title(self.arm)}"
            f" has {estimate_text(scale, self.estimate)} on {self.metric},"
            f" against {budget_text(scale, measure.metric)}."
        )

    def obstacle(self, data: ResultData) -> str:
        return f"{data.title(self.arm)} keeps its floor on {self.metric} only if its unusable replies are left out"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return "no pass" if self.blocks else None


def broken_only_under(
    strict: Estimator, measure: Measure, among: Mask, kind: Callable[..., Finding]
) -> Iterator[Finding]:
    """A finding for each arm that breaks its budget only under `strict`, which counts these rows against it."""
    data = measure.data
    for arm, rows in _by_arm(data, among):
        estimate = strict.estimates(data.arms.index(arm))[0]
        if _breaks_only_then(measure, arm, estimate):
            yield kind(
                level="serious",
                blocks=True,
                arm=arm,
                metric=measure.metric.label,
                **counting(data, rows),
                rows=int(rows.sum()),
                estimate=estimate,
            )


def fragile_guardrails(data: ResultData) -> Iterator[Finding]:
    """With cost as the metric and accuracy as a floor, nothing else counts an unusable reply against its arm."""
    unusable = _retried(data) | (data.bad_replies & data.counted)
    if not unusable.any() or (data.main and data.main.is_rate):
        return
    for measure in data.deciding:
        if measure.is_rate and measure.metric.higher_is_better:
            yield from broken_only_under(measure.assuming(unusable), measure, unusable, FragileGuardrail)


@dataclass(frozen=True, kw_only=True)
class NearMiss(Finding):
    """By arm: `rows` of its `failures` differ from what was expected only by the `causes`."""

    rows: dict[str, int]
    failures: dict[str, int]
    causes: tuple[str, ...]

    def sentence(self, data: ResultData) -> str:
        shares = [f"{rows:,} of {self.failures[arm]:,} in {data.title(arm)}" for arm, rows in self.rows.items()]
        return (
            f"Some failures on {self.metric} would match but for {joined(self.causes, 'or')}: {listed(shares)}."
            " The scores stay as they are: if those should pass, tidy the output or loosen the evaluator."
        )


def _unfenced(text: str) -> str:
    fenced = _FENCE.fullmatch(text.strip())
    return fenced[2].strip() if fenced else text


_TYPE = "the expected value being text"
_LENIENCIES: dict[str, Callable[[str], str]] = {
    "a code fence": _unfenced,
    "white space": lambda text: " ".join(text.split()),
    "letter case": str.casefold,
}


def _needed_leniencies(output: str, expected: str) -> frozenset[str] | None:
    """What must be overlooked for two texts to be equal. None if they differ in more than that."""

    def equal(but: str | None) -> bool:
        ours, theirs = output, expected
        for name, lenient in _LENIENCIES.items():
            if name != but:
                ours, theirs = lenient(ours), lenient(theirs)
        return ours == theirs

    return frozenset(name for name in _LENIENCIES if not equal(but=name)) if equal(but=None) else None


def _misses(data: ResultData, rows: Mask) -> list[frozenset[str] | None]:
    """For each of these rows, what sets its output apart from its expected value, field by field."""
    wanted = part_columns(data, column_names.EXPECTED)
    given = [column_names.OUTPUT + name.removeprefix(column_names.EXPECTED) for name in wanted]
    found: list[frozenset[str] | None] = [frozenset()] * int(rows.sum())
    if not wanted or not all(name in data.df for name in (*wanted, *given)):
        return [None] * len(found)

    @cache
    def of_texts(output: str, expected: str) -> frozenset[str] | None:
        return frozenset() if output == expected else _needed_leniencies(output, expected)

    def of_cells(output: Any, expected: Any) -> frozenset[str] | None:
        if isinstance(output, str) and isinstance(expected, str):
            return of_texts(output, expected)
        if isinstance(expected, str) and isinstance(output, int | float):  # Every cell of a CSV is text.
            flags = isinstance(output, bool)
            return frozenset({_TYPE}) if class_name(output) == class_name(expected, flags=flags) else None
        return frozenset() if repr(output) == repr(expected) else None

    for output, expected in zip(given, wanted, strict=True):
        field = map(of_cells, data.df[output][rows].tolist(), data.df[expected][rows].tolist())
        found = [None if a is None or b is None else a | b for a, b in zip(found, field, strict=True)]
    return found


def near_misses(data: ResultData) -> Iterator[Finding]:
    """An exact match that fails on form alone says little of the answers. The scores stay as they are."""
    if (measure := data.main) is None or not measure.is_rate or not measure.metric.higher_is_better:
        return
    failed = measure.failed & data.counted
    misses = _misses(data, failed)
    if not any(misses):
        return
    # The metric is taken for an exact match only if it fails no equal output, and passes no different one.
    if frozenset() in misses or None in _misses(data, measure.reading.values == 1):
        return
    near = np.zeros(len(failed), dtype=bool)
    near[failed] = [bool(miss) for miss in misses]
    rows = {arm: int(own.sum()) for arm, own in _by_arm(data, near)}
    causes = {cause for miss in misses for cause in miss or ()}
    yield NearMiss(
        level="warning",
        arms=tuple(rows),
        metric=measure.metric.label,
        **counting(data, near),
        rows=rows,
        failures={arm: int((failed & data.rows_of(arm)).sum()) for arm in rows},
        causes=tuple(name for name in (*_LENIENCIES, _TYPE) if name in causes),
    )
