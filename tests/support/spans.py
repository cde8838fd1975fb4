"""Spans written by hand, in the shapes of the OpenTelemetry GenAI specification and of OTLP JSON."""

import json
from pathlib import Path

START = 1_790_000_000 * 10**9


def any_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": key_values(value)}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {{str: "stringValue", float: "doubleValue", bool: "boolValue"}[type(value)]: value}


def key_values(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items() if value is not None]


def span(trace, number, parent=0, at=(0, 1), attributes=None, error=None, kind=1):
    """`at` is the start and the end, in seconds into the trace."""
    start, end = (str(START + trace * 10**11 + round(seconds * 1e9)) for seconds in at)
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "span",
        "kind": kind,
        "startTimeUnixNano": start,
        "endTimeUnixNano": end,
        "attributes": key_values(attributes or {}),
        "status": {"code": 2, "message": error} if error else {},
    }


def message(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]}


def chat(trace, number=1, parent=0, at=(0, 1), *, asked="Hi", reply="Hello", error=None, more=None):
    """A request of 1,000 tokens in and 500 out, as the loopback provider's are. `more` replaces attributes."""
    history = asked if isinstance(asked, list) else [message("system", "Be kind."), message("user", asked)]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.input.messages": json.dumps(history),
    }
    if not error:
        parts = reply if isinstance(reply, list) else [reply]
        attributes |= {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 500}
        attributes["gen_ai.output.messages"] = json.dumps([message("assistant", *parts) | {"finish_reason": "stop"}])
    return span(trace, number, parent, at, attributes | (more or {}), error, kind=3)


def batch(spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "test"}, "spans": list(spans)}]}]}


def export(*batches, name="traces.jsonl"):
    """Write a line for each list of spans, as the Collector's file exporter does."""
    Path(name).write_text("".join(json.dumps(batch(spans)) + "\n" for spans in batches))
    return name


def name_of(trace):
    return f"trace-{trace:012x}"
