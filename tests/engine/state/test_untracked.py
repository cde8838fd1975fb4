import importlib
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from pydantic_evals import Case
from pydantic_evals.evaluators import LLMJudge

import oryxnb as ev
from tests.support.kernel import kernel
from tests.support.provider import model
from tests.support.sweeps import correct, numbers
from tests.support.views import IMPORT


def test_three_repeats_then_the_same_then_five():
    made = [ev.sweep(str, cases=numbers(1), repeats=n, confirm=False).new_calls for n in (3, 3, 5)]
    assert made == [3, 0, 2]


def test_five_cases_joining_a_stored_sweep_bill_thirty_calls():
    def target(n, arm_name):
        return n

    options = {"arm_name": ["a", "b"], "repeats": 3}
    ev.sweep(target, cases=numbers(200), confirm=False, **options)
    plan = ev.Sweep(target, cases=numbers(205), **options).plan()
    assert (plan.new_calls, plan.cached_calls) == (30, 1200)
    assert ev.Sweep(target, cases=numbers(200), arm_name=["a", "b", "c"], repeats=3).plan().reasons == ("c: new arm",)


def test_cases_with_equal_inputs_are_separate_calls_that_keep_their_outputs():
    cases = [Case(name=name, inputs="same") for name in "ab"]
    first = ev.sweep(lambda _: os.urandom(8).hex(), cases=cases, confirm=False).df
    again = ev.sweep(lambda _: os.urandom(8).hex(), cases=cases[::-1]).df
    assert first["output"].nunique() == 2
    assert again["output"].tolist() == first["output"].tolist()[::-1]


def test_a_built_in_judge_runs_again_only_if_it_reads_what_changed(provider):
    def due(expected, **options):
        judge = LLMJudge("Fine.", model=model(provider.url), **options)
        sweep = ev.Sweep(str, cases=[Case(inputs=1, expected_output=expected)], evaluators=[judge])
        count = sweep.plan().new_judge_calls
        sweep.run(confirm=False)
        return count

    assert [due("a"), due("b")] == [1, 0]
    assert [due(expected, include_expected_output=True) for expected in "aba"] == [1, 1, 0]


def test_what_cannot_be_followed_is_due_until_it_is_ignored():
    import sqlite3

    database = sqlite3.connect(":memory:", check_same_thread=False)

    def target(n):
        return database.total_changes

    sweep = ev.Sweep(target, cases=numbers(1))
    assert sweep.plan().untracked == ("sqlite3 (as in database)",)
    sweep.run(confirm=False)
    assert sweep.plan().reasons == ("default: no model request of it is recorded",)
    assert "ignore=['sqlite3']" in str(sweep.plan())
    for name in ("database", "sqlite3"):
        plan = ev.Sweep(target, cases=numbers(1), ignore=[name]).plan()
        assert (plan.untracked, plan.new_calls, plan.cached_calls) == ((), 0, 1)


def test_an_input_that_the_target_reads_and_changes_is_named_and_keeps_its_key():
    messages = ["system"]

    def target(n):
        messages.append(n)
        return len(messages)

    sweep = ev.Sweep(target, cases=numbers(3))
    assert sweep.plan().untracked == ("messages (which the code both reads and changes)",)
    assert sweep.run(confirm=False).complete
    assert (sweep.plan().new_calls, sweep.result.unchecked) == (3, 3)
    messages[0] = "another system prompt"
    assert sweep.result.df.empty


def test_a_mapping_that_is_used_whole_bills_every_arm():
    prompts = {"a": "1", "b": "2"}
    sweep = ev.Sweep(lambda n, key: prompts[key] + "".join(prompts.values()), cases=numbers(1), key=["a", "b"])
    sweep.run(confirm=False)
    prompts["b"] = "3"
    assert sweep.plan().new_calls == 2


def test_watch_version_and_hash_files_close_a_gap():
    def target(n, prompt):
        return subprocess.run(["cat", f"{prompt}.txt"], capture_output=True, text=True, check=True).stdout

    def due(**options):
        return ev.sweep(
            target, cases=numbers(1), prompt=["a", "b"], ignore=["subprocess"], confirm=False, **options
        ).new_calls

    for name in "ab":
        Path(f"{name}.txt").write_text(name)
    assert [due(watch="{prompt}.txt"), due(version=ev.hash_files("*.txt")), due(watch=lambda: 1)] == [2, 2, 2]
    Path("b.txt").write_text("edited")
    assert [due(watch="{prompt}.txt"), due(version=ev.hash_files("*.txt")), due(watch=lambda: 1)] == [1, 2, 0]
    with pytest.raises(ev.SetupError, match="matches no file"):
        due(watch="nothing/*.md")


def test_a_file_that_belongs_to_one_case_bills_only_that_case():
    for n in range(3):
        Path(f"{n}.txt").write_text(str(n))
    sweep = ev.Sweep(lambda n: Path(f"{n}.txt").read_text(), cases=numbers(3))
    sweep.run(confirm=False)
    Path("1.txt").write_text("edited")
    assert sweep.plan().new_calls == 1
    assert sweep.run(confirm=False).df["output"].tolist() == ["0", "edited", "2"]


@pytest.mark.parametrize("inputs", ["some text", "prompt"], ids=["shared", "named by the cases"])
def test_old_text_held_in_memory_is_never_stored_as_the_new_files(inputs):
    kept = {}

    def prompt():
        if "text" not in kept:
            kept["text"] = Path("prompt.txt").read_text()
        return kept["text"]

    Path("prompt.txt").write_text("old")
    sweep = ev.Sweep(lambda n: prompt(), cases=[Case(inputs=[inputs, n]) for n in range(5)])
    sweep.run(confirm=False)
    Path("prompt.txt").write_text("new")
    assert sweep.plan().new_calls == 5
    assert "still in memory" in str(sweep.run(confirm=False))
    assert sweep.result.df.empty
    kept.clear()
    assert sweep.run(confirm=False).df["output"].tolist() == ["new"] * 5


def test_a_helper_in_another_project_file_is_followed_as_it_is_loaded(project, monkeypatch):
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("my_helpers.py").write_text("def double(n):\n    return 2 * n\n")
    helpers = importlib.import_module("my_helpers")
    sweep = ev.Sweep(lambda n: helpers.double(n), cases=numbers(2), evaluators=[correct])
    sweep.run(confirm=False)
    Path("my_helpers.py").write_text("def double(n):\n    return 2 * n + 1\n")
    assert sweep.plan().new_calls == 0
    importlib.reload(helpers)
    assert sweep.plan().reasons == ("default: double changed",)
    del sys.modules["my_helpers"]


def test_an_edit_during_a_run_stores_no_output_under_the_wrong_key():
    prompts, started, counter = {"v": "old"}, threading.Event(), itertools.count()

    def target(n):
        if next(counter) == 20:
            started.set()
        time.sleep(0.01)
        return prompts["v"]

    sweep = ev.Sweep(target, cases=numbers(2000))
    threading.Thread(target=lambda: started.wait() and prompts.update(v="new")).start()
    assert "changed during the run" in str(sweep.run(confirm=False))
    assert sweep.result.df.empty
    prompts["v"] = "old"
    assert set(sweep.result.df["output"]) == {"old"}


def test_a_cell_edited_while_the_button_runs_stores_no_output_under_the_wrong_key(project):
    with kernel(project) as running:
        running.run(IMPORT)
        running.run("""
import time, oryxnb as ev
def helper(): return "old"
def target(inputs):
    time.sleep(0.02)
    return helper()
sweep = ev.Sweep(target, cases=[{"n": n} for n in range(5000)])
panel = ev.widget(sweep)
press(panel, "^Run 5,000")
while not sweep.plan().cached_calls: pass
""")
        running.run("def helper(): return 'new'")
        running.run("while 'Stop' in buttons(panel): time.sleep(0.1)")
        assert running.run("print(len(sweep.result.df))") == "0"
        running.run("def helper(): return 'old'")
        assert json.loads(
            running.run("print(sweep.result.df['output'].drop_duplicates().to_json(orient='values'))")
        ) == ["old"]


def test_an_edit_in_place_is_noticed_while_its_cell_still_runs(project):
    with kernel(project) as running:
        running.run(IMPORT)
        running.run("""
import threading, time, oryxnb as ev
WORDS, turn = ["old"], threading.Semaphore(0)
def target(inputs):
    turn.acquire()
    return WORDS[0]
sweep = ev.Sweep(target, cases=["a", "b"], concurrency=1)
panel = ev.widget(sweep)
press(panel, "^Run 2")
threading.Timer(0.3, turn.release).start()
""")
        time.sleep(1)  # The first call ends between the cells.
        running.run("WORDS[0] = 'new'; turn.release()\nwhile 'Stop' in buttons(panel): time.sleep(0.05)")
        assert running.run("WORDS[0] = 'old'; print('new' in set(sweep.result.df['output']))") == "False"
