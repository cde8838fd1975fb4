"""The pairs of outputs that annotators can choose between, with or without a judge."""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from oryxnb._core import column_names
from oryxnb._core.run_info import EvaluatorInfo, PairJudgement
from oryxnb._labels.items import LabelItems
from oryxnb._labels.label_file import Item
from oryxnb._metrics.judgements import score_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import canonical
from oryxnb._store import keys

# The name of a preference that has no judge. It is also the default name of `prefer`.
HUMAN_PREFERENCE = "preferred"


class OutputPair(NamedTuple):
    """Two arms' outputs for one case.

    Attributes:
        rows: The row of `arm`, then the row of `versus`.
        equal: Whether the two outputs are equal.
        judgement: None if the preference has no judge.
    """

    arm: str
    versus: str
    case: int
    rep: int
    rows: tuple[int, int]
    equal: bool
    judgement: PairJudgement | None

    @property
    def score(self) -> float | None:
        """The judge's score, which is 1 if `arm` wins."""
        return None if self.judgement is None else score_of(self.judgement)


def preference_names(data: ResultData) -> list[str]:
    if data.facts.preferences:
        return [judge.name for judge in data.facts.preferences]
    return [HUMAN_PREFERENCE] if len(data.arms) > 1 else []


class OutputPairs:
    """The usable pairs of one preference: both outputs exist, and the judge, if there is one, has answered."""

    def __init__(self, data: ResultData, items: LabelItems, name: str) -> None:
        self.data, self.name, self._items = data, name, items
        self.judge: EvaluatorInfo | None = next((judge for judge in data.facts.preferences if judge.name == name), None)

    @cached_property
    def _rows(self) -> dict[tuple[str, str, int], int]:
        """The row of each answered call, keyed and ordered by case, arm and repeat."""
        data, row_values = self.data, self._items.row_values
        reps = data.df.get(column_names.REP, row_values.repeat).tolist()
        answered = data.counted & ~data.errored & ~data.bad_replies
        return {
            (data.cases[data.case_codes[row]], data.arms[data.arm_codes[row]], reps[row]): row
            for row in row_values.order[answered[row_values.order]].tolist()
        }

    @cached_property
    def all(self) -> list[OutputPair]:
        pairs = self._pairs_from_judgements() if self.judge else self._pairs_from_rows()
        return sorted(pairs, key=lambda pair: pair.rep)

    def _pairs_from_judgements(self) -> list[OutputPair]:
        pairs = []
        for judgement in self.data.facts.pairs:
            if judgement.name != self.name or score_of(judgement) is None:
                continue
            arm, versus, rep = judgement.arm, judgement.versus, judgement.rep
            arm_row = self._rows.get((judgement.case_name, arm, rep))
            versus_row = self._rows.get((judgement.case_name, versus, rep))
            if arm_row is not None and versus_row is not None:
                case = int(self.data.case_codes[arm_row])
                pairs.append(OutputPair(arm, versus, case, rep, (arm_row, versus_row), judgement.equal, judgement))
        return pairs

    def _pairs_from_rows(self) -> list[OutputPair]:
        data, row_values = self.data, self._items.row_values
        compared = list(combinations(data.arms, 2)) if data.baseline is None else data.pairs
        outputs = {row: canonical(row_values.value(column_names.OUTPUT, row)) for row in self._rows.values()}
        pairs = []
        for arm, versus in compared:
            for (case_name, row_arm, rep), arm_row in self._rows.items():
                if row_arm == arm and (versus_row := self._rows.get((case_name, versus, rep))) is not None:
                    case = int(data.case_codes[arm_row])
                    equal = outputs[arm_row] == outputs[versus_row]
                    pairs.append(OutputPair(arm, versus, case, rep, (arm_row, versus_row), equal, None))
        return pairs

    @cached_property
    def sampled(self) -> list[OutputPair]:
        """The earliest repeat of each case for each pair of arms, except equal outputs, which are a known tie."""
        earliest: dict[tuple[str, str, int], OutputPair] = {}
        for pair in self.all:
            earliest.setdefault((pair.arm, pair.versus, pair.case), pair)
        return [pair for pair in earliest.values() if not pair.equal]

    def human_scores(self) -> list[tuple[OutputPair, float]]:
        """Return the pairs that have a human label in the result, each with the human score for its `arm`."""
        scores = {
            (label.arm, label.versus, label.case_name, label.rep): label.score
            for label in self.data.facts.pair_labels
            if label.name == self.name
        }
        return [
            (pair, score)
            for pair in self.all
            if (score := scores.get((pair.arm, pair.versus, self.data.cases[pair.case], pair.rep))) is not None
        ]

    def display_order(self, pair: OutputPair) -> tuple[Item, bool]:
        """Return a pair's item, and whether the output of `arm` is shown first.

        The order depends only on the content, so it is random, reveals nothing about the arms, and is the same for
        any two arms with these outputs. It is part of the label format.
        """
        (inputs, arm_output), (_, versus_output) = map(self._items.item_at, pair.rows)
        outputs = sorted((arm_output, versus_output))
        if int(keys.digest(inputs, *outputs)[-1], 16) % 2:
            outputs.reverse()
        return (inputs, *outputs), outputs[0] == arm_output
