"""Reads LangChain's models and runnables, without importing it."""

import re
from typing import Any

from pydantic import BaseModel, SecretStr

from oryxnb._core import redaction

# These fields only observe a model, or hold the library's version and tables.
_IGNORED_SETTINGS = frozenset(
    {"metadata", "tags", "callbacks", "callback_manager", "verbose", "profile", "rate_limiter"}
)
_ADDRESS = re.compile(r"(url|api_base|endpoint)$")


def _model_parts(model: BaseModel) -> dict[str, Any]:
    settings = {}
    for name, value in model:
        if isinstance(value, SecretStr):
            redaction.learn(value.get_secret_value())
        elif name.endswith("client"):
            # The model builds its clients from its other fields, except for an address from the environment.
            if hasattr(type(value), "base_url") and str(value.base_url):
                settings[f"{name}.base_url"] = str(value.base_url)
        elif (
            name not in _IGNORED_SETTINGS
            and value is not None
            and (name in model.model_fields_set or _ADDRESS.search(name))
        ):
            settings[name] = value
    return settings


def parts(value: Any) -> dict[str, Any] | None:
    """Return what can change the answers of a chat or embedding model, or of a function in a chain, or else None."""
    if not type(value).__module__.startswith("langchain"):
        return None
    kinds = {cls.__name__ for cls in type(value).__mro__}
    if isinstance(value, BaseModel) and kinds & {"BaseLanguageModel", "Embeddings"}:
        return _model_parts(value)
    if "RunnableLambda" in kinds:
        return {name: function for name, function in vars(value).items() if name in ("func", "afunc")}
    return None
