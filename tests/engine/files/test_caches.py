"""Prompt files that are kept in memory, so that most calls never open them."""

import importlib
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, cached_property
from multiprocessing import get_context
from pathlib import Path
from textwrap import dedent

import pytest

import oryxnb as ev

CACHED = """
    @functools.cache
    def text(language): return open(f"{language}.txt").read()
"""
BY_HAND = """
    TEXTS = {}
    def text(language):
        if language not in TEXTS: TEXTS[language] = open(f"{language}.txt").read()
        return TEXTS[language]
"""
LATE = """
    def text(language):
        import kept_helper
        return kept_helper.text(language)
"""
AT_IMPORT = """
    TEXTS = {language: open(f"{language}.txt").read() for language in ("en", "fr")}
    def text(language): return TEXTS[language]
"""
KEPT = {
    "functools.cache": (CACHED, ""),
    "a dict": (BY_HAND, ""),
    "cached_property": (
        """
        class Prompt:
            def __init__(self, language): self.language = language
            @functools.cached_property
            def text(self): return open(f"{self.language}.txt").read()
        PROMPTS = {language: Prompt(language) for language in ("en", "fr")}
        def text(language): return PROMPTS[language].text
        """,
        "",
    ),
    "an attribute": (
        """
        class Prompt:
            def __init__(self, language): self.language, self._text = language, None
            def text(self):
                if self._text is None: self._text = open(f"{self.language}.txt").read()
                return self._text
        PROMPTS = {language: Prompt(language) for language in ("en", "fr")}
        def text(language): return PROMPTS[language].text()
        """,
        "",
    ),
    "Jinja": (
        """
        import jinja2
        env = jinja2.Environment(loader=jinja2.FileSystemLoader("."))
        def text(language): return env.get_template(f"{language}.txt").render()
        """,
        "",
    ),
    "Jinja, built lazily": (
        """
        import jinja2
        @functools.cache
        def env(): return jinja2.Environment(loader=jinja2.FileSystemLoader("."))
        def text(language): return env().get_template(f"{language}.txt").render()
        """,
        "",
    ),
    "functools.cache, imported late": (LATE, CACHED),
    "a dict, imported late": (LATE, BY_HAND),
    "a module, imported late": (LATE, AT_IMPORT),
}
CASES = [{"language": language, "n": n} for language in ("en", "fr") for n in range(3)]
EDITED = (["new"] * 3 + ["old"] * 3) * 2


@pytest.fixture
def start(project, monkeypatch):
    """Each use is like a new kernel."""
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for language in ("en", "fr"):
        Path(f"{language}.txt").write_text("old")

    def forget():
        for name in ("kept", "kept_helper"):
            sys.modules.pop(name, None)

    def started(kind, **options):
        forget()
        code, helper = (f"import functools\n{dedent(each)}" for each in KEPT[kind])
        Path("kept.py").write_text(f"{code}\ndef target(inputs, side): return text(inputs['language'])")
        Path("kept_helper.py").write_text(helper)
        importlib.invalidate_caches()
        module = importlib.import_module("kept")
        return module, ev.Sweep(module.target, cases=CASES, side=["a", "b"], concurrency=1, **options)

    yield started
    forget()


def outputs(sweep):
    return sweep.run(confirm=False).df["output"].tolist()


@pytest.mark.parametrize("kind", KEPT)
def test_an_edit_reaches_every_arm_that_used_the_kept_text(kind, start):
    assert outputs(start(kind)[1]) == ["old"] * 12
    plan = start(kind)[1].plan()
    assert (plan.new_calls, plan.untracked) == (0, ())
    Path("en.txt").write_text("new")
    _, sweep = start(kind)
    assert [line.new for line in sweep.plan().arms] == [3, 3]
    assert outputs(sweep) == EDITED
    assert start(kind)[1].plan().new_calls == 0


def test_an_edit_reaches_every_arm_that_used_a_workers_cache(start):
    def run():
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            return outputs(start("functools.cache", executor=executor)[1])

    assert run() == ["old"] * 12
    Path("en.txt").write_text("new")
    assert run() == EDITED


@pytest.mark.parametrize("shown_first", [False, True])
@pytest.mark.parametrize("kind", ["functools.cache", "functools.cache, imported late", "Jinja", "Jinja, built lazily"])
def test_trying_the_target_by_hand_hides_no_file(kind, shown_first, start):
    module, sweep = start(kind)
    if shown_first:
        sweep.plan()
    module.text("en")
    assert (outputs(sweep), sweep.plan().untracked) == (["old"] * 12, ())
    Path("en.txt").write_text("new")
    assert outputs(start(kind)[1]) == EDITED


def test_an_edit_behind_a_warm_cache_bills_its_calls_once(start):
    module, sweep = start("functools.cache")
    sweep.run(confirm=False)
    Path("en.txt").write_text("new")
    result = sweep.run(confirm=False)
    assert (result.new_calls, result.df["output"].tolist(), sweep.plan().new_calls) == (6, EDITED, 0)
    hits = module.text.cache_info().hits
    sweep.run(confirm=False, reset=True)
    assert module.text.cache_info().hits > hits + 10, "a cache that is current is not emptied"


def test_a_cache_that_reads_no_file_is_left_alone():
    @cache
    def model():
        return object()

    loaded = model()
    assert ev.sweep(lambda _: model() is not None, cases=CASES, confirm=False).complete
    assert model() is loaded


@pytest.mark.parametrize("shown_first", [False, True])
@pytest.mark.parametrize("kind", ["a dict", "cached_property", "a dict, imported late", "a module, imported late"])
def test_calls_made_on_unseen_text_are_named_until_they_are_made_again(kind, shown_first, start):
    module, sweep = start(kind)
    if shown_first:
        assert sweep.plan().untracked == ()
    module.text("en")
    assert "outside a run" in sweep.plan().untracked[0]
    sweep.run(confirm=False)
    _, sweep = start(kind)
    assert (sweep.plan().new_calls, len(sweep.plan().untracked)) == (0, 1)
    assert "12 stored outputs or scores were made while" in str(sweep.run())
    assert "Not tracked" not in str(sweep.run(confirm=False, reset=True))


def test_old_text_that_cannot_be_emptied_stops_the_run_and_is_named_on_the_next_bill(start):
    module, sweep = start("a dict")
    sweep.run(confirm=False)
    Path("en.txt").write_text("new")
    assert "still in memory" in str(sweep.run(confirm=False))
    assert "still in memory" in str(sweep.plan())
    assert sweep.plan().new_calls == 6
    assert "still in memory" in sweep.check().error
    module.TEXTS.clear()
    assert outputs(sweep) == EDITED
    assert "still in memory" not in str(sweep.plan())


@pytest.mark.parametrize("billed", [False, True])
def test_an_evaluator_never_scores_with_an_old_rubric(billed):
    class Judge:
        @cached_property
        def rubric(self):
            return Path("rubric.txt").read_text()

        def __call__(self, ctx):
            return self.rubric

    def run(judge):
        judge.billed = billed
        return ev.sweep(str, cases=CASES, evaluators=[judge], confirm=False)

    Path("rubric.txt").write_text("old")
    run(judge := Judge())
    Path("rubric.txt").write_text("new")
    stopped = run(judge)
    assert "still in memory" in str(stopped)
    assert "Judge" not in stopped.df
    assert run(Judge()).df["Judge"].tolist() == ["new"] * 6


def test_a_file_that_preflight_leaves_in_memory_counts_for_the_calls():
    class Task(ev.TaskEval):
        dataset = CASES

        @cached_property
        def prompt(self):
            return Path("prompt.txt").read_text()

        def preflight(self):
            assert self.prompt

        def case(self, inputs):
            return self.prompt

    Path("prompt.txt").write_text("old")
    (sweep := ev.Sweep(Task)).check()
    assert (outputs(sweep), sweep.plan().untracked) == (["old"] * 6, ())
    Path("prompt.txt").write_text("new")
    assert "still in memory" in str(sweep.run(confirm=False))
    assert outputs(ev.Sweep(Task)) == ["new"] * 6


def test_a_rubric_from_the_prompts_loader_bills_its_evaluator_alone():
    @cache
    def load(name):
        return Path(f"{name}.txt").read_text()

    def tone(ctx):
        return load("tone")

    def facts(ctx):
        return load("facts")

    for name in ("prompt", "tone", "facts"):
        Path(f"{name}.txt").write_text("old")
    sweep = ev.Sweep(lambda _: load("prompt"), cases=CASES, evaluators=[tone, facts], concurrency=1)
    sweep.run(confirm=False)
    Path("tone.txt").write_text("new")
    assert sweep.plan().reasons == ("tone: tone.txt changed",)
    assert sweep.run(confirm=False).df["tone"].tolist() == ["new"] * 6


def test_a_cache_keyed_by_the_arm_does_not_drift():
    built = {}

    def target(inputs, side):
        if side not in built:
            built[side] = side.upper()
        return built[side]

    sweep = ev.Sweep(target, cases=CASES, side=["a", "b"])
    assert (outputs(sweep), sweep.plan().untracked) == (["A"] * 6 + ["B"] * 6, ())
    del built["b"]
    assert sweep.plan().new_calls == 0


@pytest.mark.parametrize("role", ["target", "evaluator"])
def test_a_cache_that_no_syntax_shows_never_gives_its_old_text(role):
    kept = {}

    def text(_):
        try:
            return kept["text"]
        except KeyError:
            return kept.setdefault("text", Path("prompt.txt").read_text())

    Path("prompt.txt").write_text("old")
    target, evaluators, column = (text, [], "output") if role == "target" else (str, [text], "text")
    sweep = ev.Sweep(target, cases=CASES, evaluators=evaluators, ignore=["kept"], concurrency=1)
    sweep.run(confirm=False)
    Path("prompt.txt").write_text("new")
    stopped = sweep.run(confirm=False)
    assert "still in memory" in str(stopped)
    assert "old" not in list(stopped.df.get(column, []))
    kept.clear()
    assert sweep.run(confirm=False).df[column].tolist() == ["new"] * 6
    assert (sweep.plan().new_calls, sweep.plan().new_scores) == (0, 0)
