"""One answer in each provider's protocol, whole or as a list of events. Each reports 1,000 tokens in and 500 out.

tests/engine/requests/test_sdks.py holds these shapes to the SDKs' own types.
"""

import base64
import json
import struct
import zlib


class Cut(str):
    """Text that ends at the token limit."""


class Frames(list):
    """A stream in Bedrock's binary encoding."""


def to(path, request, answer):
    if path.startswith("/model/"):
        return bedrock(path, answer)
    if "/embeddings" in path:
        data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
        usage = {"prompt_tokens": 1000, "total_tokens": 1000}
        return {"object": "list", "model": request["model"], "data": data, "usage": usage}
    if "enerateContent" in path:
        return gemini(path.rpartition("/")[2].partition(":")[0], answer, stream=":stream" in path)
    if "/messages" in path:
        return anthropic(request, answer)
    return responses(request, answer) if "/responses" in path else chat(request, answer)


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def chat(request, answer):
    body = {"id": "reply", "object": "chat.completion", "created": 1_790_000_000, "model": request["model"]}
    usage = {"prompt_tokens": 1000, "completion_tokens": 500, "total_tokens": 1500}
    finish = "length" if isinstance(answer, Cut) else "stop"
    if isinstance(answer, dict):
        arguments = json.dumps(answer["arguments"])
        call = {
            "id": answer.get("id", "call"),
            "type": "function",
            "function": {"name": answer["name"], "arguments": arguments},
        }
        message = {"content": None, "tool_calls": [call]}
        deltas = [{"tool_calls": [call | {"index": 0, "function": {"name": answer["name"], "arguments": ""}}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces(arguments)]
    else:
        message, deltas = {"content": answer}, [{"content": piece} for piece in pieces(answer)]
    if not request.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        return body | {"choices": [choice], "usage": usage}
    body["object"] = "chat.completion.chunk"
    events = [body | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]} for delta in deltas]
    events.append(body | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if request.get("stream_options", {}).get("include_usage"):
        events.append(body | {"choices": [], "usage": usage})
    return [*events, "[DONE]"]


def responses(request, answer):
    if isinstance(answer, dict):
        item = {"type": "function_call", "call_id": answer.get("id", "call"), "name": answer["name"]}
        item["arguments"] = json.dumps(answer["arguments"])
    else:
        text = {"type": "output_text", "text": answer, "annotations": []}
        item = {"type": "message", "id": "said", "role": "assistant", "status": "completed", "content": [text]}
    body = {"id": "reply", "object": "response", "created_at": 1_790_000_000, "model": request["model"]}
    body |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": "completed", "output": [item]}
    if isinstance(answer, Cut):
        body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    body["usage"] = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 400, "cache_write_tokens": 0},
        "output_tokens": 500,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 1500,
    }
    if not request.get("stream"):
        return body
    opening = body | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    return [
        {"type": "response.created", "sequence_number": 0, "response": opening},
        {"type": f"response.{body['status']}", "sequence_number": 1, "response": body},
    ]


def anthropic(request, answer):
    if isinstance(answer, dict):
        block = {"type": "tool_use", "id": "call", "name": answer["name"], "input": answer["arguments"]}
        empty, stop = block | {"input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(block["input"]))]
    else:
        block, empty = {"type": "text", "text": answer}, {"type": "text", "text": ""}
        stop = "max_tokens" if isinstance(answer, Cut) else "end_turn"
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(answer)]
    body = {"id": "reply", "type": "message", "role": "assistant", "model": request["model"]}
    usage = {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 500}
    if not request.get("stream"):
        return body | {"content": [block], "stop_reason": stop, "usage": usage}
    return [
        {"type": "message_start", "message": body | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 500}},
        {"type": "message_stop"},
    ]


def gemini(model, answer, *, stream):
    def body(part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}], "modelVersion": model}

    if isinstance(answer, dict):
        parts = [{"functionCall": {"name": answer["name"], "args": answer["arguments"]}}]
    else:
        parts = [{"text": piece} for piece in (pieces(answer) if stream else [answer])]
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 400, "candidatesTokenCount": 300}
    last = body(parts[-1], finishReason="MAX_TOKENS" if isinstance(answer, Cut) else "STOP")
    last["usageMetadata"] = usage | {"thoughtsTokenCount": 200, "totalTokenCount": 1500}
    return [*map(body, parts[:-1]), last] if stream else last


def frame(kind, payload, *, error=False):
    kinds = (
        {":message-type": "exception", ":exception-type": kind}
        if error
        else {":message-type": "event", ":event-type": kind}
    )
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in (kinds | {":content-type": "application/json"}).items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


def bedrock(path, answer):
    if "/invoke" in path:
        reply = anthropic({"model": "claude-sonnet-4-5-20250929", "stream": path.endswith("stream")}, answer)
        if isinstance(reply, dict):
            return reply
        return Frames(frame("chunk", {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}) for e in reply)
    stop = {"stopReason": "max_tokens" if isinstance(answer, Cut) else "end_turn"}
    usage = {"inputTokens": 600, "cacheReadInputTokens": 400, "outputTokens": 500, "totalTokens": 1500}
    figures = {"usage": usage, "metrics": {"latencyMs": 1}}
    events = [("messageStart", {"role": "assistant"})]
    if isinstance(answer, dict):
        call, stop = {"toolUseId": "call", "name": answer["name"]}, {"stopReason": "tool_use"}
        block = {"toolUse": call | {"input": answer["arguments"]}}
        events.append(("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": call}}))
        deltas = [{"toolUse": {"input": piece}} for piece in pieces(json.dumps(answer["arguments"]))]
    else:
        block, deltas = {"text": answer}, [{"text": piece} for piece in pieces(answer)]
    if not path.endswith("stream"):
        return {"output": {"message": {"role": "assistant", "content": [block]}}} | stop | figures
    events += [("contentBlockDelta", {"contentBlockIndex": 0, "delta": delta}) for delta in deltas]
    events += [("contentBlockStop", {"contentBlockIndex": 0}), ("messageStop", stop), ("metadata", figures)]
    return Frames(frame(*event) for event in events)
