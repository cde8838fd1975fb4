"""Getting leave to spend: from a terminal, from a notebook's panel, or from nobody."""

import sys
from typing import NoReturn

from oryxnb._core.display import front_end, in_kernel, show, widget
from oryxnb._core.errors import ArgumentError, ConfirmationNeeded, Declined
from oryxnb._engine.plan.stored import Redo
from oryxnb._engine.plan.sweep_state import SweepState
from oryxnb._render import terminal
from oryxnb._render.bill import work
from oryxnb._sweeps.foreground import wait_for
from oryxnb._sweeps.panel_state import PanelState, used_up


def check_confirm(confirm: object) -> None:
    # Only False may spend: a value that merely looks false, such as "" or 0, is no approval.
    if confirm is not None and not isinstance(confirm, bool):
        raise ArgumentError(f"confirm= is None (ask) or False (go ahead), not {confirm!r}.")


def at_terminal() -> bool:
    return not (in_kernel() or front_end()) and terminal.attended()


def nobody_there(due: str) -> ConfirmationNeeded:
    return ConfirmationNeeded(
        f"Not run: {due}. Nobody is here to approve that. Pass confirm=False to go ahead, with max_cost= to cap it."
    )


def _ask_in_notebook(panel: PanelState, due: str) -> NoReturn:
    """Show the panel, and halt the cell and those after it."""
    message = f"Not run yet: {due}. Press Run above, or pass confirm=False."
    if front_end() != "marimo":
        show(panel)
        raise ConfirmationNeeded(message)
    # marimo draws any other exception in place of the cell's output. This one brings its own.
    marimo = sys.modules["marimo"]
    halt = type(ConfirmationNeeded.__name__, (ConfirmationNeeded, marimo.MarimoStopError), {})(message)
    halt.args, halt.output = (message,), marimo.vstack([widget(panel), marimo.plain_text(message)])
    raise halt


def approved(panel: PanelState, confirm: bool | None, *, reset: bool, rescore: bool) -> tuple[SweepState, bool]:
    """The state to run, and whether its billed calls may be made.

    Raises:
        ConfirmationNeeded: Billed calls are due and cannot be approved from here.
        Declined: The answer at the terminal was no.
    """
    check_confirm(confirm)
    session, redo = panel.session, Redo(calls=bool(reset)) if reset or rescore else None
    state = session.state(redo)
    if confirm is False:
        return state, True
    if used_up(state):
        redo, state = None, session.state()
    while (plan := session.plan(state)).needs_approval:
        if front_end():
            _ask_in_notebook(panel.redoing(redo) if redo else panel, work(plan))
        if not at_terminal():
            raise nobody_there(work(plan))
        terminal.say(str(plan))
        answer = terminal.ask(f"Run {work(plan)}? [y]es, [n]o, [c]heck one call:", "ync")
        if answer == "n":
            raise Declined("Declined: the run was not started.")
        if answer == "c":
            terminal.say(str(wait_for(session.check(state))))
        # The question may have been on the screen for a while.
        state = session.state(redo)
        if answer == "y" and session.plan(state).signature == plan.signature:
            return state, True
    return state, False
