import json
import re
import subprocess
import sys

from oryxnb._engine.capture.patches import PATCHES
from tests.support.data import CHECKOUT


def test_the_docs_list_every_patch_with_its_lifetime():
    page = (CHECKOUT / "docs/reference/requests.md").read_text("utf-8")
    section = page.split("## What is patched")[1].split("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| `")]
    documented = [
        (f"{module}:{name}", lifetime)
        for modules, names, _, lifetime in rows
        for module in re.findall("`(.+?)`", modules)
        for name in re.findall("`(.+?)`", names)
    ]
    assert sorted(documented) == sorted((patch.target, patch.lifetime) for patch in PATCHES)


def test_a_patch_comes_with_the_first_run_and_lasts_for_its_lifetime():
    script = """
import json, threading, httpx2
from pydantic_ai import Agent

def places():
    return [httpx2.Client._transport_for_url, threading.Thread.start, Agent._instrument_default]

def note(*_):
    changed.append([now is not was for now, was in zip(places(), originals)])

originals, changed = places(), []
import oryxnb as ev
sweep = ev.Sweep(note, cases=["a"])
note()
sweep.run(confirm=False)
note()
print(json.dumps(changed))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    before, during, after = json.loads(done.stdout.splitlines()[-1])
    assert (before, during, after) == ([False] * 3, [True] * 3, [True, True, False])
