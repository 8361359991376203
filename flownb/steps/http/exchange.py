"""One request, through its redirects, to a value or a marked error."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import re
import time
import zlib
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_plus, urljoin

import httpx

from flownb.engine import (
    Answer,
    Busy,
    Permanent,
    Retryable,
    answer_in,
    carrying,
    meaning_of,
    retry_after,
)
from flownb.masking import HIDDEN, mask_text
from flownb.steps.http.connections import Pool, origin_of
from flownb.steps.http.request import DEFAULT_HEADERS, Request
from flownb.steps.http.url import parse_url

MAX_REDIRECTS = 10
_ERROR_BYTES = (
    65_536  # of a body that is not the result, read for the message and to reuse the line
)
_EXCERPT_CHARACTERS = 300
# Any other header may be a credential, whatever its name.
_HEADERS_FOR_ANY_ORIGIN = frozenset(
    {*DEFAULT_HEADERS, "accept-encoding", "accept-language", "content-type", "range"}
)


@dataclass(frozen=True)
class Client:
    pool: Pool
    timeout: float
    max_bytes: int

    def fetch(self, request: Request) -> Any:
        """The reply's value. An error is Retryable or Permanent, and holds no credential."""
        answer = Answer(is_outage=True)
        try:
            return self._follow(request)
        except httpx.TimeoutException:
            reason = f"took over {self.timeout:g} seconds. Allow more: http_request(..., timeout=)"
        except httpx.TransportError as error:
            reason = f"failed with {type(error).__name__}: {error}"
        except (Retryable, Permanent) as error:
            answer, reason = answer_in(error), str(error)
        # Raised out here, it is chained to nothing that holds the request.
        raise _error_for(answer, mask_text(f"{request} {_without_secrets(reason, request)}"))

    def _follow(self, request: Request) -> Any:
        deadline = time.monotonic() + self.timeout
        for _ in range(MAX_REDIRECTS + 1):
            response, content = self._exchange(request, deadline)
            if response.status_code >= 400:
                raise _status_error(response, content)
            if not response.has_redirect_location:
                return _value_of(response, content)
            request = _redirected(request, response)
        raise Permanent(f"was redirected more than {MAX_REDIRECTS} times")

    def _exchange(self, request: Request, deadline: float) -> tuple[httpx.Response, bytes]:
        headers = [(name.encode(), value.encode()) for name, value in request.headers.items()]
        sent = httpx.Request(request.method, request.url, headers=headers, content=request.body)
        connection = self.pool.take(request.url)
        try:
            with contextlib.closing(connection.send(sent, deadline)) as response:
                content = b""
                if response.status_code < 400 and not response.has_redirect_location:
                    content = _read(response, self.max_bytes)
                else:  # the status decides, whatever becomes of the body
                    with contextlib.suppress(Permanent, Retryable, httpx.TransportError):
                        content = _read(response, _ERROR_BYTES)
        except BaseException:
            connection.close()
            raise
        self.pool.give_back(connection)
        return response, content


def _read(response: httpx.Response, limit: int) -> bytes:
    received = io.BytesIO()
    for chunk in response.iter_raw():
        received.write(chunk)
        _check_size(received.tell(), limit)
    encoding = response.headers.get("content-encoding", "").lower()
    if encoding in ("", "identity") or not received.tell():
        return received.getvalue()
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise Permanent(f"was answered in the encoding {encoding[:40]!r}, though it asked for gzip")
    # httpx would inflate a whole chunk before its size could be checked.
    try:
        content = _inflate(received, encoding, limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Retryable(f"was answered with damaged {encoding} data: {error}") from None
    _check_size(len(content), limit)
    return content


def _inflate(received: io.BytesIO, encoding: str, most: int) -> bytes:
    if encoding == "deflate":
        inflater = zlib.decompressobj()
        content = inflater.decompress(received.getvalue(), most)
        if len(content) < most and not inflater.eof:
            raise EOFError("it ends too soon")
        return content
    received.seek(0)
    inflated = io.BytesIO()
    with gzip.open(received) as file:
        while inflated.tell() < most and (chunk := file.read(65_536)):
            inflated.write(chunk)
    return inflated.getvalue()


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Permanent(
            f"was answered with more than {limit:,} bytes. Allow more: "
            "http_request(..., max_bytes=)"
        )


def _value_of(response: httpx.Response, content: bytes) -> Any:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    says_json = kind.endswith(("/json", "+json"))
    text, damage = None, None
    # JSON is UTF-8 whatever charset is named beside it (RFC 8259), so that is tried first.
    for charset in dict.fromkeys(["utf-8", response.charset_encoding or "utf-8"]):
        try:
            text = content.decode(charset).removeprefix("\ufeff")
        except (LookupError, ValueError):
            text = None
            continue
        # Many servers call their JSON plain text, but the plain text 007 or null is no JSON.
        is_container = text.lstrip().startswith(("{", "["))
        if says_json or is_container:
            try:
                return json.loads(text)
            except RecursionError:
                raise Permanent("was answered with JSON that is nested too deeply") from None
            except ValueError as error:
                is_json_lines = str(error).startswith("Extra data")
                damage = str(error) if says_json and is_container and not is_json_lines else None
    if damage is not None:
        raise Retryable(f"was answered with damaged JSON: {damage}")
    return content if text is None else text


def _status_error(response: httpx.Response, content: bytes) -> Exception:
    status = response.status_code
    # Masked before it is cut, since half a credential would not be recognised.
    said = " ".join(mask_text(content.decode(errors="replace")).split())
    excerpt = said if len(said) <= _EXCERPT_CHARACTERS else said[:_EXCERPT_CHARACTERS] + "…"
    reason = f"was answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
    reason += f": {excerpt}" if excerpt else ""
    after = retry_after(response.headers)
    return _error_for(Answer(meaning_of(status, after), status, after), reason)


def _error_for(answer: Answer, text: str) -> Exception:
    kind = {"slow down": Busy, "try later": Retryable}.get(answer.meaning)
    return carrying(kind(text, after=answer.after) if kind else Permanent(text), answer)


def _redirected(request: Request, response: httpx.Response) -> Request:
    try:
        url = parse_url(urljoin(str(request.url), response.headers["location"]))
    except (Permanent, ValueError):
        raise Permanent("was redirected to something that is not an http or https URL") from None
    method, headers, body = request.method, dict(request.headers), request.body
    status = response.status_code
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        method, body = "GET", None
        headers.pop("content-type", None)
    is_upgrade = request.url.port is None and origin_of(url) == ("https", request.url.host, None)
    if origin_of(url) != origin_of(request.url) and not is_upgrade:
        headers = {name: headers[name] for name in headers if name in _HEADERS_FOR_ANY_ORIGIN}
        kept = [
            pair
            for pair in url.query.decode().split("&")
            if unquote_plus(pair.partition("=")[2]) not in filter(None, request.secrets)
        ]
        url = url.copy_with(query="&".join(kept).encode() or None)
        if body and mask_text(text := body.decode()) != text:
            raise Permanent(f"was redirected to {url.host}, which may not see its credentials")
    return Request(method, url, headers, body, request.secrets)


def _without_secrets(text: str, request: Request) -> str:
    """*text* without this request's credentials, also those too short to be remembered."""
    for secret in sorted(filter(None, request.secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return text
