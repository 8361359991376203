"""Which edits make a step call again, and what it then says."""

import dataclasses
import datetime
import decimal
import importlib
import os
import sys
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest

from flownb.identity.values import Encoder

ASK = "ask with cache=True"
ROWS = [{"id": 1, "text": "a"}, {"id": 2, "text": "b"}]

# The cells, an edit, and the names that the reason gives.
CHANGES = {
    "body": ("def ask(n): return paid(n) + 1", "def ask(n): return paid(n) + 2", "ask"),
    "type of a constant": (
        "def ask(n): return paid(n) * 1",
        "def ask(n): return paid(n) * 1.0",
        "ask",
    ),
    "global": ("K = 1\ndef ask(n): return paid(n) + K", "K = 2", "K"),
    "global in a comprehension": (
        "K = 1\ndef ask(n): return [K for _ in range(paid(n))]",
        "K = 2",
        "K",
    ),
    "global edited in place": (
        "K = {'a': [1]}\ndef ask(n): return paid(n) + K['a'][0]",
        "K['a'][0] = 2",
        "K",
    ),
    "helper": ("def h(n): return n\ndef ask(n): return h(paid(n))", "def h(n): return -n", "h"),
    "global of a helper's helper": (
        "K = 1\ndef g(): return K\ndef h(): return g()\ndef ask(n): return paid(n) + h()",
        "K = 2",
        "K",
    ),
    "helper in a table": (
        "T = {'f': lambda n: n}\ndef ask(n): return T['f'](paid(n))",
        "T['f'] = lambda n: -n",
        "<lambda>",
    ),
    "default": (
        "def ask(n, k=1): return paid(n) + k",
        "def ask(n, k=2): return paid(n) + k",
        "ask",
    ),
    "closure": ("def make(k): return lambda n: paid(n) + k\nask = make(1)", "ask = make(2)", "k"),
    "partial": (
        "from functools import partial\ndef f(n, k): return paid(n) + k\nask = partial(f, k=1)",
        "ask = partial(f, k=2)",
        "ask",
    ),
    "decorated": (
        "import functools\n@functools.cache\ndef h(): return 1\ndef ask(n): return paid(n) + h()",
        "@functools.cache\ndef h(): return 2",
        "h",
    ),
    "own decorator": (
        "import functools\ndef times(k):\n def wrap(f):\n  @functools.wraps(f)\n"
        "  def g(n): return f(n) * k\n  return g\n return wrap\ndef f(n): return paid(n)\n"
        "ask = times(2)(f)",
        "ask = times(3)(f)",
        "k",
    ),
    "self": (
        "class M:\n k = 1\n def go(self, n): return paid(n) + self.k\nm = M()\nask = m.go",
        "m.k = 2",
        "ask",
    ),
    "class attribute": ("class C:\n k = 1\ndef ask(n): return paid(n) + C.k", "C.k = 2", "C"),
    "method of a base class": (
        "class A:\n def f(self): return 1\nclass B(A): pass\ndef ask(n): return paid(n) + B().f()",
        "A.f = lambda self: 2",
        "A",
    ),
    "property": (
        "class A:\n @property\n def k(self): return K\nK = 1\na = A()\n"
        "def ask(n): return paid(n) + a.k",
        "K = 2",
        "K",
    ),
    "dataclass": (
        "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass S:\n k: int\ns = S(1)\n"
        "def ask(n): return paid(n) + s.k",
        "s.k = 2",
        "s",
    ),
    "namespace": (
        "import types\nc = types.SimpleNamespace(k=1)\ndef ask(n): return paid(n) + c.k",
        "c.k = 2",
        "c",
    ),
    "enum": (
        "import enum\nE = enum.Enum('E', {'a': 1}, module='__main__')\n"
        "def ask(n): return paid(n) + E.a.value",
        "E = enum.Enum('E', {'a': 2}, module='__main__')",
        "E",
    ),
    "array": (
        "import numpy\nA = numpy.zeros(5000)\ndef ask(n): return paid(n) + float(A.sum())",
        "A[4000] = 1",
        "A",
    ),
    "table": (
        "import pandas\nT = pandas.DataFrame({'a': ['x', 'y']})\n"
        "def ask(n): return T['a'][1] * paid(n)",
        "T.loc[1, 'a'] = 'z'",
        "T",
    ),
    "name in a query": (
        "import pandas\nT = pandas.DataFrame({'a': [1, 2]})\nK = 1\n"
        "def ask(n): return len(T.query('a > @K')) + paid(n)",
        "K = 0",
        "K",
    ),
    "name in globals()": ("K = 1\ndef ask(n): return paid(n) + globals()['K']", "K = 2", "K"),
    "pattern": (
        "import re\nP = re.compile('1')\ndef ask(n): return P.sub('', str(paid(n)))",
        "P = re.compile('2')",
        "P",
    ),
    "template": (
        "import string\nP = string.Template('a $n')\ndef ask(n): return P.substitute(n=paid(n))",
        "P = string.Template('b $n')",
        "P",
    ),
    "library function": (
        "from math import floor as f\ndef ask(n): return f(paid(n) / 4)",
        "from math import ceil as f",
        "f",
    ),
    "library": ("import math as m\ndef ask(n): return m.sqrt(paid(n))", "import cmath as m", "m"),
    "a log that is also read": (
        "log = []\ndef note(): log.append(1)\ndef ask(n): return paid(n) + len(log)",
        "note()",
        "log",
    ),
    "file": (
        "from pathlib import Path\nP = Path('prompt')\nP.write_text('a')\n"
        "def ask(n): return P.read_text() * paid(n)",
        "P.write_text('bb')",
        "P",
    ),
    "text under a name that only looks secret": (
        "token = 'a'\ndef ask(n): return token * paid(n)",
        "token = 'b'",
        "token",
    ),
    "description of a field": (
        "from pydantic import *\nclass R(BaseModel):\n a: int = Field(description='x')\n"
        "def ask(n): return paid(n), R.model_json_schema()",
        "class R(BaseModel):\n a: int = Field(description='y')",
        "R",
    ),
    "a model inside a model": (
        "from pydantic import *\nclass I(BaseModel):\n a: int\nclass R(BaseModel):\n i: list[I]\n"
        "def ask(n): return paid(n), R.model_json_schema()",
        "class I(BaseModel):\n a: str\nclass R(BaseModel):\n i: list[I]",
        "I",
    ),
    "literal": (
        "from pydantic import *\nfrom typing import *\nclass R(BaseModel):\n a: Literal['x']\n"
        "def ask(n): return paid(n), R.model_json_schema()",
        "class R(BaseModel):\n a: Literal['x', 'y']",
        "R",
    ),
}


@pytest.mark.parametrize(("code", "edit", "named"), CHANGES.values(), ids=CHANGES)
def test_a_change_calls_again_and_is_named(cells, code, edit, named):
    cells(code)
    before = cells.each(ASK, [1, 2])
    assert (cells.each(ASK, [1, 2]), cells.calls, cells.said) == (before, [], "")
    cells(edit)
    after = cells.each(ASK, [1, 2])
    assert cells.calls == [1, 2]
    assert cells.said.startswith("ask: calling again, since ")
    assert named in cells.said.partition("since")[2].replace(",", "").split()
    assert repr(after) == repr(cells.each("ask", [1, 2])) != repr(before)
    if "Path" not in code:
        cells.restart(code)
        assert (cells.each(ASK, [1, 2]), cells.calls) == (before, [])


NO_CHANGES = {
    "comments and layout": (
        "def ask(n): return max(paid(n), 1) + 1",
        "\n\ndef ask(\n    n,\n):\n    # why\n    return max(\n  paid(n),\n  1,\n) + 1",
    ),
    "another global": ("K = 1\ndef ask(n): return paid(n)", "K = 2"),
    "an equal value": ("K = ['a b']\ndef ask(n): return K * paid(n)", "K = [' '.join('ab')]"),
    "a log": ("log = []\ndef ask(n):\n log.append(n)\n return paid(n)", "log = [5]"),
    "a counter": ("c = 0\ndef ask(n):\n global c\n c += 1\n return paid(n)", "c = 50"),
    "counters by name": (
        "import collections\nc = collections.Counter()\ndef ask(n):\n c['x'] += n\n return paid(n)",
        "",
    ),
    "an object's counter": (
        "class M:\n def __init__(self): self.n = 0\n def go(self, n):\n  self.n += 1\n"
        "  return paid(n)\nask = M().go",
        "",
    ),
    "a lock": (
        "import threading\nlock = threading.Lock()\ndef ask(n):\n with lock: return paid(n)",
        "lock = threading.Lock()",
    ),
    "a logger": (
        "import logging\nlog = logging.getLogger('x')\ndef ask(n):\n log.debug(n)\n return paid(n)",
        "log.setLevel('ERROR')",
    ),
    "a key": ("API_KEY = 'a'\ndef ask(n): return paid(n) + 0 * len(API_KEY)", "API_KEY = 'b'"),
    "a header": (
        "H = {'Authorization': 'a', 'x': 1}\ndef ask(n): return paid(n) + H['x']",
        "H['Authorization'] = 'b'",
    ),
    "a helper's memo": (
        "import functools\n@functools.cache\ndef h(n): return n\ndef ask(n): return h(paid(n))",
        "h(7)",
    ),
    "a model that has been used": (
        "from pydantic import *\nclass R(BaseModel):\n a: int\ndef ask(n): return R(a=paid(n)).a",
        "R.model_json_schema(); R.model_validate_json('{\"a\": 1}')",
    ),
}


@pytest.mark.parametrize(("code", "edit"), NO_CHANGES.values(), ids=NO_CHANGES)
def test_what_has_no_part_in_a_result_calls_nothing(cells, code, edit):
    cells(code)
    before = cells.each(ASK, [1, 2])
    assert (cells.calls, cells.said) == ([1, 2], "")
    cells(edit)
    assert (cells.each(ASK, [1, 2]), cells.calls, cells.said) == (before, [], "")
    assert cells.last.reused == {"ask": 2}


def test_names_options_and_other_steps_do_not_count(cells):
    cells("def ask(row): return paid(row['text'])")
    cells.each(ASK, ROWS, limit=1)
    cells.each(ASK, ROWS)
    assert cells.calls == ["b"]
    step = 'again = ask with cache=True, retry=2, timeout=9, rate=1000, into="x"\n    len'
    assert (cells.each(step, ROWS, name="other"), cells.calls) == ([3, 3], [])


def test_arguments_count_however_they_are_given(cells):
    cells("def ask(n, k, api_key=''): return paid(n) * k\nK = 2")
    assert cells.each("ask(2) with cache=True", [1]) == [2]
    assert (cells.each("ask(k=K, api_key='x') with cache=True", [1]), cells.calls) == ([2], [])
    assert cells.each("ask(3) with cache=True", [1]) == [3]
    assert cells.said == "ask: calling again, since k changed"


def test_a_variable_of_the_environment_counts_if_it_is_named(cells, monkeypatch):
    cells("import os\ndef ask(n): return os.getenv('TONE', '') * paid(n)")
    assert cells.each(ASK, [2]) == [""]
    monkeypatch.setenv("TONE", "a")
    assert cells.each(ASK, [2]) == ["aa"]
    assert cells.said == "ask: calling again, since the environment variable TONE changed"
    monkeypatch.setenv("OTHER", "a")
    assert (cells.each(ASK, [2]), cells.calls) == (["aa"], [])


@pytest.mark.parametrize(
    "code",
    [
        "import config\ndef ask(n): return config.PROMPT * paid(n)",
        "import config\ndef ask(n): return config.prompt() * paid(n)",
        "def ask(n):\n from config import prompt\n return prompt() * paid(n)",
        "import config\ndef ask(n): return getattr(config, 'PROMPT') * paid(n)",
    ],
)
def test_the_users_own_modules_count(cells, tmp_path, monkeypatch, code):
    text = "PROMPT = {!r}\ndef prompt(): return PROMPT\n"
    (tmp_path / "config.py").write_text(text.format("a"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "config", raising=False)
    cells(code)
    assert cells.each(ASK, [1]) == cells.each(ASK, [1]) == ["a"]
    assert cells.calls == []
    (tmp_path / "config.py").write_text(text.format("bb"))
    importlib.reload(sys.modules["config"])
    assert cells.each(ASK, [1]) == ["bb"]
    assert "PROMPT changed" in cells.said
    del sys.modules["config"]


@dataclasses.dataclass
class Point:
    x: object


def test_inputs_that_only_look_alike_are_told_apart(cells):
    inputs = [
        *(1, 1.0, True, "1", b"1", bytearray(b"1"), [1], (1,), {1}, frozenset({1}), {1: None}),
        *(
            0.0,
            -0.0,
            None,
            float("nan"),
            "",
            [],
            [[]],
            [b"1"],
            [bytearray(b"1")],
            Point(1),
            Point(1.0),
        ),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, OrderedDict(a=1, b=2), ["ab", "c"], ["a", "bc"]),
        *(
            decimal.Decimal("1.0"),
            decimal.Decimal("1.00"),
            np.int64(1),
            np.float64(1),
            np.str_("1"),
        ),
        *([np.float64(1)], [1.0], np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), [np.zeros(4)]),
        *(pd.Series([1]), pd.Series([1], index=[5]), pd.Series([1], name="a"), pd.DataFrame([1])),
        *(pd.Series(["a"], dtype=pd.CategoricalDtype(order)) for order in (["a", "b"], ["b", "a"])),
        *(datetime.datetime(2024, 1, 1, tzinfo=zone) for zone in (None, datetime.UTC)),
    ]
    cells("def ask(value): return paid(type(value).__name__ + repr(value))")
    fresh = cells.each("ask", inputs)
    assert (cells.each(ASK, inputs), len(cells.calls)) == (fresh, len(inputs))
    assert (cells.each(ASK, inputs), cells.calls) == (fresh, [])


def test_a_path_counts_with_its_file(cells, tmp_path):
    cells("def ask(path): return paid(path.read_text())")
    (path := tmp_path / "a.txt").write_text("one")
    assert cells.each(ASK, [path, path]) == ["one"] * 2
    assert cells.calls == ["one"]
    path.write_text("two")
    os.utime(path, ns=(1, 1))
    assert cells.each(ASK, [path]) == ["two"]


@pytest.mark.parametrize("reads", ["row['text']", "row.get('text')", "row.get('text', row['id'])"])
def test_fields_that_the_function_does_not_read_do_not_count(cells, reads):
    cells(f"def ask(row): return paid({reads}).upper()")
    table = pd.DataFrame(ROWS)
    table["label"] = cells.each(ASK, table)
    assert (cells.each(ASK, table[["label", "text", "id"]]), cells.calls) == (["A", "B"], [])
    table.loc[1, "text"] = "c"
    assert (cells.each(ASK, table), cells.calls) == (["A", "C"], ["c"])


@pytest.mark.parametrize(
    "reads",
    [
        "len(row)",
        "'label' in row",
        "row.get('la' + K)",
        "row.get('no' if K else 'x', row)",
        "h(row)",
    ],
)
def test_all_fields_count_where_the_function_may_read_any(cells, reads):
    cells(f"K = 'bel'\ndef h(row): return list(row)\ndef ask(row): return str(paid({reads}))")
    cells.each(ASK, ROWS)
    rows = [row | {"label": 1} for row in ROWS]
    found = cells.each(ASK, rows)
    assert cells.said == "ask: calling again, since the rows have a new field, label"
    assert found == cells.each("ask", rows)


def test_the_input_is_what_map_and_validation_make(cells):
    cells("def ask(n): return paid(n)")
    rows = [{"n": "1", "x": 1}, {"n": 1, "x": 2}]
    assert cells.each('ask with cache=True, map="{{$.n}}", schema=int', rows) == [1, 1]
    assert cells.calls == [1]


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        ("paid(n), ctx.index", 3),
        ("paid(n), h(ctx)", 3),
        ("paid(n), ctx.total", 1),
        ("paid(n), ctx.attempt", 1),
    ],
)
def test_what_a_step_reads_of_its_place_counts(cells, body, calls):
    cells(
        f"import flownb\ndef h(c): return c.index\ndef ask(n, ctx: flownb.Context): return {body}"
    )
    found = cells.each(ASK, [7, 7, 7])
    assert len(cells.calls) == calls
    assert found == cells.each("ask", [7, 7, 7])
    assert cells.each(ASK, [7, 7]) == cells.each("ask", [7, 7])


def test_the_parent_counts_if_it_is_read(cells):
    cells("import flownb\ndef ask(n, ctx: flownb.Context): return paid(n) * ctx.parent['k']")
    text = 'each:\n    each("{{$.ns}}"):\n        ask with cache=True\n    collect\ncollect'
    orders = [{"k": k, "ns": [1]} for k in (2, 3, 2)]
    assert (cells.run(text, orders), cells.calls) == ([[2], [3], [2]], [1, 1])


def test_a_global_that_is_rebound_in_a_run_gives_later_calls_a_new_key(cells):
    cells("K = 1\ndef ask(n): return paid(n) * K\ndef bump(n):\n global K\n K += 1\n return n")
    assert cells.each(f"{ASK}\n    bump", [5, 5, 5]) == [5, 10, 15]
    cells("K = 2")
    assert (cells.each(ASK, [5]), cells.calls) == ([10], [])


def test_a_call_that_spans_a_change_is_not_stored(cells):
    cells("K = 1\ndef ask(n):\n global K\n K = K + 1 if K < 2 else K\n return paid(n) * K")
    assert cells.each(ASK, [5]) == [10]
    assert "ask: K changed during a call, so its result is not stored" in cells.said
    cells("K = 1")
    assert (cells.each(ASK, [5]), cells.calls) == ([10], [5])


def test_what_cannot_be_seen_into_is_named(cells):
    cells("ids = iter(range(9))\ndef ask(n): return paid(n), next(ids)")
    cells.each(ASK, [1])
    assert cells.said == "ask: the cache cannot see into ids (a range_iterator)"


def test_an_input_that_cannot_be_read_is_not_cached(cells):
    cells("def ask(parts): return paid(list(parts))")
    assert cells.each(ASK, [(n for n in [k]) for k in (1, 2)]) == [[1], [2]]
    assert cells.said.count("is not cached") == 1


def test_a_version_stands_for_the_code_and_the_globals(cells):
    cells(
        "K = 1\ndef make(c):\n def ask(n, k=0): return paid(n) + K + c + k\n return ask\n"
        "ask = make(0)"
    )
    assert cells.each('ask with cache="v1"', [1]) == [2]
    cells(
        "K = 5\ndef make(c):\n def ask(n, k=0): return c + k + K + paid(n)\n return ask\n"
        "ask = make(0)"
    )
    assert (cells.each('ask with cache="v1"', [1]), cells.calls) == ([2], [])
    assert cells.each('ask(k=1) with cache="v1"', [1]) == [7]
    assert cells.each('ask with cache="v2"', [1]) == [6]
    cells("ask = make(10)\ndef other(n): return 0")
    assert cells.each('ask with cache="v2"', [1]) == [16]
    assert cells.each('ask = other with cache="v2"', [1]) == [0]


def test_under_a_version_a_newly_read_field_keeps_the_results(cells):
    cells("def ask(row): return paid(row['text'])")
    cells.each('ask with cache="v1"', ROWS)
    cells("def ask(row): return paid(row['text']) + 0 * str(row['id'])")
    assert (cells.each('ask with cache="v1"', ROWS), cells.calls) == (["a", "b"], [])


def test_a_large_array_is_read_once_in_a_run(cells, monkeypatch):
    read, bytes_of = [], Encoder.bytes_of
    monkeypatch.setattr(Encoder, "bytes_of", lambda me, a: read.append(a.size) or bytes_of(me, a))
    cells(
        "import numpy\nA = numpy.ones(10**6)\nK = 0\ndef ask(n): return A[paid(n)] + K\n"
        "def bump(n):\n global K\n K += 1\n return n"
    )
    assert cells.each(f"{ASK}\n    bump", range(5)) == [1, 2, 3, 4, 5]
    assert read == [10**6]
