"""Human labels: one append-only JSON Lines file for each criterion. docs/formats.md lists the fields."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, model_validator

from oryxnb._core.redaction import redact
from oryxnb._core.run_info import Choice
from oryxnb._labels.line_log import LineLog
from oryxnb._store import keys

FORMAT = 2
Source = Literal["queue", "import", "chosen", "sheet", "settled"]
RANDOM_SOURCES: tuple[Source, ...] = ("queue", "import", "sheet")
# The random sources that follow the queue's order, and so sample every arm.
QUEUE_SOURCES: tuple[Source, ...] = ("queue", "sheet")

# What a label is attached to: the digest of an input, then the digests of one or two outputs.
Item = tuple[str, ...]

_ANSWER_FIELDS = ("passed", "grade", "choice")


class Label(BaseModel, frozen=True, allow_inf_nan=False):
    """One answer about the output whose digest is `output`: `passed`, a `grade` or a `choice`. A skip has none.

    Attributes:
        scale: The lowest and highest possible grade.
        versus: For a pair, the arm of the output shown second.
        second: For a pair, the digest of the output shown second.
        source: One of `RANDOM_SOURCES`; "chosen" if a person picked the output outside the random sample; or
            "settled" if the label resolves a disagreement.
        judge: The fingerprint of the judge when the label was given.
        judged: That judge's answer.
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
    def _check_answer(self) -> Self:
        if not self.model_fields_set & set(_ANSWER_FIELDS):
            raise ValueError("The line is neither an answer nor a skip.")
        if self.grade is not None and not (self.scale and self.scale[0] <= self.grade <= self.scale[1]):
            raise ValueError("The grade is not on its scale.")
        return self

    @property
    def item(self) -> Item:
        return (self.input, self.output) if self.second is None else (self.input, self.output, self.second)

    @property
    def skipped(self) -> bool:
        return all(getattr(self, name) is None for name in _ANSWER_FIELDS)

    @property
    def version(self) -> int:
        """The lowest format version that can express this label, so that pass/fail files open in any release."""
        graded_or_paired = self.grade is not None or self.second is not None
        if graded_or_paired or self.source in ("sheet", "settled") or isinstance(self.judged, float):
            return 2
        return 1


class LabelLog(LineLog[Label]):
    def __init__(self, folder: Path, criterion: str) -> None:
        safe = re.sub(r"[^a-z0-9_-]+", "-", criterion.lower())[:80]
        # Two criteria must not share a file, even where the file system ignores case.
        name = safe if safe == criterion else f"{safe}-{keys.digest(criterion)[:6]}"
        super().__init__(folder / f"{name}.jsonl", noun="label", max_version=FORMAT, decode=Label.model_validate)

    def add(self, *labels: Label) -> None:
        self.append(map(_to_line, labels))

    def undo(self, label: Label) -> None:
        self.append([{"v": 1, "undo": label.id, "case": label.case, "annotator": label.annotator}])


def _to_line(label: Label) -> dict[str, Any]:
    line: dict[str, Any] = {"v": label.version}
    if label.skipped:
        line["passed"] = None
    line |= {name: value for name, value in label if value is not None}
    line["note"] = redact(label.note)
    return line
