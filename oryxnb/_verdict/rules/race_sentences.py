"""The sentence for a race."""

from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import listed
from oryxnb._verdict.rules.dropped_arms import DroppedArms
from oryxnb._verdict.sentences import sentence


@sentence.register
def _(found: DroppedArms, data: ResultData) -> str:
    each = listed([f"{data.title(arm)} after {count(cases, 'case')}" for arm, cases in found.dropped.items()], most=12)
    return (
        f"The race dropped {len(found.dropped)} of {count(len(data.arms), 'arm')}, shown to be worse than another: "
        f"{each}. A dropped arm's figures are from its own cases alone, and tend to run low."
    )
