"""Items of several types, drawn from the seed, with plain steps and tests that fit each type."""

from collections.abc import Callable, Iterator
from random import Random
from string import ascii_lowercase
from typing import Any, NamedTuple

from benchmarks.harness import seeded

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


KINDS = (
    Kind("numbers", numbers, (add, double, negate), number_under, number_under),
    Kind("short strings", short_strings, (strip, lower, exclaim), string_under, string_under),
    Kind("flat dicts", flat_dicts, (score_of, double, negate), row_under, number_under),
    Kind(
        "nested dicts",
        nested_dicts,
        (inner_score_of, double, negate),
        nested_row_under,
        number_under,
    ),
)
VALUES, DICTS = KINDS[:2], KINDS[2:]


def drawn(kinds=KINDS, most=None) -> Iterator[tuple[Kind, list[Any]]]:
    """A short and a long list of each kind, cut to the *most* items."""
    for kind in kinds:
        for low, high in SIZE_RANGES:
            random = seeded(f"{kind.name} {low}")
            size = min(random.randint(low, high), most or high)
            yield kind, kind.make(random, random.choices(range(SCORES), k=size))
