"""A server on loopback that answers as the model services do, and a call of it by each client."""

import contextlib
import json
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHAT = {
    "choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": "fine"}}],
    "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
}


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    daemon_threads = True


@contextlib.contextmanager
def serving(answer):
    """*answer* takes a request's body, and gives a status, headers and a body. Gives the URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            status, headers, body = answer(
                self.rfile.read(int(self.headers["Content-Length"] or 0))
            )
            data = json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def limited(limit, latency, headers_for=lambda wait: {}):
    """An answer for ``serving``. A request costs its ``max_tokens``."""
    lock = threading.Lock()

    def answer(body):
        with lock:
            wait = limit.ask(time.monotonic(), json.loads(body or "{}").get("max_tokens", 1))
        if wait is not None:
            return 429, headers_for(wait), {"error": {"type": "rate_limit_error"}}
        time.sleep(latency)
        with lock:
            limit.done()
        return 200, {}, CHAT

    return answer


def by_openai(url):
    import openai

    with openai.OpenAI(base_url=url, api_key="k", max_retries=0) as client:
        client.chat.completions.create(model="m", messages=[])


def by_anthropic(url):
    import anthropic

    with anthropic.Anthropic(base_url=url, api_key="k", max_retries=0) as client:
        client.messages.create(model="m", messages=[], max_tokens=1)


def by_botocore(url):
    import botocore.config
    import botocore.session

    config = botocore.config.Config(retries={"total_max_attempts": 1})
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b", "region_name": "us-east-1"}
    session = botocore.session.get_session()
    client = session.create_client("bedrock-runtime", endpoint_url=url, config=config, **keys)
    client.invoke_model(modelId="m", body=b"{}")


def by_google(url):
    from google import genai

    client = genai.Client(api_key="k", http_options={"base_url": url})
    client.models.generate_content(model="m", contents="x")


def by_httpx(url):
    import httpx

    httpx.post(url, json={}, trust_env=False).raise_for_status()


def by_requests(url):
    import requests

    requests.post(url, json={}, timeout=30).raise_for_status()


def by_urllib(url):
    urllib.request.urlopen(url, b"{}", timeout=30).close()


async def by_aiohttp(url):
    import aiohttp

    async with aiohttp.ClientSession() as session, session.post(url, json={}) as reply:
        reply.raise_for_status()


CLIENTS = [
    by_openai,
    by_anthropic,
    by_botocore,
    by_google,
    by_httpx,
    by_requests,
    by_urllib,
    by_aiohttp,
]
