"""The names under which a text is taken for a credential, so that renewing it changes no key."""

from __future__ import annotations

import functools
import re

_NAMES = frozenset(
    {"api_key", "apikey", "api_token", "access_token", "auth_token", "bearer_token"}
    | {"password", "passwd", "client_secret", "secret_key", "authorization", "cookie"}
    | {"proxy_authorization", "aws_access_key_id", "aws_secret_access_key", "aws_session_token"}
    | {"hf_token", "github_token"}
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OF_FORMAT_1 = r"""
    (?: password s? | passwd | pass_?phrase | (?:^|_) pwd | (?:db|user|smtp) _ pass
      | secret s? | token | (?:access|refresh|auth|api) _ tokens | credential s?
      | authori[sz]ation | (?:^|_) (?: o?auth | jwt | bearer ) | cookie s?
      | (?: api | access | secret | private | subscription | auth | app | application | client
          | signing | encryption | account | master | licen[cs]e | functions | service
        ) _? key s?
    ) (?: _ (?: hash | value | header | confirm | confirmation ) )? $"""
_INNOCENT_IN_FORMAT_1 = (
    r"(?:^|_)(?:per|first|last|next|page|continuation|eos|bos|pad|unk|sep|cls|mask|stop)_?token$"
)
_IN_A_QUERY_IN_FORMAT_1 = frozenset(
    {"key", "appid", "pass", "sig", "signature", "x-amz-signature", "x-goog-signature"}
)


def is_credential(name: object, value: object, in_query: bool = False) -> bool:
    return isinstance(name, str) and isinstance(value, str | bytes) and _is_listed(name[-64:])


@functools.lru_cache(maxsize=4096)
def _is_listed(name: str) -> bool:
    name = name.lower().replace("-", "_")
    return name in _NAMES or name.endswith("_api_key")  # as in OPENAI_API_KEY and X-Api-Key


def is_credential_in_format_1(name: object, value: object, in_query: bool = False) -> bool:
    """Journals of format 1 left far more out of their keys, and are still read by these rules."""
    if not isinstance(name, str):
        return False
    words = "_".join(_WORD.findall(name[-64:])).lower()
    if re.search(_OF_FORMAT_1, words, re.VERBOSE) and not re.search(_INNOCENT_IN_FORMAT_1, words):
        return True
    return in_query and name.lower() in _IN_A_QUERY_IN_FORMAT_1
