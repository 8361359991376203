import sys
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest

from flownb import ReadError, ReadWarning, read
from flownb.files.writing import OrderedFile, workbook
from tests.acceptance.support import Spy, failure, parse, run
from tests.files.test_read_sources import outcome
from tests.files.test_write_values import written

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HEADER = ["id", "name", "amount", "day"]
BODY = [[1, "Ann", 12.5, date(2024, 1, 2)], [2, "Zoë", None, None], [3, "Bo", 4.0, None]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in BODY]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def save(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def with_cell(value, column=2):
    return [HEADER, BODY[0], [*BODY[1][:column], value, *BODY[1][column + 1 :]], BODY[2]]


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *BODY],
        [["Sales"], [], HEADER, *BODY],
        [[], [], *([None, None, *row] for row in [HEADER, *BODY]), [], [""]],
        [[" id ", *HEADER[1:]], *BODY],
        with_cell("2", column=0),
    ],
)
def test_a_sheet_as_people_save_it_gives_the_clean_result(path, rows):
    save(path, Empty=[], Data=rows)
    assert repr(list(read(path))) == repr(list(read(path.read_bytes()))) == repr(RECORDS)


@pytest.mark.parametrize(
    ("rows", "message", "options"),
    [
        ([[], ["Sales"], HEADER, *BODY], "line 3.*skip=2", {"skip": 2}),
        (
            [HEADER, [*BODY[0][:3], "2024-01-02"], *BODY[1:]],
            "dates stored as text",
            {"types": {"day": date}},
        ),
        (BODY, "columns=", {"columns": HEADER}),
        (with_cell("n/a"), "'amount' has text.*missing=", {"missing": ["n/a"]}),
        (with_cell("#N/A"), "line 3, record 1: '#N/A'.*'amount'.*missing=", {"missing": ["#N/A"]}),
        ([HEADER, BODY[0], [], *BODY[1:]], "line 3.*empty_rows=", {"empty_rows": "skip"}),
        ([HEADER, *([str(n), *rest] for n, *rest in BODY)], "as text", {"types": {"id": int}}),
    ],
)
def test_an_ambiguous_sheet_names_the_option_that_reads_it(path, rows, message, options):
    save(path, Data=rows)
    with pytest.raises((ReadError, ReadWarning), match=message):
        list(read(path))
    assert list(read(path, **options)) == RECORDS


def test_a_formula_with_no_value_is_said(path):
    with pytest.warns(ReadWarning, match="in C3 were never calculated"):
        assert list(read(save(path, Data=with_cell("=1+1")))) == RECORDS


def test_several_sheets_need_a_choice(path):
    save(path, Notes=[["text"], ["hello"]], Data=[HEADER, *BODY])
    with pytest.raises(ReadError, match=r"\['Notes', 'Data'\].*sheet='Notes'"):
        list(read(path))
    with pytest.raises(ReadError, match="Did you mean 'Data'"):
        list(read(path, sheet="data"))
    assert list(read(path, sheet="Data")) == list(read(path, sheet=1)) == RECORDS


def test_types_take_a_cell_as_its_text(path):
    save(path, Data=[["zip", "price", "at"], [420, 0.1, datetime(2024, 1, 2)]])
    types = {"zip": str, "price": Decimal, "at": datetime}
    expected = {"zip": "420", "price": Decimal("0.1"), "at": datetime(2024, 1, 2)}
    assert list(read(path, types=types, decimal=",")) == [expected]


def test_a_resume_takes_a_mended_cell_and_refuses_a_changed_one(path):
    assert outcome(read(save(path, Data=with_cell("#DIV/0!")))) == [RECORDS[0], "BAD", RECORDS[2]]
    step = Spy()
    text = 'each(read(path), on_error="continue"):\n    step\ncollect'
    (flow := parse(text, path=path, step=step)).run()
    step.mend()
    save(path, Data=[*with_cell(None)[:3], [3, "Al", 4, None]])
    assert "changed" in str(failure(flow.resume))
    save(path, Data=with_cell(None))
    assert (flow.resume().value, step.calls) == (RECORDS, [RECORDS[1]])


def test_bombs_and_damage_are_refused(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(ReadError, match="1,048,576 rows and 16,384 columns"):
        list(read(path))
    with pytest.raises(ReadError, match="cut off"):
        list(read(path.read_bytes()[:-100]))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(60 << 20))
    with pytest.raises(ReadError, match="would unpack to 60 MiB"):
        list(read(path))


def test_text_stays_text_and_the_rest_keeps_its_type(path):
    texts = ["=1+1", "{=A1}", "http://a.b", "00420", " x\n", "<r>&</r>", "_x0041_\x01", "#N/A"]
    record = {f"t{n}": text for n, text in enumerate(texts)} | {
        "int": 10**15 - 1,
        "float": 0.1 + 0.2,
        "bool": True,
        "day": date(2024, 1, 2),
        "moment": datetime(2024, 1, 2, 3, 4, 5, 6000),
        "time": time(3, 4),
        "duration": timedelta(hours=30),
    }
    assert list(read(written(path, [record, {}]))) == [record, dict.fromkeys(record)]
    cells = openpyxl.load_workbook(path).active[2]
    assert "".join(cell.data_type for cell in cells) == "s" * len(texts) + "nnbdddd"
    assert not any(cell.hyperlink for cell in cells)


def test_what_no_cell_holds_is_text_and_is_said(path):
    record = {
        "long": 10**15 + 1,
        "exact": Decimal("0.1234567890123456789"),
        "zoned": datetime(2024, 1, 2, tzinfo=UTC),
        "old": date(1850, 1, 2),
        "price": Decimal("1.10"),
        "nested": {"a": [1]},
    }
    with pytest.warns(UserWarning, match="'long'.*15 digits.*'exact'.*'zoned'.*'old'.*as text"):
        written(path, [record])
    assert [cell.value for cell in openpyxl.load_workbook(path).active[2]] == [
        *("1000000000000001", "0.1234567890123456789", "2024-01-02T00:00:00Z", "1850-01-02"),
        *(1.1, '{"a":[1]}'),
    ]


def test_a_record_beyond_excels_limits_fails_alone(path):
    file = OrderedFile(path)
    with pytest.raises(ValueError, match=r"'text'.*32,768 characters"):
        file.put((0,), {"text": "😀" * 16_384})
    with pytest.raises(ValueError, match="16,384 columns"):
        file.put((1,), dict.fromkeys(range(16_385)))
    file.put((2,), longest := {"text": "x" * 32_767})
    assert (file.publish(), list(read(path))) == (1, [longest])


def test_records_past_the_last_row_go_on_further_sheets(path, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_RECORDS", 2)
    for _ in range(2):
        with pytest.warns(UserWarning, match="so there are 2"):
            written(path, RECORDS)
    assert [*read(path, sheet="Sheet1"), *read(path, sheet="Sheet1 (2)")] == RECORDS
    assert list(path.parent.iterdir()) == [path]


def test_write_names_its_sheet_and_erases_no_other(path):
    text = "each(rows):\n    step\n    write(path, sheet=sheet)"
    run(text, rows=RECORDS, path=path, sheet="In", step=Spy())
    flow = parse(text, rows=RECORDS, path=path, sheet="Out", step=(step := Spy()))
    assert "['In'] would be lost" in str(failure(flow.run))
    assert (list(read(path, sheet="In")), step.calls) == (RECORDS, [])
    both = 'each([1]):\n    write(path, sheet="A")\neach([2]):\n    write(path, sheet="B")'
    assert "another format=, sheet=" in str(failure(parse(both, path=path.with_stem("b")).run))


def test_no_records_make_an_empty_sheet(path):
    assert list(read(written(path, []))) == []


def test_a_missing_extra_is_named(path, monkeypatch):
    save(path, Data=[HEADER])
    for name in ("reading.workbook_table", "reading.workbook_columns", "reading.workbook_sheets"):
        monkeypatch.delitem(sys.modules, f"flownb.files.{name}", raising=False)
    monkeypatch.delitem(sys.modules, workbook.__name__)
    for name in ("python_calamine", "xlsxwriter"):
        monkeypatch.setitem(sys.modules, name, None)
    for attempt in (lambda: list(read(path)), lambda: OrderedFile(path)):
        with pytest.raises(ImportError, match=r'pip install "flownb\[excel\]"'):
            attempt()


def test_an_xlsxwriter_that_would_write_text_as_xml_is_refused(path, monkeypatch):
    monkeypatch.delitem(sys.modules, workbook.__name__)
    monkeypatch.setattr("xlsxwriter.__version__", "3.3.4")
    with pytest.raises(ImportError, match=r"XlsxWriter 3\.3\.5 or later"):
        OrderedFile(path)
