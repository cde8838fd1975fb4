import asyncio
import json
import threading

import pytest

import oryxnb as ev
from oryxnb import checks as c


async def polite(output):
    await asyncio.sleep(0)
    return "please" in output, "No 'please'."


def test_severities_are_ordered_by_seriousness_not_by_spelling():
    assert c.Severity.INFO < c.Severity.WARNING < c.Severity.ERROR < c.Severity.CRITICAL
    assert c.Severity.CRITICAL >= "info"


@pytest.mark.parametrize(("fail_on", "failures"), [("info", 4), ("warning", 3), ("error", 2), ("critical", 1)])
def test_what_is_at_or_above_fail_on_fails_and_the_rest_warns(fail_on, failures):
    result = c.evaluate("", [c.non_empty(severity=severity) for severity in c.Severity], fail_on=fail_on)
    assert (len(result.failures), len(result.warnings), result.passed) == (failures, 4 - failures, False)
    assert len(result.metadata["checks"]) == 4


def test_a_check_that_raises_is_a_critical_failure_and_the_others_still_run():
    result = c.evaluate("", [c.custom(lambda output: 1 / 0, severity="info"), c.non_empty()])
    assert [(f.check, f.severity) for f in result.failures] == [
        ("custom", "critical"),
        ("non_empty", "error"),
    ]
    assert "ZeroDivisionError" in result.failures[0].message


def test_validate_is_a_condition_and_assert_valid_raises_with_the_result():
    assert c.validate("x", c.non_empty())
    assert not c.validate("", c.non_empty())
    assert c.assert_valid("", [c.non_empty(severity="warning")]).warnings
    with pytest.raises(c.EvaluationError, match="missing_field at \\$") as raised:
        c.assert_valid("", [c.non_empty()])
    assert isinstance(raised.value, ev.OryxError)
    assert isinstance(raised.value, AssertionError)
    assert not raised.value.result.passed


@pytest.mark.parametrize(
    ("answer", "failures"),
    [
        (True, []),
        ([], []),
        (False, [("policy_violation", "warning")]),
        (c.Failure("too_long", "Cut it."), [("too_long", "warning")]),
        (
            [c.Failure("invalid_type", "a", "critical"), c.Failure("x", "b")],
            [("invalid_type", "critical"), ("x", "warning")],
        ),
        (None, [("policy_violation", "critical")]),
        ("false", [("policy_violation", "critical")]),
    ],
)
def test_what_a_custom_function_may_return(answer, failures):
    result = c.evaluate("x", c.custom(lambda output: answer, severity="warning"), fail_on="info")
    assert [(failure.code, failure.severity) for failure in result.failures] == failures


def test_a_custom_function_gets_the_input_if_it_asks_for_it():
    assert c.evaluate("a", c.custom(lambda output, input: output == input), input="a")
    assert c.evaluate("a", c.custom(str.islower), input="b")


def test_async_checks_work_with_no_loop_inside_a_running_one_and_inside_each_other():
    async def nests(output):
        return c.evaluate(output, c.custom(polite)).failures

    async def cell():
        return c.evaluate("now", checks), await c.evaluate_async("now", checks)

    checks = [c.custom(polite), c.custom(lambda output: polite(output)), c.custom(nests)]
    for result in (c.evaluate("now", checks), *asyncio.run(cell())):
        assert [failure.message for failure in result.failures] == ["No 'please'."] * 3


def test_async_checks_stay_on_one_loop_between_calls():
    loops = []

    async def record(output):
        loops.append(asyncio.get_running_loop())
        return True

    assert c.evaluate("a", c.custom(record))
    assert c.evaluate("b", c.custom(record))
    assert loops[0] is loops[1]


def test_a_low_score_is_a_warning_unless_raised():
    def judge(*, input, output, criteria):
        return 0.4, f"{input} {output} {criteria}"

    result = c.evaluate("out", c.semantic(judge, "polite"), input="in")
    assert result.passed
    assert (result.warnings[0].code, result.warnings[0].metadata["reasoning"]) == (
        "unsupported_claim",
        "in out polite",
    )
    assert result.metadata["checks"]["semantic"]["score"] == 0.4
    assert 0 < result.metadata["checks"]["semantic"]["duration_s"] <= result.metadata["duration_s"]
    assert json.loads(json.dumps(result.to_dict()))["warnings"][0]["severity"] == "warning"
    assert not c.evaluate("out", c.semantic(judge, "polite", severity="error"))
    assert c.evaluate("out", c.semantic(c.mock_judge(0.7), "polite"), fail_on="info")


@pytest.mark.parametrize("score", [7, -0.1, float("nan"), None, "0.9"])
def test_a_score_outside_0_to_1_is_the_judges_error(score):
    (failure,) = c.evaluate("x", c.semantic(lambda **_: score, "polite")).failures
    assert failure.severity == "critical"
    assert "from 0 to 1" in failure.message


def test_sync_judges_run_side_by_side_off_the_loop():
    together = threading.Barrier(12, timeout=20)
    check = c.semantic(lambda **_: together.wait() >= 0, "polite")

    async def judge_all():
        return await asyncio.gather(*(c.evaluate_async("x", check) for _ in range(12)))

    assert all(asyncio.run(judge_all()))
