"""The settings of a model client that can change a reply. Only this module reads the SDKs' private names."""

import os
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from oryxnb._fingerprint.libraries import package

SDKS = ("openai", "anthropic")

# Headers and query values that cannot change a reply: credentials, tracing, and what describes the client.
_IGNORED_SETTINGS = re.compile(
    r""".*(authorization|api[-_]?key|subscription-key) | key | access_token | x-amz-(date|security-token)
    | trace(parent|state) | baggage | b3 | x-b3-.* | x-datadog-.* | .*-trace(-id|-context)? | .*request-id
    | cookie | user-agent | accept-encoding | content-length | host | connection
    | amz-sdk-.* | x-stainless-.* | x-goog-api-client""",
    re.VERBOSE,
)
_READ_WHEN_BUILT = re.compile(r"_BASE_URL$|_CUSTOM_HEADERS$|OPENAI_(ENDPOINT|API_VERSION|ORG_ID|PROJECT_ID)$")
_DEFAULT_TIMEOUT_S = 600


def is_harmless(name: str) -> bool:
    """Whether a header or a query value with this lower-case name is known not to change a reply."""
    return _IGNORED_SETTINGS.fullmatch(name) is not None


def is_fully_readable(client: Any) -> bool:
    """Whether this is an SDK's client that sends requests unmodified, so that its settings describe it fully."""
    http = vars(client).get("_client")
    if not (hasattr(client, "_custom_headers") and hasattr(http, "event_hooks")):
        return False
    is_direct = type(http._transport).__name__.endswith("HTTPTransport")
    hooks = (getattr(hook, "__module__", "") for hooks in http.event_hooks.values() for hook in hooks)
    return is_direct and not http.auth and all(package(module) in (*SDKS, "pydantic_ai") for module in hooks)


def settings(client: Any) -> Iterator[tuple[str, Any]]:
    """Yield the non-default settings of a client, or of an SDK's module, which acts as its default client."""
    state = vars(client)
    http = state.get("_client") or state.get("http_client")
    tables = [state.get(name) for name in ("_custom_headers", "_custom_query", "default_headers", "default_query")]
    for table in filter(None, [*tables, getattr(http, "headers", None), getattr(http, "params", None)]):
        for name, value in table.items():
            if isinstance(value, str | int | float) and not is_harmless(name.lower()) and value != "*/*":
                yield name.lower(), value
    names = ["organization", "project", "project_id"]
    if isinstance(client, ModuleType):
        names += ["base_url", "azure_endpoint", "api_version"]
    yield from ((name, str(state[name])) for name in names if state.get(name))
    timeout = getattr(state.get("timeout"), "read", state.get("timeout"))
    if isinstance(timeout, int | float) and timeout != _DEFAULT_TIMEOUT_S:
        yield "timeout", float(timeout)


def from_environment() -> dict[str, str]:
    """Return the environment variables that a client reads when it is built, for code that builds a client."""
    return {f"${name}": value for name, value in os.environ.items() if _READ_WHEN_BUILT.search(name)}
