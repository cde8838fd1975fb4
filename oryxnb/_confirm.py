"""Getting leave to spend: from a terminal, from a notebook's panel, or from nobody."""

from oryxnb._desk import Desk, used_up
from oryxnb._display import front_end_attached, in_kernel
from oryxnb._engine.ledger import Ledger, Redo
from oryxnb._errors import ArgumentError, ConfirmationNeeded, Declined
from oryxnb._foreground import wait_for
from oryxnb._render import terminal
from oryxnb._render.bill import work


def check_confirm(confirm: object) -> None:
    # Only False may spend: a value that merely looks false, such as "" or 0, is no approval.
    if confirm is not None and not isinstance(confirm, bool):
        raise ArgumentError(f"confirm= is None (ask) or False (go ahead), not {confirm!r}.")


def at_terminal() -> bool:
    return not in_kernel() and terminal.attended()


def nobody_there(due: str) -> ConfirmationNeeded:
    return ConfirmationNeeded(
        f"Not run: {due}. Nobody is here to approve that. Pass confirm=False to go ahead, with max_cost= to cap it."
    )


def approved(desk: Desk, confirm: bool | None, *, reset: bool, rescore: bool) -> tuple[Ledger, bool]:
    """The ledger to run, and whether its billed calls may be made.

    Raises:
        ConfirmationNeeded: Billed calls are due and cannot be approved from here.
        Declined: The answer at the terminal was no.
    """
    check_confirm(confirm)
    session, redo = desk.session, Redo(calls=bool(reset)) if reset or rescore else None
    ledger = session.ledger(redo)
    if confirm is False:
        return ledger, True
    if used_up(ledger):
        redo, ledger = None, session.ledger()
    while (plan := session.plan(ledger)).needs_approval:
        if front_end_attached():
            (Desk(session, redo) if redo else desk).show()
            raise ConfirmationNeeded(f"Not run yet: {work(plan)}. Press Run above, or pass confirm=False.")
        if not at_terminal():
            raise nobody_there(work(plan))
        terminal.say(str(plan))
        answer = terminal.ask(f"Run {work(plan)}? [y]es, [n]o, [c]heck one call:", "ync")
        if answer == "n":
            raise Declined("Declined: the run was not started.")
        if answer == "c":
            terminal.say(str(wait_for(session.check(ledger))))
        # The question may have been on the screen for a while.
        ledger = session.ledger(redo)
        if answer == "y" and session.plan(ledger).signature == plan.signature:
            return ledger, True
    return ledger, False
