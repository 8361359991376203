"""A flow's text as logical lines of tokens, with errors that point into it."""

from __future__ import annotations

import bisect
import itertools
import re
import tokenize
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from flownb.errors import DefinitionError

MAX_CHARACTERS = 1_000_000
MAX_BRACKET_DEPTH = 100

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\u2033", '"')
    | dict.fromkeys("\u2018\u2019\u201a\u00b4\u2032`", "'")
    | dict.fromkeys("\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff", "")
    | {"\u2192": "->", "\u2264": "<=", "\u2265": ">=", "\u2260": "!="}
    | {chr(ord(mark) + 0xFEE0): mark for mark in "(),:="}  # their full-width forms
)
_BARE_EXPRESSION = re.compile(r"\{\{([^{}]*\$[^{}]*)\}\}|(\$[^,(){}]*)")
_UNWARNED = re.compile("<flow, as typed>")
_LAYOUT = {tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER}


def unwarned_filename() -> str:
    """Python keeps its warnings about code of this name to itself, as they would come at each key.

    ``catch_warnings`` would not do, since it changes every thread's filters.
    """
    if not any(rule[3] == _UNWARNED for rule in warnings.filters[:]):
        warnings.filterwarnings("ignore", module=_UNWARNED.pattern)
    return _UNWARNED.pattern


class Token(NamedTuple):
    kind: int
    text: str
    start: int
    end: int
    depth: int  # the number of brackets around it; a bracket is outside itself

    def is_mark(self, mark: str) -> bool:
        return self.text == mark and self.kind == tokenize.OP


class Source:
    """The text with plain line ends. Every position in this package is an offset into it."""

    def __init__(self, written: str) -> None:
        if len(written) > MAX_CHARACTERS:
            raise DefinitionError(
                f"the text has {len(written):,} characters, and the limit is {MAX_CHARACTERS:,}. "
                "Keep data in a variable, and name that in the flow."
            )
        self.text = re.sub(r"\r\n?", "\n", written.removeprefix("\ufeff"))
        self.lines = self.text.split("\n")
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]
        # Both are filled in by logical_lines.
        self.comments: list[Token] = []
        self.lines_in_strings: set[int] = set()

    def line_of(self, offset: int) -> int:
        """The number of the line that holds *offset*, from 1."""
        return min(bisect.bisect_right(self._starts, offset), len(self.lines))

    def start_of(self, line: int) -> int:
        return min(self._starts[min(line, len(self._starts)) - 1], len(self.text))

    def line_start(self, offset: int) -> int:
        return self.start_of(self.line_of(offset))

    def next_line_start(self, offset: int) -> int:
        return self.start_of(self.line_of(offset) + 1)

    def margin(self, offset: int) -> str:
        """The indentation of the line that holds *offset*."""
        line = self.lines[self.line_of(offset) - 1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def error(self, reason: str, offset: int) -> DefinitionError:
        line = self.line_of(offset)
        return DefinitionError(reason, line, offset - self.start_of(line), self.lines[line - 1])

    def slip(self, reason: str, start: int, end: int, meant: str) -> DefinitionError:
        """An error at *start* that shows its line with *meant* in the place of all up to *end*."""
        before, after = (
            self.text[self.line_start(start) : start],
            self.text[end:].partition("\n")[0],
        )
        return self.error(f"{reason} Write: {(before + meant + after).strip()}", start)

    def logical_lines(self) -> Iterator[list[Token]]:
        """The tokens of each statement, without comments. Brackets are known to match."""
        if unreadable := re.search("[\0\ud800-\udfff]", self.text):
            raise self._stray(unreadable.start())
        # Indentation is judged by the parser, which ignores that of wire lines.
        bare = [line.lstrip(" \t\f") + "\n" for line in self.lines]
        origins = [end - len(line) for end, line in zip(self._starts[1:], bare, strict=True)]
        origins.append(len(self.text))
        tokens: list[Token] = []
        opened: list[Token] = []
        end = 0
        try:
            for kind, text, first, last, _ in tokenize.generate_tokens(iter(bare).__next__):
                if kind in _LAYOUT:
                    continue
                if kind == tokenize.NEWLINE:
                    if tokens:
                        yield tokens
                    tokens = []
                    continue
                start, end = origins[first[0] - 1] + first[1], origins[last[0] - 1] + last[1]
                # From Python 3.12, stray characters come as operators, or as parts of names.
                if kind == tokenize.ERRORTOKEN or (kind == tokenize.OP and text in ("$", "?", "`")):
                    raise self._stray(start)
                if kind == tokenize.NAME and not text.isidentifier():
                    sound = itertools.takewhile(lambda letter: f"_{letter}".isidentifier(), text)
                    raise self._stray(start + len(list(sound)) % len(text))
                if kind == tokenize.OP and text in (")", "]", "}"):
                    self._close(opened, text, start)
                token = Token(kind, text, start, end, len(opened))
                (self.comments if kind == tokenize.COMMENT else tokens).append(token)
                if first[0] != last[0]:
                    self.lines_in_strings.update(range(first[0] + 1, last[0] + 1))
                elif kind == tokenize.OP and text in _CLOSERS:
                    opened.append(token)
                    if len(opened) > MAX_BRACKET_DEPTH:
                        raise self.error(f"brackets nest more than {MAX_BRACKET_DEPTH} deep", start)
        except (tokenize.TokenError, SyntaxError):
            if opened and not self.text[end:].strip():
                raise self.error(
                    f"this {opened[-1].text} is never closed", opened[-1].start
                ) from None
            raise self._stray(end) from None

    def _close(self, opened: list[Token], bracket: str, offset: int) -> None:
        if not opened:
            raise self.error(f"this {bracket} closes nothing", offset)
        expected = _CLOSERS[opened.pop().text]
        if bracket != expected:
            raise self.error(f"expected {expected} here, not {bracket}", offset)

    def _stray(self, offset: int) -> DefinitionError:
        rest = self.text[offset:].lstrip(" \t\n")
        offset = len(self.text) - len(rest)
        if not rest or re.match(r"""[A-Za-z]{0,2}["']""", rest):
            return self.error("this string is never closed", offset)
        line = rest.partition("\n")[0]
        if rest[0] == "$":
            return self._unquoted_expression(offset)
        if _LOOKALIKES.get(ord(rest[0])) is None and not rest[0].isspace():
            return self.error(f"{rest[0]!r} cannot stand here", offset)
        reason = f"{rest[0]!r} only looks like {_LOOKALIKES.get(ord(rest[0]), ' ')!r}."
        if rest[0].isspace():
            reason = f"{rest[0]!r} only looks like a space. Type a plain one."
        elif _LOOKALIKES[ord(rest[0])] in ("'", '"'):
            reason = f"{rest[0]} is a curly quote, and Python needs straight ones."
        elif not _LOOKALIKES[ord(rest[0])]:
            reason = f"{rest[0]!r} is here, though it cannot be seen."
        return self.slip(reason, offset, offset + len(line), plainly(line))

    def _unquoted_expression(self, offset: int) -> DefinitionError:
        reason = 'an expression goes in quotes, such as "{{$.delay > 15}}"'
        start = self.line_start(offset)
        found = _BARE_EXPRESSION.search(self.text[start:].partition("\n")[0])
        if found is None or not found.start() <= offset - start < found.end():
            return self.error(reason, offset)
        meant = '"{{' + (found[1] or found[2]).strip().replace('"', "'") + '}}"'
        mended = self.slip(f"{reason}.", start + found.start(), start + found.end(), meant)
        return self.error(mended.reason, offset)


def plainly(text: str) -> str:
    """With plain characters for those that a word processor or a web page has put in."""
    return re.sub(r"[^\S\t\n]", " ", text).translate(_LOOKALIKES)
