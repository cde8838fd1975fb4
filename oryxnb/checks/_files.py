"""Reads the JSON files that hold checks and fixtures, and the outputs that the command line checks."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

from oryxnb._core.errors import SetupError
from oryxnb.checks._check import Check
from oryxnb.checks._paths import show
from oryxnb.checks._specs import build_checks, refuse_unknown

VERSION = 1
MAX_BYTES = 64 * 2**20


def read_stream(stream: BinaryIO, name: str) -> str:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise SetupError(f"{name}: this is over the limit of {MAX_BYTES >> 20} MB. Split it.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise SetupError(f"{name}: this is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path))
    except OSError as error:
        raise SetupError(f"{path}: the file cannot be read: {error.strerror}.") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        ((twice, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {show(twice)} appears twice in one object")
    return value


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise SetupError(f"{path}: this is not valid JSON: {cause}.") from None


def checks_in(holder: Any, other_keys: tuple[str, ...] = ()) -> list[Check]:
    """The checks in an object that has a `checks` key."""
    if holder.get("version", VERSION) != VERSION:
        raise SetupError(f"this is version {show(holder['version'])}, and {VERSION} is known. Upgrade oryxnb.")
    refuse_unknown(holder, (*other_keys, "checks", "description", "version", "$schema"))
    if not holder.get("checks"):
        raise SetupError("there are no 'checks', so nothing could fail. Add at least one.")
    return build_checks(holder["checks"])


def load_checks(path: Path) -> list[Check]:
    """The checks in a file that holds one, a list, or an object with a list under `checks`."""
    document = read_json(path)
    holder = document if isinstance(document, dict) and "checks" in document else {"checks": document}
    try:
        return checks_in(holder, ("name",))
    except SetupError as error:
        raise SetupError(located(str(path), error)) from None


def located(place: str, error: SetupError) -> str:
    return "\n".join(f"{place}: {line}" for line in str(error).split("\n"))
