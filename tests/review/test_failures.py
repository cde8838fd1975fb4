import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel
from pydantic_evals import Case
from scipy.stats import fisher_exact

import oryxnb as ev
from oryxnb._stats.sampling import excess_p
from tests.support.sweeps import ACCURACY, correct, frame, numbers, passes
from tests.support.views import enter, page, press, text


def answered(df, **options):
    """Each output tells its case and whether it was right, so that a fixed output is another output."""
    outputs = df["case_name"] + " " + df["correct"].astype(str)
    return ev.EvalResult(df.assign(input=df["case_name"], output=outputs), **{"metric": ACCURACY} | options)


def one_arm():
    df = frame(v2=[True, False, False, None, True, False])
    return answered(df.assign(error=[None, None, None, "Boom", None, None]))


def test_one_arm_opens_on_its_wrong_answers_and_lists_crashes_apart():
    result = one_arm()
    viewer = result.side_by_side()
    assert viewer.cases == result.failures()["case_name"].tolist() == ["c1", "c2", "c5"]
    assert repr(viewer) == "Side by side, 3 of 6 cases: failures. Listed apart: 1 case with errors."
    assert "3 of 5 wrong in v2 errors, which are not wrong answers: 1 case" in text(ev.widget(viewer))
    assert viewer.select("errors").cases == ["c3"]


def test_one_arm_with_nothing_wrong_opens_on_every_case():
    viewer = answered(frame(v2=[True, True])).side_by_side()
    assert viewer.cases == ["c0", "c1"]
    assert "No scored answer is wrong in v2." in str(viewer.select("failures"))


def test_failures_follow_the_metrics_direction_and_its_budget():
    df = frame("x", a=[True, False], b=[False, False])
    leaks = ev.EvalResult(df, metric=ev.Metric("leaks", "x", higher_is_better=False))
    assert leaks.failures()[["arm", "case_name"]].values.tolist() == [["a", "c0"]]
    assert leaks.failures("b").empty
    scores = ev.EvalResult(frame("x", a=[4.0, 2.5, 1.5]), metric=ev.Metric("quality", "x", budget=3))
    assert scores.side_by_side().cases == ["c2", "c1"]
    assert "2 of 3 under 3 on quality in a" in text(ev.widget(scores.side_by_side()))
    with pytest.raises(ev.SetupError, match="no arm 'c'"):
        leaks.failures("c")
    for ask in (
        ev.EvalResult(df[["arm", "case_name"]]).failures,
        lambda: ev.EvalResult(df).side_by_side().select("failures"),
    ):
        with pytest.raises(ev.SetupError, match="metric="):
            ask()


def test_a_reply_that_counts_as_wrong_is_a_failure_and_no_error():
    def parse(n):
        return int("one" if n == 1 else 2 * n)

    options = {"evaluators": [correct], "metric": ACCURACY, "count_as_wrong": ValueError}
    viewer = ev.sweep(parse, cases=numbers(3), confirm=False, **options).side_by_side()
    assert viewer.cases == ["c1"]
    assert "Counted as a wrong answerValueError: invalid literal" in text(ev.widget(viewer))
    assert viewer.select("errors").cases == []


def test_a_value_is_named_only_where_failures_concentrate_in_it():
    df = frame(v2=passes(21, 40) + passes(147, 160))
    df = df.assign(language=["de"] * 40 + ["en"] * 160, parity=["odd", "even"] * 100)
    widget = ev.widget(answered(df).side_by_side())
    assert "32 of 200 wrong in v2 concentrated in language = de (19 of 40) Failures" in text(widget)
    press(widget, "language = de")
    assert "1 to 19 of 19" in text(widget)


def test_chance_names_a_value_in_at_most_one_result_of_twenty():
    draws, named = np.random.default_rng(0), 0
    for _ in range(60):
        columns = {f"key{n}": draws.integers(4, size=100) for n in range(5)}
        result = answered(frame(v2=list(draws.random(100) < 0.7)).assign(**columns))
        named += "concentrated" in result.side_by_side()._repr_mimebundle_()["text/html"]
    assert named <= 5  # Without Holm's adjustment, about 30.


def test_cases_that_fail_together_do_not_incriminate_what_they_share():
    df = frame(v2=[False] * 20 + [True] * 60).assign(
        document=np.repeat(list("abcdefgh"), 10), lang=["de"] * 40 + ["en"] * 40
    )
    assert "concentrated" in text(ev.widget(answered(df).side_by_side()))
    assert "concentrated" not in text(ev.widget(answered(df, cluster="document").side_by_side()))


@pytest.mark.parametrize("table", [(19, 21, 13, 147), (0, 5, 9, 1), (3, 0, 0, 4)])
def test_the_test_of_concentration_is_fishers(table):
    a, b, c, d = table
    expected = fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert excess_p(a, a + b, a + c, sum(table)) == pytest.approx(expected)


def test_tags_are_counted_filtered_and_found_by_a_new_result():
    viewer = one_arm().side_by_side()
    for case, tag in (("c1", "wrong date"), ("c2", "Wrong  date"), ("c2", "refused"), ("c3", "outage")):
        viewer.tag(case, tag)
    assert one_arm().tags().values.tolist() == [
        ["wrong date", "v2", 2, ["c1", "c2"]],
        ["outage", "v2", 1, ["c3"]],
        ["refused", "v2", 1, ["c2"]],
    ]
    assert viewer.select(tag="wrong date").cases == ["c1", "c2"]
    assert viewer.select(tag="").cases == ["c5"]
    assert viewer.select(tag=None, search="refus").cases == ["c2"]
    assert "- Tags: wrong date, refused" in str(viewer)
    viewer.untag("c2", "wrong date")
    assert viewer.select(search="", tag="wrong date").cases == ["c1"]
    for mistake, message in (
        (lambda: viewer.tag("c9", "x"), "no case 'c9'"),
        (lambda: viewer.tag("c1", "x", arm="v3"), "Did you mean 'v2'|Choose from: v2"),
        (lambda: viewer.select(tag="wrong dat"), "Did you mean 'wrong date'"),
    ):
        with pytest.raises(ev.SetupError, match=message):
            mistake()


def test_a_tag_on_a_case_goes_on_its_wrong_outputs_alone():
    result = answered(frame(a=[[True, True]], b=[[True, False]]))
    result.side_by_side().tag("c0", "flaky")
    assert result.tags()[["tag", "arm"]].values.tolist() == [["flaky", "b"]]
    widget = ev.widget(result.side_by_side().select("all", arm="b", tag="flaky"))
    assert "c0 False" in text(widget)


def test_two_views_agree_whichever_was_tagged_in():
    viewer = one_arm().side_by_side()
    first, second = ev.widget(viewer), ev.widget(one_arm())
    press(second, "^Failures")
    enter(first, "New tag", "wrong date")
    assert "by tag: wrong date 1 | untagged 2" in text(second)
    press(second, "^Next")
    press(second, "Tag as wrong date")
    viewer.tag("c5", "refused")
    assert "by tag: wrong date 2 | refused 1" in text(first)
    press(first, "Remove the tag wrong date")
    assert viewer.select(tag="wrong date").cases == ["c2"]
    assert "1 to 1 of 1" in text(first)


def test_a_comparison_counts_what_became_of_each_tag():
    before = answered(frame(v=[False, False, False, False, False, True, True]))
    for case in ("c0", "c1", "c2", "c3"):
        before.side_by_side().tag(case, "wrong date")
    after = frame(v=[True, True, False, None, True, False, True])
    both = ev.combine(before=before, after=answered(after.assign(error=[None] * 3 + ["Boom"] + [None] * 3)))
    assert both.fixed().values.tolist() == [
        ["wrong date", "after", "before", 4, 2, 1, 1, ["c2"]],
        [None, "after", "before", 1, 1, 0, 0, []],
    ]
    assert "wrong date4211 untagged1100 Newly wrong: 1 case." in text(ev.widget(both))


class Order(BaseModel):
    size: int
    note: str | None = None


def test_saved_cases_read_back_equal_and_say_that_they_were_picked_for_failing():
    cases = [
        Case(name=f"c{n}", inputs=Order(size=n), expected_output=n % 2, metadata={"odd": n % 2 == 1}) for n in range(6)
    ]

    def guess(order):
        return 0

    def run(cases):
        return ev.sweep(guess, cases=cases, evaluators=[correct], metric=ACCURACY, confirm=False)

    viewer = run(cases).side_by_side()
    loaded = ev.load_cases(viewer.save_cases("failures.jsonl"))
    assert list(loaded) == cases[1::2]
    subset = run(loaded).facts.subset
    assert (subset.how, subset.cases, subset.of, subset.detail) == ("outcome", 3, 6, "failures in default")
    assert viewer.select("all", slice=("odd", True)).subset.how == "only"
    assert viewer.select(slice=None).subset is None
    with pytest.raises(ev.SetupError, match="no cases to save"):
        viewer.select("errors").save_cases("none.jsonl")
    assert not Path("none.jsonl").exists()


def test_cases_are_saved_from_a_frame_alone():
    df = pd.DataFrame({"arm": "v", "case_name": ["a", "b"], "input_q": ["1+1", "2+2"], "expected": ["2", "4"]})
    result = ev.EvalResult(df.assign(topic="sums", output="2", correct=[True, False]), metric=ACCURACY)
    widget = ev.widget(result.side_by_side())
    press(widget, "Save this case")
    (file,) = Path("results").iterdir()
    assert f"Saved {file}" in text(widget)
    expected = Case(name="b", inputs={"q": "2+2"}, expected_output="4", metadata={"topic": "sums"})
    assert list(ev.load_cases(file)) == [expected]
    assert all(map(json.loads, file.read_text().splitlines()))


def test_the_summary_says_where_an_exact_match_fails_on_form_alone():
    outputs = {"a": ["Yes", "no", "yes"], "b": ["yes", " yes", "yes"]}
    df = frame("output", **outputs).assign(expected="yes", correct=lambda rows: rows["output"] == "yes")
    widget = ev.widget(ev.EvalResult(df, metric=ACCURACY))
    press(widget, "^Failures$")
    assert "would match but for white space or letter case: 1 of 2 in a, 1 of 1 in b." in text(widget)
    press(widget, "See 2 cases")
    assert [entry["title"] for entry in page(widget).select(".oryx-name")] == ["c0", "c1"]


def test_an_arm_that_has_not_run_is_not_silently_free_of_failures():
    options = {"cases": [{"n": n} for n in range(4)], "metric": "output"}

    def passes(inputs, least):
        return inputs["n"] >= least

    ev.sweep(passes, **options, least=[1], confirm=False)
    result = ev.Sweep(passes, **options, least=[1, 3]).result
    assert len(result.failures("1")) == 1
    with pytest.warns(UserWarning, match="No output is stored for 3"):
        assert result.failures("3").empty
