"""Who is labelling."""

import getpass
import os


def whoami(annotator: str | None = None) -> str:
    return annotator or os.environ.get("ORYXNB_ANNOTATOR") or getpass.getuser()
