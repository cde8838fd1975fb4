"""Tags: names that users give to outputs, stored in one append-only file and joined to a result's rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError
from oryxnb._core.redaction import redact
from oryxnb._labels.annotator_name import current_annotator, resolve_annotator
from oryxnb._labels.items import LabelItems
from oryxnb._labels.label_file import Item
from oryxnb._labels.line_log import LineLog
from oryxnb._metrics.result_data import ResultData
from oryxnb._store import keys

FORMAT = 1
# A label file's name never has a second dot, so this name cannot collide with one.
FILE_NAME = "outputs.tags.jsonl"

MAX_TAG_LENGTH = 60


class Tag(BaseModel, frozen=True):
    """A tag on the output whose digest is `output`. `case` and `arm` are only there for readers of a git diff."""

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


@dataclass(frozen=True, kw_only=True)
class Tags:
    """The contents of the tag file, joined to one result.

    Attributes:
        by_row: The tags of each tagged row, in the order in which they were added.
        names: Every tag in the file, as suggestions: the most used in this result first, then the most used overall.
        unreadable: The numbers of the lines that could not be read.
    """

    by_row: dict[int, tuple[str, ...]]
    names: tuple[str, ...]
    unreadable: tuple[int, ...]


class TagBook:
    """Reads and writes the tags of a result.

    A tag is attached to an input and an output, so it appears on every row that has both, in any arm or run.
    """

    def __init__(self, data: ResultData, items: LabelItems, folder: Path) -> None:
        self._data, self._items, self.path = data, items, folder / FILE_NAME
        self._log = LineLog(self.path, noun="tag", max_version=FORMAT, decode=Tag.model_validate)
        self._cached: tuple[object, Tags] | None = None

    @property
    def current(self) -> Tags:
        """The current tags. The same object is returned until the file changes."""
        stamp = self._log.stamp()
        if self._cached is None or self._cached[0] != stamp:
            self._cached = stamp, self._join()
        return self._cached[1]

    @property
    def _annotator(self) -> str:
        return resolve_annotator(current_annotator(self.path.parent))

    def of(self, row: int) -> tuple[str, ...]:
        return self.current.by_row.get(row, ())

    def tag(self, rows: Iterable[int], name: str) -> None:
        """Add a tag to these rows' outputs. It is on disk when this returns."""
        name = self._normalise(name)
        data, tagged = self._data, self.current.by_row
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
        self._log.append({"v": FORMAT} | dict(tag) for tag in tags)

    def untag(self, rows: Iterable[int], name: str) -> None:
        """Remove a tag from these rows' outputs, whoever added it."""
        name, items = self._normalise(name), set(map(self._item, rows))
        tags = [tag for tag in self._log.read().active if tag.tag == name and tag.item in items]
        self._log.append(
            {"v": FORMAT, "undo": tag.id, "tag": tag.tag, "case": tag.case, "annotator": self._annotator}
            for tag in tags
        )

    def _normalise(self, name: str) -> str:
        """Return the stored form of a tag. An existing tag is reused if only spacing or letter case differs."""
        if not isinstance(name, str) or not name.strip():
            raise ArgumentError(f"A tag is a few words, such as 'wrong date', not {name!r:.40}.")
        name = redact(" ".join(name.split()))
        if len(name) > MAX_TAG_LENGTH:
            raise ArgumentError(f"A tag has at most {MAX_TAG_LENGTH} characters, and this one has {len(name):,}.")
        if name in self.current.names:
            return name
        return next((existing for existing in self.current.names if existing.casefold() == name.casefold()), name)

    def _item(self, row: int) -> Item:
        inputs, output = self._items.item_at(row)
        if self._data.errored[row]:
            # A call that crashed has no output, so its error is used instead.
            output = keys.digest("error", str(self._items.row_values.cell(column_names.ERROR, row)))[:16]
        return inputs, output

    def _join(self) -> Tags:
        entries = self._log.read()
        by_item: dict[Item, dict[str, None]] = {}
        for tag in entries.active:
            by_item.setdefault(tag.item, {})[tag.tag] = None
        rows = range(len(self._data.df)) if by_item else ()
        by_row = {row: tuple(names) for row in rows if (names := by_item.get(self._item(row)))}
        counts_in_result = Counter(name for names in by_row.values() for name in names)
        counts_in_file = Counter(name for names in by_item.values() for name in names)
        suggestions = sorted(counts_in_file, key=lambda name: (-counts_in_result[name], -counts_in_file[name], name))
        return Tags(by_row=by_row, names=tuple(suggestions), unreadable=tuple(entries.unreadable))
