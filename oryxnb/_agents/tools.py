"""The tool calls that an evaluator's context has, in a sweep or in a pydantic-evals `Dataset`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_evals.evaluators import EvaluatorContext
from pydantic_evals.otel.span_tree import SpanNode

from oryxnb._cases.cell_values import from_json
from oryxnb._core.errors import OryxError
from oryxnb._gateway.tool_calls import ToolEntry

NOT_RECORDED = (
    "it reads tool calls or spans, and the call has no record of them. They come from the target's recorded model "
    "requests, or from a pydantic-ai agent's spans"
)


class ToolCallsUnknown(OryxError):
    """Raised in an evaluator when it is not known which tools were called. A sweep counts the row as not scored."""


@dataclass(frozen=True)
class ToolCall:
    """One call of a tool by a model.

    Attributes:
        name: The tool's name.
        args: Its arguments. Anything but a JSON object, such as free text, is under the key "input".
        result: What the model was told, parsed if it is JSON. None if no later request had it.
    """

    name: str
    args: dict[str, Any]
    result: Any = None


@dataclass(kw_only=True)
class ContextWithTools(EvaluatorContext[Any, Any, Any]):
    """The context that a sweep gives an evaluator that may read tool calls. They are None if they are not known."""

    _tools: Sequence[ToolEntry] | None = field(repr=False)


def entry_of_span(node: SpanNode) -> ToolEntry:
    def attribute(*names: str) -> Any:
        return from_json(next((node.attributes[name] for name in names if name in node.attributes), None))

    return {
        "name": node.attributes["gen_ai.tool.name"],
        "args": attribute("gen_ai.tool.call.arguments", "tool_arguments"),
        "result": attribute("gen_ai.tool.call.result", "tool_response"),
    }


def entries_in(ctx: EvaluatorContext[Any, Any, Any]) -> Sequence[ToolEntry] | None:
    """Return the tool calls from a sweep's record or else from a `Dataset`'s spans, or None if they are not known."""
    if isinstance(ctx, ContextWithTools):
        return ctx._tools
    try:
        tree = ctx.span_tree
    except Exception:  # The exception that pydantic-evals raises when there are no spans is private.
        return None
    entries = [
        entry_of_span(node)
        for node in tree
        if "gen_ai.tool.name" in node.attributes
        and not str(node.attributes.get("logfire.msg")).startswith("running output function")
    ]
    return entries if entries or tree.any({"has_attributes": {"gen_ai.operation.name": "invoke_agent"}}) else None


def tool_calls(ctx: EvaluatorContext[Any, Any, Any]) -> list[ToolCall]:
    """Return the tools that were called on the way to an output, in order, whichever client the target used.

    Where they are not known, as for outputs made elsewhere, a sweep counts the row as not scored.

    Example:
        >>> def refunded_once(ctx):
        ...     return [call.name for call in ev.tool_calls(ctx)].count("refund") == 1
    """
    if (entries := entries_in(ctx)) is None:
        raise ToolCallsUnknown(f"The evaluator cannot score this output: {NOT_RECORDED}.")
    return [ToolCall(entry["name"], _as_dict(entry["args"]), entry["result"]) for entry in entries]


vars(tool_calls)["_oryx_reads"] = frozenset({"tools"})


def _as_dict(args: Any) -> dict[str, Any]:
    if isinstance(args, dict):
        return args
    return {} if args in (None, "") else {"input": args}
