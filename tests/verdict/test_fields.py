"""The table of fields by arms, and the gate on each field."""

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from pydantic_evals import Case

import oryxnb as ev
from oryxnb._core.run_info import RunInfo, Tries
from tests.review.test_confusion import listed
from tests.support import views
from tests.support.grids import field_frame, holm
from tests.support.sweeps import HOSTILE, kinds, passes

CASES = [Case(name=f"c{n}", inputs=n, expected_output=dict.fromkeys(["total", "vendor", "date"], n)) for n in range(40)]
OPTIONS = {"cases": CASES, "evaluators": [ev.scorers.fields()], "metric": "fields", "confirm": False}
CONCLUSION = (
    "v2 is better than prod by 23.3 points on fields (90.0% against 66.7%)."
    " But v2 is worse than prod by 30.0 points on fields.date (70.0% against 100.0%)."
)


def extract(n, prompt):
    if prompt == "prod":
        return {"total": n if n % 2 else -1, "vendor": n if n % 2 else -1, "date": n}
    return {"total": n, "vendor": n, "date": n if n >= 12 else -1}


@pytest.fixture
def result():
    return ev.sweep(extract, prompt=["prod", "v2"], baseline="prod", **OPTIONS)


def test_a_field_that_gets_worse_fails_the_gate_though_the_share_improves(result):
    reason = "v2 regresses against prod on fields.date: -30.0 points, 95% interval"
    frame = ev.EvalResult(result.df, metric="fields", baseline="prod")
    before, after = (ev.sweep(extract, prompt=prompt, **OPTIONS) for prompt in ("prod", "v2"))
    combined = ev.combine(prod=ev.EvalResult.load(before.save()), v2=after)
    for same in (result, ev.EvalResult.load(result.save()), frame, combined, ev.EvalResult.load(combined.save())):
        code, reasons = same.verdict().gate()
        assert (same.verdict().conclusion, code, len(reasons)) == (CONCLUSION, 1, 1)
        assert reasons[0].startswith(reason)


def test_fields_gate_only_where_their_share_does(result):
    def judged(**options):
        return ev.EvalResult(result.df, baseline="prod", **options)

    assert judged(metric="fields.total").verdict().gate().code == 0
    assert judged(metric="fields.total", guardrail=ev.Metric("all", "fields", budget=0.5)).verdict().gate().code == 1
    assert kinds(judged(metric=["fields", "fields.date"])).count("regression") == 1
    late = ev.Metric("late", "fields", where=lambda df: df["input"] >= 12)
    assert judged(metric=late).verdict().gate().code == 0


def test_the_cheapest_arm_loses_no_field(result):
    df = result.df.assign(cost=np.where(result.df["arm"] == "v2", 0.001, 0.01))
    assert ev.EvalResult(df, metric="fields", baseline="prod").tradeoff().cheapest == "prod"


def test_holm_covers_every_field_and_arm():
    random = np.random.default_rng(0)
    rates = {"prod": 0.8, "a": 0.6, "b": 0.9}
    df = field_frame(**{arm: {f: random.random(80) < rate for f in "wxyz"} for arm, rate in rates.items()})
    deltas = ev.EvalResult(df, metric="fields", baseline="prod").deltas().query("metric != 'fields'")
    raw = [ev.delta_ci(df, ev.Metric("m", row.metric), row.arm, "prod").p for row in deltas.itertuples()]
    assert deltas["p"].tolist() == pytest.approx(holm(raw))


def test_tries_discount_a_fields_gain_and_never_its_loss():
    df = field_frame(prod={"a": passes(30, 40), "b": passes(40, 40)}, v2={"a": passes(40, 40), "b": passes(30, 40)})
    facts = RunInfo(tries=Tries(count=30, versions=30, numbers={"v2": 30}))
    first, late = (ev.EvalResult(df, metric="fields", baseline="prod", facts=known) for known in (None, facts))
    assert first.deltas()["significant"].tolist() == [False, True, True]
    assert late.deltas()["significant"].tolist() == [False, False, True]


def test_repeats_and_clusters_are_not_more_cases():
    df = field_frame(prod={"a": passes(30, 40), "b": passes(40, 40)}, v2={"a": passes(40, 40), "b": passes(30, 40)})
    once = ev.EvalResult(df, metric="fields", baseline="prod")
    repeated = ev.EvalResult(pd.concat([df.assign(rep=rep) for rep in range(3)]), metric="fields", baseline="prod")
    assert repeated.deltas()["p"].tolist() == pytest.approx(once.deltas()["p"].tolist())
    clustered = ev.EvalResult(
        df.assign(document=df.index % 40 // 10), metric="fields", baseline="prod", cluster="document"
    )
    assert (once.verdict().gate().code, clustered.verdict().gate().code) == (1, 0)


def test_a_field_that_only_one_result_expects_is_compared_on_the_cases_of_both():
    old, new = ({"a": passes(40, 40), "b": b} for b in ([True] * 20 + [None] * 20, passes(20, 40)))
    result = ev.EvalResult(field_frame(prod=old, v2=new), metric="fields", baseline="prod")
    assert result.deltas().set_index("metric")["value"]["fields.b"] == 0


def test_failed_calls_could_hide_a_fields_loss():
    df = field_frame(prod={"a": passes(10, 60), "b": passes(60, 60)}, v2={"a": passes(60, 60), "b": passes(60, 60)})
    failed = (df["arm"] == "v2") & (df.index % 60 < 10)
    df.loc[failed, ["fields", "fields.a", "fields.b"]] = None
    result = ev.EvalResult(df.assign(error=np.where(failed, "down", None)), metric="fields", baseline="prod")
    assert result.verdict().gate() == (3, ("v2 has 10 unscored rows on fields.b, which could hide a regression.",))
    assert "100.0% (10 unscored)" in str(result)


def test_an_unusable_reply_is_wrong_on_the_fields_that_its_case_expects():
    def parse(n, prompt):
        if n == 0 or (prompt == "v2" and n < 4):
            raise ValueError("no JSON")
        return {"a": 1, "b": int(n != 9)}

    cases = [Case(name=str(n), inputs=n, expected_output={"a": 1} | ({"b": 1} if n > 2 else {})) for n in range(10)]
    result = ev.sweep(parse, prompt=["prod", "v2"], count_as_wrong=(ValueError,), **OPTIONS | {"cases": cases})
    summary = result.summary().query("arm == 'v2'")
    assert summary["value"].tolist() == pytest.approx([0.55, 0.6, 5 / 7])
    assert summary["unscored"].tolist() == [0, 0, 0]
    assert result.failures("v2")["case_name"].tolist() == ["0", "1", "2", "3", "9"]
    assert "unusable reply, counted as wrong" in str(result)


def test_every_view_has_one_table_and_no_chart_for_each_field(result):
    row = ["date", "40", "100.0%", "70.0% (12 wrong), worse by 30.0 points"]
    assert " ".join(row) in " ".join(str(result).split())
    for markdown in (result.verdict().to_markdown(), result.report("r.md").read_text()):
        assert f"| {' | '.join(row)} |" in markdown
    pages = [result.verdict()._repr_html_(), result.report("r.html").read_text(), str(views.page(ev.widget(result)))]
    for page in pages:
        (table,) = BeautifulSoup(page, "html.parser").select(".oryx-field-table")
        assert "70.0% 12 wrong worse by 30.0 points" in table.get_text()
    unjudged = ev.EvalResult(result.df, facts=result.facts)
    assert "fields.date" not in unjudged.chart().to_json() + result.chart().to_json()
    assert "70.0% (12 wrong)" in str(unjudged)


def test_a_count_opens_its_cases(result):
    widget = ev.widget(result)
    views.press(widget, "^12 wrong$")
    assert listed(widget) == {f"c{n}" for n in range(12)}
    assert "Expected 0, got -1." in views.text(widget)


def test_a_case_that_trades_one_field_for_another_is_a_regression():
    df = field_frame(prod={"a": [True], "b": [False]}, v2={"a": [False], "b": [True]})
    assert ev.EvalResult(df, metric="fields", baseline="prod").side_by_side().select("regressions").cases == ["c0"]


def test_a_fields_name_stays_text():
    df = field_frame(prod={HOSTILE: passes(20, 20)}, v2={HOSTILE: passes(2, 20)})
    result = ev.EvalResult(df, metric="fields", baseline="prod")
    assert not views.page(ev.widget(result)).select("script, think, img")
    assert "\\<script\\>" in result.verdict().to_markdown().partition("| field |")[2].partition("**")[0]


def test_a_column_that_is_only_called_fields_is_an_ordinary_mean():
    df = pd.DataFrame({"arm": "a", "case_name": range(3), "fields": [2, 3, 4], "fields.title": "x"})
    assert ev.EvalResult(df, metric="fields").verdict().conclusion.startswith("a scores 3 (")
