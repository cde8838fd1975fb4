"""Finds which fields of its context an evaluator can read. A score is keyed on those fields alone."""

from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from pydantic_evals.evaluators import Evaluator

from oryxnb._fingerprint import attribute_paths, libraries, source
from oryxnb._fingerprint.agents import JUDGES
from oryxnb._fingerprint.attribute_paths import ValueRef
from oryxnb._fingerprint.name_usage import Path, usage_of

# "tools" stands for the call's tool calls, which are given to `tool_calls` and added to the span tree.
ALL_CONTEXT_FIELDS = frozenset(
    {"name", "inputs", "metadata", "expected_output", "output"}
    | {"duration", "metrics", "attributes", "span_tree", "tools"}
)
_AGENT_EVALUATORS = ("ToolCorrectness", "TrajectoryMatch", "ArgumentCorrectness", "MaxToolCalls", "MaxModelRequests")
_BUILT_IN = {
    **dict.fromkeys(("Equals", "Contains", "IsInstance"), frozenset({"output"})),
    **dict.fromkeys(_AGENT_EVALUATORS, frozenset({"span_tree", "metrics", "tools"})),
    "HasMatchingSpan": frozenset({"span_tree", "metrics"}),
    "EqualsExpected": frozenset({"output", "expected_output"}),
    "MaxDuration": frozenset({"duration"}),
}


def context_fields(evaluator: Any) -> frozenset[str]:
    """Return the context fields that an evaluator reads, or all fields if its use of them cannot be followed."""
    kind = type(evaluator)
    if libraries.package(kind.__module__) == "oryxnb":
        return frozenset(getattr(evaluator, "_oryx_reads", ALL_CONTEXT_FIELDS))
    receiver, is_evaluator = ValueRef("self", evaluator), isinstance(evaluator, Evaluator)
    async_entry = attribute_paths.attribute(receiver, "evaluate_async") if is_evaluator else None
    read_async = frozenset(_fields_read(async_entry.value, 0, None, depth=0) if async_entry else ())
    if isinstance(evaluator, JUDGES) and libraries.is_library(kind.evaluate.__module__):
        switches = {"inputs": "include_input", "expected_output": "include_expected_output"}
        included = {field for field, switch in switches.items() if getattr(evaluator, switch, False)}
        return read_async | {"output"} | included
    if libraries.package(kind.__module__) == "pydantic_evals":
        return _BUILT_IN.get(kind.__name__, ALL_CONTEXT_FIELDS)
    entry = attribute_paths.attribute(receiver, "evaluate" if is_evaluator else "__call__")
    return read_async | frozenset(_fields_read(entry.value if entry else evaluator, 0, None, depth=0))


def _fields_read(callee: Any, parameter: int | str, receiver: Any, depth: int) -> Iterator[str]:
    """Yield the fields that `callee` reads from the argument that `parameter` gives by position or name."""
    if isinstance(callee, MethodType | partial):
        inner, shift = (callee.func, len(callee.args)) if isinstance(callee, partial) else (callee.__func__, 1)
        parameter = parameter + shift if isinstance(parameter, int) else parameter
        yield from _fields_read(inner, parameter, getattr(callee, "__self__", None), depth)
        return
    if isinstance(callee, FunctionType) and "_oryx_reads" in vars(callee):
        yield from vars(callee)["_oryx_reads"]
        return
    node = source.syntax_of(callee.__code__) if libraries.is_user_function(callee) else None
    if node is None or depth > 10:
        yield from ALL_CONTEXT_FIELDS
        return
    code = callee.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    name = parameter if isinstance(parameter, str) else next(iter(names[parameter : code.co_argcount]), None)
    if name not in names:
        yield from ALL_CONTEXT_FIELDS
        return
    mentions, context = usage_of(node).mentions, Path(str(name))
    passes = [(mention.path, key) for mention in mentions for key, path in mention.arguments if path == context]
    if sum(mention.path == context for mention in mentions) > len(passes):
        yield from ALL_CONTEXT_FIELDS
    for mention in mentions:
        if mention.path.root == name and mention.path.steps:
            yield from [field] if (field := mention.path.steps[0][1]) in ALL_CONTEXT_FIELDS else ALL_CONTEXT_FIELDS
    for path, key in passes:
        is_self = receiver is not None and path.root in names[:1]
        ref: ValueRef | None = (
            ValueRef("self", receiver) if is_self else attribute_paths.resolve_outer_name(callee, path.root)
        )
        for kind, step in path.steps:
            ref = _member(ref, step) if ref and kind == "attribute" else None
        # An unresolved name, such as a private one in marimo, leads to `MISSING`, which counts as reading every field.
        is_local = path.root in {*code.co_varnames} - usage_of(node).comprehension_names and not is_self
        yield from ALL_CONTEXT_FIELDS if ref is None or is_local else _fields_read(ref.value, key, None, depth + 1)


def _member(ref: ValueRef, name: str) -> ValueRef | None:
    """Resolve an attribute. A library's is not followed for digests, but may be a function such as `ev.tool_calls`."""
    if isinstance(ref.value, ModuleType) and name in vars(ref.value):
        return ValueRef(name, vars(ref.value)[name])
    return attribute_paths.attribute(ref, name)
