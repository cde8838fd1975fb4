"""The tabs for choosing among arms, and the Metric card, in JupyterLab."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

SWEEP = """
import random
import oryxnb as ev
from pydantic_evals import Case, increment_eval_metric

TEAMS = ["billing", "refund", "shipping", "login"]
LONG = "large, with twelve worked examples and a very long system prompt, second draft"
MODELS = {"small": (0.88, 0.001), "tiny": (0.55, 0.0004), LONG: (0.9, 0.009), "huge": (0.95, 0.04)}

def route(inputs, model):
    skill, price = MODELS[model]
    increment_eval_metric("cost", price)
    n = inputs["n"]
    return TEAMS[(n + (random.Random(n).random() > skill)) % 4]

def correct(ctx):
    return ctx.output == ctx.expected_output

def right_team(inputs, first, second):
    wanted = TEAMS[inputs["n"] % 4]
    return ("second", "The first is wrong.") if first != wanted else ("first", "The first is right.")

cases = [
    Case(name=f"t{n}", inputs={"n": n}, expected_output=TEAMS[n % 4], metadata={"language": ["en", "de"][n % 5 == 0]})
    for n in range(120)
]
accuracy = ev.Metric("accuracy", "correct")
result = ev.sweep(
    route, cases=cases, evaluators=[correct, ev.prefer(right_team)], metric=accuracy, slices=["language"],
    guardrail=ev.Metric("price", "cost", higher_is_better=False, unit="$", budget=0.01),
    model=list(MODELS), baseline="small", confirm=False,
)
result
"""


def tab(view, name):
    view.get_by_role("tab", name=name).click()


def test_confusion_tradeoff_preferences_and_the_metric_card(lab):
    with lab([SWEEP, "accuracy.on(result)", "accuracy"]) as nb:
        view = nb.run(0)
        entries = view.locator(".oryx-entry:visible")
        nb.screenshot("choices", view)

        tab(view, "Confusion")
        cell = view.get_by_role("button", name="tiny: billing read as refund")
        wrong = int(cell.inner_text())
        nb.screenshot("confusion", view)
        cell.click()
        expect(entries).to_have_count(wrong)

        tab(view, "Trade-off")
        expect(view).to_contain_text("No arm with lower cost is shown to be within 2 points of large")
        view.get_by_role("button", name="10 points").click()
        expect(view).to_contain_text("small is within 10 points of large")
        nb.screenshot("tradeoff", view)

        tab(view, "Preferences")
        expect(view).to_contain_text("Picks the first output")
        nb.screenshot("preferences", view)

        card = nb.run(1)
        card.get_by_label("Slice").select_option(label="language")
        for typed, told in (("80", "'80' is not a rate"), ("80%", "Budget: at least 80%")):
            card.get_by_label("Try a budget").fill(typed)
            card.get_by_label("Try a budget").press("Enter")
            expect(card).to_contain_text(told)
        expect(card).not_to_contain_text("is not a rate")
        nb.screenshot("metric-on-result", card)

        planner = nb.run(2)
        planner.get_by_label("Cases").fill("400")
        planner.get_by_label("Cases").press("Enter")
        expect(planner).to_contain_text("With 400 cases")
        nb.screenshot("metric", planner)
