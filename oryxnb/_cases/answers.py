"""Refuses to use a column that looks like the answer as an input, unless the user listed the inputs."""

import re

from oryxnb._cases.nested import paths_in
from oryxnb._cases.table import CaseTable, Problems, shorten

_ANSWER = re.compile(
    r"(answer|target|reference|gold|golden|label|solution|output|ideal|expected|correct|truth|completion|gt|true)s?"
    r"|\w+(answer|label|solution|output|truth)s?"
)
# A last word that makes the column an instruction: target_language, output_format, answer_choices.
_INSTRUCTION_WORD = re.compile(
    r"(lang|language|locale|format|schema|style|tone|length|audience|choices|options|tokens)s?"
)


def looks_like_answer(column: str) -> bool:
    """Whether a name is `ideal`, `gold_label`, `correctAnswer` or the like."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
    return any(map(_ANSWER.fullmatch, words)) and not _INSTRUCTION_WORD.fullmatch(words[-1])


def refuse_answers(table: CaseTable, inputs: list[str], problems: Problems, *, has_expected: bool) -> None:
    """Report each input column, or nested key, that looks like the answer."""
    objects = ({column: row[column]} for row in table.rows for column in inputs if isinstance(row.get(column), dict))
    suspects: list[str] = []
    for path in dict.fromkeys([*inputs, *(path for cell in objects for path in paths_in(cell))]):
        is_inside_suspect = any(path.startswith(f"{suspect}.") for suspect in suspects)
        if looks_like_answer(path.rpartition(".")[2]) and not is_inside_suspect:
            suspects.append(path)
    safe_inputs = [
        column for column in inputs if not any(column == path or path.startswith(f"{column}.") for path in suspects)
    ]
    example = shorten(repr(safe_inputs or ["question"]), 120)
    for path in suspects:
        hint = "" if has_expected else f" If it is the answer, use load_cases(..., expected={path!r})."
        problems.add(
            "",
            f"the column {path!r} looks like the answer, and would be sent to the model.{hint} To say what the"
            f" target is to see, list it, as in load_cases(..., inputs={example}).",
        )
