"""Captures the metrics, attributes and spans of one call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from pydantic_evals.evaluators import EvaluatorContext
from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from oryxnb._agents.tools import ContextWithTools, ToolCallsUnknown
from oryxnb._core.redaction import redact
from oryxnb._engine.capture import patches, span_collector, tool_trace
from oryxnb._engine.capture.private_names import private
from oryxnb._gateway import attribution, usage
from oryxnb._gateway.budget import Budget
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.prices import Prices


@contextmanager
def instrumented(budget: Budget) -> Iterator[None]:
    """Intercept model requests during a run, and make agents report spans unless the user has set that up."""
    with patches.installed(), attribution.track_run(budget):
        yield


class Capture:
    """A context manager that collects the metrics, attributes and spans recorded during one attempt."""

    def __enter__(self) -> "Capture":
        self._run = private("TaskRun")()
        self._spans: dict[str | None, list[ReadableSpan]] = {}
        self._tokens = private("current_task_run").set(self._run), span_collector.current.set(self._spans)
        return self

    def __exit__(self, *_: object) -> None:
        private("current_task_run").reset(self._tokens[0])
        span_collector.current.reset(self._tokens[1])

    @property
    def is_empty(self) -> bool:
        return not (self._spans or self._run.metrics or self._run.attributes)

    @property
    def metrics(self) -> dict[str, Any]:
        """The metrics that the user's code recorded itself."""
        return dict(self._run.metrics)

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self._run.attributes)

    def read_spans(
        self, requests: Sequence[Exchange], prices: Prices
    ) -> tuple[dict[str, Any], list[usage.UsageItem], list[dict[str, Any]]]:
        """Return the spans' detailed counts, the usage that appears only in spans, and the spans as redacted JSON.

        Of the spans that ended under a role, only the usage is returned.
        """
        trees, span_only = {}, []
        for role, spans in list(self._spans.items()):
            tree = trees[role] = SpanTree()
            tree.add_readable_spans(list(spans))
            span_only += [item._replace(role=role) for item in usage.from_unmatched_spans(tree, requests, prices)]
        if (own := trees.get(None)) is None:
            return {}, span_only, []
        task_run = private("TaskRun")()
        private("extract_span_tree_metrics")(task_run, own)
        details = {name: value for name, value in task_run.metrics.items() if name not in usage.SUMMED_METRICS}
        return details, span_only, [_as_json(node) for node in own]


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


def build_tree(spans: list[dict[str, Any]]) -> SpanTree:
    tree, unchanged_fields = SpanTree(), ("name", "trace_id", "span_id", "parent_span_id", "status", "attributes")
    tree.add_spans(
        [
            SpanNode(
                start_timestamp=datetime.fromisoformat(span["start"]),
                end_timestamp=datetime.fromisoformat(span["end"]),
                **{name: span[name] for name in unchanged_fields},
            )
            for span in spans
        ]
    )
    return tree


def lacked_spans(error_or_reason: BaseException | str) -> bool:
    """Return whether an evaluator's exception or reason says that it found no spans or tool calls to read."""
    if isinstance(error_or_reason, BaseException):
        return isinstance(error_or_reason, (private("NoSpans"), ToolCallsUnknown))
    return error_or_reason in (private("no_span_tree_reason"), private("no_agent_span_reason"))


def evaluator_context(
    spans: list[dict[str, Any]], tools: tool_trace.ToolTrace | None, **fields: Any
) -> EvaluatorContext[Any, Any, Any]:
    """Build an evaluator's context from a stored call. `tools` is None for an evaluator that cannot read them."""
    tree = build_tree(spans) if spans else None
    if tools and tools.source in ("completed", "requests"):
        tool_trace.complete_spans(tree := tree or SpanTree(), tools)
    fields["_span_tree"] = private("NoSpans")("The call recorded no spans.") if tree is None else tree
    if tools is None:
        return EvaluatorContext(**fields)
    return ContextWithTools(_tools=None if tools.source == "unknown" else tools.calls, **fields)
