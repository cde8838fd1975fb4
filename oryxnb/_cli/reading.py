"""`oryxnb failures` and `oryxnb show`, which read what is stored and run nothing."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from enum import StrEnum
from textwrap import indent
from typing import Annotated, Any, NamedTuple

import typer

from oryxnb._arms.axes import require_arm
from oryxnb._cli.exits import DONE, UNDECIDED, exit_codes
from oryxnb._cli.loading import loaded_under
from oryxnb._core import column_names
from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._core.typed_columns import to_plain_data
from oryxnb._gateway.ceiling import Ceiling
from oryxnb._metrics.row_values import RowValues
from oryxnb._result.result_state import result_state
from oryxnb._result.verdict import json_safe
from oryxnb._review.columns import score_columns
from oryxnb._review.viewer.case_listing import NO_FAILURES
from oryxnb._review.wrong_rows import scored_rows
from oryxnb._sweep.sweep import Sweep
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import format_list, join_phrases, shorten_message
from oryxnb._ui.terminal import say

FORMAT = 1
DEFAULT_LIMIT = 20


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class Listing(NamedTuple):
    """The same content as text and as JSON values."""

    text: str
    data: dict[str, Any]


def require_working_case(sweep: Sweep, name: str) -> None:
    """Raise unless this is one of the sweep's working cases. The message names no held-out case."""
    cases = sweep._session.spec.cases
    if any(case.name == name for case in cases.excluded):
        raise SetupError("That case is held out, so it is not shown and runs only with the whole holdout set.")
    if name not in (names := [str(case.name) for case in cases]):
        hint = did_you_mean(name, names) or f" The cases are {format_list(names)}."
        raise SetupError(f"There is no case {name!r}.{hint}")


def _field(name: str, value: Any, *, whole: bool) -> str:
    text = value if isinstance(value, str) else json.dumps(json_safe(value), ensure_ascii=False, default=_as_json)
    return f"  {name}: " + (indent(text, "    ").removeprefix("    ") if whole else shorten_message(text))


def _as_json(value: Any) -> str:
    return f"[{len(value):,} bytes]" if isinstance(value, bytes) else str(value)


def _title(row: dict[str, Any]) -> str:
    return f"{row['case']} in {row['arm']}" + (f", repeat {row['rep']}" if row["rep"] else "")


def _case_lines(case: dict[str, Any], *, whole: bool) -> Iterator[str]:
    yield _field("input", case["input"], whole=whole)
    if case["expected"] is not None:
        yield _field("expected", case["expected"], whole=whole)


def _row_lines(row: dict[str, Any], *, whole: bool) -> Iterator[str]:
    if not (row["error"] or row["bad_reply"]):
        yield _field("output", row["output"], whole=whole)
    for name, score in row["scores"].items():
        reason = f": {row['reasons'][name]}" if name in row["reasons"] else ""
        yield _field(name, f"{'not scored' if score is None else score}{reason}", whole=whole)
    for name in ("error", "bad_reply", "evaluator_error"):
        if row[name]:
            yield _field(name.replace("_", " "), row[name], whole=whole)


class Stored:
    """The rows that the store has for a sweep's present code.

    Attributes:
        notes: What keeps those rows from being the whole and current result, one sentence each.
        is_whole: Whether all the work is stored. It may still be unchecked.
    """

    def __init__(self, sweep: Sweep, arm: str | None = None) -> None:
        if arm is not None:
            require_arm(arm, sweep.arms)
        self._sweep, self._arms = sweep, sweep.arms if arm is None else [arm]
        self.result, plan = sweep.result, sweep.plan()
        self._data = result_state(self.result).data
        self._values = RowValues(self._data)
        self._cases = {str(case.name): case for case in sweep._session.spec.cases}
        self._due = {"call": plan.new_calls, "judge call": plan.new_judge_calls, "score": plan.new_scores}
        self.notes = ["Nothing is stored for the present code."] if self.result.df.empty else []
        if due := [count(n, noun) for noun, n in self._due.items() if n]:
            self.notes.append(f"Due in the next run: {join_phrases(due)}.")
        self.is_whole = not self.notes
        if unchecked := self.result.unchecked:
            # Work that cannot be replayed is due in every run although it is stored, so plan without the checks.
            self.is_whole = self.is_whole or sweep._session.plan(sweep._session.state(verify=False)).is_empty
            self.notes.append(
                f"Unchecked: {count(unchecked, 'stored row')}, current when last run. The code uses something that "
                "oryxnb cannot read, so every run checks again, for free where the requests are replayed."
            )

    def _listing(self, blocks: list[str], **data: Any) -> Listing:
        status = {"format": FORMAT, "name": self._sweep.name, "current": not self.notes}
        due = {f"{noun}s".replace(" ", "_"): n for noun, n in self._due.items()}
        text = "\n\n".join(filter(None, [" ".join(self.notes), *blocks]))
        return Listing(text, status | {"due": due, "unchecked": self.result.unchecked} | data)

    def _case(self, name: str) -> dict[str, Any]:
        case = self._cases[name]
        return {"case": name, "input": to_plain_data(case.inputs), "expected": to_plain_data(case.expected_output)}

    def _row(self, index: int) -> dict[str, Any]:
        data = self._data

        def cell(column: str) -> Any:
            return self._values.cell(column, index)

        scores = score_columns(data)
        return {
            "case": data.cases[data.case_codes[index]],
            "arm": data.arms[data.arm_codes[index]],
            "rep": cell(column_names.REP),
            "output": self._values.value(column_names.OUTPUT, index),
            "scores": {name: cell(name) for name in scores},
            "reasons": {name: text for name in scores if (text := cell(name + column_names.REASON_SUFFIX))},
            "error": cell(column_names.ERROR),
            "bad_reply": cell(data.facts.added.get(column_names.BAD_REPLY, "")),
            "evaluator_error": cell(column_names.EVALUATOR_ERROR),
        }

    def failures(self, limit: int) -> Listing:
        """Count each arm's failures, errors and unscored rows, and list the first failures in the order of cases."""
        if (metric := self.result.metric) is None:
            raise SetupError(NO_FAILURES)
        data = self._data
        if data.df.empty or (measure := data.main) is None:
            return self._listing([], metric=metric.label, arms=[], rows=[])
        unscored = (measure.reading.unscored | measure.reading.undecided) & ~data.errored & ~data.excluded
        lines, arms = [], []
        for arm in self._arms:
            in_arm = data.rows_of(arm)
            failed, scored = (int((rows & in_arm).sum()) for rows in (measure.failed, scored_rows(data, measure)))
            arms.append(counts := {"arm": arm, "failures": failed, "scored": scored})
            summary = f"{count(failed, 'failure')} on {metric.label} in {count(scored, 'scored row')}"
            lines.append(f"{arm}: {summary if scored else 'nothing is scored'}.")
            for key, rows, cause in (("errors", data.errored, "an error"), ("unscored", unscored, "no score")):
                counts[key] = names = list(data.cases_in(rows & in_arm))
                if names:
                    lines.append(f"  Not measured: {count(len(names), 'case')} with {cause} ({format_list(names)}).")
        chosen = [data.arms.index(arm) for arm in self._arms]
        indices = [row for row in self._values.order if measure.failed[row] and data.arm_codes[row] in chosen]
        listed = [self._case(row["case"]) | row for row in map(self._row, indices[:limit])]
        blocks = ["\n".join([_title(r), *_case_lines(r, whole=False), *_row_lines(r, whole=False)]) for r in listed]
        if len(indices) > limit:
            blocks.append(f"Raise the limit to see {len(indices) - limit:,} more.")
        return self._listing(["\n".join(lines), *blocks], metric=metric.label, arms=arms, rows=listed)

    def show(self, name: str) -> Listing:
        """Give one case whole, with the output, scores and model requests of each of its rows."""
        require_working_case(self._sweep, name)
        data, case, listed = self._data, self._case(name), []
        blocks = ["\n".join([name, *_case_lines(case, whole=True)])]
        for arm in self._arms:
            code = data.case_indices.get(name)
            if not (indices := [] if code is None else self._values.rows(code, data.arms.index(arm))):
                blocks.append(f"{name} in {arm}\n  No output is stored.")
            for row in map(self._row, indices):
                transcript = self.result.transcript(name, arm, row["rep"])
                steps = indent(str(transcript).removeprefix(_title(row)), "  ")
                blocks.append("\n".join([_title(row), *_row_lines(row, whole=True)]) + steps)
                listed.append(row | {"steps": transcript.steps})
        return self._listing(blocks, **case, rows=listed)


def _print(location: str, arm: str | None, format: Format, read: Callable[[Stored], Listing]) -> None:
    with exit_codes(), closing(Ceiling().install()) as ceiling, loaded_under(ceiling, location) as sweep:
        listing = read(stored := Stored(sweep, arm))
    as_json = format is Format.JSON
    text = json.dumps(json_safe(listing.data), indent=2, default=_as_json) if as_json else listing.text
    say(text, to=sys.stdout)
    raise typer.Exit(DONE if stored.is_whole else UNDECIDED)


Location = Annotated[str, typer.Argument(metavar="FILE[:NAME]", help="The Python file that defines the sweep.")]
_Arm = Annotated[str | None, typer.Option(metavar="NAME", help="Only this arm.")]
_Format = Annotated[Format, typer.Option(case_sensitive=False, help="How to print it.")]


def failures(
    location: Location,
    arm: _Arm = None,
    limit: Annotated[int, typer.Option(min=1, help="The most rows to list.")] = DEFAULT_LIMIT,
    format: _Format = Format.TEXT,
) -> None:
    """List the stored rows that fail on the metric. It runs nothing."""
    _print(location, arm, format, lambda stored: stored.failures(limit))


def show(
    location: Location,
    case: Annotated[str, typer.Argument(metavar="CASE", help="The case's name.")],
    arm: _Arm = None,
    format: _Format = Format.TEXT,
) -> None:
    """Print a case's input, outputs, scores and transcript. It runs nothing."""
    _print(location, arm, format, lambda stored: stored.show(case))
