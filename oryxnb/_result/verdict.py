"""`Verdict`, and the gate that it can act as."""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from oryxnb._core.errors import GateError
from oryxnb._core.printable import escape_unprintable
from oryxnb._labels.correction.corrected import Correction, corrections
from oryxnb._metrics.result_data import ResultData
from oryxnb._review.failures_html import fixes_html, fixes_tables
from oryxnb._review.wrong_rows import Fixes
from oryxnb._ui.charts.svg import chart_html
from oryxnb._ui.jinja import standalone_html
from oryxnb._verdict import document, gate, result_charts
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.conclusion import conclusion
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.preferences.preference_text import preference_rows, ranking_rows
from oryxnb._verdict.tabs import Links

FORMAT = 1


class Gate(NamedTuple):
    """`code` is 0 (passed), 1 (failed) or 3 (not measured well enough to decide), and `reasons` say why."""

    code: int
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        state = {gate.PASSED: "passed.", gate.FAILED: "FAILED.", gate.UNDECIDED: "cannot decide."}[self.code]
        return "\n".join([f"The gate {state}", *self.reasons])


def json_safe(value: Any) -> Any:
    """Convert dataclasses and named tuples to dicts, and NaN and infinity to None, recursively."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(key): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def summary_rows(data: ResultData) -> list[dict[str, Any]]:
    return [
        {"metric": measure.metric.label, "arm": arm, "value": e.value, "low": e.low, "high": e.high}
        | {"n": e.n, "n_cases": e.n_clusters, "unscored": measure.unscored[arm]}
        for measure in (*data.measures, *data.fields_behind(data.measures))
        for arm, e in measure.estimates.items()
    ]


def delta_rows(data: ResultData) -> list[dict[str, Any]]:
    return [
        {"metric": measure.metric.label, "arm": c.arm, "versus": c.versus}
        | {"value": c.difference.value, "low": c.difference.low, "high": c.difference.high}
        | {"p": c.p, "significant": c.significant}
        for measure in (*data.measures, *data.fields_behind(data.measures))
        for c in measure.comparisons
    ]


def corrected_rows(correction: Correction) -> list[dict[str, Any]]:
    gaps = {row.arm: (row.versus, *row.difference[:3]) for row in correction.comparisons}
    names = ("versus", "difference", "difference_low", "difference_high")
    return [
        {"arm": arm, "observed": rate.observed, "value": rate.estimate.value, "low": rate.estimate.low}
        | {"high": rate.estimate.high, "n_labels": rate.estimate.n, "method": rate.method}
        | dict(zip(names, gaps.get(arm, (None, math.nan, math.nan, math.nan)), strict=True))
        for arm, rate in correction.rates.items()
    ]


def _finding_row(finding: Finding, data: ResultData) -> dict[str, Any]:
    scores = finding.scores(data) if finding.of_preference else {}
    return {"kind": finding.kind, **json_safe(finding), **scores, "text": finding.sentence(data)}


class Verdict:
    """What a result shows. It prints as text that leads with the conclusion.

    Attributes:
        winner: The arm that won cleanly, else None. With a baseline it is always None.
        findings: What the rules found, most serious first. Each has a `kind`, a `level` and the `cases` it counts.
        conclusion: The opening sentences.

    Example:
        >>> import pandas as pd
        >>> from oryxnb import EvalResult
        >>> df = pd.DataFrame({"arm": ["a"] * 20 + ["b"] * 20, "case_name": [*range(20)] * 2})
        >>> EvalResult(df.assign(ok=df["arm"] == "a"), metric="ok").verdict().conclusion
        'a wins, ahead of b by 100.0 points on ok (100.0% against 0.0%).'
    """

    def __init__(self, assessment: Assessment, fixed: Sequence[Fixes] = ()) -> None:
        self._assessment, self._fixed = assessment, fixed
        self.winner: str | None = assessment.winner
        self.findings: tuple[Finding, ...] = assessment.findings
        self.conclusion = escape_unprintable(conclusion(assessment))

    def _document(self) -> document.Document:
        return document.build_document(self._assessment, fixes_tables(self._fixed, Links(live=False)))

    def __repr__(self) -> str:
        return document.as_text(self._document())

    def to_markdown(self) -> str:
        """GitHub-flavoured markdown, to paste into a pull request.

        Example:
            >>> import pandas as pd
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": ["prod"] * 20 + ["v2"] * 20, "case_name": [*range(20)] * 2, "ok": True})
            >>> verdict = EvalResult(df, metric="ok", baseline="prod").verdict()
            >>> verdict.to_markdown().splitlines()[0]
            '**`v2` is not clearly different from `prod` on `ok` (100.0% against 100.0%).**'
        """
        return document.as_markdown(self._document())

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values. What was not measured is None.

        Example:
            >>> import pandas as pd
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": ["prod"] * 20 + ["v2"] * 20, "case_name": [*range(20)] * 2, "ok": True})
            >>> verdict = EvalResult(df, metric="ok", baseline="prod").verdict()
            >>> verdict.to_dict()["deltas"][0]["significant"]
            False
        """
        data = self._assessment.data
        payload: dict[str, Any] = json_safe(
            {
                "format": FORMAT,
                "name": data.settings.name,
                "conclusion": self.conclusion,
                "winner": self.winner,
                "baseline": data.baseline,
                "complete": data.facts.complete,
                "tries": data.tries.count,
                "holdout": data.facts.withheld,
                "summary": summary_rows(data),
                "deltas": delta_rows(data),
                "corrected": {item.measure.metric.label: corrected_rows(item) for item in corrections(data)},
                "preferences": preference_rows(data),
                "ranking": ranking_rows(data),
                "dropped": data.facts.dropped,
                "findings": [_finding_row(finding, data) for finding in self.findings],
            }
        )
        return payload

    def gate(self, margin: float | None = None) -> Gate:
        """Fail on a significant regression against the baseline, or a broken budget.

        It cannot decide where the run is incomplete, the cases were picked, or the answer rests on rows that were
        unscored or passed only when run again.

        Args:
            margin: Also require the interval to rule out a loss greater than this.

        Example:
            >>> import pandas as pd
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": ["prod"] * 20 + ["v2"] * 20, "case_name": [*range(20)] * 2, "ok": True})
            >>> verdict = EvalResult(df, metric="ok", baseline="prod").verdict()
            >>> verdict.gate().code, verdict.gate(margin=0.02).code
            (0, 1)
        """
        code, findings = gate.gate(self._assessment, margin)
        return Gate(code, tuple(escape_unprintable(finding.sentence(self._assessment.data)) for finding in findings))

    def assert_ok(self, margin: float | None = None) -> None:
        """`gate`, for pytest. `margin` is the loss that the interval must rule out.

        Raises:
            GateError: An `AssertionError` with the reasons, unless the gate passes.

        Example:
            >>> import pandas as pd
            >>> from oryxnb import EvalResult
            >>> df = pd.DataFrame({"arm": ["prod"] * 20 + ["v2"] * 20, "case_name": [*range(20)] * 2, "ok": True})
            >>> verdict = EvalResult(df, metric="ok", baseline="prod").verdict()
            >>> verdict.assert_ok()
        """
        __tracebackhide__ = True
        if (outcome := self.gate(margin)).code:
            raise GateError(f"{outcome}\n\n{self}")
        if outcome.reasons:
            warnings.warn(str(outcome), stacklevel=2)

    def _repr_html_(self) -> str:
        links = Links(live=False)
        chart, fixes = result_charts.overview_chart(self._assessment.data), fixes_html(self._fixed, links)
        return standalone_html(
            document.as_html(self._assessment, links, chart=chart_html(chart) if chart else None, fixes=fixes), "result"
        )
