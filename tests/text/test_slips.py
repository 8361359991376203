import functools
import json
import random
import warnings

import pandas as pd
import pytest

import flownb
from flownb.masking import mask_text
from flownb.text.cell import parse_cell
from flownb.text.checking import slips_in
from tests.text import flows


def keep(row, times=1):
    return row


def forget(row):
    row["seen"] = True


def pick(row, column="Sex"):
    return row[column]


NAMES = {
    "keep": keep,
    "forget": forget,
    "pick": pick,
    "json": json,
    "rows": [1, 2],
    "df": pd.DataFrame({"Sex": ["f", "m"]}),
}


def define(source):
    cell = parse_cell(source)
    with cell.numbering():
        return flownb.Flow.parse(cell.text, NAMES)


def underlined(source, slip):
    return source.split("\n")[slip.line - 1][slip.column : slip.end_column]


@pytest.mark.parametrize(
    ("written", "at", "mended"),
    [
        ("each(rows, on_error=continue)", "continue", 'each(rows, on_error="continue")'),
        ("each(rows, on_error=stop)", "stop", 'each(rows, on_error="stop")'),
        ("each(rows, on_error='skip')", "'skip'", 'each(rows, on_error="continue")'),
        ("each(rows, parallel=true)", "true", "each(rows, parallel=True)"),
        ("each(rows, parallel: 8)", "parallel", "each(rows, parallel=8)"),
        ("each(rows parallel=8)", "rows", "each(rows, parallel=8)"),
        ("each(row in rows)", "row", "each(rows)"),
        ("each rows", "rows", "each(rows)"),
        ("each(read(data.csv))", "read", 'each(read("data.csv"))'),
        ("for i, row in df.iterrows()", "for", "each(df):"),
        ("keep with retry 3", "retry", "keep with retry=3"),
        ("keep with cache", "cache", "keep with cache=True"),
        ("keep with retry=3 and rate=5", "3", "keep with retry=3, rate=5"),
        ("keep with retry='3'", "'3'", "keep with retry=3"),
        ("keep with timeout=2min", "2min", "keep with timeout=120"),
        ("keep with into=label", "label", 'keep with into="label"'),
        ("keep, retry=3", ",", "keep with retry=3"),
        ("keep\xa0with\xa0retry=3", "\xa0", "keep with retry=3"),
        ("pick(\u201cSex\u201d)", "\u201c", 'pick("Sex")'),
        ("where('Sex')", "'Sex'", 'where("{{$.Sex}}")'),
        ("where('Age = 3')", "'Age = 3'", 'where("{{$.Age == 3}}")'),
        ("where(Age > 3)", "Age", 'where("{{$.Age > 3}}")'),
        ("where($.Age > 3)", "$.Age", 'where("{{$.Age > 3}}")'),
        ("where(row['Age'] > 3)", "row", "where(lambda row: row['Age'] > 3)"),
        ("lambda row: row", "lambda", "map(lambda row: row)"),
    ],
)
def test_a_mistake_is_shown_mended_both_when_typed_and_when_run(written, at, mended):
    source = f"%%flow job\n{written}"
    with pytest.raises(flownb.DefinitionError) as caught:
        define(source)
    [slip] = slips_in(source, NAMES)
    assert (slip.line, slip.column) == (caught.value.line, caught.value.column)
    assert (slip.line, underlined(source, slip), slip.message) == (2, at, caught.value.reason)
    assert slip.message.endswith(f"Write: {mended}")
    define(f"%%flow job\n{mended}" + "\n    keep" * mended.endswith(":"))


@pytest.mark.parametrize(
    ("header", "at", "mended"),
    [
        ("%flow job", "%flow", "%%flow job"),
        ("%flow job --limit 3", "%flow", "%%flow job --limit 3"),
        ("%% Flow job", "%", "%%flow job"),
        ("%%flow job -durable", "-durable", "%%flow job --durable"),
        ("%%flow job \u2013limit 3", "\u2013limit", "%%flow job --limit 3"),
        ("%%flow job -limt 3", "-limt", "%%flow job --limit 3"),
        ("%%flow job --input rows -fresh", "-fresh", "%%flow job --input rows --fresh"),
        ("%%flow job durable", "durable", "%%flow job --durable"),
        ("%%flow my-job", "my-job", "%%flow my_job"),
    ],
)
def test_a_first_line_is_shown_mended_and_the_body_is_still_checked(header, at, mended):
    source = f"\n{header}\nkeep(tiems=2)"
    first, second = slips_in(source, NAMES)
    assert (first.line, underlined(source, first), first.is_warning) == (2, at, False)
    assert first.message.endswith(f"Write: {mended}")
    assert (second.line, underlined(source, second)) == (3, "tiems")


@pytest.mark.parametrize(
    "source",
    [
        "",
        "x = (",
        "%flow run job\nprint(1)",
        "%flow steps\nprint(1)",
        "%flow resume --force job\nprint(1)",
        "%%flow durable --input [1 -limit]",
        "%%flow job\neach(rows, parallel=len(rows)):\n    keep with retry=len(rows)\ncollect",
        "%%flow job\nroute(p=keep):\n    .p:\n        map('label')",
        "%%flow job\nelsewhere with module=json.__name__",
    ],
)
def test_what_is_sound_or_no_flow_has_no_slips(source):
    assert slips_in(source, NAMES) == []


@pytest.mark.parametrize(
    ("written", "mended"),
    [
        ("each('df')", "each(df)"),
        ("each('a.csv')", "each(read('a.csv'))"),
        ("each(df.iterrows())", "each(df)"),
        ("each(df.items())", "each(df)"),
        ("map('Sex')", 'map("{{$.Sex}}")'),
        ("keep with map='First name'", """keep with map="{{$['First name']}}\""""),
        ("keep with once=id", 'keep with once="id"'),
    ],
)
def test_a_legal_slip_is_warned_of_once(written, mended, capsys):
    source = f"%%flow job\n{written}"
    [slip] = slips_in(source, NAMES)
    assert (slip.is_warning, slip.message.partition("Write: ")[2]) == (True, mended)
    define(source).add_step("pick")
    caret = " " * slip.column + "^"
    assert (
        capsys.readouterr().err == f"Warning, line 2: {slip.message}\n    {written}\n    {caret}\n"
    )
    assert slips_in(f"%%flow job\n{mended}", NAMES) == []


def test_each_line_has_its_own_slip_and_an_undefined_name_is_a_warning():
    source = (
        "%%flow job\neach(later, paralel=2):\n    json.dupms\n    keep with retyr=1\n"
        "    keep:\n        .eror:\n            pick\n    soon\nkeep -> nowhere"
    )
    assert [(underlined(source, slip), slip.is_warning) for slip in slips_in(source, NAMES)] == [
        ("later", True),
        ("paralel", False),
        ("json.dupms", False),
        ("retyr", False),
        ("eror", False),
        ("soon", True),
        ("nowhere", False),
    ]


def test_checking_runs_none_of_the_users_code():
    touched = []

    class Watched(type):
        def __getattribute__(cls, name):
            touched.append(name)
            return super().__getattribute__(name)

    class Spy(metaclass=Watched):
        def __getattribute__(self, name):
            touched.append(name)

        def __iter__(self):
            touched.append("iter")

    class Own(flownb.Component):
        def __init__(self):
            touched.append("made")

    def note(row: "touched.append('hint')" = None):
        touched.append("called")

    names = {"spy": Spy(), "Spy": Spy, "Own": Own, "note": note, "part": functools.partial(note)}
    source = (
        "%%flow job --input note()\neach(spy.rows, parallel=note()):\n    spy.ask(*spy)\n"
        "    Spy with schema=Spy\n    Own(note())\n    note\n    part\n"
        "    where(spy)\n    spy\n    nte"
    )
    touched.clear()
    found = slips_in(source, names)
    assert touched == []
    assert [underlined(source, slip) for slip in found] == ["spy", "nte"]


def test_checking_is_silent_and_keeps_no_half_typed_credential():
    source = "%%flow job\nhttp_server(token='halfway')\nkeep('\\d', 1 is 1, 2)"
    with warnings.catch_warnings(record=True) as said:
        assert len(slips_in(source, NAMES)) == 1
    assert (said, mask_text("halfway")) == ([], "halfway")


def refused_line(text):
    try:
        flownb.Flow.parse(text, flows.NAMES)
    except flownb.DefinitionError as error:
        return error.line + 1
    return None


@pytest.mark.parametrize("seed", range(15))
def test_checking_agrees_with_the_parser(seed):
    rng = random.Random(seed)
    text = whole = flows.random_flow(seed, 8)
    for _ in range(8):
        found = slips_in(f"%%flow job\n{text}", flows.NAMES)
        if line := refused_line(text):
            assert line in [slip.line for slip in found]
        else:
            assert all(slip.is_warning for slip in found)
        at = rng.randrange(len(whole))
        text = whole[:at] + whole[at + 1 :]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (
            "each(df):\n    forget\n    where(lambda row: True)\n    pick",
            "line 3: forget gave None, as a function does that ends with no return. To pass its "
            "message on, end it with: return row\n        forget\n        ^",
        ),
        ("each(df):\n    forget\ncollect\nsum", "line 3: forget gave None"),
        ("each(df):\n    pick('Sxe')", "line 3: 'Sxe' is written here. Write: pick('Sex')\n"),
        ("each(df.itertuples()):\n    pick", "as a dict. Write: each(df):\n"),
    ],
)
def test_a_failure_points_at_the_line_that_caused_it(text, advice):
    source = f"%%flow job\n{text}"
    with pytest.raises(flownb.FlowError) as caught, parse_cell(source).numbering():
        define(source).run()
    assert advice in str(caught.value)
