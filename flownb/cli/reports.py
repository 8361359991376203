"""What ``flownb run`` says of a run, on standard error."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Callable

from flownb.cli.console import Console
from flownb.cli.files import File, Found
from flownb.engine import advice_on, describe
from flownb.errors import FlowError, amount, calls_of_steps, counted, listed
from flownb.estimates import trial_line
from flownb.run import Run
from flownb.text.cell import Cell

KINDS_OF_FAILURE_SHOWN = 5


def resuming(run: Run) -> str:
    from flownb.durable.files import find
    from flownb.durable.latest import name_of

    return f"Resuming {name_of(find(run.id))}."


def report(ended: Run, file: File, cell: Cell | None, console: Console) -> None:
    if error := ended.error():
        cause = error.__cause__ if isinstance(error, FlowError) else error
        if cause is not None and not isinstance(cause, KeyboardInterrupt):
            console.show_traceback(cause)
        lines = [*str(error).splitlines(), *getattr(error, "__notes__", ())]
        if told := "\n".join(line for line in lines if not line.endswith(ended.resume_hint)):
            console.say((cell.renumbered(told) if cell else told) + file.holding.explain(error))
    if ended.status == "partial":
        _report_failed_items(ended, file.holding.explain, console)
    for path, count in ended.written.items():
        console.say(f"Wrote {counted(count, 'record')} to {path}")
    if reused := ended.reused:
        console.say(f"Reused {calls_of_steps(reused)}")
    if totals := ended.record.totals_counted():
        console.say(
            f"Counted {listed([f'{amount(total)} {name}' for name, total in totals.items()])}"
        )
    if line := trial_line(ended.record):
        console.say(line)
    counts = repr(ended).strip("<>").removeprefix("Run of ")
    console.say(f"{counts} in {ended.record.seconds:.1f} s")


def _report_failed_items(
    ended: Run, explain: Callable[[BaseException], str], console: Console
) -> None:
    failures = [
        failure
        for record in ended.record.root.walk()
        for _, (failure, _) in sorted(record.failures.items())
        if not failure.from_inner_loop
    ]
    kinds = Counter((failure.step, type(failure.error)) for failure in failures)
    for kind, count in kinds.most_common(KINDS_OF_FAILURE_SHOWN):
        first = next(each for each in failures if (each.step, type(each.error)) == kind)
        console.say(
            f"{first.step} failed {counted(count, 'item')} with {kind[1].__name__}, "
            f"first at index {first.index}: {describe(first.error)}{explain(first.error)}"
        )
        if advice := advice_on(first, ended.graph, ended.flow.to_text()):
            console.say(advice)
    if (more := len(kinds) - KINDS_OF_FAILURE_SHOWN) > 0:
        console.say(f"Other kinds of failure: {more:,}")


def way_on(ended: Run, found: Found, arguments: Namespace, console: Console) -> str:
    words = [found.name, *(f"--set={each.text}" for each in arguments.parameters)]
    if ended.record.is_durable:
        line = console.command("run", arguments.file, *words, "--resume", "--run-id", ended.id)
        return f"What has finished is stored. To go on: {line}"
    words += [] if arguments.input is None else [f"--input={arguments.input}"]
    words += [] if arguments.limit is None else ["--limit", str(arguments.limit)]
    line = console.command("run", arguments.file, *words, "--durable")
    return f"This run was not durable, so it cannot resume. To start one that can: {line}"
