"""Reads files as they were at a git ref from the object database, without touching the working tree."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from oryxnb._core.errors import BaselineError
from oryxnb._core.project import project_root

PathLike = str | os.PathLike[str]
_MANIFEST = ".oryxnb-files"


def relative_paths(paths: PathLike | Iterable[PathLike] | None) -> list[str]:
    """Return one path or several as a list of POSIX paths, each of which must be relative and free of ".."."""
    path_list = [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())
    for path in map(Path, path_list):
        if path.anchor or ".." in path.parts:
            raise BaselineError(f"{os.fspath(path)!r} must be a relative path with no '..' in it.")
    return [Path(path).as_posix() for path in path_list]


def _git(repo: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    try:
        process = subprocess.run(["git", "-C", str(repo), *arguments], input=stdin, capture_output=True, check=False)
    except OSError as error:
        raise BaselineError(f"Could not run git: {error}. Install it, or use working files.") from error
    if process.returncode:
        raise BaselineError(f"git {arguments[0]} failed in {repo}: {process.stderr.decode(errors='replace').strip()}")
    return process.stdout


def git_sha(ref: str, repo: PathLike | None = None) -> str:
    """Return the commit that a branch, tag or other ref names now.

    Args:
        ref: A branch, a tag, a commit, or anything else that `git rev-parse` takes.
        repo: By default the project root.

    Example:
        >>> version = git_sha("main")  # doctest: +SKIP
    """
    if not isinstance(ref, str) or not ref or ref.startswith("-") or not ref.isprintable():
        raise BaselineError(f"{ref!r} is not a git ref. Give a branch, a tag or a commit.")
    try:
        output = _git(Path(repo or project_root()), "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except BaselineError as error:
        raise BaselineError(f"{ref!r} names no commit; in a shallow clone, fetch it first. ({error})") from None
    return output.decode().strip()


def _matches(pattern: str, name: str) -> bool:
    """Return whether a path, folder or glob matches a file. `*` stays within a folder, and `**` does not."""

    def match(globs: tuple[str, ...], parts: tuple[str, ...]) -> bool:
        if globs[:1] == ("**",):
            return any(match(globs[1:], parts[skip:]) for skip in range(len(parts) + 1))
        if not globs or not parts:
            return not globs
        return (parts[0] == globs[0] or fnmatchcase(parts[0], globs[0])) and match(globs[1:], parts[1:])

    return match(PurePosixPath(pattern).parts, PurePosixPath(name).parts)


def files_at(commit: str, patterns: list[str], absent: list[str], repo: Path) -> dict[str, bytes]:
    """Return the bytes of each file that the patterns match, by its path from `repo`."""
    entries = {}
    for line in filter(None, _git(repo, "ls-tree", "-r", "-z", commit).split(b"\0")):
        metadata, _, path = line.partition(b"\t")
        entries[os.fsdecode(path)] = metadata.split()
    selected = []
    for pattern in dict.fromkeys([*patterns, *absent]):
        names = [name for name in entries if _matches(pattern, name)]
        if names and pattern in absent:
            raise BaselineError(
                f"{pattern!r} exists at {commit[:10]}, but expect_absent lists it. Is this the right ref?"
            )
        if not names and pattern not in absent:
            raise BaselineError(
                f"{pattern!r} does not exist at {commit[:10]}. If it is newer, list it in expect_absent."
            )
        selected += names
    # Regular files have the modes 100644 and 100755.
    if irregular := next((name for name in selected if not entries[name][0].startswith(b"100")), None):
        raise BaselineError(
            f"{irregular!r} is a link or a submodule at {commit[:10]}. Name the file that it points to."
        )
    stream = _git(repo, "cat-file", "--batch", stdin=b"".join(entries[name][2] + b"\n" for name in selected))
    files = {}
    start = 0
    for name in selected:
        body_start = stream.index(b"\n", start) + 1
        size = int(stream[start:body_start].split()[2])
        files[name] = stream[body_start : body_start + size]
        start = body_start + size + 1
    return files


def write_files(files: Mapping[str, bytes], dest: PathLike | None) -> Path:
    """Write files under `dest`, or a new temporary folder, and remove those that only an earlier call wrote."""
    folder = Path(tempfile.mkdtemp(prefix="oryxnb-") if dest is None else dest).resolve()
    manifest = folder / _MANIFEST
    previous = manifest.read_text("utf-8").split("\0") if manifest.is_file() else []
    if dest is not None and not previous and (clash := next((n for n in files if (folder / n).exists()), None)):
        if any((folder / name).is_file() and (folder / name).read_bytes() != data for name, data in files.items()):
            raise BaselineError(f"{folder} already holds {clash}, which would be overwritten. Choose an empty dest.")
        previous = []
    for name in (*files, *previous, _MANIFEST):
        if not (folder / name).resolve().is_relative_to(folder):
            raise BaselineError(f"{name!r} would lie outside {folder}. Choose an empty dest.")
    for name in set(previous) - files.keys() - {""}:
        (folder / name).unlink(missing_ok=True)
    managed = [name for name in files if name in previous or not (folder / name).exists()]
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    if dest is not None and managed:
        manifest.write_text("\0".join(managed), "utf-8")
    return folder


def git_tree(
    ref: str,
    paths: PathLike | Iterable[PathLike],
    dest: PathLike | None = None,
    expect_absent: PathLike | Iterable[PathLike] | None = None,
    repo: PathLike | None = None,
) -> Path:
    """Write files as they were at `ref`, byte for byte, and return their folder.

    Args:
        ref: A branch, tag or commit.
        paths: Files, folders or globs, from `repo`. They may since have been deleted.
        dest: Where to write; by default a new temporary folder.
        expect_absent: Paths that must not exist at `ref`. Any other missing path is an error.
        repo: By default the project root.

    Example:
        >>> prompt = (git_tree("main", "prompts") / "prompts/system.md").read_text()  # doctest: +SKIP
    """
    root = Path(repo or project_root())
    return write_files(files_at(git_sha(ref, root), relative_paths(paths), relative_paths(expect_absent), root), dest)
