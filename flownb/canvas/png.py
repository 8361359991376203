"""Draws a scene as a PNG.

It is drawn straight in a palette's indexes, which is several times quicker and smaller than in RGB.
Letters and icons have soft edges. The rest is smoothed by being shown at half its size.
"""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise

from PIL import Image, ImageColor, ImageDraw
from PIL.PngImagePlugin import PngInfo

from flownb.canvas.fonts import lettered
from flownb.canvas.geometry import Point, Rect, toward
from flownb.canvas.icons import ICON_WEIGHT, ICONS
from flownb.canvas.scene import Scene
from flownb.canvas.shapes import DASHES, Box, Icon, Path, Segment, Shape, Text
from flownb.canvas.theme import LIGHT, Ink, Theme

_SHARP = 2  # bitmap pixels to a CSS pixel
_MOST_PIXELS = 24_000_000
_SHADES = 4  # of an ink over what is under it, at a soft edge
_MOST_COLORS = 256
_CURVE_PIECES = 12
_ICON_REACH, _ICON_DETAIL = 9, 4
_SHADE_OF = [round(cover * _SHADES / 255) for cover in range(256)]
_IS_INKED = bytes(255 if shade else 0 for shade in _SHADE_OF)

Color = tuple[int, ...]


def scene_to_png(scene: Scene, theme: Theme = LIGHT, notes: Mapping[str, str] = {}) -> bytes:
    """To be shown ``scene.width`` wide. *notes* are text chunks, straight after the header."""
    return _drawn(Rect(0, 0, scene.width, scene.height), scene.shapes, theme, *notes.items())


@lru_cache(maxsize=8)  # a cell that is run again begins with the same picture
def _drawn(page: Rect, shapes: tuple[Shape, ...], theme: Theme, *notes: tuple[str, str]) -> bytes:
    scale = min(_SHARP, math.sqrt(_MOST_PIXELS / (page.width * page.height)))
    sheet = _Sheet(page.width, page.height, scale, theme)
    for shape in (Box(page.grown(-0.5), 0, None, "page_edge"), *shapes):
        sheet.draw(shape)
    chunks = PngInfo()
    for key, text in notes:
        chunks.add_text(key, text)
    sheet.image.putpalette([level for color in sheet.colors for level in color])
    sheet.image.save(file := io.BytesIO(), "PNG", compress_level=3, bits=8, pnginfo=chunks)
    return file.getvalue()


class _Sheet:
    def __init__(self, width: float, height: float, scale: float, theme: Theme) -> None:
        self._scale, self._theme = scale, theme
        self.colors: list[Color] = [ImageColor.getrgb(theme.colors["page"])]
        self._mixed: dict[tuple[Ink, int, float], int] = {}
        self.image = Image.new("P", (math.ceil(width * scale), math.ceil(height * scale)))
        self._pen = ImageDraw.Draw(self.image)

    def draw(self, shape: Shape) -> None:
        scale = self._scale
        match shape:
            case Box(rect, radius, fill, stroke, weight):
                reach = weight / 2 if stroke else 0  # Pillow strokes inside the edge
                x, y, width, height = (round(each * scale) for each in rect.grown(reach))
                under = self._under(x + width / 2, y + height / 2)
                self._pen.rounded_rectangle(
                    (x, y, x + max(0, width - 1), y + max(0, height - 1)),
                    round((radius + reach) * scale),
                    self._index(fill, under) if fill else None,
                    self._index(stroke, under) if stroke else None,
                    max(1, round(weight * scale)),
                )
            case Path(segments, stroke, weight, dashed, fill):
                for line in _lines(segments):
                    if fill:
                        self._pen.polygon(_scaled(line, scale), self._index(fill))
                    for part in _dashes(line) if dashed else [line]:
                        thickness = max(1, round(weight * scale))
                        self._pen.line(_scaled(part, scale), self._index(stroke), thickness)
            case Icon(name, (x, y), ink):
                mask = _icon(name, scale)
                self._stamp(mask, x * scale - mask.width / 2, y * scale - mask.height / 2, ink)
            case Text(text, x, y, size, ink, bold, align):
                mask, baseline = lettered(text, size * scale, bold)
                before = mask.width * {"start": 0, "middle": 0.5, "end": 1}[align]
                self._stamp(mask, x * scale - before, y * scale - baseline, ink)

    def _stamp(self, mask: Image.Image, x: float, y: float, ink: Ink) -> None:
        under = self._under(x + mask.width / 2, y + mask.height / 2)
        shades = bytes(self._index(ink, under, shade / _SHADES) for shade in range(_SHADES + 1))
        cover, table = mask.tobytes(), bytes(_SHADE_OF).translate(shades.ljust(256))
        inked = Image.frombytes("P", mask.size, cover.translate(table))
        where = Image.frombytes("L", mask.size, cover.translate(_IS_INKED))
        self.image.paste(inked, (round(x), round(y)), where)

    def _under(self, x: float, y: float) -> int:
        width, height = self.image.size
        index = self.image.getpixel((int(x), int(y))) if 0 <= x < width and 0 <= y < height else 0
        assert isinstance(index, int)
        return index

    def _index(self, ink: Ink, under: int = 0, cover: float = 1) -> int:
        """Of *ink* over the colour at the index *under*; in a full palette, of the nearest."""
        key, colors = (ink, under, cover), self.colors
        if key not in self._mixed:
            *levels, alpha = (*ImageColor.getrgb(self._theme.colors[ink]), 255)[:4]
            share = cover * alpha / 255
            pairs = zip(levels, colors[under], strict=True)
            color = tuple(round(top * share + bottom * (1 - share)) for top, bottom in pairs)
            if color not in colors and len(colors) < _MOST_COLORS:
                colors.append(color)
            elif color not in colors:
                color = min(colors, key=lambda other: math.dist(other, color))
            self._mixed[key] = colors.index(color)
        return self._mixed[key]


@lru_cache(maxsize=64)
def _icon(name: str, scale: float) -> Image.Image:
    side = math.ceil(2 * _ICON_REACH * scale) * _ICON_DETAIL
    pen = ImageDraw.Draw(mask := Image.new("L", (side, side)))
    scale *= _ICON_DETAIL
    radius = ICON_WEIGHT * scale / 2
    for line in _lines(ICONS[name]):
        points = [(x + side / 2, y + side / 2) for x, y in _scaled(line, scale)]
        pen.line(points, 255, round(2 * radius))
        for x, y in points:  # round joins and ends
            pen.ellipse((x - radius, y - radius, x + radius - 1, y + radius - 1), 255)
    return mask.reduce(_ICON_DETAIL)


def _scaled(line: Iterable[Point], scale: float) -> list[Point]:
    return [(round(x * scale), round(y * scale)) for x, y in line]


def _lines(segments: Iterable[Segment]) -> list[list[Point]]:
    """Each stroke of a path, with its curves as short straight pieces."""
    lines: list[list[Point]] = []
    for verb, numbers in segments:
        points = list(zip(numbers[::2], numbers[1::2], strict=True))
        if verb == "M":
            lines.append(points)
        elif verb == "L":
            lines[-1] += points
        else:
            controls = [complex(*point) for point in (lines[-1][-1], *points)]
            lines[-1] += [_along(controls, (n + 1) / _CURVE_PIECES) for n in range(_CURVE_PIECES)]
    return lines


def _along(controls: list[complex], share: float) -> Point:
    while len(controls) > 1:
        controls = [start + (end - start) * share for start, end in pairwise(controls)]
    return controls[0].real, controls[0].imag


def _dashes(line: list[Point]) -> Iterator[list[Point]]:
    dash, period = DASHES[0] + 1, sum(DASHES)  # elsewhere, round ends lengthen a dash
    begins = 0.0
    for start, end in pairwise(line):
        length = math.dist(start, end)
        while begins < length:
            if begins + dash > 0:
                yield [
                    toward(start, end, at) for at in (max(0, begins), min(length, begins + dash))
                ]
            if begins + dash > length:
                break
            begins += period
        begins -= length
