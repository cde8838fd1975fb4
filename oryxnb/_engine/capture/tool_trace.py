"""A call's tool calls: those in an agent's spans, and those in the requests that no agent's spans cover."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from oryxnb._agents.tools import entry_of_span
from oryxnb._engine.capture.private_names import private
from oryxnb._gateway import usage
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.providers import protocols
from oryxnb._gateway.tool_calls import ToolEntry, tool_calls_by_request
from oryxnb._store.work import ToolSource

_TICK = timedelta(microseconds=1)


class ToolTrace(NamedTuple):
    """A call's tool calls in order, and where they were read."""

    calls: Sequence[ToolEntry] = ()
    source: ToolSource = ""


def agent_spans(spans: SpanTree) -> list[SpanNode]:
    """Return the runs of pydantic-ai agents. Their spans tell a tool from structured output, and say which failed."""
    return [node for node in spans if "agent_name" in node.attributes]


def _tool_spans(spans: SpanTree) -> list[SpanNode]:
    return [node for node in spans if private("is_tool_call_span")(node)]


def read(requests: Sequence[Exchange], spans: SpanTree, *, incomplete: bool) -> ToolTrace:
    """Read the tool calls of an attempt.

    Args:
        incomplete: Whether a model may also have answered in a way that left no request.
    """
    agents = agent_spans(spans)
    traced = [node for agent in agents for node in agent.descendants if usage.is_model_span(node)]
    untraced = [r for r in requests if not (r.role or r.earlier or (traced and usage.spans_of(r, traced)))]
    in_spans = [(node.start_timestamp.timestamp(), entry_of_span(node)) for node in _tool_spans(spans)]
    names_in_spans = {entry["name"] for _, entry in in_spans}
    in_requests = [
        (request.seen_at, entry)
        for request, entries in zip(untraced, tool_calls_by_request(untraced), strict=True)
        for entry in entries
        if entry["name"] not in names_in_spans
    ]
    calls = [entry for _, entry in sorted(in_spans + in_requests, key=lambda pair: pair[0])]
    if agents and not in_requests:
        return ToolTrace(calls, "spans")
    # A request that was missed may be a reranker's, say. That matters only if no tool loop was seen.
    if incomplete and not (calls or any(protocols.offers_tools(request.body) for request in untraced)):
        return ToolTrace(source="unknown")
    return ToolTrace(calls, "requests" if calls or any(not request.role for request in requests) else "")


def add_spans(spans: SpanTree, calls: Sequence[ToolEntry]) -> None:
    """Add an agent's span and one for each tool call that has none, as pydantic-evals' evaluators read them."""
    recorded = _tool_spans(spans)
    names_in_spans, starts = {node.attributes["gen_ai.tool.name"] for node in recorded}, iter(recorded)
    now = min((node.start_timestamp for node in spans), default=datetime.fromtimestamp(0, UTC)) - _TICK * len(calls)
    added: list[SpanNode] = []

    def add(operation: str, subject: str, attributes: dict[str, Any]) -> None:
        node = SpanNode(
            name=f"{operation} {subject}",
            trace_id=1,
            span_id=len(added) + 1,
            parent_span_id=1 if added else None,
            start_timestamp=now,
            end_timestamp=now,
            attributes={"gen_ai.operation.name": operation, **attributes},
        )
        added.append(node)

    add("invoke_agent", "target", {})
    for call in calls:
        if call["name"] in names_in_spans:
            now = next(starts).start_timestamp
            continue
        now += _TICK
        values = {"gen_ai.tool.call.arguments": call["args"], "gen_ai.tool.call.result": call["result"]}
        as_json = {name: json.dumps(value) for name, value in values.items()}
        add("execute_tool", call["name"], {"gen_ai.tool.name": call["name"], **as_json})
    spans.add_spans(added)
