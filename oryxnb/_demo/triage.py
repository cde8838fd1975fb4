"""The quickstart's files, and its sweep outside a notebook."""

import json
import linecache
import sys
from contextlib import chdir
from importlib.resources import files
from pathlib import Path
from typing import Any

from oryxnb._errors import SetupError
from oryxnb._sweep import Sweep

ABOUT = "Three small programs route model-written support tickets. No language model is involved."

_NOTEBOOK = "quickstart.ipynb"


def _shipped(name: str) -> bytes:
    return (files("oryxnb._demo") / name).read_bytes()


def copy_to(folder: Path) -> Path:
    """Put the quickstart in `folder`, keeping any file that is there already. Returns the notebook."""
    try:
        folder.mkdir(exist_ok=True)
        for name in (_NOTEBOOK, "tickets.csv", "programs.py"):
            if not (folder / name).exists():
                (folder / name).write_bytes(_shipped(name))
    except OSError as error:
        raise SetupError(f"Could not write the demo to {folder}: {error}. Run it from a folder of yours.") from error
    return folder / _NOTEBOOK


def build(folder: Path | None = None) -> Sweep:
    """The notebook's own sweep, from its own cells, so that the two cannot drift apart."""
    folder = copy_to(folder or Path("oryxnb-demo").resolve()).parent
    cells = [cell for cell in json.loads(_shipped(_NOTEBOOK))["cells"] if "sweep" in cell["metadata"].get("tags", ())]
    source = "\n".join("".join(cell["source"]) for cell in cells)
    name, namespace = "<quickstart>", dict[str, Any](__name__="quickstart")
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    sys.path.insert(0, str(folder))
    with chdir(folder):
        exec(compile(source, name, "exec"), namespace)
    sweep: Sweep = namespace["sweep"]
    return sweep
