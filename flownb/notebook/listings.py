"""``%flow steps``, ``%flow runs`` and ``%flow cache``."""

# mypy: allow-untyped-calls

from __future__ import annotations

from html import escape
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from flownb.canvas.widget.palette import components
from flownb.errors import counted, suggest
from flownb.flow import Flow
from flownb.notebook.manual import COMMANDS, columns
from flownb.stores.folders import folder_of, script_of


def show_steps() -> None:
    steps = {entry.signature: entry.description for entry in components()}
    cell = '<td style="text-align:left">{}</td>'.format
    rows = "".join(
        f"<tr>{cell(f'<code>{escape(step)}</code>')}{cell(escape(description))}</tr>"
        for step, description in steps.items()
    )
    html = f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'
    text = columns({entry.code: entry.description for entry in components()})
    display({"text/html": html, "text/plain": text}, raw=True)


def stored_runs(words: list[str], names: dict[str, Any]) -> Any:
    """The table of stored runs, the one that is opened, or None after deleting."""
    from flownb import durable
    from flownb.stored import open_run
    from flownb.tables.messages import table_of

    match words:
        case []:
            return table_of(durable.stored_runs())
        case ["open", run_id]:
            return open_run(run_id, names)
        case ["delete", "--older-than", days] if days.replace(".", "", 1).isdecimal():
            deleted = durable.delete_runs(older_than_days=float(days))
        case ["delete", run_id] if not run_id.startswith("-"):
            deleted = durable.delete_runs(run_id)
        case _:
            raise UsageError(f"%flow runs: {COMMANDS['runs']}")
    print(f"Deleted {counted(deleted, 'run')}.")
    return None


def cached_results(words: list[str], names: dict[str, Any]) -> Any:
    """The table of steps with cached results, or None after clearing."""
    from flownb.cache import COLUMNS, cached_steps
    from flownb.tables.messages import table_of

    if not words:
        folders = [each.folder for each in names.values() if isinstance(each, Flow)]
        folders = list(dict.fromkeys([folder_of(script_of(names)), *folders]))
        return table_of([row for at in folders for row in cached_steps(at)]).reindex(
            columns=COLUMNS
        )
    match [word for word in words if word != "--failed"]:
        case ["clear", name, *step] if len(step) < 2 and "-" not in "".join([name, *step]):
            count = _clear(names, name, step[0] if step else None, "--failed" in words)
        case _:
            raise UsageError(f"%flow cache: {COMMANDS['cache']}")
    print(f"Forgot {counted(count, 'cached result')}.")
    return None


def _clear(names: dict[str, Any], name: str, step: str | None, failed: bool) -> int:
    """A flow that has cached results need not be defined."""
    from flownb.cache import cached_steps

    flow = names.get(name)
    if not isinstance(flow, Flow):
        flow = Flow.parse("", names, name=name)
        known = {row["flow"] for row in cached_steps(flow.folder)}
        if name not in known:
            raise UsageError(f"no flow named {name} has cached results.{suggest(name, known)}")
    try:
        return flow.clear_cache(step, failed)
    except ValueError as error:
        raise UsageError(str(error)) from None
