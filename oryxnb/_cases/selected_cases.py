"""Marks cases that were selected from a larger set, and so are not a random sample of it.

The mark is an extra attribute of each `Case`, so it affects no stored key and follows the case into any list.
"""

from collections.abc import Sequence

from oryxnb._cases.build import AnyCase
from oryxnb._core.run_info import Subset

_ATTRIBUTE = "_oryx_chosen"


def mark(case: AnyCase, subset: Subset) -> None:
    setattr(case, _ATTRIBUTE, subset)


def mark_of(case: AnyCase) -> Subset | None:
    subset: Subset | None = getattr(case, _ATTRIBUTE, None)
    return subset


def subset_of(cases: Sequence[AnyCase]) -> Subset | None:
    """Describe how the cases were selected, if any is marked. Even one selected case biases the sample."""
    marks = [subset for case in cases if (subset := mark_of(case))]
    if not marks:
        return None
    detail = "; ".join(dict.fromkeys(subset.detail for subset in marks if subset.detail))
    totals = {subset.of for subset in marks}
    if len(marks) < len(cases):
        detail, totals = f"{detail or 'picked'}, for {len(marks):,} of them", {None}
    by_outcome = any(subset.how == "outcome" for subset in marks)
    return Subset(
        how="outcome" if by_outcome else "only",
        cases=len(cases),
        of=totals.pop() if len(totals) == 1 else None,
        detail=detail,
    )
