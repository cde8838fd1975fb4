"""Finds the sweep or task in a Python file."""

import ast
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from oryxnb._core.errors import OryxError, SetupError, did_you_mean
from oryxnb._core.project import project_root, search_root_from
from oryxnb._engine.capture import patches
from oryxnb._engine.capture.failures import describe_failure
from oryxnb._gateway.ceiling import Ceiling
from oryxnb._sweep import task_eval
from oryxnb._sweep.sweep import Sweep


def file_of(target: Any) -> Path | None:
    """Return the eval's file: the one that defines the task, or else the running script."""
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
    # An eval in `evals/` imports the app beside that folder. It comes last, so an installed package keeps its name.
    with search_root_from(file.parent):
        sys.path += [str(project_root()), str(Path.cwd())]
    try:
        # Compile from source, because a cached .pyc can miss an edit made within the same second.
        with search_root_from(file.parent), redirect_stdout(sys.stderr):
            exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    except SystemExit as error:
        raise SetupError(
            f"{file.name} exited while it was imported ({error.code}). "
            'If it calls ev.cli(), put that under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        if not isinstance(error, SyntaxError):
            warn_about_relative_paths(file)
        if isinstance(error, OryxError):
            raise
        failure = describe_failure(error)
        raise SetupError(f"{file.name} could not be run.\n{failure.frames}{failure.message}") from None
    return module


def split_location(location: str) -> tuple[str, str]:
    """Split `FILE[:NAME]` into the path and the name, which may be empty."""
    path, _, name = location.rpartition(":") if ".py:" in location else (location, "", "")
    return path, name


def load(location: str) -> tuple[Any, Path]:
    """Return the sweep or task that `FILE[:NAME]` names, and the path of the file."""
    path, name = split_location(location)
    module = _import(file := Path(path).resolve())
    evals = {key: value for key, value in vars(module).items() if isinstance(value, Sweep) or task_eval.is_task(value)}
    if name:
        if name not in evals:
            raise SetupError(f"{file.name} has no Sweep or TaskEval called {name!r}.{did_you_mean(name, evals)}")
        return evals[name], file
    sweeps = {key: value for key, value in evals.items() if isinstance(value, Sweep)}
    tasks = {
        key: value
        for key, value in evals.items()
        if value.__module__ == module.__name__ and value.case is not task_eval.TaskEval.case
    }
    candidates = {id(value): key for key, value in (sweeps or tasks).items()}
    if not candidates:
        raise SetupError(f"{file.name} has no Sweep or TaskEval. Assign one to a name: sweep = ev.Sweep(...).")
    if len(candidates) > 1:
        names = list(candidates.values())
        raise SetupError(f"{file.name} has several evals ({', '.join(names)}). Name one: {path}:{names[0]}")
    return evals[candidates.popitem()[1]], file


@contextmanager
def loaded_under(ceiling: Ceiling, location: str) -> Iterator[Sweep]:
    """Load the sweep on its working cases, with whatever its file sends held to an installed ceiling."""

    def require_none_refused() -> None:
        if ceiling.outside.cut_reason:
            raise SetupError(
                "The file sends a model request outside its target, such as while it is imported, and that was held "
                "back. Move it into a function that the target calls, or load its result from disk."
            ) from None

    with patches.installed():
        pass  # The hooks on the HTTP clients stay for the life of the process.
    try:
        subject, file = load(location)
        with search_root_from(file.parent), redirect_stdout(sys.stderr):
            sweep = subject if isinstance(subject, Sweep) else Sweep(subject)
            require_none_refused()  # The file may have caught the refusal, and gone on with half of an index.
            if sweep._session.spec.is_holdout:
                raise SetupError("This sweep's cases are the held-out ones, which this command does not show.")
            yield sweep
    finally:
        require_none_refused()


def warn_about_relative_paths(file: Path) -> None:
    """Warn if the file refers to a sibling by a relative path, but is being run from another folder."""
    if file.parent == Path.cwd().resolve():
        return
    siblings = {entry.name for entry in file.parent.iterdir()}
    tree = ast.parse(file.read_bytes())
    # `HERE / "cases.csv"` does not depend on the working directory.
    joined_to_path = {
        id(node.right) for node in ast.walk(tree) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
    }
    for node in ast.walk(tree):
        text = node.value if isinstance(node, ast.Constant) and id(node) not in joined_to_path else None
        if (
            isinstance(text, str)
            and not {".", "/"}.isdisjoint(text)
            and text.removeprefix("./").split("/")[0] in siblings
        ):
            warnings.warn(
                f"{file.name} names {text!r}, but relative paths are read from {Path.cwd()}, not {file.parent}. "
                f"Run it from its own folder, or write Path(__file__).parent / {text!r}.",
                stacklevel=1,
            )
            return
