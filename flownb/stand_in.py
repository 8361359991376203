"""A free stand-in for OpenAI's API, on loopback, for the README and the tutorials.

It has no model. A chat gives the maker of the car that the last message names, from a list, and
an embedding counts runs of three letters. It misbehaves as a real service does: it limits its
rate, fails the first request for some names, and wraps the JSON for others in a code fence.
"""

from __future__ import annotations

import difflib
import json
import math
import threading
import time
import zlib
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

REQUESTS_A_SECOND, BURST = 60, 20
SECONDS_A_REPLY = 0.1
DIMENSIONS = 128
_USUAL_PORT = 18406  # the cache knows a client by its address, which should outlast a kernel

_MAKERS = (
    *("AMC", "Audi", "BMW", "Buick", "Cadillac", "Chevrolet", "Chrysler", "Citroen", "Datsun"),
    *("Dodge", "Fiat", "Ford", "Honda", "Mazda", "Mercedes-Benz", "Mercury", "Nissan"),
    *("Oldsmobile", "Opel", "Peugeot", "Plymouth", "Pontiac", "Renault", "Saab", "Subaru"),
    *("Toyota", "Triumph", "Volkswagen", "Volvo"),
)
_SPELLINGS = {maker.lower(): maker for maker in _MAKERS} | {
    "chevy": "Chevrolet",
    "vw": "Volkswagen",
}

Reply = tuple[int, dict[str, Any]]


@cache
def start() -> str:
    """Serve until this process ends, and give the ``base_url``. Calling again gives the same."""
    try:
        server = _Service(_USUAL_PORT)
    except OSError:
        server = _Service(0)
    threading.Thread(target=server.serve_forever, name="flownb stand-in", daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


class _Service(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self._lock = threading.Lock()
        self._paid_until = 0.0
        self._failed: set[str] = set()

    def answer(self, path: str, body: bytes) -> Reply:
        respond = {"/v1/chat/completions": self._chat, "/v1/embeddings": _embeddings}.get(path)
        if respond is None:
            return _error(404, "The stand-in has only chat completions and embeddings.")
        if not self._admits():
            return _error(429, "Rate limit reached.")
        time.sleep(SECONDS_A_REPLY)
        try:
            return respond(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError):
            return _error(400, "The stand-in cannot read this request.")

    def _admits(self) -> bool:
        with self._lock:
            now = time.monotonic()
            if self._paid_until - now > BURST / REQUESTS_A_SECOND:
                return False
            self._paid_until = max(self._paid_until, now) + 1 / REQUESTS_A_SECOND
            return True

    def _chat(self, request: dict[str, Any]) -> Reply:
        texts = [message["content"] for message in request["messages"]]
        name = texts[-1]
        luck = zlib.crc32(name.encode())  # so the same names have trouble in every run
        if luck % 25 == 0 and name not in self._failed:
            self._failed.add(name)
            return _error(500, "The server had an error.")
        near = difflib.get_close_matches(name.lower().partition(" ")[0], _SPELLINGS, n=1)
        text = json.dumps({"maker": _SPELLINGS[near[0]] if near else None})
        if luck % 100 == 1:
            text = f"```json\n{text}\n```"
        message = {"role": "assistant", "content": text}
        return 200, {
            "object": "chat.completion",
            "model": "stand-in",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": _usage(texts, text),
        }


class _Handler(BaseHTTPRequestHandler):
    server: _Service

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = self.server.answer(self.path, body)
        content = json.dumps(reply).encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            if status == 429:
                self.send_header("Retry-After-Ms", "200")
            self.end_headers()
            self.wfile.write(content)
        except ConnectionError:  # the caller was stopped
            pass

    def log_message(self, *_: Any) -> None:
        pass


def _embeddings(request: dict[str, Any]) -> Reply:
    texts = request["input"] if isinstance(request["input"], list) else [request["input"]]
    if not all(isinstance(text, str) and text for text in texts):
        return _error(400, "Each input must be text.")
    data = [{"index": at, "embedding": _vector(text)} for at, text in enumerate(texts)]
    return 200, {"object": "list", "model": "stand-in", "data": data, "usage": _usage(texts, "")}


def _vector(text: str) -> list[float]:
    counts, padded = [0] * DIMENSIONS, f" {text.lower()} "
    for at in range(len(padded) - 2):
        counts[zlib.crc32(padded[at : at + 3].encode()) % DIMENSIONS] += 1
    length = math.hypot(*counts)
    return [round(count / length, 4) for count in counts]


def _usage(prompts: list[str], reply: str) -> dict[str, int]:
    """A token is about four letters."""
    asked, said = sum(math.ceil(len(text) / 4) for text in prompts), math.ceil(len(reply) / 4)
    return {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}


def _error(status: int, message: str) -> Reply:
    return status, {"error": {"message": message}}
