"""Getting approval to spend: from a terminal, from a notebook's panel, or from nobody."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

from oryxnb._core.errors import ArgumentError, ConfirmationNeeded, Declined
from oryxnb._engine.plan.approval import ANY_WORK, FREE_WORK, Approval
from oryxnb._engine.state.freshness import Proof
from oryxnb._engine.state.stored import Redo
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._sweep.activity import board_of
from oryxnb._sweep.bill_text import may_call_a_model, not_read, work
from oryxnb._sweep.foreground import wait_for
from oryxnb._sweep.panel.panel_state import PanelState, used_up
from oryxnb._sweep.plan import Plan, approving
from oryxnb._sweep.session import Job
from oryxnb._ui import terminal
from oryxnb._ui.display import front_end, in_kernel, show, widget


def check_confirm(confirm: object) -> None:
    # Only False may spend: a value that merely looks false, such as "" or 0, is no approval.
    if confirm is not None and not isinstance(confirm, bool):
        raise ArgumentError(f"confirm= is None (ask) or False (go ahead), not {confirm!r}.")


def at_terminal() -> bool:
    return not (in_kernel() or front_end()) and terminal.attended()


def _nobody_there(plan: Plan, paused: str) -> ConfirmationNeeded:
    fix = "Pass verify=True, which runs your code on its recorded replies and sends no model request."
    if plan.has_calls_due:
        fix = "Pass confirm=False to go ahead, with max_cost= to cap it."
    refusal = f"{paused}Not run: {work(plan)}. Nobody is here to approve that."
    return ConfirmationNeeded(" ".join([refusal, fix, *may_call_a_model(plan), *not_read(plan)]))


def _ask_in_notebook(panel: PanelState, plan: Plan) -> NoReturn:
    """Show the panel, and halt the cell and those after it."""
    press = "Run above, or pass confirm=False" if plan.has_calls_due else "Check for changes above, or pass verify=True"
    message = f"Not run yet: {work(plan)}. Press {press}."
    if front_end() != "marimo":
        show(panel)
        raise ConfirmationNeeded(message)
    # marimo draws any other exception in place of the cell's output. This one brings its own.
    marimo = sys.modules["marimo"]
    halt = type(ConfirmationNeeded.__name__, (ConfirmationNeeded, marimo.MarimoStopError), {})(message)
    halt.args, halt.output = (message,), marimo.vstack([widget(panel), marimo.plain_text(message)])
    raise halt


def jobs(
    panel: PanelState, confirm: bool | None, redo: Redo | None = None, verify: bool | None = None
) -> Iterator[Job | SweepState]:
    """Yields the job to run, once that is approved, and another each time that one has paused to ask again.

    Where nothing is due at all, it yields the state.

    Raises:
        ConfirmationNeeded: Work is due and cannot be approved from here.
        Declined: The answer at the terminal was no.
    """
    check_confirm(confirm)
    session, clicked = panel.session, board_of(panel.session.spec).take_proof()
    proof, before = clicked if clicked and confirm is not False else Proof(), None
    if verify and confirm is not False and not (redo and redo.calls) and (job := session.verify()):
        yield job
        # What a click has just made still stands where it cannot be checked.
        before, verify, proof = job.run, None, replace(job.run.state.freshness.proof, since=proof.since)
        if job.run.stopped and job.run.stopped[0] == "interrupted":
            raise KeyboardInterrupt
    while True:
        paused = f"{before.stopped[1]} What finished is stored. " if before and before.stopped else ""
        state, approval = _approved(panel, confirm, redo, verify, proof, paused)
        if (next_job := session.run(state, approval)) is None:
            if before is None or before.purpose == "verify":
                yield state
            return
        if before:
            next_job.run.take_over(before)
        yield next_job
        # What a reset sets aside is stored by now, and all that could be checked has been.
        before, redo, verify = next_job.run, None, False if verify is False else None
        if not before.asks_again:
            return


def _approved(
    panel: PanelState, confirm: bool | None, redo: Redo | None, verify: bool | None, proof: Proof, paused: str
) -> tuple[SweepState, Approval]:
    session = panel.session
    state = session.state(redo, verify, proof)
    if confirm is False:
        return state, ANY_WORK
    if used_up(state):
        redo, state = None, session.state(None, verify, proof)
    while (plan := session.plan(state)).needs_approval:
        if front_end():
            _ask_in_notebook(panel.asking(redo, verify, proof), plan)
        if not at_terminal():
            raise _nobody_there(plan, paused)
        terminal.say(f"{paused}\n{plan}".lstrip())
        answer = terminal.ask(f"Run {work(plan)}? [y]es, [n]o, [c]heck one call:", "ync")
        if answer == "n":
            raise Declined(f"Declined: the run was not {'continued' if paused else 'started'}.")
        if answer == "c":
            terminal.say(str(wait_for(session.check(state))))
        # The question may have been on the screen for a while.
        state = session.state(redo, verify, proof)
        if answer == "y" and session.plan(state).signature == plan.signature:
            return state, approving(plan)
    return state, FREE_WORK
