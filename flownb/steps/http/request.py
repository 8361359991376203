"""From a step's arguments and one message to the request that is sent."""

from __future__ import annotations

import base64
import contextlib
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import httpx
from pydantic import BaseModel, SecretStr

from flownb.engine import Permanent, Reader, function_or_template
from flownb.expressions import compile_text, split_text
from flownb.files.writing.encoding import encode_json
from flownb.masking import is_credential, remember_secret
from flownb.steps.http.url import UrlTemplate, as_text

DEFAULT_HEADERS = {"accept": "application/json, */*;q=0.8", "user-agent": "flownb"}
# These describe the bytes on the wire, which are ours to frame and to decode.
_OWN_HEADERS = ("content-length", "transfer-encoding", "accept-encoding")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_MASKED_SECRET = encode_json(SecretStr("any"))
_BOT_TOKEN = re.compile(r"bot(\d+:[\w-]{20,})")
_RANDOM_SEGMENT = re.compile(r"(?=.*[A-Z\d])[\w@-]{20,}")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(slots=True)
class Request:
    method: str
    url: httpx.URL  # with no user info: that has become a header
    headers: dict[str, str]  # by name in lower case
    body: bytes | None
    secrets: list[str]  # the credentials in all of these

    def __str__(self) -> str:
        # A query can hold a credential under any name, so none of it is shown.
        path, has_query, _ = self.url.raw_path.decode().partition("?")
        origin = f"{self.url.scheme}://{self.url.netloc.decode()}"
        return f"{self.method} {origin}{path[:300]}{'?…' if has_query else ''}"

    __repr__ = __str__


class RequestTemplate:
    """A request whose parts may depend on the message. The fixed parts are checked at once."""

    def __init__(self, url: Any, method: Any, params: Any, headers: Any, body: Any) -> None:
        self._url = UrlTemplate(url)
        self._has_body = body is not None
        self._parts = [function_or_template(part) for part in (method, params, headers, body)]
        self._cookie_checks = list(_cookie_checks(headers))
        readers = [*self._url.readers, *self._parts]
        self.templates = [reader.template for reader in readers if _varies(reader)]
        # This also remembers the credentials written here, before the step is first drawn.
        example = self._url.example() or httpx.URL("http://localhost")
        self._build(example, *map(_fixed_part, (method, params, headers, body)))

    def fill(self, message: Any, place: Any) -> Request:
        for check in self._cookie_checks:
            check(message, place)
        parts = [part(message, place) for part in self._parts]
        return self._build(self._url.fill(message, place), *parts)

    def host_for(self, message: Any, place: Any) -> bytes:
        return self._url.fill(message, place).netloc

    def _build(self, url: httpx.URL, method: Any, params: Any, headers: Any, body: Any) -> Request:
        method = ("POST" if self._has_body else "GET") if method is None else method
        if not (isinstance(method, str) and _TOKEN.fullmatch(method)):
            raise Permanent(f'the method must be a word such as "POST", not {method!r:.40}')
        if added := urlencode(list(_pairs(params, "params")), quote_via=quote).encode():
            url = _with_query(url, added)
        fields = {
            **DEFAULT_HEADERS,
            **({"content-type": "application/json"} if self._has_body else {}),
        }
        secrets = list(_credentials_in(body))
        if url.userinfo:
            login = f"{url.username}:{url.password}".encode()
            fields["authorization"] = f"Basic {base64.b64encode(login).decode()}"
            url = url.copy_with(userinfo=b"")
        fields.update(_header_fields(headers))
        fields.update(_trace_fields(headers))
        fields["accept-encoding"] = "identity" if "range" in fields else "gzip"
        secrets += [*_header_credentials(fields), *_path_credentials(url)]
        if url.query:
            query = parse_qsl(url.query.decode())
            secrets += [value for name, value in query if is_credential(name, in_query=True)]
        for secret in secrets:
            remember_secret(secret)
        content = _json_body(body) if self._has_body else None
        return Request(method.upper(), url, fields, content, secrets)


def _varies(reader: Reader) -> bool:
    return bool(reader.template and reader.template.spans)


def _fixed_part(argument: Any) -> Any:
    """What of *argument* is the same for every message."""
    if isinstance(argument, dict):
        return {name: _fixed_part(value) for name, value in argument.items()}
    return None if callable(argument) or _varies(function_or_template(argument)) else argument


def _with_query(url: httpx.URL, added: bytes) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL):
        return url.copy_with(query=url.query + b"&" + added if url.query else added)
    raise Permanent("params make the URL too long. Send them with json= instead.")


def _pairs(fields: Any, argument: str) -> Iterator[tuple[str, str]]:
    if fields is None:
        return
    if not isinstance(fields, Mapping):
        raise Permanent(f"{argument} must be a dict, not a {type(fields).__name__}")
    for name, given in fields.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if (text := as_text(value)) is not None:
                yield str(name), text


def _header_fields(headers: Any) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, given in _pairs(headers, "headers"):
        value, key = given.strip(), name.lower()
        if _CONTROL.search(value):
            raise Permanent(f"the value of the header {name} holds a line break or a control code")
        if key not in _OWN_HEADERS:
            separator = "; " if key == "cookie" else ", "
            fields[key] = fields[key] + separator + value if key in fields else value
    if not all(_TOKEN.fullmatch(str(name)) for name in headers or ()):
        raise Permanent("a header's name is one word such as X-Request-Id, with no : or space")
    return fields


def _trace_fields(headers: Mapping[str, Any] | None) -> dict[str, str]:
    """The headers that name the current span, unless the step's own say otherwise."""
    if "opentelemetry.trace" not in sys.modules:
        return {}
    from opentelemetry import context, propagate, trace

    fields: dict[str, str] = {}
    # The span alone: baggage is the application's data, which is not for every API that it calls.
    propagate.inject(fields, trace.set_span_in_context(trace.get_current_span(), context.Context()))
    fields = {name.lower(): value for name, value in fields.items()}
    return {} if any(str(name).lower() in fields for name in headers or ()) else fields


def _cookie_checks(headers: Any) -> Iterator[Any]:
    """Functions that raise if a value put into a Cookie header would add a second cookie."""

    def one_cookie(value: str) -> str:
        if ";" in value:
            raise Permanent("a value put into the header Cookie cannot hold a semicolon")
        return value

    for name, text in headers.items() if isinstance(headers, dict) else ():
        if str(name).lower() == "cookie" and isinstance(text, str) and len(split_text(text)) > 1:
            yield compile_text(text, one_cookie).function


def _header_credentials(fields: Mapping[str, str]) -> Iterator[str]:
    for name, value in fields.items():
        if not (is_credential(name) or (name.endswith("-key") and "idempotency" not in name)):
            continue
        scheme, _, token = value.partition(" ")
        if name == "cookie":
            yield from (cookie.partition("=")[2] for cookie in value.split(";"))
        yield token if token and name.endswith("authorization") else value
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                yield password or user


def _path_credentials(url: httpx.URL) -> Iterator[str]:
    """The address of a webhook or a bot is all that it takes to post there."""
    path = url.path
    yield from _BOT_TOKEN.findall(path)
    if "hook" in url.host or "hook" in path:
        yield from filter(_RANDOM_SEGMENT.fullmatch, path.split("/"))


def _credentials_in(body: Any, depth: int = 3) -> Iterator[str]:
    for name, value in body.items() if isinstance(body, dict) and depth else ():
        if isinstance(value, str) and is_credential(name):
            yield value
        yield from _credentials_in(value, depth - 1)


def _json_body(body: Any) -> bytes:
    try:
        content = encode_json(body)
        return encode_json(_revealed(body)) if _MASKED_SECRET in content else content
    except (TypeError, ValueError, RecursionError) as error:
        raise Permanent(f"json= cannot be sent as JSON: {error}") from None


def _revealed(value: Any) -> Any:
    """*value* with the text of each SecretStr, which would otherwise be sent as stars."""
    if isinstance(value, BaseModel):
        return _revealed(value.model_dump())
    if isinstance(value, dict):
        return {name: _revealed(field) for name, field in value.items()}
    if isinstance(value, list | tuple):
        return [_revealed(element) for element in value]
    return as_text(value) if isinstance(value, SecretStr) else value
