"""Random flows, and a plain sequential interpreter that says what each must give.

A message is a string that spells out its own history, so it names one piece of work.
"""

import asyncio
import itertools
import zlib
from dataclasses import dataclass, field

import flownb

SINGLE = ("call", "where", "rescue")  # the stages that send one message at most
STYLES = ["", "", "", "context", "async", "coroutine", "retry=0", "timeout=30", "rate=1e9"]


def roll(*words):
    return zlib.crc32(" ".join(map(str, words)).encode()) >> 3


@dataclass
class Stage:
    kind: str
    name: str
    size: int = 0
    blocks: list = field(default_factory=list)
    on_error: str = "stop"
    style: str = ""


def random_loop(random, names, depth=0, batches=True):
    kinds = ["call", "call", "where", "split", "route", "fork", "rescue"]
    kinds += ["loop", "loop"] * (depth < 2) + ["batch", "batch"] * batches
    body = random_stages(random, names, kinds, depth, batches)
    return Stage(
        "loop",
        f"s{next(names)}",
        random.choice([1, 1, 2, 4]),
        [body],
        random.choice(["stop", "continue"]),
        random.choice(["list", "generator"]),
    )


def random_stages(random, names, kinds, depth, batches):
    stages = []
    for kind in random.choices(kinds, k=random.randint(1, 4 if "fork" in kinds else 2)):
        if kind == "loop":
            stages.append(random_loop(random, names, depth + 1, batches))
            continue
        stage = Stage(kind, f"s{next(names)}", random.randint(1, 4))
        stage.style = random.choice(STYLES)
        if kind in ("route", "fork"):
            inner = ["call", "where"] + ["split"] * (kind == "route") + ["loop"] * (depth < 1)
            stage.blocks = [random_stages(random, names, inner, depth + 1, batches) for _ in "ab"]
        stages.append(stage)
    return stages


def items_of(loop, message, top):
    return [f"{message}[{n}]" for n in range(top or roll(loop.name, message) % 4)]


def parts_of(stage, message):
    return [f"{message}/{n}" for n in range(roll(stage.name, message) % 4)]


class BrokenError(Exception):
    pass


def interpret(loop, message, breaks, top=0):
    results = []
    for item in items_of(loop, message, top):
        try:
            results += list(walk(loop.blocks[0], item, breaks))
        except BrokenError:
            if loop.on_error == "stop":
                raise
    return results


def walk(stages, message, breaks):
    if not stages:
        yield message
        return
    stage, name = stages[0], stages[0].name
    if stage.kind in ("call", "batch"):
        if breaks(name, message):
            raise BrokenError
        onward = [f"{message}>{name}"]
    elif stage.kind == "rescue":
        onward = [f"{message}!" if roll(name, message) % 3 == 0 else message]
    elif stage.kind == "where":
        onward = [message] * bool(roll(name, message) % 4)
    elif stage.kind == "split":
        onward = parts_of(stage, message)
    elif stage.kind == "route":
        onward = walk(stage.blocks[roll(name, message) % 2], message, breaks)
    elif stage.kind == "fork":
        ends = [list(walk(block, f"{message}{n}", breaks)) for n, block in enumerate(stage.blocks)]
        onward = [f"{message}<{roll(ends[0][0], ends[1][0])}>"] if all(ends) else []
    else:
        onward = [f"{message}({roll(interpret(stage, message, breaks))})"]
    for each in onward:
        yield from walk(stages[1:], each, breaks)


class Lookup:
    def __init__(self, function):
        self._function = function

    def __getitem__(self, key):
        return self._function(key)


class Program:
    """The same flow as text and functions. *hook* is called before each piece of work."""

    def __init__(self, loop, top, hook):
        self.names = {"top": lambda: self._source(loop, "m", top), "flownb": flownb}
        self.step_of = {}
        self._hook = hook
        self._ids = itertools.count()
        self.text = "\n".join(self._loop(loop, "top(), "))

    def _source(self, loop, message, top=0):
        items = items_of(loop, message, top)
        return items if loop.style == "list" else (item for item in items)

    def _define(self, function):
        name = f"f{next(self._ids)}"
        self.names[name] = function
        return name

    def _loop(self, loop, source=""):
        head = f"{loop.name} = each({source}parallel={loop.size}, on_error={loop.on_error!r}):"
        return [head, *self._block(loop.blocks[0]), "collect"]

    def _block(self, stages):
        return [f"    {line}" for stage in stages for line in self._stage(stage)]

    def _stage(self, stage):
        name, define = stage.name, self._define

        def work(message):
            self._hook(name, message)
            return f"{message}>{name}"

        async def awaiting(message):
            await asyncio.sleep(0)
            return work(message)

        def with_context(message, ctx: flownb.Context):
            return work(message)

        coroutines = Lookup(awaiting)

        def with_no_call(message):
            return coroutines[message]

        def split(message):
            yield from parts_of(stage, message)

        def unbatch(messages):
            yield from messages

        def shaky(message):
            if roll(name, message) % 3 == 0:
                raise ValueError(message)
            return message

        if stage.kind == "call":
            styles = {"async": awaiting, "context": with_context, "coroutine": with_no_call}
            function = styles.get(stage.style, work)
            self.step_of[name] = step = define(function)
            return [step + (f" with {stage.style}" if "=" in stage.style else "")]
        if stage.kind == "where":
            return [f"where({define(lambda message: roll(name, message) % 4)})"]
        if stage.kind == "split":
            return [define(split)]
        if stage.kind == "batch":
            self.step_of[name] = many = define(
                lambda messages: [work(message) for message in messages]
            )
            return [f"batch({stage.size})", many, define(unbatch)]
        if stage.kind == "rescue":
            mend = define(lambda failure: failure["input"] + "!")
            return [f"{define(shaky)}:", "    .error:", f"        {mend}"]
        if stage.kind == "route":
            lines = [f"route(a={define(lambda message: roll(name, message) % 2 == 0)}):"]
            for port, block in zip(("a", "default"), stage.blocks, strict=True):
                lines += [f"    .{port}:", *(f"    {line}" for line in self._block(block))]
            return lines
        if stage.kind == "fork":
            lines = ["fork:", "    .whole:", "        str"]
            for n, block in enumerate(stage.blocks):
                lines += [f"    .b{n}:", f"        {define(lambda m, n=n: f'{m}{n}')}"]
                lines += [f"    {line}" for line in self._block(block)]
            return [*lines, "merge", define(lambda m: f"{m['whole']}<{roll(m['b0'], m['b1'])}>")]
        inner = [define(lambda message: self._source(stage, message)), *self._loop(stage)]
        return [
            *("fork:", "    .whole:", "        str", "    .inner:"),
            *(f"        {line}" for line in inner),
            "merge",
            define(lambda m: f"{m['whole']}({roll(m['inner'])})"),
        ]


class JoinedProgram(Program):
    """Two loops whose results are joined, and then a random body.

    Equal keys meet in the order that they come, which a failure changes, unless it *has_own_keys*.
    """

    def __init__(self, random, top, hook, has_own_keys=False):
        names = itertools.count()
        self._loops = [random_loop(random, names, depth=1, batches=False) for _ in "ab"]
        for loop in self._loops:
            kept = [stage for stage in loop.blocks[0] if not has_own_keys or stage.kind in SINGLE]
            loop.blocks[0] = kept[: random.randrange(3)]
        self._after = random_stages(random, names, SINGLE, 2, False)
        self._top, self._keys = top, not has_own_keys and random.choice([3, top, 3 * top])
        super().__init__(self._loops[0], top, hook)
        lines = []
        for port, loop in zip("ab", self._loops, strict=True):
            source = self._define(lambda loop=loop, port=port: self._source(loop, port, top))
            head, *body, _ = self._loop(loop, f"{source}(), ")
            lines += [head, *body, f"    {port} = str", "---"]
        lines += [f'join(on={self._define(self._key)}, ports=["a", "b"])']
        lines += [self._define(lambda pair: f"{pair['a']}+{pair['b']}")]
        lines += [line for stage in self._after for line in self._stage(stage)]
        self.text = "\n".join([*lines, "a -> join.a", "b -> join.b"])

    def _key(self, message):
        return roll(message) % self._keys if self._keys else message[1 : message.index("]")]

    def expected(self, breaks):
        left, right = (
            interpret(*side, breaks, self._top) for side in zip(self._loops, "ab", strict=True)
        )
        results = []
        for message in left:
            partner = next((each for each in right if self._key(each) == self._key(message)), None)
            if partner is not None:
                right.remove(partner)
                results += walk(self._after, f"{message}+{partner}", breaks)
        return results
