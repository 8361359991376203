"""CSV that could be misread: each file gives the right records, or names the option that does."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flownb.files.guards import guarded, unguarded
from flownb.files.reading import ReadError, ReadWarning, read
from tests.files.test_read_csv import column, rows
from tests.files.test_write_values import written

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("before", [0, 15_000])
@pytest.mark.parametrize(
    ("mark", "text", "options", "values"),
    [
        ("\t", '1\t"big\n2\tx\n3\t27"\n4\ty', {"quotes": False}, ['"big', "x", '27"', "y"]),
        (",", '1,"big\n2,x\n3,27"\n', {"quotes": False}, ['"big', "x", '27"']),
        ("\t", '1\t"Fine" she said\n2\tx\n', {"quotes": False}, ['"Fine" she said', "x"]),
        (",", "1,x\n# paused, restarted\n2,y\n", {"comment": "#"}, ["x", "y"]),
        (",", '1,x\n# 5" off\n2,"y\n# kept"\n', {"comment": "#"}, ["x", "y\n# kept"]),
        (",", '1,"pipe 3\\", steel"\n2,a\\,b\n', {"escape": "\\"}, ['pipe 3", steel', "a,b"]),
        (",", "1,x\n,\n3,y\n", {"empty_rows": "keep"}, ["x", None, "y"]),
        (";", "1;x\r\n;\r\n", {"empty_rows": "keep"}, ["x", None]),
    ],
)
def test_the_message_names_the_option_that_reads_it(mark, text, options, values, before):
    content = (f"a{mark}b\n" + f"0{mark}zero\n" * before + text).encode()
    with pytest.raises((ReadError, ReadWarning), match=f"{next(iter(options))}="):
        list(read(content, format="csv"))
    with read(content, format="csv", **options).open() as reading:
        records = [record for chunk in reading.chunks() for record in chunk]
    assert [record["b"] for record in records[before:]] == values
    assert (records[before]["a"], reading.total) == (1, len(records))


def test_ordinary_cells_of_several_lines_are_not_doubted():
    assert rows('a,b\n1,"Dear Ann,\nthanks, Bo"\n2,"Hi\nthere, you"\n')[1]["b"] == "Hi\nthere, you"
    assert len(rows('a\tb\n1\t"x\n2\ty"\n', quotes=True)) == 1
    assert rows("a,b\n#fff,x\n# Title,y\n", comment="")[1]["a"] == "# Title"


def test_comments_may_stand_above_the_header():
    text = "# made, today\n" * 60 + "a;b\n1;2\n"
    assert rows(text, comment="#") == [{"a": 1, "b": 2}]


def test_an_escaped_line_end_stays_in_its_cell():
    assert rows("a,b\n" + "1,x\\\ny\n" * 12_000, escape="\\") == [{"a": 1, "b": "x\ny"}] * 12_000


def test_a_blank_line_in_a_file_of_one_column():
    with pytest.warns(ReadWarning, match="line 3: rows with no values"):
        assert rows("a\n1\n\n3\n") == [{"a": 1}, {"a": 3}]
    assert rows("a\n1\n\n3\n", empty_rows="keep") == [{"a": 1}, {"a": None}, {"a": 3}]
    assert rows("a\n1\n\n3\n", empty_rows="skip") == rows("a\n1\n3\n\n") == [{"a": 1}, {"a": 3}]


def test_a_single_line_of_data_is_doubted_as_a_header():
    with pytest.warns(ReadWarning, match="columns="):
        assert rows("7,Oslo,12.5\n") == []


@pytest.mark.parametrize("space", " \u00a0\u202f\u2009'\u2019")
def test_spaces_and_apostrophes_group_thousands(space):
    text = f"a;b\n1{space}234,5;1{space}000{space}000\n" + "-7;2\n" * 500
    assert repr(rows(text)[:2]) == repr([{"a": 1234.5, "b": 10**6}, {"a": -7.0, "b": 2}])
    assert rows(text, types={"a": Decimal})[0]["a"] == Decimal("1234.5")
    assert column(f"1{space}234.5", "2") == [1234.5, 2.0]


def test_groups_of_digits_alone_may_be_a_code():
    with pytest.warns(ReadWarning, match="decimal="):
        assert column("912 345 678") == ["912 345 678"]


@pytest.mark.parametrize("count", [1, 5, 5000])
@pytest.mark.parametrize(
    "marks", [["NA"], ["n/a", "-", "NULL", "#N/A", "?", "None"], ["k.A.", "not measured"]]
)
@pytest.mark.parametrize("number", ["7", "1.5"])
def test_numbers_never_stay_text_unsaid(marks, count, number):
    for cells in ([*marks * count, number], [number, *marks * count]):
        with pytest.warns(ReadWarning, match="column 'a' is read as text") as caught:
            column(*cells)
        assert f"missing={marks}" in str(caught[0].message)
        assert set(column(*cells, missing=marks)) == {None, float(number)}


def test_a_number_too_wide_for_a_float_is_said():
    with pytest.warns(ReadWarning, match="9007199254740993.*lose its digits"):
        column("0.5", "9007199254740993")


def test_a_few_words_are_plain_text():
    assert column("yes", "no", "NA") == ["yes", "no", "NA"]


TEXTS = ["+47 123 45 678", "@ann", "- first", "=1+1", "'=1+1", "'tis", "''", "'-5", "\tx", "'"]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_guarded_text_comes_back_as_it_was(tmp_path, name):
    records = [{"@head": text} for text in TEXTS]
    path = written(tmp_path / name, records)
    assert list(read(path)) == records
    assert path.read_text().splitlines()[:3] == ["'@head", "+47 123 45 678", "'@ann"]
    assert list(read(path, guards=False))[1] == {"'@head": "'@ann"}


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("'=+-@ \t1a", max_size=8))
def test_reading_undoes_exactly_what_writing_adds(text):
    assert unguarded(guarded(text)) == text


def test_options_that_are_not_given_leave_the_identity_as_it_was_stored():
    assert read(b"", skip=1).identity()[-1] == (None,) * 6 + (1, None, None)
    assert read(b"", comment="#").identity() != read(b"").identity()
