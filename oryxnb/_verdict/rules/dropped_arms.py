"""What a verdict says of a race."""

from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import listed
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.sentences import sentence


@dataclass(frozen=True, kw_only=True)
class DroppedArms(Finding):
    """The cases that each dropped arm had run, fewest first."""

    dropped: dict[str, int]


def dropped_arms(data: ResultData) -> Iterator[Finding]:
    if dropped := dict(sorted(data.facts.dropped.items(), key=lambda each: each[1])):
        yield DroppedArms(level="count", arms=tuple(dropped), dropped=dropped)


@sentence.register
def _(found: DroppedArms, data: ResultData) -> str:
    each = listed([f"{data.title(arm)} after {count(cases, 'case')}" for arm, cases in found.dropped.items()], most=12)
    return (
        f"The race dropped {len(found.dropped)} of {count(len(data.arms), 'arm')}, shown to be worse than another: "
        f"{each}. A dropped arm's figures are from its own cases alone, and tend to run low."
    )
