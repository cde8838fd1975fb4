"""Captures the metrics, attributes and spans of one call.

Every private name of pydantic-evals and of pydantic-ai's instrumentation that the engine needs is touched here.
"""

import asyncio
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from functools import cache
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, Tracer, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from pydantic_ai import Agent, _utils
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_evals._task_run import CURRENT_TASK_RUN, TaskRun, extract_span_tree_metrics
from pydantic_evals.evaluators import EvaluatorContext, agentic
from pydantic_evals.otel._errors import SpanTreeRecordingError
from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from oryxnb import _columns
from oryxnb._engine.threads import host_loop
from oryxnb._fingerprint.secrets import redact

NoSpans = SpanTreeRecordingError
NO_SPAN_REASONS = (agentic._NO_SPAN_TREE_REASON, agentic._NO_AGENT_SPAN_REASON)

_spans: ContextVar[list[ReadableSpan] | None] = ContextVar("oryxnb_spans", default=None)


class _Collector(SpanProcessor):
    def on_end(self, span: ReadableSpan) -> None:
        if (spans := _spans.get()) is not None:
            spans.append(span)


_listening: WeakSet[Any] = WeakSet()
_guard = threading.RLock()


def _listen(provider: Any) -> None:
    with _guard:
        if provider not in _listening:
            _listening.add(provider)
            provider.add_span_processor(_Collector())


@cache
def _own_settings() -> InstrumentationSettings:
    # Private, because the global provider can be set only once and is the user's to set.
    limits = SpanLimits(max_span_attributes=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET)
    provider = TracerProvider(ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False, span_limits=limits)
    _listen(provider)
    return InstrumentationSettings(
        tracer_provider=provider, meter_provider=NoOpMeterProvider(), include_binary_content=False
    )


class _Tracer:
    """`InstrumentationSettings.tracer`. Inside a captured call, the user's own settings report here too."""

    def __set__(self, settings: InstrumentationSettings, tracer: trace.Tracer) -> None:
        vars(settings)["tracer"] = tracer

    def __get__(self, settings: InstrumentationSettings | None, owner: type) -> Any:
        if settings is None:
            return self
        tracer = vars(settings)["tracer"]
        if _spans.get() is None:
            return tracer
        if isinstance(tracer, Tracer):
            _listen(tracer.span_processor)
        elif isinstance(tracer, trace.NoOpTracer) or not hasattr(trace.get_tracer_provider(), "add_span_processor"):
            return vars(_own_settings())["tracer"]
        return tracer


_on_own_loop = _utils._graph_run_until_complete  # type: ignore[attr-defined]


def _run_sync(work: Any) -> Any:
    """`Agent.run_sync` makes a loop for each thread, and a client shared by those fails after being answered."""
    loop = host_loop()
    return _on_own_loop(work) if loop is None else asyncio.run_coroutine_threadsafe(work, loop).result()


_runs = 0


@contextmanager
def instrumented() -> Iterator[None]:
    """Make agents report their usage while a run lasts, unless the user has set that up already."""
    global _runs
    with _guard:
        InstrumentationSettings.tracer = _Tracer()  # type: ignore[assignment]
        _utils._graph_run_until_complete = _run_sync  # type: ignore[attr-defined,assignment]
        if hasattr(provider := trace.get_tracer_provider(), "add_span_processor"):
            _listen(provider)
        if Agent._instrument_default is False:
            Agent.instrument_all(_own_settings())
        _runs += 1
    try:
        yield
    finally:
        with _guard:
            _runs -= 1
            if not _runs and Agent._instrument_default is _own_settings():
                Agent.instrument_all(False)


class Capture:
    """What one attempt recorded, while its `with` block ran."""

    def __enter__(self) -> "Capture":
        self._run, self._spans = TaskRun(), list[ReadableSpan]()
        self._tokens = CURRENT_TASK_RUN.set(self._run), _spans.set(self._spans)
        return self

    def __exit__(self, *_: object) -> None:
        CURRENT_TASK_RUN.reset(self._tokens[0])
        _spans.reset(self._tokens[1])

    def collected(self) -> tuple[dict[str, Any], dict[str, Any], list[dict[str, Any]]]:
        """The metrics, the attributes, and the spans as JSON."""
        if not self._spans:
            return dict(self._run.metrics), dict(self._run.attributes), []
        tree, traced = SpanTree(), TaskRun()
        tree.add_readable_spans(list(self._spans))
        extract_span_tree_metrics(traced, tree)
        answers = [n.attributes for n in tree if agentic._is_model_request_span(n) and n.status != "error"]
        if answers and all("operation.cost" in answer for answer in answers):
            traced.metrics.setdefault(_columns.COST, 0.0)
        else:
            traced.metrics.pop(_columns.COST, None)  # The price of some requests is not the call's price.
        # A task that records its own tokens is counting the same ones, so they replace these.
        return traced.metrics | self._run.metrics, dict(self._run.attributes), [_as_json(n) for n in tree]


def _as_json(node: SpanNode) -> dict[str, Any]:
    return {
        "name": node.name,
        "trace_id": node.trace_id,
        "span_id": node.span_id,
        "parent_span_id": node.parent_span_id,
        "start": node.start_timestamp.isoformat(),
        "end": node.end_timestamp.isoformat(),
        "status": node.status,
        "attributes": {k: redact(v) if isinstance(v, str) else v for k, v in node.attributes.items()},
    }


def _tree(spans: list[dict[str, Any]]) -> SpanTree:
    tree, same = SpanTree(), ("name", "trace_id", "span_id", "parent_span_id", "status", "attributes")
    tree.add_spans(
        [
            SpanNode(
                start_timestamp=datetime.fromisoformat(span["start"]),
                end_timestamp=datetime.fromisoformat(span["end"]),
                **{name: span[name] for name in same},
            )
            for span in spans
        ]
    )
    return tree


def tool_calls(spans: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The tools that an agent called, in order."""

    def parsed(node: SpanNode, *names: str) -> Any:
        value = next((node.attributes[name] for name in names if name in node.attributes), None)
        with suppress(TypeError, ValueError):
            return json.loads(value)  # type: ignore[arg-type]
        return value

    return [
        {
            "name": node.attributes["gen_ai.tool.name"],
            "args": parsed(node, "gen_ai.tool.call.arguments", "tool_arguments"),
            "result": parsed(node, "gen_ai.tool.call.result", "tool_response"),
        }
        for node in _tree(spans)
        if agentic._is_tool_call_span(node)
    ]


def context(spans: list[dict[str, Any]], **fields: Any) -> EvaluatorContext[Any, Any, Any]:
    """What an evaluator is given, built from a stored call."""
    tree = _tree(spans) if spans else NoSpans("The call recorded no spans.")
    return EvaluatorContext(_span_tree=tree, **fields)
