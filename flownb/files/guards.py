"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re

_SIGN = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"  # plain or full-width
_NEGATIVE_OR_DASH = r"-(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)?"
_PHONE = r"\+\(?[0-9][0-9 ().-]{5,}"
# Text that only looks guarded is guarded as well, so that taking one apostrophe off is exact.
_needs_guard = re.compile(rf"'*+(?:[\t\r]|(?!(?:{_NEGATIVE_OR_DASH}|{_PHONE})\Z)\s*{_SIGN})").match

may_hold_guard = re.compile(rb"' *+[^\w ,;\"]").search  # in UTF-8


def guarded(text: str) -> str:
    return f"'{text}" if _needs_guard(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _needs_guard(cell) else cell
