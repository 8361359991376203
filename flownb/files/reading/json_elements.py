"""The elements of one JSON array, decoded a run at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flownb.files.reading.counting import count_byte
from flownb.files.reading.errors import TOO_DEEP, Damage
from flownb.files.reading.feed import Feed
from flownb.files.reading.json_nesting import Nesting, Openers
from flownb.files.reading.json_values import UNREADABLE, decode, decode_common, explain
from flownb.files.reading.parser import Chunks
from flownb.files.reading.sources import BLOCK

STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
CUT_OFF = "the file ends before its JSON does, so it was cut off. Get the whole file."

_BLANKS = b" \t\r\n"
_SPACE = re.compile(rb"[ \t\r\n]*+")
_COMMA = re.compile(rb"[ \t\r\n]*+,[ \t\r\n]*+")
_BETWEEN_RECORDS = re.compile(rb'[}\]]\s*+,\s*+[{\[]|^"\s*+,\s*+"$')
_ENDING = re.compile(rb"(?:[\]}][ \t\r\n]*+)?[\]}]\Z")
_FOLLOWING = re.compile(rb'([ \t\r\n]*+,[ \t\r\n]*+)[\[{](?:\s*+"[^"]*+")?')
_JOINT = 128  # bytes looked at on each side of a comma
_CLOSER = {b"{": b"}", b"[": b"]"}


def next_mark(feed: Feed) -> bytes:
    """Take white space, and return the byte after it without taking it; empty at the end."""
    while True:
        if (space := _SPACE.match(feed.buffer)) and space.end():
            feed.take(feed.head(space.end()))
        if feed.buffer or not feed.more():
            return feed.head(1)


def unexpected(feed: Feed, wanted: str) -> Damage:
    if not feed.buffer:
        return feed.damage(CUT_OFF)
    found = feed.head(30).decode(errors="replace")
    return feed.damage(f"this is not valid JSON: expected {wanted}, found {found!r}. Mend it.")


def take_mark(feed: Feed, *marks: bytes) -> bytes:
    if (mark := next_mark(feed)) not in marks:
        raise unexpected(feed, " or ".join(repr(mark.decode()) for mark in marks))
    feed.take(mark)
    return mark


def elements(feed: Feed, *, may_read_ahead: bool = False) -> Chunks:
    """Read the array at the feed's head, through its closing bracket."""
    take_mark(feed, b"[")
    if next_mark(feed) == b"]":
        feed.take(b"]")
        return
    runs, next_guess, patience = Runs(feed), 0, 0
    while True:
        run = runs.next()
        try:
            records = decode(b"".join((b"[", run, b"]")))
        except UNREADABLE:
            records = None
        if records is None:
            yield from _one_by_one(feed, run)
        else:
            feed.take(run, count_byte(run, b"\n"))
            yield records
            if may_read_ahead and not runs.has_more and (start := feed.offset) >= next_guess:
                yield from _while_alike(feed, run)
                has_paid = feed.offset - start > BLOCK
                patience = 0 if has_paid else 2 * patience + BLOCK
                runs, next_guess = Runs(feed), feed.offset + patience
        if take_mark(feed, b",", b"]") == b"]":
            return


def _while_alike(feed: Feed, taken: bytes) -> Chunks:
    """Spare the scan by cutting where the text is as it is after `taken`, such as `]}, {"id"`.

    Only a cut between elements leaves valid JSON, so the decoder checks each guess.
    """
    ending, following = _ENDING.search(taken[-_JOINT:]), _FOLLOWING.match(feed.peek(_JOINT))
    if not (ending and following):
        return
    joint, gap = ending[0] + following[0], len(following[1])
    while True:
        block, start = feed.peek(BLOCK), 0
        openers = Openers(block)
        while (found := block.rfind(joint, start + gap, openers.reach(start))) >= 0:
            end = found + len(ending[0])
            run = block[start:end]
            try:
                records = decode_common(b"".join((b"[", memoryview(run)[gap:], b"]")))
            except UNREADABLE:
                return
            feed.take(run, count_byte(run, b"\n"))
            yield records
            start = end
        if not start:
            return


class Runs:
    """Cuts an array's text between elements."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._nesting = Nesting()
        self._scanned = feed.offset
        self._cuts: list[int] = []  # offsets in the file, the nearest last

    @property
    def has_more(self) -> bool:
        """Whether the next run is already known."""
        return bool(self._cuts)

    def next(self, *, single: bool = False) -> bytes:
        """The text of some whole elements at the feed's head, or of the first. It is not taken."""
        feed, cuts = self._feed, self._cuts
        if (first := next_mark(feed)) in b",]}":
            raise unexpected(feed, "a value")
        while cuts and cuts[-1] <= feed.offset:
            cuts.pop()
        if not cuts:
            self._scan(first, single=single)
        return feed.head(cuts.pop() - feed.offset).rstrip(_BLANKS)

    def _scan(self, first: bytes, *, single: bool) -> None:
        feed = self._feed
        if first not in _CLOSER:  # a comma ends it, and the last scan may not have looked for those
            self._nesting, self._scanned = Nesting(), feed.offset
        start = max(self._scanned - feed.offset, 0)
        while not self._nesting.too_deep:
            if start == len(feed.buffer) and not feed.more_of_record():
                raise self._unfinished()
            block = bytes(memoryview(feed.buffer)[start : start + BLOCK])
            ends = self._nesting.ends(block, every=single)
            self._scanned = feed.offset + start + len(block)
            if len(ends):
                feed.check_size(start + int(ends[0]))
                cuts = [int(ends[0])] if single else _few_objects_apart(ends, Openers(block))
                self._cuts += (feed.offset + start + cut for cut in reversed(cuts))
                return
            start += len(block)
        raise feed.damage(TOO_DEEP)

    def _unfinished(self) -> Damage:
        """The file ends inside an element: it was cut off, or a fault hides the element's end."""
        feed = self._feed
        text = feed.head(16 * BLOCK).decode(errors="ignore")
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            if not error.msg.startswith("Unterminated") and re.search(r"[,\]}]", text[error.pos :]):
                return explain(error, b"", feed.line, feed.offset)
        except UNREADABLE:
            pass
        return feed.damage(CUT_OFF)


def _few_objects_apart(ends: NDArray[np.intp], openers: Openers) -> list[int]:
    """Some of `ends`, and the last of them."""
    cuts, at = [0], -1
    while at < len(ends) - 1:
        at = max(int(ends.searchsorted(openers.reach(cuts[-1]), "right")) - 1, at + 1)
        cuts.append(int(ends[at]))
    return cuts[1:]


def _one_by_one(feed: Feed, run: bytes) -> Chunks:
    """Read a run that holds a fault. Stops early at a missing comma, for the caller to report."""
    good: list[Any] = []
    taken = start = done = 0
    for end in _every_end(run + b","):
        if end < start:
            continue
        raw = run[start:end].rstrip(_BLANKS)
        try:
            good.append(decode(raw))
            done = start + len(raw)
        except UNREADABLE as error:
            if good:
                feed.take(run[taken:done])
                yield good
                good, taken = [], done
            feed.take(run[taken:start])
            if not raw:
                raise unexpected(feed, "a value") from None
            damage = explain(error, raw, feed.line, feed.offset)
            feed.step_over(raw)
            taken = done = start + len(raw)
            after = run[taken : taken + BLOCK].lstrip(_BLANKS)[:1] or next_mark(feed)
            if after not in (b",", b"]") or not _is_one_element(raw):
                raise damage from None
            yield damage
        if not (comma := _COMMA.match(run, done)):
            break
        start = comma.end()
    if good:
        feed.take(run[taken:done])
        yield good


def _every_end(text: bytes) -> Iterator[int]:
    nesting = Nesting()
    for start in range(0, len(text), BLOCK):
        yield from (nesting.ends(text[start : start + BLOCK], every=True) + start).tolist()


def _is_one_element(raw: bytes) -> bool:
    """False if a lost bracket or stray quote may have made several elements look like one."""
    if _CLOSER.get(raw[:1], raw[-1:]) != raw[-1:]:
        return False
    return not any(_BETWEEN_RECORDS.search(text[0]) for text in re.finditer(STRING, raw, re.S))
