import pytest
from pydantic_evals import increment_eval_metric

import oryxnb as ev
from oryxnb._core.run_info import RunInfo, Subset
from tests.support.sweeps import ACCURACY, correct, frame, numbers, passes


def times(n, factor):
    increment_eval_metric("cost", 0.01)
    return n * factor


def swept(v2, evaluator=correct):
    options = {"evaluators": [evaluator], "metric": ev.Metric("accuracy", evaluator.__name__), "confirm": False}
    return ev.sweep(times, cases=numbers(30), factor=ev.named(v1=3, v2=v2), **options)


def test_an_arm_that_did_not_change_reads_unchanged_and_is_counted_once():
    both = ev.EvalResult.load(ev.combine(before=swept(4), after=swept(2)).save())
    told = str(both)
    assert told.startswith("v2 is better than before by 96.7 points")
    assert "unchanged" in told
    assert "not settled" not in told
    assert "90 calls, $0.90" in told
    assert both.deltas()["p"][1] == ev.delta_ci(both.df, ACCURACY, "after: v2", "before: v2").p
    assert both.verdict().gate(margin=0.01).code == 0


def test_the_same_calls_scored_otherwise_are_compared_and_counted_once():
    before = swept(2)

    def correct(ctx):
        return ctx.output >= ctx.expected_output

    told = str(ev.combine(before=before, after=swept(2, correct)))
    assert told.startswith("v1 is better than before")
    assert "60 calls, $0.60" in told


def test_results_with_other_names_keep_them_in_the_conclusion():
    told = ev.combine(small=swept(4), large=swept(2)).verdict().conclusion
    assert told.startswith("large: v2 is better than small: v2 by 96.7 points")


@pytest.mark.parametrize(
    ("v2", "v3", "first", "then"),
    [
        (60, 95, "v3 is better than the earlier prod by 75.0 points", "v2 is better than before."),
        (10, 95, "v3 is better than the earlier prod by 75.0 points", "v2 is worse than before."),
        (95, 50, "v2 is better than before by 55.0 points", "v3 is better than the earlier prod."),
    ],
)
def test_the_conclusion_says_what_an_added_arm_and_a_kept_one_are_each_compared_with(v2, v3, first, then):
    def result(**passed):
        arms = {arm: passes(count, 100) for arm, count in passed.items()}
        return ev.EvalResult(frame(**arms), metric=ACCURACY, baseline="prod")

    told = ev.combine(before=result(prod=20, v2=40), after=result(prod=20, v2=v2, v3=v3)).verdict().conclusion
    assert told.startswith(first)
    assert told.endswith(then)


def test_a_result_beside_itself_is_unchanged():
    result = swept(2)
    assert "are unchanged from before" in ev.combine(before=result, after=result).verdict().conclusion


def test_a_picked_set_is_never_better_than_the_run_that_it_was_picked_from():
    before = ev.EvalResult(frame(a=passes(20, 200)[::-1]), metric=ACCURACY)
    picked = RunInfo(subset=Subset(how="outcome", cases=20, of=200))
    verdict = ev.combine(
        before=before, after=ev.EvalResult(frame(a=passes(17, 20)), metric=ACCURACY, facts=picked)
    ).verdict()
    assert "flatters" in verdict.conclusion
    assert "before scores 0.0% and after scores 85.0%" in verdict.conclusion
    assert verdict.gate().code == 3


def test_a_column_that_a_run_added_is_kept_apart_from_a_users_own():
    theirs = ev.EvalResult(frame(a=[True] * 4).assign(truncated=True), metric=ACCURACY)
    facts = RunInfo(added={"truncated": "truncated"}, spent=1.0)
    ours = ev.EvalResult(frame(a=[True] * 4).assign(truncated=passes(1, 4)), metric=ACCURACY, facts=facts)
    both = ev.combine(before=theirs, after=ours)
    assert both.verdict().conclusion.startswith("Replies were cut off at the token limit: 1 of 4 in after. ")
    assert both.facts.spent is None


def test_results_must_be_named():
    result = ev.EvalResult(frame(a=[True]))
    with pytest.raises(ev.ArgumentError, match=r"combine\(before=r1, after=r2\)"):
        ev.combine(result, result)
