"""Records which files a call opens and which folders it lists, through an audit hook."""

import glob
import os
import re
import sys
import traceback
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from oryxnb._fingerprint.files.caches import CacheUse
from oryxnb._fingerprint.files.digests import (
    LISTING,
    NOT_FOLLOWED,
    OUTSIDE,
    REWRITTEN,
    digest_of,
    is_removed_temporary,
    lists_any,
    locate,
)
from oryxnb._fingerprint.libraries import is_library_file

_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob"})
# A library's function that reads the file or folder that it is given.
_READER = re.compile(r"open|(im)?read(_\w+)?|load(_\w+|txt)?|genfromtxt")
_PATH_MODULES = frozenset({"os", "pathlib", "glob"})
_GLOBBING = frozenset({"glob", "rglob", "_select_from", "_iterate_directories"})
_SOURCE_READERS = ("_bootstrap_external>", "zipimport>", f"{os.sep}tokenize.py", f"{os.sep}linecache.py")
_WRITES = os.O_WRONLY | os.O_TRUNC | os.O_EXCL


@dataclass(slots=True)
class OpenedFiles:
    """The files that one attempt opened, by their path from the project root.

    Attributes:
        read: Each file's digest when it was opened, or a placeholder from `digests`.
        writable: The files opened for both reading and writing. They count as `written` only if they change.
    """

    root: Path
    caches: CacheUse
    read: dict[str, str] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    writable: set[str] = field(default_factory=set)

    def record(self, key: str, digest: str) -> None:
        self.caches.record_read(key, self.read.setdefault(key, digest))

    def inputs(self, written: set[str]) -> dict[str, str]:
        """Return the digests for the attempt's record. `written` has the files that any call of this code wrote."""
        written |= self.written
        digests = {}
        for key, digest in (self.caches.files() | self.read).items():
            if not is_removed_temporary(key):
                is_state = key in written or lists_any(key, written)
                digests[key] = REWRITTEN if is_state and digest not in NOT_FOLLOWED else digest
        return digests


current: ContextVar[OpenedFiles | None] = ContextVar("oryxnb_opens", default=None)


def _package(frame: FrameType) -> str:
    if frame.f_code.co_filename.startswith("<frozen importlib"):
        return "importlib"
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _library_frames(opener: FrameType) -> list[FrameType]:
    """Return the frames from the one that opened a file up to, but not including, the user's code."""
    frames = []
    for frame, _ in traceback.walk_stack(opener):
        if not is_library_file(frame.f_code.co_filename):
            break
        frames.append(frame)
    return frames


def _is_importing(frames: list[FrameType]) -> bool:
    return any(_package(frame) == "importlib" for frame in frames)


def _requested_by_user(frames: list[FrameType]) -> bool:
    """Whether the user's code asked for this file, rather than a library for its internal use."""
    if not frames:
        return True
    if _is_importing(frames):
        return False
    called = frames[-1]
    return _package(called) in _PATH_MODULES or bool(_READER.fullmatch(called.f_code.co_name))


def _record_read(opened: OpenedFiles, key: str, *, followed: bool) -> None:
    if key not in opened.written:
        opened.record(key, opened.read.get(key) or (digest_of(opened.root, key) if followed else OUTSIDE))


def _record_open(opened: OpenedFiles, opener: FrameType, name: Any, flags: int) -> None:
    # Imports and tracebacks read code, which the fingerprint covers.
    if isinstance(name, int) or opener.f_code.co_filename.endswith(_SOURCE_READERS):
        return
    location = locate(opened.root, os.fsdecode(name), by_user=_requested_by_user(_library_frames(opener)))
    if location is None or (opened.root / location.key).is_dir():
        return
    if flags & _WRITES:
        opened.written.add(location.key)
        return
    _record_read(opened, location.key, followed=location.followed)
    if flags & os.O_RDWR and location.followed:
        opened.writable.add(location.key)


def _record_listing(opened: OpenedFiles, opener: FrameType, event: str, arguments: tuple[Any, ...]) -> None:
    """Record a folder listing, since a new file changes what a call that looks for files would read."""
    frames = _library_frames(opener)
    if isinstance(arguments[0], int) or _is_importing(frames):
        return
    argument = os.fsdecode(arguments[0] or ".")
    if event == "glob.glob/2":
        folder, pattern = _split_glob(os.path.join(glob.escape(os.fsdecode(arguments[2] or "")), argument))
    elif event.startswith("pathlib"):
        folder, pattern = argument, f"**/{arguments[1]}" if event.endswith("rglob") else str(arguments[1])
    elif any(_package(frame) == "glob" or frame.f_code.co_name in _GLOBBING for frame in frames):
        return  # One step of a glob, which has been recorded as a whole.
    else:
        folder, pattern = argument, "*"
    by_user = _requested_by_user(frames)
    location = locate(opened.root, folder, by_user=by_user)
    if location is None or ".git" in Path(location.key).parts:
        return
    # Libraries search the root and the system for their internal files, but a project's folders only when told to.
    if by_user or not (location.key == "." or os.path.isabs(location.key)):
        key = LISTING + (Path(glob.escape(location.key)) / pattern).as_posix()
        _record_read(opened, key, followed=location.followed)


def _split_glob(pattern: str) -> tuple[str, str]:
    """Split a glob into the folder in which it starts and the remaining pattern."""
    path = Path(pattern)
    folder = next(ancestor for ancestor in (path, *path.parents) if not glob.has_magic(str(ancestor)))
    return str(folder), str(path.relative_to(folder))


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    """The audit hook, which does nothing outside a call."""
    if event not in _EVENTS or (opened := current.get()) is None or (opener := sys._getframe().f_back) is None:
        return
    token = current.set(None)  # Taking a digest opens files too.
    try:
        if event == "open":
            _record_open(opened, opener, arguments[0], arguments[2])
        else:
            _record_listing(opened, opener, event, arguments)
    finally:
        current.reset(token)


class OpenWatcher:
    """A context manager that records in `opened` the files opened in this context, or in any copied from it."""

    def __init__(self, opened: OpenedFiles) -> None:
        self._opened = opened

    def __enter__(self) -> None:
        self._token = current.set(self._opened)

    def __exit__(self, *_: object) -> None:
        current.reset(self._token)
        opened = self._opened
        for key in tuple(opened.writable):
            if key in opened.read and opened.read[key] != digest_of(opened.root, key):
                opened.written.add(key)
