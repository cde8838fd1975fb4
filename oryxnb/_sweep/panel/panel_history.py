"""The part of a panel that shows a sweep's other versions: the trend chart, and the comparison with one version."""

from pathlib import Path

from markupsafe import Markup

from oryxnb._core.steps import Edit
from oryxnb._result.result import EvalResult, combine
from oryxnb._result.result_state import result_state
from oryxnb._review.edits import prompt_edits
from oryxnb._store.versions import Version
from oryxnb._sweep.history.history import describe_changes, load_run, versions_of
from oryxnb._sweep.history.history_chart import trend_chart, version_name
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.jinja import note_html
from oryxnb._values.prompt_diff import edits_html


class PanelHistory:
    """A sweep's history, relative to one result.

    Attributes:
        others: The versions to compare with. The first is the previous version, preferably on the same cases.
        chosen: The version that `comparison` pairs with the result, or None if no comparison is shown.
    """

    def __init__(self, store: Path, result: EvalResult) -> None:
        versions = versions_of(store, str(result.name))
        self._store, self._result = store, result
        self._version = versions.of_run(result.run_id)
        same_cases = versions.with_same_cases(self._version.latest) if self._version else []
        ordered = dict.fromkeys([*same_cases, *versions.recent]) if self._version else {}
        self.others: list[Version] = [version for version in ordered if version is not self._version]
        self.trend: Chart | None = None
        if self._version and self.others and result.metric:
            earlier = [version for version in self.others if version in same_cases] or self.others
            self.trend = trend_chart([self._version, *earlier], result.metric.label)
        self.chosen: Version | None = None
        self.comparison: EvalResult | None = None
        self._edits: dict[str, list[Edit]] = {}

    def compare(self, number: int) -> None:
        """Compare the result with the version that has this number."""
        version = next(version for version in self.others if version.number == number)
        self.comparison = combine(before=load_run(version.latest.run_id, self._store), after=self._result)
        self.chosen, self._edits = version, prompt_edits(result_state(self.comparison).unlabelled)

    def clear_comparison(self) -> None:
        self.chosen = self.comparison = None

    def caption_html(self) -> Markup:
        """Render the caption, followed by the diff of each edited prompt."""
        edits_by_title = {
            "The prompt" if name == "after" else f"The prompt of {name}": edits for name, edits in self._edits.items()
        }
        return note_html(self.caption, "plain") + edits_html(edits_by_title)

    @property
    def caption(self) -> str:
        """A sentence that names the two compared versions and says what changed."""
        assert self.chosen is not None
        assert self._version is not None
        edit = describe_changes(self.chosen.latest, self._version.latest)
        return (
            f"Before is {version_name(self.chosen)}, and after is {version_name(self._version)}. What changed: {edit}."
        )
