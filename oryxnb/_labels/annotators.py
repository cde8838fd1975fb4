"""Who is labelling."""

import getpass
import os
from pathlib import Path

from oryxnb._core.errors import ArgumentError
from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._ui.display import front_end

# The name that this kernel's views write under, by label folder, so that every result of a project agrees.
_names: dict[Path, str] = {}


def whoami(annotator: str | None = None) -> str:
    return annotator or os.environ.get("ORYXNB_ANNOTATOR") or getpass.getuser()


def viewing(folder: Path) -> str | None:
    """The person at the screen. None for a Voila visitor who has given no name, since the login is the owner's."""
    return _names.get(folder) or (None if front_end() == "voila" else whoami())


def sign_in(folder: Path, name: str, *, replace: bool = True) -> None:
    """Have every view write under this name from now on. Without `replace`, only if none has been used yet."""
    if not (name := name.strip()):
        raise ArgumentError("Type the name that your labels are to be saved under.")
    if _names.get(folder) != name and (replace or folder not in _names):
        _names[folder] = name
        LABELS_WRITTEN.send()
