"""The paid provider: a small server on loopback that speaks the OpenAI chat protocol."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY = "sk-test-0123456789abcdefghij"
PRICE = 0.00045  # Of gpt-4o-mini, for the 1,000 input and 500 output tokens that every answer reports.


def echo(request):
    """Text that shows what the model was sent; or a pass, where a judge's tool is on offer."""
    names = [tool["function"]["name"] for tool in request.get("tools", ())]
    if "final_result" in names:
        return {"name": "final_result", "arguments": {"reason": "It is fine.", "pass": True, "score": 1.0}}
    return " | ".join(str(message.get("content")) for message in request["messages"])


class Provider(ThreadingHTTPServer):
    """`answer(request)` gives text, a tool call as a dict, or an error as (status, headers)."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer, self.delay, self.requests, self.in_flight, self.lock = echo, 0.0, [], 0, threading.Lock()

    def handle_error(self, request, client_address):
        """Tests kill their clients."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        given = self.headers.get("Authorization", "").removeprefix("Bearer ")
        with server.lock:
            server.requests.append(request)
            server.in_flight += 1
            answer = server.answer(request) if given == KEY else (401, {})
        time.sleep(0 if isinstance(answer, tuple) else server.delay)
        with server.lock:
            server.in_flight -= 1
        if isinstance(answer, tuple):
            return self.reply(*answer, {"error": {"message": f"Refused a request with the key {given}."}})
        message = {"role": "assistant", "content": answer}
        if isinstance(answer, dict):
            function = answer | {"arguments": json.dumps(answer["arguments"])}
            message |= {"content": None, "tool_calls": [{"id": "call", "type": "function", "function": function}]}
        body = {"id": "reply", "object": "chat.completion", "created": 1_790_000_000, "model": request["model"]}
        body["choices"] = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return self.reply(
            200, {}, body | {"usage": {"prompt_tokens": 1000, "completion_tokens": 500, "total_tokens": 1500}}
        )

    def reply(self, status, headers, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def model(url, name="gpt-4o-mini", key=KEY):
    """A model whose client leaves retrying to the sweep."""
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(base_url=url, api_key=key, max_retries=0)
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))


@pytest.fixture
def provider():
    server = Provider()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
