"""Decides from a file's location whether it is tracked, only reported by name, or not an input at all."""

import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from oryxnb._fingerprint.libraries import is_library_file

NEVER_INPUT = frozenset({".oryxnb", "__pycache__", "site-packages", "dist-packages"})
# Libraries keep their files in these folders, which matters when the project root is a home folder.
TOOL_FOLDERS = frozenset({".git", ".cache", ".config", ".local", ".ipython"})
_VIRTUAL_FOLDERS = ("/proc/", "/dev/", "/sys/")
_SYSTEM_FOLDERS = ("/etc/", "/usr/", "/lib/", "/run/", "/var/run/", "/private/etc/", "/System/", "/Library/")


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
