"""Which requests go to a model, and the few things that the engine reads in each provider's protocol."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """One way to ask a model.

    Attributes:
        path: How its URLs end.
        prompts: The fields that may hold what the model is asked. A body with none is some other service's.
        maker: Whose protocol it is, and `flavor` its name, as genai-prices knows them.
    """

    path: str
    prompts: tuple[str, ...]
    maker: str
    flavor: str = "default"


PROTOCOLS = {
    "chat": Protocol(path="/chat/completions", prompts=("messages",), maker="openai", flavor="chat"),
    "completions": Protocol(path="/completions", prompts=("prompt",), maker="openai", flavor="chat"),
    "responses": Protocol(path="/responses", prompts=("input", "prompt"), maker="openai", flavor="responses"),
    "embeddings": Protocol(path="/embeddings", prompts=("input",), maker="openai", flavor="embeddings"),
    "messages": Protocol(
        path="/messages|/anthropic/models/.*:(?:rawPredict|streamRawPredict)", prompts=("messages",), maker="anthropic"
    ),
    "gemini": Protocol(
        path=":(?:generateContent|streamGenerateContent|embedContent|batchEmbedContents)",
        prompts=("contents", "content", "requests"),
        maker="google",
    ),
}

_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")
_BEDROCK = re.compile(r"/model/.+/(?:invoke|converse)[\w-]*$")
_AT_LIMIT = frozenset({"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"})
# What the server holds under such a name can change while the request stays the same.
_STATE_FIELDS = frozenset(
    {"previous_response_id", "conversation", "background", "container", "cachedContent", "mcp_servers"}
)
_STATE_WITHIN = frozenset({"file_id", "vector_store_ids", "server_url", "fileUri", "file_uri", "fileSearchStoreNames"})


@lru_cache(maxsize=256)
def api_of(path: str) -> str | None:
    """The protocol that a POST to this path would be in."""
    return next((api for api, protocol in PROTOCOLS.items() if re.search(f"(?:{protocol.path})/?$", path)), None)


def is_model_path(path: str) -> bool:
    """Whether a POST here asks a model, in a protocol that is read or not."""
    return bool(api_of(path) or _BEDROCK.search(path))


def model_of(api: str, path: str, body: Any) -> str | None:
    """The model that a request names ("" for the server's own), or None if it is no model request after all."""
    if not isinstance(body, dict) or not any(name in body for name in PROTOCOLS[api].prompts):
        return None
    if isinstance(body.get("model"), str):
        return str(body["model"])
    if in_path := _MODEL_IN_PATH.search(path):
        return in_path[1]
    # Other services have paths such as /messages too, but none has this one.
    return "" if api == "chat" else None


def server_state(api: str, body: dict[str, Any], names: set[str]) -> str | None:
    """The field by which a request refers to something that the server holds. `names` are of all its fields."""
    if api == "responses":
        items = body["input"] if isinstance(body.get("input"), list) else ()
        if any(isinstance(item, dict) and item.get("type") == "item_reference" for item in items):
            return "item_reference"
        if body.get("prompt"):
            return "prompt"
    named = [*(name for name in _STATE_FIELDS.intersection(body) if body[name]), *(_STATE_WITHIN & names)]
    return min(named) if named else None


def _finish_reasons(api: str, reply: dict[str, Any]) -> Iterator[Any]:
    if api == "responses":
        yield (reply.get("incomplete_details") or {}).get("reason") or reply.get("status")
    elif api == "messages":
        yield reply.get("stop_reason")
    elif api == "gemini":
        yield from (candidate.get("finishReason") for candidate in reply.get("candidates") or ())
        yield (reply.get("promptFeedback") or {}).get("blockReason")
    else:
        yield from (choice.get("finish_reason") for choice in reply.get("choices") or ())


def ending(api: str, reply: dict[str, Any]) -> tuple[str | None, bool]:
    """Why a reply ended, in the provider's word, and whether that was its token limit."""
    reasons = [str(reason) for reason in _finish_reasons(api, reply) if reason]
    at_limit = next((reason for reason in reasons if reason.lower() in _AT_LIMIT), None)
    return at_limit or next(iter(reasons), None), at_limit is not None
