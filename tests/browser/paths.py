"""The main paths, which every front end and browser must go."""

import re

from playwright.sync_api import expect

from tests.browser.canvas import Canvas
from tests.browser.gates import GATED, gates_of
from tests.browser.lab import eventually

JOB = '%%flow job\neach(numbers, on_error="continue"):\n    check\n    str\ncollect'
CELLS = GATED, JOB.replace("job", "job --no-run"), "pass"


def look_inside_a_run_and_reload(notebook, shots):
    page, canvas = notebook.page, Canvas(notebook, 1)
    notebook.run(0, 1)
    let_through = gates_of(notebook)
    wire, ends = (
        ("wire", "check.out -> str.in"),
        [("out_port", "check", "out"), ("step", "collect")],
    )
    canvas.learn(("step", "check"), ("loop", "each"), wire, *ends)
    notebook.type(1, JOB)
    notebook.start(1)
    let_through(0, 1, 2)
    expect(canvas.latest).to_contain_text(re.compile("Latest results.*20.*no 1", re.DOTALL))

    canvas.open("step", "check")
    expect(canvas.panel).to_contain_text("1 failed")
    canvas.tab("Failures")
    expect(canvas.panel.locator(".flow-trace")).to_contain_text("Cell In[1], line 11, in check")
    canvas.open(*wire)
    expect(canvas.panel.locator("table")).to_contain_text("20")
    canvas.open("loop", "each")
    canvas.panel.locator("td", has_text="20").click()
    expect(canvas.panel.locator("dl")).to_contain_text("Output'20'")
    canvas.drag(*(canvas.place(*end) for end in ends))
    expect(canvas.problem).to_contain_text("Stop the flow before you edit it.")
    picture = "canvas => canvas.toDataURL()"
    before = canvas.board.locator("canvas").evaluate(picture)
    canvas.press("zoom-out")
    eventually(lambda: canvas.board.locator("canvas").evaluate(picture) != before)
    expect(page).to_have_title(re.compile("^60% job · "))
    assert page.evaluate(f"{notebook.PANEL}.sessionContext.kernelDisplayStatus") == "busy"
    page.screenshot(path=shots / "running.png")

    notebook.reload(is_busy=True)
    expect(canvas.status).to_contain_text("3 of 5 · 1 failed")
    expect(canvas.button("stop")).to_be_visible()
    let_through(3)
    expect(canvas.status).to_contain_text("4 of 5")
    canvas.open("step", "check")
    page.screenshot(path=shots / "reloaded.png")
    canvas.press("stop")
    expect(canvas.cell).to_contain_text("%flow resume job")
    canvas.press("resume")
    expect(canvas.status).to_contain_text("Running")
    notebook.reload(is_busy=True)
    expect(canvas.status).to_contain_text("Running")
    let_through(4)
    expect(canvas.status).to_contain_text("Done, with failures")
    expect(canvas.cell).to_contain_text(re.compile(r"Outputs\s4 rows"))
    notebook.wait_until_idle()
    assert notebook.source(1) == JOB
    assert notebook.evaluate("calls") == [0, 1, 2, 3, 4, 1]
    page.screenshot(path=shots / "ended.png")


def edit_a_copy_and_run_what_was_typed(notebook):
    """After the path above."""
    notebook.on_cell(1, "duplicate-below")
    copy = Canvas(notebook, 2)
    copy.wait_until_its_own()
    copy.press("add")
    notebook.page.keyboard.type("len\n")
    notebook.expect_source(2, JOB.replace("collect", "    len\ncollect"))
    assert notebook.source(1) == JOB

    notebook.type(2, f"{JOB}\nmax")
    notebook.evaluate("broken.clear()")
    copy.press("run")
    expect(copy.status).to_contain_text("Done · 5 items")
    assert notebook.evaluate("job.last.value") == "40"
