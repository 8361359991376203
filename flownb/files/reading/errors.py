"""What goes wrong in a file, and the limits on what is read."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

MAX_RECORD_BYTES = 256 * 1024 * 1024
MAX_DEPTH = 500
MAX_DIGITS = 100_000
MAX_COLUMNS = 100_000

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it."
WRONG_ENCODING = (
    "its bytes are not valid in the encoding used (UTF-8 unless given). Save the file as UTF-8, "
    'or name its encoding, such as encoding="cp1252" for a file from Windows.'
)
EMPTY_ROW = (
    'rows with no values are passed over. If they are records, give empty_rows="keep"; '
    'if not, empty_rows="skip".'
)


class ReadError(ValueError):
    """A source cannot be read. `index` is the record's, from 0; `line` is from 1, if known."""

    file: str | None = None
    index: int | None = None
    line: int | None = None


class ReadWarning(UserWarning):
    """A file was read whole, but perhaps not as its author meant it."""


class BadRecord(NamedTuple):
    """One record that cannot be read, in a file that goes on after it. It takes one index."""

    error: ReadError
    text: str


class Damage(Exception):
    """What a parser knows of a fault. Raised if reading must stop, else yielded with `raw`."""

    def __init__(
        self, problem: str, line: int | None = None, byte: int | None = None, raw: bytes = b""
    ) -> None:
        super().__init__(problem)
        self.line = line
        self.byte = byte
        self.raw = raw

    def as_error(self, file: str, index: int) -> ReadError:
        place = "".join(
            f", {unit} {number}"
            for unit, number in (("line", self.line), ("byte", self.byte))
            if number is not None
        )
        record = f", record {index}" if self.line is not None or index else ""
        error = ReadError(f"{file}{place}{record}: {self}")
        error.file, error.index, error.line = file, index, self.line
        error.__cause__ = self.__cause__
        return error


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice most like `word`, or nothing."""
    return "".join(f" Did you mean {match!r}?" for match in get_close_matches(word, [*choices], 1))
