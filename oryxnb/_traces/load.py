"""Builds a case from each trace."""

import json
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from pydantic_evals import Case

from oryxnb._cases import logged
from oryxnb._cases.build import AnyCase
from oryxnb._cases.case_file import MAX_UNPACKED_BYTES, CaseFiles, Snapshot
from oryxnb._cases.case_list import CaseList, Origin
from oryxnb._cases.load import split_holdout
from oryxnb._cases.table import refuse
from oryxnb._core import redaction
from oryxnb._core.column_names import COST
from oryxnb._core.credentials import find_credentials, redact_request
from oryxnb._core.errors import ArgumentError
from oryxnb._gateway.providers import protocols
from oryxnb._gateway.usage import UNKNOWN_USAGE, tally
from oryxnb._traces import messages
from oryxnb._traces.messages import Unusable
from oryxnb._traces.requests import Request, find_requests, in_order, usage_of
from oryxnb._traces.spans import Span, spans_in, spans_in_text
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import format_list

TraceItem = str | os.PathLike[str] | Mapping[str, Any] | ReadableSpan

_NAME_DIGITS = 12
_HOW_TO_RECORD_CONTENT = (
    "oryxnb reads the span attributes gen_ai.input.messages and gen_ai.output.messages, and not log events. For"
    " OpenTelemetry's own instrumentations, set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and"
    " OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only. For pydantic-ai, use include_content=True."
)


def load_traces(source: TraceItem | Iterable[TraceItem], *, encoding: str = "utf-8") -> CaseList:
    """Read OpenTelemetry GenAI spans, and return a case for each trace, oldest first.

    A case's inputs are the messages of the trace's first model request, less the system message. Its metadata has
    the last reply's text and the whole trace's cost and time, which `Sweep(logged="prod")` makes an arm.

    Args:
        source: A file of OTLP JSON or JSON Lines, or of what the SDK's `span.to_json()` writes. Or a list of such
            files, of their parsed records, or of the SDK's spans. A file may be compressed as .gz, .bz2 or .xz.
        encoding: The encoding of the files.

    Raises:
        CaseFileError: No trace can be a case. The message has the cause and the fix.

    Example:
        `Sweep(answer, cases=load_traces("traces.jsonl"), logged="prod", evaluators=[polite])`
    """
    items = [source] if isinstance(source, str | os.PathLike | Mapping) or not isinstance(source, Iterable) else source
    files: list[Snapshot] = []
    traces = defaultdict[str, dict[str, Span]](dict)
    for span in _read(items, encoding, files):
        # An exporter that retries writes a span twice. Of two that differ, the finished one is kept.
        if (earlier := traces[span.trace_id].get(span.id)) is None or span.end > earlier.end:
            traces[span.trace_id][span.id] = span
    file_names = format_list([file.name for file in files], 3)
    builder = _CaseBuilder(file_names or "the spans")
    cases = builder.build(traces)
    losses = _sentences({f"left out, since {cause}": names for cause, names in builder.left_out.items()})
    notices = losses + _sentences(builder.notices)
    for notice in notices:
        warnings.warn(f"{builder.source}: {notice}", stacklevel=2)
    notes = _sentences(builder.notes)
    origin = Origin(source=file_names or None, notices=notices, losses=losses, notes=notes, files=tuple(files))
    return split_holdout(cases, [], origin)


def _read(items: Iterable[Any], encoding: str, snapshots: list[Snapshot]) -> Iterator[Span]:
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            file = CaseFiles(Path(item), encoding, max_bytes=MAX_UNPACKED_BYTES)
            yield from spans_in_text(file.name, file.text())
            snapshots += file.snapshots
        elif isinstance(item, Mapping | ReadableSpan):
            record = item if isinstance(item, Mapping) else json.loads(item.to_json(indent=None))
            yield from spans_in(record, "the spans", f"item {number}")
        else:
            raise ArgumentError(f"Traces come from files, parsed JSON or the SDK's spans, not a {type(item).__name__}.")


def _lacks_a_parent(spans: Mapping[str, Span]) -> bool:
    return any(span.parent_id and span.parent_id not in spans and not span.is_entry for span in spans.values())


def _duration(spans: Collection[Span]) -> float | None:
    if not all(0 < span.start <= span.end for span in spans):
        return None
    return (max(span.end for span in spans) - min(span.start for span in spans)) / 1e9


def _redacted(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, str):
        return redact_request(value, secrets)
    if isinstance(value, dict):
        return {key: _redacted(item, secrets) for key, item in value.items()}
    return [_redacted(item, secrets) for item in value] if isinstance(value, list) else value


def _sentences(names_by_remark: Mapping[str, list[str]]) -> tuple[str, ...]:
    remarks = names_by_remark.items()
    return tuple(f"{count(len(names), 'trace')} ({format_list(names, 3)}) {remark}." for remark, names in remarks)


class _CaseBuilder:
    """Builds the cases, and keeps the names of the traces that the user has to be told about.

    Attributes:
        left_out: By cause, the traces that could not be cases.
        notices: By remark, the traces to warn about.
        notes: By remark, the traces to mention in the preview.
    """

    def __init__(self, source: str) -> None:
        self.source, self._is_filtered = source, False
        self.left_out, self.notices, self.notes = (defaultdict[str, list[str]](list) for _ in range(3))

    def build(self, traces: Mapping[str, Mapping[str, Span]]) -> list[AnyCase]:
        redaction.learn_environment()
        suffixes = Counter(trace_id[-_NAME_DIGITS:] for trace_id in traces)
        with_requests = []
        for trace_id in sorted(traces, key=lambda trace_id: min(map(in_order, traces[trace_id].values()))):
            # The end of an id is random, where its start may be a time or zeros.
            suffix, spans = trace_id[-_NAME_DIGITS:], traces[trace_id]
            name = f"trace-{suffix if suffixes[suffix] == 1 else trace_id}"
            try:
                requests = find_requests(spans)
            except ValueError as error:
                refuse(self.source, f"trace {trace_id}", f"{error}. Export the traces again.")
            if all(request.is_embedding for request in requests):
                self.notes["left out, with no request for a model's reply"].append(name)
            else:
                with_requests.append((name, spans, requests))
        if not with_requests:
            self._refuse_without_requests(sum(map(len, traces.values())))
        # A few traces lose their root where an export begins or ends. If most have, only some spans were exported.
        self._is_filtered = 2 * sum(_lacks_a_parent(spans) for _, spans, _ in with_requests) > len(with_requests)
        cases = []
        for name, spans, requests in with_requests:
            try:
                cases.append(self._case(name, spans, requests))
            except Unusable as error:
                self.left_out[str(error)].append(name)
        if not cases:
            cause = max(self.left_out, key=lambda cause: len(self.left_out[cause]))
            refuse(self.source, "", f"no trace can be a case, since {cause}. {_HOW_TO_RECORD_CONTENT}")
        return cases

    def _refuse_without_requests(self, spans: int) -> None:
        if spans:
            refuse(
                self.source,
                "",
                f"there is no OpenTelemetry GenAI span of a model's reply among {count(spans, 'span')}. Such a span"
                " has the attribute gen_ai.operation.name, as in chat. Instrument the model's client, for example"
                " with opentelemetry-instrumentation-openai-v2, or pydantic-ai with Agent.instrument_all().",
            )
        refuse(
            self.source,
            "",
            "there are no OpenTelemetry spans. Export traces as OTLP JSON, as the Collector's file exporter does, or"
            " write each span.to_json() of the Python SDK. A table of outputs goes to Sweep.from_outputs.",
        )

    def _case(self, name: str, spans: Mapping[str, Span], requests: Sequence[Request]) -> AnyCase:
        chats = [request for request in requests if not request.is_embedding]
        first, last = chats[0], max(reversed(chats), key=lambda request: request.span.end)
        inputs, system = messages.inputs_of(first)
        is_cut = _lacks_a_parent(spans) and not self._is_filtered
        items = usage_of(requests, spans.values())
        if inputs[-1]["role"] == "tool" and any(item is UNKNOWN_USAGE for item in items):
            raise Unusable("the first request is missing, and a later one has a part of the answer")
        output, error = self._outcome(name, last, is_cut=is_cut)
        usage = tally({}, items) if items and not is_cut else None
        metrics = dict(usage.metrics) if usage else {}
        if (cost := metrics.pop(COST, None)) is None and not error:
            self.notes["with an unknown cost, for lack of a price or of token counts"].append(name)
        if self._is_filtered and _lacks_a_parent(spans):
            self.notices["with no root span, so the cost and time are only those of the spans here"].append(name)
        if last is not first and not error and messages.user_turns(last) > max(messages.user_turns(first), 1):
            self.notices["in which the last reply answers more user messages than the inputs have"].append(name)

        content = [inputs, system, output, messages.tool_calls(chats, spans.values())]
        # A credential is also known by its field's name, which is inside the JSON of a tool's arguments or result.
        secrets = find_credentials([content, messages.tool_data(inputs)])
        if (redacted := _redacted(content, secrets)) != content:
            self.notices[f"with a credential in the content, which is replaced by {redaction.HIDDEN}"].append(name)
        inputs, system, output, tools = redacted
        conversations = (span.attributes.get("gen_ai.conversation.id") for span in sorted(spans.values(), key=in_order))
        metadata = {
            "trace_id": first.span.trace_id,
            "conversation_id": next(map(str, filter(None, conversations)), None),
            "system": system,
        }
        reasons = [] if is_cut or last.span.error else messages.finish_reasons(last)
        measured = logged.Measured(
            truncated=any(map(protocols.is_at_limit, reasons)),
            refused=any(map(protocols.is_refusal, reasons)),
            cost=cost,
            duration=None if is_cut else _duration(spans.values()),
            error=error,
            tools=tools,
            metrics=metrics,
            models=usage.models if usage else {},
        )
        return Case(name=name, inputs=inputs, metadata=logged.as_metadata(output, measured) | metadata)

    def _outcome(self, name: str, last: Request, *, is_cut: bool) -> tuple[str | None, str | None]:
        """Return a trace's output, or else the error of its row."""
        if last.error:
            cause, error = "it failed", f"The trace failed: {redaction.redact_error(last.error)}"
        elif is_cut:
            cause, error = "some of its spans are missing", "The trace is incomplete: a parent span is missing."
        else:
            try:
                return messages.final_text(messages.reply_of(last)), None
            except Unusable as reason:
                cause, error = str(reason), f"The trace has no final text: {reason}."
        self.notices[f"with no output to score, since {cause}"].append(name)
        return None, error
