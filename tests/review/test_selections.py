"""A count and its cases are one selection."""

import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup

import oryxnb as ev
from oryxnb._core.run_info import RunInfo
from tests.support.sweeps import ACCURACY, correct, frame, numbers
from tests.support.views import buttons, enter, page, press, text

CASES = 8
OUTCOMES = st.sampled_from(["pass", "pass", "fail", "fail", "error", "crash a", "crash b"])


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """Drawing them takes far longer than all else here."""
    monkeypatch.setattr("oryxnb._ui.root.chart_html", lambda picture, width: Markup())


@st.composite
def results(draw):
    arms, repeats = ["small", "large"][: draw(st.integers(1, 2))], draw(st.integers(1, 2))
    synthetic = draw(st.sets(st.integers(0, CASES - 1), max_size=2))

    def result(**options):
        rows = []
        for arm in arms:
            usual = draw(st.sampled_from([OUTCOMES, st.just("pass"), st.just("fail")]))
            for case in range(CASES):
                for rep in range(repeats):
                    outcome = draw(usual)
                    rows.append(
                        {
                            "arm": arm,
                            "case_name": f"c{case}",
                            "rep": rep,
                            "input": case,
                            "output": outcome,
                            "correct": {"pass": True, "fail": False}.get(outcome),
                            "error": "Boom" if outcome == "error" else None,
                            "evaluator_error": outcome if "crash" in outcome else None,
                            "topic": "ab"[case % 2],
                            "synthetic": case in synthetic,
                        }
                    )
        return ev.EvalResult(pd.DataFrame(rows), metric=ACCURACY, slices=["topic"], **options)

    if draw(st.booleans()):
        return ev.combine(before=result(), after=result())
    return result(baseline=draw(st.sampled_from([None, *arms])))


def opened(widget):
    """The cases that the viewer lists, and the arms that it shows."""
    soup = page(widget)
    names = [name["title"] for name in soup.select(".oryx-entry .oryx-name")]
    return names, [head.b.text for head in soup.select(".oryx-arm-head")]


def count_of(link):
    """The number of cases that a link's own words, or the next cell of its table, give."""
    cell = link.find_parent("td")
    if cell and not link.find_parent(class_="oryx-fixes"):
        return int(cell.find_next_sibling("td").text)
    return int(re.search(r"(\d+)(?: of \d+.*| cases?)?$", link.text)[1])


def follow_each_link(widget, tab):
    """Yield each link of a tab with the cases and arms that it opens."""
    press(widget, f"^{tab}$")
    selector = ".oryx-tab-body :is([data-action^=finding], [data-action^=lead])"
    for place in range(len(page(widget).select(selector))):
        press(widget, f"^{tab}$")
        link = page(widget).select(selector)[place]
        widget.act(link.find_parent(attrs={"data-pane": True})["data-pane"], link["data-action"])
        yield link, *opened(widget)


@settings(max_examples=8)
@given(results())
def test_every_count_equals_what_its_link_opens(result):
    result.side_by_side().select(arms=result.arms).tag("c0", "tagged")
    widget, df, findings = ev.widget(result), result.df, result.verdict().findings
    for tab in ("Verdict", "Failures", "Slices", "Errors"):
        for link, cases, arms in follow_each_link(widget, tab):
            assert len(cases) == count_of(link), link
            rows = df[df["case_name"].isin(cases) & df["arm"].isin(arms)]
            if tab == "Slices":
                assert set(rows["topic"]) == {link.text}
                assert set(rows.dropna(subset="correct").query("~synthetic")["case_name"]) == set(cases)
            elif tab == "Errors":
                assert set(rows[rows[["error", "evaluator_error"]].eq(link.text).any(axis=1)]["case_name"]) == set(
                    cases
                )
            elif tab == "Failures" and "wrong" in link.text:
                assert set(result.failures(arms[0])["case_name"]) == set(cases)
            elif link["data-action"].startswith("finding"):
                found = findings[int(link["data-action"].partition(":")[2])]
                assert set(cases) == set(found.cases)
                if found.kind == "regression":
                    means = rows.astype({"correct": float}).groupby(["arm", "case_name"])["correct"].mean()
                    assert arms == [found.comparison.versus, found.arm]
                    assert (means[arms[1]] < means[arms[0]]).all()


@settings(max_examples=8)
@given(results())
def test_every_filters_count_equals_its_list(result):
    viewer = result.side_by_side()
    widget = ev.widget(viewer)
    for label in [chip.text for chip in page(widget).select("[data-action^=filter]")]:
        press(widget, f"^{label}$")
        assert opened(widget)[0] == viewer.cases
        assert len(viewer.cases) == int(label.split()[-1])


def before_and_after():
    def result(large, fingerprint):
        facts = RunInfo(fingerprints={"small": fingerprint, "large": fingerprint})
        return ev.EvalResult(
            frame(small=[True] * 20, large=[large] * 20).assign(output="x"), metric=ACCURACY, facts=facts
        )

    return ev.combine(before=result(True, "old"), after=result(False, "new"))


def test_a_regression_in_combined_results_opens_its_own_arms():
    widget = ev.widget(before_and_after())
    press(widget, "^Side by side")
    assert "before: small, after: small agree on every case" in text(widget)
    press(widget, "^Verdict")
    press(widget, "See 20 cases")
    cases, arms = opened(widget)
    assert (len(cases), arms) == (20, ["before: large", "after: large"])


def test_with_all_arms_of_combined_results_each_is_compared_with_its_earlier_self():
    before = ev.EvalResult(frame(small=[True, True], large=[False, True]), metric=ACCURACY)
    after = ev.EvalResult(frame(small=[True, True], large=[False, False]), metric=ACCURACY)
    both = ev.combine(before=before, after=after)
    assert both.side_by_side().select("regressions", arms=both.arms).cases == ["c1"]


def test_regressions_take_in_a_guardrail_on_cost_but_not_its_noise():
    def regressions(costs, **guardrail):
        df = frame(a=[True] * 20, b=[True] * 20).assign(cost=[1.0, 1.1] * 10 + costs)
        cost = ev.Metric("cost", "cost", higher_is_better=False, **guardrail)
        viewer = ev.EvalResult(df, metric=ACCURACY, guardrail=cost, baseline="a").side_by_side()
        assert viewer.cases == []
        return viewer.select("regressions").cases

    assert regressions([1.1, 1.0] * 10) == []
    assert len(regressions([2.0, 2.2] * 10)) == 20
    assert regressions([3.0, 1.0] + [1.1, 0.9] * 9, budget=2) == ["c0"]


def test_select_from_code_redraws_the_viewer():
    viewer = ev.EvalResult(frame(a=[True, False, True], b=[True, True, False]), metric=ACCURACY).side_by_side()
    widget = ev.widget(viewer)
    viewer.select("all", search="c0")
    assert opened(widget)[0] == ["c0"]
    assert page(widget).select_one("[type=search]")["value"] == "c0"


def test_search_finds_all_that_the_arms_on_show_show():
    df = frame(a=[True] * 5, b=[True] * 5).assign(output_reply="x", correct_reason=None, evaluator_error=None)
    df["trace_tool_calls"] = [[{"name": "lookup", "args": {"city": "Oslo"}, "result": "sleet"}]] + [None] * 9
    df.loc[1, "correct_reason"], df.loc[2, "output_refund"], df.loc[8, "evaluator_error"] = "Too curt", 7, "KeyError"
    viewer = ev.EvalResult(df, metric=ACCURACY).side_by_side(all=True)
    found = {
        word: viewer.select(search=word).cases
        for word in ("lookup", "city", "oslo", "sleet", "curt", "refund", "keyerror")
    }
    assert list(found.values()) == [["c0"]] * 4 + [["c1"], ["c2"], ["c3"]]
    assert viewer.select(arm="b", search="sleet").cases == []


def test_a_misspelt_slice_costs_only_itself():
    df = frame(a=[True, False]).assign(topic=["x", "y"])
    result = ev.EvalResult(df, metric=ACCURACY, slices=["topik", "topic"], facts=RunInfo())
    widget = ev.widget(result)
    assert "50.0%" in text(widget)
    press(widget, "^Slices")
    assert "Did you mean 'topic'?" in text(widget)
    press(widget, "^y$")
    assert opened(widget)[0] == ["c1"]
    assert "accuracy by topic" in result.report("report.html").read_text()


def test_wins_and_losses_show_the_judges_reasons_for_both_orders():
    def answer(n, style):
        return "x" * {"plain": 2, "bold": n + 1}[style]

    def longer(inputs, first, second):
        if inputs == 3:
            return "first", "It came first."
        return ("first" if len(first) > len(second) else "second"), f"{len(first)} against {len(second)}"

    options = {"evaluators": [ev.prefer(longer)], "baseline": "plain", "style": ["plain", "bold"]}
    viewer = ev.sweep(answer, cases=numbers(4), confirm=False, **options).side_by_side()
    assert [viewer.select(name).cases for name in ("wins", "losses")] == [["c2"], ["c0"]]
    shown = text(ev.widget(viewer))
    assert "plain is preferred" in shown
    assert "With bold first, it chose plain.1 against 2" in shown
    assert "With plain first, it chose plain.2 against 1" in shown
    assert viewer.select(baseline="bold").cases == ["c2"]
    assert "changed its mind with the order" in text(ev.widget(viewer.select("all", search="came first")))


def judged():
    metric = ev.Metric("accuracy", "correct", human="right")
    return ev.sweep(
        lambda n: 2 * n, cases=numbers(1), evaluators=[correct], metric=metric, name="judged", confirm=False
    )


def test_a_tie_between_people_shows_their_notes_and_can_be_settled():
    result = judged()
    result.annotate(annotator="one").label(True, "looks right")
    result.annotate(annotator="two").label(False, "off by one")
    viewer = result.side_by_side().select("label disagreements")
    widget = ev.widget(viewer)
    assert viewer.select(search="off by").cases == ["c0"]
    assert "People are tied the judge: Passone: Passlooks righttwo: Failoff by one" in text(widget)
    press(widget, "Settle as Pass")
    assert (viewer.cases, result.df["right"].tolist()) == ([], [True])


def test_a_result_view_says_when_labels_have_made_it_stale():
    result = judged()
    widget = ev.widget(result)
    result.side_by_side().tag("c0", "a tag is no label")
    assert "Update" not in buttons(widget)
    judged().annotate(annotator="one").label(False)
    assert "Labels have changed since this was drawn" in text(widget)
    press(widget, "Update")
    assert text(widget) == text(ev.widget(judged())).replace("Drawing the chart...", "").replace("  ", " ")


def test_the_arms_on_show_can_be_changed_down_to_one():
    widget = ev.widget(ev.EvalResult(frame(a=[True], b=[False]), metric=ACCURACY, baseline="a").side_by_side(all=True))
    enter(widget, "^a$", False)
    assert opened(widget)[1] == ["b"]
    enter(widget, "^a$", True)
    assert opened(widget)[1] == ["a", "b"]


def repeated():
    """Each case fails in two repeats of three, with another output in each; and one repeat of c0 crashes."""
    df = frame("output", v1=[["cat", "dog", "owl"]] * 6).assign(expected=["cat"] * 9 + ["dog"] * 9)
    df = df.assign(input=df["case_name"], correct=(df["output"] == df["expected"]).astype(object), error=None)
    df.loc[2, ["error", "output", "correct"]] = "Boom", None, None
    return df


def test_a_count_opens_the_repeat_that_it_counted():
    widget = ev.widget(ev.EvalResult(repeated(), metric=ACCURACY))
    for tab, link, shown in (
        ("Confusion", "dog read as owl", "owl"),
        ("Confusion", "cat read as cat", "cat"),
        ("Errors", "Boom", "Boom"),
    ):
        press(widget, f"^{tab}$")
        press(widget, link)
        assert shown in page(widget).select_one(".oryx-call").text


def test_a_tag_by_key_is_on_every_wrong_repeat_and_reaches_the_markdown():
    before = ev.EvalResult(repeated(), metric=ACCURACY)
    widget = ev.widget(before.side_by_side())
    for _ in range(6):
        enter(widget, "New tag", "wrong animal")
        press(widget, "^Next j")
    assert ("wrong animal 6" in text(widget), "untagged" in page(widget).select_one(".oryx-failures").text) == (
        True,
        False,
    )
    press(widget, "Remove the tag")
    assert "wrong animal 5 | untagged 1" in text(widget)

    after = ev.EvalResult(repeated().assign(output="right", correct=True, error=None), metric=ACCURACY)
    both = ev.combine(before=before, after=after)
    assert both.fixed()["fixed"].tolist() == [5, 1]
    press(view := ev.widget(both), "^Export$")
    assert "| wrong animal | 5 | 5 | 0 | 0 |" in page(view).select_one("textarea").text
    assert "wrong animal" not in both.report().read_text()


def test_long_class_names_are_whole():
    long = "customer_support_escalation_"
    df = frame("output", v1=[long + end for end in "aabb"] * 2).assign(expected=[long + end for end in "abab"] * 2)
    press(widget := ev.widget(ev.EvalResult(df)), "^Confusion$")
    assert [name.text for name in page(widget).select("th[scope=row]")] == [long + "a", long + "b"]
