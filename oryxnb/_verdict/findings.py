"""The base class of findings. Each subclass is defined in `rules`, next to the rule that yields it."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import with_marked_arms
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._stats.intervals import Mask
from oryxnb._ui.names import mark_name, strip_marks
from oryxnb._verdict.preferences.preference_measure import matchup_score, preferences

_MAX_EXTRA_CASES, _MAX_EXTRA_FACTOR = 500, 4

# "count" findings are shown above the scores. The other levels follow the scores, most serious first.
Level = Literal["count", "serious", "warning", "note"]

# A finding's effect on the gate, strongest first: "undecided" overrides even a failure, "fail" fails the gate,
# and "no pass" leaves it undecided unless another finding fails it.
GateEffect = Literal["undecided", "fail", "no pass"] | None


@dataclass(frozen=True, kw_only=True)
class Finding(ABC):
    """One observation about a result. The fields of a subclass are published by `Verdict.to_dict()`.

    Attributes:
        metric: The metric's label or the preference's name.
        of_preference: Whether a rule shared by metrics and preferences produced the finding for a preference.
        cases: The names of the affected cases.
        row_indices: The affected rows of the frame, if the finding counts calls rather than whole cases.
        arms: The affected arms, if they are neither `arm` alone nor all arms.
        versus: The arm that `arm` is compared with.
        blocks: Whether the finding rules out a clean win for `arm`, or for every arm if `arm` is None.
    """

    level: Level = "note"
    arm: str | None = None
    metric: str | None = None
    of_preference: bool = field(default=False, repr=False)
    cases: tuple[str, ...] = ()
    row_indices: tuple[int, ...] = field(default=(), repr=False)
    blocks: bool = False
    arms: tuple[str, ...] = ()
    versus: str | None = None

    # Whether the cases were selected by how an arm scored on them.
    by_outcome: ClassVar[bool] = True
    # Overrides `kind` when the finding is about a preference.
    preference_kind: ClassVar[str] = ""

    @property
    def selection(self) -> Selection:
        """The cases and arms that the finding's link opens."""
        arms = self.arms or ((self.arm,) if self.arm is not None else ())
        return Selection(
            cases=self.cases, rows=self.row_indices, arms=arms, baseline=self.versus, by_outcome=self.by_outcome
        )

    @property
    def kind(self) -> str:
        """A stable name for the type, such as "over_budget"."""
        if self.of_preference and self.preference_kind:
            return self.preference_kind
        return re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()

    @abstractmethod
    def sentence(self, data: ResultData) -> str:
        """Describe the finding."""

    def obstacle(self, data: ResultData) -> str:
        """Describe a finding that `blocks`, as a clause to follow "but" in the conclusion."""
        return self.kind.replace("_", " ")

    def gate_effect(self, data: ResultData) -> GateEffect:
        return None

    def scores(self, data: ResultData) -> dict[str, Any]:
        """Return the preference scores that `to_dict()` adds to a finding about a preference."""
        preference = next(preference for preference in preferences(data) if preference.name == self.metric)
        matchup = preference.between(self.arm, self.versus) if self.arm and self.versus else None
        return {"score": matchup_score(matchup)} if matchup else {}

    def measure(self, data: ResultData) -> Measure:
        """Return the measure of the metric that the finding is about."""
        name = strip_marks(str(self.metric))
        return next(measure for measure in (*data.measures, *data.fields) if measure.name == name)

    def with_marked_metric(self) -> Self:
        return replace(self, metric=self.metric and mark_name(self.metric))

    def marked_sentence(self, data: ResultData) -> str:
        """Return the sentence with its arms and its metric marked, as `_ui.names` describes."""
        return self.with_marked_metric().sentence(with_marked_arms(data))


def row_fields(data: ResultData, rows: Mask) -> dict[str, Any]:
    """Return the `Finding` fields that link to these rows."""
    selection = data.select(rows)
    return {"cases": selection.cases, "row_indices": selection.rows}


def is_attainable(more: int, cases: int) -> bool:
    """Return whether collecting `more` cases is realistic for a user who has `cases`."""
    return more <= max(_MAX_EXTRA_CASES, _MAX_EXTRA_FACTOR * cases)
