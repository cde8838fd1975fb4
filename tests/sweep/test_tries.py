"""What counts as a try, and what the tries do to a claim."""

import itertools
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

import oryxnb as ev
from oryxnb._sweep.index import MIN_CALLS
from tests.store.commands import store
from tests.support.provider import asker
from tests.support.sweeps import kinds
from tests.support.tries import knows, load, run, try_in_vain, trying

LUCK = "new is 7.0 points ahead of baseline on output (57.0% against 50.0%), but it is the 6th version tried on these"


def p_of(result):
    return result.deltas()["p"].tolist()


def test_a_lead_that_would_win_a_first_try_is_doubted_everywhere_after_several():
    first = run(trying(57, name="first"))
    assert first.verdict().conclusion.startswith("new is better")
    assert (first.tries, "many_tries" in kinds(first)) == (1, False)

    try_in_vain(5)
    result = run(trying(57))
    assert (result.tries, p_of(result)) == (6, [pytest.approx(6 * p_of(first)[0])])
    assert (
        result.verdict().conclusion == f"{LUCK} cases, and luck alone could do that. Only fresh cases can confirm it."
    )
    assert "load_cases(..., holdout=0.3). Cases already tuned on cannot serve." in str(result)
    assert "not settled after 6 tries" in result.chart().to_json()
    data = result.verdict().to_dict()
    assert (data["tries"], data["deltas"][0]["significant"]) == (6, False)
    for text in (
        result.verdict().to_markdown(),
        result.report("r.html").read_text(),
        result.report("r.md").read_text(),
    ):
        assert "6th version tried" in text
    for reopened in (ev.EvalResult.load(result.save()), ev.load_run(result.run_id), trying(57).result):
        assert (reopened.tries, reopened.verdict().conclusion) == (6, result.verdict().conclusion)


def test_a_regression_is_tested_as_on_a_first_try_and_a_large_gain_still_wins():
    first = run(trying(43, name="first"))
    try_in_vain(5)
    result = run(trying(43))
    assert (p_of(result), result.verdict().gate().code) == (p_of(first), 1)
    assert run(trying(80)).verdict().conclusion.startswith("new is better")


@pytest.mark.parametrize("baseline", ["50", None])
def test_a_first_sweep_of_many_arms_reads_as_its_frame_does(baseline):
    result = run(ev.Sweep(knows, cases=load(), metric="output", baseline=baseline, up_to=[50, 56, 57, 64]))
    alone = ev.EvalResult(result.df, metric="output", baseline=baseline)
    assert (result.tries, p_of(result), kinds(result)) == (3, p_of(alone), kinds(alone))


def test_more_cases_are_advised_after_more_tries():
    def more_cases(result):
        return next(f.more_cases for f in result.verdict().findings if f.kind == "undecided")

    first = more_cases(run(trying(53, name="first")))
    try_in_vain(5)
    assert more_cases(run(trying(53))) > first


def test_an_undo_is_judged_against_all_tries_and_its_stored_run_keeps_its_count():
    first = run(trying(57))
    try_in_vain(5)
    again = run(trying(57))
    assert (again.tries, again.new_calls, ev.load_run(first.run_id).tries) == (6, 0, 1)
    assert "it is the 1st of 6 versions tried" in again.verdict().conclusion
    assert ev.history("knows")["tries"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_partial_run_a_rename_an_evaluator_more_repeats_and_a_changed_case_file_make_no_try():
    try_in_vain(2)
    assert run(trying(57), limit=20).tries == 2
    assert run(trying(58), only=["c1"]).tries == 2
    assert run(ev.Sweep(knows, cases=load(), metric="output", up_to=ev.named(baseline=50, other=48))).tries == 2
    assert run(trying(48, evaluators=[lambda ctx: not ctx.output])).tries == 2
    assert run(trying(48, repeats=2)).tries == 2
    assert [run(trying(48, cases=load(count))).tries for count in (101, 60, 400)] == [2, 2, 2]
    assert run(trying(48, cases=load(start=1_000))).tries == 1


def test_a_retry_makes_no_try_and_a_reset_that_gives_other_answers_makes_one():
    outage, draws = [True], itertools.count()

    def answer(n, arm_name):
        if n == 0 and arm_name == "new" and outage:
            raise ValueError("down")
        return next(draws) % 3 > 0

    options = {"cases": load(10), "metric": "output", "ignore": ["outage", "draws"], "concurrency": 1}
    sweep = ev.Sweep(answer, arm_name=["baseline", "new"], **options)
    assert run(sweep).tries == 1
    outage.clear()
    assert (run(sweep).tries, len(sweep.result.df.dropna(subset="output"))) == (1, 20)
    assert run(sweep, reset=True).tries == 2


def test_another_baseline_begins_again_and_a_return_to_the_first_goes_on():
    try_in_vain(3)
    assert run(trying(70, baseline=47)).tries == 1
    assert run(trying(71)).tries == 4


def test_an_edit_to_a_prompt_file_is_a_try_of_the_arm_that_read_it():
    def answer(n, file):
        return n < int(Path(file).read_text())

    sweep = ev.Sweep(answer, cases=load(), metric="output", file=ev.named(baseline="a.txt", new="b.txt"))
    counts = []
    for texts in (("50", "51"), ("50", "52"), ("50", "52 "), ("50", "51"), ("60", "51")):
        Path("a.txt").write_text(texts[0])
        Path("b.txt").write_text(texts[1])
        counts.append(run(sweep).tries)
    assert counts == [1, 2, 3, 3, 1]


@pytest.mark.parametrize("stamp", [int, time.time], ids=["the same outputs", "the same replies"])
def test_an_edit_to_shared_code_that_leaves_the_baselines_answers_does_not_begin_again(provider, stamp):
    ask, counts = asker(provider.url), []

    def target(rules):
        return lambda n, arm_name: [ask(f"{n}" if arm_name == "baseline" else f"{rules} {n}"), stamp()]

    for rules in "abc":
        counts.append(run(ev.Sweep(target(rules), cases=load(3), arm_name=["baseline", "new"])).tries)
    assert counts == [1, 2, 3]


def test_promoting_a_prompt_to_the_baseline_begins_again(provider):
    ask, prompts, counts = asker(provider.url), {}, []
    sweep = ev.Sweep(lambda n, arm_name: ask(f"{prompts[arm_name]} {n}"), cases=load(3), arm_name=["baseline", "new"])
    for prompts["baseline"], prompts["new"] in ("ab", "ac", "cd", "ce"):
        counts.append(run(sweep).tries)
    assert counts == [1, 2, 1, 2]


def test_an_edit_that_only_a_check_can_find_is_a_try(provider):
    ask = asker(provider.url)

    def answer(n, arm_name):
        with closing(sqlite3.connect("prompts.db")) as db:
            return ask(f"{db.execute('select text from prompts').fetchone() if arm_name == 'new' else ''} {n}")

    sweep, counts = ev.Sweep(answer, cases=load(3), arm_name=["baseline", "new"]), []
    for text in "abbc":
        with closing(sqlite3.connect("prompts.db")) as db, db:
            db.executescript(f"drop table if exists prompts; create table prompts as select '{text}' as text")
        counts.append(run(sweep).tries)
    assert counts == [1, 2, 2, 3]


def test_versions_of_a_lone_arm_count_in_a_comparison_of_runs_and_against_a_later_baseline():
    results = [run(ev.Sweep(knows, cases=load(), metric="output", up_to=n)) for n in (50, 57, 49, 48, 47, 46, 57)]
    assert [result.tries for result in results] == [0, 1, 2, 3, 4, 5, 5]
    assert ev.combine(before=results[0], after=results[1]).verdict().conclusion.startswith("after is better")
    assert "it is the 2nd of 6 versions" in ev.combine(before=results[0], after=results[-1]).verdict().conclusion
    assert run(trying(57)).tries == 5


def test_with_no_baseline_there_is_no_winner_by_luck():
    for other in (49, 48, 47, 46, 45, 57):
        result = run(ev.Sweep(knows, cases=load(), metric="output", up_to=ev.named(a=50, b=other)))
    assert (result.tries, result.verdict().winner, result.best().clean) == (6, None, False)
    assert result.verdict().conclusion.startswith("No winner: b is 7.0 points ahead of a")


@pytest.mark.parametrize("first", ["baseline", "a"])
def test_a_preference_allows_for_the_tries(first):
    def result_of(up_to):
        prefer = ev.prefer(lambda inputs, a, b: "first" if a > b else "second")
        return run(ev.Sweep(knows, cases=load(), evaluators=[prefer], up_to=ev.named(**{first: 50}, new=up_to)))

    assert result_of(57).preferences()["significant"].item()
    for up_to in range(45, 50):
        result_of(up_to)
    result = result_of(57)
    assert not result.preferences()["significant"].item()
    assert f"new is ahead of {first}" in result.verdict().conclusion


def test_an_early_stop_needs_more_evidence_after_many_tries():
    assert run(trying(90, stop_early=True, name="first")).deltas()["significant"].item()
    try_in_vain(20)
    stopped = run(trying(90, stop_early=True, cases=load(400)))
    assert (stopped.facts.stop, stopped.deltas()["significant"].item()) == ("early", False)
    assert "without stop_early=" in str(stopped)


def test_pruning_forgets_no_try():
    try_in_vain(5)
    store("--prune", "knows", "--keep", 1, "--yes")
    assert len(ev.history("knows")) == 1
    assert run(trying(57)).verdict().conclusion.startswith(LUCK)


def test_a_large_sweeps_index_does_not_serve_an_old_count_or_hide_the_holdout():
    cases = load(2 * MIN_CALLS // 3, holdout=0.1)
    sweep = trying(57, cases=cases)
    run(sweep)
    assert sweep._session.from_index() is not None
    run(trying(49, cases=cases))
    assert run(sweep).tries == 2
    sweep.run_holdout(confirm=False)
    assert "The holdout" in sweep.result.verdict().conclusion
