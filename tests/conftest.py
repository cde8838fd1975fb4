import os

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

pytest_plugins = ["tests.support.browser", "tests.support.provider"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Every test works in an empty project of its own, so each has its own store."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
