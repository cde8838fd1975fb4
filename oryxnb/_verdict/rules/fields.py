"""The rule on a field that scores nothing only because the cases and the outputs spell it differently."""

from collections.abc import Iterator
from dataclasses import dataclass

from oryxnb._core.column_names import REASON_SUFFIX
from oryxnb._metrics.result_data import ResultData
from oryxnb._verdict.findings import Finding, GateEffect
from oryxnb.scorers._fields import SIMILAR_NAME

# On fewer cases, the model may be the one that misspelt it.
_MIN_CASES = 3


@dataclass(frozen=True, kw_only=True)
class MisspeltField(Finding):
    """A field that is right in no output, and that most of them have under the `similar` name."""

    similar: str

    def sentence(self, data: ResultData) -> str:
        return (
            f"{self.metric} is never right, and the outputs have {self.similar} instead."
            " Give the field one name in the cases and the outputs. Scoring them again is free."
        )

    def obstacle(self, data: ResultData) -> str:
        return f"{self.metric} looks like a misspelling of {self.similar}"

    def gate_effect(self, data: ResultData) -> GateEffect:
        return "no pass" if self.blocks else None


def misspelt_fields(data: ResultData) -> Iterator[Finding]:
    for field in data.fields:
        column = str(field.metric.column)
        if column + REASON_SUFFIX not in data.df or data.df[column].any():
            continue
        reasons = [str(reason) for reason in data.df[column + REASON_SUFFIX].dropna()]
        similar = [reason.rpartition(SIMILAR_NAME)[2].removesuffix(".") for reason in reasons if SIMILAR_NAME in reason]
        if 2 * len(similar) > len(reasons) and len(cases := data.cases_in(field.failed)) >= _MIN_CASES:
            blocks = field in data.deciding or field in data.deciding_fields
            yield MisspeltField(level="serious", blocks=blocks, metric=field.name, cases=cases, similar=similar[0])
