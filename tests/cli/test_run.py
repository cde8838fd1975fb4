import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import oryxnb as ev
from oryxnb._cli.app import app
from tests.support.data import CHECKOUT
from tests.support.kernel import kernel
from tests.support.sweeps import numbers

EVAL = """
import random, time
import oryxnb as ev

def double(inputs, style):
    print("noise from the target")
    time.sleep(0.05 * (style == "slow"))
    if style == "broken":
        raise ValueError("élan 語")
    return str(inputs["n"] * (3 if style == "worse" else 2))

def correct(ctx):
    return ctx.output == ctx.expected_output

sweep = ev.Sweep(
    double,
    cases=[{"n": n, "expected": str(2 * n)} for n in range(20)],
    evaluators=[correct],
    metric=ev.Metric("accuracy", "correct"),
    baseline="prod",
    style=["prod", "same"],
)
"""
WORSE = ["--style", "prod", "--style", "worse"]


@pytest.fixture(autouse=True)
def file(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("evals").mkdir()
    Path("evals/doubling.py").write_text(EVAL, "utf-8")
    Path("pyproject.toml").touch()
    yield
    sys.modules.pop("doubling", None)


def run(*flags):
    return CliRunner().invoke(app, ["run", "evals/doubling.py", *flags])


def command(*flags):
    return [sys.executable, "-m", "oryxnb", "run", "evals/doubling.py", *flags]


class Terminal:
    def __init__(self, *flags):
        self.master, slave = pty.openpty()
        self.process = subprocess.Popen(command(*flags), stdin=slave, stderr=slave, stdout=subprocess.PIPE, text=True)
        os.close(slave)

    def until(self, text):
        seen = b""
        while text.encode() not in seen:
            seen += os.read(self.master, 4096)
        return seen.decode(errors="replace")

    def answer(self, reply):
        seen = self.until("[c]heck one call:")
        os.write(self.master, f"{reply}\n".encode())
        return seen

    def end(self):
        printed = self.process.communicate(timeout=120)[0]
        os.close(self.master)
        return self.process.returncode, printed


def test_at_a_terminal_c_checks_one_call_and_y_runs_the_rest():
    terminal = Terminal()
    assert "Run 40 calls, cost unknown?" in terminal.answer("c")
    seen = terminal.answer("y")
    assert "Check ran" in seen
    assert "Run 39 calls" in seen
    terminal.until("39/39")
    code, printed = terminal.end()
    assert code == 0
    assert printed.startswith("same is not clearly different from prod on accuracy")
    assert "noise" not in printed


def test_at_a_terminal_n_declines_in_one_line():
    terminal = Terminal()
    terminal.answer("n")
    assert terminal.until("not started.").split() == ["n", "Declined:", "the", "run", "was", "not", "started."]
    assert terminal.end() == (0, "")
    assert not Path(".oryxnb").exists()


def test_ctrl_c_keeps_what_was_paid_for_and_says_how_to_resume():
    flags = ["--style", "slow", "--repeats", "20", "--concurrency", "1"]
    terminal = Terminal(*flags, "--yes")
    terminal.until("/400")
    time.sleep(0.3)
    terminal.process.send_signal(signal.SIGINT)
    terminal.until("To resume, run the same command.")
    assert terminal.end()[0] == 3
    assert 0 < json.loads(run(*flags, "--dry-run", "--format", "json").stdout)["cached_calls"] < 400


def test_a_sweep_run_in_a_kernel_is_not_paid_for_again_from_a_file(project):
    with kernel(project) as running:
        running.run(EVAL)
        running.run("sweep.run(confirm=False)")
        running.run("sweep")
        assert "application/vnd.jupyter.widget-view+json" in running.displays[1]
    elsewhere = [*command()[:4], str(project / "evals/doubling.py"), "--gate", "--report"]
    done = subprocess.run(
        elsewhere, cwd=project.parent, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert (done.returncode, "noise" in done.stderr) == (0, False), done.stderr
    assert len(list(Path("evals/results").glob("*.md"))) == 1


def test_help_loads_no_chart_or_widget_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command("--help")[1:]], capture_output=True, text=True, check=True
    )
    assert "--style TEXT" in done.stdout
    assert "typer" in done.stderr
    assert not [name for name in ("altair", "ipywidgets") if name in done.stderr]


@pytest.mark.parametrize(
    ("flags", "code", "told"),
    [
        (["--yes", "--gate", *WORSE], 1, "The gate FAILED.\nworse regresses against prod"),
        (["--repeats", "0"], 2, "--repeats"),
        (["--yes", "--style", "prod", "--style", "broken"], 3, r"ValueError: élan \u8a9e"),
    ],
)
def test_a_process_exits_with_its_code_and_is_readable_on_a_windows_code_page(flags, code, told):
    done = subprocess.run(
        command(*flags), capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=False
    )
    assert done.returncode == code
    assert told in (done.stdout + done.stderr).decode("cp1252")
    assert b"\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("flags", "code", "told"),
    [
        ([], 3, "--yes and --max-cost"),
        (["--dry-run"], 0, "Due: 40 calls"),
        (["--dry-run", "--gate"], 3, "calls are still due"),
        (["--check"], 0, "Check ran"),
        (["--check", "--style", "broken"], 1, "Check FAILED"),
        (["--yes", *WORSE], 0, "worse is worse"),
        (["--yes", "--gate"], 0, "The gate passed."),
        (["--yes", "--margin", "0.02"], 1, "a loss of more than 2.0 points on accuracy is not ruled out"),
        (["--yes", "--margin", "0.2"], 0, "The gate passed."),
        (["--yes", "--max-cost", "1"], 3, "had no price"),
        (["--yes", "--arm", "same"], 0, "same scores 100.0%"),
        (["--yes", "--gate", "--style", "same"], 2, "needs the baseline"),
        (["--yes", "--report", "out.pdf"], 2, ".md or .html"),
        (["--stile", "x"], 2, "--style"),
        (["-y", "--arm", "absent"], 2, "There is no arm 'absent'"),
        (["--check", "--dry-run"], 2, "Choose one of"),
    ],
)
def test_exit_codes(flags, code, told):
    done = run(*flags)
    assert (done.exit_code, told in done.output) == (code, True), done.output


def test_formats_and_files():
    done = run("--yes", *WORSE, "--format", "json", "--csv", "--side-by-side", "diff.md", "--report", "report.html")
    assert json.loads(done.stdout)["deltas"][0]["significant"]
    assert len(next(Path("evals/results").glob("*.csv")).read_text().splitlines()) == 41
    assert "19 of 20 cases" in Path("diff.md").read_text()
    assert "<svg" in Path("report.html").read_text()
    assert run(*WORSE, "--format", "markdown").stdout.startswith("**`worse` is worse than `prod`")
    assert [run(*WORSE, flag).exit_code for flag in ("--rescore", "--reset")] == [0, 3]


def test_a_dry_run_prints_the_bill_that_the_flags_shape():
    def bill(flags):
        return json.loads(run(*flags.split(), "--dry-run", "--format", "json").stdout)

    run("--yes")
    due = {"": 0, "--reset": 40, "--repeats 3": 80, "--reset --arm prod": 20, " ".join(WORSE): 20, "--rescore": 0}
    assert {flags: bill(flags)["new_calls"] for flags in due} == due
    assert [(line["name"], line["stored"], line["new"]) for line in bill(" ".join(WORSE))["arms"]] == [
        ("prod", 20, 0),
        ("worse", 0, 20),
    ]
    assert bill("--rescore")["evaluators"][0]["new"] > 0


def test_a_report_and_a_side_by_side_with_no_path_go_under_results():
    run("--yes", "--report", "--side-by-side")
    assert [len(list(Path("evals/results").glob(f"*-double{end}"))) for end in (".md", "-side-by-side.md")] == [1, 1]


def test_an_export_never_replaces_the_case_file():
    Path("cases.csv").write_text("n,expected\n1,2\n")
    Path("evals/doubling.py").write_text("import oryxnb as ev\nsweep = ev.Sweep(str, cases='cases.csv')")
    refused = run("--yes", "--csv", "cases.csv")
    assert (refused.exit_code, Path("cases.csv").read_text()) == (2, "n,expected\n1,2\n")
    assert "holds the sweep's cases" in refused.output
    assert ev.history().empty


def test_a_notebook_is_refused_with_the_way_forward():
    assert "Move the notebook's cells" in CliRunner().invoke(app, ["run", "eval.ipynb"]).output


def test_a_probe_is_held_to_its_thresholds():
    noisy = EVAL.replace("def correct", "async def correct").replace(
        "ctx.output == ctx.expected_output", "random.random() < 0.5"
    )
    Path("evals/doubling.py").write_text(noisy, "utf-8")
    run("--yes")
    assert run("--probe-judge").exit_code == 3
    codes = {"--min-consistency 0.9": 1, "--max-noise 0.01": 1, "--max-flip-rate 0.1": 1, "--max-flip-rate 1": 0}
    assert {limit: run("--probe-judge", "--yes", *limit.split()).exit_code for limit in codes} == codes
    probed = run("--probe-judge", "--yes", "--probe-outputs", "3", "--probe-repeats", "4", "--format", "json")
    assert json.loads(probed.stdout)["accounting"]["calls"] == 12


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("x = (", "SyntaxError"),
        ("x = 1", "has no Sweep"),
        (EVAL + "other = ev.Sweep(str, cases=[{'n': 1}])", "Name one"),
    ],
)
def test_a_file_with_no_single_eval_is_an_input_error(source, told):
    Path("evals/doubling.py").write_text(source, "utf-8")
    done = run()
    assert (done.exit_code, told in done.output) == (2, True)


def test_a_name_after_the_file_chooses_a_sweep_or_a_task():
    task = "class Echo(ev.TaskEval):\n    dataset = ['a']\n    def case(self, inputs):\n        return inputs"
    Path("evals/doubling.py").write_text(EVAL + task, "utf-8")
    for name, calls in (("sweep", 40), ("Echo", 1)):
        done = CliRunner().invoke(app, ["run", f"evals/doubling.py:{name}", "--dry-run", "--format", "json"])
        assert json.loads(done.stdout)["new_calls"] == calls
    assert CliRunner().invoke(app, ["run", "evals/absent.py"]).exit_code == 2


def test_a_relative_path_that_could_differ_gets_a_warning():
    Path("evals/cases.csv").write_text("n\n1\n")
    Path("evals/doubling.py").write_text("import oryxnb as ev\nsweep = ev.Sweep(str, cases='cases.csv')")
    assert "Warning: doubling.py names 'cases.csv'" in run().output


def test_the_store_command_lists_and_prunes_only_on_request():
    def store(*flags):
        return CliRunner().invoke(app, ["store", *flags])

    run("--yes", *WORSE)
    run("--yes")
    ev.sweep(str, cases=numbers(2), confirm=False)
    assert [line.split()[:3] for line in store().stdout.splitlines()[2:]] == [["double", "2", "60"], ["str", "1", "2"]]
    assert (store("--prune", "double").exit_code, store("--prune", "absent", "--yes").exit_code) == (3, 2)
    assert "Removed 60 calls of double" in store("--prune", "double", "--yes").stdout
    assert ev.history()["name"].tolist() == ["str"]
    assert ev.Sweep(str, cases=numbers(2)).plan().new_calls == 0


def test_the_github_actions_recipe_runs(project):
    recipe = (CHECKOUT / "docs/recipes/ci.md").read_text("utf-8").partition("```yaml\n")[2].partition("```")[0]
    steps = yaml.safe_load(recipe)["jobs"]["eval"]["steps"]
    script = next(step["run"] for step in steps if "oryxnb run" in step.get("run", ""))
    Path("evals/triage.py").write_text(EVAL.replace('"same"]', '"worse"], cost_per_call=0.01'), "utf-8")
    env = os.environ | {
        "GITHUB_STEP_SUMMARY": "summary.md",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    assert subprocess.run(["bash", "-e", "-c", script], env=env, capture_output=True, check=False).returncode == 1
    assert "| worse | 5.0% |" in Path("summary.md").read_text()
    assert {step["with"]["path"] for step in steps if "cache" in step.get("uses", "")} == {".oryxnb"}
    assert (project / ".oryxnb").is_dir()


def test_the_recipe_for_sharing_calls_gates_with_nothing_due(project, monkeypatch):
    blocks = (CHECKOUT / "docs/recipes/ci.md").read_text("utf-8").split("```bash\n")[1:]
    (export,), (importing, gating) = (block.partition("```")[0].replace("oryxnb ", "").splitlines() for block in blocks)
    Path("evals/triage.py").write_text(EVAL.replace('"same"]', '"same"], name="triage"'), "utf-8")

    def codes(*lines):
        return [CliRunner().invoke(app, line.split()).exit_code for line in lines]

    assert codes("run evals/triage.py --yes", export) == [0, 0]
    monkeypatch.setenv("ORYXNB_STORE", str(project / "elsewhere"))
    assert codes(gating, importing, gating) == [3, 0, 0]


def test_holdout_runs_one_arm_and_the_baseline_on_the_withheld_cases():
    assert "no holdout" in run("--holdout", "--yes").output
    Path("evals/doubling.py").write_text(EVAL.replace('{"n": n,', '{"n": n, "holdout": n > 7,'), "utf-8")
    sys.modules.pop("doubling", None)
    arms = [*WORSE, "--style", "same", "--holdout"]
    assert "2 arms x 12 holdout cases" in run(*arms, "--arm", "worse", "--dry-run").stdout
    refused = [run(*arms, "--arm", "worse", *flags) for flags in ([], ["--limit", "2"], ["--arm", "same", "--yes"])]
    assert [(ended.exit_code, "noise" in ended.output) for ended in refused] == [(3, False), (2, False), (2, False)]
    ended = run(*arms, "--arm", "worse", "--yes", "--gate", "--format", "json")
    verdict = json.loads(ended.stdout)
    assert (ended.exit_code, verdict["holdout"]["uses"], verdict["summary"][0]["n"]) == (1, 1, 12)


def test_an_eval_imports_the_app_that_is_beside_its_folder():
    Path("shop").mkdir()
    Path("shop/app.py").write_text("def answer(inputs):\n    return inputs")
    Path("evals/shop_eval.py").write_text(
        "import oryxnb as ev\nfrom shop.app import answer\nsweep = ev.Sweep(answer, cases=['a', 'b'])"
    )
    command = [sys.executable, "-P", "-m", "oryxnb", "run", "shop_eval.py", "--dry-run"]  # -P, as the script has it.
    done = subprocess.run(command, cwd="evals", capture_output=True, text=True, check=False)
    assert "Due: 2 calls" in done.stdout, done.stderr
