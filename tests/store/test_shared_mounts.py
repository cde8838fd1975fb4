"""A store on a network file system is used by one host at a time, and with no write-ahead log."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import oryxnb as ev
from oryxnb._store import hosts
from tests.store.commands import rows, store
from tests.support.provider import asker
from tests.support.sweeps import numbers

# A run that holds the store until its standard input ends.
ANOTHER = """
import socket, sys
if name := sys.argv[1]:
    socket.gethostname = lambda: name
import oryxnb as ev

def wait(text):
    print("running", flush=True)
    return sys.stdin.read()

ev.sweep(wait, cases=["a"], confirm=False)
"""


@pytest.fixture
def mount(project, monkeypatch):
    def mounted(kind="nfs4"):
        Path("mounts").write_text(f"/dev/sda / ext4 rw 0 0\nfiler:/export {project.resolve()} {kind} rw 0 0\n")
        monkeypatch.setattr("oryxnb._store.hosts.MOUNTS", project / "mounts")

    monkeypatch.setattr(hosts, "_PATIENCE_S", 0.1)
    return mounted


@pytest.fixture
def start():
    started = []

    def running(host):
        Path("another.py").write_text(ANOTHER)
        started.append(
            subprocess.Popen([sys.executable, "another.py", host], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert started[-1].stdout.readline() == b"running\n"
        return started[-1]

    yield running
    for process in started:
        with process:
            process.kill()


def journal_mode():
    with closing(sqlite3.connect(".oryxnb/cache.db")) as db:
        return db.execute("PRAGMA journal_mode").fetchone()[0]


def claims():
    return list(Path(".oryxnb/hosts").iterdir())


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("kind", "mode"),
    [("nfs4", "delete"), ("fuse.drive", "delete"), ("fuse", "delete"), ("virtiofs", "delete"), ("xfs", "wal")],
)
def test_only_a_local_disk_has_a_write_ahead_log(mount, kind, mode):
    mount(kind)
    seen = ev.sweep(lambda n: Path(".oryxnb/cache.db-shm").exists(), cases=numbers(3), confirm=False).df["output"]
    assert (journal_mode(), set(seen)) == (mode, {mode == "wal"})


def test_a_store_with_a_log_that_a_killed_run_left_opens_whole(mount, start):
    sweep = ev.Sweep(str, cases=numbers(5))
    killed = start("")  # While it has the store open, the log is not folded into the database.
    sweep.run(confirm=False)
    killed.kill()
    killed.wait()
    assert Path(".oryxnb/cache.db-wal").stat().st_size
    mount()
    assert (sweep.plan().cached_calls, journal_mode(), claims()) == (5, "delete", [])
    assert ev.sweep(str, cases=numbers(7), confirm=False).new_calls == 2
    assert (journal_mode(), claims()) == ("delete", [])


def test_a_second_host_is_refused_before_it_spends_and_has_its_turn_afterwards(mount, start, provider):
    mount()
    sweep = ev.Sweep(asker(provider.url), cases=numbers(4), name="ask")
    sweep.check()
    other = start("gpu-2")  # It knows of no mount, as the host that serves one does not.
    before = rows()
    for use in (sweep.plan, lambda: sweep.run(confirm=False), ev.history):
        with pytest.raises(ev.StoreError, match="the host 'gpu-2' is using it"):
            use()
    for flags in (["--repair"], ["--prune", "ask", "--yes"]):
        assert "gpu-2" in store(*flags, code=2)
    assert (len(provider.requests), rows()) == (1, before)
    other.communicate()
    assert (sweep.run(confirm=False).complete, len(provider.requests), other.returncode) == (True, 4, 0)


def test_two_processes_of_one_host_share_it(mount, start):
    mount()
    ev.sweep(str, cases=numbers(1), confirm=False)
    other = start("")
    assert ev.sweep(str, cases=numbers(50), confirm=False).complete
    other.communicate()
    assert (other.returncode, claims()) == (0, [])


def test_the_turn_of_a_host_that_died_runs_out(mount, start):
    mount()
    sweep = ev.Sweep(str, cases=numbers(2))
    sweep.check()
    start("gpu-2").kill()
    with pytest.raises(ev.StoreError, match="if it has died"):
        sweep.plan()
    for claim in claims():
        os.utime(claim, (time.time() - hosts.EXPIRY_S - 5,) * 2)
    assert (sweep.run(confirm=False).new_calls, claims()) == (1, [])


def test_a_run_renews_its_turn_and_stops_if_it_loses_it(mount, monkeypatch):
    mount()
    monkeypatch.setattr(hosts, "_RENEW_S", 0.01)

    def target(n):
        for claim in claims():
            os.utime(claim, (0, 0))
            while not claim.stat().st_mtime:
                time.sleep(0.01)
            claim.unlink()
        return n

    with pytest.raises(ev.StoreError, match="no longer has the store"):
        ev.sweep(target, cases=numbers(3), concurrency=1, timeout=30, confirm=False)
    assert not any(key.startswith("call/") for key in rows())
