"""Names of the columns in a result's frame."""

from collections.abc import Iterable

ARM = "arm"
CASE = "case_name"
REP = "rep"

# Each of these is one column for a scalar, or `<name>_<field>` columns for a model or dict.
INPUT = "input"
EXPECTED = "expected"
OUTPUT = "output"

ERROR = "error"
EVALUATOR_ERRORS = "evaluator_errors"
EVALUATOR_ERROR = "evaluator_error"
TASK_DURATION = "task_duration_s"
TOTAL_DURATION = "total_duration_s"

INPUT_TOKENS = "input_tokens"
OUTPUT_TOKENS = "output_tokens"
TOTAL_TOKENS = "total_tokens"
COST = "cost"
USAGE = (INPUT_TOKENS, OUTPUT_TOKENS, TOTAL_TOKENS, COST)
AMOUNTS = (TASK_DURATION, TOTAL_DURATION, *USAGE)

# A list of {"name", "args", "result"} in call order. Present only where an agent called tools.
TOOL_CALLS = "trace_tool_calls"

# Whether a reply of the call ended at its token limit.
TRUNCATED = "truncated"
# Whether a model declined to answer, or a provider's filter stopped a request or a reply of the call.
REFUSED = "refused"
# How many earlier runs of the call ended in an error that was not the provider's.
EARLIER_ERRORS = "earlier_errors"
# The message of an exception that `count_as_wrong` names, or that followed a refused, blank or cut-off reply. Such a
# row has no output, no error and no scores.
BAD_REPLY = "bad_reply"
# The fields of a dict or model output that are None, which the frame cannot distinguish from missing fields.
NONE_FIELDS = "none_fields"
# These are renamed if a user's column has the same name, so look them up in `RunInfo.added`.
RENAMEABLE = (TRUNCATED, REFUSED, EARLIER_ERRORS, BAD_REPLY, NONE_FIELDS)

SYNTHETIC = "synthetic"
HOLDOUT = "holdout"

REASON_SUFFIX = "_reason"
HUMAN_SUFFIX = "_human"
# Beside a column of labels: whether the row is in the random sample.
SAMPLED_SUFFIX = "_sampled"

RESERVED = frozenset(
    {ARM, CASE, REP, INPUT, EXPECTED, OUTPUT, ERROR, EVALUATOR_ERRORS, EVALUATOR_ERROR}
    | {TASK_DURATION, TOTAL_DURATION, TOOL_CALLS, *USAGE}
)


def cost_of(role: str | None) -> str:
    """Return the column for the cost of the requests that were sent under a `role`, or under none."""
    return f"{COST}_{role}" if role else COST


def fields_of(part: str, columns: Iterable[str]) -> list[str]:
    """Guess which columns hold `INPUT`, `EXPECTED` or `OUTPUT` from their names alone.

    This is for external frames. A sweep records its columns in `RunInfo.parts`.
    """
    return [c for c in columns if c == part or (c.startswith(f"{part}_") and c not in USAGE)]
