"""Finds the sweep or task in a Python file."""

import ast
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from oryxnb._core.errors import OryxError, SetupError, did_you_mean
from oryxnb._core.project import starting_from
from oryxnb._engine.capture.failures import describe
from oryxnb._sweep import task_eval
from oryxnb._sweep.sweep import Sweep


def file_of(target: Any) -> Path | None:
    """The eval's file: where a task is defined, else the script that is running."""
    for name in (target.__module__ if task_eval.is_task(target) else "", "__main__"):
        if (file := getattr(sys.modules.get(name), "__file__", None)) and "-packages" not in file:
            return Path(file).resolve()
    return None


def _import(file: Path) -> ModuleType:
    if not file.is_file():
        raise SetupError(f"There is no file {file}.")
    module = ModuleType(file.stem if file.stem not in sys.modules else f"{file.stem}_eval")
    module.__file__, sys.modules[module.__name__] = str(file), module
    sys.path.insert(0, str(file.parent))
    try:
        # From source: a cached .pyc can miss an edit made within the second.
        with starting_from(file.parent), redirect_stdout(sys.stderr):
            exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    except Exception as error:
        if not isinstance(error, SyntaxError):
            warn_of_relative_paths(file)
        if isinstance(error, OryxError):
            raise
        failure = describe(error)
        raise SetupError(f"{file.name} could not be run.\n{failure.frames}{failure.message}") from None
    return module


def load(place: str) -> tuple[Any, Path]:
    """The object that `FILE[:NAME]` names, and the file."""
    path, _, name = place.rpartition(":") if ".py:" in place else (place, "", "")
    module = _import(file := Path(path).resolve())
    found = {key: value for key, value in vars(module).items() if isinstance(value, Sweep) or task_eval.is_task(value)}
    if name:
        if name not in found:
            raise SetupError(f"{file.name} has no Sweep or TaskEval called {name!r}.{did_you_mean(name, found)}")
        return found[name], file
    sweeps = {key: value for key, value in found.items() if isinstance(value, Sweep)}
    tasks = {
        k: v for k, v in found.items() if v.__module__ == module.__name__ and v.case is not task_eval.TaskEval.case
    }
    candidates = {id(value): key for key, value in (sweeps or tasks).items()}
    if not candidates:
        raise SetupError(f"{file.name} has no Sweep or TaskEval. Assign one to a name: sweep = ev.Sweep(...).")
    if len(candidates) > 1:
        names = list(candidates.values())
        raise SetupError(f"{file.name} has several evals ({', '.join(names)}). Name one: {path}:{names[0]}")
    return found[candidates.popitem()[1]], file


def warn_of_relative_paths(file: Path) -> None:
    """Warn if the file names something beside it, while it is being run from another folder."""
    if file.parent == Path.cwd().resolve():
        return
    beside = {entry.name for entry in file.parent.iterdir()}
    tree = ast.parse(file.read_bytes())
    # `HERE / "cases.csv"` does not depend on the working directory.
    joined = {id(node.right) for node in ast.walk(tree) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)}
    for node in ast.walk(tree):
        text = node.value if isinstance(node, ast.Constant) and id(node) not in joined else None
        if (
            isinstance(text, str)
            and not {".", "/"}.isdisjoint(text)
            and text.removeprefix("./").split("/")[0] in beside
        ):
            warnings.warn(
                f"{file.name} names {text!r}, but relative paths are read from {Path.cwd()}, not {file.parent}. "
                f"Run it from its own folder, or write Path(__file__).parent / {text!r}.",
                stacklevel=1,
            )
            return
