"""A process runs what the run's own would, draws numbers of its own, and ends with the run's."""

import importlib
import os
import random
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import numpy
import pytest

from tests.acceptance.support import failure, parse, run

LOOP = "each(items, parallel=2):\n    step with executor=pool\ncollect"


@pytest.fixture(scope="module")
def users_pool():
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["process", "the user's"])
def pool(request):
    return "process" if request.param == "process" else request.getfixturevalue("users_pool")


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Saves a module, and gives it as it is imported."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    yield write
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def results(step, pool="process", items=(1, 2)):
    return run(LOOP, step=step, pool=pool, items=list(items)).value


def test_a_module_runs_as_it_was_last_loaded_whatever_its_file_says(write, pool):
    helpers = write("helpers", "def change(n): return n + 1")
    tools = write("tools", "import helpers\ndef step(n): return helpers.change(n)")
    assert results(tools.step, pool) == [2, 3]
    write("helpers", "def change(n): return scale(n)\ndef scale(n, by=100): return n * by")
    assert results(tools.step, pool) == [2, 3]
    importlib.reload(helpers)
    assert results(tools.step, pool) == [100, 200]
    write("helpers", "def change(n): half written")
    assert results(tools.step, pool) == [100, 200]
    helpers.scale.__code__ = (lambda n, by: -n * by).__code__  # as autoreload does
    assert results(tools.step, pool) == [-100, -200]


SHAPES = """
import dataclasses, enum, functools, threading, pydantic, tenacity
LOCK, MISSING, TABLE = threading.Lock(), object(), {{"k": {0}}}
def logged(function):
    @functools.wraps(function)
    def wrapper(n):
        return function(n)
    return wrapper
@logged
def decorated(n): return {0}
@functools.cache
def cached(n): return {0}
@tenacity.retry(stop=tenacity.stop_after_attempt(1))
def retried(n): return {0}
def defaulted(n, given=MISSING, to={0}): return to if given is MISSING else None
closed = (lambda k: lambda n: k)({0})
class Size(enum.Enum):
    BIG = 1
    def number(self): return {0}
class Model(pydantic.BaseModel):
    n: int = {0}
class Base:
    LIMIT = {0}
    @classmethod
    def made(cls): return {0}
@dataclasses.dataclass(slots=True)
class Row(Base):
    n: int = {0}
    tags: list = dataclasses.field(default_factory=list)
    @property
    def held(self): return {0} + len(self.tags)
def step(n):
    with LOCK:
        called = [each(n) for each in (decorated, cached, retried, defaulted, closed)]
    row = Row()
    called += row.n, row.held, row.made(), row.LIMIT
    return [*called, TABLE["k"], Size.BIG.number(), Model().n]
"""


def test_every_shape_of_definition_is_as_it_is_in_memory(write):
    shapes = write("shapes", SHAPES.format(1))
    write("shapes", SHAPES.format(2))
    assert results(shapes.step, items=[0]) == [[1] * 12]
    importlib.reload(shapes)
    assert results(shapes.step, items=[0]) == [[2] * 12]


def test_an_attribute_set_in_the_notebook_is_seen_however_it_is_reached(write, pool):
    config = write("config", "PROMPT = 'file'")

    def imports_it(_):
        from config import PROMPT

        return PROMPT

    ways = [imports_it, lambda _: config.PROMPT, lambda key: getattr(config, key)]
    for number, step in enumerate(ways):
        config.PROMPT = number
        assert results(step, pool, ["PROMPT"]) == [number]


def test_a_messages_class_is_as_it_is_in_memory_or_says_why_it_cannot_be(write):
    notes = write("notes", "PROMPT = 'file'\nclass Note:\n    def text(self): return PROMPT")
    notes.PROMPT = "set"
    flow = parse('step with executor="process"', step=lambda note: note.text())
    assert flow.run(notes.Note()).value == "set"
    write("notes", "half written")
    assert "Note needs notes to be imported there, but Syntax" in str(
        failure(lambda: flow.run(notes.Note()))
    )


def test_a_lambda_does_not_have_its_module_run_again(write, capsys):
    script = write("script", "print('paid for')\nK = 5\nsteps = [lambda n: n * K]")
    assert results(script.steps[0]) == [5, 10]
    assert capsys.readouterr().out == "paid for\n"


def test_an_attribute_that_can_be_neither_sent_nor_imported_is_named(write):
    store = write("store", "link = None\ndef step(n): return link is None")
    with socket.socket() as store.link:
        flow = parse('step with executor="process"', step=store.step)
        assert "store.link is a socket" in str(failure(flow.run))


SERVICES = """
import sqlite3, threading, httpx, openai
client = openai.OpenAI(base_url="http://127.0.0.1:1/a", api_key="first")
database = sqlite3.connect(":memory:")
class Service:
    def __init__(self, prompt):
        self.lock, self.prompt, self.web = threading.Lock(), prompt, httpx.Client()
        self.later = None
service = Service("old")
registry = {"lock": threading.Lock(), "size": 1, "gone": 1, "pair": (threading.Lock(), 1)}
def step(n):
    service.web.headers["x-seen"] = str(n)
    used = client, database
    return service.prompt, registry["size"], "gone" in registry
"""


def test_what_can_be_pickled_of_such_an_attribute_is_as_it_is_in_memory(write):
    services = write("services", SERVICES)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert results(services.step) == results(services.step, pool) == [("old", 1, True)] * 2
        services.service = services.Service("new")
        services.service.later = services.threading.Lock()
        services.registry["size"] = 2
        del services.registry["gone"]
        assert results(services.step) == results(services.step, pool) == [("new", 2, False)] * 2


@pytest.mark.parametrize(
    ("edit", "name", "difference"),
    [
        ("client = client.copy(base_url='http://127.0.0.1:1/b')", "client", "base_url"),
        ("client.api_key = 'second'", "client", "api_key"),
        ("database = sqlite3.connect(file)", "database", "database"),
        ("service.web.base_url = 'http://127.0.0.1:1'", "service.web", "base_url"),
        ("registry['pair'] = (threading.Lock(), 2)", "registry['pair']", "[1]"),
    ],
)
def test_one_that_importing_makes_otherwise_is_refused(write, tmp_path, edit, name, difference):
    services = write("services", SERVICES)
    services.file = tmp_path / "other.db"
    exec(edit, vars(services))
    error = str(failure(parse('step with executor="process"', step=services.step).run))
    assert f"services.{name} is a " in error
    assert f"makes one with another {difference}." in error


def test_a_module_that_only_the_process_imports_follows_its_file_and_the_folder(
    tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    for number, folder in [(1, tmp_path), (22, tmp_path), (333, tmp_path.parent)]:
        (tmp_path / "lazily.py").write_text(f"N = {number}")
        monkeypatch.chdir(folder)
        found = results(lambda _: (__import__("lazily").N, os.path.realpath(".")))
        assert found == [(number, str(folder))] * 2


def test_a_step_may_import_a_library_that_only_claims_to_be_a_module(write):
    source = "import sys, types\nclass Lib:\n __slots__ = ()\n __class__ = types.ModuleType\n"
    write("claiming", f"{source}sys.modules['claiming.lib'] = Lib()")
    del sys.modules["claiming.lib"]
    flow = parse('step with executor="process"', step=lambda _: __import__("claiming").__name__)
    assert [flow.run().value, flow.run().value] == ["claiming"] * 2


def test_what_a_step_edits_in_a_process_is_gone_by_the_next_run():
    seen = []
    flow = parse('step with executor="process"', step=lambda n: seen.append(n) or len(seen))
    assert [flow.run(0).value, flow.run(0).value] == [1, 1]


def test_what_a_pools_initializer_has_set_up_stays(write):
    source = "factor, STATE = 1, {}\ndef step(n): return n * factor + STATE['add']\n"
    ready = write("ready", f"{source}def start():\n global factor\n factor = STATE['add'] = 10")
    with ProcessPoolExecutor(1, get_context("spawn"), ready.start) as pool:
        assert results(ready.step, pool) == [20, 30]


SEEDED = """
import random, threading, numpy
random.seed(0), numpy.random.seed(0)
rng = numpy.random.default_rng(0)
class Sampler:
    def __init__(self):
        self.lock, self.rng = threading.Lock(), random.Random(0)
sampler = Sampler()
def draw(): return rng.random(), sampler.rng.random(), random.random(), numpy.random.rand()
"""


def test_no_draw_repeats_wherever_the_generator_is_kept(write):
    seeded = write("seeded", SEEDED)
    new, plain = numpy.random.default_rng(1), random.Random(1)
    held, bound = SimpleNamespace(rng=numpy.random.RandomState(1)), random.random
    held.rng.normal()  # which keeps a second one back

    spare = random.Random(2)

    def step(message, argument, default=spare):
        generators = (new, new.spawn(1)[0], plain, argument, default, *message)
        return *(each.random() for each in generators), held.rng.normal(), bound(), *seeded.draw()

    shared = [numpy.random.default_rng(4), random.Random(4), numpy.random.RandomState(4)]
    text = LOOP.replace("step", "step(argument)")
    names = {"step": step, "argument": numpy.random.default_rng(3), "items": [shared] * 40}
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        runs = [run(text, pool=each, **names) for each in ("process", "process", pool, pool)]
    draws = [number for done in runs for row in done.value for number in row]
    assert len(set(draws)) == len(draws) == 4 * 40 * 14


def test_an_items_own_generator_draws_as_it_would_here(pool):
    expected = [each.random() for each in numpy.random.default_rng(0).spawn(200)]
    generators = numpy.random.default_rng(0).spawn(200)
    assert results(lambda rng: rng.random(), pool, generators) == expected


ORPHANING = """
import ctypes, os, socket, subprocess, sys, time, flownb
from concurrent.futures import ProcessPoolExecutor

def step(port):
    link = socket.create_connection(("127.0.0.1", port))
    {}

pool = {}
flownb.Flow.parse("each(ports, parallel=2):\\n step with executor=pool", {{
    **globals(), "ports": [int(sys.argv[1])]
}}).run()
"""
HOLDS_THE_GIL = "subprocess.Popen(['sleep', '60'], stdin=link); link.send(b'!'); "
HOLDS_THE_GIL += "ctypes.PyDLL(None).sleep(60)"


@pytest.mark.parametrize(
    ("step", "pool"),
    [(HOLDS_THE_GIL, "'process'"), ("link.send(b'!'); time.sleep(60)", "ProcessPoolExecutor(1)")],
)
def test_a_step_ends_when_its_parent_is_killed(step, pool):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        command = [sys.executable, "-c", ORPHANING.format(step, pool), str(server.getsockname()[1])]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as parent:
            try:
                link, _ = server.accept()
                link.settimeout(15)
                assert link.recv(1) == b"!"
            finally:
                parent.kill()
        with link:
            assert link.recv(1) == b""  # all that held it have ended
