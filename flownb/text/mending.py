"""Values that are not the Python that was meant, each with the value that was."""

from __future__ import annotations

import ast
import json
import keyword
import re
from typing import NamedTuple

from flownb.engine import OPTIONS
from flownb.expressions import has_expression
from flownb.text.source import unwarned_filename
from flownb.text.syntax import Argument

FILE_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".txt", ".gz")
# The arguments and options that are the name of a field, or else a function.
KEYS = ("once", "on", "key")
_CHOICES = {
    "on_error": ("stop", "continue"),
    "on_partial": ("keep", "replace"),
    "executor": ("process",),
}
_USUALLY_TEXT = (*KEYS, "into", "module", "format", "sheet", "method", "encoding")
_CONSTANTS = {"true": "True", "false": "False", "none": "None", "null": "None"}
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "seconds": 1, "m": 60, "min": 60, "minutes": 60}
_MESSAGE_NAMES = ("row", "item", "record", "message", "msg", "x", "r", "_")
_NEXT_KEYWORD = re.compile(r"\s+(?:(?:with|and)\s+)?(?=[^\W\d]\w*\s*=(?!=))")


class Mend(NamedTuple):
    reason: str
    meant: str  # source text


def tree_of(text: str) -> ast.expr | None:
    """A value's syntax, if that is sound."""
    try:
        return ast.parse(f"({text})", unwarned_filename(), "eval").body
    except (SyntaxError, RecursionError, MemoryError):
        return None


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def field_expression(name: str, rest: str = "") -> str:
    """The source text of the expression that reads the field *name*."""
    path = f".{name}" if name.isidentifier() else f"[{name!r}]"
    return quoted("{{$" + path + rest + "}}")


def of_bad_syntax(item: Argument) -> Mend | None:
    text = item.text
    if keyword.iskeyword(text):
        return Mend(f"{text} is a word of Python's own. As a value it needs quotes.", quoted(text))
    if (time := re.fullmatch(r"(\d+\.?\d*) *([a-z]+)", text)) and time[2] in _SECONDS:
        return Mend("a time is a number of seconds.", f"{float(time[1]) * _SECONDS[time[2]]:g}")
    if re.fullmatch(r"https?://\S+|[~.]{0,2}/\S+|[\d*][\d*/-]*(?: +[\w*/-]+){4}", text):
        return Mend("text needs quotes.", quoted(text))
    if not item.keyword and (pair := re.fullmatch(r"(\w+) *: *(.+)", text)):
        return Mend("an argument is name=value.", f"{pair[1]}={pair[2]}")
    if tree_of(f"f({(parted := _NEXT_KEYWORD.sub(', ', text))})") and parted != text:
        return Mend("a comma is missing.", parted)
    return None


def of_unknown_name(item: Argument, name: str) -> Mend | None:
    """Where the undefined *name* in *item* can hardly be a variable that is yet to be set."""
    text = item.text
    if text == name and name.lower() in _CONSTANTS:
        return Mend(f"Python spells this {_CONSTANTS[name.lower()]}.", _CONSTANTS[name.lower()])
    if text in _CHOICES.get(item.keyword or "", ()):
        return Mend(f"{text} is text, so it needs quotes.", quoted(text))
    path = re.search(rf"(?<![\w\"'./]){re.escape(name)}[\w./-]*+(?![(\[])", text)
    if path and path[0].endswith(FILE_ENDINGS):
        meant = text[: path.start()] + quoted(path[0]) + text[path.end() :]
        return Mend(f"{name} is not defined. A file's name needs quotes.", meant)
    if loop := re.fullmatch(rf"{re.escape(name)} +in +(.+)", text):
        return Mend("a loop gives its item no name, as each step gets it.", loop[1])
    return None


def perhaps_meant(item: Argument, name: str) -> Mend | None:
    """What else than a variable the undefined *name* in *item* may stand for."""
    if item.text == name:
        is_a_word = name.istitle() and item.keyword not in (None, *OPTIONS)
        is_text = is_a_word or item.keyword in _USUALLY_TEXT
        return Mend("If it is text, it needs quotes.", quoted(name)) if is_text else None
    if name in _MESSAGE_NAMES and not item.stars and not item.text.startswith("lambda"):
        return Mend("If it stands for the message, use a lambda.", f"lambda {name}: {item.text}")
    if re.fullmatch(rf"{re.escape(name)} *(?:[<>]=?|[=!]=) *[-\d\"'].*", item.text):
        test = _as_expression(item.text.replace('"', "'"))
        return Mend("If it is a field, use an expression.", test)
    return None


def of_refused_value(item: Argument, *, is_test: bool) -> Mend | None:
    """For a string that a built-in or an option has refused."""
    match tree_of(item.text):
        case ast.Constant(value=str(text)) if text and not has_expression(text):
            if is_test:
                return Mend(
                    "a test is a function, or an expression in braces.", _as_expression(text)
                )
            is_number = item.keyword in OPTIONS and OPTIONS[item.keyword].example.isdecimal()
            if is_number and re.fullmatch(r"\d+(\.\d+)?", text):
                return Mend("a number takes no quotes.", text)
            if item.keyword == "on_error" and text in ("skip", "ignore"):
                return Mend('on_error is "stop" or "continue".', '"continue"')
    return None


def _as_expression(test: str) -> str:
    test = test.strip().removeprefix("{").removesuffix("}").strip()
    if "$" in test:
        return quoted("{{" + test + "}}")
    field, rest = re.split(r"(?= *[<>=!])|$", test, maxsplit=1)
    return field_expression(field, re.sub(r"^( *)=(?!=)", r"\1==", rest))


def with_equals_sign(option: str) -> str | None:
    """``retry 3``, ``retry: 3`` or a bare ``cache``, as the option that was meant."""
    found = re.fullmatch(r"(\w+) *(?::|==)? *(.*)", option)
    if found is None or found[1] not in OPTIONS:
        return None
    value = found[2][1:-1] if re.fullmatch(r"\([^()]*\)", found[2]) else found[2]
    return f"{found[1]}={value or OPTIONS[found[1]].example}"
