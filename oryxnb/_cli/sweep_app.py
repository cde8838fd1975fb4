"""A command line for one task or sweep."""

import inspect
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from oryxnb._arms.parameters import BoolParameter
from oryxnb._cli import loading
from oryxnb._cli.exits import exit_codes
from oryxnb._cli.flags import Subject, flag
from oryxnb._cli.perform import BESIDE_FILE, RunFlags, perform
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.project import starting_from
from oryxnb._sweep import task_eval
from oryxnb._sweep.sweep import Sweep
from oryxnb._ui.jinja import sendable

_BUILT_IN = list(signature_of(RunFlags).parameters.values())


def _command_class(bare: dict[str, str]) -> type[TyperCommand]:
    class Command(TyperCommand):
        """Typer has no options whose value may be left out, so fill those in first."""

        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            following = [*args[1:], "--"]
            filled = [
                f"{a}={bare[a]}" if a in bare and b.startswith("-") else a
                for a, b in zip(args, following, strict=False)
            ]
            return super().parse_args(ctx, filled)

    return Command


def app_for(subject: Subject | None, file: Path | None) -> typer.Typer:
    """With no subject, an app that is good only for `--help`."""
    parameters = subject.parameters if subject else {}
    taken = {"help", *(parameter.name for parameter in _BUILT_IN)}
    flags = {name: flag(f"param_{name}" if name in taken else name) for name in parameters}

    def command(**given: Any) -> None:
        assert subject is not None
        request = RunFlags(**{parameter.name: given[parameter.name] for parameter in _BUILT_IN})
        texts = {name: given[f"_{name}"] for name in flags if given[f"_{name}"]}
        folder, output = file.parent if file else Path.cwd(), sys.stdout
        # Standard output is for the result alone, whatever the target prints.
        with exit_codes(), starting_from(folder), redirect_stdout(sys.stderr):
            if file:
                loading.warn_of_relative_paths(file)
            sweep = subject.build(texts, request.arm or [], request.options())
            if subject.lost_baseline and request.gated:
                raise SetupError(f"--gate needs the baseline, which these flags leave out: {subject.lost_baseline}")
            raise typer.Exit(perform(sweep, request, folder / "results", output))

    own = [
        inspect.Parameter(
            f"_{name}",
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                list[str] | None,
                typer.Option(flags[name], metavar=sendable(parameter.metavar), help=subject.help(name)),
            ],
        )
        for name, parameter in parameters.items()
        if subject
    ]
    vars(command)["__signature__"] = inspect.Signature([*own, *_BUILT_IN])
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *_BUILT_IN)}
    bare = dict.fromkeys(("--csv", "--report", "--side-by-side"), BESIDE_FILE)
    bare |= {flags[name]: "true" for name, parameter in parameters.items() if isinstance(parameter, BoolParameter)}
    about = (subject and subject.target.__doc__) or "Run the Sweep or TaskEval in a file, as `oryxnb run FILE[:NAME]`."
    codes = (
        "Exit codes: 0 done or declined, 1 a check or gate failed, 2 bad usage or input, 3 not measured well enough."
    )
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(cls=_command_class(bare), help=sendable(about), epilog=codes)(command)
    return app


def app_of(task: Any) -> typer.Typer:
    if not (task_eval.is_task(task) or isinstance(task, Sweep)):
        raise ArgumentError(f"Pass a TaskEval subclass or a Sweep, not {type(task).__name__}.")
    subject = Subject(task)
    return app_for(subject, loading.file_of(subject.target))
