"""Digests the files that `watch=` names, which are part of an arm's key."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oryxnb._core.errors import SetupError
from oryxnb._engine.spec.spec import Spec, Target
from oryxnb._fingerprint.file_hashes import digest_files, hash_from, matching_files
from oryxnb._fingerprint.files.digests import LISTING, lists_any
from oryxnb._store import check_records, records


def globs(spec: Spec, target: Target) -> list[str]:
    """Return the `watch=` patterns, with their placeholders filled from an arm's arguments."""
    patterns = []
    for pattern in () if callable(spec.watch) or target.outputs is not None else spec.watch:
        try:
            patterns.append(pattern.format_map(target.arm.params | target.arm.cells))
        except (KeyError, IndexError, ValueError) as error:
            raise SetupError(
                f"watch={pattern!r} has a placeholder that arm {target.arm.name!r} cannot fill ({error}). "
                f"It has: {', '.join(target.arm.params) or 'no arguments'}."
            ) from None
    return patterns


def _files(spec: Spec, glob: str) -> Iterator[Path]:
    return ((base / name).resolve() for base in (Path.cwd(), spec.root) for name in matching_files(glob, base))


def watched_files(spec: Spec) -> set[Path]:
    """The files that `watch=` names, for any arm."""
    return {
        file
        for glob in {glob for target in spec.targets for glob in globs(spec, target)}
        for file in _files(spec, glob)
    }


def covers(watched: set[Path], root: Path, key: str) -> bool:
    """Whether a file or directory listing that a call used is among the watched files."""
    if key.startswith(LISTING):
        return lists_any(key, map(Path.as_posix, watched))
    return bool(watched) and (root / key).resolve() in watched


def digest(spec: Spec, glob: str) -> str:
    """Return the digest of the matching files, or their earlier digest if the calls themselves changed them."""
    now = hash_from(spec.root, glob)
    with records.reading(spec.store) as reader:
        return next((str(fact["was"]) for fact in check_records.read_facts(reader, f"watched.{now}")), now)


def text_digest(spec: Spec, glob: str) -> str:
    """Digest only the text files, since a database rewrites its binary files even when it is only read."""

    def is_text(path: Path) -> bool:
        with suppress(FileNotFoundError), path.open("rb") as file:  # A database's journal file may vanish at any time.
            return bool(start := file.read(8192)) and b"\0" not in start
        return False

    return digest_files([str(file) for file in _files(spec, glob) if is_text(file)], spec.root, spec.root)


def digest_alias(spec: Spec, glob: str, previous: str) -> tuple[str, bytes]:
    """Return the record that makes `digest` give `previous` for the files as they are now."""
    now = hash_from(spec.root, glob)
    return check_records.pack_fact(spec.name, f"watched.{now}", now=now, was=previous)
