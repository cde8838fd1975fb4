"""A repeatable, typed flag for each parameter of a task, or each argument of a sweep."""

import datetime as dt
from collections.abc import Mapping
from enum import Enum
from itertools import product
from typing import Any

from oryxnb._arms import parameters as kinds
from oryxnb._arms.axes import Fixed, Named, keywords, label, shown
from oryxnb._arms.parameters import REQUIRED, ChoiceParameter, EnumParameter, Parameter
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import BaselineError, SetupError, did_you_mean
from oryxnb._sweep import task_eval
from oryxnb._sweep.sweep import OPTIONS, Sweep
from oryxnb._ui.jinja import sendable

_KINDS: dict[type, type[Parameter]] = {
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


def _like(values: list[Any]) -> Parameter | None:
    """The kind of parameter that these values suggest, if a flag can spell such a value."""
    types = {type(value.value if isinstance(value, Fixed) else value) for value in values} - {type(None)}
    kind: Any = float if types == {int, float} else types.pop() if len(types) == 1 else None
    if kind and issubclass(kind, Enum):
        return EnumParameter(kind)
    return _KINDS[kind]() if kind in _KINDS else None


class Subject:
    """A `TaskEval` subclass or a `Sweep`, which flags narrow or change before it is built again."""

    def __init__(self, subject: Any) -> None:
        is_sweep = isinstance(subject, Sweep)
        self.target: Any = subject._target if is_sweep else subject
        self._given: dict[str, Any] = dict(subject._given) if is_sweep else {}
        self.lost_baseline: str | None = None
        self._choices: dict[str, Mapping[str, Any]] = {}
        is_task = task_eval.is_task(self.target)
        self.parameters = task_eval.parameters(self.target) if is_task else self._from_signature()
        for name, given in self._given.items():
            if name not in OPTIONS:
                self._from_axis(name, given)

    def _from_signature(self) -> dict[str, Parameter]:
        listed = {name for arguments in (self._given.get("arms") or {}).values() for name in arguments}
        names = [name for name in keywords(self.target) if name not in {*OPTIONS, *listed}]
        defaults = {name: signature_of(self.target).parameters[name].default for name in names}
        return {name: kind for name, default in defaults.items() if (kind := _like([default]))}

    def _from_axis(self, name: str, given: Any) -> None:
        values = list(given) if isinstance(given, list | tuple | range) else [given]
        kind = self.parameters.get(name) if task_eval.is_task(self.target) else _like(values)
        if isinstance(given, Named) or (kind is None and values != [None]):
            self._choices[name] = given.values if isinstance(given, Named) else {label(v): v for v in values}
            self.parameters[name] = ChoiceParameter(self._choices[name])
        else:
            self.parameters[name] = kind or Parameter()

    def help(self, name: str) -> str:
        parameter = self.parameters[name]
        now: str | None
        if name in self._given:
            given = self._given[name]
            now = ", ".join(self._choices[name]) if name in self._choices else label(shown(name, given))
        else:
            now = None if parameter.default is REQUIRED else label(shown(name, parameter.default))
        default = f"[default: {now}]" if now else ""
        return sendable(f"{parameter.description} Repeat it to sweep. {default}".strip())

    def build(self, texts: Mapping[str, list[str]], arms: list[str], options: Mapping[str, Any]) -> Sweep:
        """The sweep with these flags' values as its axes, and only these arms if any are named."""
        given, clashing = self._given | dict(options), {}
        for name, listed in texts.items():
            values = [self.parameters[name].read(flag(name), text) for text in listed]
            if name in self._choices:
                given[name] = Named({choice: self._choices[name][choice] for choice in values})
            elif name in OPTIONS:
                clashing[name] = values
            else:
                swept = len(values) > 1 or isinstance(given.get(name), list | tuple | range)
                given[name] = [Fixed(value) for value in values] if swept else Fixed(values[0])
        if clashing:  # A parameter that is named like an option of Sweep can reach the task only through arms=.
            combinations = [dict(zip(clashing, values, strict=True)) for values in product(*clashing.values())]
            given["arms"] = {", ".join(f"{k}={label(v)}" for k, v in each.items()): each for each in combinations}
        sweep = self._built(given)
        return self._narrowed(sweep, given, arms) if arms else sweep

    def _narrowed(self, sweep: Sweep, given: dict[str, Any], arms: list[str]) -> Sweep:
        built = {target.arm.name: target.arm.params for target in sweep._session.spec.targets}
        if unknown := next((arm for arm in arms if arm not in built), None):
            raise SetupError(f"There is no arm {unknown!r}; the arms are {list(built)}.{did_you_mean(unknown, built)}")
        options = {name: value for name, value in given.items() if name in OPTIONS}
        return self._built(options | {"arms": {arm: built[arm] for arm in arms}})

    def _built(self, given: dict[str, Any]) -> Sweep:
        """Flags may leave out arms that the baseline or a price names."""
        prices = given.get("cost_per_call", getattr(self.target, "cost_per_call", None))
        loose: dict[str, Any] = {"cost_per_call": None} if isinstance(prices, Mapping) else {}
        try:
            sweep = Sweep(self.target, **given | loose)
        except BaselineError as error:
            self.lost_baseline = str(error)
            given = given | {"baseline": None}
            sweep = Sweep(self.target, **given | loose)
        if isinstance(prices, Mapping):
            loose["cost_per_call"] = {arm: prices[arm] for arm in sweep.arms if arm in prices}
            sweep = Sweep(self.target, **given | loose)
        return sweep
