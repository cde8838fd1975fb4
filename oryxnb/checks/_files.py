"""Reads the JSON files that hold checks and fixtures, and the outputs that the command line checks."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

from oryxnb._core.errors import SetupError
from oryxnb.checks._check import Check
from oryxnb.checks._paths import short_repr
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


def _refuse_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        ((duplicate, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {short_repr(duplicate)} appears twice in one object")
    return value


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text, object_pairs_hook=_refuse_duplicate_keys)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise SetupError(f"{path}: this is not valid JSON: {cause}.") from None


def build_checks_from(container: Any, other_keys: tuple[str, ...] = ()) -> list[Check]:
    """Build the checks in a JSON object that has a `checks` key."""
    if container.get("version", VERSION) != VERSION:
        raise SetupError(f"this is version {short_repr(container['version'])}, and {VERSION} is known. Upgrade oryxnb.")
    refuse_unknown(container, (*other_keys, "checks", "description", "version", "$schema"))
    if not container.get("checks"):
        raise SetupError("there are no 'checks', so nothing could fail. Add at least one.")
    return build_checks(container["checks"])


def load_checks(path: Path) -> list[Check]:
    """Load the checks from a file that holds one check, a list, or an object with a list under `checks`."""
    document = read_json(path)
    container = document if isinstance(document, dict) and "checks" in document else {"checks": document}
    try:
        return build_checks_from(container, ("name",))
    except SetupError as error:
        raise SetupError(prefix_error(str(path), error)) from None


def prefix_error(location: str, error: SetupError) -> str:
    return "\n".join(f"{location}: {line}" for line in str(error).split("\n"))
