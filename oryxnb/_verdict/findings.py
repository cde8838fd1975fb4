"""The base class of findings. Each subclass stands beside the rule that yields it, under `rules`."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import with_marked_arms
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._stats.intervals import Mask
from oryxnb._ui.names import marked, plain
from oryxnb._verdict.preferences.figures import matchup_score, preferences

_MORE_CASES, _TIMES_THE_CASES = 500, 4

# "count" stands above the rates. The rest follow them, most serious first.
Level = Literal["count", "serious", "warning", "note"]

# What a finding does to the gate, strongest first: "undecided" puts even a failure in doubt, "fail" fails the gate,
# and "no pass" leaves it undecided unless another finding fails it.
GateEffect = Literal["undecided", "fail", "no pass"] | None


@dataclass(frozen=True, kw_only=True)
class Finding(ABC):
    """One thing to know about a result. The fields of a subclass are published by `Verdict.to_dict()`.

    Attributes:
        metric: The label of the metric, or the name of the preference, that it is about.
        of_preference: Whether a rule that metrics and preferences share found it for a preference.
        cases: The names of the cases that it counts.
        row_indices: The frame's rows that it counts, where it counts calls and not whole cases.
        arms: The arms in which it counts them, if that is neither `arm` alone nor all of them.
        versus: The arm that `arm` is compared with.
        blocks: Whether it rules out a clean win for `arm`, or for every arm if `arm` is None.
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

    # False where the cases were not picked for how an arm did on them.
    by_outcome: ClassVar[bool] = True
    # The `kind` where the finding is about a preference, if that differs.
    preference_kind: ClassVar[str] = ""

    @property
    def selection(self) -> Selection:
        """What its link opens: the cases that it counts, with the arms in which it counts them."""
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
        """Return the figures of a finding about a preference, as the scores in which preferences are reported."""
        preference = next(preference for preference in preferences(data) if preference.name == self.metric)
        matchup = preference.between(self.arm, self.versus) if self.arm and self.versus else None
        return {"score": matchup_score(matchup)} if matchup else {}

    def measure(self, data: ResultData) -> Measure:
        """Return the measure of the metric that the finding is about."""
        return next(measure for measure in data.measures if measure.metric.label == plain(str(self.metric)))

    def with_marked_metric(self) -> Self:
        return replace(self, metric=self.metric and marked(self.metric))

    def marked_sentence(self, data: ResultData) -> str:
        """Return the sentence with its arms and its metric marked, as `_ui.names` describes."""
        return self.with_marked_metric().sentence(with_marked_arms(data))


def counting(data: ResultData, rows: Mask) -> dict[str, Any]:
    """The fields by which a finding leads to these rows."""
    selection = data.select(rows)
    return {"cases": selection.cases, "row_indices": selection.rows}


def followable(more: int, cases: int) -> bool:
    """Whether anyone with `cases` would go and get `more`."""
    return more <= max(_MORE_CASES, _TIMES_THE_CASES * cases)
