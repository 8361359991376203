"""The file that the workers of these tests serve."""

import asyncio
import os
import sys
import threading
import time
import urllib.error
from pathlib import Path

from pydantic import BaseModel, Field, field_validator

import flownb
from flownb import Context, Port


class Order(BaseModel):
    number: int = Field(alias="no")
    cents: int = 0

    @field_validator("cents")
    @classmethod
    def add_the_fee(cls, cents):
        return cents + 10


class OutOfStock(LookupError):
    def __init__(self, item, count):
        super().__init__(f"{item} × {count}\nis out of stock")  # noqa: RUF001


def note(path, text):
    with Path(path).open("a") as file:
        file.write(f"{text}\n")


def not_offered(message):
    return "reached"


@flownb.step
def echo(message):
    return message


@flownb.step
def scale(number, factor=2, *, offset=0):
    return number * factor + offset


@flownb.step
def evens(number):
    return flownb.DROP if number % 2 else number


@flownb.step(ports=["small", "large"])
def sort(number):
    return flownb.Emit("small" if number < 10 else "large", number) if number else "zero"


@flownb.step
def stray(number):
    return flownb.Emit("nowhere", number)


@flownb.step
def count_to(number):
    for count in range(number):
        if count == 3:
            raise ValueError("too far")
        yield {"count": count}


@flownb.step(ports=["audit"])
def audited(number, ctx: Context):
    ctx.emit("audit", -number)
    return number


@flownb.step
async def awaited(number, seconds=0):
    await asyncio.sleep(seconds)
    return number + 1


@flownb.step
def total(order: Order):
    return {"no": order.number, "cents": order.cents}


@flownb.step(core=lambda number: number + 1)
def after_core(number):
    return number * 10


@flownb.step
def fail(kind, ctx: Context):
    errors = {
        "value": ValueError("bad value"),
        "key": KeyError("price"),
        "long": ValueError("x" * 50_000),
        "own": OutOfStock("pear", 3),
        "permanent": flownb.Permanent("never"),
        "retryable": flownb.Retryable("later", after=0.01),
    }
    if kind == "wrapped":
        raise RuntimeError("outer") from errors["retryable"]
    if kind in errors:
        raise errors[kind]
    return kind


@flownb.step
def complain(text):
    raise ValueError(text)


@flownb.step
def length(message):
    return len(message)


@flownb.step
def length_of(_, name, ctx: Context):
    return len(getattr(ctx, name))


@flownb.step
def flaky(needed, ctx: Context, log):
    note(log, ctx.key)
    if ctx.attempt < needed:
        raise ConnectionError("not yet")
    return ctx.attempt


@flownb.step
def whereabouts(message, ctx: Context):
    names = ("index", "total", "item", "parent", "source", "run_id")
    return {name: getattr(ctx, name) for name in names}


@flownb.step
def nap(seconds):
    time.sleep(seconds)
    return seconds


@flownb.step
def unless_missing(number, path):
    if number == 2 and not Path(path).exists():
        raise OSError("not mended")
    note(f"{path}.calls", number)
    return number


@flownb.step
def meet(number, folder, parties):
    """Returns only once that many calls are under way together."""
    Path(folder, str(number)).touch()
    until = time.monotonic() + 20
    while len(list(Path(folder).iterdir())) < parties and time.monotonic() < until:
        time.sleep(0.005)
    return len(list(Path(folder).iterdir())) >= parties


CROWD = {"changed": threading.Condition(), "now": 0, "most": 0}


@flownb.step
def crowd(_, expected):
    """Waits until that many calls are under way together, and gives the most there have been."""
    with (changed := CROWD["changed"]):
        CROWD["now"] += 1
        CROWD["most"] = max(CROWD["most"], CROWD["now"])
        if CROWD["now"] == expected:
            changed.notify_all()
        changed.wait_for(lambda: CROWD["most"] >= expected, 30)
        changed.wait(0.2)  # time for one too many to come in
        CROWD["now"] -= 1
        return CROWD["most"]


@flownb.step
def held(folder, ctx: Context):
    """Stays in hand until the file `go` appears, or it is given up."""
    note(Path(folder, "entered"), os.getpid())
    while not Path(folder, "go").exists():
        if ctx.cancelled:
            Path(folder, "cancelled").touch()
            break
        time.sleep(0.005)
    return os.getpid()


@flownb.step
def logged(number, log, api_key=None):
    note(log, number)
    return number * 2


@flownb.step
def pid(_):
    return os.getpid()


@flownb.step
def make(kind):
    return {"set": {"tags": {1}}, "large": "x" * 2_000_000, "model": Order(no=1)}[kind]


@flownb.step
def endless(_):
    while True:
        yield "x" * 100_000


@flownb.step
def leave(_):
    sys.exit(3)


@flownb.step
def suffer(signal):
    os.kill(os.getpid(), signal)
    time.sleep(60)  # a stop may reach this thread late


@flownb.step
def position(_, ctx: Context):
    return ctx.index


@flownb.step(retry=flownb.Retry(2, wait=0), schema=int)
def patient(needed, ctx: Context):
    if ctx.attempt < needed:
        raise OSError("not yet")
    return ctx.attempt


@flownb.step(once="id")
def only_once(row):
    return row


@flownb.step
def through(message, module, step):
    """Runs a flow of its own, on the worker."""
    return flownb.Flow.parse(f"{step} with module={module!r}").run(message).value


@flownb.step
def bounce(message):
    """Goes back and forth between two modules."""
    here, there, left = message
    if left == 0:
        return "landed"
    return through([there, here, left - 1], there, "bounce")


@flownb.step
def directly(module):
    token = object()
    return through(token, module, "echo") is token


class Meter(flownb.Component):
    """Adds up what comes, at a rate that settings can change."""

    class Settings(BaseModel):
        rate: int = Field(1, gt=0)
        log: str | None = None

    ports = (Port.input("add", int), Port.input("read"), Port.input("_flush"), Port.output())
    sum = 0

    def on_settings(self, settings):
        self.tell(f"rate {settings.rate}")

    def on_control(self, ctx, message):
        self.tell(f"control {message}")
        ctx.emit("_control", os.getpid())

    def handle(self, ctx, port, message):
        if port == "_flush":
            return self.tell("flush")
        self.sum += message * self.settings.rate if port == "add" else 0
        return {"sum": self.sum, "rate": self.settings.rate, "pid": os.getpid()}

    def tell(self, text):
        if self.settings.log:
            note(self.settings.log, f"{os.getpid()} {text}")


@flownb.step
def metered(number, ctx: Context):
    flownb.count(tokens=number)
    if number == 9:
        raise flownb.Stop("enough")
    if ctx.attempt < 3:
        raise urllib.error.HTTPError("", 429 if number else 400, "", {"Retry-After": "0"}, None)
    return number
