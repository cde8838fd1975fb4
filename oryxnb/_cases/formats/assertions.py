"""An evaluator that implements promptfoo's assertions on the text of an output."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext

from oryxnb._cases.cell_values import as_text
from oryxnb._cases.formats import js_regex
from oryxnb._cases.table import shorten
from oryxnb._core.typed_columns import to_plain_data


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_JSON = json.JSONDecoder(parse_constant=_reject_constant)
_NOT_JSON = object()
_MAX_OBJECT_LENGTH = 100_000
_STRING_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'[^'\n]*'|\S*://)|//.*""")


def _parse_json(text: str) -> Any:
    try:
        return _JSON.decode(text)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _is_object(text: str) -> bool:
    """Whether promptfoo would accept the text as an object. It parses YAML, so bare keys and comments pass."""
    if _parse_json(text) is not _NOT_JSON:
        return True
    uncommented = _STRING_OR_COMMENT.sub(lambda match: match[1] or "#", text)
    with suppress(yaml.YAMLError, UnicodeError):
        events = yaml.parse(uncommented, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return not any(isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None) for event in events)
    return False


def _contains_json(text: str) -> bool:
    """Whether an object starts at any brace. As in promptfoo, braces that the text leaves open are closed."""
    opened = []
    for brace in re.finditer("[{}]", text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            start = opened.pop()
            if _is_object(text[start : min(brace.end(), start + _MAX_OBJECT_LENGTH)]):
                return True
    unclosed = ((depth, start) for depth, start in enumerate(reversed(opened), 1) if start + 1 < len(text))
    return any(_is_object(text[start : start + _MAX_OBJECT_LENGTH] + "}" * depth) for depth, start in unclosed)


def _as_javascript(value: Any) -> Any:
    """Convert a value as JavaScript would serialise it: 1.0 as 1, NaN and infinity as null, and keys as text."""
    if isinstance(value, dict):
        return {as_text(key): _as_javascript(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_javascript, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _compact_json(value: Any, *, sort_keys: bool = False) -> str:
    compact = (",", ":")
    return json.dumps(_as_javascript(value), ensure_ascii=False, separators=compact, default=str, sort_keys=sort_keys)


def _equals(text: str, value: Any) -> bool:
    if isinstance(value, str):
        return text == value
    parsed = _parse_json(text)
    # Compare as JSON, since in Python 1 is equal to True.
    return parsed is not _NOT_JSON and _compact_json(parsed, sort_keys=True) == _compact_json(value, sort_keys=True)


# Each test takes the output's text and the assertion's value.
TESTS: dict[str, Callable[[str, Any], bool]] = {
    "equals": _equals,
    "contains": lambda text, value: value in text,
    "icontains": lambda text, value: value.lower() in text.lower(),
    "contains-any": lambda text, values: any(value in text for value in values),
    "contains-all": lambda text, values: all(value in text for value in values),
    "icontains-any": lambda text, values: any(value.lower() in text.lower() for value in values),
    "icontains-all": lambda text, values: all(value.lower() in text.lower() for value in values),
    "starts-with": lambda text, value: text.startswith(value),
    "regex": lambda text, value: js_regex.matches(value, text),
    "is-json": lambda text, _: _parse_json(text) is not _NOT_JSON,
    "contains-json": lambda text, _: _contains_json(text),
}


@dataclass
class Assertion(Evaluator[Any, Any, Any]):
    """One assertion. An output that is not text is tested as its compact JSON.

    Attributes:
        kind: A key of `TESTS`, or one with `not-` in front.
        evaluation_name: The name of the score column.
    """

    kind: str
    value: Any = None
    evaluation_name: str = "assertion"

    _oryx_reads = frozenset({"output"})

    def __post_init__(self) -> None:
        if self.kind.removeprefix("not-") not in TESTS:
            raise ValueError(f"The assertion {self.kind!r} is not supported")

    def _oryx_identity(self) -> tuple[Any, ...]:
        # Increase the number whenever a test's behaviour changes, so that stored scores are recomputed.
        return "promptfoo assertion", 2, self.kind, self.value

    def get_default_evaluation_name(self) -> str:
        return self.evaluation_name

    def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluationReason:
        output = to_plain_data(ctx.output)
        text = output if isinstance(output, str) else _compact_json(output)
        matches = TESTS[self.kind.removeprefix("not-")](text, self.value)
        if matches != self.kind.startswith("not-"):
            return EvaluationReason(value=True)
        description = self.kind if self.value is None else f"{self.kind}: {shorten(str(self.value), 200)}"
        return EvaluationReason(value=False, reason=f"fails {description}")
