"""Rules on replies that were truncated, refused, unusable, retried until they passed, or nearly right."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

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
from oryxnb._ui.phrases import format_list, join_phrases, shorten_message
from oryxnb._verdict.findings import Finding, GateEffect, row_fields

_FENCE = re.compile(r"(`{3,}|~{3,})(?:[\w+-]*[ \t]*\r?\n)?(.*?)\1", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class _AffectedCalls(Finding):
    """A problem with `rows` of an arm's `calls`."""

    rows: int
    calls: int


class Truncated(_AffectedCalls):
    def sentence(self, data: ResultData) -> str:
        return (
            f"CUT OFF: in {data.title(self.arm)}, {self.rows:,} of {count(self.calls, 'call')} had a reply that ended"
            f" at the token limit ({format_list(self.cases)}). They are scored as they stand, so raise the limit before"
            " judging their quality."
        )


class Refused(_AffectedCalls):
    def sentence(self, data: ResultData) -> str:
        return (
            f"REFUSED: in {data.title(self.arm)}, the model declined or a filter stopped {self.rows:,} of"
            f" {count(self.calls, 'call')} ({format_list(self.cases)}). A refusal is an answer, and is not left out."
        )


class EmptyAnswers(_AffectedCalls):
    """Calls whose output is None or blank."""

    def sentence(self, data: ResultData) -> str:
        return (
            f"EMPTY: in {data.title(self.arm)}, {self.rows:,} of {count(self.calls, 'call')} gave no answer"
            f" ({format_list(self.cases)}). An empty answer is an answer, and is not left out."
        )


def _by_arm(data: ResultData, rows: Mask) -> Iterator[tuple[str, Mask]]:
    return ((arm, rows & data.rows_of(arm)) for arm in data.arms_in(rows))


def _count_by_arm(data: ResultData, kind: type[_AffectedCalls], affected: Mask) -> Iterator[Finding]:
    for arm, rows in _by_arm(data, affected & ~data.excluded):
        calls = int((data.rows_of(arm) & ~data.excluded).sum())
        yield kind(level="count", arm=arm, **row_fields(data, rows), rows=int(rows.sum()), calls=calls)


def _refused(data: ResultData) -> Mask:
    return cells.added_flag(data.df, data.facts, column_names.REFUSED)


def truncated(data: ResultData) -> Iterator[Finding]:
    return _count_by_arm(data, Truncated, cells.added_flag(data.df, data.facts, column_names.TRUNCATED))


def refusals(data: ResultData) -> Iterator[Finding]:
    return _count_by_arm(data, Refused, _refused(data))


def empty_answers(data: ResultData) -> Iterator[Finding]:
    """Report empty answers only if some of them fail, since None may be the right answer."""
    if measure := data.main:
        empty = cells.empty_answers(data.df, data.facts) & ~_refused(data) & ~measure.reading.unscored
        if (empty & measure.failed).any():
            yield from _count_by_arm(data, EmptyAnswers, empty)


@dataclass(frozen=True, kw_only=True)
class BadReplies(Finding):
    """Calls that raised an exception listed in `count_as_wrong`. They are `wrong` on a rate, else unscored."""

    rows: int
    first: str
    wrong: bool

    def sentence(self, data: ResultData) -> str:
        treatment = "counted as wrong" if self.wrong else "left unscored"
        calls = f"{count(self.rows, 'call')} in {data.title(self.arm)}"
        first = shorten_message(self.first)
        return f"{calls} gave an unusable reply, {treatment} ({format_list(self.cases)}). First: {first}"


def bad_replies(data: ResultData) -> Iterator[Finding]:
    column = cells.added_column(data.df, data.facts, column_names.BAD_REPLY) or column_names.BAD_REPLY
    for arm, rows in _by_arm(data, data.bad_replies & ~_refused(data)):
        yield BadReplies(
            level="count",
            arm=arm,
            **row_fields(data, rows),
            rows=int(rows.sum()),
            first=str(data.df[column][rows].iloc[0]),
            wrong=data.main is not None and data.main.is_share,
        )


@dataclass(frozen=True, kw_only=True)
class StrictEstimate(Finding):
    """An arm's `estimate` with some of its `rows` counted against it. It `blocks` if that changes the conclusion."""

    rows: int
    estimate: Estimate

    @classmethod
    def of(cls, measure: Measure, arm: str, rows: Mask, estimate: Estimate, *, blocks: bool) -> Self:
        return cls(
            level="serious" if blocks else "count",
            blocks=blocks,
            arm=arm,
            metric=measure.name,
            **row_fields(measure.data, rows),
            rows=int(rows.sum()),
            estimate=estimate,
        )

    def against_budget(self, data: ResultData) -> str:
        """Return a phrase such as "80.0% (71.1% to 86.7%) on accuracy, against at least 90%"."""
        measure = self.measure(data)
        scale = scale_of(measure)
        return f"{estimate_text(scale, self.estimate)} on {self.metric}, against {budget_text(scale, measure.metric)}"

    def gate_effect(self, data: ResultData) -> GateEffect:
        if not self.blocks:
            return None
        # If the rows helped the baseline, a regression from it may not be real.
        return "undecided" if self.arm in data.reference_arms else "no pass"


class EarlierErrors(StrictEstimate):
    """Calls that have an answer only because they were run again after an error in the target."""

    def sentence(self, data: ResultData) -> str:
        strict = estimate_text(scale_of(self.measure(data)), self.estimate)
        changes = ", which changes the conclusion" if self.blocks else ""
        return (
            f"{count(self.rows, 'call')} in {data.title(self.arm)} answered only when run again after an error"
            f" ({format_list(self.cases)}). Counting such calls as failures gives {strict} on {self.metric}{changes}."
            " If the error means a bad answer, name it in count_as_wrong= and run with reset=True."
        )

    def obstacle(self, data: ResultData) -> str:
        return f"some calls of {data.title(self.arm)} passed only when run again"


def _retried(data: ResultData) -> Mask:
    earlier = cells.added_flag(data.df, data.facts, column_names.EARLIER_ERRORS)
    return earlier & data.counted & ~data.errored & ~data.bad_replies


def _newly_breaks_budget(measure: Measure, arm: str, strict: Estimate) -> bool:
    is_candidate = arm not in measure.data.reference_arms
    return is_candidate and budget_state(strict, measure.metric) == "broken" and measure.budget_state(arm) != "broken"


def _changes_outcome(arm: str, actual: Comparison, strict: Comparison) -> bool:
    """Return whether counting an arm's retries as failures removes its gain, or reveals its loss."""
    if arm == actual.arm:
        return (actual.better and not strict.better) or (strict.worse and not actual.worse)
    # For the `versus` arm, only a lost advantage matters: looking even worse casts no doubt on the other arm.
    return arm == actual.versus and actual.worse and not strict.worse


def earlier_errors(data: ResultData) -> Iterator[Finding]:
    """Report retried calls: each run retries failures, so an unreliable prompt can end up with none."""
    retried = _retried(data)
    if (measure := data.main) is None or not retried.any():
        return
    strict = measure.estimator_assuming(retried)
    pairs = list(zip(measure.comparisons, measure.compare(strict), strict=True))
    for arm, rows in _by_arm(data, retried):
        estimate = strict.estimates(data.arms.index(arm))[0]
        matters = _newly_breaks_budget(measure, arm, estimate) or any(_changes_outcome(arm, *pair) for pair in pairs)
        yield EarlierErrors.of(measure, arm, rows, estimate, blocks=matters)


class FragileGuardrail(StrictEstimate):
    """A floor that an arm meets only if its unusable replies are excluded."""

    def sentence(self, data: ResultData) -> str:
        return (
            f"With the {count(self.rows, 'call')} that gave an unusable reply counted as failed, {data.title(self.arm)}"
            f" has {self.against_budget(data)}."
        )

    def obstacle(self, data: ResultData) -> str:
        return f"{data.title(self.arm)} keeps its floor on {self.metric} only if its unusable replies are left out"


def strict_budget_findings(
    strict: Estimator, measure: Measure, affected: Mask, kind: type[StrictEstimate]
) -> Iterator[Finding]:
    """Yield a finding for each arm that breaks its budget only under `strict`, which counts `affected` rows."""
    for arm, rows in _by_arm(measure.data, affected):
        estimate = strict.estimates(measure.data.arms.index(arm))[0]
        if _newly_breaks_budget(measure, arm, estimate):
            yield kind.of(measure, arm, rows, estimate, blocks=True)


def fragile_guardrails(data: ResultData) -> Iterator[Finding]:
    """Count unusable replies against rate guardrails, since a main metric such as cost ignores them."""
    unusable = _retried(data) | (data.bad_replies & data.counted)
    if not unusable.any() or (data.main and data.main.is_share):
        return
    for measure in data.deciding:
        if measure.is_rate and measure.metric.higher_is_better:
            yield from strict_budget_findings(measure.estimator_assuming(unusable), measure, unusable, FragileGuardrail)


@dataclass(frozen=True, kw_only=True)
class NearMiss(Finding):
    """For each arm, `rows` of its `failures` differ from the expected value only by the `causes`."""

    rows: dict[str, int]
    failures: dict[str, int]
    causes: tuple[str, ...]

    def sentence(self, data: ResultData) -> str:
        shares = [f"{rows:,} of {self.failures[arm]:,} in {data.title(arm)}" for arm, rows in self.rows.items()]
        return (
            f"Some failures on {self.metric} would match but for {join_phrases(self.causes, 'or')}: "
            f"{format_list(shares)}."
            " The scores stay as they are: if those should pass, tidy the output or loosen the evaluator."
        )


def _strip_fence(text: str) -> str:
    fenced = _FENCE.fullmatch(text.strip())
    return fenced[2].strip() if fenced else text


_TYPE_MISMATCH = "the expected value being text"
_NORMALISERS: dict[str, Callable[[str], str]] = {
    "a code fence": _strip_fence,
    "white space": lambda text: " ".join(text.split()),
    "letter case": str.casefold,
}


def _needed_normalisers(output: str, expected: str) -> frozenset[str] | None:
    """Return the normalisers needed to make two texts equal, or None if the texts still differ."""

    def equal(skip: str | None) -> bool:
        left, right = output, expected
        for name, normalise in _NORMALISERS.items():
            if name != skip:
                left, right = normalise(left), normalise(right)
        return left == right

    return frozenset(name for name in _NORMALISERS if not equal(skip=name)) if equal(skip=None) else None


def _mismatch_causes(data: ResultData, rows: Mask) -> list[frozenset[str] | None]:
    """Return each row's formatting differences from its expected value, or None if the content differs."""
    expected_columns = part_columns(data, column_names.EXPECTED)
    output_columns = [column_names.OUTPUT + name.removeprefix(column_names.EXPECTED) for name in expected_columns]
    causes: list[frozenset[str] | None] = [frozenset()] * int(rows.sum())
    if not expected_columns or not all(name in data.df for name in (*expected_columns, *output_columns)):
        return [None] * len(causes)

    @cache
    def compare_texts(output: str, expected: str) -> frozenset[str] | None:
        return frozenset() if output == expected else _needed_normalisers(output, expected)

    def compare_cells(output: Any, expected: Any) -> frozenset[str] | None:
        if isinstance(output, str) and isinstance(expected, str):
            return compare_texts(output, expected)
        if isinstance(expected, str) and isinstance(output, int | float):  # Every cell of a CSV is text.
            flags = isinstance(output, bool)
            return frozenset({_TYPE_MISMATCH}) if class_name(output) == class_name(expected, flags=flags) else None
        return frozenset() if repr(output) == repr(expected) else None

    for output, expected in zip(output_columns, expected_columns, strict=True):
        field_causes = map(compare_cells, data.df[output][rows].tolist(), data.df[expected][rows].tolist())
        causes = [None if a is None or b is None else a | b for a, b in zip(causes, field_causes, strict=True)]
    return causes


def near_misses(data: ResultData) -> Iterator[Finding]:
    """Report exact-match failures that are due to formatting alone. The scores are not changed."""
    if (measure := data.main) is None or not measure.is_rate or not measure.metric.higher_is_better:
        return
    failed = measure.failed & data.counted
    misses = _mismatch_causes(data, failed)
    if not any(misses):
        return
    # The metric is treated as an exact match only if it fails no equal output, and passes no different one.
    if frozenset() in misses or None in _mismatch_causes(data, measure.reading.values == 1):
        return
    near = np.zeros(len(failed), dtype=bool)
    near[failed] = [bool(miss) for miss in misses]
    rows = {arm: int(mask.sum()) for arm, mask in _by_arm(data, near)}
    causes = {cause for miss in misses for cause in miss or ()}
    yield NearMiss(
        level="warning",
        arms=tuple(rows),
        metric=measure.name,
        **row_fields(data, near),
        rows=rows,
        failures={arm: int((failed & data.rows_of(arm)).sum()) for arm in rows},
        causes=tuple(name for name in (*_NORMALISERS, _TYPE_MISMATCH) if name in causes),
    )
