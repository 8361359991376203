"""The limits of reading and writing, at the numbers that docs/reference/limits.md gives."""

import json
import os
import time

import pyarrow.parquet as pq
import pytest

from flownb import Flow, FlowError, ReadError, read
from tests.files.test_read_sources import parquet

MIB = 2**20


def test_a_record_may_take_256_mib():
    def lengths_in_a_line_of(size):
        return [len(text) for text in read(b'"%b"\n' % (b"x" * (size - 2)), format="jsonl")]

    assert lengths_in_a_line_of(256 * MIB) == [256 * MIB - 2]
    with pytest.raises(ReadError, match="larger than the limit"):
        lengths_in_a_line_of(256 * MIB + 1)


def test_an_integer_may_have_100_000_digits():
    assert list(read(b"[1%b]" % (b"0" * 99_999))) == [10**99_999]
    with pytest.raises(ReadError, match="100,000 digits"):
        list(read(b"[1%b]" % (b"0" * 100_000)))


def test_a_csv_file_may_have_100_000_columns():
    def rows_with(columns):
        header = ",".join(f"c{number}" for number in range(columns))
        return list(read(f"{header}\n{','.join('1' * columns)}\n".encode(), format="csv"))

    assert [len(row) for row in rows_with(100_000)] == [100_000]
    with pytest.raises(ReadError, match="100,000 columns"):
        rows_with(100_001)


def write_padded_parquet(path, rows, size):
    """A hole before the footer makes it *size* bytes, and takes no room on the disk."""
    content = parquet(rows)
    footer = 8 + int.from_bytes(content[-8:-4], "little")
    with path.open("wb") as file:
        file.write(content[:-footer])
        file.seek(size - footer)
        file.write(content[-footer:])


def test_a_touched_parquet_file_is_resumed_up_to_256_mib(tmp_path, monkeypatch):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 60)  # a new file's times prove nothing

    def resumed(size, *, touched):
        path = tmp_path / f"{size}-{touched}.parquet"
        write_padded_parquet(path, [{"n": 1}, {"n": 0}], size)
        names = {"path": path, "work": lambda row: 1 / row["n"]}
        flow = Flow.parse("each(read(path)):\n    work\ncollect", names)
        with pytest.raises(FlowError, match="ZeroDivisionError"):
            flow.run()
        if touched:
            os.utime(path, (0, 0))
        names["work"] = lambda row: "mended"
        return flow.resume().value

    assert resumed(256 * MIB, touched=True) == [1, "mended"]
    assert resumed(256 * MIB + 1, touched=False) == [1, "mended"]
    with pytest.raises(FlowError, match="changed"):
        resumed(256 * MIB + 1, touched=True)


def through_parquet(folder, value):
    path = folder / "a.parquet"
    Flow.parse("each:\n    write(path)", {"path": path}).run([{"column": value}])
    return pq.read_table(path)["column"][0].as_py()


def in_lists(depth, value):
    return value if depth == 0 else [in_lists(depth - 1, value)]


@pytest.mark.filterwarnings("error")
def test_a_parquet_column_may_nest_24_levels(tmp_path):
    assert through_parquet(tmp_path, in_lists(24, 1)) == in_lists(24, 1)
    with pytest.warns(UserWarning, match="nested over 24 deep"):
        assert through_parquet(tmp_path, in_lists(25, 1)) == in_lists(24, "[1]")


@pytest.mark.filterwarnings("error")
def test_a_parquet_struct_may_have_1_000_keys(tmp_path):
    fits, too_many = ({str(n): n for n in range(count)} for count in (1_000, 1_001))
    assert through_parquet(tmp_path, fits) == fits
    with pytest.warns(UserWarning, match="different keys"):
        assert json.loads(through_parquet(tmp_path, too_many)) == too_many


@pytest.mark.parametrize(("content", "format"), [(b"[-%b]", "json"), (b"a\n-%b\n", "csv")])
def test_a_sign_is_no_digit(content, format):
    (record,) = read(content % (b"1" * 100_000), format=format)
    assert (record["a"] if format == "csv" else record) == -(10**100_000 // 9)
