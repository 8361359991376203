"""Items of several types, drawn from the seed, with plain steps and tests that fit each type."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random
from string import ascii_lowercase
from typing import Any, NamedTuple

from benchmarks.harness import Case, seeded

SCORES = 1000  # each item has a score under this, which a test compares with its cut
SIZE_RANGES = ((5_000, 20_000), (100_000, 200_000))


def add(n):
    return n + 1


def double(n):
    return n * 2


def negate(n):
    return -n


def strip(text):
    return text.strip()


def lower(text):
    return text.lower()


def exclaim(text):
    return text + "!"


def score_of(row):
    return row["score"]


def inner_score_of(row):
    return row["review"]["score"]


def word(random):
    return "".join(random.choices(ascii_lowercase, k=random.randint(2, 9)))


def numbers(random, scores):
    return [score + SCORES * n for n, score in enumerate(scores)]


def short_strings(random, scores):
    words = [word(random) for _ in range(100)]
    return [f"{score:03}{random.choice(words)}{n:x}" for n, score in enumerate(scores)]


def flat_dicts(random, scores):
    makers = (word, Random.random, lambda random: random.randrange(10**6))
    fields = {f"field{n}": random.choice(makers) for n in range(random.randint(2, 6))}
    rests = [{name: make(random) for name, make in fields.items()} for _ in scores[:1000]]
    return [{"id": n, "score": score, **random.choice(rests)} for n, score in enumerate(scores)]


def nested_dicts(random, scores):
    words = [word(random) for _ in range(100)]
    return [
        {
            "id": n,
            "review": {"score": score, "by": random.choice(words)},
            "tags": random.choices(words, k=random.randint(0, 4)),
        }
        for n, score in enumerate(scores)
    ]


@dataclass
class Review:
    id: int
    score: int
    by: str


def objects(random, scores):
    words = [word(random) for _ in range(100)]
    return [Review(n, score, random.choice(words)) for n, score in enumerate(scores)]


def own_score_of(review):
    return review.score


def object_under(cut):
    return lambda review: review.score < cut


def itself(value):
    return value


def id_of(row):
    return row["id"]


def own_id_of(review):
    return review.id


def number_under(cut):
    return lambda n: n % SCORES < cut


def string_under(cut):
    limit = f"{cut:03}"
    return lambda text: text < limit


def row_under(cut):
    return lambda row: row["score"] < cut


def nested_row_under(cut):
    return lambda row: row["review"]["score"] < cut


class Kind(NamedTuple):
    name: str
    make: Callable[[Random, list[int]], list[Any]]
    steps: tuple[Callable[[Any], Any], ...]  # the first takes an item, and the others follow it
    item_under: Callable[[int], Callable[[Any], bool]]  # makes a test that so many in SCORES pass
    result_under: Callable[[int], Callable[[Any], bool]]  # the same, for what a step has given
    key: Callable[[Any], Any]


OF_SCORES = double, negate
VALUES = (
    Kind("numbers", numbers, (add, *OF_SCORES), number_under, number_under, itself),
    Kind("strings", short_strings, (strip, lower, exclaim), string_under, string_under, itself),
)
DICTS = (
    Kind("flat dicts", flat_dicts, (score_of, *OF_SCORES), row_under, number_under, id_of),
    Kind(
        "nested dicts",
        nested_dicts,
        (inner_score_of, *OF_SCORES),
        nested_row_under,
        number_under,
        id_of,
    ),
)
RECORDS = (
    *DICTS,
    Kind("dataclasses", objects, (own_score_of, *OF_SCORES), object_under, number_under, own_id_of),
)
KINDS = (*VALUES, *RECORDS)

Inputs = Iterator[tuple[Kind, list[Any]]]
MakeCases = Callable[[Kind, list[Any]], Iterator[Case]]


def items_of(kind: Kind, low: int, high: int) -> list[Any]:
    random = seeded(f"{kind.name} {low}")
    return kind.make(random, random.choices(range(SCORES), k=random.randint(low, high)))


def drawn(kinds=KINDS, fewer=1) -> Inputs:
    """A short and a long list of each kind. They are so many times *fewer*, for slow peers."""
    for kind in kinds:
        for low, high in SIZE_RANGES:
            yield kind, items_of(kind, low // fewer, high // fewer)


def row(name: str, make: MakeCases, inputs: Inputs) -> Iterator[Case]:
    for kind, items in inputs:
        for made in make(kind, items):
            yield replace(made, name=name, shape=", ".join(filter(None, (kind.name, made.shape))))


def rows(name: str, make: MakeCases, fewer=1, kinds=KINDS) -> Iterator[Case]:
    """Records have a row of their own, as a loop saves them first. So have ten items."""
    for label, group in (("values", VALUES), ("records", RECORDS)):
        yield from row(f"{name}: {label}", make, drawn([k for k in kinds if k in group], fewer))
    yield from row(f"{name}: 10 items", make, ((kind, items_of(kind, 10, 10)) for kind in kinds))
