import oryxnb as ev
from tests.support.sweeps import frame, passes
from tests.support.views import enter, text


def on_result(budget=0.7):
    df = frame(v3=passes(190, 200)).assign(language=["en"] * 190 + ["de"] * 10)
    return ev.widget(ev.Metric("accuracy", "correct", budget=budget).on(ev.EvalResult(df, slices=["language"])))


def test_a_budget_is_judged_on_the_slices_that_are_shown():
    card = on_result()
    assert "broken" not in text(card)
    enter(card, "Slice", "language")
    assert "broken in de; held in en. Over all cases: held" in text(card)


def test_a_budget_is_read_as_it_was_typed():
    card = on_result(budget=0.004)
    assert 'value="0.4%"' in card.html
    for typed in ("20%", "0.2", " 20 % "):
        enter(card, "Try a budget", "")
        enter(card, "Try a budget", typed)
        assert "Budget: at least 20%" in text(card)
    enter(card, "Try a budget", "20")
    assert "'20' is not a rate" in text(card)
    assert "Budget: at least 20%" in text(card)


def test_a_score_is_not_planned_as_a_rate():
    graded, unknown = ev.widget(ev.Metric("grade", "grade", scale=(1, 5))), ev.widget(ev.Metric("grade", "grade"))
    assert "standard deviations" in text(graded)
    assert "points" not in text(graded)
    enter(unknown, "Cases", 400)
    assert "With 400 cases, if it is pass or fail" in text(unknown)
    assert "With 400 cases, if it is a score" in text(unknown)


def test_a_quantile_says_how_many_cases_bound_it():
    card = ev.widget(ev.Metric.quantile("p95", "task_duration_s", 0.95))
    assert "from value 90 to value 100 of the 100" in text(card)
    enter(card, "Cases", 50)
    assert "it takes 72 cases" in text(card)
