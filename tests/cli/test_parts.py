"""Flags that run a part of a sweep, and what happens where a task has a parameter of their name."""

import json

import pytest
from typer.testing import CliRunner

import oryxnb as ev
from tests.support.provider import asker
from tests.support.sweeps import ACCURACY, correct, numbers


@pytest.fixture(autouse=True)
def own_store(project, monkeypatch):
    """A command finds its project from the script that is running, which here is pytest."""
    monkeypatch.setenv("ORYXNB_STORE", str(project / "store"))


def run(sweep, flags):
    return CliRunner().invoke(ev.build_app(sweep), flags.split())


def data(sweep, flags):
    ran = run(sweep, f"{flags} --format json")
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def scaled(n, factor):
    return n * factor


def scaling(cases=10):
    return ev.Sweep(scaled, cases=numbers(cases), evaluators=[correct], metric=ACCURACY, factor=[2, 3])


def test_limit_and_only_run_a_part_that_the_whole_keeps():
    sweep = scaling()
    assert data(sweep, "--limit 3 --dry-run")["new_calls"] == 6
    assert data(sweep, "--only c1 --only c2 --yes")["winner"] is None
    assert sorted(set(sweep.result.df["case_name"])) == ["c1", "c2"]
    assert data(sweep, "--dry-run")["new_calls"] == 16
    missing = run(sweep, "--only c11 --yes")
    assert (missing.exit_code, "Did you mean 'c1'" in missing.output) == (2, True)


def test_a_check_takes_a_case():
    assert data(scaling(), "--check --case c7")["case_name"] == "c7"
    assert run(scaling(), "--case c7 --yes").exit_code == run(scaling(), "--check --only c7").exit_code == 2


def test_a_race_is_billed_up_to_its_last_call():
    assert "up to 20 calls" in run(scaling(), "--race --dry-run").stdout


def test_a_built_in_flag_is_always_the_built_in_one():
    def search(n, limit=1):
        return limit

    sweep = ev.Sweep(search, cases=numbers(4))
    assert data(sweep, "--param-limit 7 --check")["output"] == 7
    assert data(sweep, "--limit 3 --dry-run")["new_calls"] == 3
    assert run(sweep, "--run-limit 3 --dry-run").exit_code == 2


def test_a_bad_value_is_reported_under_the_flag_that_was_given():
    def search(n, limit=1, top_k=1):
        return limit

    sweep = ev.Sweep(search, cases=numbers(4))
    for flag in ("--param-limit", "--top-k"):
        ran = run(sweep, f"{flag} many --dry-run")
        assert ran.exit_code == 2
        assert f"Error: {flag} must be a whole number, not 'many'." in ran.stderr


def test_help_spells_out_terminal_escapes():
    title = "\x1b]0;x\x07"

    class Task(ev.TaskEval):
        __doc__ = f"About {title}"
        dataset = numbers(1)
        tone = ev.ChoiceParameter([title], default=title, description=title)

        def case(self, inputs):
            return inputs

    for subject in (Task, ev.Sweep(scaled, cases=numbers(1), factor=ev.named(**{title: 2}))):
        shown = run(subject, "--help").output
        assert not {"\x1b", "\x07"} & set(shown)
        assert "\\x1b" in shown


def test_verify_finds_changed_calls_for_free_and_runs_those_alone(provider):
    ask, unseen = asker(provider.url), {1: "hello"}

    def greeting():  # Built anew for each command, as in a process of its own.
        return ev.Sweep(lambda n: ask(f"{n} {unseen.get(n)}"), cases=numbers(3), ignore=["unseen"])

    assert run(greeting(), "--yes").exit_code == 0
    unseen[1] = "goodbye"
    assert data(greeting(), "--dry-run")["new_calls"] == 0
    assert "1 of 3 checked calls changed" in run(greeting(), "--verify --dry-run").stderr
    assert data(greeting(), "--dry-run")["new_calls"] == 1
    assert data(greeting(), "--verify --dry-run --only c2")["new_calls"] == 0
    assert run(greeting(), "--verify --dry-run --gate").exit_code == run(greeting(), "--verify").exit_code == 3
    assert run(greeting(), "--verify --reset --yes").exit_code == 2
    assert len(provider.requests) == 3
    assert run(greeting(), "--verify --yes").exit_code == 0
    assert [request["messages"][0]["content"] for request in provider.requests[3:]] == ["1 goodbye"]
