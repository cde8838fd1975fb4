"""Exports one sweep's records to a file, and imports such a file. docs/formats.md describes the format."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from oryxnb._core.atomic_write import open_atomic
from oryxnb._core.errors import SetupError, StoreError
from oryxnb._core.redaction import redact_errors
from oryxnb._store import keys, kinds, records
from oryxnb._store.disk import Reader
from oryxnb._store.inventory import Inventory
from oryxnb._store.records import ID_LENGTH, Record
from oryxnb._store.writer import write

FORMAT = 1
MAX_BYTES = 2**30
_FORMAT_KEY = "oryxnb_export"
_CHUNK = 2**20
_RETRY_ADVICE = "Nothing was imported. Copy or export it again."


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """What an export or an import moved.

    Attributes:
        counts: The numbers of calls, scores, judgements and runs in the file.
        texts: What the file contains that could be private.
        added: The numbers of those that were new to the store, for an import.
        damaged: The number of damaged records that an export left out.
        already_answered: The number of imported calls for which the store also has a local answer.
    """

    sweep: str
    counts: dict[str, int]
    texts: list[str]
    added: dict[str, int] | None = None
    damaged: int = 0
    already_answered: int = 0


def _private_texts(stored_keys: list[str]) -> list[str]:
    present = {key.partition("/")[0] for key in stored_keys}
    return sorted({kind.text for kind in kinds.KINDS.values() if kind.name in present and kind.text})


def export_sweep(reader: Reader, name: str, path: Path, keep: int = 0) -> Transfer:
    """Write every record that a sweep uses to `path`. With `keep`, only those of its latest versions."""
    with reader.snapshot():
        inventory = Inventory(reader)
        exported = {key for key in inventory.keys_of(inventory.sweep_entry(name), keep) if _is_exportable(key)}
        # A line is a few bytes longer than the record that it holds.
        if inventory.size(exported) + 16 * len(exported) > MAX_BYTES:
            raise SetupError(f"{name} has over {MAX_BYTES >> 30} GB of records, the limit. Export less with --keep 1.")
        _refuse_to_replace_another_file(path)
        written = []
        # With no name or time in the header, the same records give the same bytes.
        with open_atomic(path) as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as archive:
            archive.write(b"%b\n" % json.dumps({_FORMAT_KEY: FORMAT, "sweep": name}).encode())
            for key in sorted(exported):
                for record in records.unpack(reader.get(key)):
                    archive.write(
                        b'{"key":"%b","body":%b}\n' % (key.encode(), records.payload(_redact_errors(record.body)))
                    )
                    written.append(key)
            archive.write(b'{"records":%d}\n' % len(written))
    return Transfer(
        sweep=name,
        counts=kinds.count_by_noun(written),
        texts=_private_texts(written),
        damaged=len(exported) - len(written),
    )


def _is_exportable(key: str) -> bool:
    kind = kinds.kind_of(key)
    return kind is not None and kind.check is not None


def _redact_errors(body: dict[str, Any]) -> dict[str, Any]:
    """Redact a body's error again, since it may have been stored before the API key in it was known."""
    names = [name for name in ("error", "frames") if name in body]
    return body | dict(zip(names, redact_errors(body[name] for name in names), strict=True))


def _refuse_to_replace_another_file(path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(2) != b"\x1f\x8b":
                raise SetupError(f"{path} is not an earlier export, and would be lost. Choose another name.")


def import_sweep(folder: Path, path: Path) -> Transfer:
    """Add to a store the records that it lacks, in one transaction, once the whole file has been checked."""
    name, imported = _read(path)
    new, answered_here = [], 0
    with records.reading(folder) as reader:
        for key, value in imported.items():
            local = records.unpack(reader.get(key))
            kind = kinds.KINDS[key.partition("/")[0]]
            if local:
                bodies = records.as_stored((key, value)), local[0].body
                if kind.clashes(*bodies):
                    raise StoreError(
                        f"{path} and this store use one key for two versions of the code, so each would be given the "
                        "other's outputs. Nothing was imported. Import it into another folder, with --store."
                    )
                if not kind.replaces(*bodies):
                    continue
            new.append((key, value))
            if kind.name == keys.CALL:
                attempts = records.read(reader, key[:-ID_LENGTH])
                answered_here += any(
                    "error" not in attempt.body and attempt.key not in imported for attempt in attempts
                )
    if new:
        write(folder, new)
    return Transfer(
        sweep=name,
        counts=kinds.count_by_noun(imported),
        texts=_private_texts(list(imported)),
        added=kinds.count_by_noun(key for key, _ in new),
        already_answered=answered_here,
    )


def _raise_damaged(path: Path, cause: str) -> NoReturn:
    raise StoreError(f"{path} is damaged: {cause}. {_RETRY_ADVICE}") from None


def _raise_newer(path: Path) -> NoReturn:
    raise StoreError(f"{path} was exported by a newer oryxnb. Nothing was imported. Upgrade to read it.")


def _read(path: Path) -> tuple[str, dict[str, bytes]]:
    """Return the sweep's name, and each record as it would be stored."""
    entries = _entries(path)
    _, header = next(entries, (0, {}))
    if type(header.get(_FORMAT_KEY)) is int and header[_FORMAT_KEY] > FORMAT:
        _raise_newer(path)
    if header.get(_FORMAT_KEY) != FORMAT or not isinstance(header.get("sweep"), str):
        raise StoreError(f"{path} was not written by `oryxnb store --export`. Nothing was imported.")
    values: dict[str, bytes] = {}
    total = None
    for number, entry in entries:
        if total is not None:
            _raise_damaged(path, f"line {number} comes after its end")
        if "key" in entry:
            record = _validate_record(path, number, entry)
            values[record.key] = records.pack(*record)[1]
        else:
            total = entry.get("records", -1)
    if total != len(values):
        _raise_damaged(path, "some of its records are missing")
    return header["sweep"], values


def _validate_record(path: Path, number: int, entry: dict[str, Any]) -> Record:
    key, body = entry["key"], entry.get("body")
    if not (isinstance(key, str) and isinstance(body, dict)):
        _raise_damaged(path, f"line {number} is not a record")
    if (kind := kinds.kind_of(key)) is None:
        _raise_newer(path)
    if kind.check is None or not kind.matches_key(key):
        _raise_damaged(path, f"the key on line {number} is not one that is exported")
    try:
        kind.check(record := Record(key, body))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        _raise_damaged(path, f"the {kind.name} record on line {number} cannot be read ({str(error)[:200].rstrip('.')})")
    return record


def _entries(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with gzip.open(io.BytesIO(_read_compressed(path))) as file:
        for number, line in enumerate(file, 1):
            try:
                entry = json.loads(line)
            except (ValueError, RecursionError):
                entry = None
            if not isinstance(entry, dict) and number > 1:
                _raise_damaged(path, f"line {number} is not a JSON object")
            yield number, entry if isinstance(entry, dict) else {}


def _read_compressed(path: Path) -> bytes:
    """Return the file's bytes, after checking that they decompress completely and within the limit."""
    too_large = f"{path} unpacks to over {MAX_BYTES >> 30} GB, the limit. Nothing was imported."
    try:
        if not path.is_file():
            raise StoreError(f"{path} is not a file. Give the path of one that `oryxnb store --export` wrote.")
        if path.stat().st_size > MAX_BYTES:
            raise StoreError(too_large)
        data, size = path.read_bytes(), 0
        if data.startswith(b"version https://"):
            raise StoreError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` to get the file.")
        if not data.startswith(b"\x1f\x8b"):
            raise StoreError(
                f"{path} was not written by `oryxnb store --export`, or was unpacked since. {_RETRY_ADVICE}"
            )
        with gzip.open(io.BytesIO(data)) as file:
            while chunk := file.read(_CHUNK):
                if (size := size + len(chunk)) > MAX_BYTES:
                    raise StoreError(too_large)
    except StoreError:
        raise
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        _raise_damaged(path, str(error))
    except OSError as error:
        raise StoreError(f"Could not read {path}: {error.strerror}.") from error
    return data
