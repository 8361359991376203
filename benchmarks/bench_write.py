"""The `write` step against the loops people write by hand.

Like `write`, the peers replace the file in one step once it is safely on disk. The same loop
without that is timed for context.
"""

import csv
import json
import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import xlsxwriter

from benchmarks.harness import Case, real_file
from benchmarks.records import CSV_SHAPES, JSON_SHAPES, rows_of_records
from benchmarks.ways import ways


def dump_array(rows, file):
    separator = "[\n"
    for row in rows:
        file.write(separator + json.dumps(row))
        separator = ",\n"
    file.write("\n]\n")


def dump_lines(rows, file):
    for row in rows:
        file.write(json.dumps(row) + "\n")


def dump_table(rows, file):
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)


FORMATS = {
    "json": (dump_array, json.load, JSON_SHAPES, 2),
    "jsonl": (dump_lines, lambda file: list(map(json.loads, file)), JSON_SHAPES, 2),
    "csv": (dump_table, lambda file: sum(1 for _ in csv.reader(file)), CSV_SHAPES, 1),
}


class Written:
    """A file as an answer. It is read when answers are compared, which is not timed."""

    def __init__(self, path, load):
        self.path, self.load = path, load

    def records(self):
        with self.path.open(newline="", encoding="utf-8") as file:
            return self.load(file)

    def __eq__(self, other):
        return self.records() == other.records()


def by_hand(rows, dump, written, *, safely):
    draft = written.path.with_suffix(".tmp") if safely else written.path
    with draft.open("w", newline="", encoding="utf-8") as file:
        dump(rows, file)
        if safely:
            file.flush()
            os.fsync(file.fileno())
    if safely:
        draft.replace(written.path)
    return written


def case(folder, format, rows):
    dump, load, _, goal = FORMATS[format]
    ours, safe, plain = (Written(folder / f"{n}.{format}", load) for n in ("ours", "safe", "plain"))
    flows = ways("each(rows):\n    write(path)", rows=rows, path=ours.path)

    def file_of(run):
        run()
        return ours

    return Case(
        "",
        len(rows),
        ours={way: partial(file_of, run) for way, run in flows.items()},
        peers={"a loop": partial(by_hand, rows, dump, safe, safely=True)},
        goal=goal,
        context={"a loop, in place": partial(by_hand, rows, dump, plain, safely=False)},
    )


class WrittenWorkbook(Written):
    def records(self):
        return len(pd.read_excel(self.path, engine="calamine"))


def workbook_case(folder, rows):
    ours, theirs = (WrittenWorkbook(folder / f"{name}.xlsx", None) for name in ("ours", "theirs"))
    flows = ways("each(rows):\n    write(path)", rows=rows, path=ours.path)

    def file_of(run):
        run()
        return ours

    def with_pandas(engine):
        pd.DataFrame(rows).to_excel(theirs.path, index=False, engine=engine)
        return theirs

    def with_xlsxwriter():
        with xlsxwriter.Workbook(theirs.path, {"constant_memory": True}) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, rows[0])
            for number, row in enumerate(rows, 1):
                sheet.write_row(number, 0, row.values())
        return theirs

    return Case(
        "",
        len(rows),
        ours={way: partial(file_of, run) for way, run in flows.items()},
        peers={
            f"pandas, {name}": partial(with_pandas, name) for name in ("openpyxl", "xlsxwriter")
        },
        goal=1,
        context={"XlsxWriter loop": with_xlsxwriter},
    )


def cases():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for format, (_, _, shapes, _) in FORMATS.items():
            make = partial(case, folder, format)
            yield from rows_of_records(f"write {format}", make, 100_000, shapes)
        yield from rows_of_records("write xlsx", partial(workbook_case, folder), 5000, CSV_SHAPES)
        for label, at in (("flights-20k", None), ("earthquakes", "features")):
            if path := real_file(f"{label}.json"):
                document = json.loads(path.read_bytes())
                made = case(folder, "json", document[at] if at else document)
                yield replace(made, name="write json, real records", shape=label)
