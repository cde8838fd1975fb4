import sys
from pathlib import Path
from textwrap import dedent
from types import ModuleType

import pytest

import oryxnb as ev
from tests.support.sweeps import numbers

IMPORTS = """
import functools, itertools, os, pathlib, queue, random, sqlite3, subprocess
from collections import ChainMap, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
import jinja2
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RunUsage
"""
FILES = {
    "prompts/system.j2": "OLD {{ n }}",
    "notes/OLD.md": "",
    "my_config.py": "MODEL = 'usual'\nSTOP_TOKEN = 'usual'",
}


@pytest.fixture
def load(project, monkeypatch):
    """Loads code as a new module, with OLD changed to a word in it and in its files. Gives that and its sweep."""
    monkeypatch.syspath_prepend(project)
    monkeypatch.setenv("PROMPT_KEY", "")

    def loaded(code, word="OLD"):
        sys.modules.pop("my_config", None)
        for old in Path().glob("notes/*"):
            old.unlink()
        for name, text in FILES.items():
            (file := Path(name.replace("OLD", word))).parent.mkdir(exist_ok=True)
            file.write_text(text.replace("OLD", word))
        monkeypatch.setitem(sys.modules, "pattern", module := ModuleType("pattern"))
        (file := project / f"pattern_{word}.py").write_text(IMPORTS + dedent(code).replace("OLD", word))
        exec(compile(file.read_text(), str(file), "exec"), vars(module))
        return module, ev.Sweep(module.target, cases=numbers(3), side=["a", "b"])

    yield loaded
    sys.modules.pop("my_config", None)
