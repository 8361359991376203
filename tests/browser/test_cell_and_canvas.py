"""The cell above a canvas, as it stands, is that canvas's only source."""

import random
import re

import pytest
from playwright.sync_api import expect

from tests.browser.canvas import Canvas
from tests.browser.lab import eventually

pytestmark = pytest.mark.timeout(400)

SET_UP = """%load_ext flownb
import pandas as pd
df = pd.DataFrame({"Sex": ["f", "m"], "Age": [30, 40]})
broken = {2}

def double(n):
    if n in broken:
        raise ValueError(n)
    return 2 * n

def more(n):
    return n + 1

def forgets(row):
    row["Age"] += 1"""


def test_a_flow_is_built_by_keys_and_taken_apart_again(open_notebook, tmp_path):
    notebook = open_notebook(SET_UP, "%flow edit built", "pass")
    page, canvas = notebook.page, Canvas(notebook, 1)
    notebook.run(0, 1)
    # At once, with letters that cut a cell, turn it to Markdown and delete it.
    canvas.press("add")
    page.keyboard.type("xmdd")
    expect(canvas.search).to_have_value("xmdd")
    expect(canvas.search).to_be_focused()
    canvas.search.fill("")
    page.keyboard.type("int\n")
    notebook.expect_source(1, "%%flow built\nint")
    expect(canvas.field("name")).to_have_value("int")
    canvas.press("add")
    page.keyboard.type("str\n")
    notebook.expect_source(1, "%%flow built\nint\nstr")

    expect(canvas.field("name")).to_have_value("str")
    canvas.field("name").fill("text")
    canvas.field("retry").click()
    page.keyboard.type("1")
    expect(canvas.panel.locator(".flow-title")).to_have_text("text")
    page.keyboard.type("2\n")
    notebook.expect_source(1, "%%flow built\nint\ntext = str with retry=12")

    canvas.field("timeout").fill("'soon'")
    canvas.press("run")
    expect(canvas.problem).to_contain_text("Not run: mend or clear timeout first.")
    page.screenshot(path=tmp_path / "refused.png")
    assert notebook.evaluate("built.last is None")

    for text in ("int\ntext = str", "int\nstr", "int", ""):
        canvas.press("undo")
        notebook.expect_source(1, f"%%flow built\n{text}".strip())
    notebook.run(1)
    expect(canvas.button("add")).to_be_visible()
    expect(canvas.cell).not_to_contain_text("Error")
    assert [notebook.source(2), notebook.source(3)] == ["pass", None]


LOOP = "%%flow job\neach(range(4)):\n    double\n    more\ncollect"


def test_edits_and_presses_start_from_the_cell(open_notebook, tmp_path):
    notebook = open_notebook(SET_UP, LOOP, "%flow show job")
    page, canvas = notebook.page, Canvas(notebook, 1)
    notebook.run(0, 1)
    notebook.evaluate("broken.clear()")
    notebook.type(1, LOOP.replace("range(4)", "range(5)"))
    expect(canvas.notice).to_contain_text("The cell has changed")
    canvas.press("resume")
    expect(canvas.status).to_contain_text("Done · 5 items")
    notebook.wait_until_idle()

    canvas.open("wire", "double.out -> more.in")
    canvas.press("delete")
    eventually(lambda: "double\n    more" not in notebook.source(1))
    expect(canvas.status).to_have_text("")
    canvas.press("undo")
    notebook.expect_source(1, LOOP.replace("range(4)", "range(5)"))
    canvas.open("step", "double")
    canvas.press("delete")
    canvas.press("add")
    canvas.add("double", "as a new chain")
    canvas.drag(canvas.place("out_port", "more", "out"), canvas.place("in_port", "double", "in"))
    notebook.expect_source(1, "%%flow job\neach(range(5)):\n    more\n    double\ncollect")
    notebook.evaluate("broken.add(5)")
    canvas.press("run")
    expect(canvas.button("resume")).to_be_visible()
    assert notebook.evaluate("job.last.outputs().value.tolist()") == [2, 4, 6, 8]
    canvas.open("step", "more")
    canvas.press("delete")
    expect(canvas.button("resume")).to_be_hidden()

    notebook.type(1, "%%flow job --no-run\nroute(big=lambda n: n > 9):\n    .big:\n        str")
    notebook.run(1, 2)
    notebook.on_cell(1, "delete-cell")
    canvas = Canvas(notebook, 1)
    canvas.open("step", "route")
    canvas.tab("Edit")
    canvas.press("add-branch")
    canvas.field("branch 2").fill("small")
    canvas.field("test 2").fill("lambda n: n < 2")
    canvas.field("branch 1").fill("large")
    canvas.field("branch 1").press("Enter")
    routes = "route(large=lambda n: n > 9, small=lambda n: n < 2):\n    .large:\n        str"
    notebook.expect_source(2, f"%%flow job --no-run\n{routes}")
    page.screenshot(path=tmp_path / "branches.png")


SLIPS = [  # the cell, what is underlined, and a piece of the mended line
    ("%flow a\neach(df):\n    str", "%flow", "%%flow a"),
    ("%%flow a\neach(df, on_error=continue):\n    str", "continue", 'on_error="continue"'),
    ("%%flow a\neach(df.iterrows()):\n    str", "df.iterrows", "each(df):"),
    ('%%flow a\neach("df"):\n    str', '"df"', "each(df):"),
    ('%%flow a\neach(df):\n    map("Sex")', '"Sex"', 'map("{{$.Sex}}")'),
    ("%%flow a -durable\nstr", "-durable", "--durable"),
    ("%%flow a\nmap(\u201c{{$}}\u201d)", "\u201c", 'map("{{$}}")'),
]


def test_slips_are_underlined_as_they_are_typed_and_explained_when_run(open_notebook, tmp_path):
    notebook = open_notebook(SET_UP, "")
    page, cell = notebook.page, notebook.cell(1)
    notebook.run(0)
    cell.locator(".cm-content").click()
    page.keyboard.type("%%flow a\neach(broken.pop() * [1]):\nfork:\n.left:\ndoubel")
    notebook.expect_source(
        1, "%%flow a\neach(broken.pop() * [1]):\n    fork:\n        .left:\n            doubel"
    )
    underlined, output = cell.locator(".cm-lintRange"), cell.locator(".jp-OutputArea")
    expect(underlined).to_have_text("doubel")
    assert notebook.evaluate("list(broken)") == [2]

    for text, slip, mended in SLIPS:
        page.mouse.move(0, 0)
        notebook.type(1, text)
        expect(underlined.first).to_contain_text(slip)
        underlined.first.hover()
        expect(page.locator(".cm-diagnostic").first).to_contain_text(mended)
        page.screenshot(path=tmp_path / "slip.png")
        notebook.run(1)
        expect(output).to_contain_text(mended)

    notebook.type(1, "%%flow a\neach(df):\n    forgets\n    dict")
    notebook.run(1)
    expect(output).to_contain_text(re.compile("forgets gave None.*return", re.DOTALL))
    notebook.type(1, '%%flow a\neach(df):\n    map("{{$.Age}}")\n    round(ndigit=1)')
    notebook.run(1)
    expect(output).to_contain_text("round(ndigits=1)")
    expect(output).not_to_contain_text("resume")


AGREES = """(lambda job, parsed: [
    job.to_text().strip(), list(board.scene.layout.graph.steps), list(parsed.graph.steps),
    parsed.run(3).value,
])(view.job.flow, __import__('flownb').Flow.parse({text!r}, globals()))"""


def test_after_random_edits_the_cell_the_picture_and_the_run_are_one_flow(open_notebook):
    header = "%%flow job --no-run --input 3\n"
    notebook = open_notebook(SET_UP.replace("{2}", "()"), header + "more\ndouble", "pass", "pass")
    notebook.run(0, 1)
    draw, at = random.Random(7), 1

    def changed_by(act):
        before = notebook.source(at)
        act()
        eventually(lambda: notebook.source(at) != before)

    def add():
        canvas.press("add")
        changed_by(lambda: notebook.page.keyboard.type(draw.choice(["more\n", "double\n"])))

    def delete():
        if len(steps := canvas.read("list(board.scene.layout.graph.steps)")) > 1:
            canvas.open("step", draw.choice(steps))
            changed_by(lambda: canvas.press("delete"))

    def step_through(action):
        if canvas.read(f"view.job.flow.can_{action}"):
            changed_by(lambda: canvas.press(action))

    def type_a_step():
        notebook.type(at, notebook.source(at) + "\nmore")

    def move():
        nonlocal at
        way = draw.choice([step for step in (-1, 1) if 1 <= at + step <= 3])
        notebook.on_cell(at, "move-cell-down" if way > 0 else "move-cell-up")
        at += way

    def duplicate():
        nonlocal at
        original = notebook.source(at)
        notebook.on_cell(at, "duplicate-below")
        at += 1
        Canvas(notebook, at).wait_until_its_own()
        notebook.on_cell(at - 1, "delete-cell")
        at -= 1
        assert notebook.source(at) == original

    acts = [add, delete, type_a_step, move, duplicate]
    acts += [lambda: step_through("undo"), lambda: step_through("redo")]
    for act in [*draw.sample(acts, len(acts)), *draw.choices(acts, k=14)]:
        canvas = Canvas(notebook, at)
        act()
        canvas = Canvas(notebook, at)
        runs = canvas.read("view.job.flow.last and view.job.flow.last.id")
        canvas.press("run")
        eventually(lambda: canvas.read("view.job.flow.last and view.job.flow.last.id") != runs)  # noqa: B023
        text = notebook.source(at).removeprefix(header)
        own, drawn, steps, value = canvas.read(AGREES.format(text=text))
        assert (own, drawn, notebook.evaluate("job.last.value")) == (text, steps, value)
        expect(canvas.root.locator(".flow-offer")).to_be_hidden()
