"""Reads the tool calls of calls that were stored without them, and sets aside the scores that missed them."""

from collections.abc import Collection
from dataclasses import fields

from oryxnb._engine.capture import tool_trace, tracing
from oryxnb._gateway.exchange import Exchange
from oryxnb._store import keys, records, requests
from oryxnb._store.disk import Reader
from oryxnb._store.work import CallRecord

# How the reason began for which an evaluator gave no verdict, when only spans were read for tool calls.
NO_SPANS = "it reads the spans of a pydantic-ai agent"


def upgrade(reader: Reader, arm: str, call: CallRecord) -> None:
    """Set a record's `tools` and `tool_source`. The store is not changed."""
    body = records.read_one(reader, keys.under(keys.SPANS, arm, call.id)) if call.traced else None
    spans = tracing.build_tree(body["spans"] if body else [])
    stored = [entry.read_full(reader) for entry in requests.entries(records.read_one(reader, call.transcript))]
    is_agent = bool(tool_trace.agent_spans(spans))
    # A request is matched to its span by time, and a replayed request has the time of its original.
    readable = [
        Exchange(**{field.name: getattr(request, field.name) for field in fields(request)}, seen_at=request.started)
        for request in stored
        if request.body and not (is_agent and request.replayed)
    ]
    incomplete = bool(call.unread) or len(readable) < call.requests
    call.tools, call.tool_source = tool_trace.read(readable, spans, incomplete=incomplete)


def score_mark(call: CallRecord, reads: Collection[str]) -> str:
    """Return an addition to a score's key, where an earlier release would have shown the evaluator other tool calls."""
    if call.tools and call.tool_source in ("completed", "requests"):
        return "+requests"
    if "span_tree" in reads:
        return ""
    if call.tool_source == "unknown":
        return "+unknown"
    return "+tools" if call.tools else ""
