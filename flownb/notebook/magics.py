"""``%%flow`` and ``%flow``."""

from __future__ import annotations

import functools
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from flownb.errors import suggest
from flownb.notebook.asking import ask
from flownb.notebook.listings import cached_results, show_steps, stored_runs
from flownb.notebook.manual import CELL_MANUAL, COMMANDS, LINE_MANUAL
from flownb.notebook.tracebacks import PlainErrors
from flownb.notebook.workspace import Workspace


@magics_class
class FlowMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.workspace = Workspace(shell)

    @no_var_expand
    @cell_magic("flow")  # type: ignore[arg-type]
    def flow_cell(self, line: str, text: str) -> None:
        with PlainErrors(self.shell):
            job = self.workspace.define(line, text)
            asking, action = functools.partial(ask, self.shell), job.start
            if job.cell.no_run:
                return self.workspace.view(job).show()
            if job.cell.resume:
                action = functools.partial(job.resume_or_start, asking)
            elif (question := job.question()) and asking(question, True):
                action = functools.partial(job.resume, asking)
            return self.workspace.view(job).perform(action)

    @no_var_expand
    @line_magic("flow")  # type: ignore[arg-type]
    def flow_line(self, line: str) -> Any:
        command, *words = line.partition("#")[0].split() or [""]
        if command not in COMMANDS:
            mistake = f"%flow has no command {command!r}." if command else "%flow needs a command."
            raise UsageError(mistake + (suggest(command, COMMANDS) or f"\n{LINE_MANUAL}"))
        with PlainErrors(self.shell):
            if command == "runs":
                return stored_runs(words, self.shell.user_ns)
            if command == "cache":
                return cached_results(words, self.shell.user_ns)
            force = command == "resume" and "--force" in words
            words = [word for word in words if not (force and word == "--force")]
            if len(words) != (command != "steps"):
                raise UsageError(f"write: %flow {command}{'' if command == 'steps' else ' NAME'}")
            if command == "steps":
                show_steps()
            else:
                self._act(command, words[0], force=force)
        return None

    def _act(self, command: str, name: str, *, force: bool) -> None:
        job = self.workspace.job(name, create=command == "edit")
        if command == "stop":
            print(f"{name} is not serving." if job.flow.server is None else f"Stopping {name}.")
            job.stop_serving()
        elif command in ("show", "edit"):
            self.workspace.view(job).show()
        elif command == "run":
            self.workspace.view(job).perform(job.start)
        else:
            asking = (lambda *_: True) if force else functools.partial(ask, self.shell)
            self.workspace.view(job).perform(functools.partial(job.resume, asking))

    flow_cell.__doc__ = CELL_MANUAL  # type: ignore[assignment]
    flow_line.__doc__ = LINE_MANUAL  # type: ignore[assignment]
