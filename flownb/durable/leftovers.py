"""What an earlier attempt in this process has done to the user's own objects.

A new process makes its data afresh. In the same one, the steps may have edited the items and the
arguments, and iterators have been read, so a replay must first put these back as they came.
"""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

from flownb.engine import (
    CannotResume,
    Lazy,
    LoopRecord,
    Path,
    Saved,
    StreamSource,
    make_like,
    private_copy,
    source_in,
)
from flownb.files.reading import Records
from flownb.identity.values import UNKNOWN, Unreadable, fingerprint

_FROM_THE_START = "a durable run reads its source from the start again"

_of_run: weakref.WeakValueDictionary[str, Leftovers] = weakref.WeakValueDictionary()
# Running a flow's cell again lets go of its last run, which can still be resumed.
_of_flow: dict[str, Leftovers] = {}


class _Stream(NamedTuple):
    """What an outermost loop read."""

    text: str
    first: int  # the fingerprint of its first item
    rewound: Rewound | None


class Rewound:
    """The items that were taken from an iterator, and then the rest of it."""

    broken = False

    def __init__(self, origin: Any, taken: list[Any], rest: Iterator[Any]) -> None:
        self.origin, self._taken, self._rest = origin, taken, rest

    def __iter__(self) -> Iterator[Any]:
        yield from self._taken
        self.broken = True
        for item in self._rest:
            self._taken.append(item)
            self.broken = False
            yield item
            self.broken = True
        self.broken = False


class Leftovers:
    def __init__(self) -> None:
        # For each step, the digests of its arguments as they were left, and as they came.
        self.arguments: dict[str, tuple[bytes, bytes]] = {}
        self._edits: list[tuple[Any, Any, bytes]] = []
        self._undone: list[tuple[tuple[Any, Any, bytes], Saved]] = []
        # By the id of each iterator or open file that was read: it, and its items from the start.
        self._read: dict[int, tuple[Any, Rewound | Records | None]] = {}
        self._streams: dict[Path, _Stream] = {}

    @classmethod
    def of(cls, run_id: str) -> Leftovers:
        return _of_run.setdefault(run_id, cls())

    def keep_for(self, flow_name: str, *, is_needed: bool) -> None:
        """Unless it *is_needed*, it lasts only as long as its run."""
        self._undone = []
        if is_needed:
            _of_flow[flow_name] = self
        elif _of_flow.get(flow_name) is self:
            del _of_flow[flow_name]

    def note_sources(self, root: LoopRecord) -> None:
        seen = set()
        for record in itertools.islice(root.walk(), 1, None):
            source, origin = source_in(record), source_in(record).origin
            used = origin.origin if isinstance(origin, Rewound) else _used_up_by_reading(origin)
            if used is None or not record.status:
                continue
            # Where two loops have read one iterator, neither has all its items.
            is_shared = id(used) in seen and not isinstance(origin, Records)
            again = None if is_shared else _from_the_start(record)
            seen.add(id(used))
            self._read[id(used)] = used, again
            if not source.reading.inner and not isinstance(origin, Records):
                first = source.contents.came(0)
                rewound = again if isinstance(again, Rewound) else None
                self._streams[record.path] = _Stream(source.reading.text, first, rewound)

    def note_edit(self, edited: Any, as_it_came: Any, digest_as_left: bytes) -> None:
        self._edits.append((edited, as_it_came, digest_as_left))

    def undo_edits(self, digest: Callable[[Any], bytes]) -> None:
        """An object that the user has changed since is left as it is, and counts as new."""
        while self._edits:
            edited, as_it_came, digest_as_left = edit = self._edits.pop()
            with contextlib.suppress(Unreadable):
                if digest(edited) == digest_as_left:
                    self._undone.append((edit, Saved([edited])))
                    make_like(edited, private_copy(as_it_came))

    def redo_edits(self) -> None:
        """For an attempt that has done nothing after all."""
        while self._undone:
            edit, saved = self._undone.pop()
            saved.restore(edit[0])
            self._edits.append(edit)

    def source(
        self, path: Path, lazy: Lazy | None, unpack: Callable[[], tuple[Any, Any]]
    ) -> tuple[Any, Any]:
        """Data is looked at again. Any other source that can go on is not made twice."""
        stream = self._streams.get(path)
        if not (stream and lazy and lazy.text == stream.text and not lazy.repeats_no_work()):
            stream = None
        elif stream.rewound and not stream.rewound.broken:
            return stream.rewound, None
        value, context = unpack()
        if (earlier := self._read.get(id(_used_up_by_reading(value)))) is not None:
            used, again = earlier
            if again is None or (isinstance(again, Rewound) and again.broken):
                raise CannotResume(
                    f"{_FROM_THE_START}, and its {type(used).__name__} has been read already. "
                    "Make it again under the same name, then resume."
                )
            return again, context
        if stream and stream.first != UNKNOWN and isinstance(value, Iterator):
            return _starting_with(stream.first, value), context
        return value, context


def _used_up_by_reading(source: Any) -> Any:
    if isinstance(source, Records):
        return getattr(source._source, "file", None)
    return source if isinstance(source, Iterator | AsyncIterator) else None


def _from_the_start(record: LoopRecord) -> Rewound | Records | None:
    source, origin = source_in(record), source_in(record).origin
    if isinstance(origin, Rewound | Records):
        return origin if getattr(origin, "rereadable", True) else None
    if not isinstance(source, StreamSource) or not isinstance(origin, Iterator):
        return None
    if source.reading.inner or not (source.keeps_inputs and source.can_go_on(record)):
        return None
    return Rewound(origin, list(record.inputs), iter(()) if source.cursor.exhausted else origin)


def _starting_with(first: int, items: Iterator[Any]) -> Iterator[Any]:
    """A new iterator may be made of an old one, as in ``each(map(parse, lines))``."""
    start = list(itertools.islice(items, 1))
    if not start or fingerprint(start[0]) != first:
        raise CannotResume(
            f"{_FROM_THE_START}, and it no longer starts with the same item. If it reads an "
            "iterator or an open file, make that again, then resume. If its items have changed, "
            "resume in a new process."
        )
    return itertools.chain(start, items)
