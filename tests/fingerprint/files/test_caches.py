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
from tests.support.sweeps import numbers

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
    "a cached method": (
        """
        class Prompts:
            @functools.lru_cache
            def text(self, language): return open(f"{language}.txt").read()
        PROMPTS = Prompts()
        def text(language): return PROMPTS.text(language)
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


EMPTIED = ["functools.cache", "a cached method", "cached_property", "Jinja", "Jinja, built lazily"]


@pytest.mark.parametrize("tried_by_hand", [False, True])
@pytest.mark.parametrize("kind", KEPT)
def test_an_edit_reaches_every_arm_that_used_the_kept_text(kind, tried_by_hand, start):
    module, sweep = start(kind)
    if tried_by_hand:
        module.text("en")
    assert outputs(sweep) == ["old"] * 12
    plan = start(kind)[1].plan()
    assert (plan.new_calls, bool(plan.untracked)) == ((0, False) if kind in EMPTIED else (12, True))
    Path("en.txt").write_text("new")
    assert outputs(start(kind)[1]) == EDITED


def test_an_edit_reaches_every_arm_that_used_a_workers_cache(start):
    def run():
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            return outputs(start("functools.cache", executor=executor)[1])

    assert run() == ["old"] * 12
    Path("en.txt").write_text("new")
    assert run() == EDITED


@pytest.mark.parametrize("kind", [*EMPTIED, "functools.cache, imported late"])
def test_an_edit_behind_a_warm_cache_is_used(kind, start):
    _, sweep = start(kind)
    sweep.run(confirm=False)
    Path("en.txt").write_text("new")
    assert outputs(sweep) == EDITED


@pytest.mark.parametrize("kind", ["a dict", "an attribute"])
def test_old_text_that_cannot_be_emptied_stops_the_run_before_any_call(kind, start):
    _, sweep = start(kind)
    sweep.run(confirm=False)
    Path("en.txt").write_text("new")
    stopped = sweep.run(confirm=False)
    assert (stopped.new_calls, stopped.complete) == (0, False)
    assert "en.txt has changed, but its old text is still in memory" in str(stopped)
    assert outputs(start(kind)[1]) == EDITED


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
    assert run(judge).df["Judge"].tolist() == ["new"] * 6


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
    assert outputs(sweep) == ["new"] * 6


def test_code_whose_cache_keeps_many_files_is_not_fully_read():
    @cache
    def document(n):
        return Path(f"{n}.txt").read_text()

    for n in range(30):
        Path(f"{n}.txt").write_text("old")
    sweep = ev.Sweep(lambda n: document(n), cases=numbers(30), concurrency=1)
    sweep.run(confirm=False)
    assert sweep.plan().untracked == ("the many files that document keeps",)


def test_a_cache_that_no_syntax_shows_is_known_after_a_restart():
    def loaded():
        kept = {}

        def text(_):
            try:
                return kept["text"]
            except KeyError:
                return kept.setdefault("text", Path("prompt.txt").read_text())

        return ev.Sweep(text, cases=CASES, concurrency=1)

    Path("prompt.txt").write_text("old")
    loaded().run(confirm=False)
    Path("prompt.txt").write_text("new")
    assert outputs(loaded()) == ["new"] * 6
