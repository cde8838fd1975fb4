"""Writes a file so that it holds either what it held before or all of the new content, never a part."""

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
PRIVATE = 0o600


def write_whole(path: FilePath, content: bytes | str) -> Path:
    """Write `content` to `path`, as `replacing` does, and return the path. Text is UTF-8, with its own line ends."""
    with replacing(path) as file:
        file.write(content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content)
    return Path(path).expanduser()


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file to write bytes to, which takes the place of `path` if the block ends without an error.

    Missing folders are made. A link is followed, and a file that is replaced keeps its permissions.
    A new one is private to its owner.

    Raises:
        StoreError: `path` is a folder, or cannot be written. It is an `OSError`.
    """
    target = writable(path)
    try:
        if target.exists() and not target.is_file():  # A pipe or a device has no content to keep.
            with target.open("wb") as file:
                yield file
        else:
            with _draft_of(target.resolve()) as file:
                yield file
    except StoreError:
        raise
    except OSError as error:
        raise _failure(path, error.strerror or str(error)) from error


def writable(path: FilePath) -> Path:
    """`path` with `~` expanded, or the error that writing it is sure to end in. It changes nothing."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"The path of a file is needed here, not {type(path).__name__}.")
    target = Path(path).expanduser()
    if os.path.isdir(target) or os.fspath(path).endswith(("/", os.sep)):
        raise StoreError(f"{target} is a folder. Give the path of a file in it.")
    nearest = next(place for place in (target, *target.absolute().parents) if os.path.exists(place))
    if nearest != target and not nearest.is_dir():
        raise StoreError(f"Could not write {target}: {nearest} is a file, not a folder. Choose another path.")
    # A rename would replace a read-only file without complaint.
    if not os.access(nearest, os.W_OK):
        raise _failure(path, f"{nearest} is read-only")
    return target


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    # In the same folder, since a rename is one step only within a file system.
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=PRIVATE)) as file:
            with suppress(OSError):  # There may be no file yet, and some file systems keep no permissions.
                shutil.copymode(target, draft)
            yield file
        # Through a second handle, since a wrapper such as a TextIOWrapper closes the first.
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _failure(path: FilePath, cause: str) -> StoreError:
    kept = " The file that was there is unchanged." if os.path.isfile(Path(path).expanduser()) else ""
    return StoreError(
        f"Could not write {os.fspath(path)}: {cause}.{kept} "
        "Check the disk's free space and the folder's permissions, or choose another path."
    )
