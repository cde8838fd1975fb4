"""What a verdict says of a race."""

from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._metrics.result_data import ResultData
from oryxnb._verdict.findings import Finding


@dataclass(frozen=True, kw_only=True)
class DroppedArms(Finding):
    """The cases that each dropped arm had run, fewest first."""

    dropped: dict[str, int]


def dropped_arms(data: ResultData) -> Iterator[Finding]:
    if dropped := dict(sorted(data.facts.dropped.items(), key=lambda each: each[1])):
        yield DroppedArms(level="count", arms=tuple(dropped), dropped=dropped)
