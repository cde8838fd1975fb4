"""Digests the files that match some globs, for `hash_files`."""

import glob
import os
from hashlib import file_digest
from pathlib import Path

from oryxnb._core.digest import mix
from oryxnb._core.errors import SetupError
from oryxnb._core.project import project_root


def matching_files(pattern: str | os.PathLike[str], base: Path) -> list[str]:
    """Return the files that a glob matches from `base`, including those inside matching folders."""
    text = os.path.expanduser(pattern)
    matches = [text] if (base / text).exists() else glob.glob(text, root_dir=base, recursive=True)
    inside = [Path(name) / p.relative_to(base / name) for name in matches for p in (base / name).rglob("*")]
    paths = {path for path in [*map(Path, matches), *inside] if (base / path).is_file()}
    return sorted(
        path.as_posix() for path in paths if {"__pycache__", ".ipynb_checkpoints", ".git"}.isdisjoint(path.parts)
    )


def digest_files(names: list[str], base: Path, root: Path) -> str:
    """Return a digest of the files' bytes and their paths from `root`."""
    digests = []
    for name in names:
        path = Path(os.path.abspath(base / name))
        with path.open("rb") as file:
            relative = path.relative_to(root) if path.is_relative_to(root) else path
            digests.append((relative.as_posix(), file_digest(file, "sha256").hexdigest()))
    return mix(sorted(set(digests)))


def hash_from(root: Path, *globs: str | os.PathLike[str]) -> str:
    """Compute `hash_files` for a project root that is already known."""
    names = []
    for pattern in globs:
        matches = [str(base / name) for base in (Path.cwd(), root) for name in matching_files(pattern, base)]
        if not matches:
            raise SetupError(
                f"{os.fspath(pattern)!r} matches no file in {Path.cwd()} or the project root. Check the path."
            )
        names += matches
    return digest_files(names, root, root)


def hash_files(*globs: str | os.PathLike[str]) -> str:
    """A digest of the names and bytes of some files, for `version=` or `code_version()`.

    A glob is matched from the working directory and from the project root. One that matches nothing is an error.

    Args:
        globs: Files, folders or patterns. `**` matches folders at any depth.

    Example:
        >>> version = hash_files("data/*.db", "prompts")  # doctest: +SKIP
    """
    if not globs:
        raise SetupError('hash_files needs at least one glob, such as "prompts/*.md".')
    return hash_from(project_root(), *globs)
