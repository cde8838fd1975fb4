"""Ordinary ways to write a target. Each is run, loaded afresh, and then loaded with OLD changed to NEW."""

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
# These change what they read, for all that the syntax shows, so the code is not fully read.
COUNTING = {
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
DRIFTING = dict(
    zip(
        COUNTING,
        (["self._agent"], ["self._agent"], ["config.model"], ["LOG"], ['STATS["all"]'], ["usage"]),
        strict=True,
    )
)


@pytest.mark.parametrize("name", FOLLOWED | COUNTING)
def test_it_is_paid_for_once_and_an_edit_reaches_every_output(name, load):
    code = (FOLLOWED | COUNTING)[name]
    _, sweep = load(code)
    assert sweep.run(confirm=False).new_calls == 6
    plan = sweep.plan()
    assert plan.new_calls == load(code)[1].plan().new_calls == (6 if name in DRIFTING else 0)
    assert [gap.partition(" (")[0] for gap in plan.untracked] == DRIFTING.get(name, [])
    assert len(sweep.result.df) == 6
    outputs = load(code, "NEW")[1].run(confirm=False).df["output"]
    assert ["NEW" in str(output) for output in outputs] == [True] * 6


def test_a_cache_never_hands_back_what_it_kept_from_before_an_edit(load):
    module, sweep = load(
        "PROMPT = 'OLD'\n@functools.cache\ndef built(): return PROMPT\ndef target(n, side): return built()"
    )
    sweep.run(confirm=False)
    module.PROMPT = "NEW"
    assert set(sweep.run(confirm=False).df["output"]) == {"NEW"}


def test_what_a_lazy_global_kept_from_before_an_edit_is_never_taken_as_current(load):
    code = """
        PROMPT, _built = "OLD", None
        def target(n, side):
            global _built
            if _built is None: _built = PROMPT
            return _built
    """
    module, sweep = load(code)
    sweep.run(confirm=False)
    module.PROMPT = "NEW"
    assert sweep.plan().untracked == ("_built (a cache that cannot be emptied)",)
    sweep.run(confirm=False)
    assert set(load(code, "NEW")[1].run(confirm=False).df["output"]) == {"NEW"}


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("def target(n, side): return globals()['prompt_' + side]", "globals"),
        ("def target(n, side): return os.path.expandvars('$HOME')", "environ"),
        ("def target(n, side): return dict(os.environ)", "environ"),
        ("def target(n, side): return (pathlib.Path('notes') / side).exists()", "exists"),
        ("from os.path import isfile\ndef target(n, side): return isfile(side)", "isfile"),
        ("def target(n, side): return subprocess.check_output(['cat', side])", "subprocess"),
        ("def target(n, side): return os.system(side)", "os.system"),
        ("from sqlite3 import connect\ndef target(n, side): return connect(side)", "sqlite3"),
        ("def target(n, side):\n import pyarrow.parquet as pq\n return pq.read_table(side)", "pyarrow"),
        ("import pandas as pd\ndef target(n, side): return pd.read_sql(side, 'sqlite:///a.db')", "pandas.read_sql"),
        ("import io\nnotes = io.StringIO('a')\ndef target(n, side): return notes.getvalue()", "notes"),
        ("import threading\nlocal = threading.local()\ndef target(n, side): return local.prompt", "local"),
        ("tones = itertools.cycle('ab')\ndef target(n, side): return next(tones)", "tones"),
        ("pool = queue.Queue()\ndef target(n, side): return pool.get()", "queue"),
    ],
)
def test_what_is_not_read_is_named_and_vouching_for_it_changes_no_key(code, name, load):
    module, sweep = load(code)
    assert f"ignore={[name]!r}" in str(sweep.plan())
    vouched = ev.Sweep(module.target, cases=numbers(3), side=["a", "b"], ignore=[name])
    assert vouched.plan().untracked == ()
    assert vouched.result.facts.fingerprints == sweep.result.facts.fingerprints


@pytest.mark.parametrize(
    "code",
    [
        "rng = random.Random(1)\ndef target(n, side): return rng.random()",
        "import time, uuid\ndef target(n, side): return time.time(), uuid.uuid4(), os.getpid()",
        "import logging\nlog, LINES = logging.getLogger('app'), []\ndef target(n, side): log.info(n); LINES.append(n)",
        "import threading\nlock = threading.Lock()\ndef target(n, side):\n with lock: return n",
    ],
)
def test_randomness_clocks_and_logs_leave_code_fully_read(code, load):
    assert load(code)[1].plan().untracked == ()


def test_an_evaluator_that_finds_its_helper_by_name_is_billed(load):
    module, _ = load("def target(n, side): return globals()['agent']\ndef judge(ctx): return target(0, 0)")
    assert ev.Sweep(str, cases=numbers(2), evaluators=[module.judge]).plan().new_judge_calls == 2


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
