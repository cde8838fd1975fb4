import json
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from oryxnb._cli.app import app
from tests.support.provider import KEY

EVAL = """
import oryxnb as ev
from pydantic_evals.evaluators import EvaluationReason
from tests.support.provider import asker

ask = asker(URL)

def answer(inputs, style):
    print("noise from the target")
    if inputs == "q3" and style == "new":
        raise ValueError("no answer")
    return ask(inputs) + ("\\x1b[2J\\nwrong" if style == "new" and inputs in ("q0", "q1") else "")

def correct(ctx):
    if ctx.inputs == "q4":
        raise KeyError("no rubric")
    return EvaluationReason(ctx.output == ctx.expected_output, "compared")

cases = [{"name": f"case{n}", "text": f"q{n}", "expected": f"q{n}", "holdout": n == 9} for n in range(10)]
sweep = ev.Sweep(
    answer, cases=ev.load_cases(cases, inputs="text"), evaluators=[correct], metric="correct", style=["old", "new"]
)
"""


@pytest.fixture(autouse=True)
def write(project, provider, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(text):
        Path("asking.py").write_text(text.replace("URL", repr(provider.url)), "utf-8")

    write(EVAL)
    return write


def oryxnb(command, *flags):
    ended = CliRunner().invoke(app, [command, "asking.py", *flags])
    sys.modules.pop("asking", None)
    return ended


def test_failures_lists_wrong_rows_and_names_what_was_not_measured(provider):
    oryxnb("run", "--yes")
    sent = len(provider.requests)
    ended = oryxnb("failures")
    assert "new: 2 failures on correct in 7 scored rows." in ended.stdout
    assert "1 case with an error (case3)" in ended.stdout
    assert "1 case with no score (case4)" in ended.stdout
    assert (
        "case0 in new\n  input: q0\n  expected: q0\n  output: q0\\x1b[2J wrong\n  correct: False: compared"
        in ended.stdout
    )
    assert "noise" not in ended.output
    assert "Raise the limit to see 1 more." in oryxnb("failures", "--limit", "1").stdout
    assert "case0" not in oryxnb("failures", "--arm", "old").stdout
    data = json.loads(oryxnb("failures", "--arm", "new", "--format", "json").stdout)
    assert data["format"] == 1
    assert data["arms"] == [{"arm": "new", "failures": 2, "scored": 7, "errors": ["case3"], "unscored": ["case4"]}]
    assert [row["output"] for row in data["rows"]] == ["q0\x1b[2J\nwrong", "q1\x1b[2J\nwrong"]
    assert len(provider.requests) == sent


def test_show_gives_a_case_whole_with_its_transcript():
    oryxnb("run", "--yes")
    text = oryxnb("show", "case0").stdout
    assert "case0 in old\n  output: q0\n  correct: True: compared" in text
    assert "output: q0\\x1b[2J\n    wrong" in text
    assert "Step 1: gpt-4o-mini" in text
    assert "error: ValueError: no answer" in oryxnb("show", "case3", "--arm", "new").stdout
    assert "correct: not scored\n  evaluator error: correct: KeyError" in oryxnb("show", "case4").stdout
    text = oryxnb("show", "case0", "--arm", "old", "--format", "json").stdout
    data = json.loads(text)
    assert (data["format"], data["input"], [row["arm"] for row in data["rows"]]) == (1, "q0", ["old"])
    assert data["rows"][0]["steps"][0]["reply"]["text"] == "q0"
    assert KEY not in text


def test_a_wrong_name_gets_a_suggestion_and_a_held_out_case_is_refused():
    assert "Did you mean 'case1'?" in oryxnb("show", "case1x").output
    assert "case9" not in oryxnb("show", "case9x").output.replace("case9x", "")
    assert "Did you mean 'new'?" in oryxnb("failures", "--arm", "neww").output
    ended = oryxnb("show", "case9")
    assert (ended.exit_code, "is held out" in ended.output, "q9" in ended.output) == (2, True, False)


def test_what_is_missing_or_may_be_stale_is_said_and_only_what_is_missing_exits_3(write, provider):
    ended = oryxnb("failures")
    assert (ended.exit_code, provider.requests) == (3, [])
    assert ended.stdout.startswith("Nothing is stored for the present code. Due in the next run: 18 calls")
    assert "input: q0" in oryxnb("show", "case0").stdout
    write(sound := EVAL.replace('"q3"', '"none"').replace('"q4"', '"none"'))
    oryxnb("run", "--yes")
    assert oryxnb("failures").exit_code == 0
    write(sound.replace("compared", "matched"))
    ended = oryxnb("failures")
    assert (ended.exit_code, "18 scores" in ended.stdout, "new: nothing is scored" in ended.stdout) == (3, True, True)
    write(sound.replace("wrong", "worse"))
    assert "No output is stored." in oryxnb("show", "case0").stdout
    write(sound.replace('print("noise from the target")', 'eval("1")'))
    oryxnb("run", "--yes")
    ended = oryxnb("show", "case0", "--format", "json")
    assert (ended.exit_code, json.loads(ended.stdout)["unchecked"]) == (0, 18)
    assert oryxnb("failures").stdout.startswith("Unchecked: 18 stored rows, current when last run.")
    write(sound := sound.replace("return ask(inputs) +", "return eval('inputs') +"))
    oryxnb("run", "--yes")
    ended = oryxnb("failures")
    assert (ended.exit_code, "Due in the next run: 18 calls" in ended.stdout) == (0, True)
    write(sound.replace("compared", "matched"))
    assert oryxnb("failures").exit_code == 3


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("sweep.run(confirm=False)", "starts a run of its own"),
        ("ev.cli(sweep, ['--yes'])", "exited while it was imported"),
        ("ask('embed the corpus')", "outside its target"),
        ("try:\n    ask('embed the corpus')\nexcept BaseException:\n    pass", "outside its target"),
    ],
)
def test_a_file_that_spends_as_it_is_imported_sends_nothing(write, provider, line, advice):
    write(EVAL + line)
    ended = oryxnb("failures")
    assert (ended.exit_code, advice in ended.output, provider.requests) == (2, True, [])
    assert "noise" not in ended.output
