"""A call's tool calls: those in an agent's spans, completed from its requests."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple

from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from oryxnb._agents.tools import entry_of_span
from oryxnb._cases.cell_values import from_json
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


def _output_tools(model_span: SpanNode) -> list[str] | None:
    """Return the tools through which an agent gives structured output, or None if its span does not say."""
    parameters = from_json(model_span.attributes.get("model_request_parameters"))
    return [tool["name"] for tool in parameters.get("output_tools", ())] if isinstance(parameters, dict) else None


def _fill_arguments(in_spans: Sequence[ToolEntry], asked: Sequence[ToolEntry]) -> bool:
    """Give spans that were recorded without content what the requests have. Return whether any gained it."""
    has_gained = False
    for name in {entry["name"] for entry in in_spans if entry["args"] is None}:
        empty, full = ([entry for entry in entries if entry["name"] == name] for entries in (in_spans, asked))
        for entry, source in zip(empty, full, strict=True) if len(empty) == len(full) else ():
            entry |= source
            has_gained = True
    return has_gained


def read(requests: Sequence[Exchange], spans: SpanTree, *, incomplete: bool) -> ToolTrace:
    """Read the tool calls of an attempt.

    Args:
        incomplete: Whether a model may also have answered in a way that left no request.
    """
    agents, own = agent_spans(spans), [request for request in requests if not (request.role or request.earlier)]
    model_spans = [node for agent in agents for node in agent.descendants if usage.is_model_span(node)]
    timed = [(node.start_timestamp.timestamp(), entry_of_span(node)) for node in _tool_spans(spans)]
    names_in_spans, asked = {entry["name"] for _, entry in timed}, tool_calls_by_request(own)
    source: ToolSource = "spans" if agents else "requests" if own or timed else ""
    if _fill_arguments([entry for _, entry in timed], list(chain(*asked))) and agents:
        source = "completed"
    for request, entries in zip(own, asked, strict=True):
        entries = [entry for entry in entries if entry["name"] not in names_in_spans]
        if entries and (covering := usage.spans_of(request, model_spans)):
            # An agent has no span for a call that it did not run: of an unknown tool, or one that awaits approval.
            outputs = _output_tools(covering[0])
            entries = [] if outputs is None else [entry for entry in entries if entry["name"] not in outputs]
            source = "completed" if entries and source == "spans" else source
        elif entries:
            source = "requests"
        timed += [(request.seen_at, entry) for entry in entries]
    # A request that was missed may be a reranker's, say. That matters only if no tool loop was seen.
    if incomplete and not (agents or timed or any(protocols.offers_tools(request.body) for request in own)):
        return ToolTrace(source="unknown")
    return ToolTrace([entry for _, entry in sorted(timed, key=lambda pair: pair[0])], source)


def complete_spans(spans: SpanTree, tools: ToolTrace) -> None:
    """Put the tool calls that were read from requests into spans, where pydantic-evals' evaluators look for them."""
    calls, recorded = tools.calls, _tool_spans(spans)
    names_in_spans, starts = {node.attributes["gen_ai.tool.name"] for node in recorded}, iter(recorded)
    # The evaluators order tool calls by their start, so each new span starts just after the call before it.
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
        values = {"gen_ai.tool.call.arguments": call["args"], "gen_ai.tool.call.result": call["result"]}
        as_json = {name: json.dumps(value) for name, value in values.items() if value is not None}
        if call["name"] in names_in_spans:
            node = next(starts)
            now, node.attributes = node.start_timestamp, as_json | node.attributes
        else:
            now += _TICK
            add("execute_tool", call["name"], {"gen_ai.tool.name": call["name"], **as_json})
    if tools.source == "requests":  # pydantic-evals counts only the tools that its own agents ran.
        spans.add_spans(added)
