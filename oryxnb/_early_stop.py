"""`stop_early=True`: reads the finished cases, in their seeded order, and says when the comparison is settled."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np

from oryxnb._analysis.settings import Settings
from oryxnb._analysis.study import Measure, Study, guardrail_decided
from oryxnb._engine.frame import to_frame
from oryxnb._engine.ledger import Ledger
from oryxnb._engine.order import shuffled_cases
from oryxnb._engine.sheet import Row
from oryxnb._engine.spec import Spec
from oryxnb._errors import ColumnError, SetupError
from oryxnb._facts import RunFacts, SequentialTest
from oryxnb._stats import sequential
from oryxnb._stats.intervals import Floats


def _finished(rows: Sequence[Row]) -> bool:
    return all(
        row.call is not None and not (row.answered and any(row.state(place) == "due" for place in range(len(row.uses))))
        for row in rows
    )


class EarlyStop:
    """The decision at each look depends only on the cases before it, so a stored run stops where it did."""

    def __init__(self, spec: Spec, settings: Settings) -> None:
        arms = tuple(target.arm.name for target in spec.targets)
        if settings.metric is None or len(arms) < 2:
            raise SetupError("stop_early=True settles a comparison, so it needs a metric and two or more arms.")
        if settings.metric.unit is not None:
            raise SetupError(f"stop_early=True needs a pass rate, and {settings.metric.label!r} is a mean. Remove one.")
        self._settings = dataclasses.replace(settings, slices=(), facts=RunFacts(arms=arms, complete=False))
        baseline = settings.baseline
        self._pairs = (
            list(combinations(arms, 2)) if baseline is None else [(a, baseline) for a in arms if a != baseline]
        )
        self._threshold = sequential.EVIDENCE * len(self._pairs)

    def _cases(self, ledger: Ledger) -> list[list[Row]]:
        rows: list[list[Row]] = [[] for _ in ledger.spec.cases]
        for row in ledger.rows:
            rows[row.case].append(row)
        return [rows[case] for case in shuffled_cases(ledger)]

    def assess(self, ledger: Ledger) -> None:
        """Set `ledger.sequential` from what is finished."""
        cases = self._cases(ledger)
        done = next((place for place, rows in enumerate(cases) if not _finished(rows)), len(cases))
        self._test(ledger, cases, done)

    def watcher(self, ledger: Ledger) -> Callable[[], bool]:
        """A function to call after each row, which is true once the run may stop."""
        cases, done, seen = self._cases(ledger), 0, 0
        looks, so_far = set(sequential.looks(len(cases))), {pair: np.empty(0) for pair in self._pairs}

        def enough() -> bool:
            nonlocal done, seen
            while done < len(cases) and _finished(cases[done]):
                done += 1
            if looks.isdisjoint(range(seen + 1, done + 1)):
                return False
            # Reading only the new cases shows whether the whole test is worth its time.
            with suppress(ColumnError):
                if measure := self._study(ledger, cases[seen:done]).main:
                    so_far.update({pair: np.append(so_far[pair], gap) for pair, gap in self._gaps(measure).items()})
            if any(sequential.e_values(gaps)[seen:].max(initial=0) >= self._threshold for gaps in so_far.values()):
                self._test(ledger, cases, done, after=seen)
            seen = done
            return ledger.stopped_early

        return enough

    def _study(self, ledger: Ledger, cases: list[list[Row]]) -> Study:
        places = {rows[0].case: place for place, rows in enumerate(cases)}
        rows = [dataclasses.replace(row, case=places[row.case]) for rows in cases for row in rows]
        sheet = dataclasses.replace(ledger.sheet, cases=[ledger.spec.cases[case] for case in places], rows=rows)
        return Study(to_frame(sheet).df, self._settings)

    def _gaps(self, measure: Measure) -> dict[tuple[str, str], Floats]:
        means = dict(zip(measure.study.arms, np.clip(measure.grid.means, 0, 1), strict=True))
        return {(a, b): measure.metric.direction * (means[a] - means[b]) for a, b in self._pairs}

    def _test(self, ledger: Ledger, cases: list[list[Row]], done: int, after: int = 0) -> None:
        untried, study = sum(row.call is None for row in ledger.rows), self._study(ledger, cases[:done])
        looks = [look for look in sequential.looks(len(cases)) if after < look <= done]
        try:
            stop = self._first_stop(study, study.main, looks) if looks and study.main else None
        except ColumnError:
            stop = None
        at, evidence = stop or (done, {})
        ledger.sequential = SequentialTest(
            stopped=stop is not None,
            cases=at,
            planned_cases=len(cases),
            calls_saved=untried if stop else 0,
            evidence=tuple((*pair, value) for pair, value in evidence.items()),
            threshold=self._threshold,
            final_alpha=sequential.FINAL_ALPHA,
        )

    def _first_stop(
        self, study: Study, measure: Measure, looks: list[int]
    ) -> tuple[int, dict[tuple[str, str], float]] | None:
        if not measure.is_rate:
            return None
        gaps = self._gaps(measure)
        values = {pair: sequential.e_values(gap) for pair, gap in gaps.items()}
        for at in looks:
            evidence = {pair: float(value[at - 1]) for pair, value in values.items()}
            settled = [pair for pair in self._pairs if evidence[pair] >= self._threshold]
            ahead = [a if np.nansum(gaps[a, b][:at]) > 0 else b for a, b in settled]
            leader = any(ahead.count(arm) == len(study.arms) - 1 for arm in ahead)
            if len(settled) == len(self._pairs) or (study.baseline is None and leader):
                so_far = study.df[study.case_codes < at]
                budgeted = [m for m in self._settings.judged if m.budget is not None or m is not self._settings.metric]
                if all(guardrail_decided(so_far, metric, tuple(study.arms)) for metric in budgeted):
                    return at, evidence
        return None
