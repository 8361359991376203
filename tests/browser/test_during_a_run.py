"""Looking inside a run, while it runs and afterwards."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser import paths
from tests.browser.canvas import SPY, Canvas
from tests.browser.gates import GATED, gates_of
from tests.browser.lab import eventually

pytestmark = pytest.mark.timeout(400)


def test_the_main_paths_in_the_dark(open_notebook, tmp_path):
    notebook = open_notebook(*paths.CELLS)
    notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    try:
        paths.look_inside_a_run_and_reload(notebook, tmp_path)
        paths.edit_a_copy_and_run_what_was_typed(notebook)
    finally:
        notebook.command("apputils:change-theme", theme="JupyterLab Light")


def test_a_run_in_the_background(open_notebook, tmp_path):
    cell = paths.JOB.replace("job", "job --background")
    notebook = open_notebook(GATED, cell, "print('here')\ntime.sleep(600)", "%flow resume job")
    page, canvas = notebook.page, Canvas(notebook, 1)
    notebook.run(0, 1)
    let_through = gates_of(notebook)
    let_through(0)
    expect(canvas.status).to_contain_text("Running · 1 of 5")

    notebook.start(2)
    expect(notebook.cell(2).locator(".jp-OutputArea")).to_contain_text("here")
    notebook.command("notebook:interrupt-kernel")
    notebook.finish()
    notebook.run(1)
    expect(canvas.cell).to_contain_text("job is still running. Wait, or stop it")
    let_through(1, 2)
    expect(canvas.status).to_contain_text("Running · 3 of 5")
    expect(page).to_have_title(re.compile("^60% job · "))
    page.screenshot(path=tmp_path / "refused.png")

    canvas.press("stop")
    expect(canvas.status).to_contain_text("Stopped")
    expect(canvas.cell).to_contain_text(re.compile(r"Outputs\s2 rows"))
    expect(page).to_have_title(re.compile("^Stopped: job · "))
    page.keyboard.press("Shift")
    expect(page).not_to_have_title(re.compile("job"))

    let_through(3, 4)
    notebook.run(3)
    expect(notebook.cell(3)).to_contain_text(re.compile(r"Outputs\s4 rows"))
    expect(canvas.notice).to_contain_text("This output is out of date")
    page.screenshot(path=tmp_path / "out of date.png")

    page.evaluate(f"{notebook.PANEL}.sessionContext.shutdown()")
    expect(page.locator(".jp-Notebook button.flow-run:visible")).to_have_count(0)
    expect(canvas.still).to_be_visible()


def test_a_kernel_without_subshells_says_that_it_drops_clicks(open_notebook):
    notebook = open_notebook(*paths.CELLS[:1], "pass")
    canvas = Canvas(notebook, 1)
    # As ipykernel 6 would: no such feature, and no answer.
    notebook.page.evaluate(
        f"""{{const kernel = {notebook.PANEL}.sessionContext.session.kernel;
        Object.defineProperty(kernel, 'supportsSubshells', {{value: false}});
        kernel.sendControlMessage = () => ({{}})}}; null"""
    )
    notebook.restart_kernel()
    notebook.type(1, paths.CELLS[1])
    notebook.run(0, 1)
    ends = [("out_port", "check", "out"), ("step", "collect")]
    canvas.learn(*ends)
    let_through = gates_of(notebook)
    canvas.press("run")
    expect(canvas.notice).to_contain_text("Clicks are dropped while this kernel is busy")
    canvas.drag(*(canvas.place(*end) for end in ends))
    let_through(0, 1, 2, 3, 4)
    expect(canvas.status).to_contain_text("Done")
    assert notebook.evaluate("job.can_undo") is False


SPOILING = """%load_ext flownb
def make(n):
    return {"n": n, "tags": ["new"]}

def spoil(row):
    row["tags"].append("spoilt")
    return row

def a_step_with_a_rather_long_name(n):
    raise ValueError(f"item {n} is odd" if n % 2 else "too even: " + "very " * 40 + "much so")"""
SAMPLED = """%%flow sampled --limit 2
each(range(9)):
    make
    dict
    spoil
    where(bool)
    abs with map="{{$.n}}"
collect"""
BLAMED = """%%flow blamed
each([{"n": "x"}], on_error="continue"):
    dict
    abs
collect
dict -> abs with map="{{$.n * 2}}" """
NESTED = """%%flow nested
each([[1, 2], [3]]):
    inner = each(on_error="continue"):
        a_step_with_a_rather_long_name
    collect
collect"""
HANDLED = """%%flow handled
each(range(30)):
    odd = a_step_with_a_rather_long_name:
        .error:
            str
collect"""


def test_samples_and_failures_are_where_one_looks_for_them(open_notebook, tmp_path):
    notebook = open_notebook(SPOILING, SAMPLED)
    page, canvas = notebook.page, Canvas(notebook, 1)
    page.evaluate(SPY)
    notebook.run(0, 1)
    expect(canvas.status).to_contain_text("Trial")
    expect(canvas.cell).to_contain_text("Outputs of a trial")
    page.wait_for_function("drawn.some(text => /trial/i.test(text))")
    for wire, seen, unseen in (
        ("make.out -> dict.in", "['new']", "spoilt"),
        ("spoil.out -> where.in", "spoilt", "{{"),
        ("where.out -> abs.in", "{'n': 1, 'tags': ['new', 'spoilt']}\t1", "None"),
    ):
        canvas.open("wire", wire)
        expect(canvas.panel.locator("table")).to_contain_text(seen, use_inner_text=True)
        expect(canvas.panel.locator("table")).not_to_contain_text(unseen)
    page.screenshot(path=tmp_path / "samples.png")

    notebook.type(1, BLAMED)
    notebook.run(1)
    expect(canvas.cell.locator(".jp-RenderedHTML").last).to_contain_text("dict.out -> abs.in")
    canvas.open("wire", "dict.out -> abs.in")
    expect(canvas.panel).to_contain_text("Failed indict.out -> abs.in")
    page.screenshot(path=tmp_path / "blamed.png")

    notebook.type(1, NESTED)
    notebook.run(1)
    expect(canvas.status).to_contain_text("3 failed")
    page.wait_for_function("drawn.includes('a_step_with_a_rather_long_name')")

    notebook.type(1, HANDLED)
    notebook.run(1)
    tables = canvas.cell.locator(".jp-RenderedHTML").last
    expect(tables).to_contain_text(re.compile(r"Handled errors\s30 rows.*Kinds of error\s2", re.S))
    tables.locator("summary").last.click()
    expect(tables.locator("pre:visible")).to_contain_text("much so")
    canvas.open("step", "odd")
    canvas.tab("Failures")
    canvas.panel.locator("td", has_text="item 3 is odd").click()
    expect(canvas.panel.locator(".flow-trace")).to_contain_text("item 3 is odd")
    page.screenshot(path=tmp_path / "handled.png")


def test_a_tall_flow_in_a_narrow_window(open_notebook, tmp_path):
    notebook = open_notebook("%load_ext flownb", "%%flow tall --no-run\n" + "abs\n" * 30)
    page, canvas = notebook.page, Canvas(notebook, 1)
    page.set_viewport_size({"width": 760, "height": 640})
    notebook.run(0, 1)
    canvas.press("fit")
    eventually(lambda: canvas.board.bounding_box()["height"] < 480)
    canvas.button("fit").evaluate("button => button.closest('.flow-live').scrollIntoView()")
    expect(canvas.board).to_be_in_viewport(ratio=0.99)
    point = canvas.place("step", "abs")
    top = canvas.board.bounding_box()["y"]
    page.mouse.click(*point)
    expect(canvas.panel.locator(".flow-title")).to_be_in_viewport()
    page.screenshot(path=tmp_path / "narrow.png")
    assert canvas.board.bounding_box()["y"] == top
    for part in (canvas.button("fit"), canvas.button("close")):
        expect(part).to_be_in_viewport(ratio=1)


SERVED = """%%flow served --serve
http_server
map(lambda request: 10 // int(request["query"]["n"]))
---
ticker(0.05)
str"""


def test_a_served_flow_counts_by_trigger_and_goes_only_with_its_cell(open_notebook, tmp_path):
    notebook = open_notebook("%load_ext flownb", SERVED, "pass")
    canvas = Canvas(notebook, 1)
    notebook.run(0, 1)

    def status_of(number):
        url = notebook.evaluate("served.server.url")
        return httpx.get(url, params={"n": number}, trust_env=False).status_code

    assert [status_of(number) for number in (0, 1, 2)] == [500, 200, 200]
    counts = re.compile(r"http_server: 3 runs, 1 failed · ticker: \d+ runs")
    expect(canvas.status).to_contain_text(counts)
    canvas.open("step", "map")
    canvas.tab("Failures")
    expect(canvas.panel).to_contain_text("ZeroDivisionError")
    notebook.page.screenshot(path=tmp_path / "serving.png")

    notebook.type(1, SERVED + "(")
    notebook.run(1)
    expect(canvas.cell).to_contain_text("served is still serving")
    assert status_of(1) == 200
    canvas.press("stop")
    expect(canvas.status).to_contain_text("Stopped serving · http_server: 4 runs, 1 failed")
    notebook.page.screenshot(path=tmp_path / "stopped.png")

    notebook.type(1, SERVED)
    notebook.run(1)
    assert status_of(1) == 200
    notebook.on_cell(1, "delete-cell")
    eventually(lambda: notebook.evaluate("served.server is None"))
