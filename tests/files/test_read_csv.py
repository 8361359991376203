import csv
import io
import tracemalloc
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flownb.files.reading import BadRecord, ReadError, ReadWarning, read
from tests.files.test_read_sources import Trickle, outcome

CLEAN = 'id,name,amount\n1,"Ann, B",12.5\n2,Zoë,\n3,Bo,-0.25\n'
ROWS = [
    {"id": 1, "name": "Ann, B", "amount": 12.5},
    {"id": 2, "name": "Zoë", "amount": None},
    {"id": 3, "name": "Bo", "amount": -0.25},
]


def rows(text, **options):
    return list(read(text.encode(), format="csv", **options))


def column(*cells, **options):
    return [row["a"] for row in rows("a,b\n" + "".join(f"{c},x\n" for c in cells), **options)]


@pytest.mark.filterwarnings("error")
def test_airports(data):
    with (data / "airports.csv").open(newline="") as file:
        expected = [
            row | {key: float(row[key]) for key in ("latitude", "longitude")}
            for row in csv.DictReader(file)
        ]
    assert list(read(data / "airports.csv")) == expected
    assert {"0E0", "0E8"} <= {row["iata"] for row in expected}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", ",\n", "\n \n")),
        "\n\n" + CLEAN,
        "Sales, by region\n\n" + CLEAN,
        "Sales,,\n,,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace("amount", " amount ,"),
        'id, name, amount\n1, "Ann, B", 12.5\n2, Zoë, \n3, Bo, -0.25\n',
        '"id","name","amount"\n"1","Ann, B","12.5"\n"2","Zoë",""\n"3","Bo","-0.25"\n',
        "id;name;amount\n1;Ann, B;12,5\n2;Zoë;\n3;Bo;-0,25\n",
        "Sales\n\nid;name;amount\n1;Ann, B;12.5\n2;Zoë;\n3;Bo;-0.25\n",
        "id\tname\tamount\n1\tAnn, B\t12.5\n2\tZoë\t\n3\tBo\t-0.25\n",
        "id|name|amount\n1|Ann, B|12.5\n2|Zoë|\n3|Bo|-0.25\n",
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_file_as_people_save_it_gives_the_clean_result(text):
    assert repr(rows(text)) == repr(ROWS)


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        ("Exported,today\nBy,Ann\n" + CLEAN, "skip=2", {"skip": 2}),
        ("Sales,,\n" + CLEAN, "skip=1", {"skip": 1}),
        (CLEAN.replace("\n", "\n,,\n"), "line 2.*empty_rows=", {"empty_rows": "skip"}),
        (CLEAN.partition("\n")[2], "columns=", {"columns": ["id", "name", "amount"]}),
        (CLEAN.replace("Zoë,", "Zoë,n/a"), "line 3.*missing=", {"missing": ["n/a"]}),
        ('id,name,amount\n1,"Ann, B","12,5"\n2,Zoë,\n3,Bo,"-0,25"', "decimal=", {"decimal": ","}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_an_ambiguous_file_names_the_option_that_reads_it(text, message, options):
    with pytest.raises((ReadError, ReadWarning), match=message):
        rows(text)
    assert rows(text, **options) == ROWS


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_fraction_or_thousands_is_not_guessed(cell, point, comma):
    text = f"a;b\n{cell};x\n"
    with pytest.raises(ReadError, match=r"line 2.*decimal="):
        rows(text)
    assert rows(text, decimal=".")[0]["a"] == point
    assert rows(text, decimal=",")[0]["a"] == comma
    assert rows(f"{text}0,5;x\n")[0]["a"] == comma
    assert rows(f"{text}0,5;x\n", types={"a": float})[0]["a"] == comma


@pytest.mark.filterwarnings("ignore::flownb.files.reading.ReadWarning")
@pytest.mark.parametrize("padding", [0, 20_000])
@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [
        ("1", "2", [1, 2]),
        ("1", "", [1, None]),
        ("1", " 2 ", [1, 2]),
        ("1", "2.5", [1.0, 2.5]),
        ("1", "1e-05", [1.0, 1e-05]),
        ("1", "inf", [1.0, float("inf")]),
        ("1.5", "1e5", [1.5, 1e5]),
        ("1", "0E0", ["1", "0E0"]),
        ("1", "00420", ["1", "00420"]),
        ("1.5", "01.5", ["1.5", "01.5"]),
        ("1", "+4712345678", ["1", "+4712345678"]),
        ("1", "1_000", ["1", "1_000"]),
        ("1", "x", ["1", "x"]),
        ("1", '"1,234"', ["1", "1,234"]),
        ("0.5", '"1,234.75"', [0.5, 1234.75]),
        ('"1,234"', '"1,234.75"', [1234.0, 1234.75]),
        ('"0,5"', '"1.234,75"', [0.5, 1234.75]),
        ('"1,234.75"', '"1.234,75"', ["1,234.75", "1.234,75"]),
        ('"0,5"', '"1,234.75"', ["0,5", "1,234.75"]),
        ("1", "1" + "0" * 30, [1, 10**30]),
        ("0.5", "9007199254740993", ["0.5", "9007199254740993"]),
        ("true", "FALSE", [True, False]),
        ("true", "1", ["true", "1"]),
        ("", "2", [None, 2]),
        ("nan", "nan", ["nan", "nan"]),
        ("'=1+1", " x ", ["=1+1", " x "]),
    ],
)
def test_a_column_has_one_type_however_late_the_cell_that_decides(usual, last, expected, padding):
    values = column(*[usual] * (padding + 1), last)
    assert repr([values[0], values[-1]]) == repr(expected)


def test_a_late_word_among_numbers_is_reported():
    with pytest.warns(ReadWarning, match="line 5002: column 'a' is read as text because of 'NA'"):
        column(*range(5000), "NA")
    assert column(*range(5000), "NA", -999, missing=["NA", "-999"])[-3:] == [4999, None, None]


@pytest.mark.filterwarnings("error")
def test_a_column_of_json_lists_is_not_taken_for_spoilt_numbers():
    assert rows('a,b\n"[1,2]",x\n[3],y') == [{"a": "[1,2]", "b": "x"}, {"a": "[3]", "b": "y"}]


def test_types_override():
    text = "zip,n,day,price,ok\n420,007,2024-01-31,0.10,yes\n,,,,no\n"
    types = {"zip": str, "n": int, "day": date.fromisoformat, "price": Decimal, "ok": bool}
    assert [list(row.values()) for row in rows(text, types=types)] == [
        ["420", 7, date(2024, 1, 31), Decimal("0.10"), True],
        [None, None, None, None, False],
    ]
    assert rows("a,b\n1,2.5", types=str) == [{"a": "1", "b": "2.5"}]
    with pytest.raises(ReadError, match="Did you mean 'zip'"):
        rows(text, types={"Zip": str})
    assert outcome(read(b"a\n1\nx\n3", types={"a": int})) == [{"a": 1}, "BAD", {"a": 3}]
    with pytest.raises(ReadError, match=r"line 3, record 1: 'x' does not fit .* column 'a'"):
        rows("a\n1\nx", types={"a": int})


def test_no_column_is_lost_to_its_name():
    assert rows(",a,a,a_2,{x} '\n0,1,2,3,4") == [
        {"column_1": 0, "a": 1, "a_3": 2, "a_2": 3, "{x} '": 4}
    ]


@pytest.mark.filterwarnings("ignore:.*empty_rows=")
def test_one_column():
    assert rows('a\nx y\n\n""\n \nz;\n') == [{"a": "x y"}, {"a": None}, {"a": "z;"}]
    assert rows("a\nx|y\nz|w\n", skip=0) == [{"a": "x|y"}, {"a": "z|w"}]


@pytest.mark.filterwarnings("ignore:.*empty_rows=")
def test_quotes_tell_a_record_with_no_values_from_an_empty_row():
    assert rows('a,b\n"",""\n,\n1,2') == [{"a": None, "b": None}, {"a": 1, "b": 2}]


def test_no_rows():
    assert rows("") == rows("a,b\n") == []


@pytest.mark.parametrize(
    "bad", [b"2", b"2,x,y", b'2,"x', b'2,"x"y', b"x,\xe9", b'2,"x\ny",z'], ids=repr
)
@pytest.mark.parametrize("before", [1, 20_000])
def test_a_bad_row_is_one_record(bad, before):
    reading = read(b"a,b\n" + b"1,x\n" * before + bad + b'\n3,y\n4,"z"\n').open()
    chunks = list(reading.chunks())
    (failure,) = (chunk for chunk in chunks if isinstance(chunk, BadRecord))
    assert (failure.error.index, failure.error.line) == (before, before + 2)
    assert failure.text == bad.decode(errors="replace")
    assert [row["b"] for row in chunks[-1]] == ["y", "z"]
    assert reading.total == before + 3


def test_a_file_cut_off_inside_a_cell_of_many_lines_stops():
    assert outcome(read(b'a,b\n1,x\n2,"one\ntwo\nthr')) == [{"a": 1, "b": "x"}, "STOP"]


def test_rows_beside_damage_that_stops_the_file_are_kept():
    content = b'a,b\n1,x\n2,"one\ntwo\n3,"y"\n'
    assert outcome(read(content)) == [{"a": 1, "b": "x"}, "STOP"]


def test_cells_larger_than_a_block():
    cells = ["line\n" * 60_000, 'a "quoted" line\n' * 20_000, "x" * 300_000, "end"]
    quoted = ['"{}"'.format(cell.replace('"', '""')) for cell in cells]
    assert column(*quoted) == cells


def test_a_wide_file():
    names = [f"c{n}" for n in range(1500)]
    text = ",".join(names) + "\n" + (",".join(["1"] * 1500) + "\n") * 3
    assert rows(text) == [dict.fromkeys(names, 1)] * 3


def test_a_file_that_changes_between_the_two_passes(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(b"a,b\n" + b"1,2\n" * 50_000)
    records = iter(read(path))
    next(records)
    with path.open("ab") as file:
        file.write(b"007,2\n")
    assert len(list(records)) == 49_999
    records = iter(read(path))
    next(records)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ReadError, match="changed"):
        list(records)


cells = st.text(st.sampled_from('ab ,;\t"\n\r\\é'), max_size=6).map("x{}".format)


@pytest.mark.filterwarnings("ignore:.*quotes=False")
@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(
    st.lists(
        st.tuples(cells, st.none() | st.integers(), st.none() | cells), min_size=1, max_size=5
    ),
    st.sampled_from([1, 60]),
    st.lists(st.integers(1, 300), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back_across_any_boundary(
    table, repeats, sizes, separator, quoting
):
    class Seekable(io.BytesIO):
        def read1(self, size):
            return self.read(sizes[self.tell() % len(sizes)])

    file = io.StringIO(newline="")
    csv.writer(file, delimiter=separator, quoting=quoting).writerows(["abc", *table * repeats])
    expected = [dict(zip("abc", row, strict=True)) for row in table * repeats]
    for source in (Seekable(file.getvalue().encode()), Trickle(file.getvalue().encode(), sizes)):
        reading = read(source, format="csv").open()
        assert [row for chunk in reading.chunks() for row in chunk] == expected
        assert reading.total == len(expected)


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        (date, " 2024-01-31", date(2024, 1, 31)),
        (datetime, "2024-01-31 10:30", datetime(2024, 1, 31, 10, 30)),
        (np.bool_, "false", False),
        (list, '"[1,2]"', [1, 2]),
        (dict, "{}", {}),
    ],
)
def test_a_type_reads_its_usual_spelling(kind, cell, value):
    assert column(cell, "", types={"a": kind}) == [value, None]


@pytest.mark.parametrize("kind", [float, Decimal, np.float64])
def test_every_type_of_number_follows_the_decimal_mark(kind):
    got = rows("a;b\n1.234;x\n0,5;y\n", types={"a": kind})
    assert [row["a"] for row in got] == [1234, 0.5]
    assert type(got[0]["a"]) is kind


def test_a_header_that_spells_the_given_columns_is_no_record():
    assert rows(CLEAN, columns=["id", "name", "amount"]) == ROWS


@pytest.mark.parametrize("line", ["ab\n", "ab\r\n", 'a""\n'])
def test_a_cell_of_many_short_lines_costs_memory_by_its_size(line):
    cell = line * 200_000
    content = f'a,b\n1,"{cell}"\n2,x,extra\n'.encode()
    rows(CLEAN)  # loads the parser
    tracemalloc.start()
    try:
        with read(content).open() as reading:
            good, bad = reading.chunks()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert good == [{"a": 1, "b": cell.replace('""', '"')}]
    assert bad.error.line == 200_003
    assert peak < 15 * len(content)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        (int, ["0", "-0", "-7", "999999999999999"]),
        (float, ["0.1", "-0.0", "2.2250738585072011e-308", "1e-999", "0." + "3" * 900]),
        (float, ["1.5", ".5", "1e+999"]),
        (float, ["1.5", "-0", "7"]),
    ],
)
def test_a_column_of_numbers_has_the_values_that_python_gives(kind, cells):
    text = "a,b\n" + "".join(f"{cell},x\n" for cell in cells)
    assert [repr(row["a"]) for row in rows(text)] == [repr(kind(cell)) for cell in cells]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("cell", ["\x1e", "x\ny", "x\r\ny", "x\ry", "x,\x1e,y"])
def test_a_cell_keeps_its_line_ends_and_control_characters(end, cell):
    text = f'a,b{end}1,"{cell}"{end}2,z{end}'
    assert rows(text) == [{"a": 1, "b": cell}, {"a": 2, "b": "z"}]


def test_a_short_row_and_a_long_one_do_not_make_two_full_rows():
    with pytest.raises(ReadError, match=r"line 12.*this row has 1"):
        rows("a,b\n" + "p,q\n" * 10 + "x\ny,z,w\n")
