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
from oryxnb._cli.flags import SweepBuilder, flag
from oryxnb._cli.perform import DEFAULT_EXPORT_PATH, RunFlags, perform
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.project import search_root_from
from oryxnb._sweep import task_eval
from oryxnb._sweep.sweep import Sweep
from oryxnb._ui.jinja import escape_unprintable

_BUILT_IN = list(signature_of(RunFlags).parameters.values())


def _command_class(implicit_values: dict[str, str]) -> type[TyperCommand]:
    class Command(TyperCommand):
        """Fills in the value of each flag that is given without one, which Typer does not support."""

        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            next_args = [*args[1:], "--"]
            filled = [
                f"{arg}={implicit_values[arg]}" if arg in implicit_values and next_arg.startswith("-") else arg
                for arg, next_arg in zip(args, next_args, strict=False)
            ]
            return super().parse_args(ctx, filled)

    return Command


def build_run_app(builder: SweepBuilder | None, file: Path | None) -> typer.Typer:
    """Build the app that runs a sweep. Without a builder, the app supports only `--help`."""
    parameters = builder.parameters if builder else {}
    reserved = {"help", *(parameter.name for parameter in _BUILT_IN)}
    flag_names = {name: flag(f"param_{name}" if name in reserved else name) for name in parameters}

    def command(**values: Any) -> None:
        assert builder is not None
        run_flags = RunFlags(**{parameter.name: values[parameter.name] for parameter in _BUILT_IN})
        flag_values = {name: values[f"_{name}"] for name in flag_names if values[f"_{name}"]}
        folder, output = file.parent if file else Path.cwd(), sys.stdout
        # Keep standard output for the result, whatever the target prints.
        with exit_codes(), search_root_from(folder), redirect_stdout(sys.stderr):
            if file:
                loading.warn_about_relative_paths(file)
            sweep = builder.build(flag_values, run_flags.arm or [], run_flags.sweep_options())
            if builder.baseline_error and run_flags.gated:
                raise SetupError(f"--gate needs the baseline, which these flags leave out: {builder.baseline_error}")
            raise typer.Exit(perform(sweep, run_flags, folder / "results", output))

    task_parameters = [
        inspect.Parameter(
            f"_{name}",
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                list[str] | None,
                typer.Option(flag_names[name], metavar=escape_unprintable(parameter.metavar), help=builder.help(name)),
            ],
        )
        for name, parameter in parameters.items()
        if builder
    ]
    vars(command)["__signature__"] = inspect.Signature([*task_parameters, *_BUILT_IN])
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*task_parameters, *_BUILT_IN)}
    implicit_values = dict.fromkeys(("--csv", "--report", "--side-by-side"), DEFAULT_EXPORT_PATH)
    implicit_values |= {
        flag_names[name]: "true" for name, parameter in parameters.items() if isinstance(parameter, BoolParameter)
    }
    docstring = builder.target.__doc__ if builder else None
    description = docstring or "Run the Sweep or TaskEval in a file, as `oryxnb run FILE[:NAME]`."
    epilog = (
        "Exit codes: 0 done or declined, 1 a check or gate failed, 2 bad usage or input, 3 not measured well enough."
    )
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(cls=_command_class(implicit_values), help=escape_unprintable(description), epilog=epilog)(command)
    return app


def build_task_app(task: Any) -> typer.Typer:
    if not (task_eval.is_task(task) or isinstance(task, Sweep)):
        raise ArgumentError(f"Pass a TaskEval subclass or a Sweep, not {type(task).__name__}.")
    builder = SweepBuilder(task)
    return build_run_app(builder, loading.file_of(builder.target))
