"""Sees which files a call opens, through an audit hook, and digests their content."""

import glob
import os
import sys
import sysconfig
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import cache
from hashlib import file_digest
from pathlib import Path
from types import FrameType
from typing import Any

from oryxnb._fingerprint.digest import mix
from oryxnb._fingerprint.libraries import is_library_file

ABSENT = "absent"
OUTSIDE = "outside"
LISTING = "the files matching "

_NOT_PROJECT = frozenset(
    {
        ".git",
        ".cache",
        ".config",
        ".local",
        ".ipython",
        ".oryxnb",
        "__pycache__",
        "site-packages",
        "dist-packages",
    }
)
_LISTINGS = {"pathlib.Path.glob": "{1}", "pathlib.Path.rglob": "**/{1}", "glob.glob": "", "os.listdir": "*"}
_STDLIB = sysconfig.get_path("stdlib")
_digests: dict[str, tuple[tuple[int, ...], str]] = {}


@dataclass
class Opens:
    """The files that one attempt opened, by their path from the project root.

    Attributes:
        read: Each one's digest when it was opened; `OUTSIDE` for a file beyond the root.
            A key that starts with `LISTING` is a glob, and its digest is of the names that it matches.
        holders: The ids of the caches to look out for, by `module:qualname` or by library.
        kept_by: Those that were being filled when a file was read.
    """

    root: Path
    read: dict[str, str] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    on_read: Callable[[str, str], None] | None = None
    holders: Mapping[str, str] = field(default_factory=dict)
    kept_by: dict[str, set[str]] = field(default_factory=dict)


current: ContextVar[Opens | None] = ContextVar("oryxnb_opens", default=None)


def digest_of(root: Path, key: str) -> str:
    """What a key of `Opens.read` stands for now."""
    if not key.startswith(LISTING):
        return _content_digest(root / key)
    names = Context().run(glob.glob, key.removeprefix(LISTING), root_dir=root, recursive=True)
    return mix(sorted(name for name in names if _NOT_PROJECT.isdisjoint(Path(name).parts)))[:16]


def _content_digest(path: Path) -> str:
    """A digest of a file's bytes, read again only when its size or times have moved."""
    token = current.set(None)
    try:
        status = path.stat()
        stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        if (known := _digests.get(str(path))) and known[0] == stamp:
            return known[1]
        if not path.is_file():
            return ABSENT
        with path.open("rb") as file:
            digest = file_digest(file, "sha256").hexdigest()[:16]
        # File times are coarse, so a file changed just now could change again under the same stamp.
        if time.time() - status.st_ctime > 2:
            _digests[str(path)] = stamp, digest
        return digest
    except OSError:
        return ABSENT
    finally:
        current.reset(token)


def _opener() -> FrameType | None:
    """The frame that asked for the file, past pathlib and its like."""
    frame: FrameType | None = sys._getframe(3)
    while frame and frame.f_globals.get("__name__", "").startswith(("pathlib", "codecs", "gzip", "glob")):
        frame = frame.f_back
    return frame


def _note(opens: Opens, name: str | bytes | os.PathLike[str], flags: int) -> None:
    path, opener = Path(os.path.abspath(os.fsdecode(name))), _opener()
    source = opener.f_code.co_filename if opener else "<frozen"
    # Imports and tracebacks read code, which the fingerprint covers. A .env file holds keys.
    if source.startswith("<frozen") or source.endswith(("tokenize.py", "linecache.py")) or path.name.startswith(".env"):
        return
    if not path.is_relative_to(opens.root):
        path = path.resolve()
    inside = path.is_relative_to(opens.root)
    shown = path.relative_to(opens.root) if inside else path
    if not _NOT_PROJECT.isdisjoint(shown.parts) or path.is_relative_to(_STDLIB) or path.is_dir():
        return
    key, by_library = shown.as_posix(), source.startswith(_STDLIB) or "-packages" in source
    if flags & (os.O_WRONLY | os.O_RDWR):
        opens.written.add(key)
    elif inside and key not in opens.read:
        opens.read[key] = _content_digest(path)
        if opens.holders:
            stack = [(f.f_globals.get("__name__", ""), f.f_code.co_qualname) for f, _ in traceback.walk_stack(opener)]
            within = {where for module, name in stack for where in (f"{module}:{name}", module.partition(".")[0])}
            opens.kept_by[key] = {opens.holders[where] for where in within & opens.holders.keys()}
        if opens.on_read:
            opens.on_read(key, opens.read[key])
    elif not inside and not by_library and not key.startswith(("/proc/", "/dev/", "/sys/", tempfile.gettempdir())):
        opens.read[key] = OUTSIDE


def _note_listing(opens: Opens, event: str, arguments: tuple[Any, ...]) -> None:
    """A new file changes what a call would read, if the call looks for files."""
    opener = _opener()
    if opener is None or is_library_file(opener.f_code.co_filename) or isinstance(arguments[0], int):
        return
    folder, wanted = os.fsdecode(arguments[0] or "."), _LISTINGS[event].format(*arguments)
    pattern = Path(os.path.abspath(os.path.join(glob.escape(folder), wanted) if wanted else folder))
    if pattern.is_relative_to(opens.root) and _NOT_PROJECT.isdisjoint(pattern.parts[len(opens.root.parts) :]):
        key = LISTING + pattern.relative_to(opens.root).as_posix()
        opens.read.setdefault(key, digest_of(opens.root, key))


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (opens := current.get()) is not None and not isinstance(arguments[0], int):
        _note(opens, arguments[0], arguments[2])
    elif event in _LISTINGS and (opens := current.get()) is not None:
        _note_listing(opens, event, arguments)


@cache
def _install_hook() -> None:
    """Audit hooks cannot be removed, so this one waits for the first call and is idle between calls."""
    tempfile.gettempdir()  # Its first call opens a file.
    sys.addaudithook(_hook)


@contextmanager
def watching(opens: Opens) -> Iterator[None]:
    """Note in `opens` what this context, and any copied from it, opens."""
    _install_hook()
    token = current.set(opens)
    try:
        yield
    finally:
        current.reset(token)
