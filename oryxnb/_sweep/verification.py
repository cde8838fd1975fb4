"""`Verification`: which stored calls would come out differently today."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from markupsafe import Markup

from oryxnb._engine.run.run import Run
from oryxnb._ui.jinja import sendable
from oryxnb._ui.numbers import count

_SHOWN = 5


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification:
    """What `Sweep.verify` found. No request was sent to a model, and what it found is stored.

    Attributes:
        checked: How many stored calls were run again from their recorded replies.
        unverifiable: How many were not, and `why_unverifiable` how many for each reason.
        changed: The arm, case name and repeat of each call that would send or return something else.
        reasons: For each of those, in the same order, a sentence that quotes what differs.
        scores_checked: The same as `checked` for evaluators, of which `scores_changed` had changed.
        kept: Calls and scores that were due, and finished on recorded replies. `held` more need a new request.

    Example:
        >>> sweep = ev.Sweep(str, cases=[{"text": "a"}, {"text": "b"}])
        >>> _ = sweep.run(confirm=False)
        >>> found = sweep.verify()
        >>> found.checked, found.unverifiable, found.changed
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
        found = [f"{len(self.changed):,} of {count(self.checked, 'checked call')} changed."] * bool(self.checked)
        if self.scores_checked:
            found.append(f"{self.scores_changed:,} of {count(self.scores_checked, 'checked score')} changed.")
        if self.kept or self.held:
            found.append(f"Of the work due, {self.kept:,} finished on recorded replies and {self.held:,} did not.")
        if found:
            return " ".join([*found, "No model request was sent."])
        if self.unverifiable:
            return "No stored call could be checked."
        return "No stored call matches the sweep as it is now, so there is nothing to check."

    def _details(self) -> Iterator[str]:
        for (arm, case, rep), reason in zip(self.changed[:_SHOWN], self.reasons, strict=False):
            yield f"{case} in {arm}{f', repeat {rep}' * bool(rep)}: {reason}"
        if len(self.changed) > _SHOWN:
            yield f"{len(self.changed) - _SHOWN:,} more changed."
        for reason, calls in list(self.why_unverifiable.items())[:_SHOWN]:
            yield f"{count(calls, 'call')} not checked: {reason}."

    def __str__(self) -> str:
        return sendable("\n  ".join([self.headline, *self._details()]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        items = Markup().join(Markup("<li>{}</li>").format(line) for line in self._details())
        return sendable(str(Markup("<p>{}</p><ul>{}</ul>").format(self.headline, items)))


def verification(run: Run) -> Verification:
    """The findings of a run that has verified."""
    state, checker = run.state, run.recorder.checker
    changed = [row for row in state.rows if row in checker.changed]
    why = +state.freshness.uncheckable
    stopped = (run.stopped and run.stopped[1].rstrip(".")) or "the check was stopped first"
    left = (row.call.id for row in state.rows if row.call and state.freshness.doubt(row.call))
    why.update(state.freshness.proof.inconclusive.get(call, stopped) for call in left)
    return Verification(
        checked=checker.counts["call", "checked"],
        unverifiable=why.total(),
        changed=[(state.arms[row.arm].name, str(state.spec.cases[row.case].name), row.rep) for row in changed],
        reasons=[checker.changed[row] for row in changed],
        why_unverifiable=dict(why.most_common()),
        scores_checked=checker.counts["score", "checked"],
        scores_changed=checker.counts["score", "changed"],
        kept=checker.counts["call", "kept"] + checker.counts["score", "kept"],
        held=checker.counts["call", "held"] + checker.counts["score", "held"],
    )
