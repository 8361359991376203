"""Where bytes come from: what every source offers, a path, and memory."""

import io
import os
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import AbstractContextManager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import xxhash

from flownb.files.reading.errors import nearest

BLOCK = 64 * 1024

# A file's clock ticks coarsely, so a write this soon after another may leave its times alone.
_SETTLED_SECONDS = 2
_NAMES_COMPARED = 2_000


class Source(ABC):
    name: str
    is_text = False  # its blocks were text, and are now UTF-8

    @abstractmethod
    def blocks(self) -> Generator[bytes]:
        """The bytes from the start, each block as soon as it is there."""

    @abstractmethod
    def identity(self) -> tuple[Any, ...]: ...

    @abstractmethod
    def size(self) -> int | None: ...

    @property
    def rereadable(self) -> bool:
        return True

    @property
    def format_hint(self) -> str:
        """A name whose suffix may tell the format."""
        return self.name

    def signature(self) -> tuple[int, ...] | None:
        """Numbers that stay equal only while the content does; None if there are none."""
        return None

    def random_access(self) -> AbstractContextManager[IO[bytes]] | None:
        return None


class PathSource(Source):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        if self.name.startswith(("http://", "https://")):
            raise ValueError("read() does not fetch. Write: read(urllib.request.urlopen(url))")
        if self.name.lstrip().startswith(('[{"', '{"')) or "\n" in self.name:
            raise ValueError("read() takes a str as a path. For content write: read(text.encode())")
        self.path = Path(path).expanduser().absolute()

    def blocks(self) -> Generator[bytes]:
        with self.path.open("rb", buffering=0) as file:
            while block := file.read(BLOCK):
                yield block

    def identity(self) -> tuple[Any, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ("path", str(self.path), None, None)
        return ("path", str(self.path), status.st_size, status.st_mtime_ns)

    def size(self) -> int | None:
        status = self._status()
        return status.st_size if stat.S_ISREG(status.st_mode) else None

    @property
    def rereadable(self) -> bool:
        return self.path.is_file() or self.path.is_dir() or not self.path.exists()

    def signature(self) -> tuple[int, ...] | None:
        status = self._status()
        if time.time() - max(status.st_mtime, status.st_ctime) < _SETTLED_SECONDS:
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def random_access(self) -> AbstractContextManager[IO[bytes]] | None:
        return self.path.open("rb") if self.rereadable else None

    def _status(self) -> os.stat_result:
        with suppress(FileNotFoundError):
            return self.path.stat()
        hint = ""
        with suppress(OSError):
            beside = islice(self.path.parent.iterdir(), _NAMES_COMPARED)
            hint = nearest(self.path.name, (path.name for path in beside))
        raise FileNotFoundError(f"there is no file {self.path}.{hint}")


class MemorySource(Source):
    def __init__(self, content: str | bytes | bytearray | memoryview) -> None:
        self.is_text = isinstance(content, str)
        self.name = "<text>" if self.is_text else "<bytes>"
        self.content = as_bytes(content)

    def blocks(self) -> Generator[bytes]:
        for start in range(0, len(self.content), BLOCK):
            yield self.content[start : start + BLOCK]

    def identity(self) -> tuple[Any, ...]:
        return ("content", self.is_text, xxhash.xxh3_128_hexdigest(self.content))

    def size(self) -> int:
        return len(self.content)

    def random_access(self) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self.content)


def as_bytes(content: str | bytes | bytearray | memoryview) -> bytes:
    return content.encode(errors="surrogatepass") if isinstance(content, str) else bytes(content)
