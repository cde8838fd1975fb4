"""Captures the metrics, attributes and spans of one call."""

import asyncio
import json
import threading
from collections.abc import Iterator, Sequence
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
from pydantic_ai import Agent, Embedder
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_evals.evaluators import EvaluatorContext
from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from oryxnb._engine.capture import upstream
from oryxnb._engine.capture.threads import host_loop
from oryxnb._engine.capture.upstream import private
from oryxnb._engine.requests import clients, owners
from oryxnb._engine.requests.budget import Budget
from oryxnb._engine.requests.exchange import Exchange
from oryxnb._engine.requests.prices import Prices, own_price
from oryxnb._engine.requests.usage import CACHED_TOKENS, SUMMED, Answer
from oryxnb._fingerprint.secrets import redact

NO_SPANS = (
    "it reads the spans of a pydantic-ai agent, and the call recorded none. "
    "Run an Agent in the target, or check the output instead"
)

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


def _run_sync(work: Any) -> Any:
    """`Agent.run_sync` makes a loop for each thread, and a client shared by those fails after being answered."""
    loop = host_loop()
    if loop is None:
        return private("run_until_complete")(work)
    return asyncio.run_coroutine_threadsafe(work, loop).result()


_DEFAULTS = {"agents_default": Agent.instrument_all, "embedders_default": Embedder.instrument_all}
_runs = 0


@contextmanager
def instrumented(budget: Budget) -> Iterator[None]:
    """See model requests while a run lasts, and make agents report their spans unless the user has set that up."""
    global _runs
    upstream.check()
    with _guard:
        InstrumentationSettings.tracer = _Tracer()  # type: ignore[assignment]
        upstream.replace("run_until_complete", _run_sync)
        if hasattr(provider := trace.get_tracer_provider(), "add_span_processor"):
            _listen(provider)
        for default, instrument_all in _DEFAULTS.items():
            if upstream.current(default) is False:
                instrument_all(_own_settings())
        clients.install()
        _runs += 1
    try:
        with owners.running(budget):
            yield
    finally:
        with _guard:
            _runs -= 1
            for default, instrument_all in _DEFAULTS.items():
                if not _runs and upstream.current(default) is _own_settings():
                    instrument_all(False)


class Capture:
    """What one attempt recorded, while its `with` block ran."""

    def __enter__(self) -> "Capture":
        self._run, self._spans = private("TaskRun")(), list[ReadableSpan]()
        self._tokens = private("current_task_run").set(self._run), _spans.set(self._spans)
        return self

    def __exit__(self, *_: object) -> None:
        private("current_task_run").reset(self._tokens[0])
        _spans.reset(self._tokens[1])

    @property
    def empty(self) -> bool:
        return not (self._spans or self._run.metrics or self._run.attributes)

    @property
    def metrics(self) -> dict[str, Any]:
        """Those that the code recorded itself."""
        return dict(self._run.metrics)

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self._run.attributes)

    def traced(
        self, requests: Sequence[Exchange], prices: Prices
    ) -> tuple[dict[str, Any], list[Answer], list[dict[str, Any]]]:
        """The spans' finer counts, the answers that only they tell of, and the spans as JSON."""
        if not self._spans:
            return {}, [], []
        tree, counted = SpanTree(), private("TaskRun")()
        tree.add_readable_spans(list(self._spans))
        private("extract_span_tree_metrics")(counted, tree)
        details = {name: value for name, value in counted.metrics.items() if name not in SUMMED}
        asking = [node for node in tree if _asks_a_model(node)]
        seen = {span for request in requests for span in _spans_of(request, asking)}
        unseen = [_answer(node, prices) for node in asking if node.span_id not in seen and node.status != "error"]
        return details, unseen, [_as_json(node) for node in tree]


def _asks_a_model(node: SpanNode) -> bool:
    """An agent's own span names a model too, but only sums up those within it."""
    operation = node.attributes.get("gen_ai.operation.name")
    return "gen_ai.request.model" in node.attributes and operation not in ("invoke_agent", "create_agent")


def _spans_of(request: Exchange, asking: Sequence[SpanNode]) -> list[int]:
    """The spans that tell of this same request, so that it counts once."""
    if any(node.span_id == request.span for node in asking):
        return [request.span]
    # Not every library makes its span the current one.
    return [
        node.span_id
        for node in asking
        if node.start_timestamp.timestamp() <= request.seen_at <= node.end_timestamp.timestamp()
    ]


def _answer(node: SpanNode, prices: Prices) -> Answer:
    def number(name: str) -> Any:
        value = node.attributes.get(name)
        return value if isinstance(value, int | float) else None

    model = str(node.attributes["gen_ai.request.model"])
    read, written = number("gen_ai.usage.input_tokens"), number("gen_ai.usage.output_tokens")
    cost = number("operation.cost")
    if read is not None or written is not None:
        # A count of 0 is left out of a span.
        read, written = read or 0, written or 0
        cost = own_price(prices, model, read, written) if model in prices else cost
    return Answer(model, read, written, cost, number(f"gen_ai.usage.details.{CACHED_TOKENS}"))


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
        if private("is_tool_call_span")(node)
    ]


def lacked_spans(sign: BaseException | str) -> bool:
    """Whether an evaluator's exception, or its reason, says that it found no spans to read."""
    if isinstance(sign, BaseException):
        return isinstance(sign, private("NoSpans"))
    return sign in (private("no_span_tree_reason"), private("no_agent_span_reason"))


def context(spans: list[dict[str, Any]], **fields: Any) -> EvaluatorContext[Any, Any, Any]:
    """What an evaluator is given, built from a stored call."""
    tree = _tree(spans) if spans else private("NoSpans")("The call recorded no spans.")
    return EvaluatorContext(_span_tree=tree, **fields)
