"""The labelling widget."""

import dataclasses

from oryxnb._analysis.labels.personal_queue import PersonalQueue
from oryxnb._analysis.labels.questions import Ask
from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._render.annotator import agreement_html, annotator_html, revealed
from oryxnb._render.drawing import Look
from oryxnb._results.annotator import Annotator, queue_of
from oryxnb._store.labels import Item
from oryxnb._widgets.pane import Pane, card
from oryxnb._widgets.registry import view


class AnnotatorView:
    """Shows one output at a time. An answer, and a note, always go to the output that was on show with them."""

    def __init__(self, queue: PersonalQueue) -> None:
        self._queue, self._pane = queue, Pane(on_action=self._act)
        self._ask: Ask | None = None
        self._turn, self._last, self._look = 0, "", Look(live=True)
        # Notes that have been typed and not yet saved with an answer.
        self._notes: dict[Item, str] = {}
        self._acting = self._agreement_shown = False
        self.widget = card("annotator", [self._pane])
        self._advance(queue.next(), "Click anywhere here to use the keys.")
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
            else:
                turn, _, rest = argument.partition(":")
                # A key pressed twice must not act on an output that has not been seen yet.
                if turn == str(self._turn):
                    self._use(action, rest)
        finally:
            self._acting = False

    def _use(self, action: str, rest: str) -> None:
        word, _, note = rest.partition(":") if action == "answer" else ("", "", rest)
        ask, question = self._ask, self._queue.question
        if ask:
            self._notes[ask.item] = note
        if action == "undo" and (undone := self._queue.undo()):
            again, label = undone
            self._notes[again.item] = label.note
            self._advance(again, "Undone.")
        elif action in ("answer", "skip") and ask:
            value = question.answers.choices[word] if word else None
            self._queue.answer(ask, value, note)
            del self._notes[ask.item]
            self._advance(self._queue.next(), revealed(question, ask, value))

    def _follow(self) -> None:
        """Keep up with this person's labels in another view, unless a note is being written here."""

        def catch_up() -> None:
            following = self._queue.next()
            if following == self._ask or self._note:
                self._draw()
            else:
                self._advance(following, "Following your labels in another view.")

        if not self._acting:
            self._pane.attempt(catch_up)

    @property
    def _note(self) -> str:
        return self._notes.get(self._ask.item, "") if self._ask else ""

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
        self._pane.fill(agreement=agreement_html(self._queue) if shown else "")

    def _draw(self) -> None:
        self._pane.show(
            annotator_html(self._queue, self._ask, look=self._look, turn=self._turn, note=self._note, last=self._last)
        )


@view.register
def _annotator_view(annotator: Annotator) -> Pane:
    return AnnotatorView(queue_of(annotator)).widget
