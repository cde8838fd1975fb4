"""Builds a spreadsheet of the next outputs in the queue, with ids that identify its rows on import.

An id has a format letter, a digest of the sheet, the row's position, and a digest of the question and the output.
So a sheet needs no stored record, does not reveal any arm, and can be sorted.
"""

import re
from typing import Any, NamedTuple

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._labels.label_file import Item
from oryxnb._labels.questions import LabelUnit, Question
from oryxnb._labels.sheets.label_sheet import ID, LABEL, NOTE, SKIP, Sheet, cell_text
from oryxnb._store import keys
from oryxnb._values.contents import parse_conversation, parse_image
from oryxnb._values.diffs import as_text, leaves

PAIR_COLUMNS = ["first", "second"]
_ID = re.compile(r"s([0-9a-f]{6})-(\d{1,9})-([0-9a-f]{12})")


class RowId(NamedTuple):
    sheet: str
    position: int
    digest: str

    @classmethod
    def parse(cls, text: str) -> "RowId | None":
        match = _ID.fullmatch(text.strip().lower())
        return cls(match[1], int(match[2]), match[3]) if match else None

    def __str__(self) -> str:
        return f"s{self.sheet}-{self.position:04}-{self.digest}"


def digest_of(question: Question, item: Item) -> str:
    return keys.digest(question.criterion, list(question.answers.choices), *item)[:12]


def output_columns(unit: LabelUnit) -> list[str]:
    return [column_names.OUTPUT] if len(unit.rows) == 1 else PAIR_COLUMNS


def format_value(value: Any) -> str:
    """Format a value for a cell: a conversation as one block for each turn, and a dict as one line for each field."""
    if turns := parse_conversation(value):
        return "\n\n".join(f"{turn.role}: " + "\n".join(map(format_value, turn.parts)) for turn in turns)
    if isinstance(value, dict) and value:
        return "\n".join(f"{key}: {format_value(item)}" for key, item in value.items())
    if any(parse_image(leaf) for _, leaf in leaves(value)):
        return "[A picture, which only annotate() can show.]"
    return "" if value is None else as_text(value)


def _guide(question: Question, choices: list[str]) -> list[str]:
    return [
        f"What to judge: {question.title}",
        *filter(None, [question.rubric]),
        f"In the column '{LABEL}', choose {', '.join(choices)}. Choose {SKIP} if you cannot tell. A note is optional.",
        "The rows are in a random order. If you will not finish them all, work from the top and leave no gaps.",
        f"Leave the column '{ID}' as it is. If you sort, sort whole rows.",
    ]


def blind_sheet(question: Question, size: int) -> Sheet:
    """Build a sheet of the first `size` items in the queue that no one has labelled or skipped."""
    labels = question.log.read().active
    completed = {label.item for label in question.queue_responses(labels)}
    completed |= {item for item, vote in question.votes(labels).items() if vote.random_labels}
    units = list({unit.item: unit for unit in question.queue if unit.item not in completed}.values())[:size]
    if not units:
        raise SetupError(f"There is no sheet to write for {question.title!r}. {question.empty_queue_message()}")
    digests = [digest_of(question, unit.item) for unit in units]
    sheet_digest = keys.digest(digests)[:6]
    columns = {ID: [str(RowId(sheet_digest, position, digest)) for position, digest in enumerate(digests, 1)]}
    inputs, expected, outputs = zip(*map(question.contents, units), strict=True)
    for name, values in ((column_names.INPUT, inputs), (column_names.EXPECTED, expected)):
        if any(value is not None for value in values):
            columns[name] = [cell_text(format_value(value)) for value in values]
    for index, name in enumerate(output_columns(units[0])):
        columns[name] = [cell_text(format_value(row_outputs[index])) for row_outputs in outputs]
    columns |= {name: [""] * len(units) for name in (LABEL, NOTE)}
    choices = [word.lower() for word in question.answers.choices]
    return Sheet(
        header=list(columns),
        rows=list(zip(*columns.values(), strict=True)),
        choices=[*choices, SKIP],
        guide=list(map(cell_text, _guide(question, choices))),
    )
