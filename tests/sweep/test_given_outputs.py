"""`Sweep.from_outputs` scores what exists already."""

from pathlib import Path

import pandas as pd
import pytest
from pydantic_evals.evaluators import MaxDuration

import oryxnb as ev
from tests.support.data import shared
from tests.support.sweeps import correct

WIDE = pd.DataFrame(
    {"question": ["a", "b", "c"], "expected": ["A", "B", "C"], "old": ["A", "x", None], "new": ["A", "B", "C"]}
)
ASKED = []


async def judge(ctx):
    ASKED.append(ctx.output)
    return ctx.output.isupper()


def wide(table=WIDE, **options):
    arms = {"old": "old", "new": "new"}
    return ev.Sweep.from_outputs(table, outputs=arms, inputs="question", ignore=["ASKED"], **options)


def test_a_wide_table_is_scored_with_no_calls_and_a_null_output_is_unmeasured():
    sweep = wide(evaluators=[correct], metric="correct")
    assert (sweep.plan().new_calls, sweep.plan().new_scores) == (0, 5)
    result = sweep.run()
    assert result.summary()[["value", "n", "unscored"]].to_numpy().tolist() == [[0.5, 2, 1], [1, 3, 0]]
    assert result.complete
    assert result.df["task_duration_s"].isna().all()
    assert sweep.plan().new_scores == sweep.plan().new_calls == sweep.run(confirm=False).new_calls == 0
    assert ev.load_run(result.run_id).df["output"].equals(result.df["output"])


def test_a_judge_is_billed_and_an_edited_output_alone_is_judged_again():
    ASKED.clear()
    assert wide(evaluators=[judge]).plan().new_judge_calls == 4
    with pytest.raises(ev.ConfirmationNeeded):
        wide(evaluators=[judge]).run()
    wide(evaluators=[judge]).run(confirm=False)
    edited = wide(WIDE.assign(new=["A", "y", "C"]), evaluators=[judge]).run(confirm=False)
    assert sorted(ASKED) == ["A", "B", "C", "x", "y"]
    assert edited.df["judge"].tolist()[3:] == [True, False, True]


def test_a_long_table_may_have_more_repeats_of_one_case(project):
    rows = [("a", "v1", "A"), ("a", "v1", "a"), ("b", "v1", "B"), ("a", "v2", "A"), ("b", "v2", "B")]
    pd.DataFrame(rows, columns=["question", "version", "reply"]).to_csv("logs.csv", index=False)
    options = {"outputs": "reply", "arm": "version", "inputs": "question", "ignore": ["ASKED"]}
    result = ev.Sweep.from_outputs("logs.csv", evaluators=[judge], **options).run(confirm=False)
    assert (result.name, result.complete) == ("logs", True)
    assert list(result.df[["input", "arm", "output"]].itertuples(index=False, name=None)) == rows


def test_what_needs_a_target_is_refused():
    with pytest.raises(ev.ArgumentError, match="no option repeats="):
        wide(repeats=2)
    with pytest.raises(ev.SetupError, match="how long a call took"):
        wide(evaluators=[MaxDuration(1)])


def test_empty_text_is_a_wrong_answer_and_only_a_null_or_an_empty_cell_is_unmeasured():
    path, options = (
        shared("inputs/empty-reply.jsonl"),
        {"outputs": "reply", "evaluators": [correct], "metric": "correct"},
    )
    pd.read_json(path, lines=True).to_csv("replies.csv", index=False)
    typed, cells = (ev.Sweep.from_outputs(each, **options).run() for each in (path, "replies.csv"))
    assert typed.summary()[["value", "n", "unscored"]].to_numpy().tolist() == [[0.5, 2, 1]]
    assert "EMPTY: in reply, 1 of 3 calls" in str(typed)
    assert cells.summary()[["value", "n", "unscored"]].to_numpy().tolist() == [[1, 1, 2]]


def test_people_can_vote_on_an_empty_reply():
    table = WIDE.assign(name=["c0", "c1", "c2"], old=["x", "y", ""])
    Path("votes.csv").write_text("case_name,arm,versus,label\n" + "".join(f"c{n},old,new,new\n" for n in range(3)))
    assert wide(table).run().import_labels("votes.csv", "preferred") == 3


@pytest.mark.parametrize(
    "names",
    [
        ("OLD", "old"),
        ("gpt 4", "gpt4"),
        ("gpt-4o", "gpt_4o"),
        ("v 2", "v\xa02"),
        ("old", "old."),
        ("é", "e\u0301"),
        ("1", "1.0"),
    ],
)
def test_an_arm_that_is_spelled_two_ways_is_refused(names):
    rows = [
        {"name": f"t{n}", "version": arm, "q": n, "reply": "yes"} for n, own in enumerate(names) for arm in (own, "new")
    ]
    with pytest.raises(ev.CaseFileError) as raised:
        ev.Sweep.from_outputs(rows, outputs="reply", arm="version")
    assert all(repr(name) in str(raised.value) for name in names)
    with pytest.raises(ev.SetupError, match="differ only in spelling"):
        ev.EvalResult(pd.DataFrame(rows).rename(columns={"name": "case_name", "version": "arm"}))


def test_arms_that_only_look_alike_are_kept_and_a_case_that_is_spelled_two_ways_is_refused():
    arms = ["1.1", "1.10", "-1", "1", "1-1", "11"]
    rows = [{"name": "t1", "version": arm, "q": 1, "reply": "yes"} for arm in arms]
    assert ev.Sweep.from_outputs(rows, outputs="reply", arm="version").arms == arms
    with pytest.raises(ev.CaseFileError, match="'t1' and 'T1'"):
        ev.Sweep.from_outputs([*rows[:-1], rows[-1] | {"name": "T1"}], outputs="reply", arm="version")


def test_logged_dollars_and_seconds_are_the_arms_cost_and_time_and_blanks_are_unmeasured():
    Path("logs.csv").write_text("q,arm,reply,usd,s\na,x,A,0.25,1.5\nb,x,B,,\na,y,A,0,4\nb,y,,1e-3,30\n")
    options = {"outputs": "reply", "arm": "arm", "cost": "usd", "duration": "s", "evaluators": [MaxDuration(2)]}
    result = ev.Sweep.from_outputs("logs.csv", **options).run()
    for df in (result.df, ev.load_run(result.run_id).df):
        assert df[["cost", "task_duration_s"]].fillna(-1).to_numpy().tolist() == [
            [0.25, 1.5],
            [-1, -1],
            [0, 4],
            [0.001, 30],
        ]
        assert df["MaxDuration"].tolist() == [True, pd.NA, False, pd.NA]
    assert (result.spent, result.df["input_q"].tolist()) == (0, ["a", "b"] * 2)


def test_adding_costs_and_times_to_a_wide_table_judges_nothing_again():
    ASKED.clear()
    table = WIDE.assign(usd=[1, 2, 3], took=pd.to_timedelta([1, None, 3], unit="s"))
    wide(table, evaluators=[judge]).run(confirm=False)
    df = wide(table, evaluators=[judge], cost={"new": "usd"}, duration={"old": "took"}).run().df
    assert df["cost"].fillna(-1).tolist() == [-1, -1, -1, 1, 2, 3]
    assert df["task_duration_s"].fillna(-1).tolist() == [1, -1, 3, -1, -1, -1]
    assert (len(ASKED), df["judge"].count()) == (4, 5)


@pytest.mark.parametrize(
    ("cell", "options", "problem"),
    [
        *(
            (cell, {"cost": {"old": "n"}}, "row 1, column 'n'.*not a number of dollars")
            for cell in ("$1", "1,5", -1, True)
        ),
        *((cell, {"duration": {"new": "n"}}, "not a number of seconds") for cell in ("120ms", "inf", [1])),
        (1, {"cost": "n"}, r"cost= takes \{arm: column\}"),
        (1, {"cost": {"older": "n"}}, "any of the arms"),
        (1, {"duration": {"old": "seconds"}}, "duration="),
    ],
)
def test_a_bad_cost_or_time_is_refused(cell, options, problem):
    with pytest.raises(ev.SetupError, match=problem):
        wide(WIDE.assign(n=[cell, None, None]), **options)
