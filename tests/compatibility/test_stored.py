"""An upgrade bills nothing, and what the release wrote opens whole."""

import shutil
from pathlib import Path

import pytest

import oryxnb as ev
from tests.compatibility.recordings import departures, recorded
from tests.compatibility.stored import SWEEPS, columns, figures, opened

FIGURES, PROJECT = recorded("figures"), recorded("project")


@pytest.fixture
def evals(project):
    with opened(project) as module:
        yield module


def due(sweep):
    plan = sweep.plan()
    return plan.new_calls, plan.new_judge_calls, plan.new_scores


@pytest.mark.parametrize("name", [name for name in SWEEPS if name != "failing"])
def test_a_stored_sweep_plans_no_work_and_gives_the_same_figures(evals, name):
    sweep = getattr(evals, name)()
    assert due(sweep) == (0, 0, 0), sweep.plan()
    assert departures(FIGURES[name], figures(sweep.result)) == []
    result = sweep.run()  # Unapproved, so any billed work would raise.
    assert (result.new_calls, result.cached_calls) == (0, len(FIGURES[name]["df"]["arm"]))
    assert departures(FIGURES[name], figures(result)) == []


def test_a_failed_call_is_still_shown_and_is_the_only_one_due(evals):
    sweep = evals.failing()
    assert (sweep.plan().new_calls, sweep.plan().cached_calls) == (1, 3)
    assert departures(FIGURES["failing"], figures(sweep.result)) == []
    assert "no reply" in sweep.result.df.set_index("case_name")["error"]["c2"]


def test_the_git_ref_is_the_commit_that_was_stored(evals):
    assert ev.git_sha("main") == PROJECT["commit"]


def test_a_rotated_key_bills_nothing(evals):
    evals.API_KEY = "made-up-3333cccc4444dddd5555"
    assert due(evals.checked()) == (0, 0, 0)


def test_an_edited_prompt_bills_its_own_arm(evals):
    evals.PROMPTS["v2"] += " Please."
    assert (evals.checked().plan().new_calls, evals.with_agent().plan().new_calls) == (8, 4)


@pytest.mark.parametrize(
    ("name", "file", "calls"),
    [
        ("read_file", "signature.txt", 2),
        ("cached_file", "policy.txt", 3),
        ("listing", "notes/c.md", 2),
        ("prompt_arms", "prompts/system.md", 2),
        ("versioned", "prompts/system.md", 2),
        ("versioned", "notes/a.md", 2),
    ],
)
def test_stored_calls_still_go_stale_with_their_files(evals, name, file, calls):
    Path(file).write_text("Something else")
    assert getattr(evals, name)().plan().new_calls == calls


def test_stored_outputs_come_back_typed_for_a_new_evaluator(evals):
    def typed(ctx):
        return type(ctx.output) is evals.Routing

    result = ev.sweep(evals.ask_agent, cases=evals.tickets(), evaluators=[typed], prompt=["prod", "v2"])
    assert (result.new_calls, result.df["typed"].tolist()) == (0, [True] * 8)


def test_a_stored_analysis_is_read_back(evals):
    (found,) = (each for each in evals.reported().result.verdict().findings if each.kind == "analysis")
    assert found.report.analysis["matrix"] == [[1, 1], [0, 2]]


def test_a_stored_probe_is_not_paid_for_again(evals):
    probe = evals.judged().probe_judge(outputs=5, repeats=3)
    assert probe.accounting.new_calls == 0
    assert departures(PROJECT["probe"], probe.to_dict()) == []
    assert departures(PROJECT["probe"], probe) == []


def test_the_history_lists_every_run_and_each_opens_as_it_was(evals):
    assert departures(PROJECT["history"], columns(ev.history())) == []
    assert ev.history("improving")["value"].tolist() == [0.2, 0.4, 0.8]
    assert all("SETTINGS" in changed for changed in ev.history("improving")["changed"][1:])
    runs = recorded("runs")
    assert departures(runs, {run_id: figures(ev.load_run(run_id)) for run_id in runs}) == []


def test_labels_correct_as_they_did_and_their_queue_stays_finished(evals):
    result = evals.judged().result
    assert departures(PROJECT["corrected"], columns(result.corrected())) == []
    annotator = result.annotate(annotator="rule")
    assert annotator.current is None
    before = annotator.path.read_bytes()
    annotator.undo()
    assert annotator.current is not None
    assert annotator.path.read_bytes().startswith(before)


def test_a_saved_result_opens_without_its_store_or_labels(evals):
    shutil.rmtree(".oryxnb")
    shutil.rmtree("labels")
    saved = {name: ev.EvalResult.load(f"{name}.parquet") for name in ("judged", "checked")}
    for name, result in saved.items():
        assert departures(FIGURES[name], figures(result)) == []
    assert departures(PROJECT["corrected"], columns(saved["judged"].corrected())) == []
