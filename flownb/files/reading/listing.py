"""Which files a folder or a glob stands for."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from flownb.files.formats import format_to_read

_is_pattern = re.compile(r"[*?]|\[.+\]").search
_HIDDEN = (".", "~$")  # the second is the lock of an open workbook
_MARKERS = re.compile(
    r"_(SUCCESS|(common_)?metadata|(started|committed)_.*)|Thumbs\.db|desktop\.ini|__MACOSX"
)


class Listing(NamedTuple):
    files: list[Path]  # in name order
    left_out: list[Path]  # of those that someone might have meant


class FileSet(NamedTuple):
    root: Path
    pattern: tuple[str, ...]  # what follows the root; nothing for a folder

    @classmethod
    def at(cls, path: Path) -> "FileSet | None":
        """None for one file. A name that exists is taken as it is, brackets and all."""
        if os.path.exists(path):  # noqa: PTH110 - Path.exists raises for an overlong name
            return cls(path, ()) if path.is_dir() else None
        root = next((parent for parent in path.parents if os.path.isdir(parent)), path)  # noqa: PTH112
        pattern = path.parts[len(root.parts) :]
        if not any(map(_is_pattern, pattern)):
            return None
        return cls(root, (*pattern, "*") if pattern[-1] == "**" else pattern)

    def listing(self) -> Listing:
        found = sorted(set(_matches(self.root, self.pattern) if self.pattern else [self.root]))
        if not self.pattern or not any(path.is_file() for path in found):
            found = sorted({path for folder in found for path in _contents(folder)})
        named = self.pattern[-1] if self.pattern else ""
        files = [p for p in found if p.is_file() and (p.name[0] != "_" or named.startswith("_"))]
        files = [path for path in files if format_to_read(path.name)] or files
        unread = set(found).difference(files)
        if "**" in self.pattern:
            unread = {path for path in unread if not path.is_dir()}
        return Listing(files, sorted(unread))

    def would_hold(self, path: Path) -> bool:
        real, root = Path(os.path.realpath(path)), os.path.realpath(self.root)
        if not real.is_relative_to(root):
            return False
        parts = real.relative_to(root).parts
        if not self.pattern:
            return all("=" in folder for folder in parts[:-1])
        return _fits(parts, self.pattern)


def _contents(folder: Path) -> Iterator[Path]:
    """What a folder holds, with that of its key=value folders."""
    for path in _visible(folder, "*"):
        if "=" in path.name and path.is_dir() and not path.is_symlink():
            yield from _contents(path)
        else:
            yield path


def _matches(folder: Path, pattern: Sequence[str]) -> Iterator[Path]:
    # glob.glob would pass over a folder that it may not read, and follow links round in circles.
    if not pattern:
        yield folder
    elif not folder.is_dir():
        return
    elif pattern[0] == "**":
        yield from _matches(folder, pattern[1:])
        for inner in _visible(folder, "*"):
            if not inner.is_symlink() and not inner.name.startswith("_"):
                yield from _matches(inner, pattern)
    elif (literal := folder / pattern[0]).exists():
        yield from _matches(literal, pattern[1:])
    else:
        for path in _visible(folder, pattern[0]):
            yield from _matches(path, pattern[1:])


def _visible(folder: Path, pattern: str) -> list[Path]:
    return [
        path
        for path in folder.iterdir()
        if fnmatch(path.name, pattern) and not _MARKERS.fullmatch(path.name)
        if pattern.startswith(_HIDDEN) or not path.name.startswith(_HIDDEN)
    ]


def _fits(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not (parts and pattern):
        return not (parts or pattern)
    if pattern[0] == "**":
        return _fits(parts, pattern[1:]) or _fits(parts[1:], pattern)
    return fnmatch(parts[0], pattern[0]) and _fits(parts[1:], pattern[1:])
