"""Compiled templates beside jinja2, jmespath and CEL, and beside a hand-written lambda.

Each is timed alone, and a test and a template also as a flow's step.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress, product
from random import Random
from typing import Any, NamedTuple

import jinja2
import jmespath
from cel_expr_python import cel

from benchmarks.harness import Case, Work, seeded
from benchmarks.inputs import word
from benchmarks.ways import ways
from flownb.expressions import compile_template, compile_test

SIZES = (10, 5000)
SHAPES = {  # the most items in a message, and how a price is drawn
    "short lists": (2, Random.randint),
    "long lists": (20, Random.randint),
    "fractions": (6, Random.uniform),
}


class Job(NamedTuple):
    """The same work in each language. The peers know the message as ``m``."""

    name: str
    ours: Callable[[Any], Any]
    by_hand: Callable[[Any], Any]
    jinja: str
    jmespath: str
    cel: str


IS_LATE = "{{$.delay > 15}}"
GREETING = {
    "userId": "{{$.user.id}}",
    "fullName": "{{'Hello ' + $.user.firstName + ' ' + $.user.lastName}}",
    "count": "{{$.items.length}}",
}
LATE = Job(
    "test",
    compile_test(IS_LATE).function,
    lambda m: m["delay"] > 15,
    "m['delay'] > 15",
    "delay > `15`",
    "m.delay > 15",
)
THREE_FIELDS = Job(
    "three fields",
    compile_template(GREETING).function,
    lambda m: {
        "userId": m["user"]["id"],
        "fullName": "Hello " + m["user"]["firstName"] + " " + m["user"]["lastName"],
        "count": len(m["items"]),
    },
    "{'userId': m['user']['id'], 'count': m['items'] | length,"
    " 'fullName': 'Hello ' + m['user']['firstName'] + ' ' + m['user']['lastName']}",
    "{userId: user.id, count: length(items),"
    " fullName: join(' ', ['Hello', user.firstName, user.lastName])}",
    "{'userId': m.user.id, 'count': size(m.items),"
    " 'fullName': 'Hello ' + m.user.firstName + ' ' + m.user.lastName}",
)
JOBS = [
    LATE,
    THREE_FIELDS,
    Job(
        "two conditions",
        compile_test("{{$.delay > 15 && $.origin == 'SFO'}}").function,
        lambda m: m["delay"] > 15 and m["origin"] == "SFO",
        "m['delay'] > 15 and m['origin'] == 'SFO'",
        "delay > `15` && origin == 'SFO'",
        "m.delay > 15 && m.origin == 'SFO'",
    ),
    Job(
        "text",
        compile_template("{{$.origin}} is {{$.delay}} late").function,
        lambda m: f"{m['origin']} is {m['delay']} late",
        "m['origin'] ~ ' is ' ~ m['delay'] ~ ' late'",
        "join('', [origin, ' is ', to_string(delay), ' late'])",
        "m.origin + ' is ' + string(m.delay) + ' late'",
    ),
    Job(
        "filter",
        compile_template("{{$.items[?(@.price > 4)].sku}}").function,
        lambda m: [item["sku"] for item in m["items"] if item["price"] > 4],
        "m['items'] | selectattr('price', 'gt', 4) | map(attribute='sku') | list",
        "items[?price > `4`].sku",
        "m.items.filter(i, double(i.price) > 4.0).map(i, i.sku)",
    ),
]


def _messages(count: int, shape: str) -> list[dict[str, Any]]:
    random, (most_items, price) = seeded(shape), SHAPES[shape]
    return [
        {
            "user": {"id": str(number), "firstName": word(random), "lastName": word(random)},
            "items": [
                {"sku": word(random), "price": price(random, 0, 9)}
                for _ in range(random.randint(0, most_items))
            ],
            "delay": random.randint(-10, 60),
            "origin": random.choice(("SFO", "LAX", "Zürich")),
        }
        for number in range(count)
    ]


def _peers(job: Job, messages: list[Any]) -> dict[str, Work]:
    in_jinja = jinja2.Environment().compile_expression(job.jinja)
    in_cel = cel.NewEnv(variables={"m": cel.Type.DYN}).compile(job.cel)
    return {
        "jinja2": lambda: [in_jinja(m=message) for message in messages],
        "jmespath": _over(jmespath.compile(job.jmespath).search, messages),
        "cel": lambda: [in_cel.eval(data={"m": message}).plain_value() for message in messages],
    }


def _over(function: Callable[[Any], Any], messages: list[Any]) -> Work:
    return lambda: [function(message) for message in messages]


def _against_both(
    name: str, items: int, ours: dict[str, Work], peers: dict[str, Work], by_hand: Work
) -> Iterator[Case]:
    yield Case(f"expression: {name}", items, ours, peers, goal=5)
    yield Case(f"expression: {name}, by hand", items, ours, {"lambda": by_hand}, goal=1 / 3)


def _alone(job: Job, messages: list[Any]) -> Iterator[Case]:
    ours, by_hand = {"api": _over(job.ours, messages)}, _over(job.by_hand, messages)
    return _against_both(job.name, len(messages), ours, _peers(job, messages), by_hand)


def _in_a_flow(messages: list[Any]) -> Iterator[Case]:
    def flow(step: str) -> dict[str, Work]:
        return ways(f"each(messages):\n    {step}\ncollect", messages=messages)

    def passing(verdicts: Work) -> Work:
        return lambda: list(compress(messages, verdicts()))

    yield from _against_both(
        "test in a flow",
        len(messages),
        flow(f"where({IS_LATE!r})"),
        {name: passing(work) for name, work in _peers(LATE, messages).items()},
        passing(_over(LATE.by_hand, messages)),
    )
    yield from _against_both(
        "three fields in a flow",
        len(messages),
        flow(f"map({GREETING!r})"),
        _peers(THREE_FIELDS, messages),
        _over(THREE_FIELDS.by_hand, messages),
    )


def cases() -> Iterator[Case]:
    for size, make in product(SIZES, (*(partial(_alone, job) for job in JOBS), _in_a_flow)):
        made = [
            replace(case, name=f"{case.name}: {size:,} messages", shape=shape)
            for shape in SHAPES
            for case in make(_messages(size, shape))
        ]
        yield from sorted(made, key=lambda case: case.name)
