import html
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_evals import Case

import oryxnb as ev
from tests.support.sweeps import ACCURACY, correct, frame, numbers


def mixed():
    df = frame(
        prod=[[True, True], [False, False], [True, True], [True, False], [True, True], [False, False]],
        v2=[[True, True], [True, True], [True, False], [False, True], [True, None], [False, False]],
    )
    df = df.assign(output=df["case_name"] + df["arm"], topic=df["case_name"] > "c1", error=None)
    df.loc[df["correct"].isna(), "error"] = "Boom"
    return ev.EvalResult(df, metric=ACCURACY, baseline="prod", slices=["topic"])


def page(*outputs):
    df = pd.DataFrame(
        {"arm": list("abc")[: len(outputs)], "case_name": "c", "output": pd.Series(outputs, dtype=object)}
    )
    return ev.EvalResult(df).side_by_side(all=True)._repr_mimebundle_()["text/html"].partition("</style>")[2]


def marked(text, tag):
    return re.findall(f"<{tag}>(.*?)</{tag}>", text, re.DOTALL)


def test_the_default_is_disagreements_in_any_repeat_and_errors_with_regressions_first():
    assert mixed().side_by_side().cases == ["c2", "c4", "c1", "c3"]
    assert len(mixed().side_by_side(all=True).cases) == 6


def test_filters_slices_search_and_the_baseline_narrow_the_cases_and_the_frame():
    viewer = mixed().side_by_side()
    assert [viewer.select(name).cases for name in ("errors", "improvements", "regressions")] == [["c4"], ["c1"], ["c2"]]
    assert viewer.select(baseline="v2").cases == ["c1"]
    assert viewer.select("all", slice=("topic", False)).cases == ["c1", "c0"]
    assert viewer.select(search="C0V2").df[["arm", "rep"]].values.tolist() == [
        ["v2", 0],
        ["v2", 1],
        ["prod", 0],
        ["prod", 1],
    ]
    with pytest.raises(ev.SetupError, match="Did you mean 'errors'"):
        viewer.select("error")


def test_latency_as_a_guardrail_does_not_make_every_case_a_disagreement():
    df = frame(a=[True, True], b=[True, False]).assign(task_duration_s=[0.1, 0.2, 0.3, 0.4])
    assert ev.EvalResult(df, metric=ACCURACY, guardrail=ev.Metric("time", "task_duration_s")).side_by_side().cases == [
        "c1"
    ]


def test_with_no_metric_the_outputs_themselves_are_compared():
    assert ev.EvalResult(frame("output", a=["x", "y"], b=["x", "z"])).side_by_side().cases == ["c1"]


@pytest.mark.parametrize(
    ("before", "after", "removed", "added"),
    [
        ("the quick brown fox", "the slow red fox jumps", ["quick brown"], ["slow red", " jumps"]),
        ("我今天很高兴", "我明天很高兴", ["今"], ["明"]),
        ("ฉันชอบแมว", "ฉันชอบหมา", ["แ", "ว"], ["ห", "า"]),
        ("one two", "one  two", [" "], ["  "]),
        ("entirely unlike words here", "nothing shared whatsoever, truly", [], []),
        ("same " * 50_000 + "old", "same " * 50_000 + "new", ["old"], ["new"]),
    ],
    ids=["words", "Chinese", "Thai", "spaces", "unlike", "long"],
)
def test_text_is_compared_by_word(before, after, removed, added):
    text = page(before, after)
    assert (marked(text, "del"), marked(text, "ins")) == (removed, added)
    assert len(text) < 20_000


def test_structured_outputs_are_compared_by_key_path():
    text = page({"items": [{"price": 1, "id": "x"}], "old": 1}, {"items": [{"price": "1", "id": "x"}], "new": 2})
    changes = re.findall(r'"oryx-path">([^<]+) <i>(\w+)', text.rpartition("oryx-arm-head")[2])
    assert changes == [("items[0].price", "changed"), ("new", "added"), ("old", "missing")]


@given(*[st.text(alphabet="ab <&>'\"\n\r\t語", min_size=1, max_size=40)] * 3)
def test_marking_differences_changes_no_letter(one, other, third):
    shown = re.findall('<div class="oryx-text">(.*?)</div>', page(one, other, third), re.DOTALL)
    assert [html.unescape(re.sub("</?(ins|del)>", "", each)) for each in shown] == [one, other, third]


def test_a_template_is_a_string_or_a_path_and_markdown_can_be_written():
    template = "{% for case in cases %}{{ case.name }}={{ case.arms[1].outputs[0].output }};{% endfor %}"
    Path("mine.j2").write_text(template)
    mixed().side_by_side("out/cases.md", template="mine.j2")
    assert (
        Path("out/cases.md").read_text()
        == str(mixed().side_by_side(template=template))
        == "c2=c2v2;c4=c4v2;c1=c1v2;c3=c3v2;"
    )
    for bad, message in (("absent.j2", "this is neither"), ("{% for %}", "line 1"), ("{{ nothing }}", "It is given")):
        with pytest.raises(ev.SetupError, match=message):
            str(mixed().side_by_side(template=bad))


def test_a_template_has_the_baseline_and_raw_outputs():
    df = frame("output", before=["*a*"], after=["*b*"])
    template = "{{ baseline }}={{ cases[0].arms[0].outputs[0].output | raw }}"
    assert str(ev.EvalResult(df, baseline="before").side_by_side(template=template)) == "before=*a*"


def test_combined_results_of_several_arms_compare_each_arm_with_its_earlier_self():
    before = ev.EvalResult(frame(weak=[False] * 30, strong=[True] * 30), metric=ACCURACY, baseline="weak")
    after = ev.EvalResult(frame(weak=[False] * 30, strong=[False] * 30), metric=ACCURACY, baseline="weak")
    both = ev.EvalResult.load(ev.combine(before=before, after=after).save())
    assert both.deltas()[["arm", "versus", "value"]].values.tolist() == [
        ["after: weak", "before: weak", 0],
        ["after: strong", "before: strong", -1],
    ]
    assert str(both).startswith("strong is worse than before")
    assert both.verdict().gate().code == 1


def test_a_live_result_pairs_with_a_loaded_one_whose_metric_was_a_function():
    live = ev.EvalResult(frame("size", a=[1, 2, 3]), metric=ev.Metric("long", lambda df: df["size"] > 1))
    assert ev.combine(live=live, loaded=ev.EvalResult.load(live.save())).summary()["n"].tolist() == [3, 3]


def test_history_lists_runs_with_what_changed_and_they_open_and_pair_with_no_calls():
    settings, calls = {"factor": 3}, []

    def target(n):
        calls.append(n)
        return n * settings["factor"]

    def run(cases):
        return ev.sweep(target, cases=cases, evaluators=[correct], metric=ACCURACY, confirm=False)

    first = run(numbers(20))
    assert run(numbers(20)).run_id == first.run_id
    settings["factor"] = 2
    second = run([Case(name="c0", inputs=50, expected_output=100), *numbers(21)[1:]])
    history = ev.history("target")
    assert history[["run_id", "value", "changed"]].values.tolist() == [
        [first.run_id, 0.05, "first run"],
        [second.run_id, 1.0, 'settings["factor"], cases'],
    ]
    with pytest.warns(UserWarning, match="It has runs of 'target'"):
        assert ev.history("another").empty

    both = ev.combine(before=ev.load_run(first.run_id), after=ev.load_run(second.run_id))
    assert (both.arms, both.baseline, len(calls)) == (["before", "after"], "before", 41)
    assert both.deltas()["value"][0] == 0.95
    assert "after has 1 case that before lacks, left out of the differences: c20" in str(both)
    assert "after has other inputs than before in 1 case: c0" in str(both)
    assert len(both.side_by_side().cases) == 19
    assert "Its input:\n\n```text\n50" in str(both.side_by_side(all=True))
    with pytest.raises(ev.StoreError, match="has no run"):
        ev.load_run("nothing")


def test_history_blames_the_cases_only_when_they_changed():
    def matches(ctx):
        return ctx.output == ctx.expected_output

    def filled(ctx):
        return bool(ctx.output)

    for scorer, expected in ((matches, "1"), (filled, "1"), (matches, "2")):
        ev.sweep(str, cases=[{"n": 1, "expected": expected}], evaluators=[scorer], confirm=False)
    assert ["cases" in changed for changed in ev.history()["changed"]] == [False, False, True]
