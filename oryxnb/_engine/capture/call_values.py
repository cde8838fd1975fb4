"""Copies a call's arguments so that it cannot mutate them, and converts its return value to stored form."""

import copy
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from oryxnb._agents.tools import NOT_RECORDED
from oryxnb._core.codec import Unstorable, encode
from oryxnb._core.redaction import redact
from oryxnb._core.result_objects import is_result_object, value_and_reason
from oryxnb._core.typed_columns import to_plain_data
from oryxnb._engine.capture import tracing
from oryxnb._engine.capture.failures import CallFailure

CONTAINERS = frozenset({list, tuple, set, dict, defaultdict, OrderedDict, Counter, deque, bytearray})

# Advice for targets that return a library's result object, which contains much more than the answer.
_ADVICE_BY_CLASS = {
    "AgentRunResult": "Return `result.output`.",
    "StreamedRunResult": "Return `await result.get_output()`.",
    "StreamedRunResultSync": "Return `result.get_output()`.",
}


def copy_input(value: Any) -> Any:
    """Return a copy for one call, so that code which mutates its inputs cannot change the case."""
    return value if type(value) in (str, int) else copy.deepcopy(value)


def copy_containers(value: Any, copies: dict[int, Any]) -> Any:
    """Copy an argument's lists, dicts and sets. Other objects in them, such as clients and agents, stay shared.

    Args:
        copies: The containers copied so far, by the `id` of the original.
    """
    if type(value) not in CONTAINERS:
        return value
    if type(value) is tuple:
        return tuple(copy_containers(item, copies) for item in value)
    if id(value) not in copies:
        copies[id(value)] = copied = value.copy()
        is_dict = isinstance(value, dict)
        if not isinstance(value, set) and not CONTAINERS.isdisjoint(map(type, value.values() if is_dict else value)):
            for key, item in value.items() if is_dict else enumerate(value):
                copied[key] = copy_containers(item, copies)
    return copies[id(value)]


def output_of(value: Any) -> tuple[Any, CallFailure | None]:
    """Return a target's output in stored form, or else the failure that explains why it cannot be stored."""
    try:
        return encode(value), None
    except Unstorable as error:
        name = type(value).__name__
        fix = _ADVICE_BY_CLASS.get(name)
        if fix is None and (isinstance(value, Iterator | AsyncIterator) or "Stream" in name):
            fix = "Read the stream to its end in the target, and return its text."
        if fix is None:
            return None, unstorable("output", error)
        return None, CallFailure(kind="unstorable", message=f"The output is a {name}, which cannot be stored. {fix}")


def unstorable(part: str, error: Unstorable) -> CallFailure:
    return CallFailure(
        kind="unstorable",
        message=f"{part}{error.path} is {error}, which cannot be stored. Return text, numbers, dates, bytes, "
        "numpy values, or lists, dicts, dataclasses and pydantic models of those.",
    )


def results_of(returned: Any) -> tuple[list[list[Any]], str | None]:
    """Return an evaluator's results as [name, value, reason] lists, and the reason if any is unmeasured.

    An evaluator that returns None, {} or a result object with no score gives no verdict.
    """
    if type(returned) is bool:
        return [[None, returned, None]], None
    results, unmeasured = [], None
    answers = returned if isinstance(returned, Mapping) else {None: returned}
    for name, answer in answers.items():
        value, reason = value_and_reason(answer)
        if reason and tracing.lacked_spans(reason):
            unmeasured = NOT_RECORDED
            continue
        if value is None:
            if is_result_object(answer):
                unmeasured = redact(reason or f"its {type(answer).__name__} has no score")
            continue
        value = to_plain_data(value)
        if not isinstance(value, (int, float, str)) or (isinstance(value, float) and not math.isfinite(value)):
            raise TypeError(
                f"the evaluator returned {repr(value)[:80]}. Return a bool, a finite number, text, an "
                "EvaluationReason, an object with a score or a value, or a dict of those; or None to give no verdict."
            )
        results.append([name and str(name), value, reason and redact(reason)])
    return results, unmeasured
