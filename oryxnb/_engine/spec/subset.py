"""`limit=` and `only=`: a part of a sweep, with the keys of the whole."""

import dataclasses
from collections.abc import Iterable
from numbers import Integral

from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.run_info import Subset
from oryxnb._engine.spec.case_keys import CaseKeys
from oryxnb._engine.spec.spec import Spec


def place_of(spec: Spec, name: object, option: str) -> int:
    """Where the case of this name is among the sweep's."""
    return _places(spec, [name], option)[0]


def _places(spec: Spec, names: Iterable[object], option: str) -> list[int]:
    known = {str(case.name): place for place, case in enumerate(spec.cases)}
    wanted = [str(name) for name in names]
    if unknown := [name for name in wanted if name not in known]:
        hint = did_you_mean(unknown[0], known)
        if any(case.name == unknown[0] for case in spec.cases.excluded):
            hint = " It is held out."
        others = f", nor {len(unknown) - 1:,} more of those named" if len(unknown) > 1 else ""
        raise SetupError(f"{option} names the case {unknown[0]!r}, which this sweep does not have{others}.{hint}")
    return sorted({known[name] for name in wanted})


def narrowed(spec: Spec, limit: int | None, only: Iterable[object] | None, picked: Subset | None = None) -> Spec:
    """The cases named in `only`, and of those the first `limit` in the seeded order.

    Args:
        picked: How the names were chosen, where that is known.
    """
    places = list(range(len(spec.cases))) if only is None else _places(spec, only, "only=")
    if not places:
        raise SetupError("only= has no cases in it, so there is nothing to run.")
    subset = spec.subset
    if len(places) < len(spec.cases):
        subset = picked or (subset if subset and not subset.random else Subset(how="only", cases=0))
    if limit is not None:
        if isinstance(limit, bool) or not isinstance(limit, Integral) or limit < 1:
            raise ArgumentError(f"limit= is a number of cases, 1 or more, not {limit!r}.")
        order = CaseKeys(spec.all_cases, spec.root)
        places = sorted(sorted(places, key=lambda place: order.rank(spec.places[place]))[:limit])
    if len(places) == len(spec.cases):
        return spec
    subset = subset or Subset(how="limit", cases=0)
    whole = (spec.subset and spec.subset.of) or len(spec.cases)
    return spec.with_cases(places, dataclasses.replace(subset, cases=len(places), of=whole))
