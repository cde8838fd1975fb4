"""Every private name of pydantic-evals and pydantic-ai that the engine needs.

Each name is looked up on first use, so that a release which moves it cannot break `import oryxnb` or the reading of
stored results.
"""

from functools import cache
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

from oryxnb._core.errors import SetupError

PRIVATE_NAMES = {
    "current_task_run": "pydantic_evals._task_run:CURRENT_TASK_RUN",
    "TaskRun": "pydantic_evals._task_run:TaskRun",
    "extract_span_tree_metrics": "pydantic_evals._task_run:extract_span_tree_metrics",
    "NoSpans": "pydantic_evals.otel._errors:SpanTreeRecordingError",
    "no_span_tree_reason": "pydantic_evals.evaluators.agentic:_NO_SPAN_TREE_REASON",
    "no_agent_span_reason": "pydantic_evals.evaluators.agentic:_NO_AGENT_SPAN_REASON",
    "is_tool_call_span": "pydantic_evals.evaluators.agentic:_is_tool_call_span",
    "run_until_complete": "pydantic_ai._utils:_graph_run_until_complete",
    "agents_default": "pydantic_ai:Agent._instrument_default",
    "embedders_default": "pydantic_ai:Embedder._instrument_default",
}


def current(name: str) -> Any:
    """Return the current value of an entry in `PRIVATE_NAMES`."""
    try:
        return resolve_name(PRIVATE_NAMES[name])
    except (ImportError, AttributeError):
        raise SetupError(
            f"oryxnb cannot run calls with pydantic-evals {version('pydantic-evals')} and pydantic-ai "
            f"{version('pydantic-ai-slim')}, which lack {PRIVATE_NAMES[name].replace(':', '.')}. "
            "Upgrade oryxnb, or install an earlier release of both."
        ) from None


@cache
def private(name: str) -> Any:
    """Return the value of an entry in `PRIVATE_NAMES`, cached from its first lookup."""
    return current(name)


def check() -> None:
    """Look up every name, so that a missing one raises before any money is spent."""
    for name in PRIVATE_NAMES:
        private(name)
