import gzip
import marshal
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

from flownb.files.reading import ReadError, read
from tests.files.test_read_sources import Trickle, parquet


def stamp_of(records, chunks=None):
    with records.open() as reading, suppress(ReadError):
        for count, _ in enumerate(reading.chunks(), 1):
            if count == chunks:
                break
    return marshal.loads(marshal.dumps(reading.stamp()))  # builtin values only


@pytest.mark.filterwarnings("ignore::flownb.files.reading.ReadWarning")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("suffix", "before", "after", "continues"),
    [
        ("jsonl", b"1\n2\n", b"1\n2\n", True),
        ("jsonl", b"1\n2\n", b"1\n2\n3\n", True),
        ("jsonl", b"1\n2", b"1\n2\n3\n", True),
        ("jsonl", b"1\n2", b"1\n23\n", False),
        ("jsonl", b"1\n2\n", b"1\n3\n", False),
        ("jsonl", b"1\n2\n", b"1\n", False),
        ("jsonl", b"1\n{x\n3\n", b"1\n222\n3\n", True),
        ("jsonl", b"1\n{x\n3\n", b"1\n3\n", False),
        ("jsonl", b"1\n{x\n3\n", b"1\n\n3\n", False),
        ("jsonl", b"1\n{x\n3\n", b"1\n2\n2\n3\n", False),
        ("json", b"[\n1,\n2\n]", b"[\n1,\n2,\n3\n]", True),
        ("json", b"[1,2]", b"[1,23]", False),
        ("json", b'[{"a":1},{"a', b'[{"a":1},{"a":2}]', True),
        ("json", b"[1, x, y, 4]", b'[1, {"a": [2]}, 3, 4]', True),
        ("json", b"[1, x, 4]", b"[1, 2, 3, 4]", False),
        ("json", b"[1, x, 4]", b"[1, 4]", False),
        ("csv", b"a,b\n1,x\n", b"a,b\n1,x\n2,y\n", True),
        ("csv", b"a,b\n1,x", b"a,b\n1,xy", False),
        ("csv", b"a,b\n1,x\n", b"a,b\n1,x\n2.5,y\n", False),
        ("csv", b"a,b\n1.234,x\n", b'a,b\n1.234,x\n"1.234,75",y\n', False),
        ("csv", b"a,b\n1.234,x\n", b'a,b\n1.234,x\n"1,234.75",y\n', True),
        ("csv", b"a,b\n1,x\n", b"a,c\n1,x\n", False),
        ("csv", b"a,b\n1,x\n2\n3,z\n", b'a,b\n1,x\n2,"y\ny"\n3,z\n', True),
        ("csv", b"a,b\n1,x\n2\n3,z\n", b"a,b\n1,x\n,\n3,z\n", False),
        ("parquet", parquet([{"a": 1}]), parquet([{"a": 1}]), True),
        ("parquet", parquet([{"a": 1}]), parquet([{"a": 2}]), False),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_continues_only_if_its_good_records_are_the_same(
    tmp_path, pack, suffix, before, after, continues
):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(pack(before))
    stamp = stamp_of(read(path))
    path.write_bytes(pack(after))
    assert read(path).continues(stamp) is continues


def test_only_what_was_handed_out_counts(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_bytes(b"1\n" * 100_000)
    stamp = stamp_of(read(path), chunks=1)
    path.write_bytes(b"1\n" * 99_000 + b"2\n")
    assert read(path).continues(stamp)
    path.unlink()
    assert not read(path).continues(stamp)


def test_an_untouched_file_is_not_read_again(tmp_path, monkeypatch):
    now, opened, real_open = time.time, [], Path.open
    monkeypatch.setattr(time, "time", lambda: now() + 60)  # a new file's times prove nothing
    path = tmp_path / "a.json"
    path.write_text("[1]")
    stamp = stamp_of(read(path))
    monkeypatch.setattr(
        Path,
        "open",
        lambda file, *how, **more: opened.append(file) or real_open(file, *how, **more),
    )
    assert read(path).continues(stamp)
    assert path not in opened
    os.utime(path, (0, 0))
    assert read(path).continues(stamp)
    assert path in opened


def test_other_options_or_a_used_stream_do_not_continue():
    content = b"a\n1\n"
    stamp = stamp_of(read(content, types={"a": lambda cell: cell + "x"}))
    assert not read(content, types={"a": lambda cell: cell + "y"}).continues(stamp)
    assert not read(content).continues(stamp)
    stream = read(Trickle(content))
    assert not stream.continues(stamp_of(stream))


def test_identity(tmp_path):
    path = tmp_path / "a.json"
    path.write_text("[1]")
    first = marshal.loads(marshal.dumps(read(path).identity()))
    assert first == read(str(path)).identity() != read(path, at="a").identity()
    path.write_text("[1, 2]")
    assert read(path).identity() != first
    assert read(b"[1]").identity() == read(b"[1]").identity() != read(b"[2]").identity()
