"""The names that people give to outputs, in one append-only file beside the labels."""

from pathlib import Path

from pydantic import BaseModel

from oryxnb._labels.line_log import LineLog

FORMAT = 1
# No criterion's file has a second dot in its name.
FILE_NAME = "outputs.tags.jsonl"


class Tag(BaseModel, frozen=True):
    """A name on the output whose digest is `output`. `case` and `arm` say where it was given, for readers of a diff."""

    tag: str
    case: str
    arm: str
    annotator: str
    input: str
    output: str
    time: str = ""
    id: str = ""

    @property
    def item(self) -> tuple[str, str]:
        return self.input, self.output


class TagLog(LineLog[Tag]):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / FILE_NAME, noun="tag", newest=FORMAT, decode=Tag.model_validate)

    def add(self, *tags: Tag) -> None:
        self.append({"v": FORMAT} | dict(tag) for tag in tags)

    def undo(self, *tags: Tag, by: str) -> None:
        self.append({"v": FORMAT, "undo": tag.id, "tag": tag.tag, "case": tag.case, "annotator": by} for tag in tags)
