"""The public `Verdict`, and the gate that CI reads from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from markupsafe import Markup

from oryxnb._analysis.findings import Finding
from oryxnb._analysis.judgement import Judgement, gate
from oryxnb._analysis.portable import jsonable
from oryxnb._display import Displayable
from oryxnb._errors import OryxError
from oryxnb._render import charts, text, wording
from oryxnb._render.document import Document, document
from oryxnb._render.jinja import render_html, styled


@dataclass(frozen=True)
class Gate:
    """Whether a change may go ahead. `code` is 0 passed, 1 failed, or 3 not measured well enough to decide."""

    code: Literal[0, 1, 3]
    reasons: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.code == 0

    def __str__(self) -> str:
        state = {0: "The gate passed.", 1: "The gate failed:", 3: "The gate cannot decide:"}[self.code]
        return "\n".join([state, *(f"- {reason}" for reason in self.reasons)])


class GateError(OryxError, AssertionError):
    """`Verdict.assert_ok` did not pass. `gate` holds the code and the reasons."""

    gate: Gate


class Verdict(Displayable):
    """What a result shows, and what it does not.

    Attributes:
        winner: The arm with a clean win, else None. With a baseline it is always None.
        findings: What the rules noticed: first what was not measured, then the most serious.
    """

    def __init__(self, judgement: Judgement) -> None:
        self._judgement = judgement
        self.winner: str | None = judgement.leader if judgement.outcome == "winner" else None
        self.findings: tuple[Finding, ...] = judgement.findings

    @cached_property
    def _document(self) -> Document:
        return document(self._judgement)

    @property
    def headline(self) -> str:
        """The conclusion, in one sentence."""
        return self._document.headline

    def __str__(self) -> str:
        return text.as_text(self._document)

    __repr__ = __str__

    def to_markdown(self) -> str:
        """GitHub-flavoured markdown, for a pull request."""
        return text.as_markdown(self._document)

    def to_dict(self) -> dict[str, Any]:
        """Every figure and finding as JSON-safe values. What was not measured is None."""
        judgement, study = self._judgement, self._judgement.study
        return {
            "format": 1,
            "name": study.settings.name,
            "headline": self.headline,
            "outcome": judgement.outcome,
            "winner": self.winner,
            "arms": list(study.arms),
            "baseline": study.baseline,
            "complete": study.facts.complete,
            "cases": judgement.cases,
            "scored_cases": judgement.scored_cases,
            "summary": jsonable(study.summary()),
            "deltas": jsonable(study.deltas()),
            "slices": jsonable(judgement.slices),
            "findings": [
                {"kind": x.kind, "text": wording.sentence(x, study), **jsonable(x)} for x in self.findings
            ],
        }

    def gate(self, margin: float | None = None) -> Gate:
        """Fail on a significant regression against the baseline, or on a broken budget.

        Args:
            margin: Also require each arm's interval to rule out a loss greater than this on the metric.
        """
        code, reasons = gate(self._judgement, margin)
        return Gate(code, tuple(text.printable(wording.sentence(x, self._judgement.study)) for x in reasons))

    def assert_ok(self, margin: float | None = None) -> None:
        """Raise `GateError`, an `AssertionError`, unless `gate(margin)` passes."""
        __tracebackhide__ = True
        if not (outcome := self.gate(margin)):
            error = GateError(str(outcome))
            error.gate = outcome
            raise error

    @cached_property
    def _head(self) -> Markup:
        return render_html("result_head", doc=self._document)

    @cached_property
    def _body(self) -> Markup:
        images = charts.inline_svgs(charts.panels(self._judgement))
        return render_html("result_verdict", doc=self._document, charts=images)

    def _static_html(self) -> str:
        return styled(self._head + self._body, "result")
