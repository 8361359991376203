"""The notebook's names that hold flows, and the job of each."""

from __future__ import annotations

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from flownb.errors import suggest
from flownb.flow import Flow
from flownb.notebook.job import Job
from flownb.text.cell import Cell, name_problem


class JobsByName:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._jobs: dict[str, Job] = {}

    def check_name(self, cell: Cell) -> None:
        """Raises DefinitionError unless the cell's flow may take its name now."""
        names = self._shell.user_ns
        if cell.name in names and not isinstance(names[cell.name], Flow):
            kind = type(names[cell.name]).__name__
            reason = f"{cell.name} is a {kind} of yours, which the flow would replace"
            raise cell.error(f"{reason}. Give the flow another name.", cell.name)
        if cell.name in names and (job := self.job(cell.name)).is_running:
            raise cell.error(job.still_running, cell.name)

    def bind(self, job: Job) -> None:
        """Give *job* its name, with the runs that the name has had. Raises DefinitionError."""
        names, name = self._shell.user_ns, job.cell.name
        if names.get(name) is job.flow:
            return
        self.check_name(job.cell)
        if name in names:
            earlier = self.job(name)
            earlier.stop_serving()
            job.flow.history = earlier.flow.history
        names[name], self._jobs[name] = job.flow, job

    def job(self, name: str, *, create: bool = False) -> Job:
        """The flow that *name* holds. With *create*, a new name gets an empty one."""
        names = self._shell.user_ns
        if create and name not in names:
            if problem := name_problem(name):
                raise UsageError(problem)
            names[name] = Flow.parse("", names, name=name)
        if not isinstance(flow := names.get(name), Flow):
            if name in names:
                raise UsageError(f"{name} is a {type(flow).__name__}, not a flow.")
            flows = [each for each in names if isinstance(names[each], Flow)]
            hint = suggest(name, flows) or " Run its %%flow cell first; --no-run only defines it."
            raise UsageError(f"there is no flow named {name}.{hint}")
        if name not in self._jobs or self._jobs[name].flow is not flow:
            self._jobs[name] = Job(flow, Cell(f"%%flow {name}", flow.to_text(), 1, name), names)
        return self._jobs[name]

    def holder_of_name(self, job: Job) -> Job | None:
        """*job* itself, or the one that has since taken its name."""
        return self._jobs.get(job.cell.name)

    def forget_rebound(self) -> None:
        """Let go of the jobs whose names the user's code has deleted, or given other values."""
        names = self._shell.user_ns
        self._jobs = {name: job for name, job in self._jobs.items() if names.get(name) is job.flow}
