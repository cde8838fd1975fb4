import os
import resource
from contextlib import suppress
from pathlib import Path

import pytest

import oryxnb as ev
from oryxnb._core.atomic_write import open_atomic, write_atomic


def test_a_write_that_the_disk_cuts_short_leaves_the_old_file_and_nothing_else():
    path = write_atomic("out/report.md", "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(ev.StoreError, match=r"File too large\. The file that was there is unchanged"):
            write_atomic(path, "new" * 1000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "old"
    assert os.listdir("out") == ["report.md"]


def test_an_interrupt_leaves_the_old_file():
    path = write_atomic("a.txt", "old")
    with suppress(KeyboardInterrupt), open_atomic(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_text(), os.listdir()) == ("old", ["a.txt"])


def test_a_link_is_followed_and_permissions_are_kept():
    private = write_atomic("private.txt", "old")
    private.chmod(0o600)
    Path("link.txt").symlink_to(private)
    write_atomic("link.txt", "new\r\n")
    assert Path("link.txt").is_symlink()
    assert (private.read_bytes(), private.stat().st_mode & 0o777) == (b"new\r\n", 0o600)


@pytest.mark.parametrize(
    ("path", "cause"), [(".", "is a folder"), ("new/", "is a folder"), ("a.txt/b.txt", "is a file, not a folder")]
)
def test_a_path_that_cannot_be_a_file_is_named(path, cause):
    write_atomic("a.txt", "")
    with pytest.raises(ev.StoreError, match=cause):
        write_atomic(path, "text")
