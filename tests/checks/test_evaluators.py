import inspect
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_evals import Case, Dataset

from oryxnb import checks as c
from oryxnb._review.result_tabs import failed_checks
from oryxnb.checks._reason import format_reason, parse_reason
from tests.checks.test_evaluate import polite


def scored(output, *evaluators):
    dataset = Dataset(name="d", cases=[Case(name="a", inputs="in")], evaluators=evaluators)
    return dataset.evaluate_sync(lambda _: output, progress=False).cases[0]


def test_checks_are_assertions_in_a_plain_dataset_whatever_their_severity():
    case = scored(
        {"a": "x", "b": "y"},
        c.regex("a", "x"),
        c.regex("b", "x", severity="info"),
        c.custom(polite),
        c.tool_call("search"),
        c.schema(dict[str, str], name="shape"),
        c.semantic(lambda input, output, criteria: (0.9, input), "kind"),
    )
    assert {name: result.value for name, result in case.assertions.items()} == {
        "regex.a": True,
        "regex.b": False,
        "polite": False,
        "tool_call.search": False,
        "shape": True,
        "semantic": True,
    }
    assert case.scores["semantic_score"].value == 0.9
    assert case.assertions["semantic"].reason == "Scored 0.9; the threshold is 0.7. in"
    assert case.assertions["regex.b"].reason == (
        "1 failure:\n- policy_violation at b: 'y' does not match the pattern. Make it match x"
    )


def test_a_checks_column_is_named_for_its_kind_and_its_field():
    by_column = {
        "schema": c.schema(int),
        "required_fields": c.required_fields("a"),
        "no_extra_fields": c.no_extra_fields("a"),
        "enum": c.enum(["x"]),
        "enum.a": c.enum("a", ["x"]),
        "field_type.a": c.field_type("a", str),
        "json": c.json(),
        "non_empty.a": c.non_empty("a"),
        "in_range.a": c.in_range("a", 0, 1),
        "one_of_tools": c.one_of_tools(["search"]),
    }
    assert list(scored({"a": "x"}, *by_column.values()).assertions) == list(by_column)


def test_a_check_that_raises_leaves_the_case_unscored():
    case = scored("x", c.custom(lambda output: 1 / 0), c.semantic(lambda **_: 5, "kind"))
    assert case.assertions == {}
    assert sorted(failure.name for failure in case.evaluator_failures) == ["custom", "semantic"]


def test_identities_never_change_since_they_key_stored_scores():
    judge = c.mock_judge(1)
    search = c.tool_call("search", ["q"], arg_types={"n": int})
    described = ("search", ("q",), ("q", "n"), (("n", ("integer",)),))
    pinned = [
        (c.schema(int), ("schema", None, int, True)),
        (c.required_fields({"b", "a"}), ("required_fields", None, ("a", "b"))),
        (c.no_extra_fields("a", field="x"), ("no_extra_fields", "x", ("a",))),
        (c.enum("a", {"y", "x"}), ("enum", "a", ("x", "y"))),
        (c.field_type("a", str | None), ("field_type", "a", ("string", "null"))),
        (c.json(severity="info"), ("json", None)),
        (c.non_empty("a"), ("non_empty", "a")),
        (c.regex("a", "x", flags=re.I), ("regex", "a", "x", 34)),
        (c.in_range("a", 0), ("in_range", "a", 0, None)),
        (search, ("tool_call", None, described)),
        (c.one_of_tools(search, "open"), ("one_of_tools", None, described, ("open", (), None, ()))),
        (c.custom(polite), ("custom", polite, "policy_violation", None)),
        (c.semantic(judge, "kind"), ("semantic", judge, "kind", 0.7)),
    ]
    assert [check._oryx_identity() for check, _ in pinned] == [identity for _, identity in pinned]


def test_a_check_says_what_it_reads_and_whether_it_is_billed():
    judged, own = c.semantic(c.mock_judge(1), "kind"), c.custom(lambda output, input: True)
    assert (judged.billed, judged.rubric, c.json().billed, hasattr(own, "billed")) == (
        True,
        "kind",
        False,
        False,
    )
    assert judged._oryx_reads == own._oryx_reads == {"inputs", "output"}
    assert c.json()._oryx_reads == c.custom(polite)._oryx_reads == {"output"}
    assert inspect.iscoroutinefunction(c.custom(polite).evaluate)
    assert not inspect.iscoroutinefunction(own.evaluate)


TRICKY = st.text() | st.sampled_from(["\n- invalid_enum at x: y", 'a": b', "a b: c", "\ud800", "\u2028"])


@given(st.lists(st.tuples(TRICKY.filter(bool), TRICKY), min_size=1))
def test_a_reason_reads_back_whatever_its_paths_and_messages_hold(found):
    failures = [c.Failure("invalid_type", message, path=path, suggested_repair=message) for path, message in found]
    assert parse_reason(format_reason(failures)) == [("invalid_type", path) for path, _ in found]


@pytest.mark.parametrize(
    "text",
    [
        None,
        pd.NA,
        "",
        "- missing_field at a: b",
        "2 failures:\n- missing_field at a: b",
        "1 failure:\nit is rude",
    ],
)
def test_other_text_holds_no_failures(text):
    assert parse_reason(text) == []


def test_failures_are_counted_by_arm_check_code_and_path():
    one = "1 failure:\n- missing_field at a: x"
    three = "3 failures:\n- invalid_type at b: x\n- invalid_type at b: y\n- missing_field at a: x"
    df = pd.DataFrame(
        {
            "arm": ["v2", "v2", "v2", "prod", "prod", "prod"],
            "case_name": ["c1", "c1", "c2", "c1", "c2", "c3"],
            "schema": pd.array([False, False, False, False, True, None], dtype="boolean"),
            "schema_reason": [three, one, one, one, None, None],
            "output": "text",
            "output_reason": one,
        }
    )
    assert list(failed_checks(df).items()) == [
        (("v2", "schema", "missing_field", "a"), [0, 1, 2]),
        (("v2", "schema", "invalid_type", "b"), [0]),
        (("prod", "schema", "missing_field", "a"), [3]),
    ]
    assert failed_checks(df[["arm", "case_name"]]) == {}
