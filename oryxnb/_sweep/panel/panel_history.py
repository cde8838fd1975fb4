"""What a panel shows of a sweep's other versions: the chart over them, and the comparison with one."""

from pathlib import Path

from markupsafe import Markup

from oryxnb._core.steps import Edit
from oryxnb._result.basis import basis_of
from oryxnb._result.result import EvalResult, combine
from oryxnb._review.edits import prompt_edits
from oryxnb._store.versions import Version
from oryxnb._sweep.history.history import edit_between, load_run, versions_of
from oryxnb._sweep.history.history_chart import over_versions, version_name
from oryxnb._ui.jinja import note_html
from oryxnb._values.prompt_diff import edits_html
from oryxnb._verdict.result_charts import Chart


class PanelHistory:
    """The history as seen from one result.

    Attributes:
        others: The versions to compare with. The first is the previous one, on the same cases where there is one.
        chosen: The one that `comparison` pairs with the result, while that is asked for.
    """

    def __init__(self, store: Path, result: EvalResult) -> None:
        versions = versions_of(store, str(result.name))
        self._store, self._result, self._own = store, result, versions.of_run(result.run_id)
        alike = versions.on_cases_of(self._own.latest) if self._own else []
        ordered = dict.fromkeys([*alike, *versions.recent]) if self._own else {}
        self.others: list[Version] = [each for each in ordered if each is not self._own]
        self.trend: Chart | None = None
        if self._own and self.others and result.metric:
            earlier = [each for each in self.others if each in alike] or self.others
            self.trend = over_versions([self._own, *earlier], result.metric.label)
        self.chosen: Version | None = None
        self.comparison: EvalResult | None = None
        self._edits: dict[str, list[Edit]] = {}

    def compare(self, number: int) -> None:
        """Pair the result with the version of this number."""
        version = next(version for version in self.others if version.number == number)
        self.comparison = combine(before=load_run(version.latest.run_id, self._store), after=self._result)
        self.chosen, self._edits = version, prompt_edits(basis_of(self.comparison).bare)

    def stand_alone(self) -> None:
        self.chosen = self.comparison = None

    def caption_html(self) -> Markup:
        """The caption, over the words that the edit changed."""
        named = {"The prompt" + f" of {name}" * (name != "after"): edits for name, edits in self._edits.items()}
        return note_html(self.caption, "plain") + edits_html(named)

    @property
    def caption(self) -> str:
        """Names the two versions of the comparison, and the edit."""
        assert self.chosen is not None
        assert self._own is not None
        edit = edit_between(self.chosen.latest, self._own.latest)
        return f"Before is {version_name(self.chosen)}, and after is {version_name(self._own)}. What changed: {edit}."
