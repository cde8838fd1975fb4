"""Captures the metrics, attributes and spans of one call."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from pydantic_evals.evaluators import EvaluatorContext
from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from oryxnb._core.redaction import redact
from oryxnb._engine.capture import patches, span_collector
from oryxnb._engine.capture.private_names import private
from oryxnb._gateway import attribution, usage
from oryxnb._gateway.budget import Budget
from oryxnb._gateway.exchange import Exchange
from oryxnb._gateway.prices import Prices

NO_SPANS = (
    "it reads the spans of a pydantic-ai agent, and the call recorded none. "
    "Run an Agent in the target, or check the output instead"
)


@contextmanager
def instrumented(budget: Budget) -> Iterator[None]:
    """Intercept model requests during a run, and make agents report spans unless the user has set that up."""
    with patches.installed(), attribution.track_run(budget):
        yield


class Capture:
    """A context manager that collects the metrics, attributes and spans recorded during one attempt."""

    def __enter__(self) -> "Capture":
        self._run = private("TaskRun")()
        self._spans: list[ReadableSpan] = []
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
        """Return the spans' detailed counts, the usage that appears only in spans, and the spans as JSON."""
        if not self._spans:
            return {}, [], []
        tree, task_run = SpanTree(), private("TaskRun")()
        tree.add_readable_spans(list(self._spans))
        private("extract_span_tree_metrics")(task_run, tree)
        details = {name: value for name, value in task_run.metrics.items() if name not in usage.SUMMED_METRICS}
        return details, usage.from_unmatched_spans(tree, requests, prices), [_as_json(node) for node in tree]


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


def _build_tree(spans: list[dict[str, Any]]) -> SpanTree:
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


def tool_calls(spans: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the tool calls that an agent made, in order."""

    def parse_attribute(node: SpanNode, *names: str) -> Any:
        value = next((node.attributes[name] for name in names if name in node.attributes), None)
        with suppress(TypeError, ValueError):
            return json.loads(value)  # type: ignore[arg-type]
        return value

    return [
        {
            "name": node.attributes["gen_ai.tool.name"],
            "args": parse_attribute(node, "gen_ai.tool.call.arguments", "tool_arguments"),
            "result": parse_attribute(node, "gen_ai.tool.call.result", "tool_response"),
        }
        for node in _build_tree(spans)
        if private("is_tool_call_span")(node)
    ]


def lacked_spans(error_or_reason: BaseException | str) -> bool:
    """Return whether an evaluator's exception or reason says that it found no spans to read."""
    if isinstance(error_or_reason, BaseException):
        return isinstance(error_or_reason, private("NoSpans"))
    return error_or_reason in (private("no_span_tree_reason"), private("no_agent_span_reason"))


def evaluator_context(spans: list[dict[str, Any]], **fields: Any) -> EvaluatorContext[Any, Any, Any]:
    """Build an evaluator's context from a stored call."""
    tree = _build_tree(spans) if spans else private("NoSpans")("The call recorded no spans.")
    return EvaluatorContext(_span_tree=tree, **fields)
