"""Reads the store of oryxnb 26.12.25. Its keys left out too much, and its runs have no digest of their answers."""

import datetime as dt
import os
import re
from collections.abc import Mapping
from types import FunctionType
from typing import Any, TypeVar

from oryxnb._core import redaction
from oryxnb._core.redaction import KEY_NAMES, KEY_SHAPES, UNBROKEN
from oryxnb._fingerprint import Fingerprint, modules, source
from oryxnb._fingerprint.hash_version import HashVersion
from oryxnb._fingerprint.syntax import KeyRule
from oryxnb._store import keys
from oryxnb._store.disk import Reader
from oryxnb._store.migrations import v26_12_29
from oryxnb._store.records import ID_LENGTH
from oryxnb._store.runs import RunRecord

T = TypeVar("T")

_IN_URL = re.compile(r"(?<=://)[^/\s:@]+:[^/\s@]+(?=@)|(?<=[?&]key=)[\w-]{8,}|(?<=[?&]api[_-]key=)[\w-]{8,}")
_KEY_RULE = KeyRule(strip=lambda text: KEY_SHAPES.sub("", text), is_key=lambda value: True)


class _OnPython311(v26_12_29.ReleaseHashVersion):
    """This release's hash version on Python 3.11. It treated more values as API keys, and read less of an agent."""

    def function_text(self, function: FunctionType, label: str) -> str | tuple[Any, ...]:
        return source.text_of(function.__code__, _KEY_RULE)

    def module_text(self, module: modules.Module, label: str) -> str:
        settings = [(name, value) for name, value in module.settings if not redaction.sounds_secret(name)]
        return modules.tree_text(module.tree, _KEY_RULE) + ascii(settings)

    def without_secrets(self, value: Any, label: str, omitted_secrets: dict[str, None]) -> Any:
        if type(value) is dict and len(value) < 100:
            return {key: self.without_secrets(item, key, omitted_secrets) for key, item in value.items()}
        if type(value) is not str:
            return value
        is_random = redaction.SECRET_NAME.search(label) and redaction.looks_random(value, 20) and UNBROKEN.search(value)
        if KEY_NAMES.search(label) or is_random:
            redaction.note_given(value)
            return redaction.HIDDEN
        if len(value) >= 500:
            return value
        return _IN_URL.sub(redaction.HIDDEN, KEY_SHAPES.sub(redaction.HIDDEN, redaction.without_given(value)))

    def holds_secret(self, variable: str) -> bool:
        value = os.environ.get(variable)
        only_ends_in_key = value and variable.upper().endswith("_KEY") and not KEY_NAMES.search(variable)
        return redaction.sounds_secret(variable) and not (only_ends_in_key and not UNBROKEN.search(value or ""))

    def covers_evaluate_async(self, label: str) -> bool:
        return False

    def extra_settings(self, value: Any, label: str) -> dict[str, Any]:
        return {}

    def langchain_parts(self, value: Any) -> dict[str, Any] | None:
        return None


class _OnThisPython(_OnPython311):
    """This release's hash version on the running Python, since its digests differed between Python versions."""

    skipped_members = frozenset()

    def followed_names(self, function: FunctionType, shadowed: set[str]) -> set[str]:
        return set()


class _ComparingHashVersion(HashVersion):
    """The current hash version, which also records the label of each value that this release read differently."""

    def __init__(self) -> None:
        self.missed: dict[str, None] = {}
        self._old = _OnThisPython()

    def _compare(self, label: str, current: T, old: T) -> T:
        if current != old:
            self.missed[label] = None
        return current

    def function_text(self, function: FunctionType, label: str) -> str | tuple[Any, ...]:
        return self._compare(label, super().function_text(function, label), self._old.function_text(function, label))

    def module_text(self, module: modules.Module, label: str) -> str:
        return self._compare(label, super().module_text(module, label), self._old.module_text(module, label))

    def followed_names(self, function: FunctionType, shadowed: set[str]) -> set[str]:
        self.missed |= dict.fromkeys(sorted(shadowed & function.__globals__.keys()))
        return shadowed

    def without_secrets(self, value: Any, label: str, omitted_secrets: dict[str, None]) -> Any:
        current = super().without_secrets(value, label, omitted_secrets)
        return self._compare(label, current, self._old.without_secrets(value, label, omitted_secrets))

    def holds_secret(self, variable: str) -> bool:
        return self._compare(f"${variable}", super().holds_secret(variable), self._old.holds_secret(variable))

    def covers_evaluate_async(self, label: str) -> bool:
        self.missed[f"{label}.evaluate_async"] = None
        return True

    def extra_settings(self, value: Any, label: str) -> dict[str, Any]:
        settings = super().extra_settings(value, label)
        self.missed |= dict.fromkeys(f"{label}.{name}" for name in settings)
        return settings


def not_covered(code: Fingerprint) -> list[str]:
    """Return the names of this code's dependencies that this release did not track."""
    code.digest_under(comparison := _ComparingHashVersion())
    lists_folders = code.mentions & {"walk", "scandir", "iterdir"}
    return [*comparison.missed, *(["the folders that the code lists"] if lists_folders else [])]


def keys_of(code: Fingerprint, extras: Mapping[str, str]) -> list[str]:
    """Return the keys that this release may have given some code, the most likely first."""
    versions = {name: digest for name, digest in extras.items() if not name.startswith("$")}
    candidates = []
    for version in (_OnThisPython(), _OnPython311()):
        digest, variables = code.digest_under(version)
        environment = {f"${name}": keys.digest(os.environ.get(name)) for name in variables}
        candidates.append(keys.digest(digest, sorted((environment | versions).items())))
    return candidates


def continues(reader: Reader, earlier: RunRecord, later: RunRecord) -> bool:
    """Whether this release stored `earlier`, and no file edit, reset or rescore came between the two runs."""
    if earlier.answers is not None:
        return False
    if any(earlier.files.get(path, digest) != digest for path, digest in later.files.items()):
        return False
    start, end = (dt.datetime.fromisoformat(run.time).timestamp() for run in (earlier, later))
    markers = [key for arm in later.arm_keys.values() for key, _ in reader.sizes(keys.under(keys.RETIRED, arm))]
    return not any(start < keys.time_of(key[-ID_LENGTH:]) < end for key in markers)
