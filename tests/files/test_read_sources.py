import gzip
import io
import itertools
import os
import pickle
import subprocess
import sys
import threading
import urllib.request
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests

from flownb.files.formats import format_of
from flownb.files.reading import BadRecord, ReadError, read, read_content

ROWS = [{"n": 1, "name": "Zoë"}, {"n": 2, "name": None}]
TEXTS = {
    "json": '[{"n": 1, "name": "Zoë"}, {"n": 2, "name": null}]',
    "jsonl": '{"n": 1, "name": "Zoë"}\n{"n": 2, "name": null}\n',
    "csv": "n,name\n1,Zoë\n2,\n",
    "tsv": "n\tname\n1\tZoë\n2\t\n",
}


class Trickle(io.RawIOBase):
    """A stream that cannot seek, and gives its bytes in pieces of these sizes."""

    def __init__(self, content, sizes=(65536,)):
        self.content, self.sizes = io.BytesIO(content), itertools.cycle(sizes)

    def read(self, size=-1):
        return self.content.read(next(self.sizes))


def outcome(records):
    """Each record, with "BAD" for one that failed and "STOP" where reading did."""
    found = []
    try:
        for chunk in records.open().chunks():
            assert chunk
            found += ["BAD"] if isinstance(chunk, BadRecord) else chunk
    except ReadError:
        found.append("STOP")
    return found


def parquet(rows, **options):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file, **options)
    return file.getvalue()


def content_of(format):
    return parquet(ROWS) if format == "parquet" else TEXTS[format].encode()


@pytest.mark.parametrize(
    ("name", "format", "expected"),
    [
        ("a.NDJSON.GZ", None, ("jsonl", True)),
        ("a.txt", None, (None, False)),
        ("csv", None, (None, False)),
        ("a.json.gz", "TSV", ("tsv", True)),
    ],
)
def test_format_of(name, format, expected):
    assert format_of(name, format) == expected


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("format", [*TEXTS, "parquet"])
def test_each_format_from_each_kind_of_source(tmp_path, format, zipped):
    content = gzip.compress(content_of(format)) if zipped else content_of(format)
    path = tmp_path / f"Rows.{format.upper()}{'.gz' * zipped}"
    path.write_bytes(content)
    with path.open("rb") as file:
        for source in (path, str(path), content, bytearray(content), file, io.BytesIO(content)):
            records = read(source)
            assert records.rereadable
            assert list(records) == list(records) == ROWS
        assert not file.closed
    once = read(Trickle(content, [1, 3]))
    assert not once.rereadable
    assert list(once) == ROWS
    with pytest.raises(ReadError, match="second time"):
        list(once)
    for source in (path, content):
        assert list(pickle.loads(pickle.dumps(read(source)))) == ROWS


@pytest.mark.parametrize("format", TEXTS)
def test_text_and_its_encodings(tmp_path, format):
    text = TEXTS[format]
    assert list(read_content(text)) == list(read_content("\ufeff" + text)) == ROWS
    assert list(read(io.StringIO(text))) == ROWS
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le"):
        marked = ("\ufeff" + text).encode(encoding)
        assert list(read(Trickle(marked, [1]))) == list(read(marked, encoding=encoding)) == ROWS
    windows = text.encode("cp1252")
    assert list(read(windows, encoding="cp1252")) == ROWS
    with pytest.raises(ReadError, match='encoding="cp1252"'):
        list(read(windows))
    (tmp_path / "text").write_bytes(windows)
    with (tmp_path / "text").open(encoding="cp1252") as file:
        records = read(file)
        assert list(records) == list(records) == ROWS
    with (
        (tmp_path / "text").open(encoding="utf-8") as file,
        pytest.raises(ReadError, match="encoding"),
    ):
        list(read(file))


def test_a_byte_that_the_given_encoding_lacks_fails_its_own_record():
    assert outcome(read(b'1\n"\x81"\n3', format="jsonl", encoding="cp1252")) == [1, "BAD", 3]


def test_json_lines_saved_as_json(tmp_path):
    (tmp_path / "a.json").write_bytes(content_of("jsonl"))
    assert list(read(tmp_path / "a.json")) == ROWS


def test_a_relative_path_is_fixed_at_the_call_and_opened_later(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = read("a.json")
    assert repr(records) == "<Records of a.json>"
    with pytest.raises(FileNotFoundError):
        list(records)
    Path("a.json").write_text("[1]")
    monkeypatch.chdir("/")
    assert list(records) == list(read_content(tmp_path / "a.json")) == [1]


def test_two_loops_over_one_open_file_keep_their_own_places():
    file = io.BytesIO(b"junk" + b"".join(b"%d\n" % n for n in range(50_000)))
    file.read(4)
    records = read(file, format="jsonl")
    assert list(zip(records, records, strict=True)) == [(n, n) for n in range(50_000)]


@pytest.mark.parametrize("kind", [io.BytesIO, Trickle])
def test_a_used_up_file_is_not_an_empty_one(kind):
    file = kind(b"a\n1\n")
    assert list(read(file)) == [{"a": 1}]
    with pytest.raises(ReadError, match="already been read"):
        list(read(file, format="csv"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: read(42), TypeError, "not int"),
        (lambda: read_content({"a": 1}), TypeError, "not dict"),
        (lambda: read('[{"a": 1}]'), ValueError, "encode"),
        (lambda: read("http://127.0.0.1/a.json"), ValueError, "urlopen"),
        (lambda: read(b"", format="xml"), ValueError, "jsonl"),
        (lambda: read(b"", encoding="ansii"), ValueError, "ansii"),
        (lambda: read(b"", separator="ab"), ValueError, "one mark"),
        (lambda: read(b"", separator=1), ValueError, "one mark"),
        (lambda: read(b"", sep=";"), TypeError, "no sep=. Write separator="),
        (lambda: read(b"", seperator=";"), TypeError, "Did you mean 'separator'"),
        (lambda: read_content("", usecols=["a"]), TypeError, "no usecols=.*columns"),
        (lambda: list(read(b"a,b\n1,2\n", skip=5)), ReadError, "more lines than the file has"),
        (lambda: list(read(b"a,b\n1,2\n", columns=["b"])), ReadError, "this file has one"),
        (lambda: list(read(b"a,b\n1,2\n", columns=["b", "a"])), ReadError, "this file has one"),
        (lambda: list(read(b"a,b\n1,2\n", types=list)), ReadError, "not a list in JSON"),
        (lambda: read(b"", types={"a": "int"}), TypeError, "types or functions"),
        (lambda: list(read(b"[1]", types={"a": int})), ReadError, "types= is for csv"),
        (lambda: list(read(b"a\n1", format="csv", at="a")), ReadError, "at= is for json"),
        (lambda: list(read(b'[{"a": 1}]', format="csv")), ReadError, "looks like JSON"),
        (lambda: list(read_content("rows.json")), ReadError, "pathlib.Path"),
        (lambda: list(read(b"PK\x03\x04...", format="csv")), ReadError, "Excel"),
        (lambda: list(read(b"<!DOCTYPE html>\n<p>", format="csv")), ReadError, "web page"),
        (lambda: list(read(parquet(ROWS)[:-9])), ReadError, "cut off"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_closed_file_says_so():
    with io.BytesIO(b"[1]") as file:
        records = read(file)
    with pytest.raises(ReadError, match="closed"):
        list(records)


@pytest.mark.parametrize(
    ("top", "line"), [(b"[", b'{"n":%d},'), (b"", b'{"n":%d}\n'), (b"n\n", b"%d\n")]
)
@pytest.mark.parametrize("kind", [bytes, Trickle])
def test_cut_off_gzip_gives_the_records_before_the_cut(top, line, kind):
    content = gzip.compress(top + b"".join(line % n for n in range(30_000)))
    *records, end = outcome(read(kind(content[:-200])))
    assert end == "STOP"
    assert len(records) > 29_000
    assert records == [{"n": n} for n in range(len(records))]


def test_gzip_files_joined_end_to_end():
    assert list(read(gzip.compress(b"1\n") + gzip.compress(b"2\n"), format="jsonl")) == [1, 2]


def test_progress_and_total():
    rows = [{"n": n, "text": "x" * 20} for n in range(20_000)]
    lines = b"".join(b'{"n": %d}\n' % n for n in range(50_000))
    table = b"n,m\n" + b"1,2\n" * 90_000
    for content, total in [(lines, None), (table, 90_000), (parquet(rows), 20_000)]:
        reading = read(content).open()
        assert reading.fraction == 0
        seen = [(reading.fraction, reading.total) for _ in reading.chunks()]
        assert seen == sorted(seen)
        assert seen[0][0] < 0.5
        assert seen[0][1] == total
        assert seen[-1][0] == 1
    assert read(Trickle(lines)).open().fraction is None


def test_parquet_keeps_its_values():
    rows = [{"id": 2**63 - 1, "day": date(2024, 1, 31), "tags": [{"a": 1}]}] * 5
    rows += [{"id": None, "day": None, "tags": []}]
    assert list(read(parquet(rows, row_group_size=2))) == rows


def test_heavy_libraries_load_late_and_a_missing_pyarrow_gives_the_command():
    code = """
import sys
from flownb.files.reading import read
assert not {"numpy", "pandas", "pyarrow"} & set(sys.modules)
sys.modules["pyarrow"] = None
list(read(b"PAR1"))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "flownb[parquet]"' in result.stderr.splitlines()[-1]


def test_an_endless_record_is_refused_under_a_memory_cap():
    code = """
import io, resource
from flownb.files.reading import ReadError, read

class Endless(io.RawIOBase):
    def __init__(self, start, filler):
        self.start, self.filler, self.place = start, filler * (65536 // len(filler)), 0
    def seekable(self): return True
    def tell(self): return self.place
    def seek(self, place): self.place = place
    def read(self, size):
        block = self.filler if self.place else self.start
        self.place += len(block)
        return block

for start, filler, options in [
    (b'[1, "', b"x", {}),
    (b'{"a": "', b"x", {"at": "b"}),
    (b"1\\n[", b"1,", {"format": "jsonl"}),
    (b'a,b\\n1,"', b"x,y\\n", {"format": "csv"}),
]:
    try:
        list(read(Endless(start, filler), **options))
    except ReadError as error:
        print(error)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""
    # Started through a shell's fork, so that the peak is its own and not this process's.
    command = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, code]
    *messages, peak = subprocess.check_output(command, text=True).splitlines()
    assert len(messages) == 4
    assert all("limit of 256 MiB" in message for message in messages)
    assert int(peak) < 400


@pytest.mark.parametrize(
    ("first", "rest", "options"),
    [(b'[{"n": 1}', b', {"n": 2}]', {}), (b'{"n": 1}\n', b'{"n": 2}\n', {"format": "jsonl"})],
)
def test_a_slow_streams_records_flow_as_they_arrive(first, rest, options):
    out, into = os.pipe()
    with os.fdopen(out, "rb") as stream:
        records = iter(read(stream, **options))
        os.write(into, first)
        assert next(records) == {"n": 1}
        os.write(into, rest)
        os.close(into)
        assert list(records) == [{"n": 2}]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = content_of("csv") if "csv" in self.path else content_of("jsonl")
        self.send_response(404 if "missing" in self.path else 200)
        self.send_header("Content-Length", str(len(body) + 5 * ("short" in self.path)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_http_responses(url):
    for address in (f"{url}/a.csv?key=secret", f"{url}/rows"):
        with (
            urllib.request.urlopen(address) as plain,
            httpx.stream("GET", address) as streamed,
            requests.get(address, stream=True) as other,
        ):
            for response in (plain, streamed, other, httpx.get(address), requests.get(address)):
                records = read(response)
                assert "secret" not in repr(records)
                assert list(records) == ROWS
    with pytest.raises(ReadError, match="404"):
        list(read(httpx.get(f"{url}/missing.csv")))


@pytest.mark.parametrize("name", ["short.csv", "short"])
def test_a_download_that_ends_early_is_an_error_after_its_records(url, name):
    with urllib.request.urlopen(f"{url}/{name}") as response:
        assert outcome(read(response)) == [*ROWS, "STOP"]
    with httpx.stream("GET", f"{url}/{name}") as response:
        assert outcome(read(response)) == [*ROWS, "STOP"]


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("penguin.json", "mean 'penguins.json'?"),
        ("*.xml", "Check the path."),
        ("no/a.csv", "a.csv."),
    ],
)
def test_a_missing_file_is_named_with_what_may_have_been_meant(tmp_path, name, ending):
    (tmp_path / "penguins.json").write_text("[]")
    with pytest.raises(FileNotFoundError) as caught:
        list(read(tmp_path / name))
    assert str(caught.value).endswith(ending)
