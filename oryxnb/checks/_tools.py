"""Checks of tool calls, in the forms that providers and pydantic-ai give them."""

from collections.abc import Awaitable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_evals.evaluators import EvaluatorContext, EvaluatorOutput

from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._gateway.providers.messages import tool_calls_in
from oryxnb.checks._check import Check, Findings, Rule, aimed
from oryxnb.checks._fields import absent, extras
from oryxnb.checks._paths import UnreadableValue, fields_of, join, lookup, names_of, parse_json, show, wrong_type
from oryxnb.checks._results import Failure
from oryxnb.checks._types import Types, describe, has_type, types_of

# The attribute under which a sweep gives a check the tool calls that it recorded.
RECORDED = "oryxnb.tool_calls"


def _traced(ctx: EvaluatorContext[Any, Any, Any]) -> list[tuple[str, Any]]:
    """The calls that were made on the way to the output: as a sweep recorded them, or else in a `Dataset`'s spans."""
    if RECORDED in ctx.attributes:
        return [(call["name"], call["args"]) for call in ctx.attributes[RECORDED]]
    try:
        spans = [span.attributes for span in ctx.span_tree]
    except Exception:  # Its type for "no spans" is private.
        return []
    return [
        (str(span["gen_ai.tool.name"]), span.get("gen_ai.tool.call.arguments", span.get("tool_arguments")))
        for span in spans
        if "gen_ai.tool.name" in span and not str(span.get("logfire.msg")).startswith("running output function")
    ]


@dataclass(frozen=True, kw_only=True)
class Tool:
    """What a call to one tool must look like. `allowed` is None where any argument may be given."""

    name: str
    required: tuple[str, ...] = ()
    allowed: tuple[str, ...] | None = None
    types: tuple[tuple[str, Types], ...] = ()

    def faults(self, raw: Any, path: str) -> Iterator[Failure]:
        try:
            args = parse_json(raw or "{}", path) if isinstance(raw, str | None) else raw
        except UnreadableValue as unreadable:
            yield unreadable.failure
            return
        if (fields := fields_of(args)) is None:
            yield wrong_type(path, args, "object")
            return
        nullable = [name for name, types in self.types if "null" in types and name in fields]
        gaps = list(absent(fields, [name for name in self.required if name not in nullable], path))
        yield from gaps
        for name, types in self.types:
            try:
                value = lookup(fields, name)
            except UnreadableValue:
                continue
            if not has_type(value, types) and all(gap.path != join(path, name) for gap in gaps):
                yield wrong_type(join(path, name), value, describe(types))
        if self.allowed is not None:
            yield from extras(fields, self.allowed, path)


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
        if self.field or not (traced := _traced(ctx)):
            return super().evaluate(ctx)
        # An agent's answer may well have a field `name`. Only with arguments is it one more call.
        returned = [call for call in self._in_output(ctx.output) if call[1] is not None]
        returned_names = {name for name, _ in returned}
        calls = returned + [call for call in traced if call[0] not in returned_names]
        return self._verdict(Findings(list(self._mismatches(calls, ctx.output))))

    def _in_output(self, value: Any) -> list[tuple[str, Any]]:
        try:
            return list(tool_calls_in(self._object(value), fields_of))
        except UnreadableValue:
            return []  # The model answered in prose.

    def _faults(self, value: Any) -> Iterator[Failure]:
        return self._mismatches(self._in_output(value), value)

    def _mismatches(self, calls: list[tuple[str, Any]], value: Any) -> Iterator[Failure]:
        tools = {tool.name: tool for tool in self.tools}
        repair = f"Call {' or '.join(map(repr, tools))}."
        if not calls:
            yield Failure(
                "tool_call_mismatch",
                f"No tool is called in {show(value)}.",
                path=self.path,
                suggested_repair=repair,
            )
        for name, args in self._checked(calls):
            if name in tools:
                yield from tools[name].faults(args, join(self.field, "args"))
            else:
                yield Failure(
                    "tool_call_mismatch",
                    f"The call is to {show(name)}.",
                    path=join(self.field, "name"),
                    suggested_repair=repair + (did_you_mean(name[:100], tools) if len(tools) > 1 else ""),
                )

    def _checked(self, calls: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """Once the tool has been called, calls to others are no concern of this check."""
        return [call for call in calls if call[0] == self.tools[0].name] or calls


@dataclass(kw_only=True, repr=False)
class OneOfTools(ToolCallRule):
    kind = "one_of_tools"

    def _checked(self, calls: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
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
    """A tool is called, and each call to it has the right arguments.

    The calls are those in the output and, as an evaluator with no `field`, those that an agent made on the way.

    Args:
        tool: The tool's name.
        required_args: Arguments that must be given.
        allowed_args: Further arguments that may be given.
        arg_types: A type, as `field_type` takes it, for each argument that has one.
        allow_extra_args: Whether an argument that none of the three names is accepted. Where all three are
            left out, arguments are not restricted.
        field: The part of the output that holds the calls; by default the whole of it.
        severity: That of what it finds: "info", "warning", "error" or "critical".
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
        raise ArgumentError(f"arg_types takes a dict such as {{'limit': 'integer'}}, not {show(arg_types)}.")
    if not isinstance(allow_extra_args, bool):
        raise ArgumentError(f"allow_extra_args takes true or false, not {show(allow_extra_args)}.")
    required = names_of([required_args or ()], "required_args")
    types = tuple((arg, types_of(kind)) for arg, kind in (arg_types or {}).items())
    named = names_of([required, allowed_args or (), arg_types or ()], "allowed_args")
    restricted = not allow_extra_args and (named or allowed_args is not None)
    wanted = Tool(name=tool, required=required, allowed=named if restricted else None, types=types)
    return ToolCallRule(tools=(wanted,), **aimed("tool_call", field, severity, name, tool))


def one_of_tools(
    tools: Any, *more: Any, field: str | None = None, severity: str = "error", name: str | None = None
) -> Check:
    """A tool is called, and every call is to one of `tools`. Calls are found as for `tool_call`.

    Args:
        tools: Names, `tool_call` checks or dicts of `tool_call`'s arguments, in a list or one by one.
        field: The part of the output that holds the calls; by default the whole of it.
        severity: That of what it finds: "info", "warning", "error" or "critical".
        name: Its column in a sweep. By default it is named for what it checks.

    Example:
        >>> from oryxnb import checks
        >>> checks.evaluate({"name": "delete"}, checks.one_of_tools(["search", "hand_off"])).passed
        False
    """
    if isinstance(tools, set | frozenset):
        tools = sorted(tools)
    single = isinstance(tools, str | Mapping) or not isinstance(tools, Iterable)
    wanted: list[Tool] = []
    for given in [tools, *more] if single else [*tools, *more]:
        check = given
        if isinstance(given, str):
            check = tool_call(given)
        elif isinstance(given, Mapping):
            check = tool_call(**given)
        if not isinstance(check, ToolCallRule):
            raise ArgumentError(f"one_of_tools takes tool names or tool_call checks, not {show(given)}.")
        wanted += check.tools
    names = [tool.name for tool in wanted]
    if not names or len(set(names)) < len(names):
        raise SetupError(f"one_of_tools needs at least one tool, and each only once; got {show(names)}.")
    return OneOfTools(tools=tuple(wanted), **aimed("one_of_tools", field, severity, name))
