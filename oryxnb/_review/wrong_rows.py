"""What each arm got wrong, where that concentrates, and what became of each tag's failures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from oryxnb._core.errors import ColumnError
from oryxnb._metrics import cells
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._metrics.slices import groups_of
from oryxnb._review.columns import metadata_columns
from oryxnb._stats.intervals import ALPHA, Mask, holm, totals
from oryxnb._stats.sampling import excess_p

TagsByRow = Mapping[int, tuple[str, ...]]

# A column with more values than this is an id or free text, and testing it would only cost the others their power.
_MOST_VALUES = 50


def wrong_rows(data: ResultData) -> Mask | None:
    """The rows with the bad outcome on the metric, if there is a metric."""
    return data.main.failed if data.main else None


def cases_with(data: ResultData, rows: Mask) -> Mask:
    """For each case, whether it has one of these rows."""
    return totals(data.case_codes, len(data.cases), rows) > 0


def tagged_rows(data: ResultData, tags: TagsByRow) -> dict[str, Mask]:
    """The rows that have each tag."""
    found: dict[str, Mask] = {}
    for row, names in tags.items():
        for name in names:
            if name not in found:
                found[name] = np.zeros(len(data.df), dtype=bool)
            found[name][row] = True
    return found


def by_tag(data: ResultData, tags: TagsByRow, among: Mask) -> dict[str | None, Mask]:
    """These rows by tag, the tag of the most cases first. Last, under None, come the untagged.

    A case is untagged in an arm only if none of these rows has a tag there, so it is never counted as both.
    """
    found = {name: rows & among for name, rows in tagged_rows(data, tags).items() if (rows & among).any()}
    names = sorted(found, key=lambda name: (-cases_with(data, found[name]).sum(), name))
    outputs = data.case_codes * len(data.arms) + data.arm_codes
    untagged = among & ~np.isin(outputs, [outputs[row] for row in tags if among[row]])
    ordered: dict[str | None, Mask] = {name: found[name] for name in names}
    return ordered | ({None: untagged} if untagged.any() else {})


@dataclass(frozen=True, kw_only=True)
class Concentration:
    """A value whose cases fail more often than the rest: `wrong` of its `scored` cases."""

    key: str
    value: str
    wrong: Selection
    scored: int


@dataclass(frozen=True, kw_only=True)
class ArmFailures:
    """One arm's failures. A case is wrong if any of its repeats is.

    Attributes:
        scored: The cases that have a value on the metric.
        synthetic: How many of the wrong cases are synthetic, and so outside the verdict's figures.
        crashed: The cases on which a call or an evaluator raised. They are not wrong answers.
    """

    arm: str
    wrong: Selection
    scored: int
    synthetic: int
    repeated: bool
    crashed: Selection
    concentrations: list[Concentration]


def _independent(data: ResultData, scored: Mask) -> Mask:
    """One case of each cluster, since cases that fail together would make any value that they share look guilty."""
    if (clusters := data.layout.sampling.clusters) is None:
        return scored
    places = np.flatnonzero(scored)
    firsts = np.unique(clusters[places], return_index=True)[1]
    return np.isin(np.arange(len(scored)), places[firsts])


def _concentrations(data: ResultData, failed_rows: Mask, scored: Mask) -> list[Concentration]:
    """Every metadata value is tested against the rest, and Holm's adjustment allows for their number."""
    wrong, tested = cases_with(data, failed_rows), _independent(data, scored)
    failures, total = int((wrong & tested).sum()), int(tested.sum())
    if not 0 < failures < total:
        return []
    candidates, chances = [], []
    for key in dict.fromkeys([*data.settings.slices, *metadata_columns(data)]):
        try:
            groups, values = groups_of(data, key)
        except ColumnError:  # The verdict names a misspelt slice.
            continue
        for code, value in enumerate(values if 1 < len(values) <= _MOST_VALUES else ()):
            members = groups == code
            candidates.append((key, value, members))
            size, failed = int((members & tested).sum()), int((members & tested & wrong).sum())
            chances.append(excess_p(failed, size, failures, total))
    found = []
    for place in np.argsort(chances, kind="stable")[: int((holm(np.array(chances)) < ALPHA).sum())]:
        key, value, members = candidates[place]
        cases = data.select(failed_rows & members[data.case_codes], "failures")
        found.append(Concentration(key=key, value=value, wrong=cases, scored=int((members & scored).sum())))
    return found


def _scored_rows(data: ResultData, wrong: Mask) -> Mask:
    return ~np.isnan(data.main.reading.values) & ~data.set_aside if data.main else wrong


def arm_failures(data: ResultData, wrong: Mask, arm: str) -> ArmFailures:
    """What `arm` got wrong, given the result's `wrong_rows`."""
    own = data.rows_of(arm)
    scored = cases_with(data, _scored_rows(data, wrong) & own)
    return ArmFailures(
        arm=arm,
        wrong=data.select(wrong & own, "failures"),
        scored=int(scored.sum()),
        synthetic=int(cases_with(data, wrong & own & data.synthetic).sum()),
        repeated=bool(own.sum() > cases_with(data, own).sum()),
        crashed=data.select(own & (data.errored | cells.crashed(data.df))),
        concentrations=_concentrations(data, wrong & own, scored),
    )


@dataclass(frozen=True, kw_only=True)
class TagFate:
    """What became of the cases that had one tag, or none, on a wrong output."""

    tag: str | None
    were_wrong: Selection
    fixed: Selection
    still_wrong: Selection
    unmeasured: Selection


@dataclass(frozen=True, kw_only=True)
class Fixes:
    """The tagged failures of `versus` as they stand in `arm`. `broken` were right in `versus`, and are wrong."""

    arm: str
    versus: str
    fates: list[TagFate]
    broken: Selection


def _fixes(data: ResultData, tags: TagsByRow, wrong: Mask, arm: str, versus: str) -> Fixes:
    before, after, scored = data.rows_of(versus), data.rows_of(arm), _scored_rows(data, wrong)

    def pick(cases: Mask, rows: Mask) -> Selection:
        return replace(data.select(cases[data.case_codes] & rows), arms=(arm,), baseline=versus)

    failing = cases_with(data, wrong & after)
    # A repeat that crashed might have been wrong, so only a case that was measured throughout is fixed.
    passing = cases_with(data, scored & after) & ~failing & ~cases_with(data, after & ~scored)
    fates = []
    for tag, rows in by_tag(data, tags, wrong & before).items():
        cases, shown = cases_with(data, rows), rows | (after & (wrong | ~scored))
        fates.append(
            TagFate(
                tag=tag,
                were_wrong=pick(cases, shown),
                fixed=pick(cases & passing, shown),
                still_wrong=pick(cases & failing, rows | (after & wrong)),
                unmeasured=pick(cases & ~passing & ~failing, shown),
            )
        )
    was_right = cases_with(data, scored & before) & ~cases_with(data, wrong & before)
    return Fixes(arm=arm, versus=versus, fates=fates, broken=pick(was_right, after & wrong))


def fixes(data: ResultData, tags: TagsByRow) -> list[Fixes]:
    """For each arm whose baseline, or earlier self, has tagged failures."""
    wrong = wrong_rows(data)
    if wrong is None or not tags or data.baseline is None:
        return []
    found = [_fixes(data, tags, wrong, arm, versus) for arm, versus in data.pairs]
    return [each for each in found if any(fate.tag is not None for fate in each.fates)]
