"""Opens a copy of the released project, and reads its figures."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

from tests.compatibility.recordings import RELEASED

SWEEPS = [
    "cached_file",
    "checked",
    "equal_inputs",
    "equal_outputs",
    "failing",
    "improving",
    "judged",
    "listing",
    "prompt_arms",
    "read_file",
    "reported",
    "task",
    "tools",
    "variants",
    "versioned",
    "with_agent",
]


def commit_prompt():
    """Make a repository here whose one commit has the same id on every machine, and return that id."""
    who = {"NAME": "Example", "EMAIL": "example@example.invalid", "DATE": "2026-01-01T00:00:00Z"}
    env = {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in who.items()}
    env |= {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def git(*words):
        return subprocess.run(["git", *words], env=env, check=True, capture_output=True, text=True).stdout.strip()

    prompt = Path("prompts/system.md")
    prompt.parent.mkdir(exist_ok=True)
    prompt.write_text("Answer briefly.")
    git("init", "--initial-branch=main", "--object-format=sha1")
    git("add", "prompts")
    git("commit", "--message", "Add the prompt")
    prompt.write_text("Answer kindly.")
    return git("rev-parse", "main")


@contextmanager
def opened(folder):
    """Work in a copy of the project, and give its module of sweeps."""
    shutil.copytree(RELEASED / "project", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    with chdir(folder):
        if Path("store").exists():
            Path("store").rename(".oryxnb")  # Git ignores the usual name.
        commit_prompt()
        sys.path.insert(0, str(folder))
        try:
            yield importlib.import_module("released_evals")
        finally:
            sys.path.remove(str(folder))
            sys.modules.pop("released_evals", None)


def columns(df):
    return json.loads(json.dumps(df.astype(object).where(df.notna(), None).to_dict("list"), default=_listed))


def _listed(value):
    return value.tolist() if hasattr(value, "tolist") else str(value)


def figures(result):
    return {
        "arms": result.arms,
        "baseline": result.baseline,
        "complete": result.complete,
        "df": columns(result.df),
        "summary": columns(result.summary()),
        "deltas": columns(result.deltas()),
    }
