"""Builds named arms from axes."""

import inspect
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from hashlib import blake2b
from itertools import product
from pathlib import PurePath
from typing import Any

from oryxnb._core import column_names
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.redaction import HIDDEN, is_secret, redact

MAX_ARMS = 1_000
_MAX_LABEL_LENGTH = 40


@dataclass(frozen=True)
class Named:
    """An axis whose values have names."""

    values: dict[str, Any]


@dataclass(frozen=True)
class Fixed:
    """A list that is one value rather than an axis."""

    value: Any


def named(**values: Any) -> Named:
    """An axis with names, for long prompts and objects.

    Args:
        values: Each value, under the name that its arms get.

    Example:
        >>> from oryxnb import Sweep
        >>> prompts = named(prod="Be brief.", v2="Be brief, and kind.")
        >>> Sweep(lambda inputs, prompt: prompt, cases=[{"n": 1}], prompt=prompts).arms
        ['prod', 'v2']
    """
    return Named(values)


def fixed(value: Any) -> Fixed:
    """Pass a list or tuple to every arm as one value, where it would otherwise be an axis.

    Args:
        value: What each call is given.

    Example:
        >>> from oryxnb import Sweep
        >>> len(Sweep(lambda inputs, stop: stop, cases=[{"n": 1}], stop=fixed(["END", "STOP"])).arms)
        1
    """
    return Fixed(value)


@dataclass(frozen=True, kw_only=True)
class Arm:
    """One configuration of the target.

    Attributes:
        params: The keyword arguments of its calls.
        cells: The value that the frame shows for each axis.
    """

    name: str
    params: dict[str, Any] = field(default_factory=dict)
    cells: dict[str, Any] = field(default_factory=dict)


def label(value: Any) -> str:
    """Return a short, one-line name for an axis value, without calling a user-defined `__str__`."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, list | tuple):
        text = "[" + ", ".join(map(label, value)) + "]"
    elif isinstance(value, dict):
        text = "{" + ", ".join(f"{label(k)}: {label(display_value(str(k), v))}" for k, v in value.items()) + "}"
    elif isinstance(value, str | int | float | PurePath | None) or _is_from(value, "datetime", "numpy", "oryxnb"):
        text = str(value)
    elif _is_from(value, "pydantic_ai") and isinstance(name := getattr(value, "model_name", None), str):
        text = name
    elif inspect.isroutine(value) or inspect.isclass(value):
        text = value.__name__
    else:
        text = type(value).__name__
    text = " ".join(redact(text).split()) or '""'
    if len(text) <= _MAX_LABEL_LENGTH:
        return text
    suffix = blake2b(text.encode(errors="replace"), digest_size=2).hexdigest()
    return f"{text[: _MAX_LABEL_LENGTH - 8].rstrip()}...{suffix}"


def _is_from(value: Any, *packages: str) -> bool:
    return type(value).__module__.partition(".")[0] in packages


def display_value(name: str, value: Any) -> Any:
    """Return an argument as the frame shows it, with API keys redacted."""
    if isinstance(value, str):
        return HIDDEN if is_secret(name, value) else redact(value)
    return value if isinstance(value, int | float | None) else label(value)


def deduplicate_names(names: Iterable[str], pattern: str = "{} ({})") -> list[str]:
    """Return the names in order, with a number added to each repeated name."""
    originals = list(names)
    taken = set(originals)
    result: dict[str, None] = {}
    counts: Counter[str] = Counter()
    for name in originals:
        candidate = name
        while candidate in result or (candidate != name and candidate in taken):
            counts[name] += 1
            candidate = pattern.format(name, counts[name] + 1)
        result[candidate] = None
    return list(result)


def _axis_points(axis: str, values: Named | list[Any] | tuple[Any, ...] | range) -> list[Arm]:
    if isinstance(values, Named):
        points = [(name, value, name) for name, value in values.values.items()]
    else:
        arguments = [_unwrap(value) for value in values]
        cells = [display_value(axis, value) for value in arguments]
        scalars = Counter((type(v), v) for v in arguments if isinstance(v, str | int | float | None))
        if duplicates := [value for (_, value), count in scalars.items() if count > 1]:
            raise SetupError(
                f"The axis {axis!r} lists {label(display_value(axis, duplicates[0]))} twice. Remove one, or use "
                f"{axis}=named(a=..., b=...) to compare an arm with itself."
            )
        names = deduplicate_names(map(label, cells))
        points = [
            (name, value, cell if isinstance(value, str | int | float | None) else name)
            for name, value, cell in zip(names, arguments, cells, strict=True)
        ]
    if not points:
        raise SetupError(f"The axis {axis!r} has no values. Give it one, or pass {axis}=fixed([]) for a list.")
    return [Arm(name=name, params={axis: _unwrap(v)}, cells={axis: cell}) for name, v, cell in points]


def _unwrap(value: Any) -> Any:
    return value.value if isinstance(value, Fixed) else value


def _explicit_arms(arms: Mapping[str, Mapping[str, Any]]) -> list[Arm]:
    well_formed = isinstance(arms, Mapping) and all(
        isinstance(name, str) and name and isinstance(params, Mapping) for name, params in arms.items()
    )
    if not well_formed or not arms:
        raise SetupError('arms= maps each name to its arguments, as in arms={"prod": {"prompt": PROD}}.')
    return [
        Arm(
            name=name,
            params={key: _unwrap(value) for key, value in params.items()},
            cells={key: display_value(key, _unwrap(value)) for key, value in params.items()},
        )
        for name, params in arms.items()
    ]


def build_arms(axes: Mapping[str, Any], arms: Mapping[str, Mapping[str, Any]] | None) -> list[Arm]:
    """Build every combination of the explicit arms and the axes, with the fixed values added to each."""
    swept = {k: v for k, v in axes.items() if isinstance(v, Named | list | tuple | range)}
    constant = {k: _unwrap(v) for k, v in axes.items() if k not in swept}
    explicit = [] if arms is None else _explicit_arms(arms)
    count = max(len(explicit), 1) * math.prod(len(v.values if isinstance(v, Named) else v) for v in swept.values())
    if count > MAX_ARMS:
        raise SetupError(f"These axes make {count:,} arms; the limit is {MAX_ARMS:,}. Sweep fewer values.")
    if conflicts := sorted({key for arm in explicit for key in arm.params} & set(swept)):
        raise SetupError(f"{conflicts[0]!r} is both an axis and an argument in arms=. Give it in one place.")

    for name, value in axes.items():
        if count == 1 and type(value) is dict and len(value) > 1 and all(isinstance(v, str) for v in value.values()):
            warnings.warn(
                f"{name}= is a dict, so the one arm gets all of it. For an arm from each entry, write "
                f"{name}=named(**entries); to keep it whole and silence this, {name}=fixed(entries).",
                stacklevel=4,
            )
    points = {axis: _axis_points(axis, values) for axis, values in swept.items()}
    axes_in_name = [axis for axis in points if len(points[axis]) > 1]
    if not axes_in_name and not explicit:
        axes_in_name = list(points)
    omit_axis_name = len(axes_in_name) == 1 and not explicit
    built = []
    for base, *combination in product(explicit or [Arm(name="")], *points.values()):
        point_by_axis = dict(zip(points, combination, strict=True))
        parts = [base.name] + [
            point_by_axis[a].name if omit_axis_name else f"{a}={point_by_axis[a].name}" for a in axes_in_name
        ]
        params, cells = constant | base.params, dict(base.cells)
        for point in combination:
            params, cells = params | point.params, cells | point.cells
        built.append((", ".join(filter(None, parts)) or "default", params, cells))

    if reserved := sorted({axis for _, _, cells in built for axis in cells} & column_names.RESERVED):
        raise SetupError(f"{reserved[0]!r} is a column of every result, so it cannot be an axis. Rename it.")
    names = deduplicate_names(name for name, _, _ in built)
    return [Arm(name=name, params=p, cells=c) for name, (_, p, c) in zip(names, built, strict=True)]


def require_arm(name: str, arms: list[str]) -> None:
    """Raise `SetupError` unless `name` is one of `arms`."""
    if name not in arms:
        raise SetupError(f"There is no arm {name!r}; the arms are {arms}.{did_you_mean(str(name), arms)}")


def _signature(target: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return signature_of(target)
    except (TypeError, ValueError):  # Some built-in callables have none.
        return None


def keyword_names(target: Callable[..., Any]) -> list[str]:
    """Return the names of the parameters that the target takes after its inputs."""
    signature = _signature(target)
    parameters = list(signature.parameters.values())[1:] if signature else []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def check_call(target: Callable[..., Any], name: str, arm: Arm, options: Iterable[str]) -> None:
    """Raise `ArgumentError` if the target cannot take the arm's arguments."""
    if (signature := _signature(target)) is None:
        return
    accepted = keyword_names(target)
    takes_kwargs = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    if not takes_kwargs and (unknown := next((key for key in arm.params if key not in accepted), None)):
        raise ArgumentError(
            f"{name}() has no parameter {unknown!r}, and Sweep has no such option."
            + (did_you_mean(unknown, [*accepted, *options]) or " Add it to the target, or remove it here.")
        )
    try:
        signature.bind(None, **arm.params)
    except TypeError as error:
        raise ArgumentError(
            f"Arm {arm.name!r} cannot call {name}(inputs, ...): {error}. The target takes a case's inputs "
            "first; give each other parameter as an axis, a fixed value or a default."
        ) from None
