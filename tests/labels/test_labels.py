import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import oryxnb as ev
from oryxnb._result.result_state import result_state
from tests.support.data import CHECKOUT
from tests.support.sweeps import kinds, numbers

POLITE = ev.Metric("politeness", "polite")
LOG = Path("labels/polite_human.jsonl")


def reply(n, tone):
    return f"{'Please' if n % 3 else 'Now'} wait, {tone} {n}"


def run(target=reply, word="Please", cases=30, **options):
    def polite(ctx):
        return word in ctx.output

    options = {"evaluators": [polite], "metric": POLITE, "tone": ["a", "b"], "confirm": False} | options
    return ev.sweep(target, cases=numbers(cases), **options)


def label(annotator, count, honest=True):
    seen = []
    for _ in range(count):
        seen.append(annotator.current.output)
        annotator.label(("Please" in seen[-1]) == honest)
    return seen


def test_the_queue_is_a_seeded_shuffle_with_one_output_for_each_case_and_arm():
    annotator = run(repeats=3).annotate()
    assert set(annotator.current._fields) == {"inputs", "output", "expected"}
    seen = label(annotator, 20)
    assert all(8 <= done <= 12 for done, _ in annotator.progress.values())
    assert [int(output.split()[-1]) for output in seen] != sorted(int(output.split()[-1]) for output in seen)
    assert len({"".join(output.split()[-2] for output in seen[start : start + 2]) for start in range(0, 20, 2)}) > 2
    seen += label(run(repeats=3).annotate(), 40)
    assert len(set(seen)) == 60
    assert annotator.current is None
    assert label(run(labels="elsewhere").annotate(), 60) == seen
    assert run(repeats=3).corrected()["n_labels"].tolist() == [30, 30]


def test_labels_skips_and_undos_are_lines_that_are_only_ever_added(monkeypatch):
    monkeypatch.setenv("ORYXNB_ANNOTATOR", "tester")
    result = run()
    annotator = result.annotate()
    first = annotator.current
    annotator.label(True, note="naïve \u2028 \ud800\n")
    before = LOG.read_bytes()
    second = annotator.current
    annotator.skip()
    assert result.df["polite_human"].dropna().tolist() == [True]
    annotator.undo()
    assert annotator.current == second
    annotator.undo()
    annotator.undo()
    assert annotator.current == first
    assert "polite_human" not in result.df
    lines = [json.loads(line) for line in LOG.read_bytes().splitlines()]
    assert LOG.read_bytes().startswith(before)
    assert "naïve".encode() in before
    assert [line.get("undo") for line in lines] == [None, None, lines[1]["id"], lines[0]["id"]]
    assert {(line["v"], line["annotator"], bool(line["time"])) for line in lines} == {(1, "tester", True)}
    assert lines[0]["note"] == "naïve \u2028 \ud800\n"
    with pytest.raises(ev.ArgumentError):
        annotator.label("fail")


def test_a_torn_line_loses_nothing_before_or_after_it():
    label(run().annotate(), 3)
    LOG.write_bytes(b"\xef\xbb\xbf" + LOG.read_bytes().replace(b"\n", b"\r\n") + '{"v": 1, "note": "é'.encode()[:-1])
    label(run().annotate(), 2)
    assert run().df["polite_human"].notna().sum() == 5
    assert "1 unreadable line (4)" in str(run())


def test_labels_from_a_newer_version_are_refused():
    result = run()
    LOG.parent.mkdir()
    LOG.write_text('{"v": 3}\n')
    with pytest.raises(ev.StoreError, match="newer oryxnb"):
        result.verdict()


def test_two_processes_can_append_at_once():
    run(cases=60)
    script = f"""
import os, sys, time; sys.path.append({str(CHECKOUT)!r})
from tests.labels.test_labels import label, run
annotator = run(cases=60).annotate(annotator=sys.argv[1])
open(sys.argv[1] + ".ready", "w")
while sum(name.endswith(".ready") for name in os.listdir()) < 2: time.sleep(0.01)
label(annotator, 100, honest=sys.argv[1] == "first")
"""
    processes = [subprocess.Popen([sys.executable, "-c", script, name]) for name in ("first", "second")]
    assert [process.wait() for process in processes] == [0, 0]
    # A writer that sees the other's line half written takes it for a torn one, and leaves a blank line.
    assert len([json.loads(line) for line in LOG.read_text().splitlines() if line]) == 200
    assert "first and second agree on 0 of 100 outputs" in str(run(cases=60))
    assert run(cases=60).df["polite_human"].isna().all()


def test_a_second_annotator_is_not_shown_the_judges_answers_through_the_firsts_labels():
    label(run().annotate(annotator="first"), 5, honest=False)
    shown = [run().annotate(annotator=name) for name in ("first", "second")]
    assert ["kappa" in each._static_html() + repr(each) for each in shown] == [True, False]


def test_a_changed_output_never_inherits_a_label_and_a_reset_keeps_those_of_the_same_output():
    label(run().annotate(), 60)
    before = LOG.read_bytes()
    assert run(reset=True).df["polite_human"].notna().all()
    changed = run(lambda n, tone: reply(n, tone) + "!" * (n < 10))
    assert changed.df.groupby("case_name")["polite_human"].count().eq(0).sum() == 10
    assert "gapped_sample" in kinds(changed)
    assert changed.annotate().current.output.endswith("!")
    assert LOG.read_bytes() == before


def test_labels_on_the_outputs_that_an_edit_left_alone_correct_nothing_until_the_rest_have_theirs():
    label(run().annotate(), 60)
    changed = run(lambda n, tone: reply(n, tone) + "!" * (n < 15))
    assert changed.corrected()["n_labels"].max() < 10
    label(changed.annotate(), 30)
    assert changed.corrected()["n_labels"].tolist() == [30, 30]


def test_a_changed_judge_keeps_the_labels_and_is_compared_on_them():
    label(run(word="1").annotate(), 40)
    found = next(each for each in run().verdict().findings if each.kind == "judge_changed")
    assert (found.before.kappa < 0.3, found.now.kappa, found.now.n) == (True, 1.0, 40)
    assert "no longer a fair test" in str(run())


def test_labels_follow_a_result_into_history_comparisons_and_files():
    result = run()
    label(result.annotate(), 30)
    assert ev.load_run(result.run_id).corrected().equals(result.corrected())
    assert ev.combine(one=result, other=result).corrected()["n_labels"].sum() == 60
    assert ev.combine(one=result, other=run(labels="elsewhere")).corrected()["n_labels"].sum() == 30
    expected, path = result.corrected(), result.save()
    LOG.unlink()
    assert ev.EvalResult.load(path).corrected().equals(expected)


def test_people_alone_can_score_a_metric():
    result = run(
        lambda n, tone: f"{'Please' * (tone == 'a')} {n}", evaluators=[], metric=ev.Metric("kind", "kind_human")
    )
    assert "NOT MEASURED" in str(result)
    label(result.annotate(), 30)
    assert result.summary()["value"].tolist() == [1.0, 0.0]
    assert result.verdict().winner == "a"
    assert "30 rows" in str(result)
    assert "kind" in result.annotate()._repr_mimebundle_()["text/html"]


def test_a_spreadsheet_made_from_the_csv_export_can_be_imported():
    result = run()
    sheet = pd.read_csv(result.to_csv())
    sheet["Polite Human"] = ["Pass", " fail", "1", "0", "TRUE", "no"] * 4 + [""] * 36
    sheet.to_csv("labels.csv", sep=";", index=False, encoding="utf-8-sig")
    assert [result.import_labels("labels.csv", random=True) for _ in range(2)] == [24, 0]
    assert result.df["polite_human"][:3].tolist() == [True, False, True]
    assert result.corrected()["n_labels"].tolist() == [24, 0]
    with pytest.raises(ev.CaseFileError, match="label is for another output"):
        run(lambda n, tone: "changed").import_labels("labels.csv")


def test_a_bad_sheet_names_each_line_and_imports_nothing():
    Path("labels.csv").write_text("case_name,arm,label\nc1,a,pass\nc2,a,maybe\nc99,a,fail\nc3,,fail\n")
    with pytest.raises(ev.CaseFileError, match=r"(?s)3 problems.*row 3.*'maybe'.*row 4.*no case 'c99'.*row 5.*arm"):
        run().import_labels("labels.csv")
    assert not LOG.exists()


def test_labels_on_chosen_outputs_are_shown_and_correct_nothing():
    result = run()
    Path("chosen.csv").write_text("case,arm,label\n" + "".join(f"c{n},{arm},0\n" for n in range(30) for arm in "ab"))
    result.import_labels("chosen.csv", random=False)
    assert result.df["polite_human"].tolist() == [False] * 60
    assert result.corrected()["method"].tolist() == ["no labels"] * 2
    assert "60 labels on chosen outputs" in str(result)
    label(result.annotate(), 30)
    assert (result.annotate().alignment.kappa, result.annotate().alignment.n) == (1.0, 30)


def found(result, kind):
    return next(each for each in result.verdict().findings if each.kind == kind)


def test_a_tie_between_people_counts_half_each_way_until_it_is_settled():
    result = run(lambda n, tone: f"{'Please' if tone == 'a' or n % 3 == 0 else 'Now'} wait, {tone} {n}")
    first, second = (result.annotate(annotator=name) for name in ("first", "second"))
    while first.current:
        output = first.current.output
        first.label("Please" in output and ", a" not in output, note="too curt")
        second.label("Please" in output)
    aligned = first.alignment
    assert (aligned.n, aligned.table) == (60, (25, 15, 0, 20))
    assert ev.judge_alignment(result.df, "polite", "polite_human").table == aligned.table
    assert result.verdict().winner is None
    assert (found(result, "tied_labels").outputs, len(found(result, "tied_labels").cases)) == (30, 30)
    assert ev.EvalResult.load(result.save()).corrected().equals(result.corrected())

    book = result_state(result).book
    ties = book.disagreements(POLITE)
    assert [tie.kind for tie in ties] == ["tie"] * 30
    assert [(said.annotator, said.answer, said.note) for said in ties[0].answers] == [
        ("first", "Fail", "too curt"),
        ("second", "Pass", ""),
    ]
    for tie in ties:
        book.settle(POLITE, tie, tie.choices["Pass"])
    assert (first.alignment.kappa, result.verdict().winner, book.disagreements(POLITE)) == (1.0, "a", [])
    assert "first and second agree on 30 of 60" in str(result)


def test_a_tie_is_half_a_pass_where_people_alone_score():
    result = run(evaluators=[], metric=ev.Metric("kind", "kind_human"), cases=4)
    for name, honest in (("first", True), ("second", False)):
        label(result.annotate(annotator=name), 8, honest)
    assert result.summary()[["value", "n"]].to_numpy().tolist() == [[0.5, 4]] * 2


def test_undo_takes_back_the_last_label_whichever_view_gave_it():
    result = run()
    one, other = result.annotate(), result.annotate()
    first = other.current
    label(one, 3)
    other.label("Please" not in first.output)
    one.undo()
    lines = [json.loads(line) for line in LOG.read_text().splitlines()]
    assert lines[-1]["undo"] == lines[-2]["id"]
    assert (one.alignment.n, one.alignment.agreement) == (3, 1.0)


def test_a_label_on_an_output_that_three_arms_share_counts_once_in_the_alignment():
    result = run(lambda n, tone: reply(n, ""), tone=["a", "b", "c"])
    annotator = result.annotate()
    label(annotator, 12)
    alone = run(lambda n, tone: reply(n, ""), tone=["a"]).annotate().alignment
    assert (annotator.alignment.n, annotator.alignment.kappa_interval) == (12, alone.kappa_interval)
    assert result.corrected()["n_labels"].tolist() == [12] * 3
    with pytest.warns(UserWarning, match=r"few labels \(12\)"):
        ev.judge_alignment(result.df, "polite", "polite_human")


def test_the_frame_says_which_labels_are_in_the_random_sample():
    result = run()
    label(result.annotate(), 5)
    assert result.df["polite_human_sampled"].sum() == 5
    assert result.df["polite_human"].notna().tolist() == result.df["polite_human_sampled"].tolist()


def test_a_persons_latest_answer_on_a_sampled_output_counts():
    result = run()
    label(result.annotate(), 60)
    before, book = result.corrected()["value"][0], result_state(result).book
    row = int(result.df.index[(result.df["arm"] == "a") & result.df["polite"]][0])
    book.toggle(POLITE, row, passed=False)
    assert result.corrected()["value"][0] < before
    assert (result.annotate().alignment.table.judge_only, found(result, "revised_labels").labels) == (1, 1)
    assert [(each.kind, each.rows, each.judge) for each in book.disagreements(POLITE)] == [("judge", (row,), "Pass")]
    book.toggle(POLITE, row, passed=False)
    assert result.corrected()["value"][0] == before


def test_a_judge_is_compared_with_the_previous_one_and_fresh_labels_are_a_fair_test():
    label(run(word="1", cases=40).annotate(), 40)
    run(word="Please", cases=40)
    result = run(word="Please wait, a", cases=40)
    changed = found(result, "judge_changed")
    assert (changed.before.kappa, changed.now.kappa < 0.7, changed.previous) == (1.0, True, True)
    label(result.annotate(), 29)
    assert "give 1 more fresh one" in str(result)
    label(result.annotate(), 1)
    changed = found(result, "judge_changed")
    assert (changed.level, changed.fresh.n, changed.now.n) == ("note", 30, 70)
    assert "no longer a fair test" not in str(result)


def test_without_a_history_a_judge_is_compared_with_the_one_that_the_labels_were_given_under():
    label(run(word="1").annotate(), 40)
    loaded = ev.EvalResult.load(run().save())
    assert (found(loaded, "judge_changed").previous, found(loaded, "judge_changed").before.kappa < 0.3) == (False, True)


def test_skips_are_counted_and_their_notes_kept():
    result = run()
    result.annotate(annotator="first").skip("not English")
    assert "People skipped 1 output" in str(result)
    notes = result_state(result).book.notes(POLITE)
    assert [said.note for each in notes.values() for said in each] == ["not English"]
