"""The picture that is saved, as the output after the canvas, and how only one of the two shows.

One output with both would show a widget error once its kernel is gone. The still is a PNG and no
more: exports prefer HTML and then escape it, and need Inkscape for SVG. So the canvas brings the
style that hides the still, and knows it by a mark in its bytes.
"""

# mypy: allow-untyped-calls

from __future__ import annotations

import math
import zlib
from base64 import b64encode
from typing import Any

from IPython.display import DisplayHandle

from flownb.canvas.png import scene_to_png
from flownb.canvas.scene import Scene
from flownb.canvas.theme import Theme
from flownb.notebook.browser import ask

# The extension's style looks for this key too. With the chunk's length and type, it and the mark
# are whole groups of base64, as is the header before them.
_KEY = "flownb"
_DEAD = ".jupyter-widgets-disconnected"
_OUTPUT = ":is(.jp-OutputArea-child, .output_container)"  # in JupyterLab, and in VS Code


class Still:
    def __init__(self, name: str, cell_id: str | None) -> None:
        self._name, self._cell_id = name, cell_id
        self._mark = f"{zlib.crc32(f'{cell_id} {name}'.encode()):09}"[-9:]
        self._encoded_mark = b64encode(f"{_KEY}\0{self._mark}".encode()[1:]).decode()
        self._handle = DisplayHandle()
        self.canvas_class = f"flow-{self._mark}"

    @property
    def canvas_style(self) -> str:
        """Shows the canvas with ``canvas_class`` while its kernel lives, and else the still."""
        canvas, live = f".{self.canvas_class}", f".{self.canvas_class}:not({_DEAD})"
        hidden = (
            canvas + _DEAD,
            f"{_OUTPUT}:has({live}) + {_OUTPUT}",
            f'body:has({live}) img[src*="{self._encoded_mark}"]:not({_OUTPUT} *)',
        )
        return ",".join(hidden) + "{display:none !important}"

    def display(self, scene: Scene, theme: Theme) -> None:
        self._handle = DisplayHandle()
        self._handle.display(**self.output(scene, theme))

    def update(self, scene: Scene, theme: Theme) -> None:
        self._handle.update(**self.output(scene, theme))

    def update_by_extension(self, scene: Scene, theme: Theme) -> None:
        """This works after a page reload too, when the browser has forgotten the display's id."""
        output = self.output(scene, theme)
        place = {"cell": self._cell_id, "mark": self._encoded_mark}
        ask(
            "still",
            {**place, "data": output["obj"], "metadata": output["metadata"]},
            lambda _: None,
        )

    def output(self, scene: Scene, theme: Theme) -> dict[str, Any]:
        png = b64encode(scene_to_png(scene, theme, {_KEY: self._mark})).decode()
        return {
            "obj": {"image/png": png, "text/plain": f"<the flow {self._name}>"},
            "metadata": {"image/png": {"width": math.ceil(scene.width)}},
            "raw": True,
        }
