"""The CI gate, which decides whether a result lets a change through."""

import math

from oryxnb._core.errors import SetupError
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.contests import main_contest
from oryxnb._verdict.findings import Finding, GateEffect
from oryxnb._verdict.rules.possible_losses import beyond_margin, hidden_losses, losses_if_independent
from oryxnb._verdict.rules.run import Remark
from oryxnb._verdict.rules.sample import PartialSet

PASSED, FAILED, UNDECIDED = 0, 1, 3


def check_margin(margin: float | None, baseline: str | None) -> None:
    if margin is not None and not 0 <= margin < math.inf:
        raise SetupError(f"The margin is an acceptable loss, such as 0.02 for two points, not {margin!r}.")
    if margin is not None and baseline is None:
        raise SetupError("A margin is a loss against the baseline, and there is none. Name one with baseline=.")


def gate(assessment: Assessment, margin: float | None) -> tuple[int, tuple[Finding, ...]]:
    """Return the exit code and the findings that caused it."""
    data, findings = assessment.data, assessment.findings
    check_margin(margin, data.baseline)
    if not data.deciding and main_contest(data) is None:
        return UNDECIDED, (Remark(text="There is no metric or guardrail to gate on."),)

    def with_effect(effect: GateEffect) -> list[Finding]:
        return [finding for finding in findings if finding.gate_effect(data) == effect]

    if unknown := with_effect("undecided"):
        return UNDECIDED, tuple(unknown)
    partial = [finding for finding in findings if isinstance(finding, PartialSet)]
    if failures := [*with_effect("fail"), *beyond_margin(data, margin)]:
        return FAILED, (*failures, *partial)
    hidden = [*hidden_losses(data, margin), *losses_if_independent(data)]
    if unresolved := [*with_effect("no pass"), *hidden]:
        return UNDECIDED, tuple(unresolved)
    if data.reference_arms or any(metric.budget is not None for metric in data.settings.deciding):
        return PASSED, tuple(partial)
    remark = "With no baseline to compare with and no budget, that shows only that the run is complete. Give it one."
    return PASSED, (Remark(text=remark), *partial)
