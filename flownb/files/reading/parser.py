"""What each format's back end offers."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from flownb.files.reading.content import Content
from flownb.files.reading.errors import Damage, ReadWarning
from flownb.files.reading.feed import Feed
from flownb.files.reading.options import Converter

Chunks = Iterator[list[Any] | Damage]


class Parser(ABC):
    total: int | None = None
    narrow_columns: Mapping[str, str] = {}
    declared_types: Mapping[str, Converter] = {}  # of fields that are in its folder's name

    def __init__(self, content: Content) -> None:
        self.content = content

    @property
    def feed(self) -> Feed:
        return self.content.feed

    def warn(self, doubt: str) -> None:
        warnings.warn(f"{self.content.source.name}, {doubt}", ReadWarning, stacklevel=1)

    def survey(self) -> None:  # noqa: B027
        """Look through the file for what must be agreed with those that are read with it."""

    def prepare(self) -> tuple[Any, ...]:
        """Learn what must be known before the first record, and return it as builtin values."""
        return ()

    @abstractmethod
    def chunks(self) -> Chunks:
        """Lists of records, none empty. The feed has taken a list's bytes, and no later ones."""

    def fraction(self, records: int) -> float | None:
        size = self.content.size
        return min(self.content.position / size, 1.0) if size else None

    def next_record(self) -> bytes:
        """The bytes of the record at the feed's head, good or bad; empty if none starts there."""
        return b""

    def ends_record(self, last_byte: bytes) -> bool:
        """Whether a record ends at the feed's head, after `last_byte`."""
        return last_byte in b"\r\n" or self.feed.peek(1) in b"\r\n"
