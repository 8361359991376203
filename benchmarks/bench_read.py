"""Records read from files, through a flow, beside the loops that people write by hand."""

import csv
import json
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import ijson
import openpyxl
import pandas as pd
import python_calamine

import flownb
from benchmarks.harness import Case, real_file
from benchmarks.ways import ways


def small(random: random.Random, index: int) -> dict[str, Any]:
    return {
        "id": index,
        "name": f"customer {random.randrange(10**6)}",
        "city": random.choice(["Oslo", "Lima", "Zürich", "Washington, D.C."]),
        "amount": round(random.uniform(0, 5000), 2),
        "zip": f"{random.randrange(10**5):05}",
    }


def large(random: random.Random, index: int) -> dict[str, Any]:
    return {
        "id": index,
        "text": 'She said "yes", [twice].\n' + "Some words of a long review. " * 60,
        "orders": [small(random, number) for number in range(100)],
    }


def deep(random: random.Random, index: int) -> dict[str, Any]:
    record: dict[str, Any] = {"id": index}
    for level in range(30):
        record = {"id": level, "score": random.randrange(100), "children": [record]}
    return record


def made_up(make: Callable[[random.Random, int], Any], count: int) -> Iterator[Any]:
    seeded = random.Random(1)
    return (make(seeded, index) for index in range(count))


def touch(record: Any) -> None:
    return None


def count_by_loop(records: Iterable[Any]) -> int:
    count = 0
    for record in records:
        touch(record)
        count += 1
    return count


def case(name: str, path: Path, peer: str, goal: float, at: str | None = None) -> Case:
    ours = ways("each(read(path, at=at)):\n    touch", path=path, at=at, touch=touch)

    def with_ijson() -> int:
        with path.open("rb") as file:
            return count_by_loop(ijson.items(file, f"{at}.item" if at else "item", use_float=True))

    def with_loads() -> int:
        with path.open(encoding="utf-8") as file:
            return count_by_loop(json.loads(line) for line in file)

    def with_dict_reader() -> int:
        with path.open(encoding="utf-8", newline="") as file:
            return count_by_loop(csv.DictReader(file))

    work = {"ijson": with_ijson, "json.loads": with_loads, "DictReader": with_dict_reader}[peer]
    return Case(
        name,
        work(),
        ours={way: lambda done=done: done()["ok"] for way, done in ours.items()},
        peers={peer: work},
        goal=goal,
        context={"read alone": lambda: count_by_loop(flownb.read(path, at=at))},
    )


def save_csv(path: Path, records: Iterable[Any]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(small(random.Random(), 0)))
        writer.writeheader()
        writer.writerows(records)


def counted_by_flow(path: Path, **options: Any) -> dict[str, Callable[[], int]]:
    flows = ways("each(records):\n    touch", records=flownb.read(path, **options), touch=touch)
    return {way: lambda done=done: done()["ok"] for way, done in flows.items()}


def folder_case(folder: Path, files: int, each: int) -> Case:
    folder.mkdir()
    for number in range(files):
        save_csv(folder / f"{number:04}.csv", made_up(small, each))

    def rows() -> Iterator[Any]:
        for path in sorted(folder.glob("*.csv")):
            with path.open(encoding="utf-8", newline="") as file:
                yield from csv.DictReader(file)

    def with_pandas() -> int:
        table = pd.concat(map(pd.read_csv, sorted(folder.glob("*.csv"))))
        return count_by_loop(table.to_dict("records"))

    return Case(
        f"folder in, {files:,} CSV files",
        files * each,
        ours=counted_by_flow(folder),
        peers={"pandas": with_pandas},
        goal=1,
        context={"DictReader, with no types": lambda: count_by_loop(rows())},
    )


def workbook_case(path: Path, count: int) -> Case:
    pd.DataFrame(made_up(small, count)).to_excel(path, index=False)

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
        ours=counted_by_flow(path, types={"zip": str}),
        peers={
            "pandas": lambda: count_by_loop(pd.read_excel(path).to_dict("records")),
            "openpyxl": with_openpyxl,
        },
        goal=1,
        context={"calamine loop": with_calamine},
    )


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        array, lines, table = (Path(folder, f"in.{suffix}") for suffix in ("json", "jsonl", "csv"))
        sizes = [(small, 10), (small, 10_000), (small, 1_000_000), (large, 1000), (deep, 5000)]
        for make, count in sizes:
            texts = [json.dumps(record, ensure_ascii=False) for record in made_up(make, count)]
            array.write_text(f"[{', '.join(texts)}]", encoding="utf-8")
            lines.write_text("\n".join(texts) + "\n", encoding="utf-8")
            del texts
            yield case(f"JSON array in, {make.__name__} records", array, "ijson", 2)
            yield case(f"JSON Lines in, {make.__name__} records", lines, "json.loads", 2)
            if make is small:
                save_csv(table, made_up(small, count))
                yield case("CSV in", table, "DictReader", 1)
        yield folder_case(Path(folder, "few"), 20, 5000)
        yield folder_case(Path(folder, "many"), 1000, 20)
        yield workbook_case(Path(folder, "in.xlsx"), 20_000)
    if flights := real_file("flights-20k.json"):
        yield case("JSON array in, flights", flights, "ijson", 2)
    if quakes := real_file("earthquakes.json"):
        yield case("JSON array in, earthquakes", quakes, "ijson", 2, "features")
    if airports := real_file("airports.csv"):
        yield case("CSV in, airports", airports, "DictReader", 1)
