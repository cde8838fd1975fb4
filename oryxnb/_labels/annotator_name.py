"""The name of the current annotator."""

import getpass
import os
from pathlib import Path

from oryxnb._core.errors import ArgumentError
from oryxnb._core.signals import LABELS_WRITTEN
from oryxnb._ui.display import front_end

# The annotator name for each label folder, so that all of a project's results in this kernel use the same name.
_names: dict[Path, str] = {}


def resolve_annotator(annotator: str | None = None) -> str:
    """Return `annotator`, falling back to `ORYXNB_ANNOTATOR` and then to the login name."""
    return annotator or os.environ.get("ORYXNB_ANNOTATOR") or getpass.getuser()


def current_annotator(folder: Path) -> str | None:
    """Return the name of the person using the views, or None for a Voila visitor who has not given one."""
    if name := _names.get(folder):
        return name
    # Under Voila the login name is the server owner's, not the visitor's.
    return None if front_end() == "voila" else resolve_annotator()


def sign_in(folder: Path, name: str, *, replace: bool = True) -> None:
    """Make every view write under `name`. With `replace=False`, keep a name that is already set."""
    if not (name := name.strip()):
        raise ArgumentError("Type the name to save your labels under.")
    if _names.get(folder) != name and (replace or folder not in _names):
        _names[folder] = name
        LABELS_WRITTEN.send()
