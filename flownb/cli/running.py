"""``flownb run``."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from typing import Any

from flownb.cli.console import Console, Exit, Refusal
from flownb.cli.opening import open_file
from flownb.cli.reports import report, resuming, way_on
from flownb.cli.results import Printer
from flownb.errors import DefinitionError, FlowError
from flownb.progress import Sampler, progress_bar
from flownb.run import Run

_EXITS = {"ok": Exit.OK, "partial": Exit.PARTIAL}


def run(arguments: Namespace, console: Console) -> int:
    given = _given_input(arguments.input)
    parameters = {each.name: each.value for each in arguments.parameters}
    file = open_file(arguments.file, console, parameters)
    found = file.flow(arguments.name)
    flow, cell = found.flow, found.cell
    limit = arguments.limit or (cell.limit if cell else None)
    durable = arguments.durable or bool(cell and cell.durable)
    try:
        if arguments.resume:
            prepared = flow.prepare_stored(arguments.run_id, force=arguments.force)
        else:
            message = given[0] if given else cell and file.message(cell)
            prepared = flow.prepare(message, limit=limit, durable=durable)
    except DefinitionError as error:
        raise file.refusal(file.path.name, error) from None
    except FlowError as error:
        raise Refusal(str(error), Exit.FAILED) from None
    if arguments.run_id:
        console.say(resuming(prepared))
    elif limit and not arguments.limit and not arguments.resume:
        console.say(f"A trial on {limit:,} items, as the flow's cell has --limit {limit}.")

    printer = Printer(prepared, console)
    try:
        _execute(prepared, printer)
        report(prepared, file, cell, console)
        printer.print_rest()
    finally:
        # Ctrl-C closes a pipeline's next command too, and a stored run must still be found.
        is_quiet = isinstance(sys.exception(), BrokenPipeError) and not prepared.record.is_durable
        if prepared.status != "ok" and not is_quiet:
            console.say(way_on(prepared, found, arguments, console))
    if isinstance(prepared.error(), KeyboardInterrupt):
        return console.signal_status
    printer.refuse_if_incomplete()
    return _EXITS.get(prepared.status, Exit.FAILED)


def _given_input(text: str | None) -> list[Any]:
    """The message, in a list, as it may be null; ``[]`` if none was given."""
    if text is None:
        return []
    try:
        return [json.loads(sys.stdin.buffer.read() if text == "-" else text)]
    except (ValueError, RecursionError) as error:
        raise Refusal(f"""--input needs JSON, such as '[1, 2]' or '"text"': {error}""") from None


def _execute(prepared: Run, printer: Printer) -> None:
    """Run it, printing results as they settle. If they cannot be printed, stop it and raise."""
    troubles: list[Exception] = []

    def print_settled() -> None:
        if not troubles:
            try:
                printer.print_settled()
            except (BrokenPipeError, Refusal) as trouble:
                troubles.append(trouble)
                prepared.execution.stop.request()

    sampler = Sampler(print_settled)
    try:
        with progress_bar(prepared.graph, lambda: prepared):
            prepared.execution.run()
    finally:
        sampler.stop()
    if troubles:
        raise troubles[0]
