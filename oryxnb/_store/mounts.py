"""Tells whether a folder is on a file system whose locks SQLite cannot rely on."""

import re
import warnings
from pathlib import Path

MOUNTS = Path("/proc/mounts")

_NETWORK = ("nfs", "cifs", "smb", "afs", "9p", "lustre", "ceph", "gpfs", "beegfs", "glusterfs", "davfs", "vboxsf")
# Any other FUSE mount, such as Colab's Drive or rclone, is taken to be remote.
_LOCAL_FUSE = ("fuseblk", "fuse.fuse-overlayfs", "fuse.gocryptfs", "fuse.encfs", "fuse.bindfs", "fuse.mergerfs")


def warn_if_remote(folder: Path) -> None:
    kind = _file_system(folder)
    if kind.startswith(_NETWORK) or (kind.startswith("fuse") and kind not in _LOCAL_FUSE):
        warnings.warn(
            f"The store at {folder} is on a network file system ({kind}), where SQLite's locks are unreliable. "
            "Point store= or ORYXNB_STORE at a local disk, and keep a copy with `oryxnb store --export`.",
            stacklevel=2,
        )


def _file_system(folder: Path) -> str:
    """Its type, where the system says. That is Linux, and a network path on Windows."""
    if folder.drive.startswith("\\\\"):
        return "smb"
    try:
        lines = [line.split() for line in MOUNTS.read_text(errors="replace").splitlines()]
    except OSError:
        return ""
    # A space in a path is written \040.
    kinds = {re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), line[1]): line[2] for line in lines if len(line) > 2}
    return next((kinds[str(place)] for place in (folder, *folder.parents) if str(place) in kinds), "")
