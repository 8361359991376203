"""Slips in a flow cell's first line that keep IPython from calling the magic at all."""

from __future__ import annotations

import re

from IPython.core.error import UsageError

from flownb.text.cell import header_slip, is_flow_cell


def check_header(lines: list[str]) -> list[str]:
    """An input transformer. It gives a flow of no steps a blank line, as IPython wants a body."""
    if slip := header_slip("".join(lines)):
        raise UsageError(str(slip))
    _refuse_buried_header(lines)
    return [*lines, "\n"] if len(lines) == 1 and is_flow_cell(lines[0]) else lines


def _refuse_buried_header(lines: list[str]) -> None:
    """Under a comment or code, ``%%flow`` is no magic, and Python's own error would not say why."""
    at = next((at for at, line in enumerate(lines) if is_flow_cell(line)), 0)
    above = "".join(lines[:at]).strip()
    is_in_a_string = len(re.findall("\"\"\"|'''", above)) % 2
    if above and not above.startswith("%%") and not is_in_a_string:
        raise UsageError(
            "%%flow must be the first line of its cell. Move a comment under it, and code to the "
            "cell before."
        )


check_header.has_side_effects = True  # type: ignore[attr-defined]  # so not while typing
