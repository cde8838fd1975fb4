"""Tracks which process is making which call, so that two processes on one store pay once.

A lease is a lock on one byte of a file. The system drops it when its holder dies, however it dies.
"""

import errno
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path

from oryxnb._core.atomic_write import PRIVATE_MODE
from oryxnb._core.errors import StoreError
from oryxnb._store import hosts

# Each process with a run in progress holds a shared lock on this byte, which is past every lease.
_PRESENCE_BYTE = 2**40

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, offset: int, hold: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if hold else msvcrt.LK_UNLCK, 1)

    def _register_run(descriptor: int, first_in_process: bool) -> int | None:
        """Lock one byte per process. Windows has no shared locks, so no run can know that it is the only one."""
        if first_in_process:
            _lock(descriptor, _PRESENCE_BYTE + os.getpid(), True)
        return None

    def _lock_out_runs(descriptor: int) -> None:
        os.lseek(descriptor, _PRESENCE_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 2**31 - 1)

else:
    import fcntl

    def _lock(descriptor: int, offset: int, hold: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if hold else fcntl.LOCK_UN, 1, offset)

    def _register_run(descriptor: int, first_in_process: bool) -> int | None:
        """Grow the file, so that other runs can detect this one. Return its size if there are no others."""
        alone = False
        with suppress(BlockingIOError, PermissionError):
            if first_in_process:
                _lock(descriptor, _PRESENCE_BYTE, True)
                alone = True
        if not alone:
            fcntl.lockf(descriptor, fcntl.LOCK_SH, 1, _PRESENCE_BYTE)
        os.write(descriptor, b".")
        size = os.fstat(descriptor).st_size
        fcntl.lockf(descriptor, fcntl.LOCK_SH, 1, _PRESENCE_BYTE)
        return size if alone else None

    def _lock_out_runs(descriptor: int) -> None:
        _lock(descriptor, _PRESENCE_BYTE, True)


@dataclass
class _LockFile:
    """A descriptor that a process's runs share, since closing any descriptor releases all its POSIX locks."""

    descriptor: int
    users: int = 0
    holders: dict[int, "Leases"] = field(default_factory=dict)


_files: dict[Path, _LockFile] = {}
_guard = threading.RLock()


@contextmanager
def exclusive_use(folder: Path, action: str) -> Iterator[None]:
    """Raise `StoreError` if a run is using the store. A run that starts during the block waits for it to end."""
    path = folder / "leases"
    busy = f"A run is using the store at {folder}, so it was not {action}. Wait for the run to end, or stop it."
    with _guard, ExitStack() as opened:
        hosts.lock(folder, opened)
        if path in _files:
            raise StoreError(busy)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, PRIVATE_MODE)
        except OSError as error:
            raise StoreError(f"Could not use {path}: {error}. Check its permissions and the disk.") from error
        opened.callback(os.close, descriptor)
        try:
            _lock_out_runs(descriptor)
        except OSError as error:
            is_locked = error.errno in (errno.EACCES, errno.EAGAIN)
            raise StoreError(busy if is_locked else f"Could not lock {path}: {error}.") from error
        yield


class Leases:
    """One run's leases on a store."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "leases"
        with _guard:
            try:
                if self._path not in _files:
                    _files[self._path] = _LockFile(
                        os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, PRIVATE_MODE)
                    )
                self._file = _files[self._path]
                self._size = _register_run(self._file.descriptor, not self._file.users)
            except OSError as error:
                raise StoreError(f"Could not use {self._path}: {error}. Check its permissions and the disk.") from error
            self._file.users += 1

    @property
    def is_only_run(self) -> bool:
        """Whether no other run can have done leased work since this one began."""
        return self._size is not None and os.lseek(self._file.descriptor, 0, os.SEEK_END) == self._size

    def take(self, key: str) -> int | None:
        """Return a lease on `key`, or None while another run holds it."""
        offset = int.from_bytes(blake2b(key.encode(), digest_size=5).digest())
        with _guard:
            if holder := self._file.holders.get(offset):
                return offset if holder is self else None
            try:
                _lock(self._file.descriptor, offset, True)
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    return None
                raise StoreError(f"Could not lock {self._path}: {error}. Put the store on a local disk.") from error
            self._file.holders[offset] = self
        return offset

    def release(self, lease: int) -> None:
        with _guard:
            if self._file.holders.get(lease) is self:
                del self._file.holders[lease]
                _lock(self._file.descriptor, lease, False)

    def close(self) -> None:
        with _guard:
            for lease in list(self._file.holders):
                self.release(lease)
            self._size = None
            self._file.users -= 1
            if not self._file.users:
                os.close(_files.pop(self._path).descriptor)
