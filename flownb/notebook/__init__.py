"""flownb in IPython: the magics, completion, and what shows under a cell."""

from __future__ import annotations

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from flownb.errors import say
from flownb.extras import advice_on_import
from flownb.notebook.completion import add_completion
from flownb.notebook.headers import check_header
from flownb.notebook.magics import FlowMagics


def load(shell: InteractiveShell) -> None:
    """Add ``%%flow`` and ``%flow`` to *shell*. Loading again changes nothing."""
    if shell.magics_manager and FlowMagics.__name__ not in shell.magics_manager.registry:
        shell.register_magics(FlowMagics(shell))
        shell.input_transformers_cleanup.append(check_header)
        add_completion(shell)
        shell.events.register("post_run_cell", _name_a_missing_extra)


def _name_a_missing_extra(result: ExecutionResult | None) -> None:
    if result and (advice := advice_on_import(result.error_in_exec)):
        say(advice)
