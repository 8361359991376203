import dataclasses
import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

from tests.acceptance.support import failure, parse, run


def outputs_of(*messages):
    return run("each(messages):\n    pass", messages=messages).outputs()


@pytest.fixture
def mixed(workers):
    text = """
        each(["1", "", "x", "4"], parallel=workers, on_error="continue"):
            where(bool)
            int with retry=Retry(1, wait=0)
            map(lambda n: -n)
        collect
    """
    return run(text, workers=workers)


def test_outputs_are_indexed_by_the_items_position(mixed):
    assert mixed.outputs().to_dict() == {"value": {0: -1, 3: -4}}


def test_done(mixed):
    (row,) = mixed.done.to_dict("records")
    assert list(row)[-1] == "seconds"
    assert row.pop("seconds") > 0
    counts = {"total": 4, "ok": 2, "dropped": 1, "failed": 1, "pending": 0}
    assert list(row.items()) == [("loop", "each"), ("parent", ()), *counts.items()]


def test_items(mixed):
    assert " ".join(mixed.items) == "loop parent index label status input output error"
    reason = "ValueError: invalid literal for int() with base 10: 'x'"
    assert mixed.items.to_numpy().tolist() == [
        ["each", (), 0, 0, "ok", "1", -1, None],
        ["each", (), 1, 1, "dropped", "", None, None],
        ["each", (), 2, 2, "failed", "x", None, reason],
        ["each", (), 3, 3, "ok", "4", -4, None],
    ]


def test_errors(mixed):
    assert (
        " ".join(mixed.errors)
        == "loop parent index label step type message attempts input exception"
    )
    ((*row, exception),) = mixed.errors.to_numpy().tolist()
    assert row == ["each", (), 2, 2, "int", "ValueError", str(exception), 2, "x"]


def test_nodes(mixed):
    assert " ".join(mixed.nodes) == "step received sent dropped failed retries"
    assert mixed.nodes.to_numpy().tolist()[1:] == [
        ["where", 4, 3, 1, 0, 0],
        ["int", 3, 2, 0, 1, 1],
        ["map", 2, 2, 0, 0, 0],
        ["collect", 2, 1, 0, 0, 0],
    ]


def test_a_loops_own_ports_need_no_keeping(mixed):
    assert mixed.outputs("each.out").value.tolist() == ["1", "", "x", "4"]
    assert mixed.outputs("each.done").total.tolist() == [4]


@pytest.mark.parametrize(
    ("name", "says"), [("int.out", "with keep=True"), ("imt", "'int'"), ("int.done", "out")]
)
def test_asking_for_other_messages_says_what_to_write(mixed, name, says):
    with pytest.raises(ValueError, match=says):
        mixed.outputs(name)


def test_the_value_is_none_one_message_or_a_list():
    def parts(count):
        yield from range(count)

    flow = parse("parts", parts=parts)
    assert [flow.run(count).value for count in range(3)] == [None, 0, [0, 1]]
    assert flow.last.outputs().value.tolist() == [0, 1]


def test_outputs_are_those_of_the_last_outermost_loop():
    text = "each([1, 2]):\n    pass\ncollect\neach:\n    str\ncollect\nlen"
    assert run(text).outputs().value.tolist() == ["1", "2"]


def test_a_dataframes_labels_index_the_outputs_with_drops_and_splits():
    def parts(row):
        yield from range(row["n"])

    index = pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 2)], names=["x", "y"])
    table = pd.DataFrame({"n": [2, 0, 1]}, index=index)
    outputs = run("each(table):\n    parts", table=table, parts=parts).outputs()
    pd.testing.assert_index_equal(outputs.index, index.take([0, 0, 2]))


def test_fields_of_dicts_models_and_dataclasses_are_columns():
    class Model(BaseModel):
        a: int

    data = dataclasses.make_dataclass("Data", ["b"])
    table = outputs_of({"a": 1, "b": "x"}, Model(a=2), data("y"), "bare")
    assert list(table) == ["a", "b", "value"]
    assert (table.a[1], table.b[2], table.value[3]) == (2, "y", "bare")


@pytest.mark.parametrize(
    "values",
    [
        [2**53 + 1, 1],
        [2**53 + 1, None],
        [2**53 + 1, 0.5],
        [2**53 + 1, float("nan")],
        [2**63 + 1, -1],
        [2**63 + 1, 1],
        [10**400, None],
        [np.int64(2**53 + 1), None],
        [np.uint64(2**63 + 1), np.int64(-1)],
        ["9007199254740993", "00420"],
        [Decimal("0.1"), 1],
        [True, 2],
        [True, None],
        [[1, 2], [3, 4]],
        [(1, 2), (3, 4)],
        [datetime.date(1, 1, 1), None],
        [datetime.datetime(9999, 1, 1, 0, 0, 0, 1), None],
        ["a\ud800", "b\0"],
    ],
    ids=lambda values: ascii(values)[:40],
)
def test_values_are_exact_in_the_tables(values):
    done = run('each(values):\n    map(lambda value: {"x": value})', values=values)
    first = done.outputs().x.tolist()[0]
    assert first == values[0]
    assert not isinstance(first, float)
    assert isinstance(first, bool) == isinstance(values[0], bool)
    assert done.items.input[0] is values[0]


def test_a_big_integer_stays_exact_where_a_row_lacks_the_field():
    assert outputs_of({"id": 2**53 + 1}, {}).id.tolist()[0] == 2**53 + 1


def test_arrays_and_tables_as_results_are_kept_whole():
    vector, table = np.arange(3), pd.DataFrame({"a": [1]})
    assert outputs_of(vector, vector).value[1] is vector
    assert outputs_of(table).value[0] is table


def test_a_failure_outside_any_loop_has_a_row():
    errors = failure(parse("int").run, "x").run.errors
    assert errors[["loop", "index", "step", "input"]].to_numpy().tolist() == [
        [None, None, "int", "x"]
    ]


def test_no_table_is_cut_short():
    done = run('each(range(30_000), on_error="continue"):\n    map(lambda n: 1 / (n % 2))')
    assert (len(done.items), len(done.errors), len(done.outputs())) == (30_000, 15_000, 15_000)
    assert len(done.value["errors"]) == 15_000


def test_a_named_tuples_fields_are_columns():
    (row,) = pd.DataFrame({"a": [1]}).itertuples(index=False)
    assert outputs_of(row).to_dict("records") == [{"a": 1}]
