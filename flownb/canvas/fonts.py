"""Letters as pixels, in whichever of the kernel's fonts is nearest to the browser's."""

from __future__ import annotations

from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

from flownb.canvas.lettering import text_width

Font = ImageFont.FreeTypeFont

# Regular and bold. Those like Arial on Linux, macOS and Windows, then some with more scripts.
_FILES = (
    ("LiberationSans-Regular.ttf", "LiberationSans-Bold.ttf"),
    ("Arial.ttf", "Arial Bold.ttf"),
    ("arial.ttf", "arialbd.ttf"),
    ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"),
    ("NotoSansCJK-Regular.ttc", "NotoSansCJK-Bold.ttc"),
    ("Arial Unicode.ttf", "Arial Unicode.ttf"),
    ("msyh.ttc", "msyhbd.ttc"),
    ("malgun.ttf", "malgunbd.ttf"),
)
_NO_LETTER = "\uffff"


@lru_cache(maxsize=1024)
def lettered(text: str, size: float, bold: bool) -> tuple[Image.Image, int]:
    """How much of each pixel *text* covers, and the row of its baseline."""
    font = _font_for(text, size, bold)
    ascent, descent = font.getmetrics()
    mask = Image.new("L", (round(font.getlength(text)) + 1, ascent + descent))
    ImageDraw.Draw(mask).text((0, ascent), text, 255, font, anchor="ls")
    room = round(text_width(text, size, bold)) + 2
    return mask.resize((room, mask.height)) if mask.width > room else mask, ascent


def _font_for(text: str, size: float, bold: bool) -> Font:
    """The first that has all its letters, or else the one that lacks fewest."""
    lacking: dict[str, int] = {}
    for files in _FILES:
        if path := _path(files[bold]):
            lacking[path] = 0 if text.isascii() else sum(_lacks(path, each) for each in text)
            if not lacking[path]:
                break
    return _font(min(lacking, key=lacking.__getitem__, default=None), size, text.isascii())


@cache
def _path(file: str) -> str | None:
    try:
        return str(ImageFont.truetype(file).path)
    except OSError:
        return None


@lru_cache(maxsize=64)
def _font(path: str | None, size: float, is_plain: bool) -> Font:
    if path is None:
        built_in = ImageFont.load_default(size)
        assert isinstance(built_in, Font)
        return built_in
    return Font(path, size, layout_engine=ImageFont.Layout.BASIC if is_plain else None)


@lru_cache(maxsize=4096)
def _lacks(path: str, letter: str) -> bool:
    font = _font(path, 12, True)
    return bytes(font.getmask(letter)) == bytes(font.getmask(_NO_LETTER))
