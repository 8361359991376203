"""Which names of fields, headers and query parameters stand for credentials."""

import functools
import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CREDENTIAL_NAME = re.compile(
    r"""(?: password s? | passwd | pass_?phrase | (?:^|_) pwd | (?:db|user|smtp) _ pass
          | secret s? | token | (?:access|refresh|auth|api) _ tokens | credential s?
          | authori[sz]ation | (?:^|_) (?: o?auth | jwt | bearer ) | cookie s?
          | (?: api | access | secret | private | subscription | auth | app | application | client
              | signing | encryption | account | master | licen[cs]e | functions | service
            ) _? key s?
        ) (?: _ (?: hash | value | header | confirm | confirmation ) )? $""",
    re.VERBOSE,
)
# Tokens of text and of paging, and measures of them.
_INNOCENT_NAME = re.compile(
    r"(?:^|_)(?:per|first|last|next|page|continuation|eos|bos|pad|unk|sep|cls|mask|stop)_?token$"
)
# Data has these too, as in a column of a text's tokens. So the value must look the part.
_AMBIGUOUS_NAME = re.compile(
    r"""(?<!access_)(?<!refresh_)(?<!auth_)(?<!api_)(?<!bearer_)(?<!session_)(?<!client_)
        (?: token | secret s? | cookie s? | credential s? | authori[sz]ation | (?:^|_) auth | bearer
        ) (?: _value )? $""",
    re.VERBOSE,
)
# These are ordinary field names, but credentials in a URL's query.
_QUERY_NAMES = frozenset(
    {"key", "appid", "pass", "sig", "signature", "x-amz-signature", "x-goog-signature"}
)


def is_credential(name: object, *, in_query: bool = False) -> bool:
    """Whether a field, header or query parameter of this name may hold a credential."""
    if not isinstance(name, str):
        return False
    return _names_a_credential(name[-64:]) or (in_query and name.lower() in _QUERY_NAMES)


def is_surely_credential(name: str) -> bool:
    """Whatever its value."""
    return is_credential(name) and not _is_ambiguous(name[-64:])


@functools.lru_cache(maxsize=4096)
def _is_ambiguous(name: str) -> bool:
    return bool(_AMBIGUOUS_NAME.search("_".join(_WORD.findall(name)).lower()))


@functools.lru_cache(maxsize=4096)
def _names_a_credential(name: str) -> bool:
    words = "_".join(_WORD.findall(name)).lower()
    return bool(_CREDENTIAL_NAME.search(words)) and not _INNOCENT_NAME.search(words)
