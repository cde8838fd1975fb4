"""`TaskEval`, and the conversion of a subclass into the arguments of a `Sweep`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from pydantic_evals import Dataset

from oryxnb._arms.axes import Arm, Fixed, Named
from oryxnb._arms.parameters import REQUIRED, ListParameter, Parameter
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._engine.spec.spec import Target

_DECLARED = ("evaluators", "metric", "guardrail", "slices", "baseline", "repeats", "concurrency", "max_failure_rate")


class TaskEval:
    """An eval as a class. Sweep it with `sweep(MyEval, prompt=["a", "b"])`, or give it flags with `cli(MyEval)`.

    `dataset` is a pydantic-evals `Dataset`, anything that `load_cases` takes or returns, or a method that
    gives one. The other attributes mean what they do as arguments of `Sweep`, which override them; any
    other option of `Sweep`, such as `max_cost`, may be declared likewise.

    Example:
        >>> from oryxnb import Parameter, Sweep
        >>> class Shout(TaskEval):
        ...     dataset = [{"text": "hi"}]
        ...     mark = Parameter("!")
        ...     def case(self, inputs):
        ...         return inputs["text"].upper() + self.mark
        >>> Sweep(Shout, mark=["!", "?"]).arms
        ['!', '?']
    """

    dataset: ClassVar[Any] = None
    evaluators: ClassVar[Any] = ()
    metric: ClassVar[Any] = None
    guardrail: ClassVar[Any] = None
    slices: ClassVar[Any] = ()
    baseline: ClassVar[str | None] = None
    repeats: ClassVar[int] = 1
    concurrency: ClassVar[int] = 8
    max_failure_rate: ClassVar[float] = 0.2

    def __init_subclass__(cls) -> None:
        if name := next((name for name in parameters(cls) if name in vars(TaskEval)), None):
            raise SetupError(
                f"{cls.__name__}.{name} cannot be a Parameter, because TaskEval uses that name. Rename it."
            )

    def __init__(self, **values: Any) -> None:
        declared, title = parameters(type(self)), type(self).__name__
        if unknown := next((name for name in values if name not in declared), None):
            hint = did_you_mean(unknown, [*declared, *_DECLARED]) or f" It has: {', '.join(declared) or 'none'}."
            raise ArgumentError(f"{title} has no parameter {unknown!r}.{hint}")
        for name, parameter in declared.items():
            value = values.get(name, parameter.default)
            if value is REQUIRED:
                raise ArgumentError(f"{title}.{name} has no default, so it needs a value.")
            setattr(self, name, value if value is parameter.default else parameter.read(name, value))

    def case(self, inputs: Any) -> Any:
        """Produce the output for one case. It may be async."""
        raise NotImplementedError

    def code_version(self) -> Any:
        """Return a value to add to the key of the calls. It is called whenever a bill is computed."""

    def scorer_version(self) -> Any:
        """Return a value to add to the key of the scores. It is called on the first arm only."""

    def preflight(self) -> Any:
        """Raise if a credential, a file or a service is missing. It runs before a check's call, and may be async."""


def is_task(target: Any) -> bool:
    return isinstance(target, type) and issubclass(target, TaskEval)


def parameters(task: type) -> dict[str, Parameter]:
    """Return a class's parameters, inherited ones first."""
    attributes = {name: value for cls in reversed(task.__mro__) for name, value in vars(cls).items()}
    return {name: value for name, value in attributes.items() if isinstance(value, Parameter)}


def _parse_axis(name: str, parameter: Parameter, argument: Any) -> Any:
    """Parse the argument for a parameter into an axis or a fixed value."""
    if isinstance(argument, Named):
        return Named({key: _parse_value(name, parameter, value) for key, value in argument.values.items()})
    if not isinstance(argument, list | tuple | range):
        return Fixed(_parse_value(name, parameter, argument))
    # A flat list is a single value of a list parameter, and only a list of lists is an axis.
    if isinstance(parameter, ListParameter) and not (
        argument and all(isinstance(item, list | tuple | Fixed) for item in argument)
    ):
        return Fixed(list(argument))
    return [_parse_value(name, parameter, value) for value in argument]


def _parse_value(name: str, parameter: Parameter, argument: Any) -> Any:
    value = argument.value if isinstance(argument, Fixed) else argument
    return value if value is parameter.default else parameter.read(name, value)


def _declared_option(task: TaskEval, option: str) -> Any:
    """Return the value of an option that a class declares, as an attribute or as a method."""
    value = getattr(task, option)
    if not inspect.ismethod(value) or option == "watch":
        return value
    try:
        signature_of(value).bind()
    except TypeError:
        raise SetupError(
            f"{type(task).__name__}.{option} has the name of an option of Sweep, so it must take no arguments and "
            "return that option's value. If it is for something else, rename it."
        ) from None
    return value()


def sweep_arguments(task: type[TaskEval], overrides: Mapping[str, Any], options: Iterable[str]) -> dict[str, Any]:
    """Return the options that the class declares, overridden by the caller's keyword arguments."""
    if task.case is TaskEval.case:
        raise SetupError(f"{task.__name__} needs a method `case(self, inputs)` that returns one case's output.")
    declared = parameters(task)
    # Bypass `__init__`, which needs a value for every required parameter.
    instance = object.__new__(task)
    vars(instance).update(
        {name: parameter.default for name, parameter in declared.items() if parameter.default is not REQUIRED}
    )
    skipped = {*declared, *overrides}
    if overrides.keys() & {"cases", "dataset"}:
        skipped |= {"cases", "dataset"}
    class_options = {
        name: _declared_option(instance, name) for name in options if name not in skipped and hasattr(task, name)
    }
    if not isinstance(class_options.get("dataset"), Dataset | None):
        class_options["cases"] = class_options.pop("dataset")
    return class_options | {
        name: _parse_axis(name, declared[name], value) if name in declared else value
        for name, value in overrides.items()
    }


def bind_target(task: type[TaskEval], arm: Arm) -> Target:
    """Instantiate the class for one arm, and return the instance as the engine's target."""
    instance, key_instance = task(**arm.params), task(**arm.params)
    declared = parameters(task)
    # The key comes from a second instance, which never runs and has its insignificant parameters cleared.
    vars(key_instance).update({name: None for name, parameter in declared.items() if not parameter.significant})

    def versions() -> dict[str, Any]:
        values = {f"parameter {name}": getattr(key_instance, name) for name in declared}
        return values | {"code_version()": instance.code_version()}

    return Target(
        arm=arm,
        function=instance.case,
        params={},
        keyed_on=key_instance.case,
        versions=versions,
        preflight=instance.preflight,
    )


def scorer_version(target: Target) -> Callable[[], Any] | None:
    """Return the `scorer_version` method of the target's `TaskEval`, or None if the target is not one."""
    instance = getattr(target.function, "__self__", None)
    return instance.scorer_version if isinstance(instance, TaskEval) else None
