"""The main path, in Firefox."""

import pytest

from tests.support.browser import firefox
from tests.sweep.test_panel import from_bill_to_verdict

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    with firefox() as running:
        yield running


def test_a_sweep_goes_from_bill_to_verdict_and_pays_once(lab):
    from_bill_to_verdict(lab)
