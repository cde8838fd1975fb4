"""The key of an arm or an evaluator: its fingerprint, with what the user adds to it."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from oryxnb._core.errors import SetupError
from oryxnb._engine.plan.scorers import Slot
from oryxnb._engine.plan.spec import Spec, Target
from oryxnb._fingerprint import Values, fingerprint, hash_from
from oryxnb._fingerprint.files import matching
from oryxnb._store import keys


class Identity:
    """A key, and the means to tell whether the code still answers to it.

    Attributes:
        manifest: A digest for each named part, to say later which part changed.
        live: Fingerprints the object that runs, as it is now. That may not be the one that the key is from.
    """

    def __init__(
        self,
        subject: Any,
        params: Mapping[str, Any],
        spec: Spec,
        versions: Callable[[], Mapping[str, Any]],
        keyed_on: Any = None,
    ) -> None:
        self._versions: Callable[[], dict[str, str]] = lambda: {
            name: Values(spec.root).digest(value) for name, value in versions().items() if value is not None
        }
        self.code = self._latest = fingerprint(keyed_on or subject, params=params, ignore=spec.ignore, root=spec.root)
        self.live = partial(fingerprint, subject, params=params, ignore=spec.ignore, root=spec.root)
        self._extras = self._read_extras()
        self._next_look = 0.0
        self.key = keys.digest(self.code.digest, sorted(self._extras.items()))
        self.manifest = self.code.manifest | self._extras

    @cached_property
    def earlier(self) -> list[str]:
        """The keys that oryxnb 26.12.25 may have given the same code, the likeliest first."""
        versions = {name: digest for name, digest in self._extras.items() if not name.startswith("$")}
        found = [
            keys.digest(digest, sorted((_variables(env) | versions).items())) for digest, env in self.code.as_released()
        ]
        return found or [self.key]

    def _read_extras(self) -> dict[str, str]:
        return _variables(self.code.env) | self._versions()

    def edited(self) -> str | None:
        """The name of a part that has changed since the key was taken. Cheap enough for every call."""
        if self._latest.suspect() is not None:
            self._latest = self.code.again()
            if changed := self.code.differences(self._latest):
                return changed[0]
        if self._extras and (start := time.monotonic()) >= self._next_look:
            if changed := differences(self._extras, self._read_extras()):
                return changed[0]
            # Watched files can be many, so looking at them takes at most a tenth of the time.
            self._next_look = start + 10 * (time.monotonic() - start)
        return None


def _variables(names: Iterable[str]) -> dict[str, str]:
    return {f"${name}": keys.digest(os.environ.get(name)) for name in names}


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The parts in which two manifests differ: those edited, or failing that, those added or dropped."""
    edited = [name for name in after if name in before and before[name] != after[name]]
    return edited or [name for name in {**after, **before} if (name in before) != (name in after)]


def _globs(spec: Spec, target: Target) -> list[str]:
    found = []
    for pattern in () if callable(spec.watch) else spec.watch:
        try:
            found.append(pattern.format_map(target.arm.params | target.arm.cells))
        except (KeyError, IndexError, ValueError) as error:
            raise SetupError(
                f"watch={pattern!r} has a placeholder that arm {target.arm.name!r} cannot fill ({error}). "
                f"It has: {', '.join(target.arm.params) or 'no arguments'}."
            ) from None
    return found


def _watched(spec: Spec, target: Target) -> dict[str, Any]:
    if callable(spec.watch):
        return {"watch": spec.watch()}
    return {glob: hash_from(spec.root, glob) for glob in _globs(spec, target)}


def watched_files(spec: Spec) -> set[Path]:
    """The files that `watch=` names, for any arm."""
    globs = {glob for target in spec.targets for glob in _globs(spec, target)}
    bases = (Path.cwd(), spec.root)
    return {(base / name).resolve() for glob in globs for base in bases for name in matching(glob, base)}


def arm_identity(spec: Spec, target: Target) -> Identity:
    def versions() -> dict[str, Any]:
        return {"version": spec.version, **_watched(spec, target), **target.versions()}

    return Identity(target.function, target.params, spec, versions, target.keyed_on)


def evaluator_identity(spec: Spec, subject: Any, version: Any = None) -> Identity:
    def versions() -> dict[str, Any]:
        return {"version": version, "scorer_version": spec.scorer_version() if spec.scorer_version else None}

    return Identity(subject, {}, spec, versions)


def slot_identity(spec: Spec, slot: Slot) -> Identity:
    wrapper_version = None if slot.subject is slot.evaluator else slot.evaluator.get_evaluator_version()
    return evaluator_identity(spec, slot.subject, wrapper_version)
