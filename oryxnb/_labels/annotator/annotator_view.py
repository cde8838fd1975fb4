"""The labelling widget."""

import dataclasses

from oryxnb._core.errors import StoreError
from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._labels.annotator import annotator_html
from oryxnb._labels.annotator.annotator import Annotator, AnnotatorState
from oryxnb._labels.annotator.personal_queue import PersonalQueue
from oryxnb._labels.label_file import Item
from oryxnb._labels.questions import LabelUnit
from oryxnb._ui.jinja import render_html
from oryxnb._ui.pane import Pane, card, view
from oryxnb._values.value_html import RenderOptions, rendered_toggle


class AnnotatorView:
    """Shows one output at a time. An answer is saved only for the output that was visible when it was given."""

    def __init__(self, state: AnnotatorState) -> None:
        self._state, self._pane = state, Pane(on_action=self._on_action)
        self._queue: PersonalQueue | None = None
        self._unit: LabelUnit | None = None
        # Counts the outputs shown. Each action sends it back, so that one meant for an earlier output is detected.
        self._turn = 0
        self._status = ""
        self._options = RenderOptions(live=True)
        # Notes that have been typed and not yet saved with an answer.
        self._notes: dict[Item, str] = {}
        self._handling_action = self._agreement_shown = False
        self.widget = card("annotator", self._pane, ("annotator", "choices"))
        self._start("Click anywhere here to use the keys.")
        LABELS_WRITTEN.connect(self._on_labels_written)

    def _on_action(self, action: str, argument: str) -> None:
        self._handling_action = True
        try:
            if action == "unfold":
                self._restyle(whole=True)
            elif action == "rendered":
                self._restyle(rendered=argument == "1")
            elif action == "agreement":
                self._show_agreement(not self._agreement_shown)
            elif action == "sign":
                current_name = self._queue.annotator if self._queue else ""
                self._state.set_name(argument or current_name)
                self._start("")
            elif action == "choose":
                self._state.select_subject(int(argument))
                self._start("")
            elif self._queue:
                self._handle_queue_action(self._queue, action, argument)
        finally:
            self._handling_action = False

    def _handle_queue_action(self, queue: PersonalQueue, action: str, argument: str) -> None:
        turn, _, note = argument.partition(":")
        word = ""
        if action == "answer":
            word, _, note = note.partition(":")
        unit = self._unit
        # A key pressed twice must not act on an output that has not been seen yet, but a typed note is kept.
        is_stale = turn != str(self._turn)
        if unit and (note or not is_stale):
            self._notes[unit.item] = note
        if is_stale and note and action != "note":
            self._advance(unit, "That key was pressed before this output was shown, so nothing was saved.")
        if is_stale or action == "note":
            self._render()  # The note must be there when this view is next shown.
            return
        self._state.set_name(queue.annotator)
        try:
            if action == "undo" and (undone := queue.undo()):
                undone_unit, label = undone
                self._notes[undone_unit.item] = label.note
                self._advance(undone_unit, "Undone.")
            elif action != "undo" and unit:
                value = queue.question.answers.choices[word] if word else None
                queue.answer(unit, value, note)
                del self._notes[unit.item]
                self._advance(queue.next(), annotator_html.answer_feedback(queue.question, unit, value))
        except StoreError:
            self._advance(unit, "")  # Restores the note, which the browser has already cleared.
            raise

    def _on_labels_written(self) -> None:
        """Follow this annotator's labels in another view, unless a note is being written in this one."""

        def catch_up() -> None:
            queue = self._state.queue
            if queue is not self._queue:
                self._start("")
            elif queue and not self._note and (next_unit := queue.next()) != self._unit:
                self._advance(next_unit, "Following your labels in another view.")
            else:
                self._render()

        if not self._handling_action:
            self._pane.attempt(catch_up)

    @property
    def _note(self) -> str:
        return self._notes.get(self._unit.item, "") if self._unit else ""

    def _start(self, status: str) -> None:
        self._queue = self._state.queue
        self._advance(self._queue.next() if self._queue else None, status)

    def _advance(self, unit: LabelUnit | None, status: str) -> None:
        self._unit, self._status, self._turn = unit, status, self._turn + 1
        self._restyle(whole=False)
        # Counts for each arm that updated after every answer would reveal the arm of each output.
        self._show_agreement(False)

    def _restyle(self, **changes: bool) -> None:
        self._options = dataclasses.replace(self._options, **changes)
        self._render()

    def _show_agreement(self, visible: bool) -> None:
        self._agreement_shown = visible
        self._pane.fill(agreement=annotator_html.agreement_html(self._queue) if visible and self._queue else "")

    def _render(self) -> None:
        queue = self._queue
        if queue is None:
            self._pane.show(render_html("annotator_unnamed"))
            return
        question, subjects = queue.question, enumerate(self._state.subjects)
        choices = [(annotator_html.subject_name(subject), i, subject == question.subject) for i, subject in subjects]
        html = render_html(
            "annotator",
            question=question,
            annotator=queue.annotator,
            subjects={"Label": choices} if len(choices) > 1 else {},
            progress=annotator_html.progress_text(queue),
            toggle=rendered_toggle(self._options),
            item=annotator_html.item_html(question, self._unit, self._options) if self._unit else None,
            buttons=annotator_html.answer_buttons(question),
            turn=self._turn,
            note=self._note,
            status=self._status,
            can_undo=queue.last() is not None,
        )
        self._pane.show(html)


@view.register
def _annotator_view(annotator: Annotator) -> Pane:
    return AnnotatorView(AnnotatorState(annotator)).widget
