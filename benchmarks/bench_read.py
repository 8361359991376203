"""Records read from files, through a flow, beside the loops that people write by hand."""

import csv
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
import python_calamine

import flownb
from benchmarks.harness import Case, real_file
from benchmarks.records import (
    CSV_SHAPES,
    JSON_SHAPES,
    LAYOUTS,
    Make,
    made_up,
    save_csv,
    save_json,
    small,
)
from benchmarks.ways import ways

MEGABYTE = 10**6
SIZE = 8 * MEGABYTE

# Each peer's module, its records and the goal. They are source, so that a script can hold them too.
PEERS = {
    ".json": ("ijson", "ijson.items(open(path, 'rb'), prefix, use_float=True)", 2),
    ".jsonl": ("json", "map(json.loads, open(path, encoding='utf-8'))", 2),
    ".csv": ("csv", "csv.DictReader(open(path, encoding='utf-8', newline=''))", 1),
}
GIVEN = """\
path, at, prefix = {path!r}, {at!r}, {prefix!r}
def touch(record): return None
"""
BY_HAND = """\
import {module}
def count():
    records = 0
    for record in {records}:
        touch(record)
        records += 1
    return records
"""
FLOW = "each(read(path, at=at)):\n    touch"


def touch(record: Any) -> None:
    return None


def count_by_loop(records: Iterable[Any]) -> int:
    count = 0
    for record in records:
        touch(record)
        count += 1
    return count


def given(path: Path, at: str | None = None) -> str:
    return GIVEN.format(path=str(path), at=at, prefix=f"{at}.item" if at else "item")


def by_hand(path: Path, at: str | None = None) -> str:
    module, records, _ = PEERS[path.suffix]
    return given(path, at) + BY_HAND.format(module=module, records=records)


def case(name: str, shape: str, path: Path, at: str | None = None) -> Case:
    module, _, goal = PEERS[path.suffix]
    peer: dict[str, Any] = {}
    exec(by_hand(path, at), peer)
    ours = ways(FLOW, path=path, at=at, touch=touch)
    return Case(
        name,
        peer["count"](),
        ours={way: lambda done=done: done()["ok"] for way, done in ours.items()},
        peers={module: peer["count"]},
        goal=goal,
        context={"read alone": lambda: count_by_loop(flownb.read(path, at=at))},
        shape=shape,
    )


def drawn_files(folder: str, size: int) -> Iterator[tuple[str, str, Path]]:
    array, lines, table = (Path(folder, f"in.{suffix}") for suffix in ("json", "jsonl", "csv"))
    for name, path, layouts in (
        ("JSON array in", array, LAYOUTS),
        ("JSON Lines in", lines, ("compact", "spaced")),
    ):
        for make, layout in product(JSON_SHAPES, layouts):
            save_json(path, make, size, layout)
            yield name, f"{make.__name__}, {layout}", path
    for make in CSV_SHAPES:
        save_csv(table, make, size)
        yield "CSV in", make.__name__, table


def counted_by_flow(path: Path, **options: Any) -> dict[str, Callable[[], int]]:
    flows = ways("each(records):\n    touch", records=flownb.read(path, **options), touch=touch)
    return {way: lambda done=done: done()["ok"] for way, done in flows.items()}


def folder_case(folder: Path, make: Make, files: int, each: int) -> Case:
    folder.mkdir()
    table = pd.DataFrame(made_up(make, each))
    for number in range(files):
        table.to_csv(folder / f"{number:04}.csv", index=False)

    def rows() -> Iterator[Any]:
        for path in sorted(folder.glob("*.csv")):
            with path.open(encoding="utf-8", newline="") as file:
                yield from csv.DictReader(file)

    def with_pandas() -> int:
        table = pd.concat(map(pd.read_csv, sorted(folder.glob("*.csv"))))
        return count_by_loop(table.to_dict("records"))

    return Case(
        "a folder of CSV files in",
        files * each,
        ours=counted_by_flow(folder),
        peers={"pandas": with_pandas},
        goal=1,
        context={"DictReader, with no types": lambda: count_by_loop(rows())},
        shape=f"{files:,} files, {make.__name__}",
    )


def workbook_case(path: Path, make: Make, count: int) -> Case:
    pd.DataFrame(made_up(make, count)).to_excel(path, index=False)

    def count_rows(rows: Iterator[Any]) -> int:
        names = next(rows)
        return count_by_loop(dict(zip(names, row, strict=True)) for row in rows)

    def with_openpyxl() -> int:
        return count_rows(openpyxl.load_workbook(path, read_only=True).active.values)

    def with_calamine() -> int:
        sheet = python_calamine.load_workbook(path).get_sheet_by_index(0, load_merged_cells=False)
        return count_rows(sheet.iter_rows())

    return Case(
        "xlsx in",
        count,
        ours=counted_by_flow(path, types={"zip": str} if make is small else None),
        peers={
            "pandas": lambda: count_by_loop(pd.read_excel(path).to_dict("records")),
            "openpyxl": with_openpyxl,
        },
        goal=1,
        context={"calamine loop": with_calamine},
        shape=make.__name__,
    )


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        for name, shape, path in drawn_files(folder, SIZE):
            yield case(name, shape, path)
        for make, (files, each) in product(CSV_SHAPES, ((20, 2000), (500, 20))):
            yield folder_case(Path(folder, f"{make.__name__}{files}"), make, files, each)
        for make in CSV_SHAPES:
            yield workbook_case(Path(folder, "in.xlsx"), make, 5000)
    if flights := real_file("flights-20k.json"):
        yield case("a real JSON array in", "flights", flights)
    if quakes := real_file("earthquakes.json"):
        yield case("a real JSON array in", "earthquakes", quakes, "features")
    if airports := real_file("airports.csv"):
        yield case("a real CSV in", "airports", airports)
