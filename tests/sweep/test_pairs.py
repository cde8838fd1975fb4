"""A pair's judgement is billed, capped, stored and paid for once."""

import pytest

import oryxnb as ev
from tests.support.sweeps import numbers

SHOWN = []


@pytest.fixture(autouse=True)
def _nothing_shown_yet():
    SHOWN.clear()


def say(n, size, broken=None):
    if n == broken and size == 1:
        raise ValueError("no reply")
    return "same" if n == 0 else "x" * int(size)


def longer(inputs, first, second):
    SHOWN.append((inputs, first, second))
    return ("first" if len(first) > len(second) else "second"), "It says more."


longer.cost_per_call = 0.01


def sweep(size=(1, 2), judge=longer, swap=True, **options):
    evaluators = [ev.prefer(judge, swap=swap)]
    return ev.Sweep(say, cases=numbers(5), evaluators=evaluators, size=size, ignore=["SHOWN"], **options)


def test_each_order_is_billed_and_judged_once_and_equal_outputs_are_free():
    assert sweep().plan().new_judge_calls == 10
    result = sweep().run(confirm=False)
    assert len(SHOWN) == len(set(SHOWN)) == 8
    assert [pair.choices for pair in result.facts.pairs] == [(), *[("first", "second")] * 4]
    assert result.facts.pairs[0].equal
    assert sweep().plan().new_judge_calls == 0
    assert sweep().run().facts.pairs == ev.load_run(result.run_id).facts.pairs == result.facts.pairs


def test_another_arm_pays_only_for_outputs_that_have_not_met():
    sweep().run(confirm=False)
    SHOWN.clear()
    sweep([1, 2, 3], baseline="1").run(confirm=False)
    assert {frozenset(shown[1:]) for shown in SHOWN} == {frozenset({"x", "xxx"})}
    SHOWN.clear()
    sweep([2.5, 1.5]).run(confirm=False)
    assert SHOWN == []


def test_the_judge_needs_approval_keeps_to_the_cap_and_resumes():
    ev.sweep(say, cases=numbers(5), size=[1, 2], ignore=["SHOWN"], confirm=False)
    assert sweep().plan().cost == pytest.approx(0.08)
    with pytest.raises(ev.ConfirmationNeeded):
        sweep().run()
    stopped = sweep(max_cost=0.035).run(confirm=False)
    assert (stopped.complete, len(SHOWN)) == (False, 3)
    assert "due" in {pair.unmeasured for pair in stopped.facts.pairs}
    assert sweep().run(confirm=False).complete
    assert len(SHOWN) == 8


def test_a_failed_call_or_an_unreadable_answer_is_unmeasured_and_tried_again():
    def unsure(inputs, first, second):
        SHOWN.append(inputs)
        return "both" if inputs == 2 and SHOWN.count(2) == 1 else "tie"

    unsure.billed = True
    result = sweep(judge=unsure, broken=1).run(confirm=False)
    assert [pair.unmeasured for pair in result.facts.pairs] == [None, "call", "judge", None, None]
    assert result.facts.preferences[0].crashes == 1
    assert sweep(judge=unsure, broken=1).run(confirm=False).facts.pairs[2].choices == ("tie", "tie")
    assert SHOWN.count(2) == 3


def test_without_swap_each_arm_is_shown_first_about_as_often():
    judge = ev.prefer(longer, swap=False)
    result = ev.sweep(say, cases=numbers(41), evaluators=[judge], size=[1, 2], ignore=["SHOWN"], confirm=False)
    judged = result.facts.pairs[1:]
    assert len(SHOWN) == 40
    assert 8 < sum(pair.arm_first for pair in judged) < 32
    assert all(pair.choices == (("first",) if pair.arm_first else ("second",)) for pair in judged)


def test_a_rescore_asks_afresh():
    sweep().run(confirm=False)
    assert sweep().plan(rescore=True).new_judge_calls == 8
    sweep().run(confirm=False, rescore=True)
    assert (len(SHOWN), sweep().plan().new_judge_calls) == (16, 0)


def test_what_cannot_be_compared_is_refused():
    with pytest.raises(ev.SetupError, match="two arms"):
        sweep(size=1)
    with pytest.raises(ev.ArgumentError, match="straight in"):
        ev.when(ev.checks.json(), ev.prefer(longer))
    with pytest.raises(ev.SetupError, match="another prefer"):
        ev.Sweep(say, cases=numbers(1), size=[1, 2], evaluators=[ev.prefer(longer), ev.prefer(longer, swap=False)])
