"""Whether a file is followed, only named, or no input at all, going by where it is."""

import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from oryxnb._fingerprint.libraries import is_library_file

NEVER_INPUT = frozenset({".oryxnb", "__pycache__", "site-packages", "dist-packages"})
# In a project that is someone's home folder, libraries keep things of their own here.
TOOL_FOLDERS = frozenset({".git", ".cache", ".config", ".local", ".ipython"})
_NO_FILES = ("/proc/", "/dev/", "/sys/")
_SYSTEM = ("/etc/", "/usr/", "/lib/", "/run/", "/var/run/", "/private/etc/", "/System/", "/Library/")


class Location(NamedTuple):
    """`key` is the path from the project root, or else the whole of it. One that is not `followed` is named."""

    key: str
    followed: bool


def in_project(root: Path, path: Path) -> Path | None:
    """An absolute path as seen from the root, also where it reaches the root through a link."""
    if path.is_relative_to(root):
        return path.relative_to(root)
    for folder in (*reversed(path.parents), path):
        if (real := folder.resolve()).is_relative_to(root):
            return (real / path.relative_to(folder)).relative_to(root)
    return None


def _is_a_librarys_own(path: Path) -> bool:
    in_system = path.as_posix().startswith(_SYSTEM) or path.is_relative_to(sys.base_prefix)
    return in_system or any(part.startswith(".") or part.lower().endswith(("cache", "caches")) for part in path.parts)


def of(root: Path, name: str, *, asked: bool) -> Location | None:
    """None for what is no input. `asked` is whether the user's code asked for it, and not just a library."""
    path = Path(os.path.abspath(name))
    if path.name in (".env", ".envrc") or path.name.startswith(".env.") or name.startswith(_NO_FILES):
        return None  # A .env file holds keys; what else it sets is followed as variables.
    if (inside := in_project(root, path)) is not None:
        passed_over = NEVER_INPUT if asked else NEVER_INPUT | TOOL_FOLDERS
        return Location(inside.as_posix(), followed=True) if passed_over.isdisjoint(inside.parts) else None
    path = path.resolve()
    if is_library_file(f"{path}{os.sep}") or not NEVER_INPUT.isdisjoint(path.parts):
        return None
    if not asked and _is_a_librarys_own(path):
        return None
    temporary = Path(tempfile.gettempdir()).resolve()
    if not path.is_relative_to(temporary):
        return Location(path.as_posix(), followed=False)
    # Files from a git ref are laid out there, and are known by their commit.
    from_git = path.relative_to(temporary).as_posix().startswith("oryxnb-")
    return None if from_git else Location(path.as_posix(), followed=True)
