"""The HTML of the annotator. Until an output has its answer, nothing here tells its arm or what anyone said of it."""

import math
from collections.abc import Sequence

from markupsafe import Markup

from oryxnb._labels.annotator.personal_queue import PersonalQueue
from oryxnb._labels.correction.alignment import Alignment
from oryxnb._labels.label_book import Subject
from oryxnb._labels.phrases import meaning
from oryxnb._labels.questions import Ask, Question
from oryxnb._ui.jinja import render_html, sendable
from oryxnb._ui.phrases import brief
from oryxnb._ui.tables import Table
from oryxnb._values.drawing import Look, given_html, rendered_toggle, titled_html, value_html

_KEY_NAMES = {"ArrowLeft": "←", "ArrowRight": "→"}


def _labelled(queue: PersonalQueue) -> str:
    done = queue.done().values()
    skipped = sum(label.skipped for label in done)
    return f"{len(done) - skipped:,} of {queue.total:,} labelled" + (f", {skipped:,} skipped" if skipped else "")


def _output_html(question: Question, row: int, output: object, look: Look) -> Markup:
    if output is None and question.data.bad_replies[row]:
        return Markup('<span class="oryx-hint">The model gave a reply that could not be used.</span>')
    return value_html(output, look)


def _item_html(question: Question, ask: Ask, look: Look) -> Markup:
    inputs, expected, outputs = question.shown(ask)
    boxes = [
        Markup('<div class="oryx-output">{}</div>').format(_output_html(question, row, output, look))
        for row, output in zip(ask.rows, outputs, strict=True)
    ]
    given = given_html([("input", inputs), ("expected", expected)], look)
    if len(boxes) == 1:
        return given + titled_html("output", boxes[0])
    side = Markup('<section aria-label="{0} output"><div class="oryx-muted">{0}</div>{1}</section>')
    both = Markup().join(side.format(name, box) for name, box in zip(("first", "second"), boxes, strict=True))
    return given + Markup('<div class="oryx-pair">{}</div>').format(both)


def _subject_name(subject: Subject) -> str:
    return f"Pairs: {subject}" if isinstance(subject, str) else f"Outputs: {subject.label}"


def annotator_html(
    queue: PersonalQueue,
    ask: Ask | None,
    *,
    look: Look,
    turn: int,
    note: str,
    last: str,
    subjects: Sequence[Subject],
) -> Markup:
    """`turn` goes with each answer, so that one given before the output was drawn can be told."""
    choices = [(_subject_name(each), at, each == queue.question.subject) for at, each in enumerate(subjects)]
    question, keys = queue.question, queue.question.answers.keys
    buttons = [
        {"word": word, "keys": keys.get(word, ""), "hint": _KEY_NAMES.get(first, first)}
        for word in question.answers.choices
        for first in [keys.get(word, "").partition(" ")[0]]
    ]
    return render_html(
        "annotator",
        question=question,
        annotator=queue.annotator,
        subjects={"Label": choices} if len(choices) > 1 else {},
        labelled=_labelled(queue),
        toggle=rendered_toggle(look),
        item=ask and _item_html(question, ask, look),
        buttons=buttons,
        turn=turn,
        note=note,
        last=last,
        can_undo=queue.last() is not None,
    )


def revealed(question: Question, ask: Ask, value: float | None) -> str:
    """The judge's answer, once a person has given theirs. Not the arm: that would give away the case's other output."""
    if value is None:
        return "Skipped."
    answers = question.answers
    told = f"On the last one you said {answers.word(value)}."
    if math.isnan(ask.judged):
        return told
    judge = "agreed" if answers.word(ask.judged) == answers.word(value) else f"said {answers.word(ask.judged)}"
    return f"{told} The judge {judge}. {brief(question.reason(ask))}".strip()


def _confusion(aligned: Alignment, question: Question) -> Table:
    (yes, no), counts = question.answers.choices, [f"{cell:,g}" for cell in aligned.table]
    return Table(
        title="The judge against you",
        header=["", f"you: {yes}", f"you: {no}"],
        rows=[[f"judge: {yes}", *counts[:2]], [f"judge: {no}", *counts[2:]]],
    )


def agreement_html(queue: PersonalQueue) -> Markup:
    """From this person's own labels only: a figure from someone else's could tell what they answered."""
    aligned, question = queue.alignment(), queue.question
    counts = [[group, f"{done:,} of {total:,}"] for group, (done, total) in queue.progress().items()]
    tables = [_confusion(aligned, question)] if isinstance(aligned, Alignment) and aligned.n else []
    return render_html(
        "annotator_agreement",
        meaning=meaning(aligned, question.subject, "you") if aligned.n else "",
        figures=aligned.figures if aligned.n else {},
        tables=[*tables, Table(title="Your labels", header=["arm", "labelled"], rows=counts)],
        notes=[*(aligned.warnings if aligned.n else ()), *filter(None, [question.caveat])],
    )


def summary_text(queue: PersonalQueue) -> str:
    counts = ", ".join(f"{group} {done:,} of {total:,}" for group, (done, total) in queue.progress().items())
    aligned = queue.alignment()
    return f"Labelled for {queue.question.title}: {counts}." + (f"\n{aligned}" if aligned.n else "")


def summary_html(queue: PersonalQueue) -> Markup:
    """For where there is no kernel to label with."""
    return Markup(
        '<div><span class="oryx-title">{}</span> <span class="oryx-muted">{} by {}</span></div>'
        '<details class="oryx-fold"><summary>Agreement so far</summary>{}</details>'
    ).format(*map(sendable, (queue.question.title, _labelled(queue), queue.annotator)), agreement_html(queue))
