"""Records of several shapes, drawn from the seed, and the files that hold them."""

import csv
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.harness import Case, seeded
from benchmarks.inputs import word

Make = Callable[[Random, int], Any]

_AWKWARD = ['"', "\\", "}, {", '"}, {"id": ', "], [", ",", "{", "]", "\n", "é", "日本", " "]
LAYOUTS: dict[str, dict[str, Any]] = {
    "compact": {"separators": (",", ":"), "ensure_ascii": False},
    "spaced": {},
    "indented": {"indent": 2, "ensure_ascii": False},
}


def small(random: Random, index: int) -> dict[str, Any]:
    return {
        "id": index,
        "name": f"customer {random.randrange(10**6)}",
        "city": random.choice(["Oslo", "Lima", "Zürich", "Washington, D.C."]),
        "amount": round(random.uniform(0, 5000), 2),
        "zip": f"{random.randrange(10**5):05}",
    }


def large(random: Random, index: int) -> dict[str, Any]:
    return {
        "id": index,
        "text": 'She said "yes", [twice].\n' + "Some words of a long review. " * 60,
        "orders": [small(random, number) for number in range(random.randint(20, 180))],
    }


def deep(random: Random, index: int) -> dict[str, Any]:
    record: dict[str, Any] = {"id": index}
    for level in range(random.randint(10, 50)):
        record = {"id": level, "score": random.randrange(100), "children": [record]}
    return record


def _awkward_text(random: Random) -> str:
    return "".join(word(random) + random.choice(_AWKWARD) for _ in range(random.randint(1, 8)))


def awkward(random: Random, index: int) -> dict[str, Any]:
    parts = [{"id": n, "note": _awkward_text(random)} for n in range(random.randint(0, 4))]
    return {"id": index, "title": _awkward_text(random), "parts": parts}


def prose(random: Random, index: int) -> dict[str, Any]:
    words = [word(random) for _ in range(20)] + ["and, then", '"so"', "end.\n"]
    return {"id": index, "text": " ".join(random.choices(words, k=random.randint(20, 400)))}


def numbers(random: Random, index: int) -> dict[str, Any]:
    return {
        "id": index,
        **{f"count{n}": random.randrange(-100, 10**5) for n in range(4)},
        **{f"share{n}": round(random.uniform(-180, 180), 6) for n in range(5)},
    }


def sparse(random: Random, index: int) -> dict[str, Any]:
    cells = (word(random), random.randrange(1000), random.random() < 0.5, round(random.random(), 3))
    return {f"field{n}": cells[n % 4] if random.random() < 0.6 else None for n in range(24)}


def names(random: Random, index: int) -> dict[str, Any]:
    return {"first": word(random), "last": word(random), "mail": f"{word(random)}@example.org"}


JSON_SHAPES = (small, large, deep, awkward, prose, numbers)
CSV_SHAPES = (small, names, numbers, sparse, prose)


def made_up(make: Make, count: int) -> Iterator[Any]:
    random = seeded(make.__name__)
    return (make(random, index) for index in range(count))


def drawn_records(most: int, shapes=JSON_SHAPES) -> Iterator[tuple[str, list[Any]]]:
    """Of each shape, half to all of *most* small records, or as much JSON in larger ones."""
    for make in shapes:
        size = len(json.dumps(list(made_up(make, 10)))) / 10
        count = seeded(f"{make.__name__} count").uniform(0.5, 1) * most * min(1, 250 / size)
        yield make.__name__, list(made_up(make, max(10, round(count))))


def rows_of_records(name: str, make_case, most: int, shapes=JSON_SHAPES) -> Iterator[Case]:
    """A row for many records, and one for ten. *make_case* takes the records."""
    for label, count in ((name, most), (f"{name}: 10 items", 10)):
        for shape, records in drawn_records(count, shapes):
            yield replace(make_case(records), name=label, shape=shape)


def _filling(make: Make, size: int, spell: Callable[[Any], str]) -> list[str]:
    """Records as about *size* characters of text. Drawing is slow, so they repeat."""
    texts, total = [], 0
    for record in made_up(make, size):
        texts.append(text := spell(record))
        if (total := total + len(text)) >= min(size, 10**6):
            break
    return texts * round(size / total)


def save_json(path: Path, make: Make, size: int, layout: str) -> None:
    texts = _filling(make, size, lambda record: json.dumps(record, **LAYOUTS[layout]))
    if path.suffix == ".jsonl":
        text = "\n".join(texts) + "\n"
    elif layout == "indented":
        text = ("[\n" + ",\n".join(texts)).replace("\n", "\n  ") + "\n]\n"
    else:
        text = f"[{(',' if layout == 'compact' else ', ').join(texts)}]"
    path.write_text(text, encoding="utf-8")


class _Echo:
    write = str


def save_csv(path: Path, make: Make, size: int) -> None:
    writer = csv.DictWriter(_Echo(), list(make(Random(), 0)))
    rows = _filling(make, size, writer.writerow)
    path.write_text(writer.writeheader() + "".join(rows), encoding="utf-8", newline="")
