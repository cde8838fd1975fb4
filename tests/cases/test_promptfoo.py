"""promptfoo's assertions give promptfoo's results. Each expected result is that of promptfoo 0.121.20's own code."""

import json

import pytest

import oryxnb as ev
from tests.cases.files import inputs, load, refusal
from tests.support.data import shared


def as_test(kind, value, **more):
    assertion = {"type": kind, "metric": "ok"} | ({} if value is None else {"value": value})
    return json.dumps([{"vars": {"question": "?"}, "assert": [assertion]} | more])


@pytest.mark.parametrize(
    ("kind", "value", "output", "passes"),
    [
        ("contains-json", None, "Lima is the capital [1].", False),
        ("contains-json", None, 'Here: [{"a": 1}]', True),
        ("contains-json", None, "{city: 'Lima', // the capital\n}", True),
        ("contains-json", None, 'It was cut off: {"a": {"b": 1', True),
        ("contains-json", None, '{"a": "b', False),
        ("not-contains-json", None, "[1]", True),
        ("contains", '"status":"ok"', {"status": "ok"}, True),
        ("contains", '"n":1}', {"n": 1.0}, True),
        ("equals", {"ok": True}, '{"ok": 1}', False),
        ("equals", {"n": 1, "a": [True]}, '{"a": [true], "n": 1.0}', True),
        ("regex", "^Lima$", "Lima\n", False),
        ("regex", "^Lima$", "Lima", True),
        ("regex", r"^\w+$", "Bogotá", False),
        ("regex", r"\d", "\u0663", False),
        ("regex", r"a\sb[\s]c", "a\xa0b\xa0c", True),
        ("regex", "a.b", "a\rb", False),
        ("regex", "^.$", "😀", False),
        ("regex", "a[^]b[$.]", "a\nb$", True),
        ("regex", r"(?<twice>\w)\k<twice>", "look", True),
        ("regex", r"^(a)?b\1$", "b", True),
        ("contains-all", r'"2,400", "say ""hi""", "a \"b\""', '2,400 say "hi" a "b"', True),
        ("contains-any", '"2,400"', "2 or 400", False),
    ],
)
def test_an_assertion_agrees_with_promptfoo(kind, value, output, passes):
    result = ev.sweep(lambda _: output, cases=load("a.json", as_test(kind, value)), confirm=False)
    assert result.df["ok"].tolist() == [passes]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *(("regex", pattern) for pattern in ("(?i)lima", r"\Alima", r"\p{L}", "(?P<a>b)", "a{,2}", "a++")),
        ("contains-any", '"open, closed'),
    ],
)
def test_a_value_that_would_mean_something_else_here_is_refused(kind, value):
    assert kind in refusal("a.json", as_test(kind, value))


def test_a_variable_called_name_is_an_input_and_a_quoted_comma_splits_nothing():
    path = shared("inputs/promptfoo-quoted.csv")
    df = ev.sweep(lambda inputs: inputs["reply"], cases=path, confirm=False).df
    assert df["input_name"].tolist() == ["Customer A", "Customer B"]
    assert (df["contains_all"][0], df["not_icontains_any"][1]) == (True, False)
    assert [case.name for case in ev.load_cases(path, inputs="reply")] == ["Customer A", "Customer B"]


def test_two_tests_may_have_one_name_and_a_variable_may_hold_a_comma():
    cases = load("a.csv", 'name,__expected\n"Lee, Ann",contains-any: {{name}}\n"Lee, Ann",contains: x\n')
    assert inputs(cases) == [{"name": "Lee, Ann"}] * 2
    assert cases[0].evaluators[0].value == ["Lee, Ann"]


def test_a_list_that_promptfoo_would_make_several_tests_of_is_refused():
    listed = {"vars": {"language": ["en", "de"]}}
    assert "disableVarExpansion" in refusal("a.json", as_test("contains", "a", **listed))
    kept = as_test("contains", "a", **listed, options={"disableVarExpansion": True})
    assert inputs(load("a.json", kept)) == [listed["vars"]]
