"""Programs written against the released `oryxnb.checks` get the same answers."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from pydantic import BaseModel
from pydantic_evals import Case, Dataset

from oryxnb import checks
from tests.compatibility.recordings import ANY, departures


class Item(BaseModel):
    n: int


def call(name="search", **args):
    return {"name": name, "args": args}


def short(output):
    return len(output) < 3, "Too long."


def length(input, output, criteria):
    return 1 / len(output), criteria


# A check, its column, an output that passes, one that does not, and the code for that.
CHECKS = [
    (checks.schema(Item), "schema", {"n": 1}, {"n": "1"}, "invalid_type"),
    (checks.schema(Item, strict=False, name="lax"), "lax", {"n": "1"}, {}, "missing_field"),
    (checks.required_fields(["a.0"]), "required_fields", {"a": [1]}, {"a": []}, "missing_field"),
    (checks.no_extra_fields("a", "b"), "no_extra_fields", {"b": 1}, {"c": 1}, "schema_violation"),
    (checks.enum("a", ["x"]), "enum.a", '{"a": "x"}', {"a": "y"}, "invalid_enum"),
    (checks.enum(["x"]), "enum", "x", "y", "invalid_enum"),
    (checks.field_type("a", "integer"), "field_type.a", {"a": 1}, {"a": True}, "invalid_type"),
    (checks.field_type(str), "field_type", "x", 1, "invalid_type"),
    (checks.json(), "json", "[]", "[", "invalid_json"),
    (checks.non_empty("a"), "non_empty.a", {"a": "x"}, {"a": " "}, "missing_field"),
    (checks.regex("a", "^x", flags=re.I), "regex.a", {"a": "X"}, {"a": "y"}, "policy_violation"),
    (checks.in_range("a", 0, 1), "in_range.a", {"a": 1}, {"a": 2}, "policy_violation"),
    (checks.tool_call("search", ["q"]), "tool_call.search", call(q=1), call("other"), "tool_call_mismatch"),
    (checks.tool_call(name="search", allowed_args=["q"]), "tool_call.search", call(), call(z=1), "schema_violation"),
    (checks.one_of_tools(["search"]), "one_of_tools", call(), call("other"), "tool_call_mismatch"),
    (checks.custom(short), "short", "ab", "abc", "policy_violation"),
    (checks.semantic(length, "Brief.", 0.5, severity="error"), "semantic", "ab", "abc", "unsupported_claim"),
]


@pytest.mark.parametrize(("check", "column", "good", "bad", "code"), CHECKS, ids=[row[1] for row in CHECKS])
def test_a_check_keeps_its_code_and_its_column(check, column, good, bad, code):
    assert isinstance(check, checks.Check)
    assert checks.validate(good, [check])
    assert [failure.code for failure in checks.evaluate(bad, [check]).failures] == [code]
    dataset = Dataset(name="outputs", cases=[Case(inputs=good), Case(inputs=bad)], evaluators=[check])
    report = asyncio.run(dataset.evaluate(lambda output: output, progress=False))
    assert [case.assertions[column].value for case in report.cases] == [True, False]


def test_a_result_sorts_what_it_found_by_severity():
    listed = [checks.enum("a", ["low"]), checks.semantic(checks.mock_judge(0.4), "Grounded.")]
    failure = {"code": "invalid_enum", "severity": "error", "path": "a", "check": "enum.a"}
    failure |= {"message": ANY, "metadata": ANY, "suggested_repair": ANY}
    then = {"passed": False, "failures": [failure], "warnings": [{"code": "unsupported_claim", "path": "$"}]}
    then["metadata"] = {"duration_s": ANY, "checks": ANY}
    for result in (checks.evaluate({"a": "x"}, listed), asyncio.run(checks.evaluate_async({"a": "x"}, listed))):
        assert isinstance(result, checks.CheckResult)
        assert departures(then, result) == departures(then, result.to_dict()) == []
    assert checks.assert_valid({"a": "low"}, listed).passed
    with pytest.raises(checks.EvaluationError) as raised:
        checks.assert_valid({"a": "low"}, listed, fail_on=checks.Severity.WARNING)
    assert raised.value.result.failures[0].code == "unsupported_claim"
    assert [checks.Severity[name] for name in ("INFO", "ERROR", "CRITICAL")] == ["info", "error", "critical"]


def test_a_custom_check_sees_the_input_and_may_return_a_failure():
    check = checks.custom(lambda output, input: output == input or checks.Failure("differs", "Not the input."))
    assert checks.evaluate("a", check, input="a").passed
    assert checks.evaluate("a", check, input="b").failures[0].code == "differs"


@pytest.mark.parametrize(
    ("spec", "output", "code"),
    [
        ({"type": "requiredFields", "fields": ["a"]}, {}, "missing_field"),
        ({"type": "noExtraFields", "allowedFields": ["a"]}, {"b": 1}, "schema_violation"),
        ({"type": "enum", "values": ["a"]}, "b", "invalid_enum"),
        ({"type": "fieldType", "expectedType": "string"}, 1, "invalid_type"),
        ({"type": "toolCall", "name": "search", "argTypes": {"q": "string"}}, call(q=1), "invalid_type"),
        ({"type": "toolCallOneOf", "tools": ["other"]}, call(), "tool_call_mismatch"),
        ({"type": "json"}, "{", "invalid_json"),
        ({"type": "nonEmpty"}, "", "missing_field"),
        ({"type": "regex", "pattern": "a", "flags": "i"}, "b", "policy_violation"),
        ({"type": "range", "field": "n", "min": 0, "max": 1}, {"n": 2}, "policy_violation"),
    ],
)
def test_checks_and_fixtures_are_read_from_json(spec, output, code):
    assert checks.evaluate(output, checks.build_checks([spec])).failures[0].code == code
    written = {"version": 1, "name": "caught", "output": output, "checks": [spec]}
    Path("fixture.json").write_text(json.dumps(written | {"expected": {"passed": False, "codes": [code]}}))
    (fixture,) = checks.load_fixtures("fixture.json")
    report, unexpected = checks.run_all([fixture]), checks.run_fixture(written)
    assert (type(fixture), type(report), type(unexpected)) == (
        checks.Fixture,
        checks.FixtureReport,
        checks.FixtureResult,
    )
    assert (fixture.name, fixture.output, report.passed, report.results[0].name) == ("caught", output, True, "caught")
    assert (unexpected.passed, unexpected.result.passed, bool(unexpected.mismatches)) == (False, False, True)
