"""Sees which files a call opens and which folders it lists, through an audit hook."""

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

from oryxnb._fingerprint.files import locations
from oryxnb._fingerprint.files.caches import CacheUse
from oryxnb._fingerprint.files.digests import (
    LISTING,
    NOT_FOLLOWED,
    OUTSIDE,
    REWRITTEN,
    digest_of,
    is_cleared_away,
    lists_any,
)
from oryxnb._fingerprint.libraries import is_library_file

_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob"})
# A library's function that reads the file or folder that it is given.
_READER = re.compile(r"open|(im)?read(_\w+)?|load(_\w+|txt)?|genfromtxt")
_PATH_MODULES = frozenset({"os", "pathlib", "glob"})
_GLOBBING = frozenset({"glob", "rglob", "_select_from", "_iterate_directories"})
_READ_CODE = ("_bootstrap_external>", "zipimport>", f"{os.sep}tokenize.py", f"{os.sep}linecache.py")
_WRITES = os.O_WRONLY | os.O_TRUNC | os.O_EXCL


@dataclass(slots=True)
class Opens:
    """The files that one attempt opened, by their path from the project root.

    Attributes:
        read: Each one's digest when it was opened, as `digests` spells it.
        writable: Those that were opened to read and write at once. They are `written` only if they change.
    """

    root: Path
    caches: CacheUse
    read: dict[str, str] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    writable: set[str] = field(default_factory=set)

    def note(self, key: str, digest: str) -> None:
        self.caches.note_read(key, self.read.setdefault(key, digest))

    def inputs(self, written: set[str]) -> dict[str, str]:
        """What its record rests on. `written` has the files that any call of this code wrote, which are its state."""
        written |= self.written
        found = {}
        for key, digest in (self.caches.files() | self.read).items():
            if not is_cleared_away(key):
                is_state = key in written or lists_any(key, written)
                found[key] = REWRITTEN if is_state and digest not in NOT_FOLLOWED else digest
        return found


current: ContextVar[Opens | None] = ContextVar("oryxnb_opens", default=None)


def _package(frame: FrameType) -> str:
    if frame.f_code.co_filename.startswith("<frozen importlib"):
        return "importlib"
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _library_frames(opener: FrameType) -> list[FrameType]:
    """The frames from the one that opened a file out to the user's code, which is not among them."""
    frames = []
    for frame, _ in traceback.walk_stack(opener):
        if not is_library_file(frame.f_code.co_filename):
            break
        frames.append(frame)
    return frames


def _importing(frames: list[FrameType]) -> bool:
    return any(_package(frame) == "importlib" for frame in frames)


def _user_asked(frames: list[FrameType]) -> bool:
    """Whether the user's code asked for this file, as against a library that wanted it for itself."""
    if not frames:
        return True
    if _importing(frames):
        return False
    called = frames[-1]
    return _package(called) in _PATH_MODULES or bool(_READER.fullmatch(called.f_code.co_name))


def _note_read(opens: Opens, key: str, *, followed: bool) -> None:
    if key not in opens.written:
        opens.note(key, opens.read.get(key) or (digest_of(opens.root, key) if followed else OUTSIDE))


def _note_open(opens: Opens, opener: FrameType, name: Any, flags: int) -> None:
    # Imports and tracebacks read code, which the fingerprint covers.
    if isinstance(name, int) or opener.f_code.co_filename.endswith(_READ_CODE):
        return
    place = locations.of(opens.root, os.fsdecode(name), asked=_user_asked(_library_frames(opener)))
    if place is None or (opens.root / place.key).is_dir():
        return
    if flags & _WRITES:
        opens.written.add(place.key)
        return
    _note_read(opens, place.key, followed=place.followed)
    if flags & os.O_RDWR and place.followed:
        opens.writable.add(place.key)


def _note_listing(opens: Opens, opener: FrameType, event: str, arguments: tuple[Any, ...]) -> None:
    """A new file changes what a call would read, if the call looks for files."""
    frames = _library_frames(opener)
    if isinstance(arguments[0], int) or _importing(frames):
        return
    given = os.fsdecode(arguments[0] or ".")
    if event == "glob.glob/2":
        folder, pattern = _split(os.path.join(glob.escape(os.fsdecode(arguments[2] or "")), given))
    elif event.startswith("pathlib"):
        folder, pattern = given, f"**/{arguments[1]}" if event.endswith("rglob") else str(arguments[1])
    elif any(_package(frame) == "glob" or frame.f_code.co_name in _GLOBBING for frame in frames):
        return  # One step of a glob, which has been noted whole.
    else:
        folder, pattern = given, "*"
    asked = _user_asked(frames)
    place = locations.of(opens.root, folder, asked=asked)
    if place is None or ".git" in Path(place.key).parts:
        return
    # Libraries search the root and the system for things of their own, but a project's folders only when told to.
    if asked or not (place.key == "." or os.path.isabs(place.key)):
        key = LISTING + (Path(glob.escape(place.key)) / pattern).as_posix()
        _note_read(opens, key, followed=place.followed)


def _split(pattern: str) -> tuple[str, str]:
    """The folder in which a glob starts, and the rest of it."""
    path = Path(pattern)
    folder = next(each for each in (path, *path.parents) if not glob.has_magic(str(each)))
    return str(folder), str(path.relative_to(folder))


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    """The audit hook. It is idle outside a call."""
    if event not in _EVENTS or (opens := current.get()) is None or (opener := sys._getframe().f_back) is None:
        return
    token = current.set(None)  # Taking a digest opens files too.
    try:
        if event == "open":
            _note_open(opens, opener, arguments[0], arguments[2])
        else:
            _note_listing(opens, opener, event, arguments)
    finally:
        current.reset(token)


class Watching:
    """While its `with` block runs, notes in `opens` what this context, and any copied from it, opens."""

    def __init__(self, opens: Opens) -> None:
        self._opens = opens

    def __enter__(self) -> None:
        self._token = current.set(self._opens)

    def __exit__(self, *_: object) -> None:
        current.reset(self._token)
        opens = self._opens
        for key in tuple(opens.writable):
            if key in opens.read and opens.read[key] != digest_of(opens.root, key):
                opens.written.add(key)
