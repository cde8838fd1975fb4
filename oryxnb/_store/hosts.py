"""Restricts a store on a network file system to one host at a time.

File locks there may work only among the processes of one host. So a process that opens the store first writes a claim
file into `hosts/`, and then looks for the files of other hosts. If two hosts arrive at once, at least one sees the
other.
"""

import errno
import os
import random
import re
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from oryxnb._core.atomic_write import PRIVATE_MODE
from oryxnb._core.errors import StoreError

MOUNTS = Path("/proc/mounts")
# Any other type, such as NFS, Colab's Drive or rclone, may be mounted on several hosts at once.
_LOCAL = re.compile(
    r"ext[234]|xfs|btrfs|zfs|f2fs|jfs|bcachefs|reiserfs|tmpfs|ramfs|rootfs|overlay|aufs|ecryptfs|squashfs|erofs"
    r"|vfat|exfat|ntfs3?|hfsplus|fuseblk|fuse\.fuse-overlayfs"
)

FOLDER = "hosts"
# A claim that has not been renewed for this long belongs to a host that has died.
EXPIRY_S = 120.0
_RENEW_S = 10.0
# How long to wait for the lock: enough for another host to compute a bill.
_PATIENCE_S = 3.0
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def _file_system_type(folder: Path) -> str:
    """Return the file system's type, or "" if unknown. It is known on Linux, and for a network path on Windows."""
    if folder.drive.startswith("\\\\"):
        return "smb"
    try:
        lines = [line.split() for line in MOUNTS.read_text(errors="replace").splitlines()]
    except OSError:
        return ""
    # A space in a path is written \040.
    kinds = {re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), line[1]): line[2] for line in lines if len(line) > 2}
    return next((kinds[str(path)] for path in (folder, *folder.parents) if str(path) in kinds), "")


def _is_shared(store: Path) -> bool:
    """Whether other hosts may use the store. The host that serves the mount can tell only from the `hosts/` folder."""
    if (store / FOLDER).is_dir():
        return True
    kind = _file_system_type(store)
    return bool(kind) and not _LOCAL.fullmatch(kind)


def _host_id() -> str:
    """Identify this host. Two machines may share a name, but not a boot id."""
    boot = _BOOT_ID.read_text()[:8] if _BOOT_ID.exists() else ""
    return f"{quote(socket.gethostname(), safe='')}+{boot}"


class HostLock:
    """One process's claim file, `<host name>+<boot id>+<random>`, which a thread renews."""

    def __init__(self, store: Path) -> None:
        self.users = 0
        self._store, self._host, self._released = store, _host_id(), threading.Event()
        self._path = store / FOLDER / f"{self._host}+{os.urandom(6).hex()}"
        self.writable = True
        deadline = time.monotonic() + _PATIENCE_S
        while holder := self._try_claim():
            self._remove()
            if time.monotonic() > deadline:
                raise StoreError(
                    f"The store at {store} is on a shared file system, and the host {holder!r} is using it. Only one"
                    f" host can at a time. Wait for its run to end or, if it has died, for {EXPIRY_S / 60:g} minutes;"
                    " or give this host a store of its own, with store= or ORYXNB_STORE."
                )
            time.sleep(random.SystemRandom().uniform(0.05, 0.3))  # The app may have seeded the module's generator.
        threading.Thread(target=self._renew, name="oryxnb-hosts", daemon=True).start()

    def _try_claim(self) -> str | None:
        """Write the claim, and return the name of another host that has a live one."""
        try:
            self._path.parent.mkdir(0o700, exist_ok=True)
            self._path.touch(PRIVATE_MODE)
            now = self._path.stat().st_mtime  # By the server's clock, since those of two hosts may differ.
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM):
                raise
            self.writable, now = False, time.time()
        for path in list(self._path.parent.glob("*+*+*")):
            with suppress(FileNotFoundError):
                if now - path.stat().st_mtime <= EXPIRY_S:
                    if path.name.rpartition("+")[0] != self._host:
                        return unquote(path.name.partition("+")[0])
                elif self.writable:
                    path.unlink()
        return None

    def _renew(self) -> None:
        while not self._released.wait(_RENEW_S):
            with suppress(OSError), self._path.open("r+b") as file:  # A removed claim is not recreated.
                file.write(b".")

    def check(self) -> None:
        """Raise `StoreError` if the lock has passed to another host."""
        if not self._path.exists() and self._path.parent.exists():  # A store that was removed has its own error.
            raise StoreError(
                f"This host no longer has the store at {self._store} to itself: it was silent for over"
                f" {EXPIRY_S / 60:g} minutes, and another took its turn."
            )

    def _remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def release(self) -> None:
        self._released.set()
        self._remove()


_locks: dict[tuple[int, Path], HostLock] = {}
_guard = threading.RLock()


def lock(store: Path, opened: ExitStack) -> HostLock | None:
    """On a shared file system, lock out other hosts until `opened` is closed, or raise if one has the lock.

    Readers need the lock too, since even a reader would roll back another host's journal.
    """
    if not _is_shared(store):
        return None
    key = (os.getpid(), store)
    with _guard:
        host_lock = _locks[key] = _locks.get(key) or HostLock(store)
        host_lock.users += 1
    opened.callback(_unlock, key)
    return host_lock


def _unlock(key: tuple[int, Path]) -> None:
    with _guard:
        _locks[key].users -= 1
        if not _locks[key].users:
            _locks.pop(key).release()
