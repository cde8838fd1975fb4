"""Which cases the diff viewer lists, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from oryxnb import _columns
from oryxnb._analysis import cells
from oryxnb._analysis.diffs import as_text, leaves
from oryxnb._analysis.parts import Parts, canonical
from oryxnb._analysis.slices import groups_of
from oryxnb._analysis.study import Measure, Study
from oryxnb._errors import SetupError, did_you_mean
from oryxnb._stats.intervals import Codes, Floats, Mask, totals

FILTERS = ("disagreements", "regressions", "improvements", "errors", "all")
# These differ on every call, so they would make every case a disagreement.
_ALWAYS_DIFFERENT = (_columns.TASK_DURATION, _columns.TOTAL_DURATION, *_columns.USAGE)


@dataclass(frozen=True, kw_only=True)
class Query:
    """What to list. `arms` starts with the baseline, and `only` holds the cases that a count led to."""

    arms: tuple[str, ...]
    filter: str = FILTERS[0]
    search: str = ""
    slice: tuple[str, str] | None = None
    only: frozenset[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Listing:
    """The cases that answer a query, and how many each filter would give.

    Attributes:
        kinds: For each of the study's cases, whether each filter takes it in; and "worse" on the metric itself.
    """

    cases: Codes
    counts: dict[str, int]
    kinds: dict[str, Mask]


class Index:
    """A study's cases, ready to be filtered. Whatever costs time for each case is done once."""

    def __init__(self, study: Study) -> None:
        self.study, self.parts = study, Parts(study)
        self.measures = [m for m in study.measures if m.metric.column not in _ALWAYS_DIFFERENT] or study.measures
        self.failed = study.errored | cells.crashed(study.df)
        self.groups = cache(lambda key: groups_of(study, key))
        self.listing = lru_cache(maxsize=8)(self._listing)
        self._kinds = lru_cache(maxsize=8)(self._kinds_for)

    def checked(self, query: Query) -> Query:
        """Raise for a name that the study does not have."""
        asked: list[tuple[str, str, Sequence[str]]] = [("filter", query.filter, FILTERS)]
        asked += [("arm", arm, self.study.arms) for arm in query.arms]
        asked += [(f"{query.slice[0]} of", query.slice[1], self.groups(query.slice[0])[1])] if query.slice else []
        for what, name, known in asked:
            if name not in known:
                hint = did_you_mean(name, known) or f" Choose from: {', '.join(known[:20])}."
                raise SetupError(f"There is no {what} {name!r}.{hint}")
        return replace(query, arms=tuple(dict.fromkeys(query.arms)))

    @cached_property
    def _compared(self) -> list[Floats]:
        """A value for each row, of each column that the verdict reads; with no metric, of the output itself."""
        if self.measures:
            return [measure.reading.values for measure in self.measures]
        outputs = (canonical(self.parts.value(_columns.OUTPUT, row)) for row in range(len(self.study.df)))
        return [np.where(self.study.errored, np.nan, cells.encode(outputs)[0])]

    def _gains(self, measure: Measure, arms: list[int]) -> Floats:
        grid = self.study.grid(measure.reading.values, ~self.study.holdout, is_rate=measure.is_rate)
        gains: Floats = measure.metric.direction * (grid.means[arms[1:]] - grid.means[arms[:1]])
        return np.where(np.abs(gains) > grid.scale * 1e-12, gains, 0.0)

    def _kinds_for(self, names: tuple[str, ...]) -> tuple[dict[str, Mask], Codes]:
        study, arms = self.study, [self.study.arms.index(name) for name in names]
        size, shown = len(study.cases), np.isin(study.arm_codes, arms)
        errors = totals(study.case_codes, size, self.failed & shown) > 0

        differ = np.zeros(size, dtype=bool)
        for values in self._compared:
            rows = shown & ~np.isnan(values)
            width = int(self.parts.repeat.max(initial=0)) + 1
            slots, place = np.unique((study.case_codes * width + self.parts.repeat)[rows], return_inverse=True)
            some = np.empty(len(slots))
            some[place] = values[rows]
            differ[slots[place[values[rows] != some[place]]] // width] = True

        gains = [self._gains(measure, arms) for measure in self.measures]
        none = np.zeros(size, dtype=bool)
        worse, better = ([none, *((sign * each > 0).any(axis=0) for each in gains)] for sign in (-1, 1))
        kinds = {"regressions": np.any(worse, axis=0), "improvements": np.any(better, axis=0), "errors": errors}
        kinds |= {"disagreements": differ | errors | kinds["regressions"] | kinds["improvements"], "all": ~none}
        # The last key sorts first: regressions on the metric itself, then any other, then errors.
        main = [each for each, m in zip(worse[1:], self.measures, strict=True) if m is study.main]
        kinds["worse"] = main[0] if main else kinds["regressions"]
        keys = [kinds[name] for name in ("disagreements", "improvements", "errors", "regressions", "worse")]
        return kinds, np.lexsort([~key for key in keys])

    @cached_property
    def _texts(self) -> list[str]:
        study, texts = self.study, [[name] for name in self.study.cases]
        for row, case in enumerate(study.case_codes.tolist()):
            parts = [_columns.OUTPUT] + [_columns.INPUT, _columns.EXPECTED] * (len(texts[case]) == 1)
            values = [self.parts.value(part, row) for part in parts] + [self.parts.cell(_columns.ERROR, row)]
            texts[case] += [as_text(leaf) for _, leaf in leaves(values) if leaf is not None] or [""]
        return ["\n".join(each).casefold() for each in texts]

    def _listing(self, query: Query) -> Listing:
        kinds, order = self._kinds(query.arms)
        scope = kinds["all"].copy()
        if query.slice:
            groups, values = self.groups(query.slice[0])
            scope &= groups == values.index(query.slice[1])
        if query.only is not None:
            scope &= np.array([name in query.only for name in self.study.cases], dtype=bool)
        if wanted := query.search.strip().casefold():
            scope &= np.array([wanted in text for text in self._texts], dtype=bool)
        return Listing(
            cases=order[(scope & kinds[query.filter])[order]],
            counts={name: int((scope & kinds[name]).sum()) for name in FILTERS},
            kinds=kinds,
        )
