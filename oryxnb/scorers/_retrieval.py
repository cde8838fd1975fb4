"""`retrieval`: scores a ranked list of ids against the relevant ones, by trec_eval's definitions."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

from pydantic_evals import Case
from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext

from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb.checks._paths import short_repr
from oryxnb.scorers._ids import Found, IdReader, MissingPath

_MEASURES = ("recall", "precision", "mrr", "ndcg")
_MAX_MISSED_LISTED = 5
# Views mark passages from this line of recall's reason. It is in every stored, saved and combined result, and cannot
# disagree with the score. So a change to its wording would unmark the passages of earlier results.
_RELEVANT_LINE = re.compile(r"^Relevant in (?:the output|(.+)): (#\d+(?:, #\d+)*)$", re.MULTILINE)

RelevantPositions = Mapping[str, set[int]]
"""By the dotted path of a list in an output, the positions of its relevant items, from 1."""


def relevant_positions(reasons: Mapping[Any, Any]) -> RelevantPositions:
    """Return the items that retrieval scorers found relevant, given one row's reasons by column."""
    positions = defaultdict[str, set[int]](set)
    for column, reason in reasons.items():
        if str(column).startswith("recall") and isinstance(reason, str):
            for path, numbers in _RELEVANT_LINE.findall(reason):
                positions[path].update(map(int, re.findall(r"\d+", numbers)))
    return dict(positions)


def _relevant_lines(relevant: Iterable[Found]) -> list[str]:
    numbers = defaultdict[str, list[str]](list)
    for item in relevant:
        if item.position:
            numbers[item.parent or "the output"].append(f"#{item.position}")
    return [f"Relevant in {where}: {', '.join(items)}" for where, items in numbers.items()]


def _dcg(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


@dataclass(repr=False)
class Retrieval(Evaluator[Any, Any, Any]):
    """The evaluator that `retrieval` returns. `suffix` tells its columns from those of another in the same sweep."""

    field: str
    k: int
    relevant: str
    suffix: str = ""

    billed: ClassVar[bool] = False
    _oryx_reads = frozenset({"output", "expected_output"})

    def _oryx_identity(self) -> tuple[Any, ...]:
        return ("retrieval", self.field, self.k, self.relevant, self.suffix)

    def get_default_evaluation_name(self) -> str:
        return f"retrieval{self.suffix}"

    @property
    def columns(self) -> list[str]:
        return [measure + self.suffix for measure in _MEASURES]

    def after(self, earlier: Iterable[object]) -> "Retrieval":
        """Return this scorer, with its columns named for how it differs from the first one in `earlier`."""
        first = next((scorer for scorer in earlier if isinstance(scorer, Retrieval)), self)
        paths = [
            f".{path}" for path, other in ((self.field, first.field), (self.relevant, first.relevant)) if path != other
        ]
        suffix = "".join(paths) + (f"@{self.k}" if self.k != first.k else "")
        return replace(self, suffix=suffix) if suffix else self

    def _grades(self, expected: Any) -> dict[str, float]:
        return IdReader(expected, self.relevant, "The expected output", "relevant=").grades()

    def check_cases(self, cases: Iterable[Case[Any, Any, Any]]) -> None:
        """Raise SetupError if a case's relevant ids cannot be read, or if no case has the path `relevant`."""
        missing, has_ids = None, False
        for case in cases:
            try:
                has_ids |= bool(self._grades(case.expected_output))
            except MissingPath as error:
                missing = missing or error
            except SetupError as error:
                raise SetupError(f"{self!r} cannot score the case {case.name!r}. {error}") from None
        if missing and not has_ids:
            raise SetupError(f"{self!r} cannot score any case. {missing}")

    def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> Any:
        try:
            grades = self._grades(ctx.expected_output)
        except MissingPath:
            return EvaluationReason(None, f"the expected output has nothing at {self.relevant!r}")  # type: ignore[arg-type]
        if not grades:
            return EvaluationReason(None, "the case has no relevant ids")  # type: ignore[arg-type]
        if ctx.output is None:
            raise SetupError("The output is None. Where nothing was retrieved, return an empty list.")
        retrieved = IdReader(ctx.output, self.field, "The output", "field=").ranked()
        top = list(dict.fromkeys(item.value for item in retrieved))[: self.k]
        ranks = [rank for rank, name in enumerate(top, 1) if name in grades]
        recall = EvaluationReason(len(ranks) / len(grades), self._reason(retrieved, top, grades))
        ndcg = _dcg(grades.get(name, 0) for name in top) / _dcg(sorted(grades.values(), reverse=True)[: self.k])
        return dict(zip(self.columns, (recall, len(ranks) / self.k, 1 / ranks[0] if ranks else 0.0, ndcg), strict=True))

    def _reason(self, retrieved: Sequence[Found], top: Sequence[str], grades: Mapping[str, float]) -> str:
        missed = [name for name in grades if name not in top]
        summary = f"Relevant ids in the top {self.k}: {len(grades) - len(missed)} of {len(grades)}."
        if missed:
            more = ", ..." if len(missed) > _MAX_MISSED_LISTED else "."
            summary += f" Missed {', '.join(map(short_repr, missed[:_MAX_MISSED_LISTED]))}{more}"
        if unread := len({item.value for item in retrieved}) - len(top):
            summary += f" {unread:,} more came after k={self.k}, and do not count."
        lines = [summary if retrieved else f"Nothing was retrieved. {summary}"]
        return "\n".join(lines + _relevant_lines(item for item in retrieved if item.value in grades))

    def __repr__(self) -> str:
        return f"retrieval({self.field or None!r}, k={self.k}, relevant={self.relevant or None!r})"


def _normalised_path(path: object, argument: str) -> str:
    if not isinstance(path, str | None):
        raise ArgumentError(f"retrieval({argument}=) is a path such as 'docs.*.metadata.source', not {path!r:.60}.")
    return re.sub(r"\[(\*|-?\d+)\]", r".\1", path or "").removeprefix("$").strip(".")


def retrieval(field: str | None = None, k: int = 10, relevant: str | None = None) -> Retrieval:
    """An evaluator that fills the columns `recall`, `precision`, `mrr` and `ndcg`. It calls no model.

    A case with no relevant ids is not measured. An output with no ids scores zero.

    Args:
        field: The path of the ranked ids in the output, in which `*` is every item of a list. By default the output
            is the list of ids.
        k: How many ids count, from the top. A repeated id counts once, at its first rank.
        relevant: The path of the relevant ids in the expected output, which by default is those ids. They are a
            list, one id, or a mapping of id to grade.

    Example:
        >>> from oryxnb import scorers
        >>> scorers.retrieval("docs.*.metadata.source", k=5).columns
        ['recall', 'precision', 'mrr', 'ndcg']
    """
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise ArgumentError(f"retrieval(k=) is a number of ids, 1 or more, not {k!r:.60}.")
    return Retrieval(_normalised_path(field, "field"), int(k), _normalised_path(relevant, "relevant"))
