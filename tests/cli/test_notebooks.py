from pathlib import Path

import pytest

TUTORIAL = Path(__file__).resolve().parents[2] / "notebooks" / "01-label-a-dataframe.ipynb"
FIRST = "%%flow first\neach([1, 2]):\n    map(lambda n: print('RAN FIRST'))\ncollect"


def test_the_first_tutorial_runs_as_it_is(folder):
    ended = folder.run("run", str(TUTORIAL))
    assert (ended.status, len(ended.results)) == (0, 345)
    assert ended.results[0]["maker"] == "Chevrolet"
    assert "extension" not in ended.err


def test_the_cells_before_the_flow_run_and_no_other_flow(folder):
    folder.notebook(
        "%load_ext flownb\nimport asyncio, ipywidgets, pandas as pd\n%env FACTOR=10",
        "%matplotlib widget\n!echo shell",
        "%%time\nimport os\nfactor = int(os.environ['FACTOR'])",
        "rows = await asyncio.sleep(0, pd.read_csv('rows.csv'))\ndisplay(ipywidgets.IntSlider())",
        FIRST,
        "%flow resume first\nrun = first.last\nrows.join(run.outputs())\nkept = 1",
        "assert run.status == 'ok'\nfor result in first.run().value:\n    print(result)",
        ("raise ValueError", "raises-exception"),
        ("raise ValueError", "skip-execution"),
        "%%flow broken\nnowhere",
        "%%flow second --limit 1\nstr",
        "%%time\n%%flow second --input rows\neach:\n    map(lambda row: row['n'] * factor + kept)",
        "raise ValueError('after the flow')",
        name="sub/job.ipynb",
    )
    (folder.path / "sub" / "rows.csv").write_text("n\n1\n2\n")
    ended = folder.run("run", "sub/job.ipynb", "second")
    assert (ended.status, ended.results) == (0, [11, 21])
    assert "not run: first, broken" in ended.err
    for unwanted in ("RAN FIRST", "IntSlider", "Error"):
        assert unwanted not in ended.err


def test_the_command_line_wins_over_the_cell(folder):
    folder.notebook("%%flow job --input [1, 2, 3] --limit 2\neach:\n    str")
    trial = folder.run("run", "job.ipynb")
    assert trial.results == ["1", "2"]
    assert "--limit 2" in trial.err
    assert folder.run("run", "job.ipynb", "--input", "[4, 5]", "--limit", "1").results == ["4"]


@pytest.mark.parametrize(
    ("cell", "text", "status"),
    [
        ("rows = first.last.value", "each(rows):\n    str", 2),
        ("run = first.run()\nrows.extend(run.value)", "each(rows):\n    str", 2),
        ("rows[0] = first.last.value\ndef work(_):\n    return rows", "work", 1),
    ],
)
def test_a_flow_never_runs_on_what_another_has_not_made(folder, cell, text, status):
    folder.notebook("rows = ['stale']", FIRST, cell, f"%%flow second\n{text}")
    ended = folder.run("run", "job.ipynb", "second")
    assert (ended.status, ended.out) == (status, "")
    assert "rows is missing because cell 3 makes it from a run of first" in ended.err


def test_a_source_that_reads_another_flows_last_run_says_why_there_is_none(folder):
    folder.notebook(FIRST, "%%flow second\neach(first.last.outputs()):\n    str")
    ended = folder.run("run", "job.ipynb", "second")
    assert ended.status == 1
    assert "not run: first" in ended.err


def test_an_input_that_needs_another_flow_says_so(folder):
    folder.notebook(FIRST, "%%flow second --input first.run().value\nstr")
    ended = folder.run("run", "job.ipynb", "second")
    assert (ended.status, "RAN FIRST" in ended.err) == (2, False)
    assert "--input needs a run of first" in ended.err


def test_a_cell_does_not_see_the_commands_arguments_and_a_failure_has_its_line(folder):
    parses = "import argparse\nargparse.ArgumentParser().parse_args()"
    folder.notebook(parses, "%%flow job\nmap(lambda _: 1 / 0)")
    assert "map failed, in line 2 (" in folder.run("run", "job.ipynb").err


def test_a_flow_made_by_code_is_found(folder):
    code = "import flownb\njob = flownb.Flow.parse('str')\njob.run()"
    folder.notebook(FIRST, code, "1 / 0")
    assert folder.run("run", "job.ipynb", "job", "--input", "1").results == ["1"]


def test_a_failing_cell_is_named(folder):
    folder.notebook("x = 1", "def f():\n    return 1 / 0\nf()", FIRST)
    ended = folder.run("run", "job.ipynb")
    assert ended.status == 1
    assert "return 1 / 0" in ended.err
    assert "interactiveshell" not in ended.err
    assert "job.ipynb, cell 2 raised ZeroDivisionError" in ended.err


def test_several_flows_need_a_name_before_any_cell_runs(folder):
    folder.notebook("1 / 0", FIRST, "%%flow second\nstr")
    ended = folder.run("run", "job.ipynb")
    assert ended.status == 2
    assert "several flows: first, second" in ended.err


def test_a_file_that_is_no_notebook_is_refused(folder):
    (folder.path / "job.ipynb").write_text("<<<<<<< HEAD")
    ended = folder.run("run", "job.ipynb")
    assert ended.status == 2
    assert "cannot be read as a notebook" in ended.err


def test_a_notebooks_classes_come_back_in_a_resume(folder):
    model = "from pydantic import BaseModel\nclass Box(BaseModel):\n    n: int\nimport os"
    check = "map(lambda box: (isinstance(box, Box), os.stat('go').st_size))"
    folder.notebook(model, f"%%flow job --durable\nmap(lambda _: Box(n=1))\n{check}")
    ended = folder.run("run", "job.ipynb")
    (folder.path / "go").touch()
    assert folder.run(program=ended.next_command).results == [[True, 0]]


def test_check_finds_every_mistake_and_runs_nothing(folder):
    wrong = "%%flow second\nstr\nstrr"
    folder.notebook(FIRST, wrong, (wrong, "raises-exception"), "%%flow third --limt 2\nstr")
    ended = folder.run("check", "job.ipynb")
    assert (ended.status, ended.out) == (2, "")
    assert "first: ok" in ended.err
    assert "cell 2: line 3: strr is not defined" in ended.err
    assert "cell 3" not in ended.err
    assert "cell 4: line 1" in ended.err
    assert "RAN FIRST" not in ended.err
