"""Formats a failing check's reason as readable text, and parses that text.

Reasons are stored, so this format must not change. A new format must start with a different first line.

    2 failures:
    - missing_field at customer.id: The field is missing. Add 'customer.id'.
    - schema_violation at "due date": This field is not allowed. Remove it.
"""

import json
import re
from collections.abc import Sequence

from oryxnb.checks._results import CODE, Failure, format_count

_BARE = r"[\w.$\[\]-]+"
_QUOTED = r'"(?:[ !#-\[\]-~]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
_LINE = re.compile(rf"- ({CODE}) at ({_BARE}|{_QUOTED}): .*")


def format_reason(failures: Sequence[Failure]) -> str:
    lines = [
        f"- {f.code} at {f.path if re.fullmatch(_BARE, f.path) else json.dumps(f.path)}: {f.explanation}"
        for f in failures
    ]
    return "\n".join([f"{format_count(len(lines), 'failure')}:", *lines])


def parse_reason(reason: object) -> list[tuple[str, str]]:
    """Return the code and path of each failure in a check's reason. Any other text gives an empty list."""
    if not isinstance(reason, str):
        return []
    heading, *lines = reason.split("\n")
    if heading != f"{format_count(len(lines), 'failure')}:":
        return []
    matches = [match for line in lines if (match := _LINE.fullmatch(line))]
    if len(matches) < len(lines):
        return []
    return [(m[1], json.loads(m[2]) if m[2].startswith('"') else m[2]) for m in matches]
