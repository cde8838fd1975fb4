"""Axis values for prompts: files in the working tree or at a git ref, and replacements of text."""

import atexit
import shutil
import threading
from collections.abc import Iterable
from contextvars import Context
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from oryxnb._arms.git import PathLike, files_at, git_sha, relative_paths, write_files
from oryxnb._core.digest import mix
from oryxnb._core.errors import BaselineError, VariantError
from oryxnb._core.project import project_root
from oryxnb._fingerprint.file_hashes import matching_files

_write_lock = threading.Lock()


class PromptArm:
    """Prompt files as an axis value: as they are now, or as they were at a git ref.

    The target reads them from `dir()`, which has the same layout either way. Working files are keyed on
    their content, and a ref on its commit.

    Args:
        ref: A branch, tag or commit; None for the working files.
        paths: Files or folders, from `root`.
        globs: Patterns, from `root`.
        root: By default the project root.
        subdir: The folder, from `root`, that `dir()` returns.
        expect_absent: Paths that must not exist at `ref`, because they are newer.
        dest: Where a ref's files are written; by default a temporary folder.

    Example:
        >>> released = PromptArm("main", paths=["prompts"], subdir="prompts")  # doctest: +SKIP
        >>> prompt = (released.dir() / "system.md").read_text()  # doctest: +SKIP
    """

    def __init__(
        self,
        ref: str | None = None,
        paths: PathLike | Iterable[PathLike] = (),
        globs: PathLike | Iterable[PathLike] = (),
        root: PathLike | None = None,
        subdir: PathLike = "",
        expect_absent: PathLike | Iterable[PathLike] = (),
        dest: PathLike | None = None,
    ) -> None:
        self.ref, self.root, self._dest = ref, Path(root or project_root()).resolve(), dest
        self._patterns = relative_paths(paths) + relative_paths(globs)
        self._absent, self._subdir = relative_paths(expect_absent), relative_paths(subdir)[0]
        if not self._patterns:
            raise BaselineError("A PromptArm needs paths= or globs=. With no files, an edit could not change its key.")
        self._commit: str | None = None
        self._folders: dict[str, Path] = {}
        self.code_version()

    def code_version(self) -> str:
        """Return the commit that the ref names now, or a digest of the working files.

        Example:
            >>> PromptArm("main", paths=["prompts"]).code_version() == git_sha("main")  # doctest: +SKIP
            True
        """
        if self.ref is not None:
            self._commit = git_sha(self.ref, self.root)
            self._folder(self._commit)
            return self._commit
        digests: dict[str, str] = {}
        for pattern in self._patterns:
            if not (names := matching_files(pattern, self.root)) and pattern not in self._absent:
                raise BaselineError(f"{pattern!r} matches no file in {self.root}. Check the path, or root=.")
            digests |= {name: sha256((self.root / name).read_bytes()).hexdigest() for name in names}
        return mix(sorted(digests.items()))

    def dir(self) -> Path:
        """Return the folder to read the prompts from.

        Example:
            >>> def answer(question, prompts):
            ...     return (prompts.dir() / "prompts/system.md").read_text() + question
        """
        if self._commit is None:
            return self.root / self._subdir
        # An empty context keeps these file writes from being attributed to the target.
        return Context().run(self._folder, self._commit) / self._subdir

    def _folder(self, commit: str) -> Path:
        with _write_lock:
            if commit not in self._folders or not self._folders[commit].exists():
                folder = write_files(files_at(commit, self._patterns, self._absent, self.root), self._dest)
                if self._dest is None:
                    atexit.register(shutil.rmtree, folder, ignore_errors=True)
                self._folders = {commit: folder}
            return self._folders[commit]

    def __str__(self) -> str:
        return self.ref or "working files"

    def __repr__(self) -> str:
        return f"PromptArm({self.ref!r}, paths={self._patterns!r})"

    def _oryx_identity(self) -> tuple[object, ...]:
        return "PromptArm", self.code_version(), sorted(self._patterns), self._subdir


@dataclass(frozen=True)
class Variant:
    """One edit to a prompt, as an axis value. It fails loudly once the text that it replaces is gone.

    Args:
        old: The text to replace, wherever it occurs.
        new: What to put there.

    Example:
        >>> Variant("briefly", "in detail")("Answer briefly.")
        'Answer in detail.'
    """

    old: str
    new: str

    def __post_init__(self) -> None:
        if not (isinstance(self.old, str) and self.old and isinstance(self.new, str)):
            raise VariantError("A Variant takes the text to replace, which cannot be empty, and its replacement.")

    def apply(self, text: str) -> str:
        """Return `text` with every `old` replaced by `new`.

        Args:
            text: The prompt.

        Raises:
            VariantError: If `old` is not in `text`. The arm would otherwise measure the unedited prompt.

        Example:
            >>> Variant("kind", "curt").apply("Be kind.")
            'Be curt.'
        """
        if self.old not in text:
            raise VariantError(f"The text {self.old!r:.120} is not in the prompt. Update the Variant to match it.")
        return text.replace(self.old, self.new)

    __call__ = apply

    def __str__(self) -> str:
        return f"{self.old} -> {self.new}"

    def _oryx_identity(self) -> tuple[str, ...]:
        return "Variant", self.old, self.new
