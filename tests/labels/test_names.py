"""Whose label is written, and what there is to label."""

import getpass

import pytest
from pydantic_evals.evaluators import LLMJudge

import oryxnb as ev
from tests.labels.test_annotator_view import lines
from tests.labels.test_sheets import back, filled, judged
from tests.support.provider import model
from tests.support.sweeps import correct, numbers
from tests.support.views import buttons, enter, page, press, text


def test_the_viewer_labels_under_the_name_that_was_given():
    result = judged(ev.Metric("politeness", "passed", human="passed_human"))
    viewer = ev.widget(result.side_by_side(all=True))
    assert f"labelling as {getpass.getuser()}" in text(viewer)
    annotator = result.annotate(annotator="ann")
    output = annotator.current.output
    press(ev.widget(annotator), "^Pass")
    assert "labelling as ann" in text(viewer)

    enter(viewer, "Search", output)
    arm = next(arm for arm in page(viewer).select(".oryx-arm") if output in arm.text)
    fail = arm.select("[data-action^=label]")[1]
    viewer.act(fail.find_parent(attrs={"data-pane": True})["data-pane"], fail["data-action"])
    assert [(line["annotator"], line["passed"]) for line in lines()] == [("ann", True), ("ann", False)]

    press(viewer, "Use this name", " bo ")
    press(whole := ev.widget(result), "^Label$")
    assert "0 of 40 labelled by bo" in text(whole)
    assert result.annotate().annotator == getpass.getuser()


def test_a_sheet_with_no_name_does_not_replace_ones_own_labels():
    result = judged()
    sheet = filled(result.label_sheet("sheet.csv", n=6))
    annotator = result.annotate()
    annotator.label("Please" not in annotator.current.output)
    with pytest.raises(ev.CaseFileError, match=r"changes 1 of the answers that are saved as .*annotator="):
        back(result, sheet)
    assert len(lines()) == 1
    assert back(result, sheet, annotator="colleague") == 6


def test_an_error_in_a_csv_names_the_row_that_a_spreadsheet_shows():
    result = judged(outputs=[f"Please\nwait\n{n}" for n in range(6)])
    with pytest.raises(ev.CaseFileError, match="row 5: 'maybe'"):
        back(result, filled(result.label_sheet("sheet.csv")).assign(label=[*["pass"] * 3, "maybe", "pass", "pass"]))


def test_pairs_are_offered_beside_a_metric_and_an_unjudged_result_says_so(provider):
    def longer(inputs, first, second):
        return "first" if len(first) > len(second) else "second"

    def sweep(rubric):
        judges = [LLMJudge(rubric=rubric, model=model(provider.url)), ev.prefer(longer)]
        return ev.Sweep(lambda n, k: str(n) * k, cases=numbers(3), evaluators=judges, metric="LLMJudge", k=[1, 2])

    press(view := ev.widget(sweep("It is a number.").run(confirm=False)), "^Label$")
    press(view, "^Pairs: ")
    press(view, "^Tie")
    assert ("1 of 3 labelled" in text(view), "Outputs: LLMJudge" in buttons(view)) == (True, True)

    unjudged = sweep("It is short.").result.annotate("LLMJudge")
    assert "The judge has given no answer on 6" in text(ev.widget(unjudged))
    with pytest.raises(ev.SetupError, match="Nothing can be labelled yet"):
        unjudged.label(True)


def test_labels_from_before_a_return_to_a_rubric_are_not_fresh():
    def label(least, count):
        def long(ctx):
            return len(ctx.output) >= least

        long.rubric = "It is long."
        result = ev.sweep(lambda n: "x" * n, cases=numbers(30), evaluators=[long], metric="long", confirm=False)
        for _ in range(count):
            result.annotate().label(len(result.annotate().current.output) > 12)
        return [found.fresh.n for found in result.verdict().findings if found.kind == "judge_changed"]

    assert [label(10, 8), label(20, 4), label(10, 0), label(10, 3)] == [[], [4], [0], [3]]


def test_the_probe_counts_the_answers_that_could_not_be_read(provider):
    judge = LLMJudge(rubric="It is a number.", model=model(provider.url))
    sweep = ev.Sweep(str, cases=numbers(3), evaluators=[correct, judge], metric="LLMJudge", retries=0)
    sweep.run(confirm=False)
    provider.answer = lambda request: "I would rather not say."
    took = sweep.probe_judge(outputs=3, repeats=2, confirm=False).accounting
    assert took.failed == took.unparseable > 0
