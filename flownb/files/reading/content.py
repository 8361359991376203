"""From a source's raw bytes to what a parser reads: unzipped, in UTF-8, of a known format."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import IO, cast

import xxhash

from flownb.files.formats import format_to_read
from flownb.files.reading.errors import WRONG_ENCODING, Damage
from flownb.files.reading.feed import Feed
from flownb.files.reading.options import Options
from flownb.files.reading.sources import BLOCK, Source

_GZIP = b"\x1f\x8b"
_BINARY_FORMATS = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_OTHER_FILES = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or leave format= out.",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Leave format= out.",
    b"\xfd7zX": "compressed with xz. Write: read(lzma.open(path))",
    b"BZh9": "compressed with bzip2. Write: read(bz2.open(path))",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first.",
    b"%PDF": "a PDF document. Export the data as CSV or JSON.",
}
_MARKUP = re.compile(rb"\s*<(?:!doctype|html|\?xml)", re.IGNORECASE)
_OBJECT_PER_LINE = re.compile(rb"\s*+\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\{")
_SECOND_LINE = re.compile(rb"\s*+[^\r\n]*+\s++\S")
_LONGEST_LOOK = 16 * 1024 * 1024

# Bytes that do not decode stay invalid in UTF-8, so that only their own record fails.
_KEEP_INVALID = "flownb.keep-invalid"
codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", cast(UnicodeDecodeError, error).end))


class Content:
    """One opening of a source. It owns the files that the parser needs."""

    def __init__(self, source: Source, options: Options) -> None:
        self.source = source
        self.options = options
        self.size = source.size()
        self.feed = Feed(iter(()))
        self.position = 0
        self.closed = False
        self._files = ExitStack()
        self._gzipped = False
        self._first_pass: tuple[int, int] | None = None
        self._spool: tuple[IO[bytes], Damage | None] | None = None

    def start(self) -> str:
        """Open `feed`, and tell the format."""
        self.feed, binary_format = self._open()
        format = self.options.format or binary_format or format_to_read(self.source.format_hint)
        if format is None or (format == "json" and self.options.format is None):
            format = "json" if self.options.at else self._sniff(format)
        if misfit := self.options.misfit(format):
            raise Damage(misfit)
        return format

    def rewindable(self) -> None:
        """Make `rewind` possible, by copying to a temporary file what can be read only once."""
        if not self.source.rereadable:
            self._copy()
            self.rewind()

    def rewind(self) -> None:
        self.feed = self._open()[0] if self._spool is None else Feed(self._replay(*self._spool))

    def random_access(self) -> IO[bytes]:
        direct = None if self._gzipped else self.source.random_access()
        if direct is not None:
            return self._files.enter_context(direct)
        file, failure = self._copy()
        if failure is not None:
            raise failure
        return file

    def release(self) -> None:
        self._files.close()
        self.feed.buffer = bytearray()  # an error's traceback would keep a refused record alive

    def _open(self) -> tuple[Feed, str | None]:
        feed = Feed(self._files.enter_context(closing(self._raw_blocks())))
        self._gzipped = feed.peek(2) == _GZIP
        if self._gzipped:
            feed = Feed(self._while_open(_gunzip(feed)))
        # A record can be as short as two bytes; wait for four only if these two are not plain.
        magic = feed.peek(2 if re.match(rb"[\[{\d][^\0]", feed.peek(2)) else 4)
        if not magic:
            feed.more()
        if magic in _BINARY_FORMATS and self.options.format in (None, _BINARY_FORMATS[magic]):
            return feed, _BINARY_FORMATS[magic]
        if magic in _OTHER_FILES:
            raise Damage(f"this is {_OTHER_FILES[magic]}")
        given = "utf-8" if self.source.is_text else self.options.encoding
        encoding = given or json.detect_encoding(magic)
        if encoding not in ("utf-8", "utf-8-sig"):
            feed = Feed(_as_utf8(feed, encoding))
        if feed.peek(1) == codecs.BOM_UTF8[:1] and feed.peek(3) == codecs.BOM_UTF8:
            feed.read(3)
            feed = Feed(feed.rest())
        if _MARKUP.match(feed.buffer):
            raise Damage("this is a web page or XML, not records. Was it downloaded properly?")
        return feed, None

    def _raw_blocks(self) -> Generator[bytes]:
        self.position = 0
        with closing(self.source.blocks()) as blocks:
            try:
                yield from self._same_each_pass(self._while_open(blocks))
            except UnicodeDecodeError as error:
                raise Damage(WRONG_ENCODING) from error
            except Exception as error:  # each HTTP client and archive has errors of its own
                if isinstance(error, Damage) or not self.position:
                    raise
                raise Damage(
                    f"reading broke off ({error}). Get the file again.", byte=self.position
                ) from error

    def _same_each_pass(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """A second pass ends where the first did, even in a file that grows, and must match it."""
        checksum = xxhash.xxh3_64()
        for block in blocks:
            if self._first_pass and not (block := block[: self._first_pass[0] - self.position]):
                break
            checksum.update(block)
            self.position += len(block)
            yield block
        this_pass = self.position, checksum.intdigest()
        if self._first_pass not in (None, this_pass):
            raise Damage("the file changed while it was being read. Read it again.")
        self._first_pass = this_pass

    def _while_open(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            if self.closed:
                raise Damage("it was closed while being read.")
            yield block

    def _sniff(self, named: str | None) -> str:
        feed = self.feed
        start = self._look_for(re.compile(rb"\s*+\S")).lstrip()[:1]
        if start == b"{":  # many tools save JSON Lines as .json
            return "jsonl" if _OBJECT_PER_LINE.match(self._look_for(_SECOND_LINE)) else "json"
        if named or start == b"[":
            return "json"
        if re.search(rb"\S[ \t]*[\r\n]", self._look_for(_SECOND_LINE)) and 0 not in feed.head(64):
            return "csv"
        feed.more()
        raise Damage(
            f"cannot tell the format of {feed.head(60).decode(errors='replace')!r}. Give format=. "
            "A str that arrives is content: send a pathlib.Path to name a file."
        )

    def _look_for(self, pattern: re.Pattern[bytes]) -> bytes:
        """The head of the file, with enough in it to match `pattern` if that is near."""
        feed = self.feed
        while not pattern.match(feed.buffer) and (size := len(feed.buffer)) < _LONGEST_LOOK:
            if len(feed.peek(size + 1 if size < BLOCK else 2 * size)) == size:
                break
        return bytes(feed.buffer)

    def _copy(self) -> tuple[IO[bytes], Damage | None]:
        import tempfile

        file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        failure = None
        try:
            file.writelines(self.feed.rest())
        except Damage as damage:
            failure = damage
        self._spool = file, failure
        return self._spool

    def _replay(self, file: IO[bytes], failure: Damage | None) -> Iterator[bytes]:
        file.seek(0)
        yield from self._while_open(iter(lambda: file.read(BLOCK), b""))
        if failure is not None:
            raise failure


def _gunzip(feed: Feed) -> Iterator[bytes]:
    try:
        with gzip.GzipFile(fileobj=cast(IO[bytes], feed), mode="rb") as file:
            while block := file.read1(BLOCK):
                yield block
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Damage(
            f"the gzip data is cut off or damaged ({error}). Get the file again.", byte=feed.offset
        ) from error


def _as_utf8(feed: Feed, encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(feed.rest(), encoding, _KEEP_INVALID):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise Damage(f"it is not {encoding} ({error}). Give another encoding=.") from error
