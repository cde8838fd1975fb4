"""Running on held-out cases, and keeping them out of everything else."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import oryxnb as ev
from tests.support import views
from tests.support.provider import asker
from tests.support.sweeps import kinds
from tests.support.tries import knows, load, rows, run, try_in_vain, trying
from tests.sweep.test_panel_view import until


def names(cases):
    return {case.name for case in cases}


def marked():
    """A hundred working cases, and a hundred that a column withholds."""
    return ev.load_cases([row | {"holdout": row["n"] >= 100} for row in rows(200)], inputs="n")


@pytest.mark.parametrize("cases", [marked(), load(200, holdout=0.5)], ids=["marked", "hashed"])
def test_a_sweep_on_the_excluded_cases_is_measured_and_counts_as_a_use(cases):
    result = run(trying(100, cases=cases.excluded))
    assert result.summary()["n_cases"].tolist() == [len(cases.excluded)] * 2
    assert result.verdict().conclusion.startswith("On the holdout: new is better")
    assert ev.EvalResult(result.df, metric="output").best().value == 1
    assert "used twice" in trying(99, cases=cases).run_holdout(confirm=False).verdict().conclusion


def test_marked_cases_count_on_a_holdout_that_also_has_a_share():
    cases = ev.load_cases([row | {"holdout": row["n"] < 10} for row in rows(100)], inputs="n", holdout=0.3)
    result = trying(100, cases=cases).run_holdout(confirm=False)
    assert len(cases.excluded) > 10
    for opened in (result, ev.load_run(result.run_id), ev.EvalResult.load(result.save("holdout.parquet"))):
        assert opened.summary()["n_cases"].tolist() == [len(cases.excluded)] * 2


def test_the_holdout_gives_back_a_win_that_the_tries_had_put_in_doubt():
    try_in_vain(5, cases=marked())
    sweep = trying(57, cases=marked())
    assert run(sweep).verdict().conclusion.endswith("luck alone could do that. Confirm it on the holdout.")
    result = sweep.run_holdout(confirm=False)
    assert (result.tries, result.new_calls, set(result.df["case_name"])) == (1, 200, names(marked().excluded))
    assert result.verdict().conclusion == (
        "On the holdout: new is better than baseline by 7.0 points on output (57.0% against 50.0%). "
        "That is +7.0 points here, against +7.0 points on the working cases. The holdout has been used once."
    )
    again = sweep.run_holdout()
    assert (again.new_calls, again.verdict().conclusion) == (0, result.verdict().conclusion)
    assert ev.EvalResult.load(result.save()).verdict().conclusion == result.verdict().conclusion

    working = sweep.run()
    assert working.tries == 6
    assert working.verdict().conclusion.endswith(
        "do that. The holdout confirms a win for new over baseline: +7.0 points."
    )
    history = ev.history("knows")
    assert (len(history), history["current"].iloc[-1], history["holdout_run_id"].iloc[-1]) == (6, True, result.run_id)
    assert "holdout" not in trying(49, cases=marked()).run().verdict().conclusion


def test_each_further_version_is_a_use_and_a_try_on_the_holdout():
    for up_to in (49, 48, 47, 46, 57):
        run(sweep := trying(up_to, cases=marked()))
        result = sweep.run_holdout(confirm=False)
    assert "the 5th version tried" in result.verdict().conclusion
    assert result.verdict().conclusion.endswith("The holdout has been used 5 times.")
    assert "On the holdout, new against baseline is not settled, at +7.0 points." in sweep.run().verdict().conclusion
    promoted = trying(70, baseline=57, cases=marked()).run_holdout(confirm=False)
    assert (promoted.tries, "used 6 times" in promoted.verdict().conclusion) == (1, True)


def test_it_needs_approval_and_pays_once_for_the_best_arm_and_the_baseline(provider):
    ask = asker(provider.url)

    def answer(n, up_to):
        return bool(ask(f"{n} {up_to}")) and n % 10 < up_to

    cases, costs = load(20, holdout=0.3), dict.fromkeys("159", 0.01)
    sweep = ev.Sweep(
        answer, cases=cases, metric="output", baseline="5", up_to=[1, 5, 9], cost_per_call=costs, race=True
    )
    with pytest.raises(ev.SetupError, match="Run it first"):
        sweep.run_holdout(confirm=False)
    run(sweep)
    provider.requests.clear()
    with pytest.raises(ev.ConfirmationNeeded, match=f"{2 * len(cases.excluded)} calls"):
        sweep.run_holdout()
    assert provider.requests == []
    assert sweep.run_holdout(confirm=False).arms == ["5", "9"]
    assert sweep.run_holdout("1", confirm=False).arms == ["1", "5"]
    assert (sweep.run_holdout().new_calls, sweep.plan().new_calls) == (0, 0)
    assert len(provider.requests) == 3 * len(cases.excluded)


def test_with_no_baseline_the_runner_up_stands_for_it_and_a_lone_arm_runs_alone():
    run(sweep := ev.Sweep(knows, cases=marked(), metric="output", up_to=[10, 80, 50]))
    result = sweep.run_holdout(confirm=False)
    assert (result.baseline, result.deltas()["value"].item()) == ("50", pytest.approx(0.3))
    run(lone := ev.Sweep(knows, cases=marked(), metric="output", up_to=30, name="lone"))
    assert "30.0% here, against 30.0% on the working cases" in lone.run_holdout(confirm=False).verdict().conclusion


def test_a_preference_and_outputs_made_elsewhere_are_confirmed_too():
    table = [row | {"holdout": row["n"] >= 100, "old": knows(row["n"], 50), "new": True} for row in rows(200)]
    prefer = ev.prefer(lambda inputs, a, b: "first" if a > b else "second")
    sweep = ev.Sweep.from_outputs(table, outputs={"old": "old", "new": "new"}, evaluators=[prefer], baseline="old")
    run(sweep)
    assert "a score of 75.0% here, against a score of 75.0%" in sweep.run_holdout(confirm=False).verdict().conclusion


@pytest.mark.parametrize(
    ("cases", "arm", "message"),
    [
        (load(), None, "no holdout.*holdout=0.3"),
        (marked(), "baseline", "is the baseline"),
        (marked(), "nwe", "new"),
        (marked().excluded, None, "the holdout already"),
    ],
)
def test_what_cannot_be_confirmed_is_refused(cases, arm, message):
    with pytest.raises(ev.SetupError, match=message):
        trying(57, cases=cases).run_holdout(arm, confirm=False)


@pytest.mark.parametrize("limit", [None, 99])
def test_cases_that_were_tuned_on_cannot_serve(limit):
    seen = set(run(trying(57), limit=limit).df["case_name"])
    late = trying(58, cases=ev.load_cases([row for row in rows() if row["name"] in seen], inputs="n", holdout=0.3))
    assert "cannot serve" in str(run(late))
    assert "Confirm on the holdout" not in views.buttons(ev.widget(late))
    with pytest.raises(ev.SetupError, match="Every held-out case has been in an ordinary run"):
        late.run_holdout(confirm=False)

    grown = load(300, holdout=0.3)
    result = trying(90, cases=grown).run_holdout(confirm=False)
    assert set(result.df["case_name"]) == names(grown.excluded) - seen
    assert f"{len(names(grown.excluded) & seen)} holdout cases left out" in str(result)
    by_hand = run(trying(90, cases=grown.excluded))
    assert "but some of these cases have been tuned on" in by_hand.verdict().conclusion


def test_withheld_cases_are_in_nothing_ordinary_even_after_they_have_run():
    cases = ev.load_cases([{"name": f"<{n}>", "text": f"text-{n}-"} for n in range(30)], inputs="text", holdout=0.4)
    for suffix in "ab":
        metric = ev.Metric("long", lambda df: df["output"].str.len() > 8)
        sweep = ev.Sweep(
            lambda text, end: text + end, cases=cases, metric=metric, end=ev.named(baseline="", new=suffix)
        )
        run(sweep)
        sweep.run_holdout(confirm=False)
    result, panel = sweep.run(), ev.widget(sweep)
    views.press(panel, "Compare with previous run")
    assert not views.page(panel).select("select[data-action=compare]")
    result.side_by_side("all.md", all=True)
    files = [
        result.report("r.html", outputs=True),
        result.to_csv(),
        result.label_sheet("s.csv", metric="preferred"),
        "all.md",
    ]
    texts = [Path(file).read_text("utf-8") for file in files]
    texts += [json.dumps(result.verdict().to_dict()), repr(result.facts), views.text(panel), ev.history().to_csv()]
    everything = "".join(texts)
    assert all(case.inputs in everything for case in cases)
    assert [case.name for case in cases.excluded if case.inputs in everything or case.name in everything] == []
    assert f"{len(cases.excluded)} holdout cases withheld" in str(result)
    assert "held_out" in kinds(result)


def test_the_button_shows_a_bill_and_the_verdict_and_chart_then_have_the_figure():
    try_in_vain(5, cases=marked())
    run(sweep := trying(57, cases=marked(), cost_per_call=0.01))
    panel = ev.widget(sweep)
    views.press(panel, "Confirm on the holdout")
    assert "2 arms x 100 holdout cases" in views.text(panel)
    assert ev.history("knows")["holdout_run_id"].isna().all()
    views.press(panel, r"Run 200 calls, about \$2.00")
    until(panel, "On the holdout: new is better.*The holdout confirms a win")
    assert "try 6 on the holdout, 57.0%" in sweep._panel.history.trend.description


def test_a_figure_is_not_set_beside_that_of_other_code(provider):
    ask = asker(provider.url)

    def answer(n, arm_name):
        with closing(sqlite3.connect("skill.db")) as db:
            (up_to,) = db.execute("select * from skill").fetchone() if arm_name == "new" else (0,)
        return bool(ask(f"{n} {up_to}")) and n % 10 < up_to

    def edit(up_to):
        with closing(sqlite3.connect("skill.db")) as db, db:
            db.executescript(f"drop table if exists skill; create table skill as select {up_to}")

    sweep = ev.Sweep(answer, cases=load(20, holdout=0.4), metric="output", arm_name=["baseline", "new"])
    edit(1)
    run(sweep)
    edit(10)
    provider.requests.clear()
    result = sweep.run_holdout(confirm=False)
    assert ("working cases" in result.verdict().conclusion, len(provider.requests)) == (False, len(result.df))
    edit(1)
    assert "holdout" not in run(sweep).verdict().conclusion
    assert "points on the working cases" in sweep.run_holdout(confirm=False).verdict().conclusion
    assert "In the last run on the holdout, which has not been checked since" in run(sweep).verdict().conclusion


def test_the_holdouts_figure_follows_the_versions_that_it_tested_and_todays_metric():
    def said(sweep):
        return run(sweep).verdict().conclusion

    trying(80, cases=marked()).run_holdout(confirm=False)  # Before any run on the working cases.
    assert "holdout" not in trying(10, cases=marked()).result.verdict().conclusion + said(trying(10, cases=marked()))
    assert "confirms a win for new over baseline: +30.0 points" in said(trying(80, cases=marked()))
    edited = {"cases": marked()[1:], "metric": "output", "evaluators": [lambda ctx: True]}
    assert "confirms a win for b" in said(ev.Sweep(knows, up_to=ev.named(baseline=50, a=60, b=80), **edited))
    assert "holdout" not in said(trying(80, baseline=40, cases=marked()))
    flipped = ev.Metric("output", "output", higher_is_better=False)
    assert "On the holdout, new is worse than baseline" in said(trying(80, cases=marked(), metric=flipped))


def test_the_holdouts_figure_goes_when_its_evaluator_is_edited():
    def sweep(correct):
        correct.__name__ = "correct"
        return trying(80, cases=marked(), metric="correct", evaluators=[correct])

    sweep(lambda ctx: ctx.output).run_holdout(confirm=False)
    assert "confirms" in run(sweep(lambda ctx: ctx.output)).verdict().conclusion
    assert "holdout" not in run(sweep(lambda ctx: ctx.output and ctx.inputs > 5)).verdict().conclusion


def test_with_no_baseline_tries_on_the_holdout_add_up_whichever_arm_leads():
    counts = []
    for other in (49, 51, 48):
        run(sweep := ev.Sweep(knows, cases=marked(), metric="output", up_to=[50, other]))
        counts.append(sweep.run_holdout(confirm=False).tries)
    assert counts == [1, 2, 3]


def test_new_questions_on_a_document_that_was_tuned_on_cannot_serve():
    table = [row | {"document": row["n"] % 50} for row in rows()]
    run(trying(57, cases=ev.load_cases(table[:20], inputs="n")))
    cases = ev.load_cases(table, inputs="n", holdout=0.5, cluster="document")
    assert set(trying(57, cases=cases).run_holdout(confirm=False).df["document"]) == {
        case.metadata["document"] for case in cases.excluded
    } - {*range(20)}


def test_a_run_of_the_working_cases_closes_the_panels_holdout():
    run(sweep := trying(57, cases=marked()))
    sweep.run_holdout(confirm=False)
    panel = ev.widget(sweep)
    views.press(panel, "Confirm on the holdout")
    assert "On the holdout: " in views.text(panel)
    run(sweep, reset=True)
    assert "On the holdout: " not in views.text(panel)
    assert "Confirm on the holdout" in views.buttons(panel)


def test_outputs_made_elsewhere_take_a_share_to_withhold():
    sweep = ev.Sweep.from_outputs([row | {"answer": True} for row in rows()], outputs="answer", holdout=0.3)
    assert set(sweep.run_holdout(confirm=False).df["case_name"]) == names(load(holdout=0.3).excluded)
