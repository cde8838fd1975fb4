"""`Verification`: which stored calls would come out differently today."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from markupsafe import Markup

from oryxnb._core.printable import escape_unprintable
from oryxnb._engine.run.run import Run
from oryxnb._ui.numbers import count

_MAX_DETAILS = 5


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification:
    """The findings of `Sweep.verify`. No request was sent to a model, and the findings are stored.

    Attributes:
        checked: How many stored calls were run again from their recorded replies.
        unverifiable: How many stored calls could not be checked. `why_unverifiable` counts them by reason.
        changed: The arm, case name and repeat of each call that would send or return something else.
        reasons: For each changed call, in the same order, a sentence that quotes what differs.
        scores_checked: How many stored scores were checked. `scores_changed` counts those that changed.
        kept: How many due calls and scores finished on recorded replies.
        held: How many due calls and scores need a new request.

    Example:
        >>> sweep = ev.Sweep(str, cases=[{"text": "a"}, {"text": "b"}])
        >>> _ = sweep.run(confirm=False)
        >>> report = sweep.verify()
        >>> report.checked, report.unverifiable, report.changed
        (0, 2, [])
    """

    checked: int
    unverifiable: int
    changed: list[tuple[str, str, int]]
    reasons: list[str]
    why_unverifiable: dict[str, int] = field(default_factory=dict)
    scores_checked: int = 0
    scores_changed: int = 0
    kept: int = 0
    held: int = 0

    @property
    def headline(self) -> str:
        """The finding in one sentence.

        Example:
            >>> ev.Sweep(str, cases=[{"text": "a"}]).verify().headline
            'No stored call matches the sweep as it is now, so there is nothing to check.'
        """
        sentences = []
        if self.checked:
            sentences.append(f"{len(self.changed):,} of {count(self.checked, 'checked call')} changed.")
        if self.scores_checked:
            sentences.append(f"{self.scores_changed:,} of {count(self.scores_checked, 'checked score')} changed.")
        if self.kept or self.held:
            sentences.append(f"Of the work due, {self.kept:,} finished on recorded replies and {self.held:,} did not.")
        if sentences:
            return " ".join([*sentences, "No model request was sent."])
        if self.unverifiable:
            return "No stored call could be checked."
        return "No stored call matches the sweep as it is now, so there is nothing to check."

    def _details(self) -> Iterator[str]:
        for (arm, case, rep), reason in zip(self.changed[:_MAX_DETAILS], self.reasons, strict=False):
            repeat = f", repeat {rep}" if rep else ""
            yield f"{case} in {arm}{repeat}: {reason}"
        if len(self.changed) > _MAX_DETAILS:
            yield f"{len(self.changed) - _MAX_DETAILS:,} more changed."
        for reason, calls in list(self.why_unverifiable.items())[:_MAX_DETAILS]:
            yield f"{count(calls, 'call')} not checked: {reason}."

    def __str__(self) -> str:
        return escape_unprintable("\n  ".join([self.headline, *self._details()]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        items = Markup().join(Markup("<li>{}</li>").format(line) for line in self._details())
        return escape_unprintable(str(Markup("<p>{}</p><ul>{}</ul>").format(self.headline, items)))


def build_verification(run: Run) -> Verification:
    """Collect the findings of a verification run."""
    state, checker = run.state, run.recorder.checker
    changed = [row for row in state.rows if row in checker.changed]
    reason_counts = +state.freshness.uncheckable  # Unary plus copies a Counter without its zero counts.
    stop_detail = run.stopped[1].rstrip(".") if run.stopped else ""
    default_reason = stop_detail or "the check was stopped first"
    unproven_ids = (row.call.id for row in state.rows if row.call and state.freshness.action_for(row.call))
    reason_counts.update(state.freshness.proof.inconclusive.get(call_id, default_reason) for call_id in unproven_ids)
    return Verification(
        checked=checker.counts["call", "checked"],
        unverifiable=reason_counts.total(),
        changed=[(state.arms[row.arm].name, str(state.spec.cases[row.case].name), row.rep) for row in changed],
        reasons=[checker.changed[row] for row in changed],
        why_unverifiable=dict(reason_counts.most_common()),
        scores_checked=checker.counts["score", "checked"],
        scores_changed=checker.counts["score", "changed"],
        kept=checker.counts["call", "kept"] + checker.counts["score", "kept"],
        held=checker.counts["call", "held"] + checker.counts["score", "held"],
    )
