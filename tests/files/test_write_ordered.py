import gc
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from flownb.files.writing import OrderedFile, blocks, merging, ordered_file


@pytest.fixture
def path(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "records.json"


def use_blocks_of(monkeypatch, size, most_open):
    monkeypatch.setattr(ordered_file, "BLOCK_BYTES", size)
    monkeypatch.setattr(merging, "BLOCK_BYTES", size)
    monkeypatch.setattr(merging, "MOST_OPEN", most_open)


def published(file, path):
    count = file.publish()
    records = json.loads(path.read_bytes())
    assert count == len(records)
    return records


@pytest.mark.parametrize("block_bytes", [1, 400, 2000, 10**6])
@pytest.mark.parametrize("drift", [0, 0.1, 1])
def test_agrees_with_a_dict(path, monkeypatch, block_bytes, drift):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for seed in range(25):
        rng = random.Random(seed)
        use_blocks_of(monkeypatch, block_bytes, most_open=rng.choice([2, 3, 24]))
        file, model = OrderedFile(path), {}
        for turn in range(rng.randrange(400)):
            head = int(turn * drift) + rng.randrange(5) if rng.random() < 0.9 else rng.randrange(40)
            position = (head, *(rng.randrange(3) for _ in range(rng.randrange(4))))
            position = () if rng.random() < 0.01 else position
            action = rng.random()
            if action < 0.8:
                file.put(position, turn)
                model[position] = turn
            elif action < 0.99:
                deep, length = rng.random() < 0.5, len(position)
                file.forget(position, deep=deep)
                model = {
                    key: value
                    for key, value in model.items()
                    if not (key[:length] == position and (deep or len(key) == length + 1))
                }
            else:
                assert published(file, path) == [model[key] for key in sorted(model)], seed
        assert published(file, path) == [model[key] for key in sorted(model)], seed


def test_threads_lose_nothing(path, monkeypatch):
    use_blocks_of(monkeypatch, 5000, most_open=4)
    file = OrderedFile(path)

    def work(outer):
        for inner in range(2000):
            file.put((outer, inner, 0), [outer, inner])
            if inner % 10 == 0:
                file.forget((outer, inner), deep=False)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert published(file, path) == [[o, i] for o in range(8) for i in range(2000) if i % 10]


@pytest.mark.parametrize(
    "place", [lambda n: (n, 0), lambda n: (n % 8, n, 0)], ids=["in order", "interleaved"]
)
def test_memory_does_not_follow_the_records(path, place):
    def peak(records):
        tracemalloc.start()
        try:
            file = OrderedFile(path)
            for n in range(records):
                file.put(place(n), "x" * 2000)
                if n % 10 == 0:
                    file.forget(place(n)[:-1], deep=True)
            assert file.publish() == records * 0.9
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30_000) < peak(3_000) + 15 * 2**20  # of 54 MB more records


def test_a_record_is_taken_as_it_was_and_a_bad_one_fails_alone(path):
    file, record = OrderedFile(path), {"n": 1}
    file.put((0,), record)
    record["n"] = 2
    with pytest.raises(TypeError, match=r"'n'.*object"):
        file.put((0,), {"n": object()})
    assert published(file, path) == [{"n": 1}]


@pytest.mark.parametrize(
    ("name", "format", "empty", "two"),
    [
        ("a.json", None, b"[]", b'[\n{"a":1},\n{"a":"\\n"}\n]\n'),
        ("a.ndjson", None, b"", b'{"a":1}\n{"a":"\\n"}\n'),
        ("a.txt", "jsonl", b"", b'{"a":1}\n{"a":"\\n"}\n'),
        ("a.csv", None, b"", b'a\r\n1\r\n"\n"\r\n'),
    ],
)
@pytest.mark.parametrize(("suffix", "unpack"), [("", bytes), (".gz", gzip.decompress)])
def test_exact_bytes(tmp_path, name, format, empty, two, suffix, unpack):
    path = tmp_path / (name + suffix)
    file = OrderedFile(path, format)
    assert (file.publish(), unpack(path.read_bytes())) == (0, empty)
    file.put((1,), {"a": "\n"})
    file.put((0,), {"a": 1})
    assert (file.publish(), unpack(path.read_bytes())) == (2, two)


def test_mistakes_are_refused_before_any_work(path):
    folder = path.parent
    with pytest.raises(ValueError, match=r"'a.xml'.*format="):
        OrderedFile(folder / "a.xml")
    with pytest.raises(ValueError, match="Unknown format 'xml'"):
        OrderedFile(path, "xml")
    with pytest.raises(FileNotFoundError, match="missing does not exist"):
        OrderedFile(folder / "missing" / "a.json")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        OrderedFile(folder, "json")
    with pytest.raises(TypeError, match="not int"):
        OrderedFile(5)
    os.mkfifo(path)
    with pytest.raises(OSError, match="pipe"):
        OrderedFile(path)


def test_an_older_file_keeps_its_link_and_its_permissions(path, tmp_path):
    path.write_text("old")
    path.chmod(0o640)
    link = tmp_path / "link.json"
    link.symlink_to(path)
    file = OrderedFile(link)
    file.put((0,), 1)
    assert path.read_text() == "old"
    assert published(file, path) == [1]
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_new_file_is_made_like_any_other_where_the_run_began(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    file = OrderedFile(path.name)
    Path("other").touch()
    monkeypatch.chdir("..")
    file.publish()
    assert path.stat().st_mode == path.with_name("other").stat().st_mode


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize(
    "where", [(os, "fsync"), (blocks.BlockStore, "read"), (blocks.BlockStore, "add")]
)
def test_a_broken_publish_loses_nothing(path, monkeypatch, error, where):
    path.write_text("old")
    file = OrderedFile(path)
    for n in range(5000):
        file.put((n,), n)

    def fail(*args, **kwargs):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(*where, fail)
        with pytest.raises(error):
            file.publish()
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"
    assert published(file, path) == list(range(5000))


def test_a_full_disk_fails_only_the_puts_it_refuses(path):
    script = """
import resource, sys
from flownb.files.writing import OrderedFile
file, kept = OrderedFile(sys.argv[1]), []
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
for n in range(1000):
    try:
        file.put((n, 0), [n, "x" * 1000])
        kept.append(n)
    except OSError:
        file.forget((n,), deep=True)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
file.publish()
print(kept)
"""
    kept = json.loads(subprocess.check_output([sys.executable, "-c", script, path]))
    assert 0 < len(kept) < 1000
    assert [n for n, _ in json.loads(path.read_bytes())] == kept


def test_a_killed_process_leaves_nothing_and_loads_no_heavy_library(path):
    script = """
import os, sys
from flownb.files.writing import OrderedFile
file = OrderedFile(sys.argv[1])
for n in range(10_000):
    file.put((n,), {None: range(3)})
print({"pandas", "numpy", "pyarrow"} & set(sys.modules), flush=True)
os.kill(os.getpid(), 9)
"""
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (-9, "set()\n")
    assert list(path.parent.iterdir()) == []


@pytest.mark.filterwarnings("error")
def test_closing_or_dropping_it_frees_the_spool(path, monkeypatch):
    spools, make = [], tempfile.TemporaryFile

    def make_and_note(**how):
        spools.append(make(**how))
        return spools[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", make_and_note)
    gc.collect()
    closed, dropped = OrderedFile(path), OrderedFile(path)
    dropped.put((0,), 1)
    dropped.publish()
    assert sum(not spool.closed for spool in spools) == 2
    closed.close()
    del dropped
    assert all(spool.closed for spool in spools)
    with pytest.raises(ValueError, match="closed"):
        closed.put((0,), 1)
    with pytest.raises(ValueError, match="closed"):
        closed.publish()


def test_records_in_order_take_no_memory_for_each_block(path, monkeypatch):
    use_blocks_of(monkeypatch, 1, most_open=4)
    file = OrderedFile(path)
    tracemalloc.start()
    for n in range(5000):
        file.put((n,), n)
    # Not what other threads, or the interpreter's own tables, have taken meanwhile.
    own = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/flownb/files/*")])
    tracemalloc.stop()
    held = sum(trace.size for trace in own.traces)
    assert 0 < held < 20_000
    file.put((2500,), "again")
    file.forget((7,), deep=True)
    assert published(file, path) == [*range(7), *range(8, 2500), "again", *range(2501, 5000)]
