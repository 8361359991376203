"""Files that a cached function opens by a name in a string."""

from pathlib import Path

from tests.acceptance.conftest import folder  # noqa: F401
from tests.acceptance.support import parse

# ruff: noqa: F811


def ask(row):
    with Path("calls.log").open("a") as log:
        log.write("x")
    return Path("prompt.txt").read_text() + Path(row["file"]).read_text()


def test_a_result_stands_while_the_files_that_it_read_do(folder, capsys):
    for name in ("prompt.txt", "a.txt", "b.txt"):
        (folder / name).write_text(name[0])
    (folder / "calls.log").touch()
    rows = [{"file": "a.txt"}, {"file": "b.txt"}]
    flow = parse("each(rows):\n    ask with cache=True\ncollect", ask=ask, rows=rows)

    def results_and_calls():
        return flow.run().value, len((folder / "calls.log").read_text())

    assert results_and_calls() == results_and_calls() == (["pa", "pb"], 2)
    (folder / "b.txt").write_text("new")
    assert results_and_calls() == results_and_calls() == (["pa", "pnew"], 3)
    assert "since the file b.txt changed" in capsys.readouterr().err
    (folder / "prompt.txt").write_text("P!")
    assert results_and_calls() == (["P!a", "P!new"], 5)
