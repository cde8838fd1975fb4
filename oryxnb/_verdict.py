"""`Verdict`, and the gate that it can act as."""

import dataclasses
import math
import warnings
from typing import Any, NamedTuple

from oryxnb._analysis import gate
from oryxnb._analysis.corrected import Correction, corrections
from oryxnb._analysis.findings import Finding
from oryxnb._analysis.rules import Judgement
from oryxnb._analysis.study import Study
from oryxnb._errors import GateError
from oryxnb._render import charts, verdict, wording
from oryxnb._render.jinja import sendable, styled

FORMAT = 1


class Gate(NamedTuple):
    """`code` is 0 (passed), 1 (failed) or 3 (not measured well enough to decide)."""

    code: int
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        state = {gate.PASSED: "passed.", gate.FAILED: "FAILED.", gate.UNDECIDED: "cannot decide."}[self.code]
        return "\n".join([f"The gate {state}", *self.reasons])


def json_safe(value: Any) -> Any:
    """Dataclasses and named tuples as dicts, and NaN and infinity as None."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(key): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def summary_rows(study: Study) -> list[dict[str, Any]]:
    return [
        {"metric": measure.metric.label, "arm": arm, "value": e.value, "low": e.low, "high": e.high}
        | {"n": e.n, "n_cases": e.n_clusters, "unscored": measure.unscored[arm]}
        for measure in study.measures
        for arm, e in measure.estimates.items()
    ]


def delta_rows(study: Study) -> list[dict[str, Any]]:
    return [
        {"metric": measure.metric.label, "arm": c.arm, "versus": c.versus}
        | {"value": c.difference.value, "low": c.difference.low, "high": c.difference.high}
        | {"p": c.p, "significant": c.significant}
        for measure in study.measures
        for c in measure.comparisons
    ]


def corrected_rows(found: Correction) -> list[dict[str, Any]]:
    gaps = {each.arm: (each.versus, *each.difference[:3]) for each in found.comparisons}
    names = ("versus", "difference", "difference_low", "difference_high")
    return [
        {"arm": arm, "observed": rate.observed, "value": rate.estimate.value, "low": rate.estimate.low}
        | {"high": rate.estimate.high, "n_labels": rate.estimate.n, "method": rate.method}
        | dict(zip(names, gaps.get(arm, (None, math.nan, math.nan, math.nan)), strict=True))
        for arm, rate in found.rates.items()
    ]


class Verdict:
    """What a result shows. It prints as text that leads with the conclusion.

    Attributes:
        winner: The arm that won cleanly, else None. With a baseline it is always None.
        findings: What the rules found, most serious first. Each has a `kind`, a `level` and the `cases` it counts.
        conclusion: The leading sentence.
    """

    def __init__(self, judgement: Judgement) -> None:
        self._judgement = judgement
        self.winner: str | None = judgement.winner
        self.findings: tuple[Finding, ...] = judgement.findings
        self.conclusion = sendable(wording.conclusion(judgement))

    def __repr__(self) -> str:
        return verdict.as_text(verdict.document(self._judgement))

    def to_markdown(self) -> str:
        """GitHub-flavoured markdown, to paste into a pull request."""
        return verdict.as_markdown(verdict.document(self._judgement))

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values. What was not measured is None."""
        study = self._judgement.study
        whole: dict[str, Any] = json_safe(
            {
                "format": FORMAT,
                "name": study.settings.name,
                "conclusion": self.conclusion,
                "winner": self.winner,
                "baseline": study.baseline,
                "complete": study.facts.complete,
                "summary": summary_rows(study),
                "deltas": delta_rows(study),
                "corrected": {found.measure.metric.label: corrected_rows(found) for found in corrections(study)},
                "findings": [
                    {"kind": f.kind, **json_safe(f), "text": wording.sentence(f, study)} for f in self.findings
                ],
            }
        )
        return whole

    def gate(self, margin: float | None = None) -> Gate:
        """Fail on a significant regression against the baseline, or a broken budget.

        Args:
            margin: Ask for more: the interval must rule out a loss greater than this.
        """
        code, findings = gate.gate(self._judgement, margin)
        return Gate(code, tuple(wording.sentence(found, self._judgement.study) for found in findings))

    def assert_ok(self, margin: float | None = None) -> None:
        """`gate`, for pytest.

        Raises:
            GateError: An `AssertionError` with the reasons, unless the gate passes.
        """
        __tracebackhide__ = True
        if (outcome := self.gate(margin)).code:
            raise GateError(f"{outcome}\n\n{self}")
        if outcome.reasons:
            warnings.warn(str(outcome), stacklevel=2)

    def _repr_html_(self) -> str:
        picture = charts.overview(self._judgement.study)
        return styled(
            verdict.as_html(self._judgement, chart=charts.inline_svg(picture.spec) if picture else None), "result"
        )
