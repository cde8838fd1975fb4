"""Stores that are damaged, read-only or in use."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import oryxnb as ev
from oryxnb._store import records
from oryxnb._store.disk import Cache
from tests.store.commands import edit_store, rows, store
from tests.support.sweeps import correct, numbers

PAGE = 4096


def padded(n):
    return f"output {n} " + "x" * (9000 if n % 20 == 0 else 300)


def sweep(**options):
    return ev.Sweep(padded, cases=numbers(100), evaluators=[correct], **options)


def overwrite(path, at, data):
    with open(path, "r+b") as file:
        file.seek(at)
        file.write(data)


def test_a_zeroed_page_names_the_repair_which_saves_the_rest_and_keeps_the_file():
    sweep().run(confirm=False)
    assert "is sound" in store("--repair")
    database = Path(".oryxnb/cache.db")
    overwrite(database, database.read_bytes().index(b"output 51 ") // PAGE * PAGE, bytes(PAGE))
    damaged = database.read_bytes()
    with pytest.raises(ev.StoreError, match="oryxnb store --repair") as raised:
        sweep().plan()
    assert "permissions" not in str(raised.value)
    said, due = store("--repair"), sweep().plan().new_calls
    assert 0 < due < 12
    assert f"Saved {100 - due} calls" in said
    assert f"Lost: at least {due} call" in said
    assert [file.read_bytes() for file in Path(".oryxnb").glob("*.damaged-*[0-9a-f]")] == [damaged]
    assert sweep().run(confirm=False).df["output"].tolist() == list(map(padded, range(100)))


def test_whichever_page_is_lost_the_store_is_read_or_repaired_and_no_record_is_altered():
    ev.Sweep(padded, cases=numbers(12), evaluators=[correct], store="sound").run(confirm=False)
    sound = rows("sound")
    for page in range(Path("sound/cache.db").stat().st_size // PAGE):
        shutil.rmtree(".oryxnb", ignore_errors=True)
        shutil.copytree("sound", ".oryxnb")
        overwrite(".oryxnb/cache.db", page * PAGE, (b"\x0d\xff" if page % 2 else b"\0\0") * (PAGE // 2))
        try:
            ev.history()
        except ev.StoreError as error:
            advice = str(error)
        else:
            advice = "--repair"
        assert "--repair" in advice
        store("--repair")
        assert rows().items() <= sound.items()
        assert len(rows()) > len(sound) / 2


@contextmanager
def with_a_log():
    """A store whose records are only in the write-ahead log, as after a kill."""
    ev.sweep(str, cases=numbers(1), confirm=False, store="live")
    with closing(sqlite3.connect("live/cache.db")) as holder:
        holder.execute("SELECT count(*) FROM Cache")
        ev.sweep(padded, cases=numbers(5), confirm=False, store="live")
        yield


def test_a_repair_takes_in_the_write_ahead_log():
    with with_a_log():
        shutil.copytree("live", ".oryxnb")
    Path(".oryxnb/format.json").write_text("{")
    assert "Saved 6 calls" in store("--repair")
    assert rows() == rows("live")


@contextmanager
def unprivileged():
    """Root may write anywhere."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("killed", [False, True])
def test_a_read_only_store_can_be_read_and_refuses_a_run_before_it_spends(killed):
    with tempfile.TemporaryDirectory() as folder:
        with with_a_log():
            shutil.copytree("live", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*-shm"))
        if not killed:
            rows(folder)  # The last to close folds the log in.
        assert Path(folder, "cache.db-wal").exists() == killed
        done, more = (ev.Sweep(padded, cases=numbers(n), store=folder) for n in (5, 6))
        expected = ev.Sweep(padded, cases=numbers(5), store="live").run()
        ev.load_run(ev.history(store="live")["run_id"].iloc[0], store="live")  # Every import is done while it can be.
        for path in [*Path(folder).iterdir(), Path(folder)]:
            path.chmod(0o555)
        with unprivileged():
            assert done.run().df.equals(expected.df)
            assert len(ev.history(store=folder)) == 2
            assert more.plan().new_calls == 1
            with pytest.raises(ev.StoreError, match="permissions"):
                more.run(confirm=False)


def test_a_record_whose_checksum_holds_but_which_is_no_object_is_one_miss():
    five = ev.Sweep(str, cases=numbers(5))
    five.run(confirm=False)
    for key, data in zip([key for key in rows() if key.startswith("call/")], (b"{", b"[]", b"{},{}"), strict=False):
        edit_store(["UPDATE Cache SET value = ? WHERE key = ?", [records._header(key, data) + data, key]])
    with pytest.warns(UserWarning, match="3 records"):
        assert five.plan().new_calls == 3


def test_a_run_whose_store_is_deleted_does_not_end_as_complete():
    def target(n):
        shutil.rmtree(".oryxnb", ignore_errors=True)
        return n

    with pytest.raises(ev.StoreError, match="removed or replaced"):
        ev.sweep(target, cases=numbers(3), confirm=False)


def test_commits_reach_the_drive_itself(project):
    with closing(Cache(project)) as cache:
        assert [cache._sql(f"PRAGMA {name}").fetchone() for name in ("fullfsync", "synchronous")] == [(1,), (2,)]
