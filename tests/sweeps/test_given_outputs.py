"""`Sweep.from_outputs` scores what exists already."""

import pandas as pd
import pytest
from pydantic_evals.evaluators import MaxDuration

import oryxnb as ev
from tests.support.sweeps import correct

WIDE = pd.DataFrame(
    {"question": ["a", "b", "c"], "expected": ["A", "B", "C"], "old": ["A", "x", ""], "new": ["A", "B", "C"]}
)
ASKED = []


async def judge(ctx):
    ASKED.append(ctx.output)
    return ctx.output.isupper()


def wide(table=WIDE, **options):
    arms = {"old": "old", "new": "new"}
    return ev.Sweep.from_outputs(table, outputs=arms, inputs="question", ignore=["ASKED"], **options)


def test_a_wide_table_is_scored_with_no_calls_and_an_empty_output_is_unmeasured():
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
