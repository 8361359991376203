"""Errors as the user should see them: their own frames, and none of flownb's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from IPython.core.interactiveshell import InteractiveShell

from flownb.engine import RemoteTraceback, without_engine_frames
from flownb.errors import DefinitionError, FlowError
from flownb.masking import mask_text


@contextmanager
def plain_errors(shell: InteractiveShell) -> Iterator[None]:
    """flownb's errors and interrupts go on up, so the cell fails, but show without our frames."""
    try:
        yield
    except (DefinitionError, FlowError, KeyboardInterrupt) as error:
        # IPython asks an exception for this before it renders a traceback itself.
        vars(error)["_render_traceback_"] = partial(list, _lines(shell, error))
        raise


def _lines(shell: InteractiveShell, error: BaseException) -> list[str]:
    lines = []
    if (cause := error.__cause__) and (frames := without_engine_frames(cause.__traceback__)):
        lines = shell.InteractiveTB.structured_traceback(type(cause), cause, frames, tb_offset=0)
        lines = [*map(mask_text, lines), ""]
    elif cause and isinstance(cause.__cause__, RemoteTraceback):
        lines = [mask_text(str(cause.__cause__).strip()), ""]
    name = type(error).__name__
    if shell.colors.lower() != "nocolor":
        name = f"\x1b[31m{name}\x1b[39m"
    heading = f"{name}: {error}" if str(error) else name
    return [*lines, mask_text("\n".join([heading, *getattr(error, "__notes__", ())]))]
