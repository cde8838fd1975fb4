"""`Sweep(logged=)` makes logged outputs an arm of a live sweep."""

import json
import sqlite3
from pathlib import Path

import pandas as pd
import pytest
from pydantic_evals import Case
from pydantic_evals.evaluators import MaxDuration
from typer.testing import CliRunner

import oryxnb as ev
from oryxnb._cli.app import app
from tests.support.provider import PRICE, asker
from tests.support.spans import batch, chat, export, name_of
from tests.support.sweeps import kinds

LOGGED_PRICE = (1000 * 2.5 + 500 * 10) / 1e6
SEEN = []


def spans(count=12, **replies):
    """Production asked gpt-4o, took two seconds, and got only the first trace in four right."""
    more = {"gen_ai.request.model": "gpt-4o"}
    return [
        chat(n, at=(0, 2), asked=f"q{n}", reply=replies.get(f"q{n}", f"q{n}" if n % 4 == 1 else "no"), more=more)
        for n in range(1, count + 1)
    ]


def traces(count=12, **replies):
    return ev.load_traces(export(spans(count, **replies)))


def right(ctx):
    return ctx.output == ctx.inputs[0]["content"]


def repeat(messages, mark=""):
    return messages[0]["content"] + mark


def build(target=repeat, **options):
    defaults = {"logged": "prod", "evaluators": [right], "metric": "right", "name": "app", "ignore": ["SEEN"]}
    return ev.Sweep(target, **defaults | options | ({} if "cases" in options else {"cases": traces()}))


@pytest.fixture
def live(provider):
    SEEN.clear()
    ask = asker(provider.url)
    return lambda messages: ask(messages[0]["content"])


def test_the_logs_are_the_baseline_with_their_own_cost_and_time_and_are_never_paid_for(live, provider):
    sweep = build(live)
    plan = sweep.plan()
    assert (sweep.arms, plan.baseline, plan.new_calls, plan.cost) == (["prod", "default"], "prod", 12, None)
    assert "list price" not in str(plan)
    with pytest.raises(ev.ConfirmationNeeded):
        sweep.run()
    assert (sweep.check(arm="prod").output, provider.requests) == ("q1", [])
    assert sweep.check().arm == "default"
    assert sweep.plan().cost == pytest.approx(11 * PRICE)
    result = sweep.run(confirm=False, reset=True)
    assert (len(provider.requests), result.new_calls, result.spent) == (13, 12, pytest.approx(12 * PRICE))
    assert "default is better than prod" in result.verdict().conclusion
    prod = result.df.query("arm == 'prod'")
    assert prod[["cost", "task_duration_s", "total_tokens"]].drop_duplicates().to_numpy().tolist() == [
        [pytest.approx(LOGGED_PRICE), 2, 1500]
    ]
    assert not [column for column in result.df if column.startswith("logged")]
    assert (sweep.verify().checked, sweep.verify().unverifiable, sweep.plan().is_empty) == (12, 0, True)
    assert len(provider.requests) == 13
    for reopened in (ev.load_run(result.run_id), ev.EvalResult.load(result.save("result.parquet"))):
        pd.testing.assert_frame_equal(reopened.df[["cost", "task_duration_s"]], result.df[["cost", "task_duration_s"]])
        assert reopened.verdict().conclusion == result.verdict().conclusion


def test_a_live_arm_that_takes_the_name_of_a_logged_one_does_not_take_its_price():
    build().run(confirm=False)
    assert build(logged=None, arms={"prod": {"mark": "!"}}).plan().cost is None


def test_guardrails_and_the_tradeoff_read_the_logged_cost_and_time(live):
    guardrails = [
        ev.Metric("cost", "cost", higher_is_better=False, budget=0.001),
        ev.Metric.quantile("p50", "task_duration_s", 0.5, budget=1.9),
    ]
    result = build(live, guardrail=guardrails, evaluators=[right, MaxDuration(1.9)]).run(confirm=False)
    assert result.df.groupby("arm")["MaxDuration"].mean().to_dict() == {"prod": 0, "default": 1}
    broken = [(finding.arm, finding.metric) for finding in result.verdict().findings if finding.kind == "over_budget"]
    assert sorted(broken) == [("prod", "cost"), ("prod", "p50")]
    assert result.verdict().gate().code == 0
    assert result.tradeoff().df["against"].tolist() == pytest.approx([LOGGED_PRICE, PRICE])


def test_prices_give_a_logged_model_its_cost():
    cases = ev.load_traces(batch([chat(1, more={"gen_ai.request.model": "ours"})]))
    assert "No price is known for ours" in str(build(cases=cases).plan())
    assert build(cases=cases, prices={"ours": (1, 2)}).run(confirm=False).df["cost"][0] == pytest.approx(0.002)


def test_repeats_and_parts_call_only_the_live_arms():
    sweep = build(repeats=3, mark=["", "!"])
    assert sweep.run(confirm=False, limit=2).df["arm"].value_counts().tolist() == [6, 6, 2]
    assert sweep.run(confirm=False, only=[name_of(5)]).df["output"].tolist() == ["q5"] * 4 + ["q5!"] * 3
    result = sweep.run(confirm=False)
    assert result.summary()["n"].tolist() == [12, 36, 36]
    assert "moved_denominator" not in kinds(result)


async def judge(ctx):
    SEEN.append((ctx.output, ctx.metadata))
    return True


async def longer(inputs, first, second):
    SEEN.append((first, second))
    return "first" if first.startswith("q") else "second"


def test_no_judge_and_no_labeller_can_tell_which_output_was_logged(live):
    sweep = build(evaluators=[right, judge])
    assert sweep.plan().new_judge_calls == 24
    result = sweep.run(confirm=False)
    assert {key for _, metadata in SEEN for key in metadata} == {"trace_id", "conversation_id", "system"}
    assert len(SEEN) == 21  # Three live outputs equal the logged ones.
    sheet = pd.read_csv(result.label_sheet("sheet.csv"))
    assert list(sheet) == ["id", "input", "output", "label", "note"]


def test_a_preference_pairs_the_logged_output_with_the_first_repeat(live):
    sweep = build(evaluators=[ev.prefer(longer)], metric=None, repeats=2)
    assert sweep.plan().new_judge_calls == 24
    assert "default beats prod" in sweep.run(confirm=False).verdict().conclusion
    assert len(SEEN) == 18


def test_an_edited_log_is_scored_again_and_the_live_calls_are_kept(live, provider):
    options = {"evaluators": [right, judge, MaxDuration(3)]}
    sweep = build(live, **options)
    before = sweep.run(confirm=False)
    edited = spans(q2="Edited")
    edited[2]["endTimeUnixNano"] = str(int(edited[2]["endTimeUnixNano"]) + 5 * 10**9)
    cases = ev.load_traces(export(edited))
    with pytest.raises(ev.SetupError, match=r"traces\.jsonl has changed"):
        sweep.run(confirm=False)
    SEEN.clear()
    sweep = build(live, cases=cases, **options)
    after = sweep.run(confirm=False)
    assert ([output for output, _ in SEEN], len(provider.requests)) == (["Edited"], 12)
    assert after.df["MaxDuration"][:4].tolist() == [True, True, False, True]
    assert (ev.load_run(before.run_id).df["output"][1], len(ev.history())) == ("no", 2)
    cases[0].metadata["logged"] = "In place"
    with pytest.raises(ev.SetupError, match=f"{name_of(1)} was edited"):
        sweep.run(confirm=False)


def test_the_version_and_the_watched_files_are_those_of_the_live_arms_alone():
    Path("!.txt").write_text("a")
    results = [build(mark=["!"], watch="{mark}.txt", version=version).run(confirm=False) for version in (1, 2)]
    assert [result.new_calls for result in results] == [12, 12]
    assert ev.history()["changed"].tolist() == ["first run", "version"]
    assert results[0].facts.fingerprints["prod"] == results[1].facts.fingerprints["prod"]
    assert results[1].tries == 2


def flaky(messages):
    if not SEEN and messages[0]["content"] == "q3":
        SEEN.append("failed")
        raise ValueError("once")
    return "a"


def test_a_retry_continues_its_version_in_the_history(live):
    assert [build(flaky).run(confirm=False).new_calls for _ in range(2)] == [12, 1]
    assert len(ev.history()) == 1


def test_live_calls_that_need_a_check_are_unchecked_after_a_run_in_parts(live):
    def with_database(messages):
        sqlite3.connect("app.db").close()
        return live(messages)

    sweep = build(with_database, cases=traces(70))
    for part in (range(1, 36), range(36, 71)):
        sweep.run(confirm=False, only=map(name_of, part))
    assert sweep.result.unchecked == 70


def test_a_store_that_was_pruned_and_moved_has_the_logged_arm(live, provider):
    run_id = build(live, evaluators=[right, judge]).run(confirm=False).run_id
    for command in ("--prune app --keep 1 --yes", "--export app app.oryx", "--import app.oryx --store other"):
        assert CliRunner().invoke(app, ["store", *command.split()]).exit_code == 0
    assert build(live, evaluators=[right, judge], store="other").plan().is_empty
    assert ev.load_run(run_id, store="other").df["cost"][0] == pytest.approx(LOGGED_PRICE)


def test_logged_answers_do_not_hide_a_failing_target():
    def broken(messages):
        raise ValueError("always")

    with pytest.raises(ev.EvalFailureRateError, match="10 of 10 calls failed"):
        build(broken, cases=traces(100), concurrency=1).run(confirm=False)


def test_the_holdout_compares_with_its_own_logs(live):
    cases = ev.load_cases(traces(40), holdout=0.4)
    sweep = build(cases=cases, mark=["", "!"], evaluators=[right, judge])
    sweep.run(confirm=False)
    result = sweep.run_holdout(confirm=False)
    assert result.df.query("arm == 'prod'")["output"].tolist() == [case.metadata["logged"] for case in cases.excluded]
    assert (result.new_calls, "On the holdout" in result.verdict().conclusion) == (len(cases.excluded), True)
    assert not any("logged" in metadata for _, metadata in SEEN)


@pytest.mark.parametrize("option", ["stop_early", "race"])
def test_a_run_may_end_early_against_the_logs(option):
    result = build(
        cases=traces(150), arms={"good": {}, "bad": {"mark": "!"}} if option == "race" else None, **{option: True}
    )
    result = result.run(confirm=False)
    assert result.complete
    assert result.new_calls < 150 * (len(result.arms) - 1)
    assert "is better than prod" in result.verdict().conclusion


def test_cases_that_are_saved_from_a_result_keep_their_logs():
    result = build().run(confirm=False)
    saved = result.side_by_side().save_cases("saved.jsonl")
    df = build(cases=ev.load_cases(saved)).run(confirm=False).df.query("arm == 'prod'")
    assert set(df["output"]) == {"no"}
    assert df["cost"].tolist() == pytest.approx([LOGGED_PRICE] * 9)


def test_other_cases_name_their_columns():
    Path("logs.csv").write_text("q,Old Reply,old_reply_cost,old_reply_duration_s,v1\na,A,0.5,0,x\nb,,,,y\nc,C,,1.5,z\n")
    cases = ev.load_cases("logs.csv", inputs="q")
    sweep = ev.Sweep(
        str.upper, cases=cases, logged={"old": "Old Reply", "v1": "v1"}, baseline="v1", evaluators=[MaxDuration(1)]
    )
    result = sweep.run(confirm=False)
    old = result.df.query("arm == 'old'")
    assert (result.arms, sweep.plan().baseline) == (["old", "v1", "default"], "v1")
    assert old["error"].notna().tolist() == [False, True, False]
    assert old["cost"].fillna(-1).tolist() == [0.5, -1, -1]
    assert old["task_duration_s"].fillna(-1).tolist() == pytest.approx([0, -1, 1.5], abs=1e-6)
    assert result.df["MaxDuration"][:6].tolist() == [True, pd.NA, False, pd.NA, pd.NA, pd.NA]
    assert cases[0].metadata["old_reply"] == "A"


@pytest.mark.filterwarnings("ignore:.*became booleans")
@pytest.mark.parametrize(
    ("row", "inputs", "logged", "problem"),
    [
        ({"old": "A"}, None, {"prod": "old"}, "among the inputs, so the target would see"),
        ({"old": "A"}, "q", {"prod": "olde"}, "no key .* metadata.*'old'"),
        ({"old": "A"}, "q", "prod", "takes cases from load_traces"),
        ({"old": "A"}, "q", True, "takes a name"),
        ({"old": "A"}, "q", {"default": "old"}, "a logged arm and of a live one"),
        ({"old": "yes"}, "q", {"prod": "old"}, "booleans=False"),
        ({"old": "A", "old_cost": "$1"}, "q", {"prod": "old"}, r"old_cost: '\$1' is not a number of dollars"),
        ({"logged": "A", "logged_trace": {"tools": 3}}, "q", "prod", "not as load_traces wrote it"),
    ],
)
def test_logs_that_cannot_be_an_arm_are_refused(row, inputs, logged, problem):
    with pytest.raises(ev.SetupError, match=problem):
        ev.Sweep(str, cases=ev.load_cases([{"q": "a"} | row], inputs=inputs), logged=logged)


def test_a_case_with_no_log_is_unmeasured():
    cases = [Case(inputs="a", metadata={"old": {"n": 1}}), Case(inputs="b"), Case(inputs="c", metadata={"old": pd.NA})]
    assert ev.Sweep(str, cases=cases, logged={"prod": "old"}).result.df["error"].isna().tolist() == [True, False, False]


EVAL = """
import oryxnb as ev

def repeat(messages, mark):
    return messages[0]["content"] + mark

def right(ctx):
    return ctx.output == ctx.inputs[0]["content"]

cases = ev.load_traces("traces.jsonl")
marks = ev.named(good="", bad="!")
sweep = ev.Sweep(repeat, cases=cases, logged="prod", evaluators=[right], metric="right", mark=marks)
"""


def test_on_the_command_line_the_logged_arm_is_in_every_run():
    export(spans(60))
    Path("traces_eval.py").write_text(EVAL)

    def run(*flags):
        return CliRunner().invoke(app, ["run", "traces_eval.py", *flags])

    bill = json.loads(run("--arm", "bad", "--dry-run", "--format", "json").stdout)
    assert [(arm["name"], arm["new"]) for arm in bill["arms"]] == [("prod", 0), ("bad", 60)]
    assert run("--arm", "good", "--arm", "prod", "--yes", "--gate").exit_code == 0
    assert run("--mark", "bad", "--yes", "--gate").exit_code == 1
    refused = run("--arm", "prod")
    assert (refused.exit_code, "is a logged arm" in refused.stderr) == (2, True)
