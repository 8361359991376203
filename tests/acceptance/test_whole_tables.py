"""A table goes in, and comes back whole."""

import dataclasses
import datetime
import json
import math

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from pydantic import BaseModel, Field

import flownb
from tests.acceptance.support import Spy, failure, parse, run


@pytest.fixture
def frame():
    columns = {
        "kind": pd.Categorical(["x", "y", None, "x"], ["y", "x", "unused"]),
        "count": pd.array([1, None, 3, 4], dtype="Int64"),
        "share": np.array([0.1, 0.2, np.nan, 0.4], dtype="float32"),
        "day": pd.to_datetime(["2026-01-01 00:00:00.000000001", None, None, None], utc=True),
        "note": ["ok", None, "bad", "fine"],
        "n": np.arange(4, dtype="int8"),
    }
    return pd.DataFrame(columns, pd.Index(list("dcba"), name="id"))


def judge(row):
    assert row["n"] != 2, "no good"
    return {"score": row["n"] * 10, "sure": row["n"] > 0}


JUDGED = 'each(rows, on_error="continue"):\n    judge with into="*"'
AS_A_COPY = 'each(rows, on_error="continue"):\n    map(lambda row: row | judge(row))'


@pytest.mark.parametrize("text", [JUDGED, AS_A_COPY])
def test_the_source_comes_back_with_results_and_status(frame, text):
    table = run(text, rows=frame, judge=judge).table()
    assert list(table.columns) == [*frame.columns, "score", "sure", "flow_status", "flow_error"]
    assert_frame_equal(table[frame.columns], frame)
    assert table.score.tolist() == [0, 10, pd.NA, 30]
    assert (table.score.dtype, table.sure.dtype) == ("Int64", "boolean")
    assert table.flow_status.tolist() == ["ok", "ok", "failed", "ok"]
    assert table.flow_error.dropna().str.startswith("AssertionError: no good").to_dict() == {
        "b": True
    }


def test_the_table_is_of_the_source_as_it_was_run(frame):
    result = run(JUDGED, rows=frame, judge=judge)
    before = frame.copy()
    frame.loc["d", "note"] = "later"
    table = result.table()
    table.loc["c", "note"] = "edited"
    assert_frame_equal(result.table()[frame.columns], before)


def test_rows_beyond_a_trial_or_a_stop_are_pending(frame):
    flow = parse("each(rows):\n    judge", rows=frame, judge=judge)
    assert flow.run(limit=1).table().flow_status.tolist() == ["ok", *["pending"] * 3]
    assert failure(flow.run).run.table().flow_status.tolist() == ["ok", "ok", "failed", "pending"]
    table = parse("each:\n    len").run(["a", "bb"], limit=1).table()
    assert table[["item", "value", "flow_status"]].to_numpy().tolist() == [
        ["a", 1, "ok"],
        ["bb", pd.NA, "pending"],
    ]


def test_a_field_replaces_a_column_in_ok_rows_only(frame):
    def tidy(row):
        return flownb.DROP if row["n"] == 0 else {"note": "new", "kind": "y", "n": row["n"] * 100}

    table = run("each:\n    tidy", frame, tidy=tidy).table()
    assert table.note.tolist() == ["ok", "new", "new", "new"]
    assert (table.kind.tolist(), table.kind.dtype) == (list("xyyy"), frame.kind.dtype)
    assert table.n.tolist() == [0, 100, 200, 300]
    assert table.flow_status.tolist() == ["dropped", "ok", "ok", "ok"]


def test_edits_in_place_reach_the_table(frame):
    def edit(row):
        row["note"] = row["extra"] = "edited"
        return row

    table = run('each:\n    where(edit)\n    len with into="size"', frame, edit=edit).table()
    assert {*table.note, *table.extra} == {"edited"}


def test_an_item_with_several_results_has_several_rows(frame):
    def repeat(row):
        yield from range(row["n"] % 3)

    table = run("each:\n    repeat", frame, repeat=repeat).table()
    assert table.index.tolist() == list("dcbba")
    assert table.value.tolist() == [pd.NA, 0, 0, 1, pd.NA]
    assert table.kind.dtype == frame.kind.dtype


def test_repeated_labels_and_other_sources():
    rows = pd.DataFrame({"n": [0, 1]}, index=[7, 7])
    assert run(JUDGED, rows=rows, judge=judge).table().score.tolist() == [0, 10]
    series = pd.Series(["a", None], ["x", "y"], name="text")
    assert run("each:\n    bool", series).table().value.to_dict() == {"x": True, "y": False}
    stream = run(JUDGED, rows=({"n": n} for n in range(3)), judge=judge).table()
    assert stream[["n", "flow_status"]].to_numpy().tolist() == [[0, "ok"], [1, "ok"], [2, "failed"]]
    empty = run(JUDGED, rows=rows[:0], judge=judge).table()
    assert (list(empty.columns), len(empty)) == (["n", "flow_status", "flow_error"], 0)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("len", "no loop"),
        ("each:\n    batch(2)\n    len", "cannot be paired"),
        ("each(read(b'[1]')):\n    abs", "not kept"),
    ],
)
def test_it_says_why_there_is_no_table(frame, text, words):
    with pytest.raises(ValueError, match=words):
        run(text, frame).table()


POLARS = pl.DataFrame(
    {
        "n": pl.Series([0, 1, 2], dtype=pl.Int8),
        "gap": [1, None, 2**60 + 1],
        "kind": pl.Series(["a", "b", None], dtype=pl.Enum(["b", "a"])),
        "share": pl.Series([0.5, None, 0.1], dtype=pl.Float32),
        "day": [datetime.date(2026, 1, 1)] * 3,
    }
)
KINDS = {
    "polars": lambda: POLARS,
    "lazy": POLARS.lazy,
    "arrow": POLARS.to_arrow,
    "record batch": lambda: POLARS.to_arrow().to_batches()[0],
    "reader": lambda: POLARS.to_arrow().to_reader(),
    "duckdb": lambda: duckdb.from_arrow(POLARS.to_arrow()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_other_tables_give_their_rows(kind):
    assert run("each:\n    dict\ncollect", KINDS[kind]()).value == POLARS.to_dicts()
    outputs = run("each:\n    dict", KINDS[kind]()).outputs()
    assert outputs.gap.tolist() == [1, pd.NA, 2**60 + 1]
    assert outputs.share.dtype.name in ("float32", "float[pyarrow]")


@pytest.mark.parametrize("text", [JUDGED, AS_A_COPY])
@pytest.mark.parametrize("kind", ["polars", "lazy", "arrow"])
def test_the_table_has_the_kind_of_its_source(kind, text):
    table = run(text, rows=KINDS[kind](), judge=judge).table()
    assert type(table) is (pa.Table if kind == "arrow" else pl.DataFrame)
    assert table.select(POLARS.columns).equals(POLARS.to_arrow() if kind == "arrow" else POLARS)
    added = pl.DataFrame(table).select("score", "flow_status", pl.col("flow_error").is_null())
    assert added.rows() == [(0, "ok", True), (10, "ok", True), (None, "failed", False)]


def test_a_relation_comes_back_as_pandas():
    table = run(JUDGED, rows=KINDS["duckdb"](), judge=judge).table()
    assert table.gap.tolist() == [1, pd.NA, 2**60 + 1]
    assert table.score.tolist() == [0, 10, pd.NA]


@pytest.mark.parametrize(
    "values",
    [
        [1, 2.5, None],
        [[1, 2], [], None],
        [{"a": 1}, {"b": "x"}, None],
        [1, "1", None],
        [True, 2, None],
        [2**70, 1, 2.5],
        [[1], [2.5], ["x"]],
    ],
)
def test_no_result_is_altered_to_fit_polars(values):
    table = run(
        'each:\n    pick with into="got"', POLARS, pick=lambda row: values[row["n"]]
    ).table()
    got = table["got"].to_list()
    if isinstance(values[0], dict):
        got = [cell and {name: at for name, at in cell.items() if at} for cell in got]
    assert got == values
    assert [type(cell) is bool for cell in got] == [type(value) is bool for value in values]


def test_vectors_fit_polars_and_arrow_and_a_mix_is_refused_for_arrow():
    text = 'each:\n    pick with into="got"'
    for source in (POLARS, POLARS.to_arrow()):
        table = run(text, source, pick=lambda row: np.full(2, row["n"], "float32")).table()
        assert pl.DataFrame(table)["got"].to_list() == [[0, 0], [1, 1], [2, 2]]
    with pytest.raises(ValueError, match="cannot hold the results' field 'got'"):
        run(text, POLARS.to_arrow(), pick=lambda row: row["n"] or "none").table()


def test_columns_of_polars_and_arrow_give_plain_values():
    for column in (POLARS["gap"], POLARS.to_arrow()["gap"]):
        assert run("each:\n    repr\ncollect", column).value == ["1", "None", str(2**60 + 1)]


def test_a_missing_value_is_none_except_in_a_float_column(frame):
    frame["mixed"] = pd.Series([1, np.nan, pd.NaT, pd.NA], frame.index, dtype=object)
    rows = run("each:\n    dict\ncollect", frame).value
    assert [rows[2]["kind"], rows[1]["count"], rows[1]["day"], rows[1]["note"]] == [None] * 4
    assert [row["mixed"] for row in rows] == [1, None, None, None]
    assert math.isnan(rows[2]["share"])
    assert run('each:\n    where(lambda row: row["note"])', frame).outputs().index.tolist() == [
        *"dba"
    ]


def test_a_field_that_allows_none_takes_nan_as_that():
    class Row(BaseModel):
        note: str | None
        count: int | None = Field(alias="Count")
        share: float

    @dataclasses.dataclass
    class Plain:
        note: str | None

    rows = pd.DataFrame({"note": [np.nan], "Count": [np.nan], "share": [np.nan]})
    (row,) = run("each:\n    Row\ncollect", rows, Row=Row).value
    assert (row.note, row.count, math.isnan(row.share)) == (None, None, True)
    assert run("each:\n    vars with schema=Plain\ncollect", rows, Plain=Plain).value == [
        {"note": None}
    ]
    assert run("len with schema=list[Row]", rows.to_dict("records"), Row=Row).value == 1


def test_outputs_keep_the_types_of_the_source(frame):
    outputs = run('each:\n    len with into="size"', frame).outputs()
    assert_frame_equal(outputs[frame.columns], frame)
    changed = run('each:\n    map({"kind": "new", "share": 0.1, "n": 300})', frame).outputs()
    assert changed.iloc[0].tolist() == ["new", 0.1, 300]


def test_errors_and_items_have_the_label_of_the_row(frame):
    result = run(JUDGED, rows=frame, judge=judge)
    assert (result.errors.label.tolist(), result.items.label.tolist()) == (["b"], list("dcba"))
    text = """
        each:
            map(lambda row: [row["n"] - 1, 5])
            each(on_error="continue"):
                map(lambda n: 1 / n)
    """
    assert run(text, frame).errors[["index", "label"]].to_numpy().tolist() == [[0, "c"]]
    by_two = frame.set_index("n", append=True)
    assert run("each:\n    len", by_two).items.label[1] == ("c", 1)


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize(
    "index", [list("abcd"), range(4), pd.MultiIndex.from_product([["a", "b"], [1, 2]])]
)
def test_no_value_is_under_the_label_of_another_row(index, durable):
    def skip_one(batch):
        yield from (row["n"] for row in batch if row["n"] != 1)

    flow = parse("each:\n    batch(4)\n    skip_one with keep=True", skip_one=skip_one)
    result = flow.run(pd.DataFrame({"n": range(4)}, index), durable=durable)
    result = flownb.open_run(result.id) if durable else result
    for outputs in (result.outputs(), result.outputs("skip_one")):
        assert outputs.value.tolist() == [0, 2, 3]
        assert outputs.index.to_frame().isna().all(axis=None)
    assert result.items.output.tolist() == [None] * 4


def test_each_field_of_a_result_goes_beside_the_message():
    class Label(BaseModel):
        label: str

    def split(_):
        yield from ({"a": 2}, Label(label="x"))

    assert run('split with into="*"', {"a": 1}, split=split).value == [
        {"a": 2},
        {"a": 1, "label": "x"},
    ]
    assert 'as in into="label"' in str(failure(run, 'map({"a": 1})\nlen with into="*"'))


def test_a_stored_run_has_its_table(frame):
    result = parse(JUDGED, rows=frame, judge=judge).run(durable=True, limit=3)
    assert_frame_equal(flownb.open_run(result.id).table(), result.table())


# To a file


@pytest.mark.parametrize(
    "text",
    [
        'each:\n    write("out.csv")',
        'each(parallel=2):\n    dict\n    write("out.csv")',
        'each:\n    dict\ncollect\nwrite("out.csv")',
        'each:\n    batch(2)\n    write("out.csv")',
        'each:\n    list with batch=2\n    write("out.csv")',
        'each:\n    map(lambda row: [row])\n    each:\n        write("out.csv")',
    ],
)
def test_a_named_index_is_written_as_columns(text, folder):
    sales = pd.DataFrame({"city": list("bab"), "year": [1, 2, 1], "n": [1, 2, 4]})
    run(text, sales.groupby(["city", "year"]).sum())
    assert (folder / "out.csv").read_text() == "city,year,n\na,2,2\nb,1,5\n"


def test_so_is_that_of_a_series_and_no_other_index(folder):
    sales = pd.DataFrame({"city": list("bab")}, list("xyz"))
    run('each:\n    write("out.csv")', sales.groupby("city").size())
    assert (folder / "out.csv").read_text() == "city,value\na,1\nb,2\n"
    for frame in (sales, sales.set_index("city", drop=False)):
        run('each:\n    write("out.csv")', frame)
        assert (folder / "out.csv").read_text() == "city\nb\na\nb\n"


def test_a_result_of_several_rows_is_not_written_under_one(frame, folder, capsys):
    run('each:\n    batch(2)\n    len\n    write("out.csv")', frame)
    assert (folder / "out.csv").read_text() == "value\n2\n2\n"
    assert capsys.readouterr().err.count("no index to write") == 1


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_float32_is_written_as_that(kind, folder):
    source = kind({"x": np.array([0.1], "float32")})
    run('each:\n    write("out.jsonl")', source)
    run('each:\n    write("out.parquet")', source)
    assert (folder / "out.jsonl").read_text() == '{"x":0.1}\n'
    assert pd.read_parquet(folder / "out.parquet").x.dtype == "float32"


def test_a_float32_series_is_written_as_that(folder):
    run('each:\n    write("out.csv")', pd.Series([0.1], dtype="float32"))
    assert (folder / "out.csv").read_text() == "value\n0.1\n"


def test_a_resume_does_not_take_its_own_file_for_changed_code(folder, capsys):
    flow = parse(
        'each([1, 2], on_error="continue"):\n    spy\n    write("out.csv")', spy=Spy(bad=[2])
    )
    flow.run(durable=True)
    flow.resume()
    assert "write changed" not in capsys.readouterr().err


# As the next run's source

ASKED = []


def classify(row):
    ASKED.append(row["text"])
    return len(json.dumps(row))


@pytest.fixture
def reviews():
    ASKED.clear()
    return pd.DataFrame({"text": ["a", "bb", "ccc"]})


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_its_own_columns_are_replaced_and_missing_where_not_ok(reviews, kind):
    check = Spy()
    names = {"check": lambda row: check(row["text"]), "reviews": kind(reviews)}
    text = 'each(reviews, on_error="continue"):\n    check with into="seen"'
    names["reviews"] = parse(text, names).run().table()
    check.bad.append("bb")
    table = pl.DataFrame(parse(text, names).run().table())
    assert table.columns == ["text", "seen", "flow_status", "flow_error"]
    assert table["seen"].to_list() == ["a", None, "ccc"]
    check.bad += ["a", "ccc"]
    assert pl.DataFrame(parse(text, names).run().table())["seen"].null_count() == 3


@pytest.mark.parametrize(
    "after", ["", '\n    where(lambda row: row["size"] and row["flow_status"])']
)
def test_the_cache_ignores_its_own_columns_in_a_new_kernel_too(reviews, after, tmp_path):
    text = 'each(reviews, on_error="continue"):\n    classify with cache=True, into="size"'
    first = parse(text, classify=classify, reviews=reviews).run().table()
    first.to_parquet(tmp_path / "table.parquet")
    more = pd.concat([pd.read_parquet(tmp_path / "table.parquet"), pd.DataFrame({"text": ["new"]})])
    again = parse(text + after, classify=classify, reviews=more).run().table()
    assert ASKED == ["a", "bb", "ccc", "new"]
    assert again["size"].tolist()[:3] == first["size"].tolist()


@pytest.mark.parametrize("durable", [False, True])
def test_a_resume_goes_on_from_its_own_table(reviews, durable):
    names = {"classify": classify, "reviews": reviews}
    flow = parse('each(reviews):\n    classify with into="size"', names)
    table = flow.run(durable=durable).table()
    names["reviews"] = pd.concat([table, pd.DataFrame({"text": ["new"]})], ignore_index=True)
    assert flow.resume().table()["size"].tolist() == [13, 14, 15, 15]
    assert ASKED == ["a", "bb", "ccc", "new"]


def test_the_columns_of_other_steps_are_ordinary_ones(reviews):
    first = run('each:\n    classify with into="size"', reviews, classify=classify).table()
    second = run('each:\n    where("{{$.text != \'a\'}}")\n    len with into="more"', first).table()
    assert list(second.columns) == ["text", "size", "more", "flow_status", "flow_error"]
    assert second["size"].tolist() == first["size"].tolist()
    assert second.flow_status.tolist() == ["dropped", "ok", "ok"]
