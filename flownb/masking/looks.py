"""What a credential looks like, as against a word, a number or a sentence."""

import base64
import contextlib
import re

# Their makers give these a start of their own, so they are known wherever they stand.
KNOWN_KEY = re.compile(
    r"""(?<![\w-]) (?:
        sk-(?!learn)[\w-]{8,}+ | [sr]k_(?:live|test)_\w{8,}+ | (?:whsec|gsk|npm|r8|hf)_[^\W_]{20,}+
      | gh[pousr]_[^\W_]{16,}+ | github_pat_\w{20,}+ | (?:glpat|xai|pplx|pypi|tvly)-[\w-]{20,}+
      | xox[abeprs]-[\w-]{10,}+ | A[KS]IA[A-Z\d]{16}\b | AIza[\w-]{30,}+ | ya29\.[\w-]{20,}+
      | SG\.[\w-]{20,}+\.[\w-]++ | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
    )
    | (?<=hooks\.slack\.com/services/)[\w/]++ | (?<=/api/webhooks/)\d++/[\w-]++
    | (?<=/bot)\d{6,}+:[\w-]{20,}+
    | (?<=PRIVATE\ KEY-----)(?:[\w+/=\s]|\\[nr]){16,}+""",
    re.VERBOSE | re.ASCII,
)

_PIECE = re.compile(r"[!-~]{6,}")
_NAMED_THING = re.compile(r"\W*(?:[A-Z][A-Za-z]*-?[\d.]{1,4}[a-z]?|[\d.,:/-]{1,11}[a-z]{0,3})\W*")
_SAYS_SO = re.compile(r"(?i)[a-z][_-]?(?:secret|token|passw)|(?:secret|token)[_-]|\w=\w")
_CHANGE_OF_CASE = re.compile(r"[a-z][A-Z]")
_SCHEME = re.compile(r"(?i)\s*(?:bearer|basic|token|key|apikey|digest) \S+\s*")
LONGEST_WORD = 23


def may_be_a_credential(text: str) -> bool:
    """For a value whose name suggests one. False for words, numbers and the likes of COVID-19."""
    return bool(_SCHEME.fullmatch(text[:200]) or "=" in text[1:40].partition(" ")[0]) or any(
        map(_is_no_word, _PIECE.findall(text[:2000]))
    )


def _is_no_word(piece: str) -> bool:
    if _NAMED_THING.fullmatch(piece):
        return False
    has_digits, longest = any(map(str.isdigit, piece)), max(map(len, piece.split("-")))
    is_odd = _SAYS_SO.search(piece) or len(_CHANGE_OF_CASE.findall(piece)) > 2
    return has_digits or longest > LONGEST_WORD or bool(is_odd)


def is_a_basic_login(text: str) -> bool:
    with contextlib.suppress(ValueError):
        login = base64.b64decode(text + "==", validate=False).decode()
        return ":" in login and login.isprintable()
    return False
