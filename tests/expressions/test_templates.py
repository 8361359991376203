import json
import pickle
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import quote

import cloudpickle
import pytest

import flownb
from flownb.expressions import (
    ExpressionError,
    TemplateSyntaxError,
    compile_template,
    compile_test,
    compile_text,
    has_expression,
    split_text,
)


def outcome(case):
    try:
        return {"result": compile_template(case["template"]).function(case["data"])}
    except (TemplateSyntaxError, ExpressionError):
        return {"error": True}


def by_value(data):
    """JSON text in which 3.0 is 3, but true is not 1."""
    return json.dumps(json.loads(json.dumps(data), parse_int=float))


def test_every_reference_case(shared):
    lines = (shared / "reference" / "expression-cases.jsonl").read_text("utf-8").splitlines()
    assert lines
    for case in map(json.loads, lines):
        expected = {key: case[key] for key in ("result", "error") if key in case}
        assert by_value(outcome(case)) == by_value(expected), case["template"]


def test_a_wire_template():
    template = {
        "userId": "{{$.user.id}}",
        "fullName": "{{'Hello ' + $.user.firstName + ' ' + $.user.lastName}}",
        "count": "{{$.items.length}}",
    }
    compiled = compile_template(template)
    message = {"user": {"id": "123", "firstName": "John", "lastName": "Doe"}, "items": [1, 2, 3]}
    assert compiled.function(message) == {"userId": "123", "fullName": "Hello John Doe", "count": 3}
    assert compiled.source is template
    assert not compiled.uses_place


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ $.n }}", 3),
        (" {{$.n}}", " 3"),
        ("{{\n$.n\n+ 1}}", 4),
        ("{{}} {{ }} {{$.n}}", "{{}} {{ }} 3"),
        ("open {{ $.n", "open {{ $.n"),
        ("{{ open {{$.n}}", "{{ open 3"),
        ("{{{$.n}}}", "{3}"),
        ("a {{'}}'}} b {{\"{{\"}}", "a }} b {{"),
        ("it's {{$.n}}, isn't it", "it's 3, isn't it"),
        ("[{{null}}]", "[]"),
        ("{{1234567}} {{1234567.0}} {{0.5}} {{-0.0}} {{1e30}}", "1234567 1234567 0.5 0 1e+30"),
        ("={{2 ** 70 + 1}}", "=1180591620717411303425"),
        ("={{$}}", '={"n":3,"xs":[1,"é",null,true]}'),
    ],
)
def test_text(text, expected):
    assert compile_template(text).function({"n": 3, "xs": [1.0, "é", None, True]}) == expected


def test_containers_are_fresh_and_other_values_pass_unchanged():
    thing = object()
    build = compile_template({"{{$}}": [[], {}], 1: ("{{$}}",), "thing": thing}).function
    first = build(5)
    first["{{$}}"][0].append("edit")
    first["{{$}}"][1]["edit"] = 1
    assert build(6) == {"{{$}}": [[], {}], 1: (6,), "thing": thing}


def test_what_looks_like_python_stays_text():
    text = "'\"\\\n{message}\0 + 1/0 #"
    template = {text: text + "{{$[" + json.dumps(text) + "]}}" + text}
    assert compile_template(template).function({text: "!"}) == {text: text + "!" + text}


def test_place():
    place = SimpleNamespace(item={"id": 1}, parent={"id": 2}, meta={"currentIndex": 7})
    template = compile_template(["{{$item.id}}", "{{$parent.id}}", "{{$meta.currentIndex}}"])
    assert template.uses_place
    assert template.function(None, place) == [1, 2, 7]
    in_filter = compile_template("{{$[?(@ == $item.id)]}}")
    assert in_filter.uses_place
    assert in_filter.function([1, 2], place) == [1]
    assert not compile_template("$item {{'$item' + $.item}}").uses_place
    with pytest.raises(ExpressionError, match=r"\$item has a value only in a running flow"):
        template.function(None)


def test_chunks_are_counted_from_0():
    text = 'each(["a", "b"]):\n    map("{{$meta.currentChunk}} of {{$meta.totalChunks}}")\ncollect'
    assert flownb.Flow.parse(text).run().value == ["0 of 2", "1 of 2"]


def test_has_expression():
    loop = ["plain"]
    loop.append(loop)
    assert all(map(has_expression, ["{{$}}", "a {{ nonsense ! }}", {"a": [("{{1}}",)]}]))
    assert not any(map(has_expression, ["$.a", "{{}}", "{{ a", {"{{$}}": 1}, 3, None, loop]))


def test_the_parser_loads_only_for_an_expression():
    script = (
        "import sys; from flownb.expressions import *; has_expression('{{$}}');"
        "compile_template({'a': 'b'}); assert 'lark' not in sys.modules;"
        "compile_template('{{$}}'); assert not {'re2', 'statistics', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_compile_text_escapes_only_the_values():
    def escape(text):
        return quote(text, safe="")

    url = compile_text("https://example.org/a b/{{$.id}}?n={{$.n}}", escape).function
    assert url({"id": "a/b?c", "n": 2}) == "https://example.org/a b/a%2Fb%3Fc?n=2"
    assert compile_text("{{$}}", escape).function(2) == "2"
    assert compile_text("", escape).function(2) == ""


def test_split_text():
    base, slash, number = split_text("{{$.base}}/{{$.n}}")
    message = {"base": "b", "n": 1}
    assert (base.function(message), slash, number.function(message)) == ("b", "/", "1")
    assert number.source == "{{$.n}}"


def test_compile_test_gives_a_bool():
    holds = compile_test(" {{$}} ").function
    assert [holds(each) for each in ("a", [0], 0.5)] == [True] * 3
    assert [holds(each) for each in ("", {}, None, float("nan"))] == [False] * 4


@pytest.mark.parametrize("text", ["{{$.a}} > 3", "$.a > 3", "", "{{$.a}}{{$.b}}"])
def test_text_is_no_test(text):
    with pytest.raises(TemplateSyntaxError, match="a test is one expression"):
        compile_test(text)


def test_a_template_can_go_to_another_process():
    template = compile_template("{{$.xs[?(upper(@.s) =~ 'A')].s}} {{$.xs.length}} {{j0(0)}}")
    copy = pickle.loads(cloudpickle.dumps(template))
    assert copy.function({"xs": [{"s": "a"}, {}]}) == '["a"] 2 1'
