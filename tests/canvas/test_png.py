import io

import pytest
from PIL import Image, ImageColor

from flownb.canvas import fonts
from flownb.canvas.layout import layout
from flownb.canvas.lettering import text_width
from flownb.canvas.png import scene_to_png
from flownb.canvas.scene import build_scene
from flownb.canvas.theme import DARK, LIGHT
from tests.canvas.drawn import CYCLE, SMALL, graph_of


def png_of(text, theme=LIGHT):
    return scene_to_png(build_scene(layout(graph_of(text))), theme)


@pytest.mark.parametrize("theme", [LIGHT, DARK])
@pytest.mark.parametrize("text", ["", SMALL, CYCLE])
def test_it_is_small_twice_as_fine_as_it_is_shown_and_in_its_theme(text, theme):
    image = Image.open(io.BytesIO(png := png_of(text, theme))).convert("RGB")
    assert image.width == 2 * layout(graph_of(text)).width
    assert len(png) < 30_000
    colors = [color for _, color in sorted(image.getcolors(), reverse=True)]
    assert colors[0] == ImageColor.getrgb(theme.colors["page"])
    assert ImageColor.getrgb(theme.colors["text"]) in colors


def test_it_shows_an_argument_but_nothing_of_a_credential():
    assert png_of('work("one")') != png_of('work("two")')
    assert png_of('work(api_key="zq9zq9zq9zq9")') == png_of('work(api_key="k4Tk4Tk4Tk4T")')


def test_a_machine_with_no_fonts_gets_letters_that_fit(monkeypatch):
    monkeypatch.setattr(fonts, "_FILES", [("no-such-font.ttf", "no-such-font.ttf")])
    mask, _ = fonts.lettered("no fonts here", 24, False)
    assert 100 < mask.getbbox()[2] <= text_width("no fonts here", 24) + 2
