"""The names of what `write` makes beside its file, and telling results from sources."""

import os
import re
from contextlib import suppress
from pathlib import Path

import xxhash

_ENDING = re.compile(r"(\.[^.]+)?(\.gz)?$", re.IGNORECASE)
_TAGS = re.compile(rf"(?:\.sample|\.partial-[0-9a-f]{{6}})+(?={_ENDING.pattern})", re.IGNORECASE)


def sample_of(path: Path) -> Path:
    return _tagged(path, "sample")


def partial_of(path: Path, run_id: str) -> Path:
    """The same for each resume of a run, and for no other run: that one's work stays."""
    return _tagged(path, f"partial-{xxhash.xxh32_hexdigest(run_id.encode())[:6]}")


def untagged(path: Path) -> Path:
    """The file of which this may be a sample or a partial result."""
    return path.with_name(_TAGS.sub("", path.name) or path.name)


def mark_as_result(path: Path) -> None:
    """For a file that will land among the sources of the flow that writes it."""
    with suppress(OSError):  # `write` reports a folder that it cannot write to
        _mark_of(path).touch()


def is_result(path: Path, target: Path) -> bool:
    """Whether a flow that writes `target` has made `path`, which is then none of its sources."""
    whole = untagged(path)
    return is_same_file(whole, untagged(target)) and (whole != path or _mark_of(path).exists())


def is_same_file(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


def _tagged(path: Path, tag: str) -> Path:
    return path.with_name(_ENDING.sub(rf".{tag}\g<0>", path.name, count=1))


def _mark_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.flownb-result")
