"""Checks of tool calls, in the forms that providers and pydantic-ai give them."""

from collections.abc import Awaitable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_evals.evaluators import EvaluatorContext, EvaluatorOutput

from oryxnb._agents.tools import ContextWithTools, ToolCallsUnknown, entries_in
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._gateway.providers.messages import tool_calls_in
from oryxnb.checks._check import Check, CheckOutcome, Rule, rule_options
from oryxnb.checks._fields import find_extras, find_missing
from oryxnb.checks._paths import (
    UnreadableValue,
    fields_of,
    flatten_names,
    join_path,
    lookup,
    parse_json,
    short_repr,
    wrong_type,
)
from oryxnb.checks._results import Failure
from oryxnb.checks._types import Types, describe, has_type, types_of


@dataclass(frozen=True, kw_only=True)
class Tool:
    """What a call to one tool must look like. `allowed` is None where any argument may be given."""

    name: str
    required: tuple[str, ...] = ()
    allowed: tuple[str, ...] | None = None
    types: tuple[tuple[str, Types], ...] = ()

    def validate_arguments(self, raw: Any, path: str) -> Iterator[Failure]:
        try:
            args = parse_json(raw or "{}", path) if isinstance(raw, str | None) else raw
        except UnreadableValue as unreadable:
            yield unreadable.failure
            return
        if (fields := fields_of(args)) is None:
            yield wrong_type(path, args, "object")
            return
        nullable = [name for name, types in self.types if "null" in types and name in fields]
        missing = list(find_missing(fields, [name for name in self.required if name not in nullable], path))
        yield from missing
        for name, types in self.types:
            try:
                value = lookup(fields, name)
            except UnreadableValue:
                continue
            if not has_type(value, types) and all(failure.path != join_path(path, name) for failure in missing):
                yield wrong_type(join_path(path, name), value, describe(types))
        if self.allowed is not None:
            yield from find_extras(fields, self.allowed, path)


@dataclass(kw_only=True, repr=False)
class ToolCallRule(Rule):
    kind = "tool_call"
    tools: tuple[Tool, ...]

    def _arguments(self) -> tuple[Any, ...]:
        return tuple((tool.name, tool.required, tool.allowed, tool.types) for tool in self.tools)

    @property
    def _oryx_reads(self) -> frozenset[str]:
        return frozenset({"output"} if self.field else {"output", "tools"})

    def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput | Awaitable[EvaluatorOutput]:
        entries = [] if self.field else entries_in(ctx)
        if entries is None and isinstance(ctx, ContextWithTools) and not self._calls_in_output(ctx.output):
            raise ToolCallsUnknown
        if not entries:
            return super().evaluate(ctx)
        traced = [(entry["name"], entry["args"]) for entry in entries]
        # An agent's answer may have a field `name`, so it counts as a call only if it has arguments too.
        returned = [call for call in self._calls_in_output(ctx.output) if call[1] is not None]
        returned_names = {name for name, _ in returned}
        calls = returned + [call for call in traced if call[0] not in returned_names]
        return self._to_evaluation(CheckOutcome(list(self._mismatches(calls, ctx.output))))

    def _calls_in_output(self, value: Any) -> list[tuple[str, Any]]:
        try:
            return list(tool_calls_in(self._as_object(value), fields_of))
        except UnreadableValue:
            return []  # The model answered in prose.

    def _find_failures(self, value: Any) -> Iterator[Failure]:
        return self._mismatches(self._calls_in_output(value), value)

    def _mismatches(self, calls: list[tuple[str, Any]], value: Any) -> Iterator[Failure]:
        tools = {tool.name: tool for tool in self.tools}
        repair = f"Call {' or '.join(map(repr, tools))}."
        if not calls:
            yield Failure(
                "tool_call_mismatch",
                f"No tool is called in {short_repr(value)}.",
                path=self.path,
                suggested_repair=repair,
            )
        for name, args in self._calls_to_check(calls):
            if name in tools:
                yield from tools[name].validate_arguments(args, join_path(self.field, "args"))
            else:
                yield Failure(
                    "tool_call_mismatch",
                    f"The call is to {short_repr(name)}.",
                    path=join_path(self.field, "name"),
                    suggested_repair=repair + (did_you_mean(name[:100], tools) if len(tools) > 1 else ""),
                )

    def _calls_to_check(self, calls: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """Return the calls to this tool, or all calls if it was never called."""
        return [call for call in calls if call[0] == self.tools[0].name] or calls


@dataclass(kw_only=True, repr=False)
class OneOfTools(ToolCallRule):
    kind = "one_of_tools"

    def _calls_to_check(self, calls: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        return calls


def tool_call(
    tool: str | None = None,
    required_args: Iterable[str] | None = None,
    allowed_args: Iterable[str] | None = None,
    arg_types: Mapping[str, Any] | None = None,
    allow_extra_args: bool = False,
    *,
    field: str | None = None,
    severity: str = "error",
    name: str | None = None,
) -> Check:
    """Check that a tool is called, and that each call to it has the right arguments.

    The calls are those in the output and, as an evaluator with no `field`, those made on the way to it.

    Args:
        tool: The tool's name.
        required_args: Arguments that must be given.
        allowed_args: Further arguments that may be given.
        arg_types: A type, as `field_type` takes it, for each argument that has one.
        allow_extra_args: Whether to accept arguments that the three options above do not name. If all three are
            left out, arguments are not restricted.
        field: The part of the output that holds the calls. By default, the whole output.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's name. Where `tool` is left out, this is the tool's name instead.

    Example:
        >>> from oryxnb import checks
        >>> search = checks.tool_call("search", required_args=["query"])
        >>> checks.evaluate({"name": "search", "args": {}}, search).failures[0].path
        'args.query'
    """
    if tool is None:
        tool, name = name, None
    if not (isinstance(tool, str) and tool):
        raise ArgumentError(f"tool_call takes the tool's name first, such as 'search', not {tool!r}.")
    if not isinstance(arg_types, Mapping | None):
        raise ArgumentError(f"arg_types takes a dict such as {{'limit': 'integer'}}, not {short_repr(arg_types)}.")
    if not isinstance(allow_extra_args, bool):
        raise ArgumentError(f"allow_extra_args takes true or false, not {short_repr(allow_extra_args)}.")
    required = flatten_names([required_args or ()], "required_args")
    types = tuple((arg, types_of(kind)) for arg, kind in (arg_types or {}).items())
    known_args = flatten_names([required, allowed_args or (), arg_types or ()], "allowed_args")
    restricted = not allow_extra_args and (known_args or allowed_args is not None)
    spec = Tool(name=tool, required=required, allowed=known_args if restricted else None, types=types)
    return ToolCallRule(tools=(spec,), **rule_options("tool_call", field, severity, name, tool))


def one_of_tools(
    tools: Any, *more: Any, field: str | None = None, severity: str = "error", name: str | None = None
) -> Check:
    """Check that a tool is called, and that every call is to one of `tools`. Calls are found as for `tool_call`.

    Args:
        tools: Names, `tool_call` checks or dicts of `tool_call`'s arguments, in a list or one by one.
        field: The part of the output that holds the calls. By default, the whole output.
        severity: The severity of its failures: "info", "warning", "error" or "critical".
        name: The check's column in a sweep. By default, the name describes what is checked.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate({"name": "delete"}, checks.one_of_tools(["search", "hand_off"])).passed
        False
    """
    if isinstance(tools, set | frozenset):
        tools = sorted(tools)
    single = isinstance(tools, str | Mapping) or not isinstance(tools, Iterable)
    specs: list[Tool] = []
    items = [tools, *more] if single else [*tools, *more]
    for item in items:
        check = item
        if isinstance(item, str):
            check = tool_call(item)
        elif isinstance(item, Mapping):
            check = tool_call(**item)
        if not isinstance(check, ToolCallRule):
            raise ArgumentError(f"one_of_tools takes tool names or tool_call checks, not {short_repr(item)}.")
        specs += check.tools
    names = [tool.name for tool in specs]
    if not names or len(set(names)) < len(names):
        raise SetupError(f"one_of_tools needs at least one tool, and each only once; got {short_repr(names)}.")
    return OneOfTools(tools=tuple(specs), **rule_options("one_of_tools", field, severity, name))
