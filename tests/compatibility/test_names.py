"""Every released name is still exported, and takes every call that it took."""

import pytest

from tests.compatibility.recordings import departures, recorded
from tests.compatibility.signatures import described, exported

SIGNATURES = recorded("signatures")
SIGNATURES["EvalResult.import_labels"]["defaults"].pop("random")  # A break that the changelog lists.


def test_every_released_name_is_exported():
    assert set(recorded("exports")["names"]) - set(exported()) == set()


@pytest.mark.parametrize("name", [name for name, then in SIGNATURES.items() if "keywords" in then])
def test_arguments_keep_their_names_places_and_defaults(name):
    then, now = SIGNATURES[name], described(name)
    assert now["positional"][: len(then["positional"])] == then["positional"]
    assert set(then["keywords"]) <= set(now["keywords"])
    assert set(then["variadic"]) <= set(now["variadic"])
    assert set(now["required"]) <= set(then["required"])
    assert departures(then["defaults"], now["defaults"]) == []


@pytest.mark.parametrize("name", [name for name, then in SIGNATURES.items() if "bases" in then])
def test_an_error_is_caught_by_whatever_caught_it(name):
    assert set(SIGNATURES[name]["bases"]) <= set(described(name)["bases"])
