"""A command line for one task or sweep, with a typed flag for each of its parameters."""

import datetime as dt
import inspect
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from enum import Enum
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from oryxnb._arms import parameters as kinds
from oryxnb._arms.axes import Fixed, Named, display_value, keyword_names, label, require_arm
from oryxnb._arms.parameters import REQUIRED, BoolParameter, ChoiceParameter, EnumParameter, Parameter
from oryxnb._cli import loading
from oryxnb._cli.exits import exit_codes
from oryxnb._cli.run_command import DEFAULT_EXPORT_PATH, RunFlags, perform
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import ArgumentError, BaselineError, SetupError
from oryxnb._core.printable import escape_unprintable
from oryxnb._core.project import search_root_from
from oryxnb._sweep import task_eval
from oryxnb._sweep.sweep import OPTIONS, Sweep

_PARAMETER_TYPES: dict[type, type[Parameter]] = {
    bool: kinds.BoolParameter,
    int: kinds.IntParameter,
    float: kinds.FloatParameter,
    str: Parameter,
    list: kinds.ListParameter,
    dict: kinds.DictParameter,
    dt.date: kinds.DateParameter,
}

_BUILT_IN = list(signature_of(RunFlags).parameters.values())
_RESERVED_NAMES = {"help", *(parameter.name for parameter in _BUILT_IN)}


def flag(name: str) -> str:
    """Return the flag of a task's parameter, with a prefix if a built-in flag has the same name."""
    prefix = "--param-" if name in _RESERVED_NAMES else "--"
    return prefix + name.replace("_", "-")


def _infer_parameter(values: list[Any]) -> Parameter | None:
    """Infer a parameter's type from its values. Return None if such values cannot be written as a flag."""
    types = {type(value.value if isinstance(value, Fixed) else value) for value in values} - {type(None)}
    if types == {int, float}:
        types = {float}
    if len(types) != 1:
        return None
    value_type = types.pop()
    if issubclass(value_type, Enum):
        return EnumParameter(value_type)
    return _PARAMETER_TYPES[value_type]() if value_type in _PARAMETER_TYPES else None


class SweepBuilder:
    """Builds a `Sweep` from a `TaskEval` subclass or another `Sweep`, with the changes that the flags ask for."""

    def __init__(self, subject: Any) -> None:
        self.target: Any = subject
        self._arguments: dict[str, Any] = {}
        if isinstance(subject, Sweep):
            self.target, self._arguments = subject._target, dict(subject._given)
        self.baseline_error: str | None = None  # Set if the flags leave out the baseline arm.
        self._choices: dict[str, Mapping[str, Any]] = {}
        is_task = task_eval.is_task(self.target)
        self.parameters = task_eval.parameters(self.target) if is_task else self._parameters_from_signature()
        for name, argument in self._arguments.items():
            if name not in OPTIONS:
                self._add_axis_parameter(name, argument)

    def _parameters_from_signature(self) -> dict[str, Parameter]:
        set_by_arms = {name for arguments in (self._arguments.get("arms") or {}).values() for name in arguments}
        names = [name for name in keyword_names(self.target) if name not in {*OPTIONS, *set_by_arms}]
        defaults = {name: signature_of(self.target).parameters[name].default for name in names}
        return {name: parameter for name, default in defaults.items() if (parameter := _infer_parameter([default]))}

    def _add_axis_parameter(self, name: str, argument: Any) -> None:
        values = list(argument) if isinstance(argument, list | tuple | range) else [argument]
        parameter = self.parameters.get(name) if task_eval.is_task(self.target) else _infer_parameter(values)
        if isinstance(argument, Named) or (parameter is None and values != [None]):
            self._choices[name] = argument.values if isinstance(argument, Named) else {label(v): v for v in values}
            self.parameters[name] = ChoiceParameter(self._choices[name])
        else:
            self.parameters[name] = parameter or Parameter()

    def help(self, name: str) -> str:
        parameter = self.parameters[name]
        current: str | None
        if name in self._arguments:
            argument = self._arguments[name]
            current = ", ".join(self._choices[name]) if name in self._choices else label(display_value(name, argument))
        else:
            current = None if parameter.default is REQUIRED else label(display_value(name, parameter.default))
        default = f"[default: {current}]" if current else ""
        return escape_unprintable(f"{parameter.description} Repeat it to sweep. {default}".strip())

    def build(self, flag_values: Mapping[str, list[str]], arms: list[str], options: Mapping[str, Any]) -> Sweep:
        """Build the sweep with the flags' values as its axes, and with only the named arms, if any."""
        arguments, clashing = self._arguments | dict(options), {}
        for name, texts in flag_values.items():
            values = [self.parameters[name].read(flag(name), text) for text in texts]
            if name in self._choices:
                arguments[name] = Named({choice: self._choices[name][choice] for choice in values})
            elif name in OPTIONS:
                clashing[name] = values
            else:
                is_axis = len(values) > 1 or isinstance(arguments.get(name), list | tuple | range)
                arguments[name] = [Fixed(value) for value in values] if is_axis else Fixed(values[0])
        if clashing:  # A parameter that is named like an option of Sweep can reach the task only through arms=.
            combinations = [dict(zip(clashing, values, strict=True)) for values in product(*clashing.values())]
            arguments["arms"] = {
                ", ".join(f"{k}={label(v)}" for k, v in params.items()): params for params in combinations
            }
        sweep = self._create_sweep(arguments)
        return self._select_arms(sweep, arguments, arms) if arms else sweep

    def _select_arms(self, sweep: Sweep, arguments: dict[str, Any], arms: list[str]) -> Sweep:
        params_by_arm = {target.arm.name: target.arm.params for target in sweep._session.spec.targets}
        for arm in arms:
            require_arm(arm, sweep.arms)
        if not (live_arms := [arm for arm in arms if arm not in sweep._logged_arms]):
            raise SetupError(f"{arms[0]!r} is a logged arm, which is in every run. Give --arm the live arm to run.")
        options = {name: value for name, value in arguments.items() if name in OPTIONS}
        return self._create_sweep(options | {"arms": {arm: params_by_arm[arm] for arm in live_arms}})

    def _create_sweep(self, arguments: dict[str, Any]) -> Sweep:
        """Create the sweep, dropping any baseline or `cost_per_call` entry for an arm that the flags leave out."""
        prices = arguments.get("cost_per_call", getattr(self.target, "cost_per_call", None))
        overrides: dict[str, Any] = {"cost_per_call": None} if isinstance(prices, Mapping) else {}
        try:
            sweep = Sweep(self.target, **arguments | overrides)
        except BaselineError as error:
            self.baseline_error = str(error)
            arguments = arguments | {"baseline": None}
            sweep = Sweep(self.target, **arguments | overrides)
        if isinstance(prices, Mapping):
            overrides["cost_per_call"] = {arm: prices[arm] for arm in sweep.arms if arm in prices}
            sweep = Sweep(self.target, **arguments | overrides)
        return sweep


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

    def command(**values: Any) -> None:
        assert builder is not None
        run_flags = RunFlags(**{parameter.name: values[parameter.name] for parameter in _BUILT_IN})
        flag_values = {name: values[f"_{name}"] for name in parameters if values[f"_{name}"]}
        folder, output = file.parent if file else Path.cwd(), sys.stdout
        # Keep standard output for the result, whatever the target prints.
        with exit_codes(), search_root_from(folder), redirect_stdout(sys.stderr):
            if file:
                loading.warn_about_relative_paths(file)
            # With --holdout, --arm names the arm to confirm, and the sweep keeps its baseline.
            arms = [] if run_flags.holdout else run_flags.arm or []
            sweep = builder.build(flag_values, arms, run_flags.sweep_options())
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
                typer.Option(flag(name), metavar=escape_unprintable(parameter.metavar), help=builder.help(name)),
            ],
        )
        for name, parameter in parameters.items()
        if builder
    ]
    vars(command)["__signature__"] = inspect.Signature([*task_parameters, *_BUILT_IN])
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*task_parameters, *_BUILT_IN)}
    implicit_values = dict.fromkeys(("--csv", "--report", "--side-by-side"), DEFAULT_EXPORT_PATH)
    implicit_values |= {
        flag(name): "true" for name, parameter in parameters.items() if isinstance(parameter, BoolParameter)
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
