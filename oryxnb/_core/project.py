"""Finds the root of the user's project."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_start: ContextVar[Path | None] = ContextVar("oryxnb_start", default=None)


def project_root() -> Path:
    """Return the nearest enclosing folder that contains `.git` or `pyproject.toml`, or else the starting folder."""
    start = (_start.get() or Path.cwd()).resolve()
    for folder in (start, *start.parents):
        # Unlike `Path.exists`, this does not raise for a folder that may not be entered.
        if os.path.exists(folder / ".git") or os.path.exists(folder / "pyproject.toml"):
            return folder
    return start


@contextmanager
def search_root_from(folder: Path) -> Iterator[None]:
    """Search for the project root from `folder` instead of the working directory."""
    token = _start.set(folder)
    try:
        yield
    finally:
        _start.reset(token)
