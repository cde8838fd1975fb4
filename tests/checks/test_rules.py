import datetime as dt
import enum
import json
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field

import oryxnb as ev
from oryxnb import checks as c


class Priority(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Item(BaseModel):
    sku: str


class Order(BaseModel, extra="forbid"):
    priority: Priority
    count: int = Field(gt=0)
    items: list[Item]
    due: dt.date | None = None
    ref: int | Item = 0


@dataclass
class Wrapper:
    order: Order


GOOD = {"priority": "low", "count": 2, "items": [{"sku": "A1"}], "due": "2024-03-01", "ref": 0}
NAN = float("nan")


def found(output, check):
    return [(failure.code, failure.path) for failure in c.evaluate(output, check).failures]


@pytest.mark.parametrize("output", [GOOD, Order(**GOOD), json.dumps(GOOD)], ids=["dict", "model", "text"])
def test_checks_read_dicts_models_and_json_text_alike(output):
    passing = [
        c.schema(Order),
        c.required_fields(["priority", "items.0.sku", "items[-1].sku"]),
        c.no_extra_fields("priority", "count", "items.sku", "due", "ref"),
        c.enum("priority", Priority),
        c.field_type("count", "integer"),
        c.json(),
        c.non_empty("items"),
        c.regex("items.0.sku", r"^A\d$"),
        c.in_range("count", 2, 2),
    ]
    assert c.evaluate(output, passing).failures == []
    assert found(output, c.enum("priority", ["high"])) == [("invalid_enum", "priority")]
    assert found(output, c.required_fields("items.1.sku")) == [("missing_field", "items.1.sku")]


@pytest.mark.parametrize(
    ("check", "good", "bad", "failure"),
    [
        (c.required_fields("a"), {"a": 0}, {"a": None}, ("missing_field", "a")),
        (c.required_fields("a"), {"a": ""}, "Sure!", ("invalid_json", "$")),
        (c.required_fields("a.b"), {"a.b": 1}, {"a": "b"}, ("missing_field", "a.b")),
        (c.required_fields("b", field="a"), {"a": {"b": 1}}, {"a": {}}, ("missing_field", "a.b")),
        (
            c.required_fields("order.count"),
            Wrapper(Order(**GOOD)),
            Wrapper(None),
            ("missing_field", "order.count"),
        ),
        (c.no_extra_fields(["a"]), {"a": {"b": 1}}, {"b": 1}, ("schema_violation", "b")),
        (c.no_extra_fields(["a.b"]), {"a": [{"b": 1}]}, {"a": [{"c": 1}]}, ("schema_violation", "a.0.c")),
        (c.no_extra_fields(["a"]), {}, [1], ("invalid_type", "$")),
        (c.enum([0, 1]), np.int64(1), True, ("invalid_enum", "$")),
        (c.enum(Literal["low"]), Priority.LOW, "Low", ("invalid_enum", "$")),
        (c.enum("a", {"x"}), {"a": "x"}, {"a": ["x"]}, ("invalid_enum", "a")),
        (c.enum(["x"], field="a"), {"a": "x"}, {}, ("missing_field", "a")),
        (c.field_type("a", float), {"a": 1}, {"a": True}, ("invalid_type", "a")),
        (c.field_type("a", int | None), {"a": None}, {"a": 1.5}, ("invalid_type", "a")),
        (c.field_type(["array", dt.date]), dt.date.min, "[]", ("invalid_type", "$")),
        (c.json(), "null", "```json\n{}\n```", ("invalid_json", "$")),
        (c.json(), b"[1]", "NaN", ("invalid_json", "$")),
        (c.json(), "1", "[" * 100_000, ("invalid_json", "$")),
        (c.json(), {"a": 1}, {"a": NAN}, ("invalid_json", "$")),
        (c.json(), [], None, ("invalid_json", "$")),
        (c.json("a"), {"a": "{}"}, {"a": "{"}, ("invalid_json", "a")),
        (c.non_empty(), 0, " \n", ("missing_field", "$")),
        (c.non_empty("a"), {"a": False}, {"a": []}, ("missing_field", "a")),
        (c.regex("^yes", flags=re.I), "Yes.", "no", ("policy_violation", "$")),
        (c.regex("a", re.compile(r"\d")), {"a": "x1"}, {"a": 1}, ("invalid_type", "a")),
        (c.in_range("a", 0, 1), {"a": Decimal("0.5")}, {"a": True}, ("invalid_type", "a")),
        (c.in_range(min=0), 10**400, NAN, ("policy_violation", "$")),
        (c.in_range(max=0), np.float32(0), 0.1, ("policy_violation", "$")),
        (c.schema(list[int]), "[1]", [1, True], ("invalid_type", "1")),
        (c.schema(Literal["a"]), "a", "b", ("invalid_enum", "$")),
        (c.schema(Item), Item(sku="a"), "Sure!", ("invalid_json", "$")),
        (c.schema(int, field="a", strict=False), {"a": "3"}, {"a": "x"}, ("invalid_type", "a")),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_each_check_passes_one_output_and_says_what_is_wrong_with_another(check, good, bad, failure):
    assert found(good, check) == []
    assert found(bad, check) == [failure]


def test_a_schema_reports_each_fault_by_code_and_real_path():
    bad = {"priority": "soon", "count": 0, "items": [{}, {"sku": 1}], "ref": "x", "more": 1}
    assert set(found(bad, c.schema(Order))) == {
        ("invalid_enum", "priority"),
        ("schema_violation", "count"),
        ("missing_field", "items.0.sku"),
        ("invalid_type", "items.1.sku"),
        ("invalid_type", "ref"),
        ("schema_violation", "more"),
    }


def test_a_failure_has_its_checks_name_and_a_repair():
    (failure,) = c.evaluate({"p": "hihg"}, c.enum("p", ["low", "high"], name="priority_ok")).failures
    assert (failure.check, failure.severity) == ("priority_ok", "error")
    assert failure.suggested_repair == "Use one of 'low', 'high'. Did you mean 'high'?"


@pytest.mark.parametrize(
    "build",
    [
        lambda: c.required_fields([]),
        lambda: c.required_fields([1]),
        lambda: c.enum("priority"),
        lambda: c.enum("a", []),
        lambda: c.field_type("a", "text"),
        lambda: c.field_type("a", list[str]),
        lambda: c.regex("("),
        lambda: c.regex(field="a"),
        lambda: c.in_range("a"),
        lambda: c.in_range(0, 1),
        lambda: c.in_range("a", 2, 1),
        lambda: c.in_range("a", NAN),
        lambda: c.schema({"type": "object"}),
        lambda: c.schema(re.Match),
        lambda: c.json(severity="fatal"),
        lambda: c.json(name=""),
        lambda: c.tool_call(),
        lambda: c.one_of_tools([]),
        lambda: c.one_of_tools("a", "a"),
        lambda: c.custom("polite"),
        lambda: c.custom(lambda a, b: True),
        lambda: c.custom(bool, code="Not A Code"),
        lambda: c.semantic(lambda text: 1, "polite"),
        lambda: c.semantic(c.mock_judge(1), "polite", threshold=70),
        lambda: c.mock_judge(2),
        lambda: c.evaluate("x", [c.json]),
        lambda: c.evaluate("x", [], fail_on="warn"),
    ],
)
def test_a_check_that_cannot_work_is_refused_when_it_is_built(build):
    with pytest.raises(ev.SetupError):
        build()
