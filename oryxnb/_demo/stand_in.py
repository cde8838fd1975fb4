"""A local stand-in for a model provider. No language model is involved.

It serves OpenAI's chat and batch protocols, and routes a ticket by keywords: a few built-in ones, more for the larger
model, and the words of any "queue: text" line in the prompt. It counts four characters as a token.
"""

import json
import re
import threading
import time
from collections import Counter
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

SMALL_MODEL_KEYWORDS = {
    "billing": "invoice charge refund price payment card billed factura rechnung",
    "shipping": "parcel package deliver tracking courier order shipping paquete paket",
    "technical": "crash error bug slow load outage api sync fehler",
    "account": "password login account locked profile admin username cuenta konto",
}
LARGE_MODEL_EXTRA_KEYWORDS = {
    "billing": "vat tax subscription renewal coupon quote credit paid cost statement reembolso cargo erstattung preis",
    "shipping": "driver depot customs warehouse dispatched neighbour shipment pickup repartidor zusteller karton",
    "technical": "freezes button browser timeout webhook dashboard offline battery install pantalla absturz stürzt",
    "account": "sign authenticator merge deactivate permissions invite member suspended usuario perfil anmelden",
}
GERMAN = {"ich", "mein", "meine", "der", "das", "nicht", "ist", "und", "bitte", "wurde"}
LATENCY_S = 0.1
# Clients reach the stand-in as a proxy for this address. Its own port differs each time, and another address would
# count as another model.
URL = "http://localhost/v1"


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower()))


def _stems(text: str) -> set[str]:
    return {word[:5] for word in _words(text)}


def route(model: str, prompt: str, ticket: str) -> str:
    """Return the queue whose keywords best match the ticket. The more examples have a word, the less it counts."""
    examples = [*SMALL_MODEL_KEYWORDS.items(), *re.findall(r"^(\w+): (.+)$", prompt, re.MULTILINE)]
    if "mini" not in model:
        examples += LARGE_MODEL_EXTRA_KEYWORDS.items()
    keywords = [(queue, _stems(text)) for queue, text in examples]
    examples_with = Counter(stem for _, stems in keywords for stem in stems)
    votes = dict.fromkeys(SMALL_MODEL_KEYWORDS, 0.0)
    for queue, stems in keywords:
        votes[queue] = votes.get(queue, 0.0) + sum(1 / examples_with[s] ** 2 for s in sorted(stems & _stems(ticket)))
    queue = max(votes, key=lambda name: votes[name])
    # A deliberate quirk, like those of real models: German nouns start with a capital.
    return queue.capitalize() if GERMAN & _words(ticket) else queue


def completion(request: dict[str, Any]) -> dict[str, Any]:
    texts = [str(message["content"]) for message in request["messages"]]
    reply = route(request["model"], "\n".join(texts[:-1]), texts[-1])
    input_tokens, output_tokens = sum(map(len, texts)) // 4, len(reply) // 4 + 1
    return {
        "id": "stand-in",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request["model"],
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": reply}}],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    }


class _Batches:
    """Files and batches, kept in memory. A batch is answered as soon as it is ordered."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}

    def _add(self, content: Any) -> str:
        self.objects[name := uuid4().hex] = content
        return name

    def upload(self, form: bytes) -> dict[str, Any]:
        return {"id": self._add([json.loads(line) for line in form.splitlines() if line.startswith(b"{")])}

    def order(self, request: dict[str, Any]) -> dict[str, Any]:
        answers = [
            {"custom_id": line["custom_id"], "response": {"status_code": 200, "body": completion(line["body"])}}
            for line in self.objects[request["input_file_id"]]
        ]
        batch = request | {"status": "completed", "request_counts": {"completed": len(answers)}}
        batch["output_file_id"] = self._add("\n".join(map(json.dumps, answers)))
        batch["id"] = self._add(batch)
        return batch


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    batches = _Batches()

    def _answer(self, body: bytes) -> Any:
        match self.command, urlsplit(self.path).path.split("/")[2:]:
            case "POST", ["chat", "completions"]:
                time.sleep(LATENCY_S)  # As slow as a fast API, so that a run lasts long enough to watch and to stop.
                return completion(json.loads(body))
            case "POST", ["files"]:
                return self.batches.upload(body)
            case "POST", ["batches"]:
                return self.batches.order(json.loads(body))
            case "GET", ["files" | "batches"]:
                return {"data": []}
            case "DELETE", ["files", name]:
                return {"deleted": self.batches.objects.pop(name) is not None}
            case _, ["files" | "batches", name, *_]:
                return self.batches.objects[name]
        raise KeyError(self.path)

    def _respond(self) -> None:
        try:
            status, answer = 200, self._answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except KeyError as error:
            status, answer = 404, {"error": {"message": f"The stand-in has no {error}."}}
        body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = _respond

    def log_message(self, *_: Any) -> None:
        """Keep requests out of the notebook."""


class _Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 64


@cache
def start() -> str:
    """Start the stand-in, once, and return its address."""
    server = _Server(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def openai_client() -> Any:
    """Return a client of the openai package that talks to the stand-in."""
    from openai import DefaultHttpxClient, OpenAI

    return OpenAI(base_url=URL, api_key="unused", http_client=DefaultHttpxClient(proxy=start()))
