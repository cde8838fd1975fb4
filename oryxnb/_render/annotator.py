"""The HTML of the annotator: the output to label, and how the judge stands so far."""

from typing import Any

import numpy as np
from markupsafe import Markup

from oryxnb import _columns
from oryxnb._analysis import judge_rules
from oryxnb._analysis.corrected import Correction
from oryxnb._analysis.diffs import as_text
from oryxnb._analysis.parts import Parts
from oryxnb._analysis.study import Measure, Study
from oryxnb._render import labels, verdict, wording
from oryxnb._render.jinja import render_html
from oryxnb._render.marked import block
from oryxnb._render.style import arm_colours
from oryxnb._render.tables import Table

_DISAGREEMENTS = 20


def item_html(metric: Any, current: Any, *, token: str, whole: bool, can_undo: bool) -> dict[str, Markup]:
    """Only the input, the expected value and the output. The arm and the judge's answer are not in it."""
    given = [("input", current.inputs), ("expected", current.expected)] if current else []
    shown = [(title, block(value, whole=whole)) for title, value in given if value is not None]
    return {
        "item": render_html("annotator_item", given=shown, output=current and block(current.output, whole=whole)),
        "answers": render_html(
            "annotator_answers", answers=labels.answers(metric), token=token, waiting=bool(current), can_undo=can_undo
        ),
    }


def _named(study: Study, row: int) -> str:
    return f"{study.cases[study.case_codes[row]]} from {study.arms[study.arm_codes[row]]}"


def _reason(measure: Measure, parts: Parts, row: int) -> str:
    named = [
        *measure.metric.columns_named()[:1],
        *(c for s in measure.study.scorers_of(measure.metric) for c in s.columns),
    ]
    return next(filter(None, (parts.cell(name + _columns.REASON_SUFFIX, row) for name in named)), "")


def revealed(measure: Measure, parts: Parts, row: int, passed: bool | None) -> str:
    """The judge's answer, once an output has its label. Not the arm: that would give away the case's other output."""
    words, said = labels.answers(measure.metric), float(measure.reading.values[row])
    if passed is None:
        return "Skipped."
    told = f"You said {words[not passed]}."
    if measure.metric.by_people:
        return told
    judged = f"gave {said:g}" if not measure.is_rate else "agreed" if said == passed else f"said {words[not said]}"
    return f"{told} The judge {judged}. {wording.brief(_reason(measure, parts, row))}".strip()


def standing_html(measure: Measure, parts: Parts, progress: dict[str, tuple[int, int]], seen: set[int]) -> Markup:
    """Disagreements are shown only on the rows that this annotator has `seen`, so that a second one stays blind."""
    found, study, words = Correction(measure), measure.study, labels.answers(measure.metric)
    counts = [f"{cell:,}" for cell in found.alignment.table]
    confusion = Table(
        title="Judge against people",
        header=["", f"people: {words[0]}", f"people: {words[1]}"],
        rows=[[f"judge: {words[0]}", *counts[:2]], [f"judge: {words[1]}", *counts[2:]]],
    )
    tables = [confusion, labels.corrected_table(found)] * bool(found.alignment.n)
    tables += [verdict.measure_table(measure)] * measure.metric.by_people
    wrong = [row for row in np.flatnonzero(measure.reading.values == 1 - found.sample).tolist() if row in seen]
    disagreements = [
        {
            "name": _named(study, row),
            "said": words[not measure.reading.values[row]],
            "output": wording.brief(as_text(parts.value(_columns.OUTPUT, row))),
            "reason": wording.brief(_reason(measure, parts, row)),
        }
        for row in wrong[:_DISAGREEMENTS]
    ]
    findings = (each for rule in (judge_rules.corrected_claims, judge_rules.about_the_labels) for each in rule(study))
    notes = [*found.alignment.warnings] if found.alignment.n else []
    notes += [wording.sentence(each, study) for each in findings if each.metric == measure.metric.label]
    if not measure.is_rate:
        notes.append("This judge gives scores. Labels can correct only a pass or fail, such as score >= 0.7.")
    return render_html(
        "annotator_standing",
        progress=progress,
        colours=arm_colours(study.arms),
        figures=found.alignment.figures if found.alignment.n else {},
        tables=tables,
        notes=notes,
        wrong=len(wrong),
        disagreements=disagreements,
    )
