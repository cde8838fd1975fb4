import datetime as dt
import enum
import math
import threading
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, field_validator

import oryxnb as ev
from oryxnb._core import codec
from tests.support.sweeps import numbers


class Mood(enum.Enum):
    CALM = "calm"


@dataclass(frozen=True)
class Point:
    x: float
    when: dt.date


class Pair(NamedTuple):
    left: int
    right: Mood


class Reply(BaseModel):
    text: str = Field(alias="Text")
    score: float
    point: Point

    @field_validator("text")
    @classmethod
    def signed(cls, text):
        return f"{text}!"


OUTPUTS = [
    Reply(Text="hi", score=math.nan, point=Point(math.inf, dt.date(2026, 1, 2))),
    [Point(-0.0, dt.date.min), Pair(1, Mood.CALM)],
    b"\x00\xff",
    math.nan,
    None,
    dt.datetime(2026, 3, 4, 5, tzinfo=ZoneInfo("Asia/Tokyo")),
    {"n": np.float32(0.1), "ok": np.bool_(True), "grid": np.arange(4).reshape(2, 2), "big": 2**80},
    "\ud800 \x00 \u2028 👩‍👩‍👧 e\u0301",
    {1: (Decimal("1.10"), {2}), "$": "tag"},
]


def test_outputs_score_the_same_fresh_and_stored_and_come_back_typed():
    def seen(ctx):
        return ascii(ctx.output)

    def seen_later(ctx):
        return f"{ctx.output!a}"

    options = {"cases": numbers(len(OUTPUTS)), "ignore": ["OUTPUTS"]}
    fresh = ev.sweep(lambda n: OUTPUTS[n], evaluators=[seen], confirm=False, **options)
    stored = ev.sweep(lambda n: OUTPUTS[n], evaluators=[seen, seen_later], **options)
    assert fresh.df["seen"].tolist() == stored.df["seen_later"].tolist() == list(map(ascii, OUTPUTS))
    assert "9 of 9 cases" in str(stored.side_by_side(all=True)).encode().decode()
    assert stored.to_csv().exists()
    assert ev.EvalResult.load(stored.save()).df["output"].map(ascii).tolist() == stored.df["output"].map(ascii).tolist()


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates()
values = st.recursive(
    scalars, lambda v: st.lists(v) | st.tuples(v, v) | st.dictionaries(st.text(max_size=2), v), max_leaves=8
)


@settings(max_examples=10)
@given(st.lists(values, min_size=8, max_size=20))
def test_any_plain_value_reaches_its_evaluator_unchanged(outputs):
    result = ev.sweep(
        lambda n: outputs[n], cases=numbers(len(outputs)), evaluators=[lambda ctx: ascii(ctx.output)], confirm=False
    )
    assert result.df[result.facts.scorers[0].columns[0]].tolist() == list(map(ascii, outputs))


def test_an_output_that_cannot_be_stored_is_reported_by_field_after_the_first_calls():
    calls = []

    def target(n):
        calls.append(n)
        return {"reply": {"locks": [threading.Lock()]}}

    with pytest.raises(ev.StoreError, match=r"output\['reply'\]\['locks'\]\[0\] is a lock"):
        ev.sweep(target, cases=numbers(100), confirm=False)
    assert len(calls) <= 10  # Eight in flight, and two that start before the third failure.


def test_one_output_that_cannot_be_stored_fails_its_own_row():
    errors = ev.sweep(lambda n: 10**5000 if n == 5 else n, cases=numbers(20), confirm=False).df["error"].dropna()
    assert errors.index.tolist() == [5]
    assert "over 4,300 digits" in errors[5]


@pytest.mark.parametrize(
    "value",
    [
        np.ma.masked_array([[1, 2]], mask=[[True, False]]),
        np.array(["a", "bc"], dtype=np.dtypes.StringDType()),
        np.str_(""),
        {"\ud800": 1},
        {(Point(1.0, dt.date.min),): 1},
        10**400,
    ],
    ids=["masked", "StringDType", "empty", "surrogate", "frozen key", "long"],
)
def test_an_odd_output_is_stored_and_read_back(value):
    options = {"cases": numbers(2), "evaluators": [lambda ctx: ascii(ctx.output)], "ignore": ["value"]}
    result = ev.sweep(lambda n: value if n else 0.5, confirm=False, **options)
    assert result.df[result.facts.scorers[0].columns[0]].tolist() == ["0.5", ascii(value)]


class Hostile(dict):
    def items(self):
        raise KeyError


@pytest.mark.parametrize(
    ("value", "what"),
    [(10**5000, "over 4,300 digits"), (np.longdouble(1), "numpy value of type"), (Hostile(), "a Hostile that cannot")],
    ids=["digits", "longdouble", "raises"],
)
def test_what_cannot_be_stored_is_named_with_its_place(value, what):
    with pytest.raises(codec.Unstorable, match=what) as raised:
        codec.encode({"a": [value]})
    assert raised.value.path == "['a'][0]"
