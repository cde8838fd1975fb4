"""Reads spans from OTLP JSON, and from the JSON that the Python SDK's `span.to_json()` writes."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from oryxnb._cases.table import refuse

# Other attributes are dropped as they are read, since a large export has to fit in memory.
_KEPT = ("gen_ai.", "error.type", "server.address", "operation.cost", "openai.response.service_tier")
_HEX = re.compile(r"(?:0x)?((?:[0-9a-f]{16}){1,2})", re.IGNORECASE)
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")
_ENTRY_KINDS = (2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER", "SpanKind.SERVER", "SpanKind.CONSUMER")
_decode = json.JSONDecoder(strict=False).raw_decode


@dataclass(kw_only=True, slots=True, eq=False)
class Span:
    """One span. Its times are in nanoseconds, and 0 if they are missing.

    Attributes:
        is_entry: Whether it serves a request from another service, so that its parent may be in another export.
        error: The cause, if the span failed.
    """

    trace_id: str
    id: str
    parent_id: str
    start: int
    end: int
    is_entry: bool
    error: str | None
    attributes: dict[str, Any]


def spans_in_text(source: str, text: str) -> Iterator[Span]:
    """Yield the spans in a series of JSON values, which may each take one line or several."""
    end, line, counted_to = 0, 1, 0
    while match := _NEXT_VALUE.search(text, end):
        line, counted_to = line + text.count("\n", counted_to, match.start()), match.start()
        try:
            document, end = _decode(text, match.start())
        except (ValueError, RecursionError) as error:
            refuse(
                source,
                f"line {line}",
                f"this is not valid JSON ({error}). Export the traces as OTLP JSON. If the exporter was still"
                " writing, copy the file again, or delete its last line.",
            )
        yield from spans_in(document, source, f"line {line}")


def spans_in(document: Any, source: str, location: str) -> Iterator[Span]:
    """Yield the spans in an OTLP batch, a span of the SDK, or a list of those. Logs and metrics have none."""
    try:
        for record in document if isinstance(document, list) else [document]:
            if not isinstance(record, Mapping):
                continue
            if "context" in record and "start_time" in record:
                yield _from_sdk(record)
            # Tempo calls the list "batches".
            for resource in record.get("resourceSpans") or record.get("batches") or ():
                for scope in resource.get("scopeSpans") or ():
                    yield from map(_from_otlp, scope.get("spans") or ())
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        refuse(source, location, f"a span is not as OpenTelemetry writes it ({cause}). Export the traces again.")


def _id(text: str | None, *, required: bool = True) -> str:
    """Return an id in lower-case hex. OTLP has hex in either case, but protobuf's own JSON has base64."""
    match = _HEX.fullmatch(text or "")
    digits = match[1].lower() if match else base64.b64decode(text or "", validate=True).hex()
    if digits.strip("0"):
        return digits
    if required:
        raise ValueError("its id is empty")
    return ""


def _error(failed: bool, message: str | None, attributes: Mapping[str, Any]) -> str | None:
    kind = attributes.get("error.type")
    if not (failed or kind):
        return None
    return ": ".join(str(part) for part in (kind, message) if part) or "no cause was recorded"


def _any_value(value: Mapping[str, Any]) -> Any:
    if "intValue" in value:
        return int(value["intValue"])
    if "arrayValue" in value:
        return [_any_value(item) for item in value["arrayValue"].get("values") or ()]
    if "kvlistValue" in value:
        return {pair["key"]: _any_value(pair.get("value") or {}) for pair in value["kvlistValue"].get("values") or ()}
    return next(iter(value.values()), None)


def _from_otlp(span: Mapping[str, Any]) -> Span:
    pairs, status = span.get("attributes") or (), span.get("status") or {}
    attributes = {pair["key"]: _any_value(pair.get("value") or {}) for pair in pairs if pair["key"].startswith(_KEPT)}
    return Span(
        trace_id=_id(span["traceId"]),
        id=_id(span["spanId"]),
        parent_id=_id(span.get("parentSpanId"), required=False),
        start=int(span.get("startTimeUnixNano") or 0),
        end=int(span.get("endTimeUnixNano") or 0),
        is_entry=span.get("kind") in _ENTRY_KINDS,
        error=_error(status.get("code") in (2, "STATUS_CODE_ERROR"), status.get("message"), attributes),
        attributes=attributes,
    )


def _nanoseconds(time: str | None) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1e6) * 1000 if time else 0


def _from_sdk(span: Mapping[str, Any]) -> Span:
    attributes = {key: value for key, value in (span.get("attributes") or {}).items() if key.startswith(_KEPT)}
    status = span.get("status") or {}
    return Span(
        trace_id=_id(span["context"]["trace_id"]),
        id=_id(span["context"]["span_id"]),
        parent_id=_id(span.get("parent_id"), required=False),
        start=_nanoseconds(span["start_time"]),
        end=_nanoseconds(span.get("end_time")),
        is_entry=span.get("kind") in _ENTRY_KINDS,
        error=_error(status.get("status_code") == "ERROR", status.get("description"), attributes),
        attributes=attributes,
    )
