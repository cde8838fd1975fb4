"""Reads the store of oryxnb 26.12.29. Its keys had no client settings, and its request records are version 1."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from oryxnb._fingerprint import Fingerprint
from oryxnb._fingerprint.hash_version import HashVersion
from oryxnb._store import keys
from oryxnb._store.records import Record
from oryxnb._store.requests import Request, digest_of

# The headers and query values that were in a request's fingerprint.
_FINGERPRINTED_SETTINGS = re.compile(
    r"^(?!x-stainless|x-goog-api-client).*(?:beta|model|version|provider|config|deployment)|^alt$"
)
_TOO_MANY = "many"  # The placeholder in a record's files for a cache whose content is not listed.


class ReleaseHashVersion(HashVersion):
    """This release's hash version. It left out all that `ignore=` named, and a report evaluator's code."""

    covers_ignored_libraries = False
    covers_report_evaluators = False


def key_of(code: Fingerprint, extras: Mapping[str, str]) -> str:
    """Return the key that this release gave some code."""
    digest, _ = code.digest_under(ReleaseHashVersion())
    return keys.digest(digest, sorted(extras.items()))


def upgrade_work(body: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a call or score of this release or the previous one, by marking untracked caches in its files."""
    caches = [*body.get("unseen", ()), *(["a cache"] if body.get("held_too_many") else [])]
    if not caches:
        return body
    return body | {"files": {**body.get("files", {}), **dict.fromkeys(caches, _TOO_MANY)}}


def request_identity(
    sent: Request, path: str, settings: Iterable[tuple[str, str]], recorded: Mapping[str, Iterable[Request]]
) -> str | None:
    """Return a request's identity in version 1 of request records, if a reply of that version may be replayed for it.

    Args:
        path: The request's path as it was sent.
        settings: The request's headers and query values, without credentials.
        recorded: The replies available for replay, by identity.
    """
    if all(request.settings is not None for group in recorded.values() for request in group):
        return None
    # Version 1 did not keep every header, so it is used only where no later record says what they were.
    if any(identity.startswith(f"{sent.fingerprint} ") for identity in recorded):
        return None
    fingerprinted = sorted(f"{name}={value}" for name, value in settings if _FINGERPRINTED_SETTINGS.search(name))
    return digest_of("\n".join([sent.host, path, *fingerprinted, *sent.body, *sent.body.values()]))


def previously_watched(marker: Record, note: dict[str, Any] | None, names: Collection[str]) -> dict[str, str]:
    """Return what an arm watched, for a replay marker that lacks it. Only the `note` of the arm's last run has it."""
    if "watched" in marker.body or not note or note["key"] != marker.key.split("/")[1]:
        return {}
    return {name: note["manifest"].get(name, "") for name in names}
