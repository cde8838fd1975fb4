"""Each fault is met by real processes, on a real store."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

import oryxnb as ev
from oryxnb._store.disk import Cache
from tests.store.commands import edit_store, store
from tests.support.kernel import kernel
from tests.support.sweeps import numbers

SWEEP = """
import os, time
import oryxnb as ev

def target(inputs):
    with open("calls.log", "a") as log:
        log.write(f"{inputs['n']}\\n")
    time.sleep(3600 if os.path.exists(f"hang-{inputs['n']}") else 0.02)
    return "x" * 2000

sweep = ev.Sweep(target, cases=[{"n": n} for n in range(120)], concurrency=4)
"""
RUN = "result = sweep.run(confirm=False)\nprint(result.complete, result.new_calls)"


def calls():
    log = Path("calls.log")
    return Counter(log.read_text().split() if log.exists() else ())


def wait_for_calls(count):
    deadline = time.monotonic() + 120
    while calls().total() < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def started(then=RUN, sweep=SWEEP, arguments=()):
    if not Path("job.py").exists():  # A process that is starting may be reading it.
        Path("job.py").write_text(sweep + then)
    assert Path("job.py").read_text() == sweep + then, "The processes of one test share a script."
    with subprocess.Popen([sys.executable, "job.py", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def stored(code=SWEEP):
    namespace = {}
    Path("same.py").write_text(code)
    exec(compile(code, os.path.abspath("same.py"), "exec"), namespace)
    return namespace["sweep"]


def test_after_a_kill_only_calls_that_were_not_committed_are_repeated():
    with started() as process:
        wait_for_calls(60)
        process.send_signal(signal.SIGKILL)
    made, kept = calls().total(), stored().plan().cached_calls
    assert made - 16 <= kept <= made
    assert stored().run(confirm=False).new_calls == 120 - kept


def test_a_call_that_hangs_holds_up_no_other_and_is_the_only_one_repeated():
    Path("hang-5").touch()
    with started() as process:
        wait_for_calls(120)
        deadline = time.monotonic() + 120
        while stored().plan().cached_calls < 119:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        while process.poll() is None:
            assert time.monotonic() < deadline
            process.send_signal(signal.SIGINT)
            time.sleep(0.5)
        assert process.stdout.read().startswith("False")
    Path("hang-5").unlink()
    stored().run(confirm=False)
    assert [n for n, made in calls().items() if made > 1] == ["5"]


def test_a_kernel_interrupt_returns_the_partial_result_and_nothing_is_paid_twice(project):
    with kernel(project) as running:
        running.run(SWEEP)
        threading.Thread(target=lambda: (wait_for_calls(20), running.manager.interrupt_kernel())).start()
        assert running.run(RUN).startswith("False")
        assert running.run(RUN).startswith("True")
    assert set(calls().values()) == {1}
    assert len(calls()) == 120


def test_two_processes_on_one_store_pay_for_each_call_once():
    together = (
        "open(f'ready-{os.getpid()}', 'w')\nwhile sum('ready' in f for f in os.listdir()) < 2: time.sleep(0.01)\n"
    )
    with started(together + RUN) as one, started(together + RUN) as other:
        outcomes = [process.communicate(timeout=120)[0].split() for process in (one, other)]
    assert [complete for complete, _ in outcomes] == ["True", "True"]
    assert sum(int(made) for _, made in outcomes) == calls().total() == len(calls()) == 120


def test_a_run_that_began_alone_does_not_repeat_what_a_later_one_has_stored():
    waits = "time.sleep(3600 if os.path.exists(f\"hang-{inputs['n']}\") else 0.02)"
    slow = SWEEP.replace(waits, "while os.path.exists(f'hold-{os.getpid()}'): time.sleep(0.01)")
    Path("job.py").write_text(f"{slow}open(f'hold-{{os.getpid()}}', 'w')\n{RUN}")
    with subprocess.Popen([sys.executable, "job.py"], stdout=subprocess.PIPE, text=True) as first:
        wait_for_calls(4)
        threading.Thread(target=lambda: (wait_for_calls(120), os.remove(f"hold-{first.pid}"))).start()
        assert stored(slow).run(confirm=False).new_calls == 116
        assert first.communicate(timeout=120)[0] == "True 4\n"
    assert calls().total() == 120


FAST = """
import os, sys, time
import oryxnb as ev

async def target(inputs):
    with open("calls.log", "a") as log:
        log.write(f"{inputs['n']}\\n")
    while inputs["n"] == 3000 and os.path.exists(f"hold-{os.getpid()}"):
        time.sleep(0.01)
    return "x"

sweep = ev.Sweep(target, cases=[{"n": n} for n in range(4000)], concurrency=4)
if "hold" in sys.argv:
    open(f"hold-{os.getpid()}", "w")
"""


def test_a_fast_run_that_blocks_keeps_the_calls_it_began_and_leaves_the_rest_to_another():
    with started(sweep=FAST, arguments=["hold"]) as first:
        wait_for_calls(3001)
        with started(sweep=FAST) as other:
            wait_for_calls(3990)
            os.remove(f"hold-{first.pid}")
            outcomes = [process.communicate(timeout=120)[0].split() for process in (first, other)]
    assert [complete for complete, _ in outcomes] == ["True", "True"]
    assert sum(int(made) for _, made in outcomes) == calls().total() == len(calls()) == 4000


def test_a_run_that_joins_a_fast_one_repeats_none_of_its_calls():
    in_turn = """
if "join" in sys.argv:
    open("calls.log", "a")
    while os.path.getsize("calls.log") < 4000:
        time.sleep(0.001)
while not os.path.exists("calls.log"):
    time.sleep(0.01)
"""
    with started(in_turn + RUN, FAST) as first, started(in_turn + RUN, FAST, ["join"]) as other:
        outcomes = [process.communicate(timeout=120)[0].split() for process in (first, other)]
    assert [complete for complete, _ in outcomes] == ["True", "True"]
    assert sum(int(made) for _, made in outcomes) == calls().total() == len(calls()) == 4000


def test_a_live_run_bars_pruning_and_a_dead_one_gives_up_its_leases():
    Path("hang-0").touch()
    with started() as process:
        wait_for_calls(120)
        assert "A run is using the store" in store("--prune", "target", "--yes", code=2)
        assert "A run is using the store" in store("--repair", code=2)
        Path("hang-0").unlink()
        threading.Timer(1, process.kill).start()
        assert stored().run(confirm=False).complete
    assert calls()["0"] == 2


def test_a_full_disk_stops_the_spending_and_hands_back_what_is_in_memory():
    full = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
try:
    sweep.run(confirm=False)
except ev.StoreError as error:
    print(len(error.result.df), error)
"""
    with started(full) as process:
        rows, message = process.communicate(timeout=120)[0].split(" ", 1)
    assert "free space" in message
    assert int(rows) == calls().total() < 60
    assert f"{stored().plan().cached_calls} of {rows} calls reached the store" in message


FIRST_CALL = "rowid = (SELECT min(rowid) FROM Cache WHERE key LIKE 'call/%')"


def test_a_damaged_record_is_one_miss_with_a_warning():
    sweep = ev.Sweep(str, cases=numbers(5))
    first = sweep.run(confirm=False)
    edit_store([f"UPDATE Cache SET value = substr(value, 1, 20) WHERE {FIRST_CALL}"])
    with pytest.warns(UserWarning, match="1 record in the store is damaged"):
        assert sweep.run(confirm=False).new_calls == 1
    assert sweep.plan().new_calls == 0
    with pytest.raises(ev.StoreError, match="damaged or gone"):
        ev.load_run(first.run_id)


def test_a_store_from_a_newer_version_is_refused_untouched():
    sweep = ev.Sweep(str, cases=numbers(2))
    sweep.check()
    Path(".oryxnb/format.json").write_text('{"format": 2}')
    before = {file: file.read_bytes() for file in Path(".oryxnb").iterdir()}
    with pytest.raises(ev.StoreError, match="newer oryxnb"):
        sweep.run(confirm=False)
    assert {file: file.read_bytes() for file in Path(".oryxnb").iterdir()} == before


class LeavesAMark:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_pickled_and_file_pointing_rows_run_no_code_and_touch_no_file(project):
    sweep = ev.Sweep(str, cases=numbers(2))
    sweep.run(confirm=False)
    Path("precious.txt").write_text("mine")
    edit_store(
        ["UPDATE Cache SET mode = 2, value = NULL, filename = ?", [str(project / "precious.txt")]],
        [f"UPDATE Cache SET mode = 4, filename = NULL, value = ? WHERE {FIRST_CALL}", [pickle.dumps(LeavesAMark())]],
    )
    with pytest.warns(UserWarning, match="damaged"):
        assert sweep.run(confirm=False).df["output"].tolist() == ["0", "1"]
    assert Path("precious.txt").read_text() == "mine"
    assert not Path("unpickled").exists()


def test_a_setting_that_is_not_ours_is_refused_before_any_call():
    ev.Sweep(str, cases=numbers(1)).check()
    edit_store(["INSERT INTO Settings VALUES ('sqlite_writable_schema', 1)"])
    with pytest.raises(ev.StoreError, match="did not write"):
        ev.sweep(str, cases=numbers(2), confirm=False)
    store("--repair")
    assert ev.sweep(str, cases=numbers(2), confirm=False).new_calls == 1


def test_nothing_is_evicted_and_large_values_stay_in_the_database():
    ev.Sweep(str, cases=numbers(1)).check()
    edit_store(["UPDATE Settings SET value = 1 WHERE key = 'size_limit'"])
    sweep = ev.Sweep(lambda n: "x" * 100_000, cases=numbers(30))
    sweep.run(confirm=False)
    assert sweep.plan().cached_calls == 30
    assert not [entry for entry in Path(".oryxnb").iterdir() if entry.is_dir()]


def test_any_error_in_writing_stops_the_run(monkeypatch):
    commit = Cache.commit

    def out_of_memory(cache, items):
        if any(key.startswith("call/") for key in items):
            raise MemoryError("no room")
        commit(cache, items)

    monkeypatch.setattr(Cache, "commit", out_of_memory)
    with pytest.raises(ev.StoreError, match="MemoryError: no room"):
        ev.sweep(str, cases=numbers(50), confirm=False)


def test_the_store_and_exports_are_private_to_their_owner(project):
    before = os.umask(0)
    try:
        result = ev.sweep(str, cases=numbers(2), confirm=False)
        store("--export", "str", "all.oryx")
        written = [project / "all.oryx", result.to_csv(), result.save(), result.report("r.html")]
    finally:
        os.umask(before)
    written += [project / ".oryxnb", *(project / ".oryxnb").iterdir()]
    assert {path.name: path.stat().st_mode & 0o077 for path in written} == {path.name: 0 for path in written}
