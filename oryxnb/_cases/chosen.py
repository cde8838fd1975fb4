"""The mark on cases that were picked out of a larger set, and so are no random sample of it.

It is kept on each `Case` object, beside its fields. There it is in no key, and it follows the case into any list.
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
    """How these cases were picked, if any of them was. One picked case among others still tilts the whole."""
    marks = [subset for case in cases if (subset := mark_of(case))]
    if not marks:
        return None
    detail = "; ".join(dict.fromkeys(subset.detail for subset in marks if subset.detail))
    wholes = {subset.of for subset in marks}
    if len(marks) < len(cases):
        detail, wholes = f"{detail or 'picked'}, for {len(marks):,} of them", {None}
    by_outcome = any(subset.how == "outcome" for subset in marks)
    return Subset(
        how="outcome" if by_outcome else "only",
        cases=len(cases),
        of=wholes.pop() if len(wholes) == 1 else None,
        detail=detail,
    )
