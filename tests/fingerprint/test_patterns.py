"""Ordinary ways to write a target. Each is run, loaded afresh, and then loaded with OLD changed to NEW."""

from pathlib import Path
from textwrap import dedent

import pytest
from pydantic_ai import Agent
from pydantic_evals import Case

import oryxnb as ev
from tests.support.sweeps import numbers

FOLLOWED = {
    "a cached file, for every arm": """
        @functools.cache
        def prompt(): return open("prompts/system.j2").read()
        def target(n, side): return prompt()
    """,
    "a template that Jinja keeps": """
        env = jinja2.Environment(loader=jinja2.FileSystemLoader("prompts"))
        def target(n, side): return env.get_template("system.j2").render(n=n)
    """,
    "a template's block": """
        TEMPLATE = jinja2.Template("{% block body %}OLD{% endblock %}")
        def target(n, side): return TEMPLATE.render()
    """,
    "a template's global": """
        env = jinja2.Environment()
        env.globals["word"] = "OLD"
        def target(n, side): return env.from_string("{{ word }}").render()
    """,
    "the files in a folder": """
        def target(n, side): return [file.name for file in pathlib.Path("notes").glob("*.md")]
    """,
    "an agent that is built lazily unless it is given": """
        class Bot:
            def __init__(self, agent=None): self._agent = agent
            async def __call__(self, n, side):
                if self._agent is None: self._agent = Agent("test")
                return (await self._agent.run("hi")).output
        target = Bot(Agent(TestModel(custom_output_text="OLD")))
    """,
    "an agent that is built lazily": """
        class Bot:
            def __init__(self, agent=None): self._agent = agent
            async def __call__(self, n, side):
                if not self._agent: self._agent = Agent(TestModel(custom_output_text="OLD"))
                return (await self._agent.run("hi")).output
        target = Bot()
    """,
    "a setting with a default": """
        @dataclass
        class Config:
            model: str | None = None
        config = Config("OLD")
        def target(n, side):
            if config.model is None: config.model = "usual"
            return config.model
    """,
    "a setting in a module that is imported late": """
        import my_config
        my_config.MODEL = "OLD"
        def target(n, side):
            from my_config import MODEL
            return MODEL
    """,
    "a name that only ends like a key": """
        MODEL_KEY = "claude-3-5-sonnet-20241022-OLD"
        def target(n, side): return MODEL_KEY
    """,
    "the environment under another name": """
        ENV = os.environ
        ENV["PROMPT_KEY"] = "OLD"
        def target(n, side): return ENV["PROMPT_KEY"]
    """,
    "an overload": """
        @functools.singledispatch
        def show(value): return "other"
        @show.register
        def _(value: int): return "OLD"
        def target(n, side): return show(n)
    """,
    "layered settings": """
        SETTINGS, TONE = ChainMap({"a": "OLD"}), ContextVar("tone", default="warm")
        def target(n, side): return SETTINGS["a"] + TONE.get()
    """,
    "beside threads that read no file, a count and the shared generator": """
        from random import choice, random as draw
        ids = itertools.count()
        def target(n, side):
            with ThreadPoolExecutor() as pool: return choice(list(pool.map(str, ["OLD"]))), draw(), next(ids)
    """,
    "beside a counter in a constructor": """
        class Bot:
            made = 0
            def __init__(self): Bot.made += 1
        def target(n, side): return Bot() and "OLD"
    """,
}
# The syntax does not show that these are only written to, so the bill says that they drift.
COUNTING = {
    "a log that a helper appends to": """
        LOG = []
        def record(log, entry): log.append(entry)
        def target(n, side): return record(LOG, n) or "OLD"
    """,
    "a counter under another name": """
        STATS = defaultdict(lambda: {"calls": 0})
        def target(n, side):
            own = STATS["all"]
            own["calls"] += 1
            return "OLD"
    """,
    "usage that a library adds up": """
        agent, usage = Agent(TestModel(custom_output_text="OLD")), RunUsage()
        async def target(n, side): return (await agent.run("hi", usage=usage)).output
    """,
}
DRIFTING = dict(zip(COUNTING, (["LOG"], ['STATS["all"]'], ["usage"]), strict=True))


@pytest.mark.parametrize("name", FOLLOWED | COUNTING)
def test_it_is_paid_for_once_and_an_edit_reaches_every_output(name, load):
    code = (FOLLOWED | COUNTING)[name]
    _, sweep = load(code)
    assert sweep.run(confirm=False).new_calls == 6
    plan = sweep.plan()
    assert plan.new_calls == load(code)[1].plan().new_calls == 0
    drifting = [gap.partition(" is both read and changed")[0] for gap in plan.untracked]
    assert drifting == DRIFTING.get(name, [])
    outputs = load(code, "NEW")[1].run(confirm=False).df["output"]
    assert ["NEW" in str(output) for output in outputs] == [True] * 6


@pytest.mark.parametrize(
    "code",
    [
        """
        @functools.cache
        def built(): return PROMPT
        """,
        """
        _built = None
        def built():
            global _built
            if _built is None: _built = PROMPT
            return _built
        """,
    ],
    ids=["cache", "lazy"],
)
def test_what_a_cache_kept_from_before_an_edit_is_named_and_never_stored_as_the_new_codes(code, load):
    code = f"{dedent(code)}\nPROMPT = 'OLD'\ndef target(n, side): return built()"
    module, sweep = load(code)
    sweep.run(confirm=False)
    module.PROMPT = "NEW"
    assert "was filled before the last edit" in sweep.plan().untracked[0]
    assert set(sweep.run(confirm=False).df["output"]) == {"OLD"}
    assert set(load(code, "NEW")[1].run(confirm=False).df["output"]) == {"NEW"}


def test_a_lazy_client_is_no_reason_to_doubt_an_edit_to_something_else(load):
    module, sweep = load("""
        PROMPT, client = "OLD", None
        def target(n, side):
            global client
            if client is None: client = Agent("test")
            return PROMPT
    """)
    sweep.run(confirm=False)
    module.PROMPT = "NEW"
    assert (sweep.plan().new_calls, sweep.plan().untracked) == (6, ())


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("def target(n, side): return globals()['prompt_' + side]", "with globals()"),
        ("def target(n, side): return os.path.expandvars('$HOME')", "an environment variable"),
        (
            "@functools.cache\ndef model(): return jinja2.DictLoader({'a': ''}).load(jinja2.Environment(), 'a')\n"
            "model()\ndef target(n, side): return model()",
            "filled outside a run",
        ),
        ("def target(n, side): return (pathlib.Path('notes') / side).exists()", "with exists()"),
        ("from os.path import isfile\ndef target(n, side): return isfile(side)", "with isfile()"),
        ("def target(n, side): return subprocess.check_output(['cat', side])", "through subprocess"),
        ("def target(n, side): return os.system(side)", "through system"),
        ("from sqlite3 import connect\ndef target(n, side): return connect(side)", "through sqlite3"),
        ("def target(n, side):\n import pyarrow.parquet as pq\n return pq.read_table(side)", "through pyarrow"),
        (
            "def read(name): return open(name).read()\n"
            "def target(n, side): return ThreadPoolExecutor().submit(read, side).result()",
            "with ThreadPoolExecutor()",
        ),
        ("rng = random.Random(1)\ndef target(n, side): return rng.random()", "random.Random"),
        ("tones = itertools.cycle('ab')\ndef target(n, side): return next(tones)", "itertools.cycle"),
        ("pool = queue.Queue()\ndef target(n, side): return pool.get()", "queue.Queue"),
    ],
)
def test_what_cannot_be_followed_is_named(code, told, load):
    assert told in load(code)[1].plan().untracked[0]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("def target(n): return os.path.exists('a')", "exists"),
        ("def target(n): return subprocess.run('a')", "subprocess"),
        ("def target(n): return ThreadPoolExecutor().submit(open, 'a')", "ThreadPoolExecutor"),
    ],
)
def test_the_advice_for_an_unseen_read_ends_the_warning(code, name, load):
    target = load(code.replace("(n)", "(n, side=None)"))[0].target
    assert f"name {name} in ignore=" in ev.Sweep(target, cases=numbers(1)).plan().untracked[0]
    assert ev.Sweep(target, cases=numbers(1), ignore=[name]).plan().untracked == ()


def test_a_cached_file_that_some_cases_name_bills_those_cases_in_every_arm(load):
    code = """
        @functools.cache
        def prompt(language): return open(f"{language}.txt").read()
        def target(n, side): return prompt(n["language"])
    """
    cases = [{"language": language, "text": text} for language in ("en", "fr") for text in ("hello", "help")]

    def run():
        return ev.sweep(load(code)[0].target, cases=cases, side=["a", "b"], concurrency=1, confirm=False)

    for language in ("en", "fr"):
        Path(f"{language}.txt").write_text("old")
    assert [run().new_calls, run().new_calls] == [8, 0]
    Path("fr.txt").write_text("new")
    result = run()
    assert (result.new_calls, result.df["output"].tolist()) == (4, ["old", "old", "new", "new"] * 2)


def test_an_evaluator_that_finds_its_helper_by_name_is_billed(load):
    module, _ = load("def target(n, side): return globals()['agent']\ndef judge(ctx): return target(0, 0)")
    assert ev.Sweep(str, cases=numbers(2), evaluators=[module.judge]).plan().new_judge_calls == 2


def test_a_cached_file_that_one_arm_names_bills_that_arm_alone(load):
    _, sweep = load("""
        @functools.cache
        def prompt(side): return open(f"prompt_{side}.txt").read()
        def target(n, side): return prompt(side)
    """)
    for side in "ab":
        Path(f"prompt_{side}.txt").write_text(side)
    sweep.run(confirm=False)
    Path("prompt_a.txt").write_text("edited")
    assert [line.new for line in sweep.plan().arms] == [3, 0]


def test_an_agent_in_a_registry_makes_its_evaluator_billed():
    class Registry:
        def __init__(self):
            self.agents = {}

        def add(self, name, agent):
            self.agents[name] = agent

        def __call__(self, ctx):
            if "judge" not in self.agents:
                raise KeyError("judge")
            return self.agents["judge"].run_sync("hi").output

    judge = Registry()
    judge.add("judge", Agent("test"))
    assert ev.Sweep(str, cases=numbers(2), evaluators=[judge]).plan().new_judge_calls == 2


def test_an_evaluators_own_evaluate_async_is_followed_with_what_it_reads(load):
    code = """
        from pydantic_evals.evaluators import Evaluator
        class Tag(Evaluator):
            def evaluate(self, ctx): return "unused"
            async def evaluate_async(self, ctx): return "OLD" + ctx.expected_output
        def target(n, side): pass
    """

    def tag(word, expected):
        cases, evaluators = [Case(inputs=1, expected_output=expected)], [load(code, word)[0].Tag()]
        return ev.sweep(str, cases=cases, evaluators=evaluators, confirm=False).df["Tag"][0]

    assert [tag("OLD", "a"), tag("NEW", "a"), tag("NEW", "b")] == ["OLDa", "NEWa", "NEWb"]
