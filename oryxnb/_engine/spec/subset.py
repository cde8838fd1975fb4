"""`limit=` and `only=`: a subset of a sweep's cases, which keep the keys that they have in the whole sweep."""

import dataclasses
from collections.abc import Iterable
from numbers import Integral

from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.run_info import Subset
from oryxnb._engine.spec.case_keys import CaseKeys
from oryxnb._engine.spec.spec import Spec


def case_index(spec: Spec, name: object, option: str) -> int:
    """Return the index of the named case. `option` is the argument to name in an error."""
    return _case_indexes(spec, [name], option)[0]


def _case_indexes(spec: Spec, names: Iterable[object], option: str) -> list[int]:
    index_by_name = {str(case.name): index for index, case in enumerate(spec.cases)}
    requested = [str(name) for name in names]
    if unknown := [name for name in requested if name not in index_by_name]:
        hint = did_you_mean(unknown[0], index_by_name)
        if any(case.name == unknown[0] for case in spec.cases.excluded):
            hint = " It is held out."
        others = f", nor {len(unknown) - 1:,} more of those named" if len(unknown) > 1 else ""
        raise SetupError(f"{option} names the case {unknown[0]!r}, which this sweep does not have{others}.{hint}")
    return sorted({index_by_name[name] for name in requested})


def restrict(spec: Spec, limit: int | None, only: Iterable[object] | None, picked: Subset | None = None) -> Spec:
    """Restrict a sweep to the cases named in `only`, and then to the first `limit` in the seeded order.

    Args:
        picked: How the names were chosen, if that is known.
    """
    indexes = list(range(len(spec.cases))) if only is None else _case_indexes(spec, only, "only=")
    if not indexes:
        raise SetupError("only= has no cases in it, so there is nothing to run.")
    subset = spec.subset
    if len(indexes) < len(spec.cases):
        if picked:
            subset = picked
        elif not subset or subset.random:
            subset = Subset(how="only", cases=0)
    if limit is not None:
        if isinstance(limit, bool) or not isinstance(limit, Integral) or limit < 1:
            raise ArgumentError(f"limit= is a number of cases, 1 or more, not {limit!r}.")
        case_keys = CaseKeys(spec.all_cases, spec.root)
        indexes = sorted(sorted(indexes, key=lambda index: case_keys.rank(spec.places[index]))[:limit])
    if len(indexes) == len(spec.cases):
        return spec
    subset = subset or Subset(how="limit", cases=0)
    total = spec.subset.of if spec.subset and spec.subset.of else len(spec.cases)
    return spec.with_cases(indexes, dataclasses.replace(subset, cases=len(indexes), of=total))
