"""Writes a scene as SVG."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from html import escape

from flownb.canvas.geometry import Point, Rect
from flownb.canvas.icons import ICON_WEIGHT, ICONS
from flownb.canvas.layout import layout
from flownb.canvas.lettering import FONT
from flownb.canvas.scene import Scene, build_scene
from flownb.canvas.shapes import DASHES, Box, Icon, Path, Segment, Shape, Text
from flownb.canvas.theme import LIGHT, Ink, Theme
from flownb.engine import Snapshot
from flownb.graph.model import Graph


def to_svg(graph: Graph, snapshot: Snapshot | None = None, theme: Theme = LIGHT) -> str:
    """The picture of *graph*. It has its own background, so it reads on any page."""
    return scene_to_svg(build_scene(layout(graph), snapshot), theme)


def scene_to_svg(scene: Scene, theme: Theme = LIGHT) -> str:
    writer = _Writer(theme)
    page = Box(Rect(0, 0, scene.width, scene.height).grown(-0.5), 10, "page", "page_edge")
    body = "".join(map(writer.element, (page, *scene.shapes)))
    rules = "".join(f".{name}{{{style}}}" for style, name in writer.fonts.items())
    stamps = "".join(f'<{markup} id="{name}"/>' for markup, name in writer.stamps.items())
    width, height = _number(scene.width), _number(scene.height)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{FONT}" stroke-linecap="round" '
        f'stroke-linejoin="round"><style>{rules}</style><defs>{stamps}</defs>{body}</svg>'
    )


class _Writer:
    """Defines each outline and text style once, however many shapes repeat it."""

    def __init__(self, theme: Theme) -> None:
        self._colors = theme.colors
        self.fonts: dict[str, str] = {}
        self.stamps: dict[str, str] = {}

    def element(self, shape: Shape) -> str:
        match shape:
            case Box((x, y, width, height), radius, fill, stroke, weight):
                size = f'width="{_number(width)}" height="{_number(height)}" rx="{_number(radius)}"'
                return self._stamp(f"rect {size} {self._paint(fill, stroke, weight)}", x, y)
            case Path(segments, stroke, weight, dashed, fill):
                x, y = segments[0][1]
                dashes = f' stroke-dasharray="{DASHES[0]} {DASHES[1]}"' if dashed else ""
                paint = self._paint(fill, stroke, weight) + dashes
                return self._stamp(f'path d="{_data(segments, (x, y))}" {paint}', x, y)
            case Icon(name, center, ink):
                paint = self._paint(None, ink, ICON_WEIGHT)
                return self._stamp(f'path d="{_data(ICONS[name], (0, 0))}" {paint}', *center)
            case Text(text, x, y, points, ink, bold, align):
                style = f"fill:{self._colors[ink]};font-size:{points}px;text-anchor:{align}"
                name = _name(self.fonts, style + (";font-weight:700" if bold else ""))
                return f'<text class="{name}" {_place(x, y)}>{escape(text, quote=False)}</text>'

    def _paint(self, fill: Ink | None, stroke: Ink | None, weight: float) -> str:
        paint = f'fill="{self._colors[fill] if fill else "none"}"'
        if stroke:
            paint += f' stroke="{self._colors[stroke]}" stroke-width="{weight}"'
        return paint

    def _stamp(self, markup: str, x: float, y: float) -> str:
        return f'<use href="#{_name(self.stamps, markup)}" {_place(x, y)}/>'


def _name(names: dict[str, str], content: str) -> str:
    """Made from the content, since pictures that are inlined in one page share their names."""
    if content not in names:
        names[content] = f"f{zlib.crc32(content.encode()):x}"
    return names[content]


def _number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _place(x: float, y: float) -> str:
    return f'x="{_number(x)}" y="{_number(y)}"'


def _data(segments: Iterable[Segment], origin: Point) -> str:
    return "".join(
        verb + " ".join(_number(number - origin[i % 2]) for i, number in enumerate(numbers))
        for verb, numbers in segments
    )
