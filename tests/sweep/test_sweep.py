import asyncio
import threading
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from pydantic import BaseModel
from pydantic_evals import Case, Dataset, increment_eval_metric, set_eval_attribute
from pydantic_evals.evaluators import ConfusionMatrixEvaluator, EqualsExpected, EvaluationReason, Evaluator

import oryxnb as ev
from tests.support.sweeps import ACCURACY, correct, kinds, numbers


def times(n, factor=2):
    return n * factor


def test_building_planning_and_showing_run_none_of_the_users_code(project):
    ran = []

    def target(n):
        ran.append(n)

    def scorer(ctx):
        ran.append(ctx)

    sweep = ev.Sweep(target, cases=numbers(3), evaluators=[scorer])
    assert sweep.plan().new_calls == 3
    assert "3 calls, cost unknown" in sweep._repr_mimebundle_()["text/plain"]
    assert sweep.result.df.empty
    assert "output" in sweep.result.df
    assert not sweep.result.complete
    assert ran == []
    assert list(project.iterdir()) == []


def test_a_second_run_makes_no_calls_and_gives_the_same_frame():
    calls = []

    def target(n, factor):
        calls.append(n)
        return n * factor

    options = {"cases": numbers(6), "evaluators": [correct], "metric": ACCURACY, "repeats": 2, "factor": [2, 3]}
    first, second = ev.sweep(target, confirm=False, **options), ev.sweep(target, **options)
    assert (first.new_calls, second.new_calls, second.cached_calls, len(calls)) == (24, 0, 24, 24)
    assert first.df.equals(second.df)
    assert second.summary().set_index("arm")["value"].to_dict() == {"2": 1.0, "3": pytest.approx(1 / 6)}


def test_the_frame_has_the_documented_columns():
    class Answer(BaseModel):
        text: str
        sure: bool

    def target(inputs, tone):
        increment_eval_metric("input_tokens", 3)
        increment_eval_metric("output_tokens", 4)
        increment_eval_metric("topic", 1)
        set_eval_attribute("route", "fast")
        return Answer(text=inputs["q"], sure=True)

    def graded(ctx):
        return {"typed": isinstance(ctx.output, Answer), "size": EvaluationReason(0.5, "half"), "kind": "short"}

    cases = [Case(name="a", inputs={"q": "hi"}, expected_output={"text": "hi"}, metadata={"topic": "x"})]
    df = ev.sweep(target, cases=cases, evaluators=[graded], tone=["warm"], confirm=False).df
    assert df.drop(columns=["task_duration_s", "total_duration_s"]).iloc[0].to_dict() == {
        "arm": "warm",
        "tone": "warm",
        "case_name": "a",
        "rep": 0,
        "input_q": "hi",
        "expected_text": "hi",
        "output_text": "hi",
        "output_sure": True,
        "topic": "x",
        "typed": True,
        "typed_reason": None,
        "size": 0.5,
        "size_reason": "half",
        "kind": "short",
        "kind_reason": None,
        "route": "fast",
        "input_tokens": 3,
        "output_tokens": 4,
        "total_tokens": 7,
        "metric_topic": 1,
        "error": None,
        "evaluator_errors": 0,
        "evaluator_error": None,
        "earlier_errors": 0,
    }
    assert df["typed"].dtype == "boolean"


def test_metadata_keeps_its_name_where_a_calls_own_column_has_the_same():
    metadata = [{"truncated": n < 9, "earlier_errors": n} for n in range(12)]
    cases = [Case(name=f"c{n}", inputs=n, expected_output=2 * n, metadata=metadata[n]) for n in range(12)]
    result = ev.sweep(times, cases=cases, evaluators=[correct], metric=ACCURACY, factor=[2, 3], confirm=False)
    assert result.df[["truncated", "earlier_errors"]].to_dict("records") == metadata * 2
    assert result.df["call_earlier_errors"].tolist() == [0] * 24
    assert (result.verdict().winner, result.verdict().gate().code) == ("2", 0)
    assert "truncated" not in kinds(result)


@pytest.mark.parametrize(
    ("options", "arms"),
    [
        ({}, ["default"]),
        ({"a": ["x", "y"], "b": 1}, ["x", "y"]),
        ({"a": ["x", "y"], "b": [1]}, ["x", "y"]),
        ({"a": ["x"]}, ["x"]),
        ({"a": ["x", "y"], "b": (1, 2)}, ["a=x, b=1", "a=x, b=2", "a=y, b=1", "a=y, b=2"]),
        ({"a": ev.named(prod="long " * 50, v2="longer " * 50)}, ["prod", "v2"]),
        ({"arms": {"one": {"a": 1}, "two": {"b": 2}}}, ["one", "two"]),
        ({"a": ev.fixed([1, 2])}, ["default"]),
    ],
)
def test_arms_are_named_for_what_varies(options, arms):
    assert ev.Sweep(lambda n, a=0, b=0: n, cases=numbers(1), **options).arms == arms


def test_long_values_give_short_and_distinct_arm_names():
    arms = ev.Sweep(lambda n, prompt: n, cases=numbers(1), prompt=["word " * 40 + "a", "word " * 40 + "b"]).arms
    assert len(set(arms)) == 2
    assert max(map(len, arms)) <= 40


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"factr": [1]}, ev.ArgumentError, "Did you mean 'factor'"),
        ({"factor": []}, ev.SetupError, "has no values"),
        ({"factor": [1, 2], "baseline": "3"}, ev.BaselineError, "not an arm"),
        ({"cases": [Case(name="a", inputs=1), Case(name="a", inputs=2)]}, ev.CaseFileError, "'a'"),
        ({"evaluators": [correct], "metric": ev.Metric("m", "corect")}, ev.ColumnError, "Did you mean 'correct'"),
        ({"evaluators": [EqualsExpected]}, ev.ArgumentError, "Pass an instance"),
        ({"evaluators": [lambda output, expected: True]}, ev.ArgumentError, "must take one argument, ctx"),
        ({"evaluators": [correct], "metric": ev.Metric("correct", "accuracy")}, ev.ColumnError, "label comes first"),
        ({"cases": None, "dataset": "cases.csv"}, ev.ArgumentError, "Pass this str as cases="),
        ({"repeats": 0}, ev.ArgumentError, "repeats="),
        ({"max_cost": -1}, ev.ArgumentError, "max_cost="),
        ({"cost_per_call": {"nobody": 1}}, ev.SetupError, "the arms are"),
        ({"repeats": 10**9}, ev.SetupError, "the limit is 1,000,000"),
        ({"factor": range(10**9)}, ev.SetupError, "the limit is 1,000"),
        ({"stop_early": True}, ev.SetupError, "two or more arms"),
    ],
)
def test_a_mistake_is_refused_when_the_sweep_is_built(options, error, message):
    with pytest.raises(error, match=message):
        ev.Sweep(times, **{"cases": numbers(2)} | options)


def test_an_option_that_is_also_a_parameter_is_refused_and_arms_can_pass_it():
    def target(n, timeout=1):
        return timeout

    with pytest.raises(ev.ArgumentError, match="arms="):
        ev.Sweep(target, cases=numbers(1), timeout=5)
    assert ev.sweep(target, cases=numbers(1), arms={"a": {"timeout": 5}}, confirm=False).df["output"][0] == 5


def test_with_nobody_there_a_run_is_refused_and_names_the_way_through():
    sweep = ev.Sweep(times, cases=numbers(2))
    with pytest.raises(ev.ConfirmationNeeded, match=r"confirm=False.*max_cost="):
        sweep.run()
    with pytest.raises(ev.ConfirmationNeeded):
        sweep.run(confirm=True)
    with pytest.raises(ev.ArgumentError):
        sweep.run(confirm=0)
    assert sweep.plan().cached_calls == 0


def test_sync_code_that_blocks_holds_up_no_other_row():
    others_scored, scored = threading.Event(), []

    async def target(n):
        return n

    def first(ctx):
        return ctx.output != 4 or others_scored.wait(30)

    async def second(ctx):
        scored.append(ctx.output)
        if len(scored) == 9:
            others_scored.set()
        return True

    options = {"concurrency": 10, "ignore": ["others_scored", "scored"], "confirm": False}
    result = ev.sweep(target, cases=numbers(10), evaluators=[first, second], **options)
    assert result.df["first"].all()
    assert scored[-1] == 4


@pytest.mark.parametrize("where", ["target", "evaluator"])
def test_sync_code_runs_as_many_at_once_as_asked_across_arms(where):
    meeting, met = threading.Barrier(50, timeout=30), []

    def meet(value, **_):
        if len(met) > 0 or where == "evaluator":
            meeting.wait()
        met.append(value)
        return True

    # The first call goes alone, in case the key is wrong.
    count = 17 if where == "target" else 50
    target, evaluators = (meet, []) if where == "target" else (lambda n, arm_number: n, [meet])
    options = {"concurrency": 50, "arm_number": [1, 2, 3], "ignore": ["met", "meeting"]}
    result = ev.sweep(target, cases=numbers(count), evaluators=evaluators, confirm=False, **options)
    assert len(met) == 3 * count
    assert result.df["error"].isna().all()
    assert result.df["evaluator_errors"].sum() == 0


def test_async_calls_fill_the_pool_and_never_pass_it():
    seen = {"now": 0, "most": 0}

    async def target(n, side):
        seen["now"] += 1
        seen["most"] = max(seen["most"], seen["now"])
        await asyncio.sleep(0.01)
        seen["now"] -= 1

    ev.sweep(target, cases=numbers(20), side=["a", "b"], concurrency=5, ignore=["seen"], confirm=False)
    assert seen["most"] == 5


def test_a_stopped_run_is_still_paired():
    options = {"factor": [1, 2, 3], "cost_per_call": 1, "max_cost": 13}
    result = ev.sweep(times, cases=numbers(20), confirm=False, **options)
    assert not result.complete
    assert sorted(result.df["arm"].value_counts()) == [4, 4, 5]
    assert result.df["input"].max() > 4, "a sample of the cases, not the top of the file"


def test_a_dict_that_was_meant_as_an_axis_gets_a_hint():
    with pytest.warns(UserWarning, match="named"):
        ev.Sweep(times, cases=numbers(1), factor={"prod": "a", "v2": "b"})


def test_run_async_uses_the_callers_loop():
    async def main():
        loops = []

        async def target(n):
            loops.append(asyncio.get_running_loop())

        result = await ev.Sweep(target, cases=numbers(3)).run_async(confirm=False)
        assert result.complete
        assert set(loops) == {asyncio.get_running_loop()}

    asyncio.run(main())


def test_any_callable_is_a_target():
    class Scaler:
        async def __call__(self, n):
            return n * 2

        def method(self, n):
            return n * 2

    for target in (Scaler(), Scaler().method, partial(times, factor=2), lambda n: asyncio.sleep(0, 2 * n)):
        assert ev.sweep(target, cases=numbers(3), confirm=False).df["output"].tolist() == [0, 2, 4]


def test_an_evaluators_column_is_named_for_its_function_or_its_class():
    class Strict:
        def __call__(self, ctx):
            return True

    result = ev.sweep(times, cases=numbers(1), evaluators=[Strict(), partial(correct)], confirm=False)
    assert [scorer.columns for scorer in result.facts.scorers] == [("Strict",), ("correct",)]


def test_a_target_that_changes_its_inputs_harms_no_other_call():
    def target(inputs):
        inputs["turns"].append("reply")
        return len(inputs["turns"])

    sweep = ev.Sweep(target, cases=[Case(inputs={"turns": []})], repeats=3)
    assert sweep.run(confirm=False).df["output"].tolist() == [1, 1, 1]
    assert sweep.plan().new_calls == 0


def test_a_dataset_brings_its_own_per_case_and_report_evaluators():
    @dataclass
    class Small(Evaluator):
        def evaluate(self, ctx):
            return np.bool_(len(ctx.output) < 3)

    cases = [
        Case(name="a", inputs="x", expected_output="X", evaluators=[Small()]),
        Case(name="b", inputs="y", expected_output="Z"),
    ]
    dataset = Dataset(
        name="d", cases=cases, evaluators=[EqualsExpected()], report_evaluators=[ConfusionMatrixEvaluator()]
    )
    result = ev.sweep(str.upper, dataset=dataset, evaluators=[correct], confirm=False)
    assert result.df["EqualsExpected"].tolist() == result.df["correct"].tolist() == [True, False]
    assert result.df["Small"].dtype == "boolean"
    assert result.df["Small"].isna().tolist() == [False, True]
    assert "analysis" in kinds(result)
    assert "analysis" in kinds(ev.Sweep(str.upper, dataset=dataset, evaluators=[correct]).result)


def test_each_arm_may_have_its_own_price():
    assert ev.Sweep(times, cases=numbers(3), factor=[2, 3], cost_per_call={"2": 1, "3": 2}).plan().cost == 9


def test_a_check_makes_one_call_and_the_bill_drops_by_one():
    sweep = ev.Sweep(times, cases=numbers(4)[1:], evaluators=[correct], factor=[2, 3])
    checked = sweep.check(arm="3")
    assert (checked.ok, checked.output, checked.scores, checked.cost) == (True, 3, {"correct": False}, None)
    assert sweep.plan().new_calls == 5
    assert sweep.run(confirm=False).new_calls == 5
    assert sweep.check().stored


def test_a_failed_check_shows_the_users_own_frames():
    def target(n):
        return 1 / n

    checked = ev.Sweep(target, cases=numbers(1)).check()
    assert not checked.ok
    assert checked.error == "ZeroDivisionError: division by zero"
    assert "return 1 / n" in checked.traceback
    assert [line.split(", in ")[1] for line in checked.traceback.splitlines() if "File" in line] == ["target"]


def test_an_errored_call_is_not_scored_and_only_a_confirmed_run_tries_it_again():
    broken = {3}

    def target(n):
        if n in broken:
            raise ValueError("no luck")
        return 2 * n

    sweep = ev.Sweep(target, cases=numbers(10), evaluators=[correct], metric=ACCURACY, ignore=["broken"])
    result = sweep.run(confirm=False)
    assert result.complete
    assert result.summary().iloc[0][["value", "n", "unscored"]].tolist() == [1.0, 9, 1]
    assert "10 cases (9 scored)" in str(result)
    assert "NOT SCORED: 1 call (c3): ValueError: no luck" in str(result)
    broken.clear()
    assert sweep.run().new_calls == 0
    assert sweep.plan().new_calls == 1
    assert sweep.run(confirm=False).df["error"].isna().all()


def test_an_evaluator_that_raises_is_told_from_one_that_declines():
    def picky(ctx):
        return None if ctx.inputs == 0 else 1 / (ctx.inputs - 1) > 0

    result = ev.sweep(times, cases=numbers(4), evaluators=[picky], metric=ev.Metric("m", "picky"), confirm=False)
    found = {finding.kind: finding.cases for finding in result.verdict().findings}
    assert (found["no_verdict"], found["evaluator_crashed"]) == (("c0",), ("c1",))
    assert result.df["evaluator_errors"].tolist() == [0, 1, 0, 0]
    assert result.summary()["value"][0] == 1.0


def test_if_nothing_was_scored_there_is_no_rate():
    result = ev.sweep(lambda n: 1 / 0, cases=numbers(3), evaluators=[correct], metric=ACCURACY, confirm=False)
    assert np.isnan(result.summary()["value"][0])
    assert str(result).startswith("No result: accuracy is NOT MEASURED.")
    assert "0.0%" not in str(result)


def test_past_the_failure_rate_a_run_stops_and_keeps_what_succeeded():
    def target(n):
        time.sleep(0.001)
        return 1 / (n % 2)

    sweep = ev.Sweep(target, cases=numbers(500), concurrency=2)
    with pytest.raises(ev.EvalFailureRateError, match="ZeroDivisionError") as raised:
        sweep.run(confirm=False)
    assert 10 <= len(raised.value.result.df) <= 14
    assert sweep.plan().cached_calls == raised.value.result.df["error"].isna().sum()


def test_a_judge_that_raised_is_the_only_thing_tried_again():
    flaky, judged = {1, 2, 3}, []

    async def judge(ctx):
        judged.append(ctx.inputs)
        if ctx.inputs in flaky:
            raise ValueError("unreadable")
        return True

    sweep = ev.Sweep(times, cases=numbers(10), evaluators=[judge], metric=ev.Metric("m", "judge"), ignore=["flaky"])
    assert sweep.run(confirm=False).summary().iloc[0][["value", "n", "unscored"]].tolist() == [1.0, 7, 3]
    assert (sweep.plan().new_calls, sweep.plan().new_judge_calls) == (0, 3)
    flaky.clear()
    assert sweep.run(confirm=False).summary()["n"][0] == 10
    assert len(judged) == 13


def test_a_free_evaluator_runs_unasked_and_a_billed_one_does_not():
    def priced(ctx):
        return True

    async def waived(ctx):
        return True

    def shells_out(ctx):
        import subprocess

        return subprocess.run(["true"], check=False).returncode == 0

    priced.cost_per_call, waived.billed = 0.5, False
    ev.sweep(times, cases=numbers(2), confirm=False)
    assert ev.sweep(times, cases=numbers(2), evaluators=[correct, waived]).df["waived"].all()
    assert ev.Sweep(times, cases=numbers(2), evaluators=[priced]).plan().cost == 1.0
    for judge in (priced, shells_out):
        with pytest.raises(ev.ConfirmationNeeded, match="2 judge calls"):
            ev.sweep(times, cases=numbers(2), evaluators=[judge])


def test_when_judges_only_outputs_that_passed_and_bills_up_to():
    judged = []

    async def judge(ctx):
        judged.append(ctx.output)
        return True

    gate = ev.checks.custom(lambda output: output < 6, name="small")
    sweep = ev.Sweep(times, cases=numbers(5), evaluators=[ev.when(gate, judge)], metric=ev.Metric("m", "judge"))
    assert "up to 5 judge calls" in str(sweep.plan())
    result = sweep.run(confirm=False)
    assert sorted(judged) == [0, 2, 4]
    assert result.df["small"].tolist() == [True, True, True, False, False]
    assert "outputs that failed a check were not judged" in str(result)
    assert sweep.plan().new_judge_calls == 0


def test_checks_score_a_sweep_and_one_that_raises_leaves_its_row_unscored():
    def target(n):
        return {"priority": ["low", "urgent"][n]}

    def build():
        fragile = ev.checks.custom(lambda output: 1 / (output["priority"] == "low") > 0, name="fragile")
        semantic = ev.checks.semantic(ev.checks.mock_judge(0.9), "It is polite.")
        return ev.Sweep(target, cases=numbers(2), evaluators=[ev.checks.enum("priority", ["low"]), fragile, semantic])

    assert build().plan().new_judge_calls == 2
    df = build().run(confirm=False).df
    assert df["enum.priority"].tolist() == [True, False]
    assert "invalid_enum" in df["enum.priority_reason"][1]
    assert df["fragile"].isna().tolist() == [False, True]
    assert build().plan().new_judge_calls == 0


def test_reset_and_rescore_write_a_new_generation_and_the_old_run_still_opens():
    counter = iter(range(100))
    scored = []

    def noted(ctx):
        scored.append(ctx.output)
        return True

    sweep = ev.Sweep(lambda n: next(counter), cases=numbers(2), evaluators=[noted], concurrency=1, ignore=["counter"])
    first = sweep.run(confirm=False)
    assert (sweep.plan(reset=True).new_calls, sweep.plan(rescore=True).new_calls) == (2, 0)
    assert (sweep.run(rescore=True).new_calls, sorted(scored)) == (0, [0, 0, 1, 1])
    with pytest.raises(ev.ConfirmationNeeded):
        sweep.run(reset=True)
    assert set(sweep.run(confirm=False, reset=True).df["output"]) == set(sweep.result.df["output"]) == {2, 3}
    assert ev.load_run(first.run_id).df.equals(first.df)


def test_holdout_cases_are_withheld_and_counted():
    cases = [*numbers(2), Case(name="secret", inputs=9, metadata={"holdout": True})]
    result = ev.sweep(times, cases=cases, evaluators=[correct], metric=ACCURACY, confirm=False)
    assert result.df["case_name"].tolist() == ["c0", "c1"]
    assert "1 holdout case withheld" in str(result)


def test_the_store_is_in_the_project_root_and_ignored_by_git(project, monkeypatch):
    (project / "pyproject.toml").touch()
    (project / "deep").mkdir()
    monkeypatch.chdir("deep")
    ev.sweep(times, cases=numbers(1), confirm=False)
    assert (project / ".oryxnb" / ".gitignore").read_text() == "*\n"
    monkeypatch.setenv("ORYXNB_STORE", str(project / "other"))
    assert ev.Sweep(times, cases=numbers(1)).plan().new_calls == 1
    assert ev.Sweep(times, cases=numbers(1), store=project / ".oryxnb").plan().new_calls == 0
