"""Builds a valid store from what can still be read of a damaged one."""

import datetime as dt
import os
import shutil
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from oryxnb._core.errors import StoreError
from oryxnb._store import disk, kinds, records
from oryxnb._store.leases import exclusive_use
from oryxnb._store.salvage import salvage_rows

_BATCH = 2000


@dataclass(frozen=True, kw_only=True)
class Repair:
    """The numbers of calls, scores, judgements and runs that were `saved`, and that are known to be `lost`.

    Attributes:
        damaged_file: The path of an unchanged copy of the damaged database.
    """

    saved: dict[str, int]
    lost: dict[str, int]
    damaged_file: Path


def repair(folder: Path) -> Repair | None:
    """Replace a store's database with one that has all its valid records. Return None if nothing is damaged."""
    database = folder / disk.DATABASE
    with disk.translate_errors(folder, "repair"):
        if not database.exists():
            raise StoreError(f"There is no store at {folder}.")
        with suppress(disk.Damaged):  # A newer store is refused, but a damaged marker is written again.
            disk.check_format(folder)
        with exclusive_use(folder, "repaired"):
            if _is_undamaged(folder):
                return None
            with tempfile.TemporaryDirectory(prefix=f"{disk.DATABASE}.repair-", dir=folder) as draft:
                saved, seen = _copy_valid_records(database, Path(draft))
                damaged_file = _swap(folder, Path(draft))
    return Repair(saved=kinds.count_by_noun(saved), lost=kinds.count_by_noun(seen - saved), damaged_file=damaged_file)


def _is_worth_saving(key: str) -> bool:
    """Whether a key is worth saving. Caches are not, since they are rebuilt. A kind from a later release is."""
    kind = kinds.kind_of(key)
    return kind is None or kind.check is not None


def _is_undamaged(folder: Path) -> bool:
    try:
        disk.check_settings(folder)
        with records.reading(folder) as reader:
            return reader.is_intact() and all(
                records.is_valid(*row) for row in reader.iterate("") if _is_worth_saving(row[0])
            )
    except disk.Damaged:
        return False


def _copy_valid_records(database: Path, draft: Path) -> tuple[set[str], set[str]]:
    """Copy the valid records. Return the keys that were copied, and all the keys of which there was a trace."""
    saved, seen = set[str](), set[str]()
    rows = salvage_rows(database, Path(f"{database}-wal"))
    with closing(disk.Cache(draft)) as cache:
        while batch := list(islice(rows, _BATCH)):
            seen.update(key for key, _ in batch if (kind := kinds.kind_of(key)) and kind.matches_key(key))
            valid = [(key, value) for key, value in batch if _is_worth_saving(key) and records.is_valid(key, value)]
            saved.update(key for key, _ in valid)
            cache.commit(valid)
    return saved, seen


def _swap(folder: Path, draft: Path) -> Path:
    """Put the new database in place. If this is interrupted, the old one is still complete under one of its names."""
    database = folder / disk.DATABASE
    backup = folder / f"{disk.DATABASE}.damaged-{dt.datetime.now():%y%m%d-%H%M%S}-{os.urandom(2).hex()}"
    shutil.copy(database, backup)
    for ending in ("-wal", "-journal"):
        with suppress(FileNotFoundError):
            os.replace(f"{database}{ending}", f"{backup}{ending}")
    (folder / f"{disk.DATABASE}-shm").unlink(missing_ok=True)
    shutil.copymode(database, draft / disk.DATABASE)
    for name in (disk.DATABASE, disk.MARKER):
        (draft / name).replace(folder / name)
    return backup
