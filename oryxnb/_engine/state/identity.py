"""The key of an arm or an evaluator: its fingerprint, plus environment variables, `watch=` and `version=`."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from oryxnb._core.errors import SetupError
from oryxnb._core.tracebacks import message_of
from oryxnb._engine.spec.evaluator_slots import EvaluatorSlot
from oryxnb._engine.spec.spec import Spec, Target
from oryxnb._engine.state import watch
from oryxnb._fingerprint import ValueHasher, fingerprint
from oryxnb._store import keys


class Identity:
    """A key, with what is needed to detect that the code no longer matches it.

    Attributes:
        manifest: A digest of each named part, used later to report which part changed.
        extras: The digests of the environment variables, versions and watched files that are in the key.
        watched: The parts that come from `watch=` or `code_version()`.
        live: Fingerprints the object that runs, as it is now. With `keyed_on`, the key comes from another object.
    """

    def __init__(
        self,
        subject: Any,
        params: Mapping[str, Any],
        spec: Spec,
        versions: Callable[[], Mapping[str, Any]],
        keyed_on: Any = None,
        globs: Sequence[str] = (),
    ) -> None:
        self._spec, self._versions = spec, versions
        self.code = self._latest = fingerprint(keyed_on or subject, params=params, ignore=spec.ignore, root=spec.root)
        self.live = partial(fingerprint, subject, params=params, ignore=spec.ignore, root=spec.root)
        self._file_digests = {glob: watch.digest(spec, glob) for glob in globs}
        # Code that is not fully read may open a database among the watched files.
        self._text_digests = {
            glob: watch.text_digest(spec, glob) for glob in globs if self.code.unread_code or spec.ignore
        }
        self.extras = self._read_extras(self._file_digests)
        self._next_check_at = 0.0
        extras, settings = sorted(self.extras.items()), sorted(self.code.settings.items())
        self.key = keys.digest(self.code.digest, extras + settings)
        self.manifest = self.code.manifest | {name: digest[:8] for name, digest in settings} | self.extras
        self.watched = {name: self.extras[name] for name in (*globs, "watch", "code_version()") if name in self.extras}

    def _read_extras(self, files: Mapping[str, str]) -> dict[str, str]:
        try:
            declared = self._versions()
        except Exception as error:
            raise SetupError(f"A function that gives a version, such as watch=, raised {message_of(error)}") from error
        versions = ((name, value) for name, value in {**declared, **files}.items() if value is not None)
        digests = {f"${name}": keys.digest(os.environ.get(name)) for name in self.code.env}
        return digests | {name: ValueHasher(self._spec.root).digest(value) for name, value in versions}

    def _only_binaries_changed(self, glob: str) -> bool:
        """Whether the text files are unchanged, so any change may come from the calls."""
        return glob in self._text_digests and watch.text_digest(self._spec, glob) == self._text_digests[glob]

    def rewritten_files(self) -> dict[str, tuple[str, bytes]]:
        """Return the patterns whose files a run's calls changed, each with a record that keeps this key."""
        aliases = {}
        for glob, previous in self._file_digests.items():
            with suppress(OSError, SetupError):  # The files are gone, which the next bill will report.
                if self._only_binaries_changed(glob) and watch.digest(self._spec, glob) != previous:
                    aliases[glob] = watch.digest_alias(self._spec, glob, previous)
        return aliases

    def edited_part(self) -> str | None:
        """Return the name of a part that changed since the key was computed. Cheap enough for every call."""
        if self._latest.possible_edit() is not None:
            self._latest = self.code.recompute()
            if changed := self.code.differences(self._latest):
                return changed[0]
        if self.extras and (start := time.monotonic()) >= self._next_check_at:
            files = {
                glob: previous if self._only_binaries_changed(glob) else watch.digest(self._spec, glob)
                for glob, previous in self._file_digests.items()
            }
            if changed := differences(self.extras, self._read_extras(files)):
                return changed[0]
            # There can be many watched files, so spend at most a tenth of the time on hashing them.
            self._next_check_at = start + 10 * (time.monotonic() - start)
        return None


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Return the parts that were edited between two manifests, or if none was, those added or removed."""
    edited = [name for name in after if name in before and before[name] != after[name]]
    return edited or [name for name in {**after, **before} if (name in before) != (name in after)]


def arm_identity(spec: Spec, target: Target) -> Identity:
    if target.outputs is not None:  # `watch=` and `version=` describe the code, which did not make these outputs.
        return Identity(target.function, target.params, spec, target.versions)

    def versions() -> dict[str, Any]:
        return {"version": spec.version, "watch": spec.watch() if callable(spec.watch) else None, **target.versions()}

    return Identity(target.function, target.params, spec, versions, target.keyed_on, watch.globs(spec, target))


def evaluator_identity(spec: Spec, subject: Any, version: Any = None) -> Identity:
    def versions() -> dict[str, Any]:
        return {"version": version, "scorer_version": spec.scorer_version() if spec.scorer_version else None}

    return Identity(subject, {}, spec, versions)


def slot_identity(spec: Spec, slot: EvaluatorSlot) -> Identity:
    wrapper_version = None if slot.subject is slot.evaluator else slot.evaluator.get_evaluator_version()
    return evaluator_identity(spec, slot.subject, wrapper_version)
