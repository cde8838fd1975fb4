"""`Verification`: which stored calls would come out differently today."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from markupsafe import Markup

from oryxnb._engine.run.verifier import Verifier
from oryxnb._render.jinja import sendable
from oryxnb._render.numbers import count

_SHOWN = 5


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification:
    """What `Sweep.verify` found. No request was sent to a model, and nothing stored was changed.

    Attributes:
        checked: How many stored calls were run again from their recorded replies.
        unverifiable: How many were not, and `why_unverifiable` how many for each reason.
        changed: The arm, case name and repeat of each call that would send or return something else.
        reasons: For each of those, in the same order, a sentence that quotes what differs.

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

    @property
    def headline(self) -> str:
        """The finding in one sentence.

        Example:
            >>> ev.Sweep(str, cases=[{"text": "a"}]).verify().headline
            'No stored call matches the sweep as it is now, so there is nothing to check.'
        """
        if not self.checked and self.unverifiable:
            return "No stored call could be checked."
        if not self.checked:
            return "No stored call matches the sweep as it is now, so there is nothing to check."
        return f"{len(self.changed):,} of {count(self.checked, 'checked call')} changed. No model request was sent."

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


def verification(verifier: Verifier) -> Verification:
    """The findings of a verifier that has ended."""
    state, found = verifier.state, verifier.found
    changed = {row: finding for row, finding in found.items() if finding.outcome == "changed"}
    why = Counter(finding.reason for finding in found.values() if finding.outcome == "unverifiable")
    return Verification(
        checked=len(found) - why.total(),
        unverifiable=why.total(),
        changed=[(state.arms[row.arm].name, str(state.spec.cases[row.case].name), row.rep) for row in changed],
        reasons=[finding.reason for finding in changed.values()],
        why_unverifiable=dict(why.most_common()),
    )
