"""`TaskEval`, and how a subclass of it becomes the arguments of a `Sweep`."""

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
        """Anything to add to the key of the calls. It is asked for whenever a bill is drawn up."""

    def scorer_version(self) -> Any:
        """Anything to add to the key of the scores. It is asked of the first arm."""

    def preflight(self) -> Any:
        """Runs before the call of a check: raise if a key, a file or a service is missing. It may be async."""


def is_task(target: Any) -> bool:
    return isinstance(target, type) and issubclass(target, TaskEval)


def parameters(task: type) -> dict[str, Parameter]:
    """A class's parameters, inherited ones first."""
    attributes = {name: value for cls in reversed(task.__mro__) for name, value in vars(cls).items()}
    return {name: value for name, value in attributes.items() if isinstance(value, Parameter)}


def _axis(name: str, parameter: Parameter, given: Any) -> Any:
    if isinstance(given, Named):
        return Named({key: _value(name, parameter, value) for key, value in given.values.items()})
    if not isinstance(given, list | tuple | range):
        return Fixed(_value(name, parameter, given))
    if isinstance(parameter, ListParameter) and not (given and all(isinstance(v, list | tuple | Fixed) for v in given)):
        return Fixed(list(given))
    return [_value(name, parameter, value) for value in given]


def _value(name: str, parameter: Parameter, given: Any) -> Any:
    value = given.value if isinstance(given, Fixed) else given
    return value if value is parameter.default else parameter.read(name, value)


def _declared(task: TaskEval, option: str) -> Any:
    """The value of an option that a class declares, as an attribute or as a method that returns it."""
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


def arguments(task: type[TaskEval], given: Mapping[str, Any], options: Iterable[str]) -> dict[str, Any]:
    """What the class declares, overridden by what was given."""
    if task.case is TaskEval.case:
        raise SetupError(f"{task.__name__} needs a method `case(self, inputs)` that returns one case's output.")
    declared = parameters(task)
    blank = object.__new__(task)
    vars(blank).update({name: p.default for name, p in declared.items() if p.default is not REQUIRED})
    skipped = {*declared, *given, *(("cases", "dataset") if given.keys() & {"cases", "dataset"} else ())}
    found = {name: _declared(blank, name) for name in options if name not in skipped and hasattr(task, name)}
    if not isinstance(found.get("dataset"), Dataset | None):
        found["cases"] = found.pop("dataset")
    return found | {name: _axis(name, declared[name], v) if name in declared else v for name, v in given.items()}


def bound(task: type[TaskEval], arm: Arm) -> Target:
    """One arm's instance, as the engine's target."""
    instance, twin = task(**arm.params), task(**arm.params)
    declared = parameters(task)
    # The key is taken from a twin that never runs, and that lacks what must stay out of it.
    vars(twin).update({name: None for name, parameter in declared.items() if not parameter.significant})

    def versions() -> dict[str, Any]:
        values = {f"parameter {name}": getattr(twin, name) for name in declared}
        return values | {"code_version()": instance.code_version()}

    return Target(
        arm=arm, function=instance.case, params={}, keyed_on=twin.case, versions=versions, preflight=instance.preflight
    )


def scorer_version(target: Target) -> Callable[[], Any] | None:
    instance = getattr(target.function, "__self__", None)
    return instance.scorer_version if isinstance(instance, TaskEval) else None
