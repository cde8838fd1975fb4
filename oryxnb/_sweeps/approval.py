"""Getting approval to spend: from a terminal, from a notebook's panel, or from nobody."""

import sys
from collections.abc import Iterator
from typing import NoReturn

from oryxnb._core.display import front_end, in_kernel, show, widget
from oryxnb._core.errors import ArgumentError, ConfirmationNeeded, Declined
from oryxnb._engine.plan.approval import ANY_WORK, FREE_WORK, Approval
from oryxnb._engine.plan.stored import Redo
from oryxnb._engine.plan.sweep_state import SweepState
from oryxnb._render import terminal
from oryxnb._render.bill import may_call_a_model, work
from oryxnb._sweeps.foreground import wait_for
from oryxnb._sweeps.panel_state import PanelState, used_up
from oryxnb._sweeps.plan import Plan, approving
from oryxnb._sweeps.session import Job


def check_confirm(confirm: object) -> None:
    # Only False may spend: a value that merely looks false, such as "" or 0, is no approval.
    if confirm is not None and not isinstance(confirm, bool):
        raise ArgumentError(f"confirm= is None (ask) or False (go ahead), not {confirm!r}.")


def at_terminal() -> bool:
    return not (in_kernel() or front_end()) and terminal.attended()


def _nobody_there(plan: Plan, paused: str) -> ConfirmationNeeded:
    fix = "Nobody is here to approve that. Pass confirm=False to go ahead, with max_cost= to cap it."
    return ConfirmationNeeded(" ".join([f"{paused}Not run: {work(plan)}.", fix, *may_call_a_model(plan)]))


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


def jobs(panel: PanelState, confirm: bool | None, *, reset: bool, rescore: bool) -> Iterator[Job | SweepState]:
    """Yields the job to run, once that is approved, and another each time that one has paused to ask again.

    Where nothing is due at all, it yields the state.

    Raises:
        ConfirmationNeeded: Billed calls are due and cannot be approved from here.
        Declined: The answer at the terminal was no.
    """
    state, approval = _approved(panel, confirm, Redo(calls=bool(reset)) if reset or rescore else None)
    job = panel.session.run(state, approval)
    yield job or state
    while job and (run := job.run).asks_again:
        assert run.stopped is not None
        # What a reset sets aside is stored by now.
        if job := panel.session.run(*_approved(panel, confirm, None, f"{run.stopped[1]} What finished is stored. ")):
            job.run.take_over(run)
            yield job


def _approved(
    panel: PanelState, confirm: bool | None, redo: Redo | None, paused: str = ""
) -> tuple[SweepState, Approval]:
    check_confirm(confirm)
    session = panel.session
    state = session.state(redo)
    if confirm is False:
        return state, ANY_WORK
    if used_up(state):
        redo, state = None, session.state()
    while (plan := session.plan(state)).needs_approval:
        if front_end():
            _ask_in_notebook(panel.redoing(redo) if redo else panel, work(plan))
        if not at_terminal():
            raise _nobody_there(plan, paused)
        terminal.say(f"{paused}\n{plan}".lstrip())
        answer = terminal.ask(f"Run {work(plan)}? [y]es, [n]o, [c]heck one call:", "ync")
        if answer == "n":
            raise Declined(f"Declined: the run was not {'continued' if paused else 'started'}.")
        if answer == "c":
            terminal.say(str(wait_for(session.check(state))))
        # The question may have been on the screen for a while.
        state = session.state(redo)
        if answer == "y" and session.plan(state).signature == plan.signature:
            return state, approving(plan)
    return state, FREE_WORK
