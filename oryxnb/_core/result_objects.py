"""Reads the result objects of evaluation libraries. They are recognised by their attributes, not by their package."""

import datetime as dt
import math
from collections.abc import Mapping
from typing import Any

from oryxnb._core.typed_columns import to_plain_data

_REASON_NAMES = ("reason", "rationale", "reasoning", "explanation", "comment", "feedback")


def is_result_object(answer: Any) -> bool:
    # pandas' times have a `value`, in nanoseconds.
    is_plain = isinstance(answer, str | int | float | Mapping | dt.date | dt.timedelta)
    return not is_plain and (hasattr(answer, "score") or hasattr(answer, "value"))


def value_and_reason(answer: Any) -> tuple[Any, str | None]:
    """Return a result object's score or value, with None for NaN, and its reason. Anything else is its own value.

    Raises:
        RuntimeError: If the result holds an error. Libraries put a score of 0 beside one.
    """
    if not is_result_object(answer):
        return answer, None
    if error := getattr(answer, "error", None):
        cause = error if isinstance(error, Exception) else None
        raise RuntimeError(f"the {type(answer).__name__} holds an error: {error!r}") from cause
    score = getattr(answer, "score", None)
    value = to_plain_data(getattr(answer, "value", None) if score is None else score)
    reasons = [getattr(answer, name, None) for name in _REASON_NAMES]
    if isinstance(metadata := getattr(answer, "metadata", None), Mapping):
        reasons += map(metadata.get, _REASON_NAMES)
    reason = next((str(reason) for reason in reasons if reason), None)
    return None if isinstance(value, float) and math.isnan(value) else value, reason
