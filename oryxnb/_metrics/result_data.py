"""A frame with its settings, and the values derived from them. Each is computed once, on first use."""

import re
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, BaselineError, SetupError, did_you_mean
from oryxnb._core.run_info import EvaluatorInfo, Tries
from oryxnb._core.shared_text import SharedText
from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.estimator import Layout
from oryxnb._metrics.field_measures import field_measures
from oryxnb._metrics.grid import Grid
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.selection import Selection
from oryxnb._metrics.settings import Settings
from oryxnb._stats.intervals import Floats, Mask, totals
from oryxnb._stats.sampling import Sampling

T = TypeVar("T")

# An arm name that is a bare value, optionally prefixed with the name of a combined result.
_BARE_VALUE = re.compile(r"(?P<result>\w+: )?(?P<value>-?[\d.]+(e[+-]?\d+)?|True|False|None)")

_PARTS = (column_names.INPUT, column_names.EXPECTED, column_names.OUTPUT)


class ResultData:
    """One result's rows, indexed by arm and case.

    Attributes:
        counted: The rows used in the estimates: not synthetic, held out, or past an early stop.
    """

    def __init__(self, df: pd.DataFrame, settings: Settings) -> None:
        if not isinstance(df, pd.DataFrame):
            raise ArgumentError(f"A result is built from a pandas DataFrame, not {type(df).__name__}.")
        if df.columns.has_duplicates:
            raise SetupError(f"The frame has two columns called {df.columns[df.columns.duplicated()][0]!r}.")
        self.df, self.settings, self.facts = df, settings, settings.facts
        self.arm_codes, self.arms = cells.encode_names(df, column_names.ARM, self.facts.arms)
        self.case_codes, self.cases = cells.encode_names(df, column_names.CASE)
        self._cache: dict[Callable[[ResultData], Any], Any] = {}
        self.baseline = settings.baseline
        if self.baseline is None and "baseline" in self.arms:
            self.baseline = "baseline"
        if self.baseline is not None and self.arms and self.baseline not in self.arms:
            raise BaselineError(
                f"The baseline {self.baseline!r} is not one of the arms {self.arms}."
                + did_you_mean(self.baseline, self.arms)
            )

    def once(self, compute: Callable[["ResultData"], T]) -> T:
        """Return `compute(self)`, cached for this result."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        value: T = self._cache[compute]
        return value

    def title(self, arm: str | None) -> str:
        """An arm's name for use in a sentence. A bare value is prefixed with its axis, as in "k=50"."""
        return "" if arm is None else self._titles.get(arm, arm)

    @cached_property
    def _titles(self) -> dict[str, str]:
        matches = {arm: match for arm in self.arms if (match := _BARE_VALUE.fullmatch(arm))}
        axes = [axis for axis in self.facts.axes if axis in self.df]
        if matches and len(axes) > 1:  # Arms take their names from the only axis that varies.
            axes = [axis for axis in axes if len(set(map(str, self.df[axis].tolist()))) > 1]
        if len(axes) != 1:
            return {}
        return {arm: f"{match['result'] or ''}{axes[0]}={match['value']}" for arm, match in matches.items()}

    def with_titles(self, titles: dict[str, str]) -> "ResultData":
        """Return a shallow copy in which these arms have new titles."""
        result = copy(self)
        result._titles = self._titles | titles
        return result

    @property
    def picked(self) -> bool:
        """Whether the cases were picked from a larger set, so that no difference on them can be tested."""
        return self.facts.subset is not None and not self.facts.subset.random

    @cached_property
    def n_clusters(self) -> int:
        """The number of independent units in the estimates: clusters, or else cases."""
        return int(self.layout.sampling.units(totals(self.case_codes, len(self.cases), self.counted) > 0)[0])

    @cached_property
    def case_indices(self) -> dict[str, int]:
        """The code of each case, by name."""
        return {name: code for code, name in enumerate(self.cases)}

    @cached_property
    def holdout(self) -> Mask:
        """The rows to withhold. A result of the holdout itself has none, and a bare frame is one if all are marked."""
        marked = cells.flag(self.df, column_names.HOLDOUT)
        is_holdout = (self.facts.withheld and self.facts.withheld.uses) or marked.all()
        return np.zeros_like(marked) if is_holdout else marked

    @cached_property
    def tries(self) -> Tries:
        """The tries that the history knew of, or else just this result's arms."""
        numbers = {arm: n for n, arm in enumerate((arm for arm in self.arms if arm != self.baseline), 1)}
        return self.facts.tries or Tries(count=max(len(self.arms) - 1, 0), versions=len(numbers), numbers=numbers)

    @cached_property
    def synthetic(self) -> Mask:
        return cells.flag(self.df, column_names.SYNTHETIC) & ~self.holdout

    @cached_property
    def excluded(self) -> Mask:
        """The rows that no view counts: those held out, and those of cases that were under way at an early stop."""
        late = set(self.facts.sequential.unused_cases if self.facts.sequential else ())
        is_late: Mask = np.array([name in late for name in self.cases], dtype=bool)[self.case_codes]
        return self.holdout | is_late

    @cached_property
    def counted(self) -> Mask:
        return ~(self.synthetic | self.excluded)

    @cached_property
    def errored(self) -> Mask:
        return cells.errored(self.df) & ~self.holdout

    @cached_property
    def bad_replies(self) -> Mask:
        """The rows whose call raised an exception that `count_as_wrong` names."""
        return cells.bad_replies(self.df, self.facts) & ~self.holdout

    @cached_property
    def shared_input(self) -> SharedText | None:
        """The input field whose long texts the cases share, unless `cluster=` was given."""
        if self.settings.cluster is not None or self.df.empty:
            return None
        return cells.shared_input(self.df, self.facts, self.case_codes, self.settings.shared_column)

    @cached_property
    def _clustered_by(self) -> str | SharedText | None:
        if (shared := self.shared_input) and (shared.makes_clusters or self.settings.shared_column):
            return shared
        return self.settings.cluster or None

    @property
    def cluster(self) -> str | None:
        """The name of the metadata key or input field whose cases count as clusters."""
        return by.field if isinstance(by := self._clustered_by, SharedText) else by

    @cached_property
    def layout(self) -> Layout:
        """The counted rows, by arm, case and cluster."""
        clusters = cells.clusters(self.df, self.case_codes, self._clustered_by)
        return Layout(
            arms=self.arm_codes,
            cases=self.case_codes,
            n_arms=len(self.arms),
            counted=self.counted,
            sampling=Sampling.whole(len(self.cases), clusters),
        )

    @cached_property
    def measures(self) -> list[Measure]:
        """A measure for every metric, in display order. With no metric, one for every score column."""
        return [Measure(self, metric) for metric in (*score_metrics(self.df, self.settings), *self.settings.metrics)]

    @cached_property
    def deciding(self) -> list[Measure]:
        """The measures that can fail the gate: the metrics and the guardrails, without their coverages."""
        by_label = {measure.metric.label: measure for measure in self.measures}
        return [by_label[metric.label] for metric in self.settings.deciding]

    @cached_property
    def fields(self) -> list[Measure]:
        """A measure for each field that `scorers.fields` scored."""
        return field_measures(self)

    def fields_behind(self, measures: list[Measure]) -> list[Measure]:
        """The fields that are not among these measures, if one of those is the share of fields that are right."""
        has_share = any(measure.reading.is_field_share for measure in measures)
        return [field for field in self.fields if field not in measures] if has_share else []

    @cached_property
    def deciding_fields(self) -> list[Measure]:
        """The fields that can fail the gate, as their share can."""
        return self.fields_behind(self.deciding)

    @property
    def main(self) -> Measure | None:
        return self.deciding[0] if self.settings.metric else None

    def broken_budgets(self, arm: str) -> list[Measure]:
        """The metric and the guardrails whose budgets this arm breaks."""
        return [measure for measure in self.deciding if measure.budget_state(arm) == "broken"]

    @cached_property
    def contenders(self) -> list[str]:
        """The measured arms that could be chosen, best first: they break no budget, and no race dropped them."""
        ranked = self.main.ranked if self.main else []
        return [arm for arm in ranked if not self.broken_budgets(arm) and arm not in self.facts.dropped]

    @property
    def leader(self) -> str | None:
        """The best of the contenders or, where there is none, of all the measured arms."""
        return next(iter(self.contenders or (self.main.ranked if self.main else [])), None)

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The comparisons to make: every arm with the baseline, or else the two best arms.

        Those are the two best contenders. A lone contender is compared with the best of the rest.
        """
        if self.settings.pairs:
            return list(self.settings.pairs)
        if self.baseline is not None:
            return [(arm, self.baseline) for arm in self.arms if arm != self.baseline]
        ranked = self.main.ranked if self.main else []
        chosen = sorted(ranked, key=lambda arm: arm not in self.contenders)[:2]
        chosen.sort(key=ranked.index)
        return [(chosen[0], chosen[1])] if len(chosen) == 2 else []

    @property
    def reference(self) -> str:
        """The name of the arm or result that differences are measured from."""
        return self.settings.reference or next((versus for _, versus in self.pairs), "")

    @cached_property
    def reference_arms(self) -> set[str]:
        """The arms that serve only as references for comparison, so that their failures do not block a change."""
        return set(self.arms) - {arm for arm, _ in self.pairs} if self.baseline is not None and self.pairs else set()

    def evaluators_of(self, metric: MetricSpec) -> list[EvaluatorInfo]:
        """The evaluators that fill a metric's column. A function is assumed to read all of the judges."""
        if not isinstance(metric.column, str):
            return [evaluator for evaluator in self.facts.scorers if evaluator.billed]
        return [evaluator for evaluator in self.facts.scorers if metric.column in (evaluator.name, *evaluator.columns)]

    def judge_fingerprint(self, metric: MetricSpec) -> str | None:
        """A short fingerprint of the metric's evaluators, if they have one."""
        return "".join(evaluator.fingerprint[:12] for evaluator in self.evaluators_of(metric)) or None

    def grid(self, values: Floats, rows: Mask, *, is_rate: bool) -> Grid:
        """Aggregate a value per row into arms by cases, using only `rows`."""
        return Grid.of(values, replace(self.layout, counted=rows), is_rate=is_rate)

    def per_arm(self, values: Floats | Mask) -> dict[str, float]:
        """Each arm's sum of a value per row."""
        return dict(zip(self.arms, totals(self.arm_codes, len(self.arms), values).tolist(), strict=True))

    def rows_of(self, arm: str) -> Mask:
        return np.equal(self.arm_codes, self.arms.index(arm))

    def arms_in(self, rows: Mask) -> tuple[str, ...]:
        """The arms that have one of these rows."""
        return tuple(arm for arm, count in self.per_arm(rows).items() if count)

    def cases_in(self, rows: Mask) -> tuple[str, ...]:
        """The names of the cases that have one of these rows."""
        return self.case_names_of(totals(self.case_codes, len(self.cases), rows) > 0)

    def select(self, rows: Mask, filter: str = "all") -> Selection:
        """Build a selection of these rows, with their cases and arms."""
        indices = tuple(np.flatnonzero(rows).tolist())
        return Selection(cases=self.cases_in(rows), rows=indices, arms=self.arms_in(rows), filter=filter)

    def case_names_of(self, cases: Mask) -> tuple[str, ...]:
        """The names of the cases that a mask over cases selects."""
        return tuple(self.cases[code] for code in np.flatnonzero(cases).tolist())


def _candidates(df: pd.DataFrame, settings: Settings) -> list[str]:
    """The evaluators' columns. An external frame does not identify them, so any column with no other use may be one."""
    facts = settings.facts
    if facts.scorers or any(facts.parts.values()):
        return list(dict.fromkeys(name for evaluator in facts.scorers for name in evaluator.columns if name in df))
    names = [name for name in df.columns if isinstance(name, str) and name.strip()]
    claimed = {*column_names.RESERVED, *column_names.RENAMEABLE, column_names.SYNTHETIC, column_names.HOLDOUT}
    claimed |= {*settings.slices, *(name for part in _PARTS for name in column_names.fields_of(part, names))}
    return [
        name
        for name in names
        if name not in claimed and name != settings.cluster and column_names.HUMAN_SUFFIX not in name
    ]


def score_metrics(df: pd.DataFrame, settings: Settings) -> list[MetricSpec]:
    """A metric for each score column that holds numbers or booleans, and that no guardrail or field table shows."""
    if settings.metric or settings.beside:
        return []
    in_use = {name for metric in settings.metrics for name in (metric.label, *metric.columns_named())}
    in_use.update(cells.field_columns(df, settings.facts))
    kinds = ("boolean", "integer", "floating", "mixed-integer-float")
    return [
        MetricSpec(name, name)
        for name in _candidates(df, settings)
        if name not in in_use and pd.api.types.infer_dtype(df[name]) in kinds
    ]
