"""What each edit bills, for code in a project file and for the same code in a kernel's cells."""

import json
import sys
from types import ModuleType

import pytest

from tests.support.kernel import kernel

CODE = '''
import os
from dataclasses import dataclass
from functools import lru_cache, partial, wraps
from pathlib import Path

from pydantic import BaseModel, Field
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
from pydantic_evals import Case
from pydantic_evals.evaluators import Evaluator, LLMJudge

import oryxnb as ev

PROMPTS = {"prod": "Say it.", "v2": "Say it well."}
SUFFIX = "!"
UNUSED = 1
CALLS = 0
LOG = []
os.environ["REGION"] = "north"
os.environ["ACME_TOKEN"] = "first"
Path("prod.txt").write_text("prod file")
Path("v2.txt").write_text("v2 file")

class Reply(BaseModel):
    text: str = Field(description="The answer")

def weather() -> str:
    """Look up the weather."""
    return "sunny"

agent = Agent(
    TestModel(model_name="small"),
    instructions="Be kind.",
    tools=[weather],
    model_settings={"temperature": 0.1},
    output_type=Reply,
)

def tidy(text):
    return "".join([word + SUFFIX for word in text.split()])

def repeater(times):
    def repeat(text):
        return text * times
    return repeat

repeat = repeater(2)

def pad(text, width):
    return text.ljust(width)

padded = partial(pad, width=5)

class Signer:
    def __init__(self, name):
        self.name = name
        self.signed = 0

    def sign(self, text):
        self.signed += 1
        return text + self.name

sign = Signer("bot").sign

def logged(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

@logged
@lru_cache
def shout(text):
    return text.upper()

async def answer(inputs, prompt, limit=400):
    global CALLS
    CALLS += 1
    LOG.append(inputs)
    reply = (await agent.run(inputs, instructions=PROMPTS[prompt])).output
    extra = Path(f"{prompt}.txt").read_text() + os.environ["REGION"] + "" * len(os.environ["ACME_TOKEN"])
    return Reply(text=shout(sign(padded(repeat(tidy(reply.text))))) + extra[:limit])

def same(one, other):
    return one == other

def correct(ctx):
    return same(ctx.output.text, ctx.expected_output)

@dataclass
class Short(Evaluator):
    most: int = 100

    def evaluate(self, ctx):
        return len(ctx.output.text) <= self.most

def tagged(ctx):
    return ctx.metadata["tag"] + ctx.name

cases = [
    Case(name="one", inputs="first question", expected_output="1", metadata={"tag": "x"}),
    Case(name="two", inputs="second question", expected_output="2", metadata={"tag": "y"}),
]
sweep = ev.Sweep(
    answer,
    cases=cases,
    evaluators=[correct, Short(), tagged, LLMJudge("It is polite.", model=TestModel(model_name="judge"))],
    prompt=["prod", "v2"],
    concurrency=8,
)
'''
BILL = """
import json
plan = sweep.plan()
due = {line.name: line.new for line in (*plan.arms, *plan.evaluators) if line.new}
print(json.dumps([due, plan.reasons, plan.untracked]))
"""


def billed(**arms):
    """New calls bring new scores."""
    return arms | dict.fromkeys(["correct", "Short", "tagged", "LLMJudge"], sum(arms.values()))


BOTH = billed(prod=2, v2=2)
EDITS = {
    "nothing": ("", "", {}, ""),
    "a comment": ("def tidy(text):", "def tidy(text):  # Neatens.\n\n", {}, ""),
    "formatting": ("text.ljust(width)", "(text\n        .ljust(\n width))", {}, ""),
    "an unused global": ("UNUSED = 1", "UNUSED = 2", {}, ""),
    "a counter": ("CALLS = 0", "CALLS = 70", {}, ""),
    "a log": ("LOG = []", "LOG = ['earlier']", {}, ""),
    "an object's counter": ('sign = Signer("bot").sign', "sign = Signer(\"bot\").sign\nsign('warm-up')", {}, ""),
    "a secret variable": ('= "first"', '= "second"', {}, ""),
    "the order of cases": ("cases=cases", "cases=cases[::-1]", {}, ""),
    "the order of arms": ('prompt=["prod", "v2"]', 'prompt=["v2", "prod"]', {}, ""),
    "options": ("concurrency=8", "concurrency=2, name='x', cost_per_call=3, metric=ev.Metric('m', 'correct')", {}, ""),
    "a new case": (
        "cases=cases",
        "cases=[*cases, Case(inputs='z', metadata={'tag': ''})]",
        billed(prod=1, v2=1),
        "1 new",
    ),
    "an input": ("first question", "other question", billed(prod=1, v2=1), "1 new or edited case"),
    "repeats": ("concurrency=8", "repeats=2", BOTH, "more repeats"),
    "an expected value": ('expected_output="1"', 'expected_output="9"', {"correct": 2}, "the case changed"),
    "metadata": ('"tag": "x"', '"tag": "z"', {"tagged": 2}, "the case changed"),
    "a case's name": ('name="one"', 'name="uno"', {"tagged": 2}, "the case changed"),
    "a scorer": ("return same(", "return not same(", {"correct": 4}, "correct changed"),
    "a scorer's helper": ("one == other", "one != other", {"correct": 4}, "same changed"),
    "a scorer's class": ("<= self.most", "< self.most", {"Short": 4}, "Short.evaluate changed"),
    "a scorer's field": ("Short()", "Short(most=5)", {"Short": 4}, "most changed"),
    "a rubric": ("It is polite.", "It is warm.", {"LLMJudge": 4}, "rubric changed"),
    "a judge's model": ('"judge"', '"other judge"', {"LLMJudge": 4}, "model"),
    "the target": ("+ extra[:limit]", "+ extra[1:limit]", BOTH, "answer changed"),
    "a helper": ("text.split()", "text.split(',')", BOTH, "tidy changed"),
    "a decorated helper": ("text.upper()", "text.lower()", BOTH, "shout changed"),
    "a global in a comprehension": ('SUFFIX = "!"', 'SUFFIX = "?"', BOTH, "SUFFIX changed"),
    "a closure": ("repeater(2)", "repeater(3)", BOTH, "times changed"),
    "a default": ("limit=400", "limit=4", BOTH, "default of limit changed"),
    "a partial": ("width=5", "width=6", BOTH, "width changed"),
    "a bound object": ('Signer("bot")', 'Signer("you")', BOTH, "name changed"),
    "an agent's model": ('"small"', '"large"', BOTH, "agent.model"),
    "an agent's instructions": ("Be kind.", "Be curt.", BOTH, "agent.instructions changed"),
    "an agent's tool": ('"sunny"', '"rain"', BOTH, "weather"),
    "a tool's docstring": ("Look up the weather.", "Guess the weather.", BOTH, "weather"),
    "an agent's settings": ("0.1", "0.9", BOTH, "agent.settings changed"),
    "an agent's output type": ("The answer", "A reply", BOTH, "Reply"),
    "a variable": ('"north"', '"south"', BOTH, "$REGION changed"),
    "one prompt": ("Say it well.", "Say it better.", billed(v2=2), 'PROMPTS["v2"] changed'),
    "one prompt file": ("v2 file", "v2 file, edited", billed(v2=2), "v2.txt changed"),
}


class InFiles:
    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def run(self, code, then):
        self.count += 1
        module, file = ModuleType("my_eval"), self.folder / f"my_eval_{self.count}.py"
        file.write_text(code)
        module.__file__, sys.modules["my_eval"], printed = str(file), module, []
        module.print = printed.append
        exec(compile(code, str(file), "exec"), vars(module))
        exec(then, vars(module))
        return "".join(printed)


class InCells:
    def __init__(self, running):
        self.kernel = running

    def run(self, code, then):
        self.kernel.run(code)
        return self.kernel.run(then)


@pytest.fixture(scope="module")
def paid(tmp_path_factory):
    """A project in which a kernel, since shut down, has run the sweep."""
    folder = tmp_path_factory.mktemp("edits")
    with kernel(folder) as first:
        assert InCells(first).run(CODE, "print(sweep.run(confirm=False).df.notna()['LLMJudge'].sum())") == "4"
        assert json.loads(first.run(BILL)) == [{}, [], []]
    return folder


@pytest.fixture(scope="module")
def cells(paid):
    with kernel(paid) as running:
        yield InCells(running)


@pytest.fixture(scope="module")
def files(paid):
    yield InFiles(paid)
    sys.modules.pop("my_eval", None)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("where", ["cells", "files"])
def test_an_edit_bills_what_it_affects_and_undoing_it_bills_nothing(where, edit, paid, request, monkeypatch):
    monkeypatch.chdir(paid)
    for name in ("REGION", "ACME_TOKEN"):
        monkeypatch.setenv(name, "")
    place, (old, new, expected, reason) = request.getfixturevalue(where), EDITS[edit]
    assert old in CODE
    due, reasons, untracked = json.loads(place.run(CODE.replace(old, new, 1), BILL))
    assert (due, untracked) == (expected, [])
    assert reason in " ".join(reasons)
    assert json.loads(place.run(CODE, BILL))[0] == {}


def test_a_cell_under_a_time_magic_has_the_same_keys(cells):
    assert json.loads(cells.run(f"%%time\n{CODE}", BILL))[0] == {}
