"""Public data that is read in place, beside the checkout."""

from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def shared(relative):
    """The path of a file under `../shared`. Skips the test where that folder is absent."""
    path = CHECKOUT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not beside this checkout")
    return path
