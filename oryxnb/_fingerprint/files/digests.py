"""Decides which files are tracked, digests them, and compares the digests with those in a record."""

import glob
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from functools import cache, partial
from hashlib import file_digest
from pathlib import Path
from typing import NamedTuple

from oryxnb._core.digest import mix
from oryxnb._fingerprint.libraries import is_library_file

NEVER_INPUT = frozenset({".oryxnb", "__pycache__", "site-packages", "dist-packages"})
# Libraries keep their files in these folders, which matters when the project root is a home folder.
TOOL_FOLDERS = frozenset({".git", ".cache", ".config", ".local", ".ipython"})
_VIRTUAL_FOLDERS = ("/proc/", "/dev/", "/sys/")
_SYSTEM_FOLDERS = ("/etc/", "/usr/", "/lib/", "/run/", "/var/run/", "/private/etc/", "/System/", "/Library/")

# A key that starts with this is a glob, and its digest is of the names that it matches.
LISTING = "the files matching "
ABSENT = "absent"
# Stored in place of a digest for something that a call used and that cannot be tracked. Each has a description below.
OUTSIDE, REWRITTEN, HOST, ON_SERVER, TOO_MANY = "outside", "rewritten", "host", "server", "many"
NOT_FOLLOWED = {
    OUTSIDE: "{} (outside the project)",
    REWRITTEN: "{} (which the code both reads and writes)",
    HOST: "what {} answers",
    ON_SERVER: "what the provider holds under {}",
    TOO_MANY: "the many files that {} keeps",
}

# Each file's digest, with the size and times that it had then. Files are read by every call and every bill.
_digest_cache: dict[Path, tuple[tuple[int, ...], str]] = {}


class Location(NamedTuple):
    """A file's `key` is its path from the project root, or else its absolute path. It is digested if `followed`."""

    key: str
    followed: bool


def in_project(root: Path, path: Path) -> Path | None:
    """Return an absolute path relative to the root, even if it goes through a link. Return None if it is outside."""
    if path.is_relative_to(root):
        return path.relative_to(root)
    for folder in (*reversed(path.parents), path):
        if (real := folder.resolve()).is_relative_to(root):
            return (real / path.relative_to(folder)).relative_to(root)
    return None


def _belongs_to_library(path: Path) -> bool:
    in_system = path.as_posix().startswith(_SYSTEM_FOLDERS) or path.is_relative_to(sys.base_prefix)
    return in_system or any(part.startswith(".") or part.lower().endswith(("cache", "caches")) for part in path.parts)


def locate(root: Path, name: str, *, by_user: bool) -> Location | None:
    """Return a file's location, or None if it is not an input. `by_user` is False if only a library wanted the file."""
    path = Path(os.path.abspath(name))
    if path.name in (".env", ".envrc") or path.name.startswith(".env.") or name.startswith(_VIRTUAL_FOLDERS):
        return None  # A .env file holds credentials; its other values are tracked as environment variables.
    if (inside := in_project(root, path)) is not None:
        skipped = NEVER_INPUT if by_user else NEVER_INPUT | TOOL_FOLDERS
        return Location(inside.as_posix(), followed=True) if skipped.isdisjoint(inside.parts) else None
    path = path.resolve()
    if is_library_file(f"{path}{os.sep}") or not NEVER_INPUT.isdisjoint(path.parts):
        return None
    if not by_user and _belongs_to_library(path):
        return None
    temporary = Path(tempfile.gettempdir()).resolve()
    if not path.is_relative_to(temporary):
        return Location(path.as_posix(), followed=False)
    # Files from a git ref are extracted there, and are identified by their commit.
    from_git = path.relative_to(temporary).as_posix().startswith("oryxnb-")
    return None if from_git else Location(path.as_posix(), followed=True)


def digest_of(root: Path, key: str) -> str:
    """Return the current digest of a listing, or of the file at a path from the root."""
    if not key.startswith(LISTING):
        return _content_digest(root / key)
    pattern = key.removeprefix(LISTING)
    skipped = (NEVER_INPUT | TOOL_FOLDERS).difference(Path(pattern).parts)
    names = glob.glob(pattern, root_dir=root, recursive=True)
    return mix(sorted(name for name in names if skipped.isdisjoint(Path(name).parts)))[:16]


def _content_digest(path: Path) -> str:
    try:
        status = path.stat()
        stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        if (cached := _digest_cache.get(path)) and cached[0] == stamp:
            return cached[1]
        if not path.is_file():
            return ABSENT
        with path.open("rb") as file:
            digest = file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ABSENT
    # File times are coarse, so a file changed just now could change again under the same stamp.
    if time.time() - status.st_ctime > 2:
        _digest_cache[path] = stamp, digest
    return digest


def lists_any(key: str, paths: Iterable[str]) -> bool:
    """Whether the key is a listing that would include one of these paths."""
    pattern = key.removeprefix(LISTING).replace("**/", "*")
    return key.startswith(LISTING) and any(fnmatch(path, pattern) for path in paths)


def is_removed_temporary(key: str) -> bool:
    """Whether the key is a temporary file or folder that has since been removed, which is not an edit."""
    path = key.removeprefix(LISTING)
    return os.path.isabs(path) and not glob.glob(path, recursive=True) and not os.path.exists(path)


class FileDigests:
    """The current digests of files. Each file is read at most once."""

    def __init__(self, root: Path) -> None:
        self.digest = cache(partial(digest_of, root))

    def changed(self, *recorded: Mapping[str, str]) -> str | None:
        """Return a file whose digest differs from the recorded one, if there is such a file."""
        for digests in recorded:
            for key, digest in digests.items():
                if digest not in NOT_FOLLOWED and digest != self.digest(key) and not is_removed_temporary(key):
                    return key
        return None
