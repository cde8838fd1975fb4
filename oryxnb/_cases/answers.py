"""Notices a column that looks like the answer, among those that become inputs because nobody listed the inputs."""

import re

from oryxnb._cases.nested import paths_in
from oryxnb._cases.table import Table

_ANSWER = re.compile(
    r"(answer|target|reference|gold|golden|label|solution|output|ideal|expected|correct|truth|completion)s?"
    r"|\w+(answer|label|solution|output|truth)s?"
)
# A last word that makes the column an instruction: target_language, output_format, answer_choices.
_ABOUT_THE_ANSWER = re.compile(r"(lang|language|locale|format|schema|style|tone|length|audience|choice|option)s?")
_SAMPLED_ROWS = 20
_MOST_NAMED = 5


def looks_like_answer(column: str) -> bool:
    """Whether a name is `ideal`, `gold_label`, `correctAnswer` or the like."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
    return any(map(_ANSWER.fullmatch, words)) and not _ABOUT_THE_ANSWER.fullmatch(words[-1])


def leak_notices(table: Table, inputs: list[str]) -> list[str]:
    """A sentence for each of these input columns, or key inside one, that looks like the answer."""
    samples = [{column: row.get(column) for column in inputs} for row in table.rows[:_SAMPLED_ROWS]]
    suspects: list[str] = []
    for path in dict.fromkeys(path for row in samples for path in paths_in(row)):
        inside_a_suspect = path.startswith(tuple(f"{suspect}." for suspect in suspects))
        if looks_like_answer(path.rpartition(".")[2]) and not inside_a_suspect and len(suspects) < _MOST_NAMED:
            suspects.append(path)
    return [
        f"The column {path!r} looks like the answer, and would be sent to the model: the target will see it."
        f" If it is the answer, pass expected={path!r} to load_cases. If it is an input, list the inputs with inputs=."
        for path in suspects
    ]
