"""The HTML of the diff viewer: its controls, one page of its list, and one case."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from markupsafe import Markup

from oryxnb import _columns
from oryxnb._analysis.browse import FILTERS, Index, Query
from oryxnb._analysis.case_view import CaseView, Output, Score, Standing, case_view, standing, telling_repeat
from oryxnb._analysis.diffs import as_text, leaves
from oryxnb._analysis.labelled import Given
from oryxnb._render.jinja import render_html
from oryxnb._render.labels import answers
from oryxnb._render.marked import Block, block
from oryxnb._render.numbers import Scale, count
from oryxnb._render.style import arm_colours
from oryxnb._render.wording import brief

PAGE = 20
_SLICE_VALUES = 100
_REPEATS = 30
_KINDS = {"worse": "worse", "regressions": "guardrail", "errors": "error", "improvements": "better"}
_SIGNS = {"pass": "✓", "fail": "✗", "mixed": "◐", "value": "•", "unscored": "?", "error": "!", "none": "–"}


@dataclass(kw_only=True)
class Position:
    """Where a reader is in the list, and how the open case is shown. `reps` has the chosen repeat, by arm."""

    place: int = 0
    highlight: bool = True
    whole: bool = False
    reps: dict[str, int] = field(default_factory=dict)


def standing_text(found: Standing) -> str:
    """ "pass", "2/3 pass", "0.62", "error" or "not scored"."""
    if not found.scored:
        return {"error": "error", "unscored": "not scored"}.get(found.state, "")
    errors = f", {count(found.errors, 'error')}" * bool(found.errors)
    if found.mean is not None:
        return Scale(False).value(found.mean) + errors
    return (found.state if found.scored == 1 else f"{found.passed}/{found.scored} pass") + errors


def score_text(score: Score) -> str:
    return Scale(False).value(score.value) if isinstance(score.value, float) else as_text(score.value)


def slice_choices(index: Index) -> list[tuple[str, str]]:
    return [(key, value) for key in index.study.settings.slices for value in index.groups(key)[1][:_SLICE_VALUES]]


def controls_html(index: Index, query: Query, position: Position, title: str) -> Markup:
    arms = index.study.arms
    return render_html(
        "viewer_controls",
        query=query,
        counts=index.listing(query).counts,
        filters=FILTERS,
        arms=arms,
        colours=arm_colours(arms),
        slices=slice_choices(index),
        highlight=position.highlight,
        title=title,
    )


def _recognisable(index: Index, case: int) -> str:
    """A case that was named from a hash goes by its input."""
    name = index.study.cases[case]
    inputs = index.parts.value(_columns.INPUT, index.parts.first_row(case)) if name.startswith("case-") else None
    hashed = inputs is not None and re.fullmatch(r"case-[0-9a-f]{10}(-\d+)?", name)
    return ", ".join(as_text(leaf)[:200] for _, leaf in islice(leaves(inputs), 3)) if hashed else name


def list_html(index: Index, query: Query, position: Position) -> Markup:
    listing, start = index.listing(query), position.place // PAGE * PAGE
    arms = {arm: index.study.arms.index(arm) for arm in query.arms}
    entries = [
        {
            "place": place,
            "name": brief(_recognisable(index, case)),
            "kind": next((word for kind, word in _KINDS.items() if listing.kinds[kind][case]), ""),
            "marks": [(arm, standing(index, index.parts.rows(case, code))) for arm, code in arms.items()],
        }
        for place, case in enumerate(listing.cases[start : start + PAGE].tolist(), start)
    ]
    return render_html(
        "viewer_list",
        entries=entries,
        chosen=position.place,
        start=start,
        total=len(listing.cases),
        page=PAGE,
        signs=_SIGNS,
        said=standing_text,
    )


def _tools(output: Output) -> dict[str, Any]:
    calls = enumerate(output.tool_calls, 1)
    return {f"{n} {call['name']}": {"args": call["args"], "result": call["result"]} for n, call in calls}


def _arm_columns(view: CaseView, position: Position) -> list[dict[str, Any]]:
    usual = telling_repeat(view)
    chosen = [
        a.outputs[min(position.reps.get(a.name, usual), len(a.outputs) - 1)] if a.outputs else None for a in view.arms
    ]
    sound = [output if output and not output.error and position.highlight else None for output in chosen]

    def shown(value: Any) -> Block | None:
        return None if value is None else block(value, whole=position.whole)

    columns = []
    for place, (arm, output) in enumerate(zip(view.arms, chosen, strict=True)):
        column: dict[str, Any] = {"arm": arm, "output": output}
        if output:
            others = [each for each in (sound[:1] if place else sound[1:]) if each]
            marks = {"baseline": not place, "whole": position.whole}
            column |= {
                "inputs": shown(output.inputs),
                "expected": shown(output.expected),
                "error": shown(output.error),
                "crash": shown(output.evaluator_error),
                "body": None if output.error else block(output.output, [each.output for each in others], **marks),
                "tools": block(_tools(output), list(map(_tools, others)), **marks) if output.tool_calls else None,
                "scores": [(score, brief(score_text(score)), shown(score.reason)) for score in output.scores],
            }
        columns.append(column)
    return columns


def case_html(index: Index, query: Query, position: Position, *, live: bool, labels: Given | None = None) -> Markup:
    """With `labels` come the buttons that give one."""
    cases = index.listing(query).cases
    if not len(cases):
        return Markup('<div class="oryx-muted oryx-empty">{}</div>').format(nothing_text(query))
    view = case_view(index, int(cases[position.place]), query.arms)
    given: Sequence[tuple[str, Any]] = ("input", view.inputs), ("expected", view.expected)
    return render_html(
        "viewer_case",
        name=view.name,
        given=[(title, block(value, whole=position.whole)) for title, value in given if value is not None],
        columns=_arm_columns(view, position),
        colours=arm_colours(index.study.arms),
        arms=index.study.arms,
        live=live,
        labels=labels and labels.rows,
        answers=labels and answers(labels.metric),
        criterion=labels and labels.metric.label,
        signs=_SIGNS,
        said=standing_text,
        most_repeats=_REPEATS,
    )


def nothing_text(query: Query) -> str:
    narrowed = query.search.strip() or query.slice or query.only is not None
    if query.filter == FILTERS[0] and not narrowed:
        return "The arms agree on every case, and no call failed." if len(query.arms) > 1 else "No call failed."
    return "No case matches."
