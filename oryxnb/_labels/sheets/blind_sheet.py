"""The next outputs of the queue as a spreadsheet, and the ids by which its rows come back.

An id has the format's letter, a mark of the sheet, the row's place in it, and a digest of the question and the output.
So a sheet needs no record of its own, gives away no arm, and can be sorted.
"""

import re
from typing import Any, NamedTuple

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._labels.label_file import Item
from oryxnb._labels.questions import Ask, Question
from oryxnb._labels.sheets.label_sheet import ID, LABEL, NOTE, SKIP, Sheet, cell_text
from oryxnb._store import keys
from oryxnb._values.contents import conversation_in, picture_in
from oryxnb._values.diffs import as_text, leaves

PAIR_COLUMNS = ["first", "second"]
_ID = re.compile(r"s([0-9a-f]{6})-(\d{1,9})-([0-9a-f]{12})")


class RowId(NamedTuple):
    sheet: str
    place: int
    digest: str

    @classmethod
    def parse(cls, text: str) -> "RowId | None":
        found = _ID.fullmatch(text.strip().lower())
        return cls(found[1], int(found[2]), found[3]) if found else None

    def __str__(self) -> str:
        return f"s{self.sheet}-{self.place:04}-{self.digest}"


def digest_of(question: Question, item: Item) -> str:
    return keys.digest(question.criterion, list(question.answers.choices), *item)[:12]


def output_columns(ask: Ask) -> list[str]:
    return [column_names.OUTPUT] if len(ask.rows) == 1 else PAIR_COLUMNS


def readable(value: Any) -> str:
    """A value as a person would have it in a cell: a conversation by roles, and a record by fields."""
    if turns := conversation_in(value):
        return "\n\n".join(f"{turn.role}: " + "\n".join(map(readable, turn.parts)) for turn in turns)
    if isinstance(value, dict) and value:
        return "\n".join(f"{key}: {readable(item)}" for key, item in value.items())
    if any(picture_in(leaf) for _, leaf in leaves(value)):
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
    """The first `size` items of the queue that no one has dealt with."""
    labels = question.log.read().standing
    taken = {label.item for label in question.dealt_with(labels)}
    taken |= {item for item, vote in question.votes(labels).items() if vote.random}
    asks = list({ask.item: ask for ask in question.queue if ask.item not in taken}.values())[:size]
    if not asks:
        raise SetupError(f"There is no sheet to write for {question.title!r}. {question.why_no_more()}")
    digests = [digest_of(question, ask.item) for ask in asks]
    mark, shown = keys.digest(digests)[:6], [question.shown(ask) for ask in asks]
    columns = {ID: [str(RowId(mark, place, digest)) for place, digest in enumerate(digests, 1)]}
    for place, name in enumerate((column_names.INPUT, column_names.EXPECTED)):
        if any(each[place] is not None for each in shown):
            columns[name] = [cell_text(readable(each[place])) for each in shown]
    for place, name in enumerate(output_columns(asks[0])):
        columns[name] = [cell_text(readable(outputs[place])) for _, _, outputs in shown]
    columns |= {name: [""] * len(asks) for name in (LABEL, NOTE)}
    choices = [word.lower() for word in question.answers.choices]
    return Sheet(
        header=list(columns),
        rows=list(zip(*columns.values(), strict=True)),
        choices=[*choices, SKIP],
        guide=list(map(cell_text, _guide(question, choices))),
    )
