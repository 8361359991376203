"""Errors as the user should see them: their own frames, and none of flownb's."""

from __future__ import annotations

import re
from functools import partial

from IPython.core.interactiveshell import InteractiveShell

from flownb.engine import RemoteTraceback, without_engine_frames
from flownb.errors import DefinitionError, FlowError
from flownb.masking import mask_text, original_of
from flownb.text.cell import Cell

_PLACE = re.compile(r'File "([^"\n]+)", line (\d+)')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class PlainErrors:
    """flownb's errors and interrupts go on up, so the cell fails, but show without our frames."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, DefinitionError | FlowError | KeyboardInterrupt):
            # IPython asks an exception for this before it renders a traceback itself.
            vars(error)["_render_traceback_"] = partial(list, _lines(self._shell, error))
            if (cause := error.__cause__) and (frames := original_of(cause).__traceback__):
                error.__traceback__ = frames  # %debug starts in the last frame


def text_of(shell: InteractiveShell, error: BaseException) -> str:
    """For one that cannot go up, as its cell has ended."""
    return "\n".join(_lines(shell, error))


def place_in_cells(shell: InteractiveShell, traceback: str, flow: Cell) -> str:
    """With each cell's number in place of the name of its temporary file."""

    def place(found: re.Match[str]) -> str:
        file, line = found[1], int(found[2])
        if file.startswith("<flow "):
            return f"The flow's cell, line {line + flow.first_line - 1}"
        # IPython 7 does not know which cell a file was.
        name = hasattr(shell.compile, "format_code_name") and shell.compile.format_code_name(file)
        return f"{name[0]} {name[1]}, line {line}" if name else found[0]

    return _PLACE.sub(place, traceback)


def _masked(coloured: str) -> str:
    """Colours stand between a name and its value, so a part with a credential loses them."""
    plain = _COLOUR.sub("", coloured)
    return coloured if (shown := mask_text(plain)) is plain else shown


def _lines(shell: InteractiveShell, error: BaseException) -> list[str]:
    lines = []
    cause = error.__cause__ and original_of(error.__cause__)
    if cause and (frames := without_engine_frames(cause.__traceback__)):
        lines = shell.InteractiveTB.structured_traceback(type(cause), cause, frames, tb_offset=0)
        lines = [*map(_masked, lines), ""]
    elif cause and isinstance(cause.__cause__, RemoteTraceback):
        lines = [mask_text(str(cause.__cause__).strip()), ""]
    name = type(error).__name__
    if shell.colors.lower() != "nocolor":
        name = f"\x1b[31m{name}\x1b[39m"
    heading = f"{name}: {error}" if str(error) else name
    return [*lines, mask_text("\n".join([heading, *getattr(error, "__notes__", ())]))]
