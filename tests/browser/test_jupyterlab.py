"""flownb in real JupyterLab, driven in Chromium."""

import re
from base64 import b64decode

import nbformat
import pytest
from nbconvert import HTMLExporter, LatexExporter
from playwright.sync_api import expect

from flownb.canvas.layout import layout
from flownb.canvas.scene import build_scene
from flownb.canvas.theme import LIGHT
from flownb.notebook.still import Still
from tests.browser.canvas import SPY, Canvas
from tests.browser.gates import GATED, gates_of
from tests.browser.lab import Notebook, eventually
from tests.canvas.drawn import SMALL, graph_of
from tests.notebook.test_running_again import ANY_WORK_IS_COSTLY

pytestmark = pytest.mark.timeout(400)  # each wait has its own, shorter limit


def expect_only_the_still(canvas):
    expect(canvas.still).to_be_visible()
    expect(canvas.board).to_be_hidden()
    assert canvas.still.evaluate("image => image.naturalWidth") > 300
    assert not re.search("widget|model not found", canvas.cell.inner_text(), re.IGNORECASE)


def test_badges_count_while_the_cell_runs_and_the_end_is_saved(open_notebook, browser, tmp_path):
    notebook = open_notebook(
        GATED,
        '%%flow job\neach(numbers, on_error="continue"):\n    check\ncollect',
        "%%flow many\neach(range(10_000)):\n    abs\ncollect",
    )
    page, canvas = notebook.page, Canvas(notebook, 1)
    page.evaluate(SPY)
    notebook.run(0)
    let_through = gates_of(notebook)
    notebook.start(1)
    let_through(0)
    page.wait_for_function("drawn.includes('1/5')")
    let_through(1, 2)
    page.wait_for_function("drawn.includes('3/5')")
    expect(canvas.status).to_contain_text(re.compile(r"Running · 3 of 5 · 1 failed · .* left"))
    expect(canvas.cell.locator(".jp-InputPrompt")).to_have_text("[*]:")
    expect(canvas.still).to_be_hidden()

    canvas.press("stop")
    notebook.finish()
    expect(canvas.cell).to_contain_text("%flow resume job")
    let_through(3, 4)
    canvas.press("resume")
    expect(canvas.status).to_contain_text("Done, with failures")
    expect(canvas.cell).to_contain_text("<script>no 1</script>")
    expect(canvas.cell).not_to_contain_text("KeyboardInterrupt")

    notebook.run(2)
    page.wait_for_function("drawn.includes('10,000/10,000')")
    expect(notebook.cell(2)).to_contain_text("10,000 rows")
    expect(page.locator(".jp-Notebook")).not_to_contain_text("rate exceeded")

    saved = notebook.save()
    pngs = [cell.outputs[1].data["image/png"].strip() for cell in saved.cells[1:3]]
    with browser.new_context(offline=True) as offline:
        for sanitize in (True, False):
            html, _ = HTMLExporter(sanitize_html=sanitize).from_notebook_node(saved)
            (exported := offline.new_page()).set_content(html)
            exported.screenshot(path=tmp_path / f"sanitize-{sanitize}.png")
            pictures = exported.locator("img:visible")
            assert pictures.evaluate_all("all => all.map(each => each.src.split(',')[1])") == pngs
            assert not re.search("base64|display: ?none|<the flow", exported.inner_text("body"))
    latex, resources = LatexExporter().from_notebook_node(saved)
    assert [b64decode(png) for png in pngs] == list(resources["outputs"].values())
    assert [latex.count(name) for name in resources["outputs"]] == [1, 1]

    untrusted = notebook.path.with_name("untrusted.ipynb")
    saved.cells[0].source += "\n# Edited elsewhere, so its signature is gone."
    for cell in saved.cells:
        cell.metadata.pop("trusted", None)
    nbformat.write(saved, untrusted)
    notebook.command("docmanager:open", path=untrusted.name)
    shown = page.locator(".jp-Notebook:visible")
    expect(shown).to_contain_text("Edited elsewhere")
    expect(shown.locator(".jp-OutputArea :is(img, canvas):visible")).to_have_count(2)
    expect(shown).not_to_contain_text("widget")


@pytest.mark.parametrize("output", ["output_container", "unheard-of"])
def test_another_front_end_shows_the_canvas_or_else_the_still(browser, output):
    own, other = Still("job", "first cell"), Still("job", "second cell")
    scene = build_scene(layout(graph_of(SMALL)))
    pngs = [still.output(scene, LIGHT)["obj"]["image/png"] for still in (own, other)]
    outputs = [
        f'<div id="canvas" class="{own.canvas_class}"><style>{own.canvas_style}</style>live</div>',
        *(f'<img id="still-{n}" src="data:image/png;base64,{png}">' for n, png in enumerate(pngs)),
    ]
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content("".join(f'<div class="{output}"><div>{o}</div></div>' for o in outputs))
        visible, ids = page.locator("[id]:visible"), "all => all.map(each => each.id)"
        assert visible.evaluate_all(ids) == ["canvas", "still-1"]
        page.locator("#canvas").evaluate("c => c.classList.add('jupyter-widgets-disconnected')")
        assert visible.evaluate_all(ids) == ["still-0", "still-1"]


def test_a_flow_is_built_run_stopped_and_resumed_by_mouse(open_notebook):
    notebook = open_notebook(GATED, "%flow edit built")
    page, canvas = notebook.page, Canvas(notebook, 1)
    notebook.run(0, 1)
    let_through = gates_of(notebook)

    canvas.press("add")
    canvas.add("each(numbers)")
    canvas.field("on_error").select_option(label='"continue"')
    canvas.press("add")
    canvas.add("check", "inside each")
    text = '%%flow built\neach(numbers, on_error="continue"):\n    check\ncollect'
    notebook.expect_source(1, text)

    let_through(0, 1, 2)
    canvas.press("run")
    expect(canvas.status).to_contain_text("3 of 5")
    canvas.press("stop")
    expect(canvas.status).to_contain_text("Stopped")

    canvas.open("loop", "each")
    canvas.panel.get_by_role("button", name="failed 1").click()
    expect(canvas.panel.locator(".flow-trace")).to_contain_text("<script>no 1</script>")
    expect(canvas.panel.locator(".flow-trace")).to_contain_text("in check")
    canvas.press("close")

    notebook.evaluate("broken.clear()")
    let_through(3, 4)
    canvas.press("resume")
    expect(canvas.status).to_contain_text("Done · 5 items")
    expect(canvas.cell).to_contain_text("5 rows")
    assert notebook.evaluate("[calls, built.last.value]") == [
        [0, 1, 2, 3, 4, 1],
        [0, 10, 20, 30, 40],
    ]
    assert notebook.save().cells[1].source == text

    notebook.reload()
    expect(canvas.board).to_be_visible()
    expect(canvas.still).to_be_hidden()
    colours = """c => new Set(new Uint32Array(
        c.getContext('2d').getImageData(0, 0, c.width, c.height).data.buffer)).size"""
    eventually(lambda: canvas.board.locator("canvas").evaluate(colours) > 20)
    notebook.evaluate("numbers.pop()")
    canvas.root.hover()

    def saved_picture():
        return notebook.save().cells[1].outputs[1].data["image/png"]

    before = saved_picture()
    canvas.press("undo")
    assert eventually(lambda: saved_picture() != before)
    canvas.press("redo")
    notebook.expect_source(1, text)
    assert eventually(lambda: saved_picture() == before)
    canvas.press("run")
    expect(canvas.cell).to_contain_text("4 rows")

    notebook.restart_kernel()
    expect_only_the_still(canvas)
    notebook.reload()
    expect_only_the_still(canvas)
    assert page.locator(".jp-Cell script:not([type])").count() == 0


def test_edits_reach_the_cell_and_keep_what_was_typed(open_notebook):
    first = "%%flow job --no-run\n# Why.\nstr  # keep me\n---\nlen"
    notebook = open_notebook("%load_ext flownb", first, "%flow show job", "pass\n" * 90)
    page, canvas = notebook.page, Canvas(notebook, 1)
    notebook.run(0, 1)

    canvas.drag(canvas.place("out_port", "str", "out"), canvas.place("in_port", "len", "in"))
    eventually(lambda: notebook.source(1) != first)
    wired = notebook.source(1)
    assert wired.startswith("%%flow job --no-run\n# Why.\nstr  # keep me\n")
    assert notebook.evaluate("job.run('four').value") == 4

    canvas.open("step", "len")
    page.keyboard.press("Delete")
    eventually(lambda: "len" not in notebook.source(1))
    page.keyboard.press("Control+z")
    notebook.expect_source(1, wired)

    canvas.open("step", "len")
    canvas.tab("Edit")
    canvas.field("retry").fill("'often'")
    canvas.field("retry").press("Enter")
    expect(canvas.problem).to_contain_text("Not changed: retry")
    canvas.field("name").fill("size")
    canvas.field("name").press("Enter")
    eventually(lambda: "size = len" in notebook.source(1))

    canvas.press("send")
    canvas.panel.locator("textarea").fill("[1, 2, 3, 4, 5, 6, 7]")
    canvas.press("confirm")
    expect(canvas.cell.locator(".jp-RenderedHTML table td")).to_have_text("7")

    typed = notebook.source(1) + "\n# typed since"
    notebook.type(1, typed)
    canvas.press("undo")
    notebook.expect_source(1, typed.removesuffix("\n# typed since"))
    canvas.press("redo")
    notebook.expect_source(1, typed)

    start = canvas.read("[board.view.x, board.view.zoom]")
    box = canvas.board.bounding_box()
    corner = box["x"] + 12, box["y"] + 12
    canvas.drag(corner, (corner[0] + 50, corner[1] + 20))
    assert round(canvas.read("board.view.x") - start[0]) == 50
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    eventually(lambda: canvas.read("board.view.zoom") > 1)
    canvas.press("fit")
    eventually(lambda: canvas.read("[board.view.x, board.view.zoom]") == start)
    canvas.board.hover()
    page.mouse.wheel(0, 100)
    eventually(lambda: canvas.board.bounding_box()["y"] < box["y"])
    assert canvas.read("board.view.zoom") == 1


def test_a_flow_with_no_cell_gets_one(open_notebook):
    notebook = open_notebook("%load_ext flownb\n%flow edit fresh", "pass")
    canvas = Canvas(notebook, 0)
    notebook.run(0)
    canvas.root.hover()
    canvas.press("add")
    canvas.panel.locator(".flow-search input").fill("print with retry=2")
    expect(canvas.panel.locator(".flow-entries option")).to_have_count(1)
    canvas.panel.locator(".flow-search input").press("Enter")
    notebook.expect_source(1, "%%flow fresh\nprint with retry=2")
    canvas.field("retry").fill("3")
    canvas.field("retry").press("Enter")
    notebook.expect_source(1, "%%flow fresh\nprint with retry=3")
    assert notebook.source(2) == "pass"


def test_the_launcher_highlighting_commands_and_theme(browser, lab):
    with lab.page(browser) as page:
        page.locator(".jp-LauncherCard", has_text="Flow").click()
        notebook = Notebook(page, None)
        notebook.wait_until_idle()
        colour = "node => getComputedStyle(node).color"
        line = notebook.cell(1).locator(".cm-line", has_text="square").last
        assert line.locator("span").evaluate(colour) != line.evaluate(colour)

        notebook.run(0, 1)
        canvas = Canvas(notebook, 1)
        expect(canvas.status).to_contain_text("Done · 100 items")
        notebook.command("flownb:add")
        expect(canvas.panel).to_contain_text("Add a step")
        notebook.command("flownb:insert-cell")
        assert notebook.source(2) == "%%flow flow_1\n"

        red = "canvas => canvas.getContext('2d').getImageData(2, 2, 1, 1).data[0]"
        for theme, is_right in (("Dark", range(50)), ("Light", range(200, 256))):
            notebook.command("apputils:change-theme", theme=f"JupyterLab {theme}")
            picture = canvas.board.locator("canvas")
            eventually(lambda picture=picture, is_right=is_right: picture.evaluate(red) in is_right)


def test_without_the_extension_it_draws_runs_and_offers_the_text(open_notebook):
    text = "%%flow job\neach(numbers):\n    check\ncollect"
    notebook = open_notebook(GATED, text, "pass\n" * 90, extension=False)
    canvas = Canvas(notebook, 1)
    notebook.run(0)
    gates_of(notebook)(0, 1, 2, 3, 4)
    notebook.run(1)
    expect(canvas.cell).to_contain_text("FlowError")
    notebook.evaluate("broken.clear()")
    canvas.press("resume")
    expect(canvas.cell).to_contain_text("5 rows")
    expect(canvas.cell).not_to_contain_text("FlowError")

    canvas.open("step", "check")
    canvas.tab("Edit")
    canvas.field("retry").fill("3")
    canvas.field("retry").press("Enter")
    expect(canvas.root.locator(".flow-offer pre")).to_contain_text("check with retry=3")
    assert notebook.source(1) == text

    top = canvas.board.bounding_box()["y"]
    canvas.board.hover()
    notebook.page.mouse.wheel(0, 100)
    eventually(lambda: canvas.board.bounding_box()["y"] < top)


def test_stop_works_where_clicks_arrive_on_a_subshell(open_notebook):
    """JupyterLab 4.6 sends them there by default."""
    cell = "%%flow job --no-run\neach(numbers):\n    check\ncollect"
    notebook = open_notebook(GATED, cell, "print('beside')\n%flow show job")
    kernel = f"{notebook.PANEL}.sessionContext.session.kernel"
    notebook.page.evaluate(f"{kernel}.commsOverSubshells = 'perCommTarget'")
    notebook.run(0, 1, 2)
    gates_of(notebook)(0)
    for index in (1, 2):
        canvas = Canvas(notebook, index)
        canvas.press("run")
        expect(canvas.status).to_contain_text("Running · 1 of 5")
        canvas.press("stop")
        expect(canvas.status).to_contain_text("Stopped")
        expect(canvas.cell).to_contain_text("%flow resume job")
    expect(canvas.cell).to_contain_text("beside")


COSTLY = GATED.replace("%load_ext flownb", f"%load_ext flownb\n{ANY_WORK_IS_COSTLY}")


def test_the_cell_and_the_canvas_ask_before_a_fresh_start(open_notebook, tmp_path):
    notebook = open_notebook(COSTLY, "%%flow job\neach(numbers):\n    check\ncollect")
    canvas = Canvas(notebook, 1)
    notebook.run(0)
    gates_of(notebook)(0, 1, 2, 3, 4)
    notebook.evaluate("broken.update([2, 3])")
    notebook.run(1)

    notebook.start(1)
    expect(canvas.cell.locator(".jp-Stdin")).to_contain_text("The last run of job has 1 of 5 items")
    canvas.cell.screenshot(path=tmp_path / "in the cell.png")
    canvas.cell.locator(".jp-Stdin-input").press("Enter")
    notebook.finish()
    assert notebook.evaluate("calls") == [0, 1, 2]

    notebook.evaluate("broken.clear()")
    canvas.press("run")
    expect(canvas.root.locator(".flow-question")).to_contain_text("keep those results?")
    canvas.cell.screenshot(path=tmp_path / "on the canvas.png")
    canvas.press("yes")
    expect(canvas.status).to_contain_text("Done · 5 items")
    assert notebook.evaluate("calls.count(0)") == 1


def test_after_a_double_click_on_stop_and_a_restart_the_run_waits_for_resume(
    open_notebook, tmp_path
):
    cell = "%%flow waits --durable\neach(numbers):\n    check\ncollect"
    notebook = open_notebook(GATED.replace("{1}", "set()"), cell)
    canvas = Canvas(notebook, 1)
    notebook.run(0)
    gates_of(notebook)(0, 1, 2)
    notebook.start(1)
    expect(canvas.status).to_contain_text("3 of 5")
    stop = canvas.button("stop").bounding_box()
    canvas.cell.screenshot(path=tmp_path / "running.png")
    canvas.press("stop")
    expect(canvas.button("resume")).to_be_visible()
    notebook.page.mouse.click(stop["x"] + stop["width"] / 2, stop["y"] + stop["height"] / 2)
    notebook.wait_until_idle()
    assert notebook.evaluate("[calls, waits.last.status]") == [[0, 1, 2], "cancelled"]

    notebook.restart_kernel()
    notebook.type(1, cell.replace("--durable", "--durable --no-run"))
    notebook.run(0, 1)
    expect(canvas.cell).to_contain_text("A stored run waits, with 3 of 5 items done")
    canvas.cell.screenshot(path=tmp_path / "waiting.png")
    gates_of(notebook)(3, 4)
    canvas.press("resume")
    expect(canvas.status).to_contain_text("Done · 5 items")
    assert notebook.evaluate("[calls, waits.last.value]") == [[3, 4], [0, 10, 20, 30, 40]]


REFUSING = """%load_ext flownb
import flownb
waits = {3: 600}

def ask(n):
    if n in waits:
        raise flownb.Busy(after=waits.pop(n))
    flownb.count(tokens=1200)
    return n"""


def test_the_canvas_shows_a_step_held_back_and_what_it_has_cost(open_notebook, tmp_path):
    notebook = open_notebook(REFUSING, "%%flow job\neach(range(5)):\n    ask with retry=3\ncollect")
    canvas = Canvas(notebook, 1)
    notebook.run(0)
    notebook.start(1)
    expect(canvas.status).to_contain_text("slowed by the service: 1 at a time, waiting 10 min")
    expect(canvas.status).to_contain_text("3,600 tokens of about 6,000")
    is_whole = "at => at.scrollWidth <= at.clientWidth && at.scrollHeight <= at.clientHeight + 1"
    assert canvas.root.locator(".flow-status .widget-html-content").evaluate(is_whole)
    canvas.cell.screenshot(path=tmp_path / "slowed.png")

    canvas.press("stop")
    expect(canvas.button("resume")).to_be_visible()
    notebook.wait_until_idle()
    canvas.press("resume")
    expect(canvas.status).to_contain_text("Done · 5 items")
    expect(canvas.status).to_contain_text("6,000 tokens")
    canvas.cell.screenshot(path=tmp_path / "done.png")
