"""Each arm's failures, where they concentrate, and which tagged failures were fixed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from oryxnb._core.errors import ColumnError
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._metrics.slices import groups_of
from oryxnb._review.columns import metadata_columns
from oryxnb._stats.intervals import ALPHA, Mask, holm, totals
from oryxnb._stats.sampling import excess_p

TagsByRow = Mapping[int, tuple[str, ...]]

# A column with more values than this is an id or free text, and testing it would only weaken the other tests.
_MAX_VALUES = 50


def wrong_rows(data: ResultData) -> Mask | None:
    """Mark the rows with the bad outcome on the metric. Return None if there is no metric."""
    return data.main.failed if data.main else None


def scored_rows(data: ResultData, measure: Measure) -> Mask:
    return ~np.isnan(measure.reading.values) & ~data.excluded


def cases_with(data: ResultData, rows: Mask) -> Mask:
    """Mark the cases that have at least one of `rows`."""
    return totals(data.case_codes, len(data.cases), rows) > 0


def tagged_rows(data: ResultData, tags: TagsByRow) -> dict[str, Mask]:
    """Return a row mask for each tag."""
    masks = defaultdict[str, Mask](lambda: np.zeros(len(data.df), dtype=bool))
    for row, names in tags.items():
        for name in names:
            masks[name][row] = True
    return dict(masks)


def group_by_tag(data: ResultData, tags: TagsByRow, among: Mask) -> dict[str | None, Mask]:
    """Group the rows `among` by tag, in descending order of case count. Untagged rows come last, under None.

    A case is untagged in an arm only if none of these rows has a tag there, so it is never counted as both.
    """
    masks = {name: rows & among for name, rows in tagged_rows(data, tags).items() if (rows & among).any()}
    names = sorted(masks, key=lambda name: (-cases_with(data, masks[name]).sum(), name))
    outputs = data.case_codes * len(data.arms) + data.arm_codes
    untagged = among & ~np.isin(outputs, [outputs[row] for row in tags if among[row]])
    ordered: dict[str | None, Mask] = {name: masks[name] for name in names}
    return ordered | ({None: untagged} if untagged.any() else {})


@dataclass(frozen=True, kw_only=True)
class Concentration:
    """A metadata value whose cases fail more often than the rest: `wrong` out of `scored` cases."""

    key: str
    value: str
    wrong: Selection
    scored: int


def _one_per_cluster(data: ResultData, scored: Mask) -> Mask:
    """Keep one case per cluster, since cases that fail together make any value they share look significant."""
    if (clusters := data.layout.sampling.clusters) is None:
        return scored
    indices = np.flatnonzero(scored)
    firsts = np.unique(clusters[indices], return_index=True)[1]
    return np.isin(np.arange(len(scored)), indices[firsts])


def concentrations(data: ResultData, measure: Measure, arm: str) -> list[Concentration]:
    """Test each metadata value against the other cases, with Holm's adjustment for the number of tests."""
    failed_rows = measure.failed & data.rows_of(arm)
    scored = cases_with(data, scored_rows(data, measure) & data.rows_of(arm))
    wrong, tested = cases_with(data, failed_rows), _one_per_cluster(data, scored)
    failures, total = int((wrong & tested).sum()), int(tested.sum())
    if not 0 < failures < total:
        return []
    candidates, p_values = [], []
    for key in dict.fromkeys([*data.settings.slices, *metadata_columns(data)]):
        try:
            groups, values = groups_of(data, key)
        except ColumnError:  # The verdict already reports a misspelt slice.
            continue
        for code, value in enumerate(values if 1 < len(values) <= _MAX_VALUES else ()):
            members = groups == code
            candidates.append((key, value, members))
            size, failed = int((members & tested).sum()), int((members & tested & wrong).sum())
            p_values.append(excess_p(failed, size, failures, total))
    significant = []
    for index in np.argsort(p_values, kind="stable")[: int((holm(np.array(p_values)) < ALPHA).sum())]:
        key, value, members = candidates[index]
        cases = data.select(failed_rows & members[data.case_codes], "failures")
        significant.append(Concentration(key=key, value=value, wrong=cases, scored=int((members & scored).sum())))
    return significant


@dataclass(frozen=True, kw_only=True)
class TagOutcome:
    """What happened to the cases whose wrong output had this tag, or no tag."""

    tag: str | None
    were_wrong: Selection
    fixed: Selection
    still_wrong: Selection
    unmeasured: Selection


@dataclass(frozen=True, kw_only=True)
class Fixes:
    """How `arm` does on the tagged failures of `versus`. `broken` cases were right in `versus` and are now wrong."""

    arm: str
    versus: str
    tag_outcomes: list[TagOutcome]
    broken: Selection


def _fixes(data: ResultData, tags: TagsByRow, measure: Measure, arm: str, versus: str) -> Fixes:
    before, after = data.rows_of(versus), data.rows_of(arm)
    wrong, scored = measure.failed, scored_rows(data, measure)

    def select(cases: Mask, rows: Mask) -> Selection:
        return replace(data.select(cases[data.case_codes] & rows), arms=(arm,), baseline=versus)

    failing = cases_with(data, wrong & after)
    # A repeat that crashed might have been wrong, so only a case that was measured throughout is fixed.
    passing = cases_with(data, scored & after) & ~failing & ~cases_with(data, after & ~scored)
    outcomes = []
    for tag, rows in group_by_tag(data, tags, wrong & before).items():
        cases, relevant = cases_with(data, rows), rows | (after & (wrong | ~scored))
        outcomes.append(
            TagOutcome(
                tag=tag,
                were_wrong=select(cases, relevant),
                fixed=select(cases & passing, relevant),
                still_wrong=select(cases & failing, rows | (after & wrong)),
                unmeasured=select(cases & ~passing & ~failing, relevant),
            )
        )
    was_right = cases_with(data, scored & before) & ~cases_with(data, wrong & before)
    return Fixes(arm=arm, versus=versus, tag_outcomes=outcomes, broken=select(was_right, after & wrong))


def compute_fixes(data: ResultData, tags: TagsByRow) -> list[Fixes]:
    """Return the fixes of each arm whose baseline, or earlier version, has tagged failures."""
    if data.main is None or not tags or data.baseline is None:
        return []
    pairs = [_fixes(data, tags, data.main, arm, versus) for arm, versus in data.pairs]
    return [pair for pair in pairs if any(outcome.tag is not None for outcome in pair.tag_outcomes)]
