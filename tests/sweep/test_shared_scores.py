"""An evaluator that would see the same things is asked once."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic_evals import Case

import oryxnb as ev
from tests.compatibility.stored import opened
from tests.support.sweeps import numbers

ASKED = []


@pytest.fixture(autouse=True)
def _nothing_asked_yet():
    ASKED.clear()


async def noisy(ctx):
    ASKED.append(ctx.output)
    await asyncio.sleep(0.005)
    return len(ASKED) % 2 == 0


def double(n, note="", odd_one=None):
    return "odd" if n == odd_one else 2 * n


def sweep(evaluator=noisy, **options):
    return ev.Sweep(double, cases=numbers(6), evaluators=[evaluator], ignore=["ASKED"], **options)


def test_equal_outputs_are_judged_once_across_arms_and_repeats():
    result = sweep(note=["a", "b"], repeats=2, metric="noisy").run(confirm=False)
    assert sorted(ASKED) == [0, 2, 4, 6, 8, 10]
    assert result.df.groupby("case_name")["noisy"].nunique().tolist() == [1] * 6
    assert result.deltas()["value"].tolist() == [0.0]
    assert result.facts.new_judge_usage.calls == 6


def test_after_an_edit_only_changed_outputs_are_judged():
    before = sweep(note="a").run(confirm=False).df
    ASKED.clear()
    after = sweep(note="b", odd_one=3).run(confirm=False).df
    assert ASKED == ["odd"]
    assert after["noisy"].drop(3).tolist() == before["noisy"].drop(3).tolist()


def test_the_bill_counts_equal_outputs_once_and_a_copy_needs_no_approval():
    ev.sweep(double, cases=numbers(6), note=["a", "b"], confirm=False)
    assert sweep(note=["a", "b"]).plan().new_judge_calls == 6
    sweep(note="a").run(confirm=False)
    both = sweep(note=["a", "b"])
    assert (both.plan().new_judge_calls, both.plan().new_scores) == (0, 6)
    assert both.run().df["noisy"].notna().all()
    assert len(ASKED) == 6


@pytest.mark.parametrize("again", ["rescore", "reset"])
def test_a_rescore_or_reset_asks_afresh_but_still_once(again):
    sweep(note="earlier").run(confirm=False)
    both = sweep(note=["a", "b"])
    both.run(confirm=False)
    ASKED.clear()
    fresh = both.run(confirm=False, **{again: True})
    assert len(ASKED) == 6
    assert both.result.df["noisy"].tolist() == fresh.df["noisy"].tolist()


def test_a_changed_expected_value_or_other_inputs_are_not_the_same_things():
    async def right(ctx):
        ASKED.append(ctx.output)
        return ctx.output == ctx.expected_output

    def constant(n):
        return "same"

    cases = [Case(name="a", inputs=1, expected_output="same"), Case(name="b", inputs=1, expected_output="other")]
    cases.append(Case(name="c", inputs=2, expected_output="same"))
    df = ev.sweep(constant, cases=cases, evaluators=[right], ignore=["ASKED"], confirm=False).df
    assert (df["right"].tolist(), len(ASKED)) == ([True, False, True], 3)


def test_an_evaluator_that_reads_the_duration_is_asked_for_every_call():
    def quick(ctx):
        ASKED.append(ctx.output)
        return ctx.duration < 60

    sweep(quick, note=["a", "b"]).run(confirm=False)
    assert len(ASKED) == 12


def test_a_crash_is_not_shared():
    async def flaky(ctx):
        ASKED.append(ctx.output)
        if ASKED.count(ctx.output) == 1:
            raise ValueError("once")
        return True

    df = sweep(flaky, note=["a", "b"]).run(confirm=False).df
    assert (df["evaluator_errors"].sum(), df["flaky"].sum()) == (6, 6)


def test_a_score_that_rests_on_an_edited_file_is_not_shared():
    def listed(ctx):
        return str(ctx.output) in Path("good.txt").read_text().split()

    Path("good.txt").write_text("0 2")
    sweep(listed, note="a").run(confirm=False)
    Path("good.txt").write_text("0 2 4 6")
    assert sweep(listed, note="b").run(confirm=False).df["listed"].sum() == 4


def test_an_edit_to_an_outputs_class_is_judged_again():
    def verdicts(limit):
        @dataclass
        class Reply:
            size: int

            def short(self):
                return self.size < limit

        def reply(n):
            return Reply(n)

        def short(ctx):
            return ctx.output.short()

        return ev.sweep(reply, cases=numbers(4), evaluators=[short], confirm=False).df["short"].sum()

    assert (verdicts(1), verdicts(3)) == (1, 3)


def test_scores_that_the_release_stored_serve_an_edited_arm(project):
    with opened(project) as evals:
        edited = evals.equal_outputs()
        edited = ev.Sweep(edited._target, **edited._given | {"version": 2})
        result = edited.run(confirm=False)
        assert (result.new_calls, result.facts.new_judge_usage.calls) == (6, 0)
        assert result.df["LLMJudge"].notna().all()
