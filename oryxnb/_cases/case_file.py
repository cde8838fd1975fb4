"""Reads a case file and the files that its `@path` cells name, and detects changes to them."""

import hashlib
import io
import os
import re
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path, PureWindowsPath
from typing import Any

from oryxnb._cases.table import refuse
from oryxnb._core.errors import CaseFileError, did_you_mean

MAX_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 2**30
TOO_LARGE = f"this unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit. Split it."

# The compression module for each suffix. Python can be built without some, so they are imported when needed.
_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_LFS_POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://[\w.-]+/spec/v1\s+(ext-.*\s+)*oid sha256:")
_TEXT_FILE = re.compile(
    r"\.(txt|text|md|markdown|rst|json|jsonl|ya?ml|toml|csv|tsv|xml|html?|eml|log|sql|py|j2|jinja2?|prompt)$",
    re.IGNORECASE,
)
# Some file systems round times to two seconds, so two edits within that interval can have the same time.
_CLOCK_STEP_NS = 2 * 10**9


def _stat_stamp(path: Path) -> tuple[int, ...] | None:
    """Return the `stat` fields that any edit changes, or None if the file is too new for them to be reliable."""
    stat = path.stat()
    if abs(time.time_ns() - stat.st_mtime_ns) < _CLOCK_STEP_NS:
        return None
    return stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino


@dataclass(kw_only=True)
class Snapshot:
    """The state of a file when it was read."""

    name: str
    path: Path
    digest: bytes
    stamp: tuple[int, ...] | None

    def changed(self) -> bool:
        try:
            stamp = _stat_stamp(self.path)
            if stamp is not None and stamp == self.stamp:
                return False
            with self.path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").digest() != self.digest:
                    return True
        except OSError:
            return True
        self.stamp = stamp
        return False


class CaseFiles:
    """Reads one case file and the files that it includes.

    Attributes:
        suffix: The suffix that gives the file's format, in lower case: ".csv" for `cases.CSV.gz`.
    """

    def __init__(self, path: Path, encoding: str, max_bytes: int | None = None) -> None:
        self.name, self._max_bytes = str(path), max_bytes or MAX_BYTES
        self._compression = _COMPRESSION_MODULES.get(path.suffix.lower())
        self.suffix = (Path(path.stem) if self._compression else path).suffix.lower()
        self.snapshots: list[Snapshot] = []
        self._path = path.expanduser().absolute()
        self._folder = self._path.parent
        self._encoding = encoding
        self._included: dict[str, str] = {}

    def data(self) -> bytes:
        if not self._path.exists():
            siblings = (sibling.name for sibling in self._folder.glob("*"))
            hint = did_you_mean(self._path.name, siblings)
            refuse(self.name, "", f"there is no such file in {self._folder}.{hint}")
        data = self._read(self._path, self.name)
        return self._decompress(data, self._compression) if self._compression else data

    def _decompress(self, compressed: bytes, module: str) -> bytes:
        try:
            with import_module(module).open(io.BytesIO(compressed)) as file:
                data: bytes = file.read(self._max_bytes + 1)
        except Exception as error:  # Each module raises different exception types.
            refuse(self.name, "", f"this cannot be unpacked with {module} ({error}). Fetch or pack it again.")
        if len(data) > self._max_bytes:
            refuse(self.name, "", f"this unpacks to over {self._max_bytes >> 20} MB, the limit. Split the file.")
        return data

    def text(self) -> str:
        text = self._decode(self.data(), self.name)
        if not text or text.isspace():
            refuse(self.name, "", "there are no cases: the file is empty.")
        if re.match(r"\s*```", text):
            refuse(self.name, "", "this starts with a Markdown code fence. Delete both lines of backticks.")
        return text

    def expand(self, value: Any) -> Any:
        """Return `value` with each string of the form `@path` replaced by that file's text."""
        if isinstance(value, str):
            return self._expand_text(value) if value.startswith("@") else value
        if isinstance(value, dict):
            return {key: self.expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item) for item in value]
        return value

    def _expand_text(self, cell: str) -> str:
        if cell.startswith("@@"):
            return cell if cell.startswith("@@ ") else cell[1:]  # "@@ -1,2 +1,2 @@" opens a diff.
        relative = cell[1:].rstrip().replace("\\", "/")
        if relative not in self._included:
            if not self._is_path(relative):
                return cell
            self._included[relative] = self._include(relative)
        return self._included[relative]

    def _is_path(self, text: str) -> bool:
        if len(text) > 255 or not text.isprintable() or "://" in text:
            return False
        if " " in text:  # "@acme see notes.txt" is a sentence, unless there is such a file.
            return bool(_TEXT_FILE.search(text)) and len(text.encode()) < 256 and (self._folder / text).is_file()
        # "@types/node" is a package's name, unless there is such a folder.
        folder, slash, _ = text.rpartition("/")
        return bool(_TEXT_FILE.search(text)) or (bool(slash) and os.path.isdir(self._folder / (folder + slash)))

    def _include(self, relative: str) -> str:
        path, escape_hint = self._folder / relative, f"If the cell is text, write @@{relative}."
        try:
            inside = path.resolve().is_relative_to(self._folder.resolve())
            exists = inside and path.is_file()
        except (OSError, RuntimeError) as error:
            raise CaseFileError(f"@{relative} cannot be followed ({error}). {escape_hint}") from None
        if not inside or PureWindowsPath(relative).drive:
            raise CaseFileError(
                f"@{relative} is outside the case file's folder, and its content would be sent to a provider."
                f" Move the file into that folder. {escape_hint}"
            )
        if not exists:
            raise CaseFileError(f"@{relative} is not a file in {self._folder}. {escape_hint}")
        name = str(Path(self.name).parent / relative)
        return self._decode(self._read(path, name), name)

    def _read(self, path: Path, name: str) -> bytes:
        if not path.is_file():
            refuse(name, "", "this is not a file. Give the path of one case file.")
        try:
            if (size := path.stat().st_size) > self._max_bytes:
                refuse(name, "", f"{size >> 20:,} MB is over the limit of {self._max_bytes >> 20} MB. Split the file.")
            stamp, data = _stat_stamp(path), path.read_bytes()
        except OSError as error:
            refuse(name, "", f"the file cannot be read: {error.strerror}.")
        if _LFS_POINTER.match(data[:1024]):
            refuse(
                name,
                "",
                "this is a Git LFS pointer, not the file itself. To get the file, run `git lfs install` and"
                " `git lfs pull` in its repository, or download it from the site that hosts it.",
            )
        self.snapshots.append(Snapshot(name=name, path=path, digest=hashlib.sha256(data).digest(), stamp=stamp))
        return data

    def _decode(self, data: bytes, name: str) -> str:
        fix = 'Save it as UTF-8, or pass its encoding, such as encoding="cp1252" or encoding="utf-16".'
        try:
            text = data.decode(self._encoding)
        except LookupError:
            refuse(name, "", f"encoding={self._encoding!r} is not a text encoding that Python knows.")
        except UnicodeError as error:
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            refuse(name, f"line {line}", f"this is not {self._encoding} text. {fix}")
        if "\0" in text:
            refuse(name, "", f"this holds NUL bytes, so it is not {self._encoding} text. {fix}")
        return re.sub(r"\r\r?\n|\r", "\n", text.lstrip("\ufeff"))
