"""Collects the spans that end during a call, from the user's tracer providers or from a private one."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, Tracer, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from pydantic_ai.models.instrumented import InstrumentationSettings

from oryxnb._gateway.attribution import current_role

# The spans of the current call, by the role that they ended under.
current: ContextVar[dict[str | None, list[ReadableSpan]] | None] = ContextVar("oryxnb_spans", default=None)


class Collector(SpanProcessor):
    def on_end(self, span: ReadableSpan) -> None:
        if (spans := current.get()) is not None:
            spans.setdefault(current_role(), []).append(span)


@cache
def private_settings() -> InstrumentationSettings:
    """Return settings with a private provider, since the global one can be set only once and belongs to the user."""
    limits = SpanLimits(max_span_attributes=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET)
    provider = TracerProvider(ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False, span_limits=limits)
    provider.add_span_processor(Collector())
    return InstrumentationSettings(
        tracer_provider=provider, meter_provider=NoOpMeterProvider(), include_binary_content=False
    )


class TracerAttribute:
    """A descriptor that replaces `InstrumentationSettings.tracer`.

    Inside a captured call, it makes the user's instrumentation settings report to the collector too.

    Args:
        listen: Adds a `Collector` to a user's span processor, unless it already has one.
    """

    def __init__(self, listen: Callable[[Any], None]) -> None:
        self._listen = listen

    def __set__(self, settings: InstrumentationSettings, tracer: trace.Tracer) -> None:
        vars(settings)["tracer"] = tracer

    def __get__(self, settings: InstrumentationSettings | None, owner: type) -> Any:
        if settings is None:
            return self
        tracer = vars(settings)["tracer"]
        if current.get() is None:
            return tracer
        if isinstance(tracer, Tracer):
            self._listen(tracer.span_processor)
        elif isinstance(tracer, trace.NoOpTracer) or not hasattr(trace.get_tracer_provider(), "add_span_processor"):
            return vars(private_settings())["tracer"]
        return tracer
