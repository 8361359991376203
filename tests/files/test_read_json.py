import gc
import io
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flownb.files.reading import BadRecord, ReadError, read
from tests.files.test_read_sources import Trickle, outcome

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
texts = st.text(st.sampled_from('[]{},:"\\ \n\tau0é😀'), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
cuts = st.lists(st.integers(1, 70), min_size=1, max_size=6)


def test_each_valid_file_of_the_suite_reads_as_json_loads_reads_it(data):
    files = sorted((data / "json-suite").glob("y_*"))
    assert len(files) > 90
    for file in files:
        text = file.read_bytes()
        expected = repr([json.loads(text)] * 2)
        array = b"[%b,%b]" % (text, text)
        assert repr(list(read(array))) == expected, file.name
        assert repr(list(read(Trickle(array, [1])))) == expected, file.name


def test_each_invalid_file_of_the_suite_is_refused(data):
    files = sorted((data / "json-suite").glob("n_*"))
    assert len(files) > 50
    for file in files:
        text = file.read_bytes()
        for content, at in [
            (b"[%b]" % text, None),
            (text, None),
            (b'{"before":%b,"rows":[1]}' % text, "rows"),
            (b'{"rows":[1],"after":%b}' % text, "rows"),
        ]:
            with pytest.raises(ReadError):
                list(read(content, at=at, format="json"))


def test_real_files(data):
    for name in ("flights-20k.json", "penguins.json"):
        assert list(read(data / name)) == json.loads((data / name).read_bytes())
    quakes = data / "earthquakes.json"
    assert list(read(quakes, at="features")) == json.loads(quakes.read_bytes())["features"]


@seeded
@given(st.lists(values, max_size=6), values, cuts, st.sampled_from([None, 1]), st.booleans())
def test_no_boundary_and_no_mark_inside_a_string_changes_a_result(
    records, sibling, sizes, indent, ascii
):
    def results(value, **options):
        text = json.dumps(value, indent=indent, ensure_ascii=ascii)
        return repr(list(read(Trickle(text.encode(), sizes), format="json", **options)))

    assert results(records) == repr(records)
    nested = {"x": sibling, "a": {"y": sibling, "b": records}, "z": sibling}
    assert results(nested, at="a.b") == repr(records)
    lines = "".join(json.dumps(record, ensure_ascii=ascii) + "\r\n" for record in records)
    assert repr(list(read(Trickle(lines.encode(), sizes), format="jsonl"))) == repr(records)


@seeded
@given(st.lists(values, min_size=1, max_size=5), cuts, st.integers(0), st.sampled_from('x",[]{}\\'))
def test_no_boundary_changes_what_damage_does(records, sizes, place, mark):
    text = json.dumps(records)
    place %= len(text)
    for damaged in (
        text[:place] + mark + text[place:],
        text[:place] + text[place + 1 :],
        text[:place],
    ):
        whole = outcome(read(damaged.encode(), format="json"))
        assert outcome(read(Trickle(damaged.encode(), sizes), format="json")) == whole
        try:
            assert whole == json.loads(damaged)
        except json.JSONDecodeError:
            assert "STOP" in whole or "BAD" in whole


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_values_are_exact(format):
    texts = ["9007199254740993", "-19999999999999999999", "1" + "0" * 40, "0.1", "-0.0", "1e999"]
    texts += ["5e-324", "1.0", '"00420"', '"\\ud800"', "NaN", "0.30000000000000004"]
    for some in [texts, *([text] for text in texts)]:
        content = f"[{','.join(some)}]" if format == "json" else "\n".join(some)
        got = list(read(content.encode(), format=format))
        assert repr(got) == repr([json.loads(text) for text in some])


def test_integers_longer_than_python_converts():
    assert list(read(b"[1" + b"0" * 9000 + b"]")) == [10**9000]
    with pytest.raises(ReadError, match="100,000 digits"):
        list(read(b"[" + b"1" * 200_000 + b"]"))


def test_records_larger_than_a_block():
    records = [{"text": '\\"]},' * 50_000, "rows": [[n] for n in range(30_000)]}, "\\" * 99_999, 1]
    assert list(read(json.dumps(records).encode())) == records
    assert list(read("\n".join(map(json.dumps, records)).encode(), format="jsonl")) == records
    assert list(read(json.dumps({"a": records[1], "b": records, "c": [1]}).encode(), "c")) == [1]
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("at", "expected"),
    [("a.b", [1]), ("$.a.b", [1]), (["c.d"], [2]), ("e.1", [3]), ("é", [4]), ("none", [])],
)
def test_ways_to_name_an_array(at, expected):
    content = b'{"b": [0], "a": {"b": [1]}, "c.d": [2], "e": [{}, [3]], "\\u00e9": [4], "none": []}'
    assert list(read(content, at=at)) == expected


@pytest.mark.parametrize(
    ("content", "at", "message"),
    [
        (b'{"n": 1, "a": {"b": []}, "c.d": [1]}', None, 'write at="a.b" or at=["c.d"]'),
        (b'{"rows": [1]}', "row", "nothing at=\"row\". Did you mean 'rows'?"),
        (b'{"rows": null}', "rows", 'at="rows" is null, not an array'),
        (b'{"a": {"rows": [1]}}', "a", 'at="a.rows"'),
        (b"[1]", "rows", "leave at= out"),
        (b'{"a": 1}', None, 'format="jsonl"'),
        (b"42", None, "is a number, not an array"),
        (b" ", None, "empty"),
        (b'{"a": [], "a": [2]}', "a", "twice"),
        (b"[1]\n[2]", None, 'format="jsonl"'),
    ],
)
def test_a_missing_array_is_an_error_that_shows_the_way(content, at, message):
    with pytest.raises(ReadError) as caught:
        list(read(content, at=at, format="json"))
    assert message in str(caught.value)


def test_a_large_object_is_not_read_to_its_end_to_suggest_at():
    stream = io.BytesIO(b'{"rows": [' + b'"%b",' % (b"x" * 1000) * 30_000 + b"1]}")
    with pytest.raises(ReadError, match='at="rows"'):
        list(read(stream, format="json"))
    assert stream.tell() < 10_000_000


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'[1, {"a": x}, 3]', [1, "BAD", 3]),
        (b'[{"a": 1,}, tru, "\xff", {"a": "say "hi" now"}, 5]', ["BAD"] * 4 + [5]),
        (b'[{"a": 1}, {"a": 2', [{"a": 1}, "STOP"]),
        (b'[{"a": 1}, 2, 3', [{"a": 1}, 2, "STOP"]),
        (b'[{"a": 1} {"a": 2}]', [{"a": 1}, "STOP"]),
        (b"[1, 2,]", [1, 2, "STOP"]),
        (b"[1,, 2]", [1, "STOP"]),
        (b"[1, 2] x", [1, 2, "STOP"]),
        # Here the end cannot be trusted, and several records must not pass for one bad one.
        (b'[1, {"a": 1, {"a": 2}, {"a": 3}]', [1, "STOP"]),
        (b'[1, {"a": "5" x"}, {"a": "ok"}, {"a": "6" x"}, 2]', [1, "STOP"]),
    ],
)
def test_damage_in_an_array(content, expected):
    assert outcome(read(content)) == expected


def test_a_cut_off_file_gives_every_earlier_record_and_says_where(tmp_path):
    path = tmp_path / "cut.json"
    path.write_text("[\n" + "".join(f'{{"n": {n}}},\n' for n in range(20_000)) + '{"n": 2')
    seen = []
    with pytest.raises(ReadError, match="cut off") as caught:
        seen.extend(read(path))
    assert seen == [{"n": n} for n in range(20_000)]
    assert f"{path}, line 20002, byte {path.stat().st_size - 7}, record 20000" in str(caught.value)
    assert (caught.value.file, caught.value.index) == (str(path), 20_000)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_bad_line_is_one_record(end):
    content = end.join([b"1", b"", b"{} {}", b'{"a":', b"1}", b"  ", b'"\xe9"', b"NaN", b"[2"])
    records = read(content, format="jsonl")
    got = outcome(records)
    assert math.isnan(got.pop(5))
    assert got == [1, "BAD", "BAD", "BAD", "BAD", "BAD"]
    bad = [chunk for chunk in records.open().chunks() if isinstance(chunk, BadRecord)]
    assert [(each.error.index, each.error.line) for each in bad] == [
        (1, 3),
        (2, 4),
        (3, 5),
        (4, 7),
        (6, 9),
    ]
    assert bad[0].text == "{} {}"
    assert "encoding=" in str(bad[3].error)
    assert "cut off" in str(bad[4].error)


def test_an_indented_array_named_jsonl_says_so():
    with pytest.raises(ReadError, match='format="json"'):
        list(read(b"[\n 1\n]", format="jsonl"))


def test_nesting_has_an_exact_limit():
    def nested(depth):
        return b"[" * depth + b"]" * depth

    fits, too_deep = nested(500), nested(501)
    assert outcome(read(b"[%b, %b]" % (fits, too_deep))) == [json.loads(fits), "STOP"]
    lines = read(b'%b\n"\n%b\n1' % (fits, too_deep), format="jsonl")
    assert outcome(lines) == [json.loads(fits), "BAD", "BAD", 1]
    for content, options in [
        (b"[" * 1_000_000, {}),
        (b"[" * 1_000_000, {"format": "jsonl"}),
        (b'{"a":' * 100_000, {"at": "b"}),
    ]:
        with pytest.raises(ReadError, match="500 levels"):
            list(read(content, **options))


@pytest.mark.parametrize(
    "odd",
    [
        '{"id": 0, "parts": [' + ", ".join(['{"id": 1}'] * 9000) + "]}",
        json.dumps({"id": '}, {"id"' * 9000}),
        '{"id": "' + "x" * 70_000 + '"}',
        '{"id": NaN}',
        '{"id": tru}',
        "7",
        '{"id": ' + "[" * 499 + "]" * 499 + "}",
        '{"id": ' + "[" * 500 + "]" * 500 + "}",
        '{"id": ' + "[" * 500 + "]" * 500 + "}" + ", 1" * 600,
        '{"id": 0}], "more": [{"id": 0}',
    ],
    ids=lambda odd: f"{odd[:12]}{len(odd)}",
)
def test_an_odd_record_among_alike_ones_reads_as_it_does_from_a_stream(odd):
    alike = [json.dumps({"id": number, "name": "x" * 20}) for number in range(2500)]
    content = f'{{"rows": [{", ".join([*alike, odd, *alike])}]}}'.encode()

    def told(source):
        got = []
        try:
            with read(source, at="rows").open() as reading:
                for chunk in reading.chunks():
                    got += chunk if isinstance(chunk, list) else [chunk.error.index]
        except ReadError as error:
            got.append(str(error).partition(",")[2])
        return list(map(repr, got))

    assert told(content) == told(Trickle(content, [50_000]))
    assert len(told(content)) > 2500


@pytest.mark.parametrize("indent", [None, 2])
def test_inner_arrays_and_strings_that_look_like_the_outer_one(indent):
    def record(n, levels):
        parts = [record(part, levels - 1) for part in range(n % 4)] if levels else []
        return {"id": n, "note": '"]}, {"id": ' * (n % 3), "parts": parts}

    records = [record(n, 2) for n in range(4000)]
    assert list(read(json.dumps(records, indent=indent).encode())) == records


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_the_limit_of_nesting_holds_far_into_a_file(format):
    def with_depth(depth):
        texts = ['{"id": [1]}'] * 20_000
        texts[15_000] = '{"id": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
        text = f"[{', '.join(texts)}]" if format == "json" else "\n".join(texts)
        return read(text.encode(), format=format)

    assert len(list(with_depth(500))) == 20_000
    with pytest.raises(ReadError, match="500") as raised:
        list(with_depth(501))
    assert raised.value.index == 15_000


@pytest.mark.parametrize("text", [b"[[1], [2]]", b'{"a": 1}\n{"a": 2}\n'])
def test_the_collector_is_left_alone(text, monkeypatch):
    for name in ("disable", "enable", "freeze", "set_threshold"):
        monkeypatch.delattr(gc, name)
    assert len(list(read(text))) == 2
