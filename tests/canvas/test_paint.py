import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image, ImageChops, ImageFilter

from flownb.canvas.layout import layout
from flownb.canvas.paint import Surface, View
from flownb.canvas.png import scene_to_png
from flownb.canvas.scene import build_scene
from flownb.canvas.shapes import loose_wire
from flownb.canvas.svg import to_svg
from flownb.canvas.theme import DARK, LIGHT
from flownb.engine import LoopState, StepState
from tests.browser.lab import chromium, eventually, jupyterlab
from tests.canvas.drawn import NESTED, SMALL, graph_of, moment


@pytest.fixture
def frames(monkeypatch):
    """Each frame that is sent to the browser, as its list of commands."""
    sent = []
    monkeypatch.setattr(
        "ipywidgets.Widget.send", lambda _, content, buffers: sent.append(json.loads(buffers[0]))
    )
    return sent


def scene_at(finished):
    snapshot = moment({"work": StepState(finished=finished)}, {"each": LoopState()})
    return build_scene(layout(graph_of(SMALL)), snapshot)


def test_a_frame_is_sent_only_when_the_picture_changes(frames):
    surface = Surface(800, 200)
    scene = scene_at(1)
    for arguments in [
        (scene_at(0), LIGHT),
        (scene, LIGHT),
        (scene, DARK),
        (scene, DARK, View(5, 5, 2)),
        (scene, DARK, View(5, 5, 2), loose_wire((0, 0), (50, 50))),
    ]:
        surface.paint(*arguments)
        surface.paint(*arguments)
    assert len(frames) == len({json.dumps(frame) for frame in frames}) == 5
    assert LIGHT.colors["text"] not in json.dumps(frames[2])


def test_a_resize_paints_again_at_twice_the_size(frames):
    surface = Surface(800, 200)
    surface.paint(scene_at(1))
    surface.resize(500, 100)
    assert (surface.widget.width, surface.widget.height) == (1000, 200)
    assert surface.widget.layout.width == "500px"
    assert len(frames) == 2


def test_a_very_tall_surface_stays_within_what_browsers_draw():
    surface = Surface(900, 40_000)
    assert surface.widget.height <= 16_384
    assert surface.widget.height == pytest.approx(40_000 * surface.pixel_ratio, abs=1)


def test_threads_send_whole_frames(frames):
    surface = Surface(800, 200)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(surface.paint, map(scene_at, range(1, 41))))
    assert len(frames) == 40
    assert len({len(frame) for frame in frames}) == 1


def test_a_view_maps_both_ways():
    view = View(10, -20, 2)
    assert view.to_surface(5, 5) == (20, -10)
    assert view.to_scene(20, -10) == (5, 5)


CELL = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from flownb.canvas.layout import layout
from flownb.canvas.paint import Surface
from flownb.canvas.scene import build_scene
from tests.canvas.drawn import NESTED, graph_of, moment

scene = build_scene(layout(graph_of(NESTED)), moment(failed=["alert"]))
surface = Surface(scene.width, scene.height)
display(surface.widget)
surface.paint(scene)
"""
SVG_AS_PNG = """async svg => {
    const image = new Image(), canvas = document.createElement('canvas');
    image.src = 'data:image/svg+xml,' + encodeURIComponent(svg);
    await image.decode();
    [canvas.width, canvas.height] = [2 * image.width, 2 * image.height];
    canvas.getContext('2d').drawImage(image, 0, 0, canvas.width, canvas.height);
    return canvas.toDataURL();
}"""


def picture(address):
    """Without the page's rounded edge, and blurred past any difference in antialiasing."""
    image = Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("L")
    return image.crop((10, 10, image.width - 10, image.height - 10)).filter(ImageFilter.BoxBlur(3))


def test_in_jupyterlab_the_canvas_and_the_png_show_what_the_svg_does_also_after_a_reload(tmp_path):
    svg = to_svg(graph_of(NESTED), moment(failed=["alert"]))
    with (
        chromium() as browser,
        jupyterlab(tmp_path) as lab,
        lab.notebook(browser, CELL) as notebook,
    ):
        expected = picture(notebook.page.evaluate(SVG_AS_PNG, svg))
        canvas = notebook.cell(0).locator("canvas")
        scene = build_scene(layout(graph_of(NESTED)), moment(failed=["alert"]))
        png = picture(f",{base64.b64encode(scene_to_png(scene)).decode()}")
        assert ImageChops.difference(png, expected).getextrema()[1] < 100

        def looks_the_same():
            shown = picture(canvas.evaluate("canvas => canvas.toDataURL()"))
            difference = ImageChops.difference(shown, expected)
            return shown.size == expected.size and difference.getextrema()[1] < 40

        notebook.run(0)
        assert eventually(looks_the_same)
        notebook.reload()
        assert eventually(looks_the_same)
