"""Reads LangChain's models and runnables, without importing it."""

import re
from typing import Any

from pydantic import BaseModel, SecretStr

from oryxnb._core import redaction

# These only watch a model, or hold the library's own version and tables.
_HARMLESS = frozenset({"metadata", "tags", "callbacks", "callback_manager", "verbose", "profile", "rate_limiter"})
_ADDRESS = re.compile(r"(url|api_base|endpoint)$")


def _model(model: BaseModel) -> dict[str, Any]:
    found = {}
    for name, value in model:
        if isinstance(value, SecretStr):
            redaction.learn(value.get_secret_value())
        elif name.endswith("client"):
            # The model builds its clients from its other fields, but for an address from the environment.
            if hasattr(type(value), "base_url") and str(value.base_url):
                found[f"{name}.base_url"] = str(value.base_url)
        elif name not in _HARMLESS and value is not None and (name in model.model_fields_set or _ADDRESS.search(name)):
            found[name] = value
    return found


def parts(value: Any) -> dict[str, Any] | None:
    """What can change the answers of a chat or embedding model, or of a function in a chain; else None."""
    if not type(value).__module__.startswith("langchain"):
        return None
    kinds = {cls.__name__ for cls in type(value).__mro__}
    if isinstance(value, BaseModel) and kinds & {"BaseLanguageModel", "Embeddings"}:
        return _model(value)
    if "RunnableLambda" in kinds:
        return {name: function for name, function in vars(value).items() if name in ("func", "afunc")}
    return None
