"""Atomic file writes: a file has either its old content or all of the new content, never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from oryxnb._core.errors import ArgumentError, StoreError

FilePath = str | os.PathLike[str]
# Stores and exports hold prompts and outputs, so only their owner may read them.
PRIVATE_MODE = 0o600


def write_atomic(path: FilePath, content: bytes | str) -> Path:
    """Write `content` as `open_atomic` does, and return the path. Text is UTF-8, with line endings unchanged."""
    with open_atomic(path) as file:
        file.write(content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content)
    return Path(path).expanduser()


@contextmanager
def open_atomic(path: FilePath) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` if the block ends without an error.

    Missing folders are created. A link is followed, and a file that is replaced keeps its permissions.
    A new file is private to its owner.

    Raises:
        StoreError: `path` is a folder, or cannot be written. It is an `OSError`.
    """
    target = check_writable(path)
    try:
        if target.exists() and not target.is_file():  # A pipe or a device has no content to keep.
            with target.open("wb") as file:
                yield file
        else:
            with _open_replacement(target.resolve()) as file:
                yield file
    except StoreError:
        raise
    except OSError as error:
        raise _write_error(path, error.strerror or str(error)) from error


def check_writable(path: FilePath) -> Path:
    """Return `path` with `~` expanded, or raise the error that writing to it is sure to cause. Nothing is written."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"The path of a file is needed here, not {type(path).__name__}.")
    target = Path(path).expanduser()
    if os.path.isdir(target) or os.fspath(path).endswith(("/", os.sep)):
        raise StoreError(f"{target} is a folder. Give the path of a file in it.")
    nearest = next(candidate for candidate in (target, *target.absolute().parents) if os.path.exists(candidate))
    if nearest != target and not nearest.is_dir():
        raise StoreError(f"Could not write {target}: {nearest} is a file, not a folder. Choose another path.")
    # A rename would replace a read-only file without complaint.
    if not os.access(nearest, os.W_OK):
        raise _write_error(path, f"{nearest} is read-only")
    return target


@contextmanager
def _open_replacement(target: Path) -> Iterator[BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    # In the same folder, since a rename is atomic only within a file system.
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=PRIVATE_MODE)) as file:
            with suppress(OSError):  # There may be no file yet, and some file systems keep no permissions.
                shutil.copymode(target, temporary)
            yield file
        # Through a second handle, since a wrapper such as a TextIOWrapper closes the first.
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _write_error(path: FilePath, cause: str) -> StoreError:
    unchanged = " The file that was there is unchanged." if os.path.isfile(Path(path).expanduser()) else ""
    return StoreError(
        f"Could not write {os.fspath(path)}: {cause}.{unchanged} "
        "Check the disk's free space and the folder's permissions, or choose another path."
    )
