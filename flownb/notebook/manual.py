"""What ``%%flow?`` and ``%flow?`` say."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping

from flownb.engine import OPTIONS
from flownb.steps.registry import BUILT_IN_MODULES
from flownb.text.cell import FLAGS, USAGE

COMMANDS = {
    "run": "NAME: run it from the start, with the options of its cell.",
    "resume": "NAME [--force]: run only what its last run left, and what is new.",
    "show": "NAME: draw it, with its last run's tables.",
    "edit": "NAME: open it on a canvas. A new name starts an empty flow.",
    "stop": "NAME: stop serving it, or stop its run in the background.",
    "steps": "List the built-in and registered steps.",
    "runs": "List the stored durable runs. Also: runs open ID, runs delete ID, "
    "runs delete --older-than DAYS.",
    "cache": "List the steps that have cached results. Also: cache clear NAME [STEP] [--failed].",
}


def columns(rows: Mapping[str, str]) -> str:
    """Each name with its text wrapped beside it."""
    width = max(map(len, rows)) + 4
    return "\n".join(
        textwrap.fill(
            text.replace("`", "") or "-",
            width=96,
            initial_indent=f"  {name}".ljust(width),
            subsequent_indent=" " * width,
        )
        for name, text in rows.items()
    )


CELL_MANUAL = f"""Define a flow, bind it to NAME, draw it, run it and show its tables.

  {USAGE}

{columns(FLAGS)}

Each line is a step, and gets what the one before it sent. A step is a built-in or any callable.

  each(rows, parallel=8):                 a loop; its body is indented
      where("{{{{$.size > 2}}}}")
      found = look_up with retry=3:       [NAME =] step[(arguments)] [with option=value, ...]
          .error:                         a block, for the messages on one port
              print
  collect                                 closes the loop
  a.out -> b.in                           a wire; --- starts another chain

Options, after "with":

{columns({f"{name}={option.example}": option.doc for name, option in OPTIONS.items()})}

{textwrap.fill(f"Built-in steps, which %flow steps describes: {', '.join(BUILT_IN_MODULES)}.", 96)}

Afterwards NAME.last is the run: .table(), .outputs(), .done, .items, .errors, .nodes, .value.
"""

LINE_MANUAL = f"""Act on a flow. To define one, see %%flow?

{columns({f"%flow {name}": text for name, text in COMMANDS.items()})}
"""
