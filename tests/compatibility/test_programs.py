"""Programs written against the released `oryxnb` get the same answers."""

import asyncio
import datetime as dt
import enum
import io
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import altair
import ipywidgets
import pandas as pd
import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected, EvaluationReason
from typer.testing import CliRunner

import oryxnb as ev
from tests.compatibility.recordings import ANY, departures
from tests.compatibility.situations import ACCURACY, correct, frame, labelled_arm, numbers, passes, swept, times
from tests.compatibility.stored import columns, commit_prompt


def doubling(**options):
    return ev.Sweep(times, **{"cases": numbers(3), "evaluators": [correct], "metric": ACCURACY} | options)


def test_metadata_keeps_its_column_whatever_columns_are_added():
    cases = [
        Case(name=f"c{n}", inputs=n, expected_output=2 * n, metadata={"truncated": n < 9, "earlier_errors": n})
        for n in range(12)
    ]
    result = swept(cases=cases, slices=["truncated"], factor=[2, 3])
    assert result.df["truncated"].tolist() == passes(9, 12) * 2
    assert result.df["earlier_errors"].tolist() == list(range(12)) * 2
    assert (result.verdict().winner, result.verdict().gate().code) == ("2", 0)
    assert "truncated" not in [found.kind for found in result.verdict().findings]
    assert ev.Metric("cut short", "correct", where="truncated").compute(result.df) == (10 / 18, 18, 10)


def test_a_sweep_is_planned_checked_approved_and_kept():
    sweep = doubling(factor=[2, 3], cost_per_call={"2": 1, "3": 2}, name="doubling", store="kept", baseline="2")
    plan = {"new_calls": 6, "cached_calls": 0, "new_judge_calls": 0, "new_scores": ANY, "cost": 9, "untracked": []}
    assert isinstance(sweep.plan(), ev.Plan)
    assert departures(plan | {"reasons": ANY, "arms": [{"name": "2"}, {"name": "3"}]}, sweep.plan()) == []
    checked = sweep.check("2")
    assert isinstance(checked, ev.CallCheck)
    trial = {"ok": True, "output": 2 * checked.inputs, "error": None, "scores": {"correct": True}, "stored": False}
    assert (
        departures(trial | dict.fromkeys(["traceback", "reasons", "unscored", "duration", "cost"], ANY), checked) == []
    )
    with pytest.raises(ev.ConfirmationNeeded):
        sweep.run()
    result = sweep.run(False)
    facts = {"arms": ["2", "3"], "baseline": "2", "name": "doubling", "complete": True}
    assert departures(facts | {"new_calls": 5, "cached_calls": 1, "facts": {"planned_calls": 6}}, result) == []
    assert ev.history("doubling", "kept")["run_id"].tolist() == [result.run_id]
    assert ev.load_run(result.run_id, "kept").summary().equals(sweep.result.summary())
    assert (sweep.plan(reset=True).new_calls, sweep.plan(rescore=True).new_calls) == (6, 0)
    assert (sweep.run(False, False, True).new_calls, asyncio.run(sweep.run_async(False, True)).new_calls) == (0, 6)


def test_arms_keep_their_names():
    def arms(**axes):
        return ev.Sweep(lambda n, a=0, b=0: n, cases=numbers(1), **axes).arms

    assert arms(a=["x", "y"], b=ev.fixed(["END"])) == ["x", "y"]
    assert arms(a=["x", "y"], b=[1, 2]) == ["a=x, b=1", "a=x, b=2", "a=y, b=1", "a=y, b=2"]
    assert arms(a=ev.named(prod="long", v2="longer")) == arms(arms={"prod": {"a": 1}, "v2": {"b": 2}}) == ["prod", "v2"]


def test_evaluators_fill_the_frames_columns():
    def explained(ctx):
        return EvaluationReason(True, f"{ctx.name} {ctx.metadata['topic']}")

    def several(ctx):
        return {"size": ctx.output["n"], "word": "fine"}

    def judge(ctx):
        return True

    evaluators = [explained, several, ev.when(ev.checks.in_range("n", 5, 9), judge)]
    cases = [Case(name=f"c{n}", inputs=n, expected_output=0, metadata={"topic": "x"}) for n in (1, 7)]
    with ThreadPoolExecutor(1) as executor:
        options = {"executor": executor, "retries": 0, "timeout": 30, "concurrency": 2}
        result = ev.sweep(lambda n: {"n": n}, cases=cases, evaluators=evaluators, confirm=False, **options)
    then = {"case_name": ["c1", "c7"], "rep": [0, 0], "input": [1, 7], "expected": [0, 0], "output_n": [1, 7]}
    then |= {"topic": ["x", "x"], "explained": [True, True], "explained_reason": ["c1 x", "c7 x"], "size": [1, 7]}
    then |= {"word": ["fine", "fine"], "judge": [None, True], "error": [None, None], "evaluator_errors": [0, 0]}
    then |= dict.fromkeys(["arm", "task_duration_s", "total_duration_s", "evaluator_error"], ANY)
    assert departures(then, columns(result.df)) == []


def test_cases_are_loaded_routed_and_named():
    Path("cases.csv").write_text("id,Text,gold,urgent,holdout\na,blå,007,yes,\nb,x,y,no,1\n", "latin-1")
    cases = ev.load_cases("cases.csv", ["text"], "gold", "id", encoding="latin-1", sheet=None)
    case = {"name": "a", "inputs": {"text": "blå"}, "expected_output": "007", "metadata": {"urgent": True}}
    assert departures([case], list(cases)) == []
    assert ([case.name for case in cases.excluded], cases.stale()) == (["b"], None)
    assert [case.name for case in ev.load_cases([{"n": 1}, {"n": 1}])] == ["case-2bfd14f43d", "case-2bfd14f43d-2"]


def test_statistics_keep_their_values_and_their_order():
    df = frame(a=passes(13, 20), b=passes(10, 20))
    one = df[df["arm"] == "a"]
    rate, delta = ev.rate_ci(one, ACCURACY, 0.9), ev.delta_ci(df, ACCURACY, "a", "b", 0.9)
    assert (
        (rate.value, rate.low, rate.high, rate.n, rate.n_clusters)
        == rate[:5]
        == pytest.approx((0.65, 0.4656653, 0.7985874, 20, 20), abs=1e-6)
    )
    assert (
        (delta.value, delta.low, delta.high, delta.p, delta.n_clusters)
        == delta[:5]
        == pytest.approx((0.15, -0.0238332, 0.2965605, 0.161471, 20), abs=1e-6)
    )
    assert delta.spans_zero
    assert (ev.cases_needed(0.1, 0.2), ev.cases_needed(0.1, 0.2, 0.9)) == (177, 231)
    assert ev.noise_ceiling([0.1, -0.3], 1.0) == pytest.approx(0.2707107)
    gapped = frame(a=[True, None, False])
    assert (len(ACCURACY.eligible(gapped)), ACCURACY.unmeasured(gapped), ACCURACY.compute(gapped)) == (
        3,
        1,
        (0.5, 2, 1),
    )
    aligned = ev.judge_alignment(labelled_arm("a", 20, 5, 10, 15), "judge", "judge_human")
    assert isinstance(aligned, ev.Alignment)
    then = {"kappa": 0.4, "tpr": 2 / 3, "tnr": 0.75, "agreement": 0.7, "n": 50, "informative": True, "warnings": []}
    assert departures(then, aligned) == []
    assert ev.corrected_rate(0.5, aligned) == pytest.approx(0.6)


def test_a_metric_may_be_a_mean_with_a_companion():
    df = frame(a=passes(3, 4), b=passes(2, 4)).assign(seconds=[1.0, 2.0, 3.0, 9.0] * 2, slow=passes(3, 4)[::-1] * 2)
    metric = ev.Metric("latency", "seconds", "slow", False, None, ACCURACY, None, "s")
    summary = ev.EvalResult(df, metric=metric).summary()
    assert summary["metric"].tolist() == ["accuracy"] * 2 + ["latency"] * 2
    assert summary["value"].tolist() == pytest.approx([0.75, 0.5, 14 / 3, 14 / 3])


def test_a_result_gives_its_best_arm_its_gate_and_its_exports():
    result = swept(count=12, factor=[2, 3])
    best, verdict = result.best(), result.verdict()
    assert (type(best), type(verdict)) == (ev.Best, ev.Verdict)
    arm, value, interval, clean = best
    assert (arm, value, interval, clean) == (best.arm, best.value, best.interval, best.clean)
    assert (arm, value, interval[1], clean) == ("2", 1.0, 1.0, True)
    assert "accuracy" in verdict.to_markdown()
    assert isinstance(result.chart(), altair.TopLevelMixin)
    assert len(pd.read_csv(result.to_csv("rows.csv"))) == 24
    assert "accuracy" in result.report("report.md").read_text("utf-8")
    assert ev.EvalResult.load(result.save()).deltas().equals(result.deltas())
    held = ev.EvalResult(result.df, metric=ACCURACY, baseline="3").verdict()
    code, reasons = held.gate(0.02)
    assert (code, reasons, held.assert_ok(0.02)) == (0, (), None)
    with pytest.raises(ev.GateError):
        ev.EvalResult(result.df, metric=ACCURACY, baseline="2").verdict().assert_ok()


def test_reports_become_a_result():
    dataset = Dataset(name="numbers", cases=numbers(2), evaluators=[EqualsExpected()])
    report = asyncio.run(dataset.evaluate(abs, progress=False))
    result = ev.EvalResult.from_reports({"plain": report}, metric=ev.Metric("accuracy", "EqualsExpected"))
    assert result.summary()[["arm", "value", "n"]].values.tolist() == [["plain", 0.5, 2]]


def test_the_viewer_lists_what_is_selected():
    result = ev.combine(before=swept(factor=3), after=swept(factor=2))
    viewer = result.side_by_side()
    assert isinstance(viewer, ev.SideBySide)
    assert (result.baseline, viewer.cases, len(viewer.df)) == ("before", ["c1", "c2", "c3"], 6)
    counts = {"regressions": 0, "improvements": 3, "errors": 0, "disagreements": 3, "all": 4}
    assert {name: len(viewer.select(name).cases) for name in counts} == counts
    assert viewer.select("regressions", baseline="after", arms=["before"], cases=["c1", "c2"]).cases == ["c1", "c2"]
    assert viewer.select(search="c2").cases == ["c2"]
    assert viewer.save("diff.md").read_text("utf-8") == str(viewer)
    template = "{% for c in cases %}{{ c.name }}={{ c.arms[0].outputs[0].output | raw }} {% endfor %}{{ baseline }}"
    result.side_by_side("all.md", True, template)
    assert sorted(Path("all.md").read_text().split()) == ["before", "c0=0", "c1=3", "c2=6", "c3=9"]


def test_labels_are_given_taken_back_and_imported(monkeypatch):
    monkeypatch.setenv("ORYXNB_ANNOTATOR", "tester")
    result = swept(factor=3, labels="kept")
    annotator = result.annotate("accuracy")
    assert isinstance(annotator, ev.Annotator)
    first = annotator.current
    assert (first.output, first.expected) == (3 * first.inputs, 2 * first.inputs)
    annotator.skip()
    annotator.undo()
    assert annotator.current == first
    annotator.label(True, "fine")
    assert (list(annotator.progress.values()), annotator.alignment.n) == ([(1, 4)], 1)
    assert annotator.path == Path("kept/correct_human.jsonl").resolve()
    line = {"v": 1, "annotator": "tester", "passed": True, "note": "fine", "source": "queue"}
    line |= dict.fromkeys(["id", "time", "input", "output", "case", "arm", "judge", "judged"], ANY)
    assert departures(line, json.loads(annotator.path.read_text().splitlines()[-1])) == []
    Path("sheet.csv").write_text("case_name,label,note\n" + "".join(f"c{n},pass,ok\n" for n in range(4)))
    assert result.import_labels("sheet.csv", ACCURACY, annotator="other", random=True, encoding="utf-8") == 4
    assert result.df["correct_human"].tolist() == result.df["correct_human_sampled"].tolist() == [True] * 4


def test_a_probe_measures_a_steady_judge():
    sweep = doubling(factor=2)
    sweep.run(confirm=False)
    probe = sweep.probe_judge("correct", 2, 3, False)
    assert isinstance(probe, ev.JudgeProbe)
    assert (probe.flip_rate.value, probe.flip_rate.state, probe.accounting.calls) == (0, "measured", 6)


def test_everything_that_had_a_widget_has_one():
    sweep = doubling(factor=[2, 3])
    result = sweep.run(confirm=False)
    for shown in (sweep, result, ACCURACY, ACCURACY.on(result), result.side_by_side(), result.annotate(None, "tester")):
        widget = ev.widget(shown)
        assert isinstance(widget, ipywidgets.Widget)
        widget.close()


def test_prompts_come_from_git_from_files_and_from_edits():
    commit = commit_prompt()
    then, now = ev.PromptArm("main", ["prompts"], subdir="prompts"), ev.PromptArm(globs=["prompts/*.md"])
    assert ev.git_sha("main", ".") == then.code_version() == commit
    assert (then.dir() / "system.md").read_text() == "Answer briefly."
    assert (now.dir() / "prompts/system.md").read_text() == "Answer kindly."
    assert (ev.git_tree("main", ["prompts"], "old") / "prompts/system.md").read_text() == "Answer briefly."
    before = (now.code_version(), ev.hash_files("prompts/*.md"))
    Path("prompts/system.md").write_text("Answer at length.")
    assert set(before).isdisjoint([now.code_version(), ev.hash_files("prompts/*.md")])
    variant = ev.Variant("a", "b")
    assert (variant.old, variant.new, variant.apply("aa"), variant("ac")) == ("a", "b", "bb", "bc")


class Tone(enum.Enum):
    WARM = "warm"
    CURT = "curt"


class Settings(ev.TaskEval):
    dataset = numbers(1)
    text = ev.Parameter("a", description="Any text.")
    count = ev.IntParameter(1)
    share = ev.FloatParameter(0.5)
    loud = ev.BoolParameter(False, significant=False)
    size = ev.ChoiceParameter(["s", "l"], "s")
    stops = ev.ListParameter([])
    extra = ev.DictParameter({})
    day = ev.DateParameter(dt.date(2026, 1, 1))
    tone = ev.EnumParameter(Tone, Tone.WARM)

    def case(self, inputs):
        values = self.text, self.count, self.share, self.loud, self.size, self.stops, self.extra
        return repr([*values, self.day.month, self.tone.value])

    def preflight(self):
        if self.text == "unready":
            raise RuntimeError("no service")


def test_a_task_is_a_command_with_a_typed_flag_for_each_parameter(capsys, monkeypatch, project):
    monkeypatch.setenv("ORYXNB_STORE", str(project / "store"))
    flags = '--text b --count 2 --share 1 --loud --size l --stops [1] --extra {"a":1} --day 2026-02-03 --tone CURT'
    ended = CliRunner().invoke(ev.build_app(Settings), [*flags.split(), "--check", "--format", "json"])
    assert json.loads(ended.stdout)["output"] == "['b', 2, 1.0, True, 'l', [1], {'a': 1}, 2, 'curt']"
    assert Path("store/format.json").exists()
    with pytest.raises(SystemExit) as stopped:
        ev.cli(Settings, ["--check", "--text", "unready"])
    assert (stopped.value.code, "no service" in capsys.readouterr().out) == (1, True)


@pytest.mark.parametrize(
    ("error", "program"),
    [
        (ev.SetupError, lambda: ev.Sweep(times, factor=2)),
        (ev.ArgumentError, lambda: doubling(factor=2, absent=1)),
        (ev.BaselineError, lambda: doubling(factor=[2, 3], baseline="4")),
        (ev.ColumnError, lambda: ev.EvalResult(frame(a=[True]), metric=ev.Metric("m", "absent"))),
        (ev.CaseFileError, lambda: ev.load_cases([{"name": "a", "n": 1}, {"name": "a", "n": 2}])),
        (ev.VariantError, lambda: ev.Variant("a", "b")("c")),
        (ev.StoreError, lambda: ev.EvalResult.load(__file__)),
    ],
)
def test_a_mistake_raises_the_same_error(error, program):
    with pytest.raises(error):
        program()


def test_too_many_failures_stop_a_run_and_leave_its_result():
    with pytest.raises(ev.EvalFailureRateError) as raised:
        swept(lambda n: n // 0, count=40, max_failure_rate=0.5)
    assert raised.value.result.df["error"].notna().all()


def test_no_at_a_terminal_declines(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", Terminal("n\n"))
    with pytest.raises(ev.Declined):
        doubling(factor=2).run()
