"""The place a file is written to, and replacing what is there in one step."""

import gzip
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from flownb.files.writing.blocks import BlockStore

_GZIP_LEVEL = 6  # the gzip command's own; Python's 9 is far slower for little gain


class CannotStore(OSError):
    """The disk takes no more. The records so far are kept, in memory where need be."""

    def __str__(self) -> str:
        return (
            f"nothing more can be written in {self.filename} ({self.strerror}). "
            "Free some space there, or mend the disk"
        )


class Target:
    """A path, fixed against later changes of the working folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, (str, os.PathLike)):
            raise TypeError(
                f"The file to write must be a path, such as 'out.json', not {type(path).__name__}."
            )
        self.path = Path(path).expanduser().absolute()
        self._older()

    def new_store(self) -> BlockStore:
        """Make a spool on the file's own disk: the system's temporary folder may be memory."""
        folder = Path(os.path.realpath(self.path)).parent
        try:
            return BlockStore(folder)
        except FileNotFoundError:
            problem = f"the folder {folder} does not exist. Create it first"
            raise FileNotFoundError(self._refusal(problem)) from None
        except OSError as error:
            problem = f"no file can be made in {folder} ({error.strerror})"
            raise type(error)(self._refusal(problem)) from None

    @contextmanager
    def replacing(self, *, gzipped: bool, like: "Target | None" = None) -> Iterator[IO[bytes]]:
        """Give a file that takes the target's place if the block succeeds, and else vanishes.

        It gets the permissions of the file that it replaces, or of the one that it is `like`.
        """
        real = Path(os.path.realpath(self.path))
        older = (like or self)._older()
        draft = real.with_name(f".flownb-{os.urandom(8).hex()}.tmp")
        mode = 0o600 if older else 0o666
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                if gzipped:
                    with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as packed:
                        yield cast(IO[bytes], packed)
                else:
                    yield file
                file.flush()
                if older:
                    _inherit_access(draft, older)
                os.fsync(file.fileno())
            draft.replace(real)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        _sync_folder(real.parent)

    def replace_with(self, other: Path) -> None:
        """Move a file of the same folder into the target's place."""
        other.replace(real := Path(os.path.realpath(self.path)))
        _sync_folder(real.parent)

    def _older(self) -> os.stat_result | None:
        """The status of the file to replace, if there is one. Refuses what must not be replaced."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(self._refusal("it is a folder. Add a file name"))
        if not stat.S_ISREG(status.st_mode):
            raise OSError(self._refusal("it is a device or a pipe. Name an ordinary file"))
        if not os.access(self.path, os.W_OK):
            raise PermissionError(self._refusal("the file there is read-only"))
        return status

    def _refusal(self, problem: str) -> str:
        return f"Cannot write {self.path}: {problem}."


def _inherit_access(draft: Path, older: os.stat_result) -> None:
    if os.name == "posix":
        for owner, group in ((-1, older.st_gid), (older.st_uid, -1)):
            with suppress(OSError):  # giving a file away takes a privilege
                os.chown(draft, owner, group)
    with suppress(PermissionError):  # some mounted disks have no modes
        draft.chmod(stat.S_IMODE(older.st_mode))


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, on systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
