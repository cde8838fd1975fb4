"""Copy the quickstart's files, and run its sweep outside a notebook."""

import json
import linecache
import sys
from collections.abc import Iterator
from contextlib import chdir
from importlib.resources import files
from pathlib import Path
from typing import Any

from oryxnb._core.errors import SetupError
from oryxnb._sweep.sweep import Sweep
from oryxnb._ui.numbers import money

ABOUT = (
    "The model here is a stand-in: a small program on this machine that routes model-written support tickets.\n"
    "No language model is involved and nothing is really paid. The bill uses the list prices of real models."
)

_NOTEBOOK = "quickstart.ipynb"
_FIX = "reply.strip()", "reply.strip().lower()"


def _read_packaged(name: str) -> bytes:
    return (files("oryxnb._demo") / name).read_bytes()


def copy_to(folder: Path) -> Path:
    """Put the quickstart in `folder`, keeping any file that is there already. Returns the notebook."""
    try:
        folder.mkdir(exist_ok=True)
        for name in (_NOTEBOOK, "tickets.csv", "examples.txt", "stand_in.py"):
            if not (folder / name).exists():
                (folder / name).write_bytes(_read_packaged(name))
    except OSError as error:
        raise SetupError(f"Could not write the demo to {folder}: {error}. Run it from a folder of yours.") from error
    return folder / _NOTEBOOK


def build(folder: Path, *, fixed: bool = False) -> Sweep:
    """Build the notebook's sweep by running its cells, so that the two cannot drift apart.

    Args:
        folder: Where `copy_to` has put the quickstart.
        fixed: Make the edit that the notebook suggests.
    """
    cells = [
        cell for cell in json.loads(_read_packaged(_NOTEBOOK))["cells"] if "sweep" in cell["metadata"].get("tags", ())
    ]
    source = "\n".join("".join(cell["source"]) for cell in cells)
    source = source.replace(*_FIX) if fixed else source
    name, namespace = f"<quickstart {'fixed' if fixed else 'as shipped'}>", dict[str, Any](__name__="quickstart")
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    sys.path.insert(0, str(folder))
    with chdir(folder):
        exec(compile(source, name, "exec"), namespace)
    sweep: Sweep = namespace["sweep"]
    return sweep


def walkthrough(folder: Path) -> Iterator[str]:
    """Yield what the notebook shows as text, one step at a time."""
    yield ABOUT
    sweep = build(folder)
    sweep.check()
    yield f"1. The bill, priced from one checked call\n\n{sweep.plan()}"
    before = sweep.run(confirm=False)
    yield f"2. The verdict\n\n{before.verdict()}"

    failures = before.failures("examples")
    for failure in failures[failures["output"].str.lower() == failures["expected"]].head(1).itertuples():
        yield (
            f"3. A failure worth reading\n\n  ticket    {failure.input}\n  expected  {failure.expected}\n"
            f"  output    {failure.output}"
        )
    fixed = build(folder, fixed=True)
    after = fixed.run(confirm=False)
    yield (
        f"4. The target is edited to return {_FIX[1]}, and run again\n\n"
        f"{after.requests['replayed'].sum():,} of {len(after.requests):,} requests were answered from the store, "
        f"and the run spent {money(after.spent)}.\n{after.verdict().conclusion}"
    )
    yield f"5. The winner on the held-out tickets\n\n{fixed.run_holdout(confirm=False).verdict().conclusion}"
