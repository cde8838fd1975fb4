"""The pairs of outputs between which people can choose, with or without a judge."""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from oryxnb._core import column_names
from oryxnb._core.run_info import PairJudgement, ScorerInfo
from oryxnb._labels.label_file import Item
from oryxnb._labels.queue import LabelQueue
from oryxnb._metrics.judgements import score_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import canonical
from oryxnb._store import keys

# What a preference is called where people alone give it. It is also the default name of `prefer`.
BY_PEOPLE = "preferred"


class OutputPair(NamedTuple):
    """Two arms' outputs for one case. `rows` are those of `arm` and `versus`, and `judgement` is None with no judge."""

    arm: str
    versus: str
    case: int
    rep: int
    rows: tuple[int, int]
    equal: bool
    judgement: PairJudgement | None

    @property
    def score(self) -> float | None:
        """The judge's, which is 1 where `arm` wins."""
        return None if self.judgement is None else score_of(self.judgement)


def preference_names(data: ResultData) -> list[str]:
    judged = [judge.name for judge in data.facts.preferences]
    return judged or ([BY_PEOPLE] if len(data.arms) > 1 else [])


class OutputPairs:
    """The pairs of one preference that count: both outputs are there and, if it has a judge, it has answered."""

    def __init__(self, data: ResultData, items: LabelQueue, name: str) -> None:
        self.data, self.name, self._items = data, name, items
        self.judge: ScorerInfo | None = next((each for each in data.facts.preferences if each.name == name), None)

    @cached_property
    def _rows(self) -> dict[tuple[str, str, int], int]:
        """The row of each answered call, by case, arm and repeat, in that order."""
        data, parts = self.data, self._items.parts
        reps = data.df.get(column_names.REP, parts.repeat).tolist()
        answered = data.counted & ~data.errored & ~data.bad_replies
        return {
            (data.cases[data.case_codes[row]], data.arms[data.arm_codes[row]], reps[row]): row
            for row in parts.order[answered[parts.order]].tolist()
        }

    @cached_property
    def every(self) -> list[OutputPair]:
        return sorted(self._judged() if self.judge else self._unjudged(), key=lambda pair: pair.rep)

    def _judged(self) -> list[OutputPair]:
        found = []
        for each in self.data.facts.pairs:
            one, other = (self._rows.get((each.case_name, arm, each.rep)) for arm in (each.arm, each.versus))
            if each.name == self.name and one is not None and other is not None and score_of(each) is not None:
                case = int(self.data.case_codes[one])
                found.append(OutputPair(each.arm, each.versus, case, each.rep, (one, other), each.equal, each))
        return found

    def _unjudged(self) -> list[OutputPair]:
        data, parts, found = self.data, self._items.parts, []
        compared = list(combinations(data.arms, 2)) if data.baseline is None else data.pairs
        outputs = {row: canonical(parts.value(column_names.OUTPUT, row)) for row in self._rows.values()}
        for arm, versus in compared:
            for (case, own, rep), one in self._rows.items():
                if own == arm and (other := self._rows.get((case, versus, rep))) is not None:
                    equal = outputs[one] == outputs[other]
                    found.append(OutputPair(arm, versus, int(data.case_codes[one]), rep, (one, other), equal, None))
        return found

    @cached_property
    def sampled(self) -> list[OutputPair]:
        """The earliest repeat of each case for each two arms, unless its outputs are equal: that is a known tie."""
        firsts: dict[tuple[str, str, int], OutputPair] = {}
        for pair in self.every:
            firsts.setdefault((pair.arm, pair.versus, pair.case), pair)
        return [pair for pair in firsts.values() if not pair.equal]

    def labelled(self) -> list[tuple[OutputPair, float]]:
        """The pairs on which the result carries people's answer, each with their score for its `arm`."""
        labels = (label for label in self.data.facts.pair_labels if label.name == self.name)
        given = {(x.arm, x.versus, x.case_name, x.rep): x.score for x in labels}
        scored = ((x, given.get((x.arm, x.versus, self.data.cases[x.case], x.rep))) for x in self.every)
        return [(pair, score) for pair, score in scored if score is not None]

    def shown(self, pair: OutputPair) -> tuple[Item, bool]:
        """A pair's item, and whether `arm` comes first in it.

        The texts alone decide the order, so it is random, tells nothing of the arms, and is the same for any two arms
        that give them. It is part of the label format.
        """
        (inputs, own), (_, other) = map(self._items.of, pair.rows)
        outputs = sorted((own, other))
        if int(keys.digest(inputs, *outputs)[-1], 16) % 2:
            outputs.reverse()
        return (inputs, *outputs), outputs[0] == own
