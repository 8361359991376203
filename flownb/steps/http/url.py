"""URLs with expressions in them, filled so that each value stays one value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx
from pydantic import SecretStr

from flownb.engine import Permanent, Reader, template_reader
from flownb.expressions import compile_text, split_text
from flownb.masking import mask_text, remember_secret

MARK = "\0"  # stands before each value while a URL is put together

_IN_AUTHORITY = re.compile(r"[^/?#]*(?://[^/?#]*)?")
_BEFORE_PATH = re.compile(r"[^/?#]*")
_BEFORE_QUERY = re.compile(r"[^?#]*")
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d+)?")
_LABEL = re.compile(r"[\w-]+")
_UNFILLED = re.compile(r"\{([^\W\d]\w*)\}")
_text_of = compile_text("{{$}}", str).function


def as_text(value: Any) -> str | None:
    """*value* as an expression writes it into text. None for None, NaN and their like."""
    if isinstance(value, str):
        return value
    if isinstance(value, SecretStr):
        remember_secret(value.get_secret_value())
        return value.get_secret_value()
    return str(value) if isinstance(value, UUID | PurePath) else _text_of(value) or None


class UrlTemplate:
    """Text with expressions, or a function that gives a whole URL."""

    def __init__(self, url: Any) -> None:
        if callable(url):
            self._literals, self.readers = ["", ""], [Reader(url)]
            self._written = ["the function's result"]
            return
        if not isinstance(url, str | httpx.URL):
            raise Permanent(f"the URL must be text, not a {type(url).__name__}")
        self._literals, self.readers, self._written = [""], [], []
        for part in split_text(str(url).strip()):
            if isinstance(part, str):
                if slot := _UNFILLED.search(part):
                    raise Permanent(
                        f"nothing fills {slot[0]} in the URL. For the message's field, write "
                        f"{{{{$.{slot[1]}}}}}. For the braces themselves, write %7B and %7D."
                    )
                self._literals[-1] += part
            else:
                self._literals.append("")
                self._written.append(part.source)
                self.readers.append(template_reader(part.source))

    def example(self) -> httpx.URL | None:
        """It filled with stand-ins, to find mistakes early. None if its base is not yet known."""
        if self.readers and not self._literals[0]:
            return None
        return self._join(["1"] * len(self.readers))

    def fill(self, message: Any, place: Any) -> httpx.URL:
        return self._join([as_text(reader(message, place)) for reader in self.readers])

    def _join(self, values: Sequence[str | None]) -> httpx.URL:
        url = self._literals[0]
        for index, value in enumerate(values):
            written, following = self._written[index], self._literals[index + 1 :]
            if value is None:
                raise Permanent(f"{written} is null, so there is no URL to call")
            if not url:
                url = _base(value, MARK.join(following), written)
            elif _IN_AUTHORITY.fullmatch(url):
                url += _host_part(value, url, MARK.join(following), written)
            else:
                url += MARK + quote(value, safe="")
            url += following[0]
        # Servers resolve dot segments even when they are percent-encoded.
        for segment in _leading(_BEFORE_QUERY, url).split("/"):
            if MARK in segment and (value := segment.replace(MARK, "")) in ("", ".", ".."):
                raise Permanent(
                    f"the value {value!r} would change the URL's path, so it is refused"
                )
        return parse_url(url.replace(MARK, ""))


def parse_url(text: str) -> httpx.URL:
    """*text* as a URL that can be called."""
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536:
            return url
    except (httpx.InvalidURL, ValueError):
        pass  # its message may quote a part of the password
    shown = mask_text(_leading(_BEFORE_QUERY, text).rpartition("@")[2])
    raise Permanent(
        f"{shown[:200]!r} is not a valid URL. One starts with http:// or https:// and a host, "
        "holds no line break, and is under 65,536 characters."
    )


def _base(value: str, rest: str, written: str) -> str:
    base = value.strip()
    if not rest.startswith("://"):
        parse_url(base)
    elif base not in ("http", "https"):
        raise Permanent(f"{written} must be http or https")
    if rest and base != _leading(_BEFORE_QUERY, base):
        raise Permanent(f"{written} is the base of a longer URL, so it cannot hold ? or #")
    return base.rstrip("/") if rest.startswith("/") else base


def _host_part(value: str, before: str, rest: str, written: str) -> str:
    after = _leading(_BEFORE_PATH, rest)
    if "@" in after:
        return quote(value, safe="")
    ends_host = not after.strip(MARK) or after.startswith(":")
    if ends_host and not before.endswith(("/", "@", ".", ":", "-")):
        raise Permanent(f"{written} would run on from the URL's host. Put a / before it.")
    is_whole_host = ends_host and before.endswith(("/", "@"))
    if not (_HOST if is_whole_host else _LABEL).fullmatch(value):
        allowed = "a host name" if is_whole_host else "letters, digits and - only"
        raise Permanent(f"{written} is in the URL's host, so it must be {allowed}")
    return value


def _leading(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.match(text)
    return match[0] if match else ""
