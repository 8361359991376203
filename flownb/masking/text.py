"""Hides credentials in text."""

import re
from urllib.parse import unquote

from flownb.masking.looks import KNOWN_KEY, is_a_basic_login, may_be_a_credential
from flownb.masking.names import is_credential, is_surely_credential
from flownb.masking.remembered import secrets_in

HIDDEN = "***"

# Each pattern starts only at the start of a word and never backtracks, so a search is linear.
_USER_INFO = re.compile(r"""(?<=://)[^\s/?#"<>]+(?=@)""")
_SCHEME_VALUE = re.compile(r"\b(Bearer|bearer|Basic) ++([\w.~+/-]++=*+)")
_NAME = re.compile(r"""(?<![\w.%-])([\w.%-]++)(\\?["']\]?)?[ \t]*+(=(?!=)|:(?!//))[ \t]*+""")
_QUOTED = re.compile(
    r"""[bfrBFR]{0,2}(?: \"\"\"((?:(?!\"\"\").)*+) | '''((?:(?!''').)*+)
      | "((?:[^"\\\n]|\\.)*+) | '((?:[^'\\\n]|\\.)*+) | \\"((?:(?!\\").)*+)
      | [(\[](?=["'])([^)\]\n]*+) )""",
    re.VERBOSE | re.DOTALL,
)
_BARE = re.compile(r"""[^\s"'&,;()\[\]{}<>]++""")
_QUERY_VALUE = re.compile(r"""[^\s"'&#<>]++""")
_REST_OF_LINE = re.compile(r"""[^\r\n"']++""")
_PROSE = re.compile(r"(?:[A-Za-z][a-z]{0,14}|\d{1,3}) [a-z]")
_LONG_WORD = re.compile(r"(?<![\w+/-])(?=[\w+/-]{16})[\w+/-]++=*+", re.ASCII)
_CALLED_A_KEY = re.compile(
    r"(?i)\b(?:(?:api|access|secret|subscription)[ _-]?key|(?:access|api|auth|invalid) token"
    r"|password)\W{1,3}(?:[a-z]{1,12}\W{1,3}){0,3}$"
)


def mask_text(text: str) -> str:
    """*text* with the credentials in its URLs, headers, source code and reprs hidden."""
    masked = text
    for secret in secrets_in(text):
        masked = masked.replace(secret, HIDDEN)
    if len(masked) > 10:
        masked = _LONG_WORD.sub(_hide_if_called_a_key, KNOWN_KEY.sub(HIDDEN, masked))
    if "@" in masked:
        masked = _USER_INFO.sub(HIDDEN, masked)
    if "earer " in masked or "Basic " in masked:
        masked = _SCHEME_VALUE.sub(_hide_scheme_value, masked)
    if "=" in masked or ":" in masked:
        masked = _hide_named_values(masked)
    return text if masked == text else masked


def _hide_scheme_value(match: re.Match[str]) -> str:
    scheme, value = match.groups()
    word = value.rstrip(".")
    if scheme == "Basic":
        is_hidden = is_a_basic_login(word) or (len(word) >= 16 and may_be_a_credential(word))
    else:
        is_hidden = may_be_a_credential(word)
    return f"{scheme} {HIDDEN}" if is_hidden else match[0]


def _hide_if_called_a_key(match: re.Match[str]) -> str:
    """As in "Incorrect API key provided: ..."."""
    start = match.start()
    is_called_one = _CALLED_A_KEY.search(match.string, max(0, start - 70), start)
    return HIDDEN if is_called_one and may_be_a_credential(match[0]) else match[0]


def _hide_named_values(text: str) -> str:
    pieces = []
    copied = position = 0
    while named := _NAME.search(text, position):
        position = named.end()
        if span := _credential_after(named):
            pieces += [text[copied : span[0]], HIDDEN]
            copied = position = span[1]
    return "".join([*pieces, text[copied:]])


def _credential_after(named: re.Match[str]) -> tuple[int, int] | None:
    """Where the value is that follows ``name=`` or ``name:``, if it is a credential."""
    text, start = named.string, named.end()
    name, closing_quote, sign = named.groups()
    in_query = sign == "=" and text[named.start() - 1 : named.start()] in ("?", "&")
    if not is_credential(unquote(name), in_query=in_query):
        return None
    is_sure = in_query or is_surely_credential(unquote(name))
    if quoted := _QUOTED.match(text, start):
        inside = quoted[group := quoted.lastindex or 0]
        is_sure |= text[start] == "(" and name.lower().endswith("auth")  # a user and a password
        return quoted.span(group) if inside and (is_sure or may_be_a_credential(inside)) else None
    if in_query:
        value = _QUERY_VALUE.match(text, start)
    elif sign == ":" and not closing_quote and name.lower().endswith(("cookie", "authorization")):
        value = _REST_OF_LINE.match(text, start)
    elif sign == ":" and _PROSE.match(text, start):
        return None
    else:
        value = _BARE.match(text, start)
    if value is None or value[0] in ("None", "null", "True", "true", "False", "false"):
        return None
    is_code = text.startswith(("(", "["), value.end())  # such as os.environ["KEY"]
    return None if is_code or not (is_sure or may_be_a_credential(value[0])) else value.span()
