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
    # Bedrock's two. The body and the reply of InvokeModel are in the format of the model's own maker.
    "converse": Protocol(path="/model/.+/converse(?:-stream)?", prompts=("messages", "promptVariables"), maker="aws"),
    "invoke": Protocol(
        path="/model/.+/invoke(?:-with-response-stream)?",
        prompts=("messages", "prompt", "inputText", "texts", "message"),
        maker="aws",
    ),
}

_MODEL_IN_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)[\w-]*/?$|/(?:models|deployments)/([^/:]+)")
# Paid requests in protocols that are not read. Most are known by a body that names a model and asks it something.
_OTHER_PATHS = re.compile(
    r"/(?:images/\w+|audio/(?:speech|transcriptions|translations)|v\d/rerank|api/(?:chat|generate))$"
)
_OTHER_PROMPTS = frozenset({"messages", "message", "prompt", "input", "inputs", "texts", "documents"})
_FREE_PATHS = re.compile(r"(?:count[_-]?tokens|input_tokens|tokenize|moderations)$", re.IGNORECASE)
_AT_LIMIT = frozenset({"length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"})
_REFUSED = frozenset(
    """refusal content_filter content_filtered guardrail_intervened safety image_safety prohibited_content
    image_prohibited_content blocklist spii recitation model_armor""".split()  # noqa: SIM905
)
# What the server holds under such a name can change while the request stays the same.
_STATE_FIELDS = frozenset(
    {"previous_response_id", "conversation", "background", "container", "cachedContent", "mcp_servers"}
)
_STATE_WITHIN = frozenset({"file_id", "vector_store_ids", "server_url", "fileUri", "file_uri", "fileSearchStoreNames"})


@lru_cache(maxsize=256)
def api_of(path: str) -> str | None:
    """The protocol that a POST to this path would be in."""
    return next((api for api, protocol in PROTOCOLS.items() if re.search(f"(?:{protocol.path})/?$", path)), None)


def is_bedrock(path: str) -> bool:
    return api_of(path) in ("converse", "invoke")


def asks_a_model(path: str, body: Any) -> bool:
    """Whether a POST asks a model, in a protocol that is read or not. `body` is None where it cannot be read."""
    if _OTHER_PATHS.search(path) or is_bedrock(path):
        return True
    if body is None:
        # Other services have paths such as /messages too.
        is_common = path.endswith(("/messages", "/responses")) and not path.endswith(("/v1/messages", "/v1/responses"))
        return bool(api_of(path)) and not is_common
    if (api := api_of(path)) and model_of(api, path, body) is not None:
        return True
    names_model = isinstance(body, dict) and isinstance(body.get("model"), str)
    return names_model and not _OTHER_PROMPTS.isdisjoint(body) and not _FREE_PATHS.search(path)


def model_of(api: str, path: str, body: Any) -> str | None:
    """The model that a request names ("" for the server's own), or None if it is not in this protocol after all."""
    if not isinstance(body, dict) or not any(name in body for name in PROTOCOLS[api].prompts):
        return None
    if isinstance(body.get("model"), str) and not is_bedrock(path):
        return str(body["model"])
    if in_path := _MODEL_IN_PATH.search(path):
        return in_path[1] or in_path[2]
    # Other services have paths such as /messages too, but none has this one.
    return "" if api == "chat" else None


def served_by(reply: dict[str, Any]) -> str:
    """The model's name in a reply, or an empty text."""
    return str(reply.get("model") or reply.get("modelVersion") or "")


def format_of(api: str, reply: dict[str, Any]) -> str:
    """The protocol that a reply is in, which for InvokeModel only its fields tell."""
    if api != "invoke":
        return api
    by_field = {"content": "messages", "output": "converse", "choices": "chat"}
    return next((protocol for field, protocol in by_field.items() if field in reply), api)


def output_limit(body: dict[str, Any]) -> int | None:
    """The most tokens that a request allows in its reply, if it says."""
    settings = [body, *(body.get(name) for name in ("generationConfig", "inferenceConfig"))]
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens")
    limits = (each.get(name) for each in settings if isinstance(each, dict) for name in names)
    return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)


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
    elif api in ("messages", "converse", "invoke"):
        yield reply.get("stop_reason") or reply.get("stopReason")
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


def is_refusal(api: str, reply: dict[str, Any]) -> bool:
    """Whether the model declined to answer, or the provider's filter stopped it."""
    if any(str(reason).lower() in _REFUSED for reason in _finish_reasons(api, reply)):
        return True
    if api == "responses":
        contents = (item.get("content") for item in reply.get("output") or ())
        return any(part.get("type") == "refusal" for parts in contents if isinstance(parts, list) for part in parts)
    blocked = (reply.get("promptFeedback") or {}).get("blockReason")
    return bool(blocked) or any((each.get("message") or {}).get("refusal") for each in reply.get("choices") or ())


def error_of(reply: dict[str, Any]) -> Any:
    """The error that a reply with status 200 holds, at its top or in one of its choices."""
    for holder in (reply, *(reply.get("choices") or ())):
        if holder.get("error"):
            return holder["error"]
        if holder.get("finish_reason") == "error":
            return {"type": "server_error", "message": "The reply ended in an error."}
    return None
