"""Tags: the names that people give to outputs, kept in one append-only file and joined to a result's rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError
from oryxnb._core.redaction import redact
from oryxnb._labels.annotators import viewing, whoami
from oryxnb._labels.label_file import Item
from oryxnb._labels.line_log import LineLog
from oryxnb._labels.queue import LabelQueue
from oryxnb._metrics.result_data import ResultData
from oryxnb._store import keys

FORMAT = 1
# No criterion's file has a second dot in its name.
FILE_NAME = "outputs.tags.jsonl"

LONGEST_TAG = 60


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


@dataclass(frozen=True, kw_only=True)
class Tags:
    """The tag file as it bears on one result.

    Attributes:
        by_row: The tags of each row that has any, in the order given.
        names: Every tag in the file, to offer: those on this result's rows first, and the most used first.
        unreadable: The numbers of the lines that could not be read.
    """

    by_row: dict[int, tuple[str, ...]]
    names: tuple[str, ...]
    unreadable: tuple[int, ...]


class TagBook:
    """A tag belongs to an input and an output, so it shows on every row, of any arm or run, that has both."""

    def __init__(self, data: ResultData, items: LabelQueue, folder: Path) -> None:
        self._data, self._items, self._log = data, items, TagLog(folder)
        self.path = self._log.path
        self._known: tuple[object, Tags] | None = None

    @property
    def now(self) -> Tags:
        """The same object for as long as the file is unchanged."""
        stamp = self._log.stamp()
        if self._known is None or self._known[0] != stamp:
            self._known = stamp, self._joined()
        return self._known[1]

    @property
    def _annotator(self) -> str:
        return whoami(viewing(self.path.parent))

    def of(self, row: int) -> tuple[str, ...]:
        return self.now.by_row.get(row, ())

    def tag(self, rows: Iterable[int], name: str) -> None:
        """Put a tag on these rows' outputs. It is on disk when this returns."""
        name, data, tagged = self._spelling(name), self._data, self.now.by_row
        new = {self._item(row): row for row in rows if name not in tagged.get(row, ())}
        tags = [
            Tag(
                tag=name,
                case=data.cases[data.case_codes[row]],
                arm=data.arms[data.arm_codes[row]],
                annotator=self._annotator,
                input=inputs,
                output=output,
            )
            for (inputs, output), row in new.items()
        ]
        self._log.add(*tags)

    def untag(self, rows: Iterable[int], name: str) -> None:
        """Take a tag off these rows' outputs, whoever put it there."""
        name, items = self._spelling(name), set(map(self._item, rows))
        given = [tag for tag in self._log.read().standing if tag.tag == name and tag.item in items]
        self._log.undo(*given, by=self._annotator)

    def _spelling(self, name: str) -> str:
        """The tag as it is stored. One that differs from a known tag only in spacing or letter case is that tag."""
        if not isinstance(name, str) or not name.strip():
            raise ArgumentError(f"A tag is a few words, such as 'wrong date', not {name!r:.40}.")
        name = redact(" ".join(name.split()))
        if len(name) > LONGEST_TAG:
            raise ArgumentError(f"A tag has at most {LONGEST_TAG} characters, and this one has {len(name):,}.")
        if name in self.now.names:
            return name
        return next((known for known in self.now.names if known.casefold() == name.casefold()), name)

    def _item(self, row: int) -> Item:
        inputs, output = self._items.of(row)
        if self._data.errored[row]:
            # A call that crashed has no output, so its error stands for one.
            output = keys.digest("error", str(self._items.parts.cell(column_names.ERROR, row)))[:16]
        return inputs, output

    def _joined(self) -> Tags:
        found = self._log.read()
        by_item: dict[Item, dict[str, None]] = {}
        for tag in found.standing:
            by_item.setdefault(tag.item, {})[tag.tag] = None
        rows = range(len(self._data.df)) if by_item else ()
        by_row = {row: tuple(names) for row in rows if (names := by_item.get(self._item(row)))}
        here = Counter(name for names in by_row.values() for name in names)
        anywhere = Counter(name for names in by_item.values() for name in names)
        offered = sorted(anywhere, key=lambda name: (-here[name], -anywhere[name], name))
        return Tags(by_row=by_row, names=tuple(offered), unreadable=tuple(found.unreadable))
