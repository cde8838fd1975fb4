"""Generates names for unnamed cases, and checks that names are unique.

Labels and saved results refer to cases by name, so the text that is hashed must never change.
"""

import copy
import datetime as dt
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import AnyUrl

from oryxnb._cases.build import AnyCase, case_name
from oryxnb._cases.table import Problems
from oryxnb._core.typed_columns import to_plain_data

_json = json.JSONEncoder(separators=(",", ":")).encode
GENERATED_NAME = re.compile(r"(case-[0-9a-f]{10})(-\d+)?")


def canonical_json(value: Any) -> str:
    """Encode a value as compact ASCII JSON with sorted keys, including the non-JSON types that inputs may hold."""
    if value is None or isinstance(value, str | int | float):
        return _json(value)
    if isinstance(value, dict):
        return "{" + ",".join(sorted(f"{canonical_json(k)}:{canonical_json(v)}" for k, v in value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(canonical_json, value)) + "]"
    if isinstance(value, set | frozenset):
        return "[" + ",".join(sorted(canonical_json(to_plain_data(item)) for item in value)) + "]"
    if isinstance(value, bytes | bytearray):
        return _json(value.hex())
    if isinstance(value, dt.date | dt.time):
        return _json(value.isoformat())
    if isinstance(value, PurePath):
        return _json(value.as_posix())
    if isinstance(value, Decimal | UUID | dt.timedelta | AnyUrl):
        return _json(str(value))
    if getattr(value, "__dict__", None) and not callable(value):
        return canonical_json(to_plain_data({k: v for k, v in vars(value).items() if not k.startswith("_")}))
    raise TypeError(f"they hold a {type(value).__name__}")


def assign_names(cases: list[AnyCase], locate: Callable[[int], str], problems: Problems) -> list[AnyCase]:
    """Return the cases, each with a unique name. A case that needs a name is copied, not changed."""
    names = [case.name if isinstance(case.name, str) and case.name else case_name(case.name) for case in cases]
    first_index: dict[str, int] = {}
    for index, name in enumerate(names):
        if name and first_index.setdefault(name, index) != index:
            problems.add(
                locate(index),
                f"the name {name!r} is also used at {locate(first_index[name])}. Give each case a name of its own,"
                " or none, to have it named from its inputs.",
            )
    seen: Counter[str] = Counter()
    result = list(cases)
    for index, (case, name) in enumerate(zip(cases, names, strict=True)):
        if name and name == case.name:
            continue
        try:
            name = name or _next_name(case.inputs, seen, first_index)
        except (TypeError, RecursionError) as error:
            problems.add(locate(index), f"no name can be made from the inputs ({error}). Give the case a name.")
        result[index] = copy.copy(case)
        result[index].name = name
    return result


def name_stem(name: str) -> str:
    """Return a name without the number that tells unnamed cases with equal inputs apart."""
    return match[1] if (match := GENERATED_NAME.fullmatch(name)) else name


def _next_name(inputs: Any, seen: Counter[str], taken: dict[str, int]) -> str:
    stem = "case-" + hashlib.sha256(canonical_json(to_plain_data(inputs)).encode()).hexdigest()[:10]
    while True:
        seen[stem] += 1
        name = stem if seen[stem] == 1 else f"{stem}-{seen[stem]}"
        if name not in taken:
            return name
