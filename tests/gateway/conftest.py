import socket

import pytest

_LITELLM = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path_factory):
    """LiteLLM fetches its settings when it is imported, and any client has a default host."""
    for name in _LITELLM:
        monkeypatch.setenv(f"LITELLM_LOCAL_{name}", "True")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("DSPY_CACHEDIR", str(tmp_path_factory.getbasetemp() / "dspy"))
    look_up = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in ("127.0.0.1", b"127.0.0.1", "localhost", None):
            raise OSError(f"A test asked for {host!r}.")
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
