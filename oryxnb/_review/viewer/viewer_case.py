"""One case in the viewer: its input, then each arm's output with its scores, tags and transcript."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from markupsafe import Markup

from oryxnb._core import column_names
from oryxnb._core.run_info import PairJudgement
from oryxnb._labels.disagreements import Disagreement
from oryxnb._labels.label_book import Subject
from oryxnb._metrics.judgements import is_consistent, score_of, showings
from oryxnb._metrics.row_values import step_count, steps_of
from oryxnb._review.viewer.browser import Browser
from oryxnb._review.viewer.case_view import ArmView, CaseView, Output, ScoreCell, Standing, case_view
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import Scale, count, price
from oryxnb._ui.phrases import brief
from oryxnb._ui.style import arm_colours
from oryxnb._values.diffs import as_text
from oryxnb._values.drawing import Look, given_html, value_html
from oryxnb._values.steps_html import steps_html

SIGNS = {"pass": "✓", "fail": "✗", "mixed": "◐", "value": "•", "unscored": "?", "error": "!", "none": "–"}
_REPEATS = 30
_UNMEASURED = {"call": "a call failed", "judge": "the judge gave no answer", "due": "it is still due"}

# A "live" view has a kernel to ask. A "page" holds all that its script can show, and a "still" has no controls.
Medium = Literal["live", "page", "still"]


@dataclass(kw_only=True)
class Position:
    """Where a reader is in the list, and how the open case is shown.

    Attributes:
        reps: The repeat that the reader chose, by arm.
        tagging: The arm whose output the reader chose to tag.
    """

    place: int = 0
    highlight: bool = True
    rendered: bool = False
    transcripts: bool = False
    whole: bool = False
    reps: dict[str, int] = field(default_factory=dict)
    tagging: str | None = None

    def at(self, place: int) -> "Position":
        """On another case, with what was chosen for this one forgotten."""
        return replace(self, place=place, whole=False, reps={}, tagging=None)


def standing_text(found: Standing) -> str:
    """ "pass", "2/3 pass", "0.62", "error" or "not scored"."""
    if not found.scored:
        return {"error": "error", "unscored": "not scored"}.get(found.state, "")
    errors = f", {count(found.errors, 'error')}" if found.errors else ""
    if found.mean is not None:
        return Scale(False).value(found.mean) + errors
    return (found.state if found.scored == 1 else f"{found.passed}/{found.scored} pass") + errors


def score_text(score: ScoreCell) -> str:
    if score.unit == "$" and isinstance(score.value, float):
        return price(score.value)
    return Scale(False).value(score.value) if isinstance(score.value, float) else as_text(score.value)


def _tools(output: Output) -> Any:
    try:
        calls = enumerate(output.tool_calls, 1)
        return {f"{n} {call['name']}": {"args": call["args"], "result": call["result"]} for n, call in calls}
    except (TypeError, KeyError):  # A frame that was made by hand, or read back from CSV, may hold anything.
        return output.tool_calls


def _outcome(pair: PairJudgement) -> str:
    score = score_of(pair)
    if score is None:
        return f"NOT MEASURED: {_UNMEASURED[pair.unmeasured or 'judge']}"
    if score != 0.5:
        return f"{pair.arm if score > 0.5 else pair.versus} is preferred"
    if pair.equal:
        return "a tie, since the outputs are equal"
    return "a tie, since the judge changed its mind with the order" if is_consistent(pair) is False else "a tie"


class OpenCase:
    """A case in the arms of a browser's query.

    Attributes:
        chosen: The repeat on show in each arm that has any.
    """

    def __init__(self, browser: Browser, case: int, position: Position, medium: Medium) -> None:
        self.case = case
        self._index, self._position, self._medium = browser.index, position, medium
        listing, self._annotator = browser.listing, browser.book.annotator
        self._versus = listing.kinds.versus
        self.view: CaseView = case_view(self._index, case, browser.query.arms, browser.book.tags.now.by_row)
        self._arms = {arm.name: arm for arm in self.view.arms if arm.outputs}
        self.chosen = {}
        for name, arm in self._arms.items():
            rows = [output.row for output in arm.outputs]
            usual = rows.index(listing.row_to_open(browser.query.filter, rows))
            self.chosen[name] = _repeat(arm, position.reps.get(name, usual))
        self._look = Look(
            whole=position.whole, rendered=position.rendered, live=medium == "live", switchable=medium == "page"
        )
        self._literal = replace(self._look, rendered=False, switchable=False)

    @property
    def tagging(self) -> str | None:
        """The arm that a tag goes to: the one chosen, else the first that went wrong, and a baseline last."""
        if self._position.tagging in self.chosen:
            return self._position.tagging

        def rank(arm: str) -> tuple[bool, bool]:
            row, wrong = self.chosen[arm].row, self._index.wrong
            went_wrong = self._index.crashed[row] or (wrong is not None and wrong[row])
            return not went_wrong, arm not in self._versus

        return min(self.chosen, key=rank, default=None)

    def disputes(self) -> list[tuple[Subject, Disagreement]]:
        """Each disagreement about an output on show, once."""
        rows = [output.row for arm in self._arms.values() for output in self._drawn(arm)]
        found = {id(each[1]): each for row in rows for each in self._index.disputes.get(row, ())}
        return list(found.values())

    def _drawn(self, arm: ArmView) -> list[Output]:
        if not arm.outputs:
            return []
        chosen = self.chosen[arm.name]
        if self._medium != "page":
            return [chosen]
        return [output for output in arm.outputs if output.rep < _REPEATS or output is chosen]

    def _rivals(self, arm: str, output: Output) -> dict[str, Output]:
        """What an output is marked against: its baseline's, or for a baseline those of the arms compared with it."""
        names = [self._versus[arm]] if arm in self._versus else [a for a, v in self._versus.items() if v == arm]
        present = [name for name in names if name in self._arms and self._position.highlight]
        if self._medium == "page":
            return {name: _repeat(self._arms[name], output.rep) for name in present}
        return {name: self.chosen[name] for name in present}

    def _transcript(self, arm: str, output: Output, rivals: dict[str, Output]) -> Markup:
        data, parts = self._index.data, self._index.parts
        steps = {name: steps_of(data, parts, rival.row) for name, rival in list(rivals.items())[:1]}
        versus = next(((name, found) for name, found in steps.items() if found), None)
        look = replace(self._look, switchable=False)
        return steps_html(steps_of(data, parts, output.row), look, versus, baseline=arm not in self._versus)

    def _call(self, arm: str, output: Output) -> dict[str, Any]:
        index, look, baseline = self._index, self._look, arm not in self._versus
        rivals = self._rivals(arm, output)
        answered = [rival for rival in rivals.values() if not rival.error and not rival.bad_reply]

        def literal(value: Any) -> Markup | None:
            return None if value is None else value_html(value, self._literal)

        sections = {"Its input": literal(output.inputs), "Its expected value": literal(output.expected)}
        if output.tool_calls:
            theirs = [_tools(rival) for rival in answered]
            sections["Tool calls"] = value_html(_tools(output), self._literal, theirs, baseline=baseline)
        elif not output.error and any(each.tool_calls for other in self.view.arms for each in other.outputs):
            sections["Tool calls"] = Markup('<div class="oryx-hint">No tool was called.</div>')
        sections["NOT SCORED: the call failed"] = literal(output.error)
        sections["Counted as a wrong answer"] = literal(output.bad_reply)

        body = None
        if not output.error and not output.bad_reply and index.parts.has(column_names.OUTPUT):
            others = [rival.output for rival in answered]
            body = value_html(output.output, look, others, beside=[self.view.expected], baseline=baseline)
        steps = step_count(index.data, index.parts, output.row)
        opened = self._medium == "page" or (self._medium == "live" and self._position.transcripts)
        truncated = index.data.facts.added.get(column_names.TRUNCATED)
        return {
            "output": output,
            "shown": output is self.chosen[arm],
            "sections": {title: html for title, html in sections.items() if html},
            "body": body,
            "truncated": bool(truncated and index.parts.cell(truncated, output.row)),
            "scores": [(score, brief(score_text(score)), literal(score.reason)) for score in output.scores],
            "crash": literal(output.evaluator_error),
            "notes": [] if output.row in index.disputes else index.notes.get(output.row, []),
            "steps": steps and f"Transcript, {count(steps, 'step')}",
            "transcript": self._transcript(arm, output, rivals) if steps and opened else None,
        }

    def _judgements(self) -> list[dict[str, Any]]:
        """What a pairwise judge said of the outputs on show, in each order."""
        found = []
        for pair in self._index.pairs.get(self.view.name, ()):
            if pair.arm not in self._arms or pair.versus not in self._arms:
                continue
            rows = [output.row for output in self._drawn(self._arms[pair.arm])]
            if not any(self._index.parts.cell(column_names.REP, row) in (pair.rep, None) for row in rows):
                continue
            repeat = f", repeat {pair.rep + 1}" if len(self._arms[pair.arm].outputs) > 1 else ""
            orders = [(each, each.reason and value_html(each.reason, self._literal)) for each in showings(pair)]
            found.append(
                {
                    "title": f"{pair.name}: {pair.arm} against {pair.versus}{repeat}",
                    "outcome": _outcome(pair),
                    "error": pair.error and value_html(pair.error, self._literal),
                    "orders": orders,
                }
            )
        return found

    def html(self) -> Markup:
        view, arms, live = self.view, self._index.data.arms, self._medium == "live"
        return render_html(
            "viewer_case",
            name=view.name,
            given=given_html([("input", view.inputs), ("expected", view.expected)], self._look),
            columns=[(arm, [self._call(arm.name, output) for output in self._drawn(arm)]) for arm in view.arms],
            chosen=self.chosen,
            baselines=set(self._versus.values()),
            judgements=self._judgements(),
            disputes=[dispute for _, dispute in self.disputes()],
            colours=arm_colours(arms),
            arms=arms,
            medium=self._medium,
            annotator=self._annotator,
            tagging=self.tagging,
            labels=self._index.given if live else None,
            signs=SIGNS,
            said=standing_text,
            most_repeats=_REPEATS,
        )


def _repeat(arm: ArmView, rep: int) -> Output:
    return arm.outputs[min(rep, len(arm.outputs) - 1)]
