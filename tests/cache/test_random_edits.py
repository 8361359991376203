"""A notebook is edited at random. Each cached run must give what an uncached one does."""

import copy
import random
import re

import pytest

VALUES = ["1", "1.0", "True", "'1'", "2", "None", "[1]", "(1,)", "{'a': 1}", "{'a': [1, 2]}", "{1}"]
# How `ask` may come to a value. Each part of the notebook stands behind at least one.
READS = [
    *("G", "helper()", "inner()", "closed()", "by_default()", "TABLE['f']()", "bound()", "fixed()"),
    *("Thing.shared", "Thing().method()", "thing.own", "thing.derived", "thing.part.own", "extra"),
    *("settings.value", "BOX['key']", "BOX['list'][-1]", "[G for _ in 'a']", "(lambda: H)()"),
    *("Reply.model_json_schema()", "Record().field", "wrapped()", "len(LOG)", "NUMBERS.sum()"),
    *("row['a']", "row.get('b')", "row.get('c', G)", "sorted(row)", "pick(row)", "row[NAME]"),
    *("[row[name] for name in 'a']", "(lambda: row['a'])()", "'c' in row", "ctx.index", "@"),
]
CELLS = {
    "imports": "import dataclasses, functools, types, flownb, numpy, pydantic",
    "G": "G = @",
    "H": "H = @",
    "NAME": "NAME = random_name",
    "LOG": "LOG = [0] * random_size",
    "NUMBERS": "NUMBERS = numpy.ones(1500 + random_size)",
    "BOX": "BOX = {'key': @, 'list': [@]}",
    "settings": "settings = types.SimpleNamespace(value=@)",
    "inner": "def inner(): return @, H",
    "helper": "def helper(): return inner(), @",
    "pick": "def pick(row): return row.get(random_name)",
    "closed": "def make(held):\n def closed(): return held, @\n return closed\nclosed = make(@)",
    "by_default": "def by_default(a=@, *, b=@): return a, b",
    "TABLE": "TABLE = {'f': lambda: @}",
    "fixed": "fixed = functools.partial(lambda a, b: (a, b), @, b=@)",
    "wrapped": "def twice(f):\n @functools.wraps(f)\n def g(): return f(), @\n return g\n"
    "@twice\ndef wrapped(): return @",
    "Thing": "class Base:\n def method(self): return @, G\nclass Thing(Base):\n shared = @\n"
    " def __init__(self): self.own = @\n @property\n def derived(self): return self.own, @",
    "thing": "thing = Thing()\nthing.part = Thing()\nbound = Thing().method",
    "Reply": "class Part(pydantic.BaseModel):\n a: object = pydantic.Field(description=str(@))\n"
    "class Reply(pydantic.BaseModel):\n parts: list[Part]\n b: str = str(@)",
    "Record": "@dataclasses.dataclass\nclass Record:\n"
    " field: object = dataclasses.field(default_factory=lambda: @)",
    "ask": "def ask(row, extra, ctx: flownb.Context):\n paid(0)\n return repr((random_reads))",
}
IN_PLACE = [
    *("BOX['key'] = @", "BOX['list'].append(@)", "settings.value = @", "thing.own = @"),
    *("thing.part.own = @", "Thing.shared = @", "LOG.append(1)", "NUMBERS[7] += 1"),
    *("TABLE['f'] = inner", "by_default.__defaults__ = (@,)", "Base.method = lambda self: @"),
    "closed.__closure__[0].cell_contents = @",
]


def filled(template, chance):
    text = template.replace("random_reads", ", ".join(chance.sample(READS, 4)))
    text = text.replace("random_name", repr(chance.choice("ab")))
    text = text.replace("random_size", str(chance.randrange(3)))
    return re.sub(r"@(?!\w)", lambda _: chance.choice(VALUES), text)


@pytest.mark.parametrize("seed", range(25))
def test_a_cached_run_equals_an_uncached_one(cells, seed):
    chance = random.Random(seed)
    history = [filled(template, chance) for template in CELLS.values()]
    rows, extra, hits = [{"a": n, "b": 1} for n in range(3)], "1", 0
    cells("\n".join(history))
    for _ in range(40):
        match chance.choice(["cell"] * 4 + ["ask", "place", "place", "row", "extra", "restart"]):
            case "cell":
                history.append(filled(chance.choice(list(CELLS.values())), chance))
                cells(history[-1])
            case "ask":
                history.append(filled(CELLS["ask"], chance))
                cells(history[-1])
            case "place":
                history.append(filled(chance.choice(IN_PLACE), chance))
                cells(history[-1])
            case "row":
                chance.choice(rows)[chance.choice("abc")] = eval(chance.choice(VALUES))
                chance.shuffle(rows)
            case "extra":
                extra = chance.choice(VALUES)
            case "restart":
                before = cells.each(f"ask({extra}) with cache=True", rows)
                cells.restart("\n\n".join(history))
                assert cells.each(f"ask({extra}) with cache=True", rows) == before
                assert cells.calls == [], cells.said
        cached = cells.each(f"ask({extra}) with cache=True", copy.deepcopy(rows))
        hits += len(rows) - len(cells.calls)
        assert cached == cells.each(f"ask({extra})", rows), history[len(CELLS) - 1 :]
    assert hits > 20
