import pytest

DEFAULTS = ("rows, word = 1, 'default'\nderived = rows", "parameters")
SHOW = "%%flow job\neach([[rows, word, derived]]):\n    list"


def test_values_are_data_and_are_set_after_the_tagged_cell(folder):
    folder.notebook("rows = 0", DEFAULTS, ("rows *= 10", "parameters"), SHOW)
    word = 'word={"a=b": ["{{1 + 1}}", "1 / 0", null]}'
    ended = folder.run("run", "job.ipynb", "--set", "rows=2", "--set", word, "--set=rows=3")
    assert ended.results == [[30, {"a=b": ["{{1 + 1}}", "1 / 0", None]}, 1]]
    assert "--set" not in ended.err


def test_they_override_what_papermill_left_and_a_misspelt_name_is_pointed_out(folder):
    folder.notebook(DEFAULTS, ("rows, word = 5, 'left'", "injected-parameters"), SHOW)
    ended = folder.run("run", "job.ipynb", "--set", "rows=2", "--set", "wort=1")
    assert ended.results == [[2, "left", 1]]
    assert "--set wort: the notebook has no such parameter. Did you mean" in ended.err


def test_with_no_tagged_cell_they_come_first(folder):
    folder.notebook("derived, word = rows + 1, 'assigned'", SHOW)
    ended = folder.run("run", "job.ipynb", "--set", "rows=2", "--set", 'word="given"')
    assert ended.results == [[2, "assigned", 3]]
    assert "No cell of job.ipynb is tagged parameters" in ended.err


def test_they_reach_a_flow_made_by_code(folder):
    code = "import flownb\njob = flownb.Flow.parse('each(range(rows)):\\n    str', globals())"
    folder.notebook(DEFAULTS, code)
    assert folder.run("run", "job.ipynb", "job", "--set", "rows=2").results == ["0", "1"]


def test_the_command_to_go_on_has_them(folder):
    step = "from pathlib import Path\ndef check(n):\n    return Path(word).read_text() * n"
    folder.notebook(DEFAULTS, step, "%%flow job\neach([2]):\n    check")
    fresh = folder.run("run", "job.ipynb", "--set", 'word="a file"')
    durable = folder.run(*fresh.next_command, program=())
    (folder.path / "a file").write_text("x")
    resumed = folder.run(*durable.next_command, program=())
    assert (fresh.status, durable.status, resumed.status, resumed.results) == (1, 1, 0, ["xx"])


@pytest.mark.parametrize(
    ("file", "given", "message"),
    [
        ("job.ipynb", "rows", "needs NAME=JSON"),
        ("job.ipynb", "a.b=1", "'a.b' cannot be the name of a variable"),
        ("job.ipynb", "class=1", "'class' cannot be the name of a variable"),
        ("job.ipynb", "word=large", """for text, word='"text"'"""),
        ("job.ipynb", "rows=1+1", "the value of rows is not JSON"),
        ("job.ipynb", "rows=1", "the flow is in cell 1, and the parameters in cell 2"),
        ("job.py", "rows=1", "--set is for notebooks"),
    ],
)
def test_what_cannot_be_set_is_refused(folder, file, given, message):
    folder.notebook(SHOW, DEFAULTS)
    folder.script("str")
    ended = folder.run("run", file, "--set", given)
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err
