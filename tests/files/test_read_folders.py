import json
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flownb import ReadError, ReadWarning, read
from flownb.files.reading import BadRecord
from tests.acceptance.support import Spy, failure, parse, run

pytestmark = pytest.mark.filterwarnings("error::flownb.ReadWarning")


@pytest.fixture(autouse=True)
def save(tmp_path, monkeypatch):
    (home := tmp_path / "home [1]").mkdir()
    monkeypatch.chdir(home)

    def save(files):
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)

    return save


def numbers(source, **options):
    return [record["n"] for record in read(source, **options)]


def test_folders_and_globs_are_read_in_name_order_without_hidden_files(save):
    save({"d/b.csv": "n\n2\n3\n", "d/a.csv": "n\n1\n", "d/c.jsonl": '{"n": 4}\n', "d/e.csv": ""})
    save(dict.fromkeys(["d/_SUCCESS", "d/.DS_Store", "d/~$x.xlsx", "d/.old/a.csv"], "junk"))
    assert numbers("d") == numbers("d/*") == [1, 2, 3, 4]
    save({"d/in/a.csv": "n\n5\n", "d/notes.txt": "hello"})
    assert numbers("d/*.csv") == numbers("d/[ab].csv") == [1, 2, 3]
    assert numbers("**/*.csv") == [1, 2, 3, 5]
    with pytest.warns(ReadWarning, match=r"Not read: in, notes\.txt"):
        assert numbers("d") == [1, 2, 3, 4]


def test_a_name_that_exists_is_no_pattern(save):
    save({"a[1].csv": "n\n1\n", "a1.csv": "n\n2\n"})
    assert numbers("a[1].csv") == [1]


def test_no_match_is_an_error(save):
    save({"d/_SUCCESS": ""})
    with pytest.raises(FileNotFoundError, match=r"no file in .*d matches '\*\.csv'"):
        numbers("d/*.csv")
    with pytest.raises(FileNotFoundError, match="has no file to read"):
        numbers("d")


def test_a_column_has_one_type_in_all_the_files(save):
    save({"a.csv": "n,zip,late\n1,10001,\n", "b.csv": "zip;n;late\n00420;2,5;7\n"})
    with pytest.warns(ReadWarning, match=r"'zip' is read as text in every file.*b\.csv"):
        records = list(read("*.csv"))
    assert repr(records) == repr(
        [{"n": 1.0, "zip": "10001", "late": None}, {"zip": "00420", "n": 2.5, "late": 7}]
    )


def test_progress_and_bad_records_span_the_files(save):
    save({"a.csv": "n,m\n1,1\n2,2\n", "b.csv": "n,m\n3\n4,4\n"})
    with read(".").open() as reading:
        chunks, fractions = zip(*[(c, reading.fraction) for c in reading.chunks()], strict=True)
    (bad,) = (chunk.error for chunk in chunks if isinstance(chunk, BadRecord))
    assert (bad.file[-5:], bad.line, bad.index, reading.total) == ("b.csv", 2, 2, 4)
    assert list(fractions) == sorted(fractions)
    assert fractions[0] < fractions[-1] == 1


def test_the_records_before_a_damaged_file_are_given(save):
    save({"a.csv": "n\n1\n", "b.csv": "<html>"})
    records = iter(read("."))
    assert next(records) == {"n": 1}
    with pytest.raises(ReadError, match=r"b\.csv.*web page"):
        next(records)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("change", "goes_on"),
    [
        ({}, True),
        ({"z": [9]}, True),
        ({"c": [3, 4, 5]}, True),
        ({"a": [1, 2, 9]}, False),
        ({"a": [1, 7]}, False),
        ({"b": [9]}, False),
    ],
)
def test_a_resume_goes_on_only_if_the_records_keep_their_places(save, suffix, change, goes_on):
    def save_all(files):
        head, line = ("n\n", "{}\n") if suffix == "csv" else ("", '{{"n": {}}}\n')
        save({f"d/{k}.{suffix}": head + "".join(map(line.format, v)) for k, v in files.items()})

    save_all({"a": [1, 2], "c": [3, 4]})
    step = Spy(bad=[4])
    flow = parse('each(read("d")):\n    map("{{$.n}}")\n    step\ncollect', step=step)
    failure(flow.run)
    step.mend()
    before = read("d").identity()
    save_all(change)
    assert (read("d").identity() != before) == bool(change)
    if goes_on:
        assert (flow.resume().value, sorted(step.calls)) == (numbers("d"), numbers("d")[3:])
    else:
        assert "changed" in str(failure(flow.resume))


def test_a_resume_refuses_a_new_file_that_changes_a_columns_type(save):
    save({"a.csv": "n\n1\n"})
    with read("*.csv").open() as reading:
        list(reading.chunks())
    save({"b.csv": "n\n2.5\n"})
    assert not read("*.csv").continues(reading.stamp())


@pytest.mark.parametrize("source", ["d", "d/*.csv", "**/*.csv"])
def test_a_flow_does_not_read_its_own_results(save, source):
    save({"d/a.csv": "n\n1\n2\n"})
    step = Spy(bad=[{"n": 2}])
    text = 'each(read(source), on_error="continue"):\n    step\n    write("d/all.csv")'
    flow = parse(text, source=source, step=step)
    flow.run(limit=1)
    flow.run()
    step.mend()
    assert list(flow.resume().written.values()) == [2]
    run(text, source=source, step=Spy(bad=[{"n": 1}]))
    run('read(source)\nwrite("d/all.csv")', source=source)
    assert numbers("d/all.csv") == [1, 2]


def test_a_source_that_is_also_the_target_is_read_and_said(save, capsys):
    save({"d/a.csv": "n\n1\n", "d/b.csv": "n\n2\n"})
    run('each(read("d")):\n    write("d/a.csv")')
    assert numbers("d/a.csv") == [1, 2]
    assert "a.csv is one of the files that are read" in capsys.readouterr().err


@pytest.mark.parametrize("ids", [range(10, 30_010, 3), [5, 3, 9]], ids=["range", "stored"])
def test_a_named_index_is_a_field_and_an_unnamed_one_is_not(ids):
    table = pd.DataFrame({"id": ids, "x": 1})
    table.set_index("id").to_parquet("named.parquet", row_group_size=3000)
    assert list(read("named.parquet")) == table.to_dict("records")
    table.iloc[[2, 0, 1]].to_parquet("unnamed.parquet")
    assert list(read("unnamed.parquet")) == table.iloc[[2, 0, 1]].to_dict("records")


def test_a_partitioned_folder_gives_its_keys_their_types():
    records = [
        {"n": 1, "year": 2023, "code": "12", "place": "a/b =%é", "day": date(2024, 1, 2)},
        {"n": 2, "year": 2024, "code": "7", "place": None, "day": date(2024, 1, 3)},
    ]
    keys = ["year", "code", "place", "day"]
    pd.DataFrame(records).to_parquet("pandas", partition_cols=keys)
    assert list(read("pandas")) == list(read("pandas/**/*.parquet")) == records
    keys.remove("code")
    pq.write_to_dataset(pa.Table.from_pylist(records), "arrow", keys)
    assert list(read("arrow")) == records


def test_an_index_that_partitioning_has_lost_is_said():
    table = pd.DataFrame({"k": [1, 2], "x": 0}, index=pd.RangeIndex(2, name="id"))
    table.to_parquet("d", partition_cols=["k"])
    with pytest.warns(ReadWarning, match="not stored the index 'id'"):
        assert list(read("d")) == [{"x": 0, "k": 1}, {"x": 0, "k": 2}]


@pytest.mark.parametrize("text", ['each(read("in.parquet")):\n    ', 'read("in.parquet")\n'])
def test_a_float32_column_of_a_file_keeps_its_digits(text):
    pd.DataFrame({"x": [0.1]}, dtype="float32").to_parquet("in.parquet")
    (path,) = run(f'{text}write("out.json")').written
    with open(path) as file:  # noqa: PTH123
        assert json.load(file) == [{"x": 0.1}]
