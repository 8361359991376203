import collections
import datetime
import gc
import linecache
import random
import traceback
import types

import cloudpickle
import pytest
from pydantic import AliasChoices, BaseModel, Field, computed_field

import flownb
from flownb.engine import ComponentBinding, FunctionBinding, RemoteBinding
from flownb.errors import DefinitionError
from flownb.text.document import Document
from tests.text.flows import NAMES, random_flow, same
from tests.text.support import LETTERS, parse, pointed_at, refusal, these, wires


def take(message, *args, **kwargs):
    return message


def given(arguments, names=None):
    names = {} if names is None else names
    names["take"] = take
    return Document(f"take({arguments})", names).graph.steps["take"].binding


def test_steps_are_named_after_what_they_call():
    flow = parse("a\na\na_3 = b\na\nbox.fn\nprint", box=types.SimpleNamespace(fn=same))
    assert list(flow.graph.steps) == ["a", "a_2", "a_3", "a_4", "fn", "print"]


@pytest.mark.parametrize(
    "text",
    [
        "each(rows):\r\n    a\r\ncollect\r\n",
        "\ufeffeach(rows):\r\ta\rcollect",
        "\n   each(\n rows,  # all\n):  # loop\n\n# here\n     a \\\n with retry=1\n   collect\n  ",
        "each(rows):\n  a with (\n  retry=1,\n  timeout=2,\n  )\ncollect()",
    ],
)
def test_layout_is_as_free_as_pythons(text):
    flow = Document(text, LETTERS)
    assert wires(flow) == these("each>a a>collect collect>")
    assert flow.to_text() == text


def test_a_step_keeps_its_text():
    step = parse("\n\nx = other( 1 + 1 ) with retry=1+2, map=lambda m, n=1: m").graph.steps["x"]
    assert (step.callee, step.arguments, step.line) == ("other", "1 + 1", 2)
    assert step.option_texts == {"retry": "1+2", "map": "lambda m, n=1: m"}


def test_arguments_are_python():
    binding = given("'a,b', *range(2), k=[x for x, _ in [(1, 2)]], **{'z': f'{1:>2}'}")
    assert (binding.args, binding.kwargs) == (("a,b", 0, 1), {"k": [1], "z": " 1"})
    assert list(given("x + y for x, y in [(1, 2)]").args[0]) == [3]


@pytest.mark.parametrize("make", [dict, collections.UserDict, lambda: {"__builtins__": {}}])
def test_a_lambda_sees_the_live_names_and_leaves_them_alone(make):
    names = make()
    names.update(limit=1)
    before = set(names)
    function, *_ = given("lambda: [limit for _ in 'a'], [y := 1 for _ in 'a']", names).args
    names["limit"] = 2
    assert function() == [2]
    assert set(names) == before | {"take"}


def test_read_and_retry_are_there_unless_the_notebook_has_its_own():
    names = {"__builtins__": __builtins__}
    [function] = given("lambda: (read, Retry, flownb.DROP)", names).args
    assert function() == (flownb.read, flownb.Retry, flownb.DROP)
    names["read"] = 1
    assert function()[0] == 1


def test_a_lambda_can_import_and_be_sent_to_a_process():
    names = {"datetime": datetime, "form": "%Y"}
    [function] = given("lambda text: datetime.datetime.strptime(text, form).year", names).args
    assert function("2020") == 2020
    assert cloudpickle.loads(cloudpickle.dumps(function))("2021") == 2021


def test_a_traceback_quotes_the_line_for_as_long_as_the_flow_lives():
    flow = parse("a\ntake('é', lambda x: 1 / x)", take=take)
    with pytest.raises(ZeroDivisionError) as caught:
        flow.graph.steps["take"].binding.args[1](0)
    frame = traceback.extract_tb(caught.tb)[-1]
    assert (frame.lineno, frame.line) == (2, "take('é', lambda x: 1 / x)")
    assert frame.line.encode()[frame.colno : frame.end_colno] == b"1 / x"
    del flow, caught
    gc.collect()
    assert frame.filename not in linecache.cache


def test_a_loops_source_waits_and_other_arguments_do_not():
    calls = []
    flow = parse("each(note('source'), parallel=note(2))", note=lambda x: calls.append(x) or x)
    assert calls == [2]
    source = flow.graph.steps["each"].binding.component.settings.source
    assert (source.evaluate(), source.text, source.is_name) == ("source", "note('source')", False)
    assert parse("each(source=rows)").graph.steps["each"].binding.component.settings.source.is_name


def test_a_function_is_looked_up_again():
    names = {"f": same}
    binding = Document("f", names).graph.steps["f"].binding
    names["f"] = take
    binding.refresh()
    assert binding.function is take


def test_what_a_name_stands_for():
    class Gate(flownb.Component):
        ports = (flownb.Port.input(), flownb.Port.output("open"))

    steps = parse(
        """
        batch(2)
        flownb.map(same)
        fb.where(same)
        read
        Gate
        far = Gate with module="geo"
        geo.locate with module="geo":
            .nowhere:
                a with module="geo"
        """,
        batch=[1],
        map=same,
        read=flownb.read,
        fb=flownb,
        Gate=Gate,
    ).graph.steps
    kinds = [type(step.binding) for step in steps.values()]
    assert kinds == [*[ComponentBinding] * 5, RemoteBinding, RemoteBinding, FunctionBinding]
    assert steps["far"].ports == steps["Gate"].ports
    assert steps["locate"].binding.offered_as == "locate"
    assert "nowhere" in [port.name for port in steps["locate"].outputs]


@pytest.mark.parametrize(
    ("text", "at", "words"),
    [
        ("sane", "sane", "Did you mean 'same'?"),
        ("colect", "colect", "Did you mean 'collect'?"),
        ("flownb.marge", "flownb.marge", "Did you mean 'merge'?"),
        ("filter(same)", "filter(same)", "where(test)"),
        ("rows", "rows", "each(rows):"),
        ("each(rwos)", "rwos)", "Did you mean 'rows'?"),
        ("where(lambda é: é > rwos)", "rwos)", "Did you mean 'rows'?"),
        ("each(rows, paralel=2)", "paralel=2)", "Did you mean 'parallel'?"),
        ("other(amuont=2)", "amuont=2)", "Did you mean 'amount'?"),
        ("other(1, 2)", "other(1, 2)", "too many"),
        ("other(amount=1, 2)", "2)", "must come first"),
        ("other(amount=1, amount=2)", "amount=2)", "given twice"),
        ("other(amount=1, **{'amount': 2})", "**{'amount': 2})", "given twice"),
        ("other(1 +* 2)", "* 2)", "invalid syntax"),
        ("other((yield))", "(yield))", "yield"),
        ("other(,)", ",)", "missing"),
        ("other(1", "(1", "never closed"),
        ("other(1]", "]", "expected )"),
        ("other('a)", "'a)", "never closed"),
        ("other('''a)", "'''a)", "never closed"),
        ("a with retyr=3", "retyr=3", "Did you mean 'retry'?"),
        ("a with timeout=-1", "timeout=-1", "above 0"),
        ("a with 3", "3", "name=value"),
        ('where("{{$.x > > 1}}")', '> 1}}")', ""),
        ('a with map={"k": "{{$.x > > 1}}"}', '> 1}}"}', ""),
        ("a:\n    .eror:\n        b", "eror:", "Did you mean 'error'?"),
        ("a:\n    .error:\n        b\n    .error:\n        c", ".error:", "already"),
        ("a:\n    .error: b", "b", "next line"),
        ("a:\n    .error:\nb", ".error:", "indent the steps"),
        ("a:\n    b", "b", "only a loop has a body"),
        (".error:\n    b", ".error:", "under the step"),
        ("each\n    a", "", "colon"),
        ("each:\na", ":", "nothing is indented"),
        ("each:\n    a\n  b", "b", "matches no line above"),
        ("each:\n    a\n    ---", "---", "not indented"),
        ("x = a\nx = b", "x = b", "line 1 is named x"),
        ("lambda x: x", "lambda x: x", "map(lambda"),
        ("for x in rows:\n    a", "for x in rows:", "Write: each(rows):"),
        ("import os", "import os", "another cell"),
        ("a b", "b", "one step"),
        ("map({'id': ['$.user.id']})", "$.user.id']})", "{{$.user.id}}"),
        ("a with map='$item.id'", "$item.id'", "{{$item.id}}"),
        ("a | b", "| b", "line of its own"),
        ("each:\n    a -> b\ncollect", "a -> b", "line of its own"),
        ("each row in rows:\n    a", "row in rows:", "Write: each(rows):"),
        ("each(rows) as row:\n    a", "as row:", "Write: each(rows):"),
        ("a retry=3", "retry=3", "a with retry=3"),
        ("a, retry=3", ", retry=3", "a with retry=3"),
        ("a(retry=2)", "retry=2)", "Write: a with retry=2"),
        ("delay(1, rate=2)", "rate=2)", "Write: delay with rate=2"),
        ("each(rows, retry=2):\n    a", "retry=2):", "STEP with retry=2"),
        ("each(rows) with parallel=4:\n    a", "parallel=4:", "each(..., parallel=4)"),
        ("each:\n    a with parallel=4", "parallel=4", "setting of the loop"),
        ("each:\n    a(on_error='continue')", "on_error='continue')", "setting of the loop"),
        ("each:\n    a(item)", "item)", "leave it out"),
        ("each(customers):\n    a", "customers):", "Run the code that defines it"),
        ("each:\n    a\nlen", "len", "Put collect before it"),
        ("each:\n    a\nwrite('a.csv')", "write('a.csv')", "Put collect before it"),
        ("same\na\nsane -> a", "sane -> a", "Did you mean 'same'?"),
        ("a\nb\na.eror -> b", "eror -> b", "Did you mean 'error'?"),
        ("a\nb\na -> b.inn", "inn", "Did you mean 'in'?"),
        ("a\nb\na -> b with timeout=1", "timeout=1", "a wire has no option"),
        ("a\nb\nc\na -> b -> c", "-> c", "two steps"),
        ("each:\n\xa0\xa0a", "\xa0\xa0a", "looks like a space"),
        ("where($.a > 1)", "$.a > 1)", "goes in quotes"),
        ("other(\u201cx\u201d)", "\u201cx\u201d)", "curly quote"),
        ("a\0", "\0", "cannot stand here"),
    ],
)
def test_a_mistake_is_pointed_at(text, at, words):
    error = refusal(text)
    assert (pointed_at(error), words in error.reason) == (at, True), error


def test_a_loops_counts_can_be_written_on_purpose():
    graph = parse("each:\n    a\n    .done:\n        write('counts.csv')").graph
    assert [wire.target for wire in graph.wires_from("each", "done")] == ["write"]


def test_a_function_with_a_built_ins_name_shows_both_ways_out():
    reason = refusal("merge", merge=same).reason
    assert "map(merge)" in reason
    assert "flownb.merge" in reason
    assert "flownb.map(map)" in refusal("map", map=same).reason


def test_an_argument_that_raises_is_the_cause():
    error = refusal("a\nother(1 / 0)")
    assert (error.line, pointed_at(error)) == (2, "1 / 0)")
    assert [frame.line for frame in traceback.extract_tb(error.__cause__.__traceback__)] == [
        "other(1 / 0)"
    ]


class Flight(BaseModel):
    delay: int
    tail_number: str = Field("", alias="tailNumber")

    @computed_field
    def late(self) -> bool:
        return self.delay > 15


class Stop(BaseModel):
    code: str


class Loose(BaseModel):
    code: str = Field(validation_alias=AliasChoices("code", "iata"))


def land(stop: Stop):
    return stop


MODELS = {"Flight": Flight, "Loose": Loose, "land": land}


@pytest.mark.parametrize(
    "text",
    [
        'Flight\nwhere("{{$.dealy > 1}}")',
        'Flight\nwhere(same)\nroute(p=same)\na with map="{{$.dealy}}"',
        'Flight\na\nFlight -> a with map="{{$.dealy}}"',
        'map("{{$.dealy}}") with schema=Flight',
    ],
)
def test_a_path_that_cannot_exist_is_caught(text):
    error = refusal(text, **MODELS)
    assert "delay" in error.reason
    assert "dealy" in pointed_at(error)[:7]


@pytest.mark.parametrize(
    "text",
    [
        'land with map={"cod": "{{$}}"}',
        'a\nland\na -> land with map={"cod": "{{$}}"}',
        'map({"cod": "{{$}}"})\nland',
    ],
)
def test_a_template_must_build_what_the_step_takes(text):
    assert "code" in refusal(text, **MODELS).reason


@pytest.mark.parametrize(
    "text",
    [
        'Flight\nwhere("{{$.late && $.tail_number == $.tailNumber}}")',
        'Flight\na\nwhere("{{$.other}}")',
        'Flight with into="flight"\nwhere("{{$.other}}")',
        'Flight:\n    .error:\n        where("{{$.step}}")',
        'Flight\nwhere(same) with map=same\nwhere("{{$.other}}")',
        'Loose with map={"iata": "{{$}}"}',
    ],
)
def test_a_template_that_may_work_passes(text):
    assert parse(text, **MODELS).graph.steps


@pytest.mark.parametrize("argument", ["-" * 20_000 + "1", "1+" * 400_000 + "1"], ids=len)
def test_an_argument_too_deep_for_python_is_refused(argument):
    assert "too deeply" in refusal(f"other({argument})").reason


def test_the_longest_chain_parses():
    assert len(parse("a\n" * 5_000 + "a_5000 -> a").graph.wires) == 5_001


def test_any_text_parses_or_is_a_definition_error():
    rng = random.Random(0)
    scraps = [*"()[]{}:,.=*'\"#\\\n\t $é", "    ", "\n    ", "->", "---\n", " with ", "lambda "]
    scraps += ["collect\n", "merge\n", "each\n", "array_split\n", "drop\n", "fork\n", "pass\n"]
    outcomes = collections.Counter()
    for seed in range(1500):
        text = random_flow(seed, 6)
        names = list(Document(text, NAMES).graph.steps)
        for _ in range(rng.randint(1, 3)):
            at, lines = rng.randrange(len(text) + 1), text.splitlines(keepends=True)
            port = rng.choice(["", "", "", ".error", ".done", ".left"])
            line = rng.randrange(len(lines) + 1)
            text = rng.choice(
                [
                    text[:at] + rng.choice(scraps) + text[at + rng.randint(0, 2) :],
                    "".join([*lines[:line], rng.choice(scraps), *lines[line:]]),
                    "".join(lines[:line] + lines[line + 1 :]),
                    f"{text}{rng.choice(names)}{port} -> {rng.choice(names)}\n",
                ]
            )
        try:
            outcomes[bool(Document(text, NAMES).to_mermaid())] += 1
        except DefinitionError as error:
            outcomes[False] += bool(error.line and str(error))
    assert outcomes.total() == 1500
    assert min(outcomes[True], outcomes[False]) > 100


def test_mermaid_nests_bodies_and_holds_no_markup():
    flow = parse('each(["<script>"]):\n    end = a:\n        .error:\n            _b_ = b\ncollect')
    assert flow.to_mermaid().splitlines() == [
        "flowchart LR",
        '    n0[["each"]]',
        '    subgraph n0_body ["each"]',
        '        n1["end"]',
        '        n2["#95;b#95;"]',
        "    end",
        '    n3["collect"]',
        "    n0 --> n1",
        '    n1 -.->|"error"| n2',
        "    n1 --> n3",
        "    n2 --> n3",
        "    n0 -.- n3",
    ]
