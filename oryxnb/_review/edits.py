"""Prompt changes between two results, found by comparing their recorded requests."""

from collections.abc import Iterator, Sequence

from oryxnb._core import column_names
from oryxnb._core.steps import TARGET, Edit, Step
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues, canonical, steps_of
from oryxnb._review.columns import PARTS


def _first_difference(before: Sequence[Step], after: Sequence[Step]) -> list[Edit]:
    """Return the first changed request's edits. Stop at a changed reply, since later requests depend on it."""
    for old, new in zip(before, after, strict=False):
        if not (old.messages and new.messages):
            break
        old_texts, new_texts = ([message.text for message in step.messages] for step in (old, new))
        if len(old_texts) != len(new_texts):
            return [Edit("\n\n".join(old_texts), "\n\n".join(new_texts))]
        if old_texts != new_texts:
            return [Edit(*pair) for pair in zip(old_texts, new_texts, strict=True) if pair[0] != pair[1]]
        if (old.reply and old.reply.text) != (new.reply and new.reply.text):
            break
    return []


def _same_rows(
    data: ResultData, row_values: RowValues, arm: str, versus: str, same: Sequence[str]
) -> Iterator[list[int]]:
    """Yield a row of `versus` and a row of `arm` for each case whose `same` parts are equal in both."""
    for case in range(len(data.cases)):
        rows = [row for name in (versus, arm) for row in row_values.rows(case, data.arms.index(name))[:1]]
        is_answered = len(rows) == 2 and not data.errored[rows].any()
        if is_answered and all(len({canonical(row_values.value(part, row)) for row in rows}) == 1 for part in same):
            yield rows


def prompt_edits(data: ResultData) -> dict[str, list[Edit]]:
    """For combined results, return each arm's and judge's request edits, taken from one unchanged case."""
    row_values, by_caller = RowValues(data), dict[str, list[Edit]]()
    for arm, versus in data.pairs:
        # A judge is sent the output, so it is compared on a case whose output is also unchanged.
        for is_target, same in ((True, [column_names.INPUT]), (False, PARTS)):
            if (rows := next(_same_rows(data, row_values, arm, versus, same), None)) is None:
                continue
            before, after = (steps_of(data, row_values, row) for row in rows)
            for caller in dict.fromkeys(step.by for step in after if (step.by == TARGET) == is_target):
                edits = _first_difference(*([step for step in steps if step.by == caller] for steps in (before, after)))
                if edits:
                    by_caller.setdefault(data.title(arm).removeprefix("after: ") if is_target else caller, edits)
    return by_caller
