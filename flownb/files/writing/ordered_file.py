"""A file whose records arrive in any order and are published in order of position."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from operator import lt
from pathlib import Path
from time import monotonic
from typing import Any

from flownb.files.formats import FORMATS, format_of
from flownb.files.writing.blocks import (
    BLOCK_BYTES,
    ENTRY_BYTES,
    Block,
    Bound,
    Entries,
    Position,
    reached,
)
from flownb.files.writing.layouts import layout_for
from flownb.files.writing.merging import entries_in_order, records_in_order, untangle
from flownb.files.writing.target import CannotStore, Target

_SECONDS_BETWEEN_TRIES = 0.5


class OrderedFile:
    """Collects records by position in a spool beside `path`, until `publish` writes the file.

    The format comes from `format`, or else from the name. Making one checks both, and that the
    folder can be written to. All methods are safe across threads.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        sheet: str | None = None,
        guards: bool = True,
    ) -> None:
        self._target = Target(path)
        self.path, name = self._target.path, self._target.path.name
        chosen, self._gzipped = format_of(name, format)
        if chosen is None:
            raise ValueError(
                f"Cannot tell the format of {name!r} from its name. End the name in "
                f'.{", .".join(FORMATS)}, or name the format, as in format="jsonl".'
            )
        if chosen == "xlsx" and self._gzipped:
            raise ValueError(f"A workbook is compressed already. Take the .gz off {name!r}.")
        self.form = chosen, self._gzipped, sheet, guards
        layout = layout_for(chosen, self.path, sheet, guards)
        self._encode, self._encode_rare, self._write, self._narrow = layout
        self._narrow_columns: dict[str, str] = {}
        self._store = self._target.new_store()
        self._blocks: list[Block] = []
        self._highest: Bound | None = None  # no block holds a later position
        # Alternately a position and its record, or a forgotten prefix and its `deep`. Extending a
        # list is atomic, so `put` needs no lock.
        self._log: list[Any] = []
        self._log_bytes: float = 0
        self._log_has_forgets = False
        # The disk is tried when the log passes `_next_try`: often while records come slowly.
        self._next_try = self._stride = 0.0
        self._last_try = monotonic()
        self._lock = threading.RLock()

    def put(self, position: Position, record: object) -> None:
        """Encode `record` now, in place of any earlier one at `position`, or raise.

        After CannotStore the record has been taken all the same.
        """
        try:
            encoded = self._encode(record)
        except Exception:
            encoded = b""
        if not encoded:
            encoded = self._encode_rare(record)
        self._log += position, encoded
        self._log_bytes += len(encoded) + ENTRY_BYTES
        if self._log_bytes > self._next_try:
            self._try_disk()

    def narrow(self, columns: Mapping[str, str]) -> None:
        """Name the top-level fields that came from "float32" or "float16" columns.

        A float there that the type holds exactly is published with that type's shortest digits,
        whether it was put before this call or after.
        """
        with self._lock:
            self._narrow_columns.update({str(name): kind for name, kind in columns.items()})

    def forget(self, prefix: Position, *, deep: bool) -> None:
        """Drop what was put so far at `prefix + (n,)`; if `deep`, at all that starts with it."""
        with self._lock:
            self._log_has_forgets = True
            self._log += prefix, bool(deep)
            self._log_bytes += ENTRY_BYTES
            # This is called for items that failed, perhaps for lack of space. The log keeps the
            # forget, and the next put or publish reports the disk.
            with suppress(OSError):
                self._make_room()

    def move(self, prefix: Position, place_of: Callable[[Position], Position]) -> None:
        """Give each record whose position starts with `prefix` another that starts with it."""
        with self._lock, closing(self._target.new_store()) as scratch:
            self._spill()
            end = (*prefix, math.inf)
            blocks = [block for block in self._blocks if block.first < end and block.last >= prefix]
            self.forget(prefix, deep=True)
            for position, encoded in entries_in_order(untangle(blocks, scratch)):
                if position[: len(prefix)] == prefix:
                    self._log += place_of(position), encoded
                    self._log_bytes += len(encoded) + ENTRY_BYTES
                    self._make_room()

    @property
    def is_closed(self) -> bool:
        return not self._store.close.alive

    def publish(self) -> int:
        """Replace the file with all the records so far, and return their number.

        If it fails or is interrupted, an older file is as it was and it can be called again.
        """
        return self._publish_to(self._target)

    def publish_partial(self, aside: Path) -> tuple[Path, int]:
        """`publish`, but to `aside` if the file would lose a record. Gives where and how many."""
        from flownb.files.writing.superseding import holds_all_of

        if not self.path.exists():
            return self.path, self.publish()
        count = self._publish_to(Target(aside), like=self._target)
        if not holds_all_of(aside, self.path, self.form[0]):
            return aside, count
        self._target.replace_with(aside)
        return self.path, count

    def is_empty(self) -> bool:
        with self._lock, closing(self._target.new_store()) as scratch:
            self._spill()
            return not any(records_in_order(untangle(self._blocks, scratch)))

    def _publish_to(self, target: Target, like: Target | None = None) -> int:
        with self._lock:
            self._spill()
            with closing(self._target.new_store()) as scratch:
                blocks = untangle(self._blocks, scratch)
                count, narrow = 0, self._narrow_columns

                def batches() -> Iterator[list[bytes]]:
                    nonlocal count
                    count = 0
                    for batch in records_in_order(blocks):
                        count += len(batch)
                        yield self._narrow(batch, narrow) if narrow else batch

                with target.replacing(gzipped=self._gzipped, like=like) as file:
                    self._write(batches, file)
            return count

    def close(self) -> None:
        """Free the spool. What was not published is lost."""
        with self._lock:
            self._store.close()
            self._blocks.clear()
            self._log.clear()
            self._log_bytes = math.inf  # sends the next put to the check in _spill

    def _try_disk(self) -> None:
        with self._lock:
            try:
                self._make_room()
                if self._stride < BLOCK_BYTES:
                    self._store.reserve(int(self._log_bytes))
            except OSError as error:
                self._next_try = self._stride = 0
                raise CannotStore(error.errno, error.strerror, str(self.path.parent)) from None
            is_quick = (now := monotonic()) - self._last_try < _SECONDS_BETWEEN_TRIES
            self._stride = min(2 * self._stride + ENTRY_BYTES, BLOCK_BYTES) if is_quick else 0
            self._next_try, self._last_try = min(self._log_bytes + self._stride, BLOCK_BYTES), now

    def _make_room(self) -> None:
        with self._lock:
            if self._log_bytes > BLOCK_BYTES:
                self._spill()

    def _spill(self) -> None:
        """Move the log to a block. An interrupt may leave it in both, which means the same."""
        if self.is_closed:
            raise ValueError(f"Cannot write to {self._target.path}: it was closed.")
        length = len(self._log)
        positions, records = self._log[0:length:2], self._log[1:length:2]
        if self._log_has_forgets or not all(map(lt, positions, positions[1:])):
            entries = self._settle(positions, records)
        else:
            entries = Entries(positions, records, [])
        if entries.positions:
            self._highest = max(self._highest or (), entries.positions[-1])
        if entries.positions or entries.forgets:
            block = self._store.add(entries, age=len(self._blocks))
            if self._blocks and (joined := self._blocks[-1].joined(block)):
                self._blocks[-1] = joined
            else:
                self._blocks.append(block)
        del self._log[:length]
        self._log_bytes = 0
        self._log_has_forgets = False

    def _settle(self, keys: list[Position], values: list[Any]) -> Entries:
        """Sort a log, and apply each of its forgets to the puts that came before."""
        put_at = {keys[turn]: turn for turn, value in enumerate(values) if type(value) is bytes}
        positions = sorted(put_at)
        turns = list(map(put_at.__getitem__, positions))
        records = list(map(values.__getitem__, turns))
        forgot_at = {(keys[turn], v): turn for turn, v in enumerate(values) if type(v) is bool}
        for (prefix, deep), turn in forgot_at.items():
            for index in reached(positions, prefix, deep):
                if turns[index] < turn:
                    records[index] = b""
        highest = self._highest
        for_older = [each for each in forgot_at if highest is not None and each[0] <= highest]
        return Entries(positions, records, sorted(for_older))
