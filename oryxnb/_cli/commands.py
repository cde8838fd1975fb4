"""`cli` and `build_app`. Typer is imported only when one of them is called."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import typer


def build_app(task: Any) -> "typer.Typer":
    """A Typer app that runs a `TaskEval` subclass or a `Sweep`, with a flag for each of its parameters.

    Args:
        task: What to run.

    Example:
        `app.add_typer(ev.build_app(sweep), name="eval")`
    """
    from oryxnb._cli.sweep_app import build_task_app

    return build_task_app(task)


def cli(task: Any, argv: Sequence[str] | None = None) -> None:
    """Run a `TaskEval` subclass or a `Sweep` as a command, and exit with its code.

    Args:
        task: What to run.
        argv: The flags; by default those that the script was started with.

    Example:
        `ev.cli(sweep)` at the end of `triage.py`, then `python triage.py --dry-run`.
    """
    build_app(task)(args=argv)
