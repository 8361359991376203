"""What `write` does to an older file when items fail, and what it does on a full disk."""

import errno
import os

import pandas as pd
import pytest

from flownb import read
from flownb.files.writing.blocks import BlockStore
from tests.acceptance.support import Spy, counts, failure, parse, run
from tests.files.test_write_values import written

ROWS = [{"n": 1}, {"n": 2}, {"n": 3}]
DOUBLED = [{"n": 2}, {"n": 4}, {"n": 6}]
TEXT = 'each(source, on_error="continue"):\n    step\n    write(path)'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    return folder


def doubling(*bad):
    return Spy(lambda row: {"n": 2 * row["n"]}, bad=[{"n": n} for n in bad])


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize(
    ("name", "source"),
    [
        *((f"a.{suffix}", read) for suffix in ("csv", "json", "jsonl.gz", "parquet", "xlsx")),
        ("a.csv", lambda path: read("*.csv")),
        ("a.csv", pd.read_csv),
    ],
)
def test_a_partial_run_leaves_its_source_and_a_resume_finishes_it(
    folder, name, source, durable, capsys
):
    path, step = written(folder / name, ROWS), doubling(2)
    path.chmod(0o600)
    flow = parse(TEXT, source=source(path), step=step, path=name)
    ((aside, count),) = flow.run(durable=durable).written.items()
    assert (list(read(path)), list(read(aside)), count) == (ROWS, DOUBLED[::2], 2)
    assert f"2 records, is in {aside}" in capsys.readouterr().err
    assert os.stat(aside).st_mode == path.stat().st_mode  # noqa: PTH116
    step.mend()
    assert (flow.resume().written, list(read(path))) == ({str(path): 3}, DOUBLED)
    assert (step.calls, list(folder.glob("a.*"))) == ([{"n": 2}], [path])


def test_a_link_to_the_source_is_the_source(folder):
    (folder / "link.csv").symlink_to(path := written(folder / "a.csv", ROWS))
    run(TEXT, source=read(path), step=doubling(2), path="link.csv")
    assert list(read(path)) == ROWS


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.parquet", "a.xlsx"])
def test_a_partial_result_replaces_a_file_that_has_nothing_more(folder, name):
    flow = parse(TEXT, source=ROWS, step=(step := doubling(1, 2)), path=name)
    flow.run()
    step.bad.pop(0)
    assert flow.resume().written == {str(folder / name): 2}
    assert (list(read(name)), len(list(folder.iterdir()))) == (DOUBLED[::2], 1)


def test_each_partial_run_keeps_its_own_result(folder):
    written(folder / "a.csv", ROWS)
    results = [run(TEXT, source=ROWS, step=doubling(n), path="a.csv").written for n in (1, 3)]
    assert [list(read(*each)) for each in results] == [DOUBLED[1:], DOUBLED[:2]]


def test_replacing_can_be_asked_for_but_never_with_nothing(folder, capsys):
    path, text = written(folder / "a.csv", ROWS), TEXT[:-1] + ', on_partial="replace")'
    for each in (TEXT, text):
        assert run(each, source=ROWS, step=doubling(1, 2, 3), path=path).written == {}
        assert (list(read(path)), list(folder.iterdir())) == (ROWS, [path])
        assert "left as it was. There was nothing to write" in capsys.readouterr().err
    run(text, source=ROWS, step=doubling(2), path=path)
    assert list(read(path)) == DOUBLED[::2]


def test_a_trial_replaces_its_sample_unless_it_reads_that(folder):
    sample = written(folder / "a.sample.csv", ROWS)
    flow = parse(TEXT, source=read(sample), step=doubling(), path="a.csv")
    assert "over its source" in str(failure(lambda: flow.run(limit=1)))
    assert list(read(sample)) == ROWS
    parse(TEXT, source=ROWS, step=doubling(1), path="a.csv").run(limit=2)
    assert (list(read(sample)), list(folder.iterdir())) == ([{"n": 4}], [sample])


def test_guards_can_be_left_out(folder):
    run('each([{"a": "=1+1"}]):\n    write("a.csv", guards=False)')
    assert (folder / "a.csv").read_text() == "a\n=1+1\n"


@pytest.mark.parametrize(
    "body",
    [
        'step\n    write("a.jsonl")',
        'step\n    batch(3)\n    write("a.jsonl")',
        'step\n    map(lambda n: read(b"[%d]" % n))\n    write("a.jsonl")',
    ],
    ids=["fused", "batched", "lazy"],
)
@pytest.mark.parametrize("room", [0, 5000])
def test_a_full_disk_stops_the_run_and_no_call_is_made_twice(monkeypatch, body, room):
    def write(store, offset, *parts):
        if offset + sum(map(len, parts)) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with_room(store, offset, *parts)

    with_room, step = BlockStore._write, Spy()
    flow = parse(f'each(range(2000), on_error="continue"):\n    {body}', step=step)
    with monkeypatch.context() as full:
        full.setattr(BlockStore, "_write", write)
        error = failure(flow.run)
    assert "write stopped the run: nothing more can be written" in str(error)
    assert (len(step.calls) < 100, counts(error.run)[2]) == (True, 0)
    flow.resume()
    assert list(read("a.jsonl")) == list(range(2000))
    assert len(step.calls) == 2000 + ("read" in body)  # a file's records are read again
