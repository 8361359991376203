"""Credentials known by their value, so that they are found under any name or none."""

import json
import threading
from collections.abc import Mapping
from itertools import chain
from typing import Any
from urllib.parse import quote, quote_plus

from flownb.masking.looks import may_be_a_credential
from flownb.masking.names import is_credential

MAX_SECRETS = 512
SECRET_LENGTHS = range(6, 8193)  # a shorter one would blot out ordinary words and numbers


class _Secrets:
    """The latest used secrets, each with its spellings."""

    def __init__(self) -> None:
        self._spellings: dict[str, tuple[str, ...]] = {}  # the latest used is last
        self._index: tuple[list[str], set[str]] | None = ([], set())  # and how each one starts
        self._lock = threading.Lock()

    def add(self, secret: str) -> None:
        with self._lock:
            known = self._spellings.pop(secret, ())
            self._spellings[secret] = known or _spellings(secret)
            if len(self._spellings) > MAX_SECRETS:
                del self._spellings[next(iter(self._spellings))]
            if not known:
                self._index = None

    def found_in(self, text: str) -> list[str]:
        spellings, starts = self._index or self._indexed()
        size = SECRET_LENGTHS.start
        if len(text) < len(spellings) and starts.isdisjoint(
            [text[start : start + size] for start in range(len(text) - size + 1)]
        ):
            return []
        return [spelling for spelling in spellings if spelling in text]

    def _indexed(self) -> tuple[list[str], set[str]]:
        with self._lock:
            spellings = sorted(chain(*self._spellings.values()), key=len, reverse=True)
            self._index = spellings, {each[: SECRET_LENGTHS.start] for each in spellings}
            return self._index


_secrets = _Secrets()


def remember_secret(value: str) -> None:
    """Hide *value* wherever it turns up in masked text. The latest MAX_SECRETS are kept."""
    if len(value) in SECRET_LENGTHS:
        _secrets.add(value)


def remember_credentials_among(variables: Mapping[str, Any]) -> None:
    """Those such as ``OPENAI_API_KEY``, of a notebook or the environment."""
    for name in filter(is_credential, list(variables)):
        value = variables.get(name)
        is_one_word = type(value) is str and len(value) >= 8 and len(value.split()) == 1
        if is_one_word and not str(value).startswith("/") and may_be_a_credential(str(value)):
            remember_secret(str(value))


def secrets_in(text: str) -> list[str]:
    """The spellings of remembered secrets in *text*, longest first."""
    return _secrets.found_in(text)


def _spellings(secret: str) -> tuple[str, ...]:
    raw = secret.encode(errors="replace")
    escaped = json.dumps(secret)[1:-1]
    in_urls = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return tuple({secret, repr(secret)[1:-1], escaped, escaped.replace("/", "\\/"), *in_urls})
