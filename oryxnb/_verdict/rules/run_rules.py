"""Rules on the run itself: its usage, how it ended, and what has changed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.run_info import ReportAnalysis, SequentialTest, StopCause, Usage
from oryxnb._metrics import cells
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Change
from oryxnb._ui.numbers import count, total
from oryxnb._ui.phrases import format_list, shorten_message
from oryxnb._verdict import analyses
from oryxnb._verdict.findings import Finding, GateEffect


@dataclass(frozen=True, kw_only=True)
class MeasuredUsage(Finding):
    what: str
    usage: Usage

    def sentence(self, data: ResultData) -> str:
        used = self.usage
        tokens = {"input ": used.input_tokens, "output ": used.output_tokens}
        if not any(tokens.values()):
            tokens = {"": used.total_tokens}
        parts = [f"{n:,} {side}tokens" for side, n in tokens.items() if n is not None]
        priced = f" for the {used.priced_calls:,} with a price" if 0 < used.priced_calls < used.calls else ""
        cost = "cost unknown" if used.cost is None else total(used.cost) + priced
        return f"Usage, {self.what}: {', '.join([count(used.calls, 'call'), *parts, cost])}."


@dataclass(frozen=True, kw_only=True)
class Spent(Finding):
    """What a run paid, if that differs from `worth`, the full price of its calls."""

    dollars: float
    worth: float

    def sentence(self, data: ResultData) -> str:
        if self.dollars < self.worth:
            return (
                f"This run paid {total(self.dollars)} of that {total(self.worth)}:"
                " the rest was replayed from the store."
            )
        return f"This run paid {total(self.dollars)} in all."


def usage_of(df: pd.DataFrame) -> Usage:
    """Sum a frame's standard cost and token columns."""

    def present(name: str) -> list[float]:
        values = cells.to_floats(df[name], f"The column {name!r}") if name in df else np.array([])
        return list(values[~np.isnan(values)].tolist())

    costs, inputs, outputs = map(present, (column_names.COST, column_names.INPUT_TOKENS, column_names.OUTPUT_TOKENS))
    totals = present(column_names.TOTAL_TOKENS)
    return Usage(
        calls=len(df),
        priced_calls=len(costs),
        cost=sum(costs) if costs else None,
        input_tokens=int(sum(inputs)) if inputs else None,
        output_tokens=int(sum(outputs)) if outputs else None,
        total_tokens=int(sum(totals)) if totals else None,
    )


def usage(data: ResultData) -> Iterator[Finding]:
    """Report this run's usage and the stored usage separately. An external frame has only its columns."""
    facts = data.facts
    groups = {
        "this run": facts.new_usage,
        "this run's judges": facts.new_judge_usage,
        "stored": facts.stored_usage,
        "stored judges": facts.stored_judge_usage,
    }
    if not facts.new_usage:
        groups = {"all calls": facts.stored_usage or usage_of(data.df)}
    for what, used in groups.items():
        if used and {used.cost, used.input_tokens, used.output_tokens, used.total_tokens} != {None}:
            yield MeasuredUsage(what=what, usage=used)
    worth = sum(used.cost or 0.0 for used in (facts.new_usage, facts.new_judge_usage) if used)
    if facts.new_usage and facts.spent is not None and not math.isclose(facts.spent, worth, rel_tol=0.005):
        yield Spent(dollars=facts.spent, worth=worth)


@dataclass(frozen=True, kw_only=True)
class Incomplete(Finding):
    tried: int
    planned: int | None
    cause: StopCause | None
    detail: str | None

    def sentence(self, data: ResultData) -> str:
        if self.tried == self.planned:
            progress = "judge calls are still due"
        elif self.planned:
            progress = f"{self.tried:,} of {count(self.planned, 'call')} made"
        else:
            progress = "some calls are still due"
        cause = f" It was {self.cause}." if self.cause in ("stopped", "interrupted") else ""
        detail = f" {shorten_message(self.detail)}" if self.detail else cause
        return f"The run is incomplete: {progress}.{detail}"

    def obstacle(self, data: ResultData) -> str:
        return "the run is incomplete"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return "undecided"


@dataclass(frozen=True, kw_only=True)
class Sequential(Finding):
    test: SequentialTest

    def sentence(self, data: ResultData) -> str:
        test = self.test
        if not test.stopped:
            return f"The sequential test did not stop the run, so differences are tested at alpha {test.final_alpha:g}."
        if not test.calls_saved:
            return (
                f"The claim rests on a sequential test, whose evidence passed {test.threshold:g} to 1."
                " It saved no call."
            )
        unused = " Calls that were made past that point are stored, and not counted." if test.unused_cases else ""
        return (
            f"Stopped early, after {test.cases:,} of {count(test.planned_cases, 'case')}, which saved "
            f"{count(test.calls_saved, 'call')}: the evidence passed {test.threshold:g} to 1. The claim rests on that "
            f"sequential test, not on the intervals, and the estimate at a stop runs high.{unused}"
        )


@dataclass(frozen=True, kw_only=True)
class Changed(Finding):
    by_outcome: ClassVar[bool] = False

    change: Change

    def sentence(self, data: ResultData) -> str:
        change, cases = self.change, count(len(self.change.names), "case")
        description = {
            "added": f"has {cases} that {change.versus} lacks, left out of the differences",
            "removed": f"lacks {cases} of {change.versus}, left out of the differences",
            "inputs": f"has other inputs than {change.versus} in {cases}",
            "expected": f"has other expected values than {change.versus} in {cases}",
            "scorers": f"and {change.versus} were scored differently, which can move the figures. Scorers that differ",
        }[change.what]
        return f"{change.result} {description}: {format_list(change.names)}."

    def obstacle(self, data: ResultData) -> str:
        return "the two were scored differently"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return "no pass" if self.blocks else None


@dataclass(frozen=True, kw_only=True)
class Remark(Finding):
    """A message from the run, such as code that its fingerprints could not follow."""

    text: str

    def sentence(self, data: ResultData) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Unchecked(Finding):
    """Stored rows that are not proven current. `unread` lists the dependencies that could have changed."""

    rows: int
    unread: tuple[str, ...]

    def sentence(self, data: ResultData) -> str:
        cause = f"oryxnb cannot read {format_list(self.unread)}" if self.unread else "a library has been upgraded"
        return f"{count(self.rows, 'stored row')} may be out of date, since {cause}. A check or a run will tell."

    def gate_effect(self, data: ResultData) -> GateEffect:
        return "undecided"


@dataclass(frozen=True, kw_only=True)
class Analysis(Finding):
    report: ReportAnalysis

    def sentence(self, data: ResultData) -> str:
        report, arm = self.report, data.title(self.report.arm)
        if report.analysis is None:
            return f"The report evaluator {report.name} failed on {arm}: {shorten_message(report.error or '')}"
        summary = shorten_message(analyses.summary(report.analysis))
        return f"{report.analysis.get('title', report.name)} for {arm}: {summary}"


def run_findings(data: ResultData) -> Iterator[Finding]:
    facts = data.facts
    if not facts.complete:
        yield Incomplete(
            level="serious",
            blocks=True,
            tried=len(data.df),
            planned=facts.planned_calls,
            cause=facts.stop,
            detail=facts.stop_detail,
        )
    if facts.sequential:
        yield Sequential(level="warning" if facts.sequential.stopped else "note", test=facts.sequential)
    for change in data.settings.changes:
        if change.what != "scorers":
            yield Changed(level="warning", change=change, cases=change.names)
        else:  # A difference caused by changing the judge says nothing about the app.
            deciding = {evaluator.name for evaluator in data.evaluators_of(data.main.metric)} if data.main else set()
            yield Changed(level="warning", change=change, blocks=not deciding.isdisjoint(change.names))
    yield from (Remark(level="warning", text=note) for note in facts.notes)
    if facts.unchecked:
        yield Unchecked(level="serious", rows=facts.unchecked, unread=facts.untracked)
    for report in facts.analyses:
        yield Analysis(level="warning" if report.error else "note", arm=report.arm, report=report)


@dataclass(frozen=True, kw_only=True)
class DroppedArms(Finding):
    """`dropped` is the number of cases that each dropped arm had run, fewest first."""

    dropped: dict[str, int]

    def sentence(self, data: ResultData) -> str:
        arms = [f"{data.title(arm)} after {count(cases, 'case')}" for arm, cases in self.dropped.items()]
        return (
            f"The race dropped {len(self.dropped)} of {count(len(data.arms), 'arm')}, shown to be worse than another: "
            f"{format_list(arms, 12)}. A dropped arm's figures are from its own cases alone, and tend to run low."
        )


def dropped_arms(data: ResultData) -> Iterator[Finding]:
    if dropped := dict(sorted(data.facts.dropped.items(), key=lambda item: item[1])):
        yield DroppedArms(level="count", arms=tuple(dropped), dropped=dropped)
