"""One case in the viewer: its input, then each arm's output with its scores, tags and transcript."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from markupsafe import Markup

from oryxnb._core import column_names
from oryxnb._core.run_info import PairJudgement
from oryxnb._labels.disagreements import Disagreement
from oryxnb._metrics.judgements import is_consistent, ordered_answers, score_of
from oryxnb._metrics.row_values import step_count, steps_of
from oryxnb._review.viewer.case_view import ArmView, CaseView, MetricStatus, Output, ScoreCell, case_view
from oryxnb._review.viewer.viewer_state import ViewerState
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import Scale, count, price
from oryxnb._ui.phrases import shorten_message
from oryxnb._ui.style import arm_colours
from oryxnb._values.diffs import as_text
from oryxnb._values.steps_html import steps_html
from oryxnb._values.turn_details import ChatSource
from oryxnb._values.value_html import RenderOptions, titled_values_html, value_html
from oryxnb.scorers._retrieval import relevant_positions

SIGNS = {"pass": "✓", "fail": "✗", "mixed": "◐", "value": "•", "unscored": "?", "error": "!", "none": "–"}
_MAX_REPEATS = 30
_UNMEASURED = {"call": "a call failed", "judge": "the judge gave no answer", "due": "it is still due"}

# A "live" view has a kernel, a "page" embeds all that its script can show, and a "static" view has no controls.
Medium = Literal["live", "page", "static"]


@dataclass(kw_only=True)
class Position:
    """The user's position in the list, and how the open case is shown.

    Attributes:
        reps: The repeat that the user chose, by arm.
        tagging: The arm whose output the user chose to tag.
    """

    index: int = 0
    highlight: bool = True
    rendered: bool = False
    transcripts: bool = False
    unfolded: bool = False
    reps: dict[str, int] = field(default_factory=dict)
    tagging: str | None = None

    def at(self, index: int) -> "Position":
        """Return the position of another case, without the choices made for this case."""
        return replace(self, index=index, unfolded=False, reps={}, tagging=None)


def status_text(status: MetricStatus) -> str:
    """Format a status, such as "pass", "2/3 pass", "0.62", "error" or "not scored"."""
    if not status.scored:
        return {"error": "error", "unscored": "not scored"}.get(status.state, "")
    errors = f", {count(status.errors, 'error')}" if status.errors else ""
    if status.mean is not None:
        return Scale(False).value(status.mean) + errors
    return (status.state if status.scored == 1 else f"{status.passed}/{status.scored} pass") + errors


def score_text(score: ScoreCell) -> str:
    if score.unit == "$" and isinstance(score.value, float):
        return price(score.value)
    return Scale(False).value(score.value) if isinstance(score.value, float) else as_text(score.value)


def _tool_calls(output: Output) -> Any:
    try:
        calls = enumerate(output.tool_calls, 1)
        return {f"{n} {call['name']}": {"args": call["args"], "result": call["result"]} for n, call in calls}
    except (TypeError, KeyError):  # A frame that was made by hand, or read back from CSV, may hold anything.
        return output.tool_calls


def _describe_outcome(pair: PairJudgement) -> str:
    score = score_of(pair)
    if score is None:
        return f"NOT MEASURED: {_UNMEASURED[pair.unmeasured or 'judge']}"
    if score != 0.5:
        return f"{pair.arm if score > 0.5 else pair.versus} is preferred"
    if pair.equal:
        return "a tie, since the outputs are equal"
    return "a tie, since the judge changed its mind with the order" if is_consistent(pair) is False else "a tie"


class OpenCase:
    """Renders one case in the arms of a viewer's query.

    Attributes:
        chosen: The displayed repeat of each arm that has outputs.
    """

    def __init__(self, state: ViewerState, case: int, position: Position, medium: Medium) -> None:
        self.case = case
        self._index, self._position, self._medium = state.index, position, medium
        listing, self._annotator = state.listing, state.book.annotator
        self._versus = listing.kinds.versus
        self.view: CaseView = case_view(self._index, case, state.query.arms, state.row_tags)
        self._arms = {arm.name: arm for arm in self.view.arms if arm.outputs}
        self.chosen = {}
        for name, arm in self._arms.items():
            rows = [output.row for output in arm.outputs]
            default = rows.index(listing.row_to_open(state.query.filter, rows))
            self.chosen[name] = _repeat(arm, position.reps.get(name, default))
        self._options = RenderOptions(
            whole=position.unfolded, rendered=position.rendered, live=medium == "live", switchable=medium == "page"
        )
        self._verbatim = replace(self._options, rendered=False, switchable=False)

    @property
    def tagging(self) -> str | None:
        """The arm to tag: the user's choice, else the first arm that went wrong, with baselines last."""
        if self._position.tagging in self.chosen:
            return self._position.tagging

        def rank(arm: str) -> tuple[bool, bool]:
            row, wrong = self.chosen[arm].row, self._index.wrong
            went_wrong = self._index.crashed[row] or (wrong is not None and wrong[row])
            return not went_wrong, arm not in self._versus

        return min(self.chosen, key=rank, default=None)

    def _disputes(self) -> list[Disagreement]:
        """Return the distinct label disagreements about the rendered outputs."""
        rows = [output.row for arm in self._arms.values() for output in self._rendered_outputs(arm)]
        unique = {id(dispute): dispute for row in rows for _, dispute in self._index.disputes.get(row, ())}
        return list(unique.values())

    def _rendered_outputs(self, arm: ArmView) -> list[Output]:
        if not arm.outputs:
            return []
        chosen = self.chosen[arm.name]
        if self._medium != "page":
            return [chosen]
        return [output for output in arm.outputs if output.rep < _MAX_REPEATS or output is chosen]

    def _diff_targets(self, arm: str, output: Output) -> dict[str, Output]:
        """Return the outputs to diff against: the baseline's or, for a baseline, those of the arms compared with it."""
        names = [self._versus[arm]] if arm in self._versus else [a for a, v in self._versus.items() if v == arm]
        present = [name for name in names if name in self._arms and self._position.highlight]
        if self._medium == "page":
            return {name: _repeat(self._arms[name], output.rep) for name in present}
        return {name: self.chosen[name] for name in present}

    def _transcript(self, arm: str, output: Output, targets: dict[str, Output]) -> Markup:
        data, row_values = self._index.data, self._index.row_values
        name = next(iter(targets), None)
        versus = None
        if name is not None and (steps := steps_of(data, row_values, targets[name].row)):
            versus = name, steps
        options = replace(self._options, switchable=False)
        return steps_html(steps_of(data, row_values, output.row), options, versus, baseline=arm not in self._versus)

    def _source(self, arm: str, output: Output) -> ChatSource:
        tools = [call.get("name", "") for call in output.tool_calls if isinstance(call, dict)]
        return ChatSource(arm, partial(steps_of, self._index.data, self._index.row_values, output.row), tools)

    def _literal_html(self, value: Any) -> Markup | None:
        return None if value is None else value_html(value, self._verbatim)

    def _call(self, arm: str, output: Output) -> dict[str, Any]:
        index, options, baseline = self._index, self._options, arm not in self._versus
        targets = self._diff_targets(arm, output)
        answered = {name: target for name, target in targets.items() if not target.error and not target.bad_reply}

        literal = self._literal_html
        sections = {"Its input": literal(output.inputs), "Its expected value": literal(output.expected)}
        if output.tool_calls:
            other_calls = [_tool_calls(target) for target in answered.values()]
            sections["Tool calls"] = value_html(_tool_calls(output), self._verbatim, other_calls, baseline=baseline)
        elif not output.error and any(call.tool_calls for column in self.view.arms for call in column.outputs):
            sections["Tool calls"] = Markup('<div class="oryx-hint">No tool was called.</div>')
        sections["NOT SCORED: the call failed"] = literal(output.error)
        sections["Counted as a wrong answer"] = literal(output.bad_reply)

        body = None
        if not output.error and not output.bad_reply and index.row_values.has(column_names.OUTPUT):
            others = [target.output for target in answered.values()]
            relevant = relevant_positions({score.name: score.reason for score in output.scores})
            body = value_html(
                output.output,
                options,
                others,
                beside=[self.view.expected],
                baseline=baseline,
                relevant=relevant,
                sources=[self._source(*call) for call in ((arm, output), *answered.items())],
            )
        steps = step_count(index.data, index.row_values, output.row)
        opened = self._medium == "page" or (self._medium == "live" and self._position.transcripts)
        return {
            "output": output,
            "visible": output is self.chosen[arm],
            "sections": {title: html for title, html in sections.items() if html},
            "body": body,
            "truncated": bool(index.added_cell(column_names.TRUNCATED, output.row)),
            "scores": [(score, shorten_message(score_text(score)), literal(score.reason)) for score in output.scores],
            "crash": literal(output.evaluator_error),
            "notes": [] if output.row in index.disputes else index.notes.get(output.row, []),
            "steps": steps and f"Transcript, {count(steps, 'step')}",
            "transcript": self._transcript(arm, output, targets) if steps and opened else None,
        }

    def _judgements(self) -> list[dict[str, Any]]:
        """Return the pairwise judgements of the rendered outputs, with the judge's answer in each order."""
        judgements = []
        for pair in self._index.pairs.get(self.view.name, ()):
            if pair.arm not in self._arms or pair.versus not in self._arms:
                continue
            rows = [output.row for output in self._rendered_outputs(self._arms[pair.arm])]
            if not any(self._index.row_values.cell(column_names.REP, row) in (pair.rep, None) for row in rows):
                continue
            repeat = f", repeat {pair.rep + 1}" if len(self._arms[pair.arm].outputs) > 1 else ""
            orders = [(order, self._literal_html(order.reason or None)) for order in ordered_answers(pair)]
            judgements.append(
                {
                    "title": f"{pair.name}: {pair.arm} against {pair.versus}{repeat}",
                    "outcome": _describe_outcome(pair),
                    "error": self._literal_html(pair.error or None),
                    "orders": orders,
                }
            )
        return judgements

    def html(self) -> Markup:
        view, arms, live = self.view, self._index.data.arms, self._medium == "live"
        return render_html(
            "viewer_case",
            name=view.name,
            case_values=titled_values_html([("input", view.inputs), ("expected", view.expected)], self._options),
            columns=[
                (arm, [self._call(arm.name, output) for output in self._rendered_outputs(arm)]) for arm in view.arms
            ],
            chosen=self.chosen,
            baselines=set(self._versus.values()),
            judgements=self._judgements(),
            disputes=self._disputes(),
            colours=arm_colours(arms),
            arms=arms,
            medium=self._medium,
            annotator=self._annotator,
            tagging=self.tagging,
            labels=self._index.annotator_labels if live else None,
            signs=SIGNS,
            status_text=status_text,
            max_repeats=_MAX_REPEATS,
        )


def _repeat(arm: ArmView, rep: int) -> Output:
    return arm.outputs[min(rep, len(arm.outputs) - 1)]
