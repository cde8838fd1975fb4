"""What an edit changed in the words that were sent to a model, from the recorded requests of two results."""

from collections.abc import Iterator, Sequence

from oryxnb._core import column_names
from oryxnb._core.steps import TARGET, Edit, Step
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues, canonical, steps_of


def _first_difference(before: Sequence[Step], after: Sequence[Step]) -> list[Edit]:
    """The messages that differ in the first requests that do, up to a reply that differs, from which all may."""
    for old, new in zip(before, after, strict=False):
        if not (old.messages and new.messages):
            break
        was, now = ([message.text for message in step.messages] for step in (old, new))
        if len(was) != len(now):
            return [Edit("\n\n".join(was), "\n\n".join(now))]
        if was != now:
            return [Edit(*pair) for pair in zip(was, now, strict=True) if pair[0] != pair[1]]
        if (old.reply and old.reply.text) != (new.reply and new.reply.text):
            break
    return []


def _same_rows(data: ResultData, parts: RowValues, arm: str, versus: str, same: Sequence[str]) -> Iterator[list[int]]:
    """A row of `versus` and one of `arm`, for each case that has equal values in these parts."""
    for case in range(len(data.cases)):
        rows = [row for name in (versus, arm) for row in parts.rows(case, data.arms.index(name))[:1]]
        is_answered = len(rows) == 2 and not data.errored[rows].any()
        if is_answered and all(len({canonical(parts.value(part, row)) for row in rows}) == 1 for part in same):
            yield rows


def prompt_edits(data: ResultData) -> dict[str, list[Edit]]:
    """Of combined results: by arm and by judge, how its requests changed on one case that is the same in both."""
    parts, found = RowValues(data), dict[str, list[Edit]]()
    given = [column_names.INPUT]
    for arm, versus in data.pairs:
        # A judge is sent the output, so it is compared where that has not changed either.
        for of_target, same in ((True, given), (False, [*given, column_names.EXPECTED, column_names.OUTPUT])):
            if (rows := next(_same_rows(data, parts, arm, versus, same), None)) is None:
                continue
            before, after = (steps_of(data, parts, row) for row in rows)
            for by in dict.fromkeys(step.by for step in after if (step.by == TARGET) == of_target):
                edits = _first_difference(*([step for step in steps if step.by == by] for steps in (before, after)))
                if edits:
                    found.setdefault(data.title(arm).removeprefix("after: ") if of_target else by, edits)
    return found
