"""People's labels: one append-only JSON Lines file for each criterion. docs/judges.md lists the fields."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, model_validator

from oryxnb._core.redaction import redact
from oryxnb._core.run_info import Choice
from oryxnb._labels.line_log import Entries, LineLog
from oryxnb._store import keys

FORMAT = 2
Source = Literal["queue", "import", "chosen", "sheet", "settled"]
RANDOM: tuple[Source, ...] = ("queue", "import", "sheet")
# The random samples that follow the queue's order, and so are samples of every arm.
IN_QUEUE: tuple[Source, ...] = ("queue", "sheet")

# The digests of an input, and of one output or two.
Item = tuple[str, ...]

_ANSWERS = ("passed", "grade", "choice")


class Label(BaseModel, frozen=True, allow_inf_nan=False):
    """One answer about the output whose digest is `output`: `passed`, a `grade` or a `choice`. A skip has none.

    Attributes:
        scale: The lowest and highest grade that could be given.
        second: For a pair, the digest of the output shown second, and `versus` its arm.
        source: One of `RANDOM`; "chosen" by a person, outside the sample; or "settled", to end a disagreement.
        judge: The fingerprint of the judge at the time, and `judged` its answer.
    """

    passed: bool | None = None
    grade: int | None = None
    scale: tuple[int, int] | None = None
    choice: Choice | None = None
    case: str
    arm: str
    versus: str | None = None
    note: str = ""
    annotator: str
    time: str = ""
    source: Source
    input: str
    output: str
    second: str | None = None
    judge: str | None = None
    judged: bool | float | None = None
    id: str = ""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not self.model_fields_set & set(_ANSWERS):
            raise ValueError("The line has no answer, and is no skip.")
        if self.grade is not None and not (self.scale and self.scale[0] <= self.grade <= self.scale[1]):
            raise ValueError("The grade is not on its scale.")
        return self

    @property
    def item(self) -> Item:
        return (self.input, self.output) if self.second is None else (self.input, self.output, self.second)

    @property
    def skipped(self) -> bool:
        return all(getattr(self, name) is None for name in _ANSWERS)

    @property
    def version(self) -> int:
        """The lowest that can hold this line, so that a file of passes and failures opens in any release."""
        graded_or_paired = self.grade is not None or self.second is not None
        return 2 if graded_or_paired or self.source in ("sheet", "settled") or isinstance(self.judged, float) else 1


Labels = Entries[Label]


class LabelLog(LineLog[Label]):
    def __init__(self, folder: Path, criterion: str) -> None:
        safe = re.sub(r"[^a-z0-9_-]+", "-", criterion.lower())[:80]
        # Two criteria must not share a file, even where the file system ignores case.
        name = safe if safe == criterion else f"{safe}-{keys.digest(criterion)[:6]}"
        super().__init__(folder / f"{name}.jsonl", noun="label", newest=FORMAT, decode=Label.model_validate)

    def add(self, *labels: Label) -> None:
        self.append(map(_line, labels))

    def undo(self, label: Label) -> None:
        self.append([{"v": 1, "undo": label.id, "case": label.case, "annotator": label.annotator}])


def _line(label: Label) -> dict[str, Any]:
    fields = {name: value for name, value in label if value is not None} | {"note": redact(label.note)}
    return {"v": label.version} | ({"passed": None} if label.skipped else {}) | fields
