"""Every released command, flag and exit code does what it did."""

import io
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import oryxnb as ev
from tests.compatibility.recordings import ANY, departures

EVALS = """
from collections import Counter

import oryxnb as ev

CASES = [{"name": f"c{n}", "n": n, "expected": 2 * n} for n in range(1, 11)]
ACCURACY = ev.Metric("accuracy", "correct")
asked = Counter()

def double(inputs, style):
    print("noise from the target")
    if style == "broken":
        raise ValueError("no reply")
    return inputs["n"] * (3 if style == "worse" else 2)

def correct(ctx):
    return ctx.output == ctx.expected_output

async def moody(ctx):
    asked[ctx.output] += 1
    return asked[ctx.output] % 2 == 1

def echo(inputs, limit=1, only="a", verify=False, race="x", margin=1):
    return f"{limit!r} {only} {verify} {race} {margin!r}"

sweep = ev.Sweep(
    double, cases=CASES, evaluators=[correct], metric=ACCURACY, baseline="prod", cost_per_call=1, style=["prod", "same"]
)
noisy = ev.Sweep(double, cases=CASES, evaluators=[moody], metric=ev.Metric("m", "moody"), ignore=["asked"], style="a")
clashing = ev.Sweep(echo, cases=CASES[:1])

class Multiply(ev.TaskEval):
    dataset = CASES
    evaluators = [correct]
    metric = ACCURACY
    scale_by = ev.IntParameter(2)

    def case(self, inputs):
        return inputs["n"] * self.scale_by
"""
RUN = "run released_commands.py:sweep"
WORSE = "--style prod --style worse"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def oryxnb(monkeypatch, capsys):
    """Runs `python -m oryxnb` in this process."""
    Path("released_commands.py").write_text(EVALS)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def command(line):
        monkeypatch.setattr(sys, "argv", ["oryxnb", *line.split()])
        with pytest.raises(SystemExit) as ended:
            runpy.run_module("oryxnb", run_name="__main__")
        sys.modules.pop("released_commands", None)
        return SimpleNamespace(code=ended.value.code or 0, out=capsys.readouterr().out)

    return command


def data(oryxnb, line):
    return json.loads(oryxnb(f"{line} --format json").out)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--help", 0),
        ("-y --concurrency 2", 0),
        (f"--yes {WORSE}", 0),
        ("--yes --gate", 0),
        ("--yes --margin 0.5", 0),
        ("--check", 0),
        (f"--yes --gate {WORSE}", 1),
        ("--yes --margin 0.02", 1),
        ("--check --style broken", 1),
        ("--no-such-flag", 2),
        ("--yes --arm absent", 2),
        ("--yes --gate --arm same", 2),
        ("--check --dry-run", 2),
        ("", 3),
        ("--dry-run --gate", 3),
        ("--yes --max-cost 3", 3),
        ("--yes --style broken", 3),
    ],
)
def test_a_run_exits_with_its_code(oryxnb, flags, code):
    assert oryxnb(f"{RUN} {flags}").code == code


def test_a_file_with_one_sweep_needs_no_name_and_a_missing_file_is_bad_input(oryxnb):
    Path("released_commands.py").write_text(EVALS.partition("noisy =")[0])
    assert [oryxnb(f"run {file}.py --dry-run").code for file in ("released_commands", "absent")] == [0, 2]


@pytest.mark.parametrize(("typed", "stored"), [("n\n", 0), ("c\nn\n", 1), ("y\n", 20)])
def test_a_terminal_is_asked(oryxnb, monkeypatch, typed, stored):
    monkeypatch.setattr(sys, "stdin", Terminal(typed))
    assert oryxnb(RUN).code == 0
    assert data(oryxnb, f"{RUN} --dry-run")["cached_calls"] == stored


def test_a_dry_run_prints_the_bill_that_the_flags_shape(oryxnb):
    line = {"name": ANY, "stored": 0, "new": 10, "untried": 10, "retries": 0, "billed": True, "price": 1, "why": ANY}
    bill = {"format": 1, "name": "double", "new_calls": 20, "cached_calls": 0, "new_judge_calls": 0, "cost": 20}
    bill |= {"reasons": ANY, "untracked": [], "arms": [line, line], "evaluators": [{"name": "correct", "new": 20}]}
    assert departures(bill, data(oryxnb, f"{RUN} --dry-run")) == []
    oryxnb(f"{RUN} --yes")
    due = {"": 0, "--reset": 20, "--repeats 3": 40, "--reset --arm prod": 10, WORSE: 10, "--rescore": 0}
    assert {flags: data(oryxnb, f"{RUN} --dry-run {flags}")["new_calls"] for flags in due} == due
    assert data(oryxnb, f"{RUN} --dry-run --rescore")["evaluators"][0]["new"] > 0


def test_standard_output_holds_the_result_alone_in_each_format(oryxnb):
    verdict = {"format": 1, "baseline": "prod", "complete": True, "gate": {"code": 1, "reasons": ANY}}
    verdict["summary"] = [{"arm": "prod", "value": 1.0}, {"arm": "worse", "value": 0.0}]
    assert departures(verdict, data(oryxnb, f"{RUN} --yes --gate {WORSE}")) == []
    text, markdown = (oryxnb(f"{RUN} --yes --format {style}").out for style in ("text", "markdown"))
    assert "accuracy" in text
    assert "noise from the target" not in text
    assert markdown.count("|") > text.count("|")
    checked = {"format": 1, "ok": True, "arm": "prod", "output": ANY, "error": None, "scores": {"correct": True}}
    assert departures(checked, data(oryxnb, f"{RUN} --check --arm prod")) == []


def test_exports_go_to_the_path_given_or_else_under_results(oryxnb):
    oryxnb(f"{RUN} --yes {WORSE} --csv rows.csv --report report.html --side-by-side diff.md")
    assert len(pd.read_csv("rows.csv")) == 20
    assert "<svg" in Path("report.html").read_text("utf-8")
    assert "c10" in Path("diff.md").read_text("utf-8")
    oryxnb(f"{RUN} --yes --csv --report --side-by-side")
    assert [len(list(Path("results").glob(f"*-double{end}"))) for end in (".csv", ".md", "-side-by-side.md")] == [1] * 3


def test_a_probe_fails_past_each_limit(oryxnb):
    oryxnb("run released_commands.py:noisy --yes")
    probe = "run released_commands.py:noisy --yes --probe-judge --probe-outputs 3 --probe-repeats 4"
    figures = {"format": 1, "outputs": 3, "repeats": 4, "flip_rate": {"value": 1.0, "state": "measured"}}
    assert departures(figures, data(oryxnb, probe)) == []
    codes = {"--min-consistency 0.9": 1, "--max-flip-rate 0.5": 1, "--max-noise 0.01": 1, "--max-flip-rate 1": 0}
    assert {limit: oryxnb(f"{probe} {limit}").code for limit in codes} == codes


def test_a_targets_flag_with_a_built_in_name_has_a_prefix(oryxnb):
    flags = "--param-limit 5 --param-only b --param-verify --param-margin 7"
    assert oryxnb(f"run released_commands.py:clashing {flags} --yes --csv rows.csv").code == 0
    assert pd.read_csv("rows.csv")["output"].tolist() == ["5 b True x 7"]


def test_a_tasks_parameters_are_repeatable_flags(oryxnb):
    assert data(oryxnb, "run released_commands.py:Multiply --scale-by 2 --scale-by 3 --yes")["winner"] == "2"


def test_the_store_is_listed_and_pruned_only_when_approved(oryxnb):
    oryxnb(f"{RUN} --yes")
    oryxnb(f"{RUN} --yes {WORSE}")
    assert "double" in oryxnb("store").out
    assert "double" not in oryxnb("store --store elsewhere").out
    assert (oryxnb("store --prune double").code, oryxnb("store --prune absent --yes").code) == (3, 2)
    assert len(ev.history("double")) == 2
    assert (oryxnb("store --prune double --keep 1 --yes").code, len(ev.history("double"))) == (0, 1)
    assert (oryxnb("store --prune double --yes").code, len(ev.history("double"))) == (0, 0)


def test_check_and_fixtures_exit_with_their_codes(oryxnb, monkeypatch):
    check = {"type": "enum", "field": "priority", "values": ["low"], "severity": "warning"}
    Path("checks.json").write_text(json.dumps([check]))
    Path("output.json").write_text('{"priority": "high"}')
    Path("fixture.json").write_text(json.dumps({"name": "high", "output": {"priority": "high"}, "checks": [check]}))
    for line in ("check --checks checks.json output.json", "fixtures fixture.json"):
        levels = ("info", "warning", "error", "critical", "absent")
        assert [oryxnb(f"{line} --fail-on {level} --format text").code for level in levels] == [1, 1, 0, 0, 2]
    assert (oryxnb("check --checks absent.json output.json").code, oryxnb("fixtures absent.json").code) == (2, 2)
    report = {"version": 1, "passed": True, "results": [{"name": "high", "passed": True}]}
    assert departures(report, data(oryxnb, "fixtures fixture.json")) == []
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b'{"priority": "high"}')))
    result = {"version": 1, "passed": True, "failures": [], "warnings": [{"code": "invalid_enum", "path": "priority"}]}
    assert departures(result, data(oryxnb, "check --checks checks.json")) == []


def test_the_headless_demo_prints_and_leaves_a_notebook(oryxnb, project, monkeypatch):
    monkeypatch.setenv("ORYXNB_STORE", str(project / "store"))
    ended = oryxnb("demo --headless")
    assert (ended.code, "%" in ended.out) == (0, True)
    assert list(Path("oryxnb-demo").glob("*.ipynb"))
