"""The annotator's HTML. It reveals neither an output's arm nor anyone's answer until the output is labelled."""

import math

from markupsafe import Markup

from oryxnb._core.printable import escape_unprintable
from oryxnb._labels.annotator.personal_queue import PersonalQueue
from oryxnb._labels.correction.alignment import Alignment
from oryxnb._labels.label_book import Subject
from oryxnb._labels.phrases import describe_alignment
from oryxnb._labels.questions import LabelUnit, Question
from oryxnb._ui.jinja import render_html
from oryxnb._ui.phrases import shorten_message
from oryxnb._ui.tables import Table
from oryxnb._values.value_html import RenderOptions, titled_html, titled_values_html, value_html
from oryxnb.scorers._retrieval import relevant_positions

_KEY_NAMES = {"ArrowLeft": "←", "ArrowRight": "→"}


def progress_text(queue: PersonalQueue) -> str:
    responses = queue.responses().values()
    skipped = sum(label.skipped for label in responses)
    text = f"{len(responses) - skipped:,} of {queue.total:,} labelled"
    return f"{text}, {skipped:,} skipped" if skipped else text


def _output_html(question: Question, row: int, output: object, options: RenderOptions) -> Markup:
    if output is None and question.data.bad_replies[row]:
        return Markup('<span class="oryx-hint">The model gave a reply that could not be used.</span>')
    return value_html(output, options, relevant=relevant_positions(question.data.df.iloc[row].to_dict()))


def item_html(question: Question, unit: LabelUnit, options: RenderOptions) -> Markup:
    inputs, expected, outputs = question.contents(unit)
    boxes = [
        Markup('<div class="oryx-output">{}</div>').format(_output_html(question, row, output, options))
        for row, output in zip(unit.rows, outputs, strict=True)
    ]
    context = titled_values_html([("input", inputs), ("expected", expected)], options)
    if len(boxes) == 1:
        return context + titled_html("output", boxes[0])
    side = Markup('<section aria-label="{0} output"><div class="oryx-muted">{0}</div>{1}</section>')
    sides = Markup().join(side.format(name, box) for name, box in zip(("first", "second"), boxes, strict=True))
    return context + Markup('<div class="oryx-pair">{}</div>').format(sides)


def subject_name(subject: Subject) -> str:
    return f"Pairs: {subject}" if isinstance(subject, str) else f"Outputs: {subject.label}"


def answer_buttons(question: Question) -> list[dict[str, str]]:
    buttons = []
    for word in question.answers.choices:
        keys = question.answers.keys.get(word, "")
        first_key = keys.partition(" ")[0]
        buttons.append({"word": word, "keys": keys, "hint": _KEY_NAMES.get(first_key, first_key)})
    return buttons


def answer_feedback(question: Question, unit: LabelUnit, value: float | None) -> str:
    """Reveal the judge's answer after the annotator's. The arm stays hidden: it would identify the other output."""
    if value is None:
        return "Skipped."
    answer = question.answers.format(value)
    text = f"On the last one you said {answer}."
    if math.isnan(unit.judged):
        return text
    judge_answer = question.answers.format(unit.judged)
    outcome = "agreed" if judge_answer == answer else f"said {judge_answer}"
    return f"{text} The judge {outcome}. {shorten_message(question.judge_reason(unit))}".strip()


def _confusion_table(alignment: Alignment, question: Question) -> Table:
    yes, no = question.answers.choices
    counts = [f"{cell:,g}" for cell in alignment.table]
    return Table(
        title="The judge against you",
        header=["", f"you: {yes}", f"you: {no}"],
        rows=[[f"judge: {yes}", *counts[:2]], [f"judge: {no}", *counts[2:]]],
    )


def agreement_html(queue: PersonalQueue) -> Markup:
    """Render the judge's agreement with this annotator only, since other figures could reveal others' answers."""
    alignment, question = queue.alignment(), queue.question
    counts = [[group, f"{done:,} of {total:,}"] for group, (done, total) in queue.progress().items()]
    tables = [_confusion_table(alignment, question)] if isinstance(alignment, Alignment) and alignment.n else []
    notes = list(alignment.warnings) if alignment.n else []
    if question.caveat:
        notes.append(question.caveat)
    return render_html(
        "annotator_agreement",
        summary=describe_alignment(alignment, question.subject, "you") if alignment.n else "",
        figures=alignment.figures if alignment.n else {},
        tables=[*tables, Table(title="Your labels", header=["arm", "labelled"], rows=counts)],
        notes=notes,
    )


def summary_text(queue: PersonalQueue) -> str:
    counts = ", ".join(f"{group} {done:,} of {total:,}" for group, (done, total) in queue.progress().items())
    alignment = queue.alignment()
    text = f"Labelled for {queue.question.title}: {counts}."
    return f"{text}\n{alignment}" if alignment.n else text


def summary_html(queue: PersonalQueue) -> Markup:
    """Render a static summary, for display without a kernel."""
    return Markup(
        '<div><span class="oryx-title">{}</span> <span class="oryx-muted">{} by {}</span></div>'
        '<details class="oryx-fold"><summary>Agreement so far</summary>{}</details>'
    ).format(
        *map(escape_unprintable, (queue.question.title, progress_text(queue), queue.annotator)), agreement_html(queue)
    )
