"""The evaluator that stands for one of promptfoo's assertions on the text of an output."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext

from oryxnb._cases.table import shorten
from oryxnb._core.typed_columns import plain


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_JSON = json.JSONDecoder(parse_constant=_no_constant)
_NOT_JSON = object()
_JSON_OPENING = re.compile(r'\{\s*["}]|\[')


def _parsed(text: str) -> Any:
    try:
        return _JSON.decode(text)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _contains_json(text: str) -> bool:
    for opening in _JSON_OPENING.finditer(text):
        with suppress(ValueError, RecursionError):
            _JSON.raw_decode(text, opening.start())
            return True
    return False


def _equals(text: str, value: Any) -> bool:
    return bool(text == value if isinstance(value, str) else _parsed(text) == value)


# Each is given the output's text and the assertion's value.
TESTS: dict[str, Callable[[str, Any], bool]] = {
    "equals": _equals,
    "contains": lambda text, value: value in text,
    "icontains": lambda text, value: value.lower() in text.lower(),
    "contains-any": lambda text, values: any(value in text for value in values),
    "contains-all": lambda text, values: all(value in text for value in values),
    "icontains-any": lambda text, values: any(value.lower() in text.lower() for value in values),
    "icontains-all": lambda text, values: all(value.lower() in text.lower() for value in values),
    "starts-with": lambda text, value: text.startswith(value),
    "regex": lambda text, value: re.search(value, text) is not None,
    "is-json": lambda text, _: _parsed(text) is not _NOT_JSON,
    "contains-json": lambda text, _: _contains_json(text),
}


@dataclass
class Assertion(Evaluator[Any, Any, Any]):
    """One assertion. An output that is not text is tested as its JSON.

    Attributes:
        kind: A key of `TESTS`, or one with `not-` in front.
        evaluation_name: The column that it fills.
    """

    kind: str
    value: Any = None
    evaluation_name: str = "assertion"

    _oryx_reads = frozenset({"output"})

    def __post_init__(self) -> None:
        if self.kind.removeprefix("not-") not in TESTS:
            raise ValueError(f"The assertion {self.kind!r} is not supported")

    def _oryx_identity(self) -> tuple[Any, ...]:
        return "promptfoo assertion", self.kind, self.value

    def get_default_evaluation_name(self) -> str:
        return self.evaluation_name

    def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluationReason:
        output = plain(ctx.output)
        text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False, default=str)
        holds = TESTS[self.kind.removeprefix("not-")](text, self.value)
        if holds != self.kind.startswith("not-"):
            return EvaluationReason(value=True)
        wanted = self.kind if self.value is None else f"{self.kind}: {shorten(str(self.value), 200)}"
        return EvaluationReason(value=False, reason=f"fails {wanted}")
