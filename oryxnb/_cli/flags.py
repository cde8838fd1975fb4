"""A repeatable, typed flag for each parameter of a task, or each argument of a sweep."""

import datetime as dt
from collections.abc import Mapping
from enum import Enum
from itertools import product
from typing import Any

from oryxnb._arms import parameters as kinds
from oryxnb._arms.axes import Fixed, Named, display_value, keyword_names, label
from oryxnb._arms.parameters import REQUIRED, ChoiceParameter, EnumParameter, Parameter
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import BaselineError, SetupError, did_you_mean
from oryxnb._sweep import task_eval
from oryxnb._sweep.sweep import OPTIONS, Sweep
from oryxnb._ui.jinja import escape_unprintable

_PARAMETER_TYPES: dict[type, type[Parameter]] = {
    bool: kinds.BoolParameter,
    int: kinds.IntParameter,
    float: kinds.FloatParameter,
    str: Parameter,
    list: kinds.ListParameter,
    dict: kinds.DictParameter,
    dt.date: kinds.DateParameter,
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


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
        if unknown := next((arm for arm in arms if arm not in params_by_arm), None):
            hint = did_you_mean(unknown, params_by_arm)
            raise SetupError(f"There is no arm {unknown!r}; the arms are {list(params_by_arm)}.{hint}")
        options = {name: value for name, value in arguments.items() if name in OPTIONS}
        return self._create_sweep(options | {"arms": {arm: params_by_arm[arm] for arm in arms}})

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
