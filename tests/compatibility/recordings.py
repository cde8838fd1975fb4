"""What the release answered, kept as JSON, and what it takes for a later answer to agree with it."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
ANY = "<any value>"
_ABSENT = object()


def recorded(name):
    return json.loads((RELEASED / f"{name}.json").read_text("utf-8"))


def loosened(value, names):
    """`value`, with the entries of these names free to change, though not to go."""
    if isinstance(value, dict):
        return {key: ANY if key in names else loosened(item, names) for key, item in value.items()}
    return [loosened(item, names) for item in value] if isinstance(value, list) else value


def departures(then, now, path=""):
    """Where `now` lacks or changes a part of `then`. It may have more keys or attributes, and more findings."""
    if now is _ABSENT:
        return [f"{path} is gone"]
    if then == ANY:
        return []
    if path.endswith(".findings"):
        return [line for finding in then for line in _from_nearest(finding, now, f"{path}.{finding['kind']}")]
    if isinstance(then, dict) and now is not None:
        return [line for key, item in then.items() for line in departures(item, _part(now, key), f"{path}.{key}")]
    if isinstance(then, list) and isinstance(now, list | tuple) and len(then) == len(now):
        return [line for at, item in enumerate(then) for line in departures(item, now[at], f"{path}[{at}]")]
    return [] if _same(then, now) else [f"{path} was {then!r} and is {now!r}"]


def _part(whole, key):
    return whole.get(key, _ABSENT) if isinstance(whole, Mapping) else getattr(whole, key, _ABSENT)


def _from_nearest(finding, findings, path):
    alike = [departures(finding, each, path) for each in findings if _part(each, "kind") == finding["kind"]]
    return min(alike, key=len, default=[f"{path} is gone"])


def _same(then, now):
    if isinstance(now, float) and not math.isfinite(now):
        return then is None  # JSON has no NaN.
    if isinstance(then, float) and isinstance(now, int | float):
        return math.isclose(then, now, rel_tol=1e-6, abs_tol=1e-9)
    return then == now
