"""A program for each kind of finding. Each runs in an empty project, and returns its result."""

from collections import Counter
from pathlib import Path

import pandas as pd
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import ConfusionMatrixEvaluator

import oryxnb as ev

ACCURACY = ev.Metric("accuracy", "correct")
LEAKS = ev.Metric("leaks", "leak", higher_is_better=False, budget=0.05)
SITUATIONS = {}


def shows(*kinds):
    def register(program):
        SITUATIONS[program.__name__] = (program, kinds)
        return program

    return register


def passes(hits, count):
    return [True] * hits + [False] * (count - hits)


def frame(**arms):
    rows = [(arm, f"c{n}", value) for arm, values in arms.items() for n, value in enumerate(values)]
    return pd.DataFrame(rows, columns=["arm", "case_name", "correct"])


def numbers(count):
    return [Case(name=f"c{n}", inputs=n, expected_output=2 * n) for n in range(count)]


def correct(ctx):
    return ctx.output == ctx.expected_output


def times(n, factor):
    return n * factor


def swept(target=times, count=4, **options):
    defaults = {"cases": numbers(count), "evaluators": [correct], "metric": ACCURACY, "confirm": False}
    return ev.sweep(target, **defaults | options)


@shows("case_count", "measured_usage", "not_demonstrated")
def a_clear_lead():
    df = frame(a=passes(36, 40), b=passes(20, 40)).assign(leak=False, total_tokens=5, cost=0.25)
    return ev.EvalResult(df, metric=ACCURACY, guardrail=LEAKS, name="lead")


@shows("undecided")
def a_close_race():
    return ev.EvalResult(frame(a=passes(13, 20), b=passes(10, 20)), metric=ACCURACY)


@shows("regression", "over_budget", "slice_regression", "weakest_slices")
def a_worse_arm():
    df = frame(baseline=passes(36, 40), new=passes(20, 40))
    df = df.assign(leak=[False] * 70 + [True] * 10, topic=(["easy"] * 20 + ["hard"] * 20) * 2)
    return ev.EvalResult(df, metric=ACCURACY, guardrail=LEAKS, slices=["topic"])


@shows("not_measured", "saturated")
def an_unmeasured_guardrail():
    return ev.EvalResult(frame(a=[True] * 5).assign(leak=None), metric=ACCURACY, guardrail=LEAKS)


@shows("fragile_lead", "moved_denominator", "no_verdict")
def unscored_rows():
    return ev.EvalResult(frame(a=[True] * 30 + [None] * 20, b=passes(15, 30) + [True] * 20), metric=ACCURACY)


@shows("synthetic", "held_out")
def cases_set_apart():
    df = frame(a=passes(6, 10)).assign(synthetic=passes(3, 10), holdout=passes(1, 10)[::-1])
    return ev.EvalResult(df, metric=ACCURACY)


@shows("repeats")
def repeated_calls():
    df = pd.concat([frame(a=passes(3, 4)).assign(rep=0), frame(a=passes(2, 4)).assign(rep=1)], ignore_index=True)
    return ev.EvalResult(df, metric=ACCURACY)


@shows("not_scored", "evaluator_crashed")
def a_failed_call_and_a_crash():
    def inverse(ctx):
        return 1 / (ctx.inputs - 1) > 0

    return swept(lambda n: 2 * n * n // n, evaluators=[correct, inverse])


@shows("incomplete")
def a_capped_run():
    return swept(factor=2, cost_per_call=1, max_cost=2)


@shows("sequential")
def an_early_stop():
    return swept(count=60, factor=[2, 3], stop_early=True, concurrency=1)


@shows("analysis")
def a_report_evaluator():
    dataset = Dataset(name="numbers", cases=numbers(2), report_evaluators=[ConfusionMatrixEvaluator()])
    return ev.sweep(times, dataset=dataset, factor=2, confirm=False)


@shows("changed")
def results_on_other_cases():
    return ev.combine(before=swept(factor=3), after=swept(count=5, factor=2))


@shows("unchecked")
def code_found_by_name():
    options = {"cases": numbers(4), "evaluators": [correct], "metric": ACCURACY}
    (sweep := ev.Sweep(lambda n: globals()["times"](n, 2), **options)).run(confirm=False)
    return sweep.result


@shows("within_noise")
def a_noisy_judge():
    asked = Counter()

    async def judge(ctx):
        asked[ctx.output] += 1
        return asked[ctx.output] % 2 == 1

    sweep = ev.Sweep(
        lambda n, side: f"{side} {n}",
        cases=numbers(2),
        evaluators=[judge],
        metric=ev.Metric("quality", "judge"),
        ignore=["asked"],
        side=["a", "b"],
    )
    sweep.run(confirm=False)
    sweep.probe_judge(repeats=4, confirm=False)
    return sweep.result


def labelled_arm(name, both, judge_only, people_only, neither, passed=0, failed=0):
    """Rows by who passed them, then unlabelled rows that the judge passed or failed."""
    rows = [(1, 1)] * both + [(1, 0)] * judge_only + [(0, 1)] * people_only + [(0, 0)] * neither
    df = pd.DataFrame(rows + [(1, None)] * passed + [(0, None)] * failed, columns=["judge", "judge_human"], dtype=float)
    return df.assign(arm=name, case_name=[f"c{n}" for n in df.index])


def judged(*arms, budget=None):
    return ev.EvalResult(pd.concat(arms, ignore_index=True), metric=ev.Metric("quality", "judge", budget=budget))


@shows("judge_alignment", "corrected_difference")
def labels_that_bear_out_a_win():
    return judged(labelled_arm("a", 34, 1, 0, 5, 18, 2), labelled_arm("b", 14, 1, 1, 24, 5, 15))


@shows("labels_disagree", "corrected_over_budget")
def a_loss_that_only_labels_show():
    return judged(labelled_arm("baseline", 24, 1, 0, 25), labelled_arm("new", 5, 20, 0, 25), budget=0.3)


@shows("uninformative_judge", "few_labels")
def a_judge_no_better_than_chance():
    return judged(labelled_arm("a", 2, 2, 2, 2, 8, 4), labelled_arm("b", 2, 2, 2, 2, 6, 6))


def politeness(word="Please", ending=""):
    def polite(ctx):
        return word in ctx.output

    def reply(n):
        return f"{'Please' if n % 3 else 'Now'} wait {n}{ending * (n < 10)}"

    return swept(reply, count=20, evaluators=[polite], metric=ev.Metric("politeness", "polite"))


def label_all(result, annotator="first"):
    queue = result.annotate(annotator=annotator)
    while queue.current is not None:
        queue.label("Please" in queue.current.output)
    return result


@shows("annotator_agreement", "unreadable_labels")
def two_annotators_and_a_torn_line():
    result = label_all(label_all(politeness()), "second")
    with result.annotate(annotator="first").path.open("a") as file:
        file.write('{"v": 1, "no\n')
    return politeness()


@shows("judge_changed")
def an_edited_judge():
    label_all(politeness(word="1"))
    return politeness()


@shows("gapped_sample")
def edited_outputs():
    label_all(politeness())
    return politeness(ending="!")


@shows("chosen_labels")
def labels_on_chosen_outputs():
    result = politeness()
    Path("chosen.csv").write_text("case_name,label\nc1,pass\nc3,fail\n")
    result.import_labels("chosen.csv", annotator="first", random=False)
    return result
