"""The labelling widget."""

import dataclasses

from oryxnb._core.errors import StoreError
from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._labels.annotator.annotator import Annotator, AnnotatorState
from oryxnb._labels.annotator.annotator_html import agreement_html, annotator_html, revealed
from oryxnb._labels.annotator.personal_queue import PersonalQueue
from oryxnb._labels.label_file import Item
from oryxnb._labels.questions import Ask
from oryxnb._ui.jinja import render_html
from oryxnb._ui.pane import Pane, card, view
from oryxnb._values.drawing import Look


class AnnotatorView:
    """Shows one output at a time. An answer goes to the output that was on show with it, or else to none."""

    def __init__(self, state: AnnotatorState) -> None:
        self._state, self._pane = state, Pane(on_action=self._act)
        self._queue: PersonalQueue | None = None
        self._ask: Ask | None = None
        self._turn, self._last, self._look = 0, "", Look(live=True)
        # Notes that have been typed and not yet saved with an answer.
        self._notes: dict[Item, str] = {}
        self._acting = self._agreement_shown = False
        self.widget = card("annotator", self._pane, ("annotator", "choices"))
        self._start("Click anywhere here to use the keys.")
        LABELS_WRITTEN.connect(self._follow)

    def _act(self, action: str, argument: str) -> None:
        self._acting = True
        try:
            if action == "unfold":
                self._restyle(whole=True)
            elif action == "rendered":
                self._restyle(rendered=argument == "1")
            elif action == "agreement":
                self._show_agreement(not self._agreement_shown)
            elif action == "sign":
                self._state.sign(argument or (self._queue.annotator if self._queue else ""))
                self._start("")
            elif action == "choose":
                self._state.ask_about(int(argument))
                self._start("")
            elif self._queue:
                self._use(self._queue, action, argument)
        finally:
            self._acting = False

    def _use(self, queue: PersonalQueue, action: str, argument: str) -> None:
        turn, _, rest = argument.partition(":")
        word, _, note = rest.partition(":") if action == "answer" else ("", "", rest)
        # A key pressed twice must not act on an output that has not been seen yet. What was typed meanwhile is kept.
        is_late, ask = turn != str(self._turn), self._ask
        if ask and (note or not is_late):
            self._notes[ask.item] = note
        if is_late and note and action != "note":
            self._advance(ask, "That key came before this output was drawn, so nothing was saved.")
        if is_late or action == "note":
            self._draw()  # The note must be there when this view is next shown.
            return
        self._state.sign(queue.annotator)
        try:
            if action == "undo" and (undone := queue.undo()):
                again, label = undone
                self._notes[again.item] = label.note
                self._advance(again, "Undone.")
            elif action != "undo" and ask:
                value = queue.question.answers.choices[word] if word else None
                queue.answer(ask, value, note)
                del self._notes[ask.item]
                self._advance(queue.next(), revealed(queue.question, ask, value))
        except StoreError:
            self._advance(ask, "")  # The browser has emptied the note's box.
            raise

    def _follow(self) -> None:
        """Keep up with this person's labels in another view, unless a note is being written here."""

        def catch_up() -> None:
            queue = self._state.queue
            if queue is not self._queue:
                self._start("")
            elif queue and not self._note and (following := queue.next()) != self._ask:
                self._advance(following, "Following your labels in another view.")
            else:
                self._draw()

        if not self._acting:
            self._pane.attempt(catch_up)

    @property
    def _note(self) -> str:
        return self._notes.get(self._ask.item, "") if self._ask else ""

    def _start(self, last: str) -> None:
        self._queue = self._state.queue
        self._advance(self._queue.next() if self._queue else None, last)

    def _advance(self, ask: Ask | None, last: str) -> None:
        self._ask, self._last, self._turn = ask, last, self._turn + 1
        self._restyle(whole=False)
        # Counts that moved with each answer would give away the arm of each output.
        self._show_agreement(False)

    def _restyle(self, **changes: bool) -> None:
        self._look = dataclasses.replace(self._look, **changes)
        self._draw()

    def _show_agreement(self, shown: bool) -> None:
        self._agreement_shown = shown
        self._pane.fill(agreement=agreement_html(self._queue) if shown and self._queue else "")

    def _draw(self) -> None:
        if self._queue is None:
            self._pane.show(render_html("annotator_unnamed"))
            return
        html = annotator_html(
            self._queue,
            self._ask,
            look=self._look,
            turn=self._turn,
            note=self._note,
            last=self._last,
            subjects=self._state.subjects,
        )
        self._pane.show(html)


@view.register
def _annotator_view(annotator: Annotator) -> Pane:
    return AnnotatorView(AnnotatorState(annotator)).widget
