"""Rules on earlier tries at these cases, and on the holdout that can confirm a gain."""

from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._ui.numbers import count, ordinal
from oryxnb._verdict.contests import main_contest
from oryxnb._verdict.findings import Finding

HOW_TO_WITHHOLD = (
    "To get one, add new cases, and mark them in a holdout column or withhold a share with"
    " load_cases(..., holdout=0.3). Cases already tuned on cannot serve."
)


def which_try(data: ResultData, arm: str) -> str:
    """Place an arm among the tries, as in "it is the 30th version tried on these cases"."""
    tries = data.tries
    if (number := tries.numbers.get(arm)) is None:
        return f"it follows {count(tries.versions, 'version')} tried on these cases"
    if number == tries.versions:
        return f"it is the {ordinal(number)} version tried on these cases"
    return f"it is the {ordinal(number)} of {tries.versions:,} versions tried on these cases"


def how_to_confirm(data: ResultData, arm: str) -> str:
    """Return the sentence that follows a lead that may be luck, or "" if the holdout has been run for it."""
    holdout = data.facts.withheld
    if holdout and not holdout.uses and any(gain.arm == arm for gain in holdout.gains):
        return ""
    return "Confirm it on the holdout." if holdout and holdout.can_confirm else "Only fresh cases can confirm it."


@dataclass(frozen=True, kw_only=True)
class ManyTries(Finding):
    """Earlier versions ran on these cases, so the p-value of a gain is multiplied by `tries`."""

    tries: int

    def sentence(self, data: ResultData) -> str:
        holdout, contest = data.facts.withheld, main_contest(data)
        text = f"The best of {data.tries.versions:,} versions tried on these cases tends to look better than it is"
        text += ", and the test of a gain allows for that." if contest and contest.comparisons else "."
        if data.facts.stop == "early":
            text += " The early stop did not allow for them: without stop_early=, the other cases add evidence."
        if holdout and holdout.uses:
            return f"{text} A holdout wears out with use, so add new cases to it."
        if holdout and holdout.can_confirm and holdout.lone_arm:
            return (
                f"{text} To measure a gain afresh, add the earlier version as a baseline= arm, and use run_holdout()."
            )
        if holdout and holdout.can_confirm:
            return text if holdout.gains else f"{text} sweep.run_holdout(), or --holdout, measures it afresh."
        return f"{text} A holdout would measure it afresh. {HOW_TO_WITHHOLD}"


def many_tries(data: ResultData) -> Iterator[Finding]:
    if (contest := main_contest(data)) and not data.picked and data.tries.factor > 1:
        may_be_luck = any(comparison.may_be_luck for comparison in contest.comparisons)
        yield ManyTries(level="warning" if may_be_luck else "note", tries=data.tries.count)


@dataclass(frozen=True, kw_only=True)
class HeldOut(Finding):
    """`withheld` cases ran in no arm, and `tuned` of them cannot serve. `cases` names only those that are marked."""

    withheld: int
    tuned: int

    @property
    def selection(self) -> Selection:
        return Selection()  # Holdout cases are withheld from the viewer too.

    def sentence(self, data: ResultData) -> str:
        text = f"{count(self.withheld, 'holdout case')} withheld from every arm."
        if not self.tuned:
            return text
        return f"{text} Ordinary runs have had the inputs of {self.tuned:,} of them, which therefore cannot serve."


@dataclass(frozen=True, kw_only=True)
class TunedOn(Finding):
    """Held-out cases that have been in ordinary runs. They block a win, unless they were left out of this run."""

    tuned: int

    def sentence(self, data: ResultData) -> str:
        cases = count(self.tuned, "holdout case")
        if self.blocks:
            return f"Ordinary runs have had the inputs of {cases}, so this is no fresh test."
        return f"{cases} left out, since ordinary runs have had the same inputs."

    def obstacle(self, data: ResultData) -> str:
        return "some of these cases have been tuned on"


def holdout_cases(data: ResultData) -> Iterator[Finding]:
    holdout, marked = data.facts.withheld, (*data.facts.holdout, *data.cases_in(data.holdout))
    if holdout and holdout.uses:
        if holdout.left_out:
            yield TunedOn(level="count", tuned=holdout.left_out)
        if holdout.tuned:
            yield TunedOn(level="serious", blocks=True, tuned=holdout.tuned)
    elif holdout:
        yield HeldOut(level="count", cases=marked, withheld=holdout.cases, tuned=holdout.tuned)
    elif marked:
        yield HeldOut(level="count", cases=marked, withheld=len(marked), tuned=0)
