"""Tells whether a folder is on a file system whose locks SQLite cannot rely on."""

import re
from pathlib import Path

MOUNTS = Path("/proc/mounts")

# Any other type, such as NFS, Colab's Drive or rclone, may be mounted on several hosts at once.
_LOCAL = re.compile(
    r"ext[234]|xfs|btrfs|zfs|f2fs|jfs|bcachefs|reiserfs|tmpfs|ramfs|rootfs|overlay|aufs|ecryptfs|squashfs|erofs"
    r"|vfat|exfat|ntfs3?|hfsplus|fuseblk|fuse\.fuse-overlayfs"
)


def is_remote(folder: Path) -> bool:
    kind = _file_system(folder)
    return bool(kind) and not _LOCAL.fullmatch(kind)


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
