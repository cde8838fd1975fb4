import os
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ.pop("ORYXNB_STORE", None)
# A shell's background job ignores Ctrl-C, and so would the processes that tests start in order to interrupt them.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.support.browser", "tests.support.provider"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Every test works in an empty project of its own, so each has its own store."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pytest_collection_modifyitems(items):
    """Files that drive a browser or a kernel take minutes. Started last, they would leave the other workers idle."""
    slow = {item.path for item in items if item.get_closest_marker("browser") or item.path.stem == "test_notebooks"}
    items.sort(key=lambda item: item.path not in slow)
