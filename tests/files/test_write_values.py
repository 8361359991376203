"""Values that a file must not blur: narrow floats, and keys that are alike as text."""

import enum
import json
from collections import Counter
from datetime import date
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flownb import read
from flownb.files.writing import OrderedFile
from flownb.files.writing.floats import shortest

WIDENED = float(np.float32(0.1))


class Side(enum.Enum):
    LEFT = "left"


def written(path, records, narrow=None):
    file = OrderedFile(path)
    for index, record in enumerate(records):
        file.put((index,), record)
    if narrow:
        file.narrow(narrow)
    file.publish()
    file.close()
    return path


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    "record",
    [
        {0: "a", "0": "b"},
        {True: "a", "true": "b"},
        {"in": [{"1.5": "a", 1.5: "b"}]},
        {date(2024, 1, 2): "a", "2024-01-02": "b"},
        {Side.LEFT: "a", "left": "b"},
        Counter([1, "1"]),
        MappingProxyType({1: "a", "1": "b"}),
        pd.Series([1, 2], index=[0, "0"]),
        {"table": pd.DataFrame([[1, 2]], columns=[0, "0"])},
    ],
)
def test_keys_that_are_alike_as_text_are_refused(tmp_path, suffix, record):
    with pytest.raises(TypeError, match=r"its keys .+ and .+ would both be named .+ Rename one"):
        written(tmp_path / f"out.{suffix}", [record])


def test_other_keys_become_text(tmp_path):
    path = written(tmp_path / "out.jsonl", [{0: 'a":', "1": {2: Decimal("1.50")}}])
    assert path.read_text() == '{"0":"a\\":","1":{"2":1.50}}\n'


@pytest.mark.parametrize("kind", [np.float32, np.float16])
def test_narrow_floats_keep_their_own_digits_and_type(tmp_path, kind):
    record = {
        "scalar": kind(0.1),
        "array": np.array([[0.1, np.nan]], kind),
        "series": pd.Series([0.1], index=["a"], dtype=kind),
        "nullable": pd.array([0.1, None], dtype="Float32"),
        "frame": pd.DataFrame({"x": np.array([0.1], kind), "n": [1]}),
    }
    assert json.loads(written(tmp_path / "out.jsonl", [record]).read_text()) == {
        "scalar": 0.1,
        "array": [[0.1, None]],
        "series": {"a": 0.1},
        "nullable": [0.1, None],
        "frame": [{"x": 0.1, "n": 1}],
    }
    assert next(iter(read(written(tmp_path / "out.csv", [record]))))["scalar"] == 0.1
    table = pq.read_table(written(tmp_path / "out.parquet", [record]))
    assert table["scalar"].type == pa.float32()
    assert table["scalar"][0].as_py() == WIDENED
    assert "double" not in str(table.schema)


def test_long_arrays_get_the_digits_that_numpy_prints():
    numbers = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32).view("f4")
    np.testing.assert_array_equal(shortest(numbers), numbers.astype(str).astype(float))


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv", "parquet"])
def test_a_narrow_column_shortens_only_what_its_type_holds(tmp_path, suffix):
    records = [
        {"x": WIDENED, "half": float(np.float16(0.1)), "other": WIDENED},
        {"x": 0.123456789012, "half": 0.2, "other": None},
        {"x": None, "half": 3, "other": None},
    ]
    path = written(tmp_path / f"out.{suffix}", records, {"x": "float32", "half": "float16"})
    assert list(read(path)) == [{"x": 0.1, "half": 0.1, "other": WIDENED}, *records[1:]]


def test_a_narrow_column_is_float32_in_parquet(tmp_path):
    path = written(tmp_path / "out.parquet", [{"x": WIDENED}, {"x": None}], {"x": "float32"})
    assert pq.read_table(path)["x"].equals(pa.chunked_array([[0.1, None]], pa.float32()))
