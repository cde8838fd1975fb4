"""Finds a call's tool calls in the models' replies, and their results in the requests that follow."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from oryxnb._cases.cell_values import from_json
from oryxnb._core.redaction import redact
from oryxnb._core.steps import Message, ToolCall
from oryxnb._gateway.transcripts import reply_of, step_of
from oryxnb._store.requests import Request

# A tool call as it is stored and as the frame has it: "name", "args" and "result".
ToolEntry = dict[str, Any]


def tool_calls_by_request(requests: Sequence[Request]) -> list[list[ToolEntry]]:
    """Return the tool calls in each request's reply. Calls in a request's history alone, as examples are, are not."""
    replies = [message.tool_calls if (message := reply_of(request)) else () for request in requests]
    calls = [call for reply in replies for call in reply]
    results: dict[int, str] = {}
    earlier = len(calls)
    # The last request of a growing conversation has every result, so the others need not be parsed.
    for request, reply in zip(reversed(requests), reversed(replies), strict=True):
        earlier -= len(reply)
        if any(index not in results for index in range(earlier)):
            results = dict(_match_results(calls[:earlier], step_of(request, "").messages)) | results
    entries = (_entry(call, results.get(index)) for index, call in enumerate(calls))
    return [[next(entries) for _ in reply] for reply in replies]


def _entry(call: ToolCall, result: str | None) -> ToolEntry:
    return {
        "name": call.name,
        "args": from_json(redact(json.dumps(call.arguments))),
        "result": result and from_json(redact(result)),
    }


def _keys(call: ToolCall) -> list[Any]:
    """Return what a call can be recognised by, the most specific first."""
    signature = call.name, json.dumps(call.arguments, sort_keys=True)
    return [(call.id, signature), signature, call.id] if call.id else [signature]


def _match_results(calls: Sequence[ToolCall], messages: Sequence[Message]) -> Iterator[tuple[int, str]]:
    """Yield the index of each of these calls that the messages have a result of, with that result.

    Ids alone cannot match them: some servers send none or always the same one, and some frameworks replace them.
    """
    indexes, results = defaultdict[Any, list[int]](list), defaultdict[Any, list[str | None]](list)
    for index, call in enumerate(calls):
        for key in _keys(call):
            indexes[key].append(index)
    for repeated, result in _calls_with_results(messages):
        results[next((key for key in _keys(repeated) if key in indexes), None)].append(result)
    for key, texts in results.items():
        # A history may have lost its start, or begin with calls that were made elsewhere.
        pairs = zip(reversed(indexes[key]), reversed(texts), strict=False)
        yield from ((index, text) for index, text in pairs if text is not None)


def _calls_with_results(messages: Sequence[Message]) -> list[tuple[ToolCall, str | None]]:
    """Pair the calls in one request's history with their results. A call that the server keeps has only its id."""
    pairs: list[tuple[ToolCall, str | None]] = []
    waiting: list[int] = []
    for message in messages:
        if message.role == "user":
            waiting = []
        for call in message.tool_calls:
            waiting.append(len(pairs))
            pairs.append((call, None))
        if message.role != "tool":
            continue
        answered = (index for index in waiting if message.answers in (None, pairs[index][0].id, pairs[index][0].name))
        if (index := next(answered, None)) is None:
            pairs.append((ToolCall(name="", id=message.answers), message.text))
        else:
            waiting.remove(index)
            pairs[index] = pairs[index][0], message.text
    return pairs
