"""``%%flow`` and ``%flow``."""

from __future__ import annotations

import functools
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from flownb.errors import suggest
from flownb.notebook.asking import ask
from flownb.notebook.job import Ask, Job
from flownb.notebook.listings import cached_results, show_steps, stored_runs
from flownb.notebook.manual import CELL_MANUAL, COMMANDS, LINE_MANUAL
from flownb.notebook.output import CanvasView
from flownb.notebook.terminal import TextView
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
            if job.cell.no_run:
                return self.workspace.view(job).show()
            question = None if job.cell.resume else job.question()
            resumes = bool(question and ask(self.shell, question, True))
            view = self.workspace.view(job)
            if not (resumes or job.cell.resume):
                return view.perform(job.start)
            go_on = job.resume if resumes else job.resume_or_start
            return view.perform(functools.partial(go_on, self._asker(job, view)))

    def _asker(self, job: Job, view: CanvasView | TextView) -> Ask:
        """By the time that a run in the background has a question, its cell has ended."""
        return view.ask_later if job.cell.background else functools.partial(ask, self.shell)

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
        job = self.workspace.jobs.job(name, create=command == "edit")
        if command == "stop":
            is_active = job.is_running or job.flow.server is not None
            print(f"Stopping {name}." if is_active else f"{name} is not running or serving.")
            self.workspace.stop(job)
        elif command in ("show", "edit"):
            self.workspace.view(job).show()
        elif job.is_running:
            raise UsageError(job.still_running)
        elif command == "run":
            self.workspace.view(job).perform(job.start)
        else:
            view = self.workspace.view(job)
            asking = (lambda *_: True) if force else self._asker(job, view)
            view.perform(functools.partial(job.resume, asking))

    flow_cell.__doc__ = CELL_MANUAL  # type: ignore[assignment]
    flow_line.__doc__ = LINE_MANUAL  # type: ignore[assignment]
