"""A person at a terminal, who gives these answers in turn."""

import io
import sys


class _Keyboard(io.StringIO):
    def isatty(self):
        return True


def answering(monkeypatch, *answers):
    """After the last answer, each question gets none, which means no."""
    monkeypatch.setattr(sys, "stdin", _Keyboard("".join(f"{answer}\n" for answer in answers)))
