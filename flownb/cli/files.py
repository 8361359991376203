"""The flows that a FILE defines."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from flownb.cli.console import Console, Exit, Refusal
from flownb.cli.holding import HeldBack, Holding
from flownb.errors import DefinitionError, suggest
from flownb.extras import advice_on_import
from flownb.flow import UNNAMED, Flow
from flownb.text.cell import Cell


@dataclass(frozen=True)
class Found:
    name: str  # as NAME on the command line
    flow: Flow
    cell: Cell | None = None


class File:
    """Each method runs the file's code, as far as it needs to, so call only one."""

    def __init__(self, path: Path, console: Console, names: dict[str, Any]) -> None:
        self.path = path
        self.console = console
        self.names = names
        self.holding = Holding(names)
        sys.argv = [str(path)]  # the command's own arguments are not the file's to parse
        # Behind the standard library, as in IPython, or a job named csv.py would run on any import.
        packages = (at for at, folder in enumerate(sys.path) if folder.endswith("-packages"))
        sys.path.insert(next(packages, len(sys.path)), str(path.parent))

    def definitions(self) -> Iterator[Found | Refusal]:
        """Run all the code. Gives each flow, or the mistake in it."""
        raise NotImplementedError

    def flow(self, name: str | None) -> Found:
        """The flow of that name; with None, the only one. Raises Refusal."""
        raise NotImplementedError

    def variable(self, name: str | None, others: Sequence[str] = ()) -> Found:
        """A flow among the variables, by the variable's name or its own."""
        found = {each.name: each for each in self.variables()}
        if name is not None and name not in found:
            name = next((each.name for each in found.values() if each.flow.name == name), name)
        return found[self.choose(name, list(dict.fromkeys([*others, *found])))]

    def choose(self, name: str | None, known: Sequence[str]) -> str:
        if not known:
            raise Refusal(
                f"{self.path.name} defines no flow. It needs a %%flow cell, or a line such as: "
                "job = flownb.Flow.parse(text, globals())"
            )
        listed = ", ".join(known)
        if name is None and len(known) > 1:
            raise Refusal(f"{self.path.name} has several flows: {listed}. Add the NAME of one.")
        if name is not None and name not in known:
            hint = suggest(name, known) or f" It has {listed}."
            raise Refusal(f"{self.path.name} has no flow {name!r}.{hint}")
        return name or known[0]

    def variables(self) -> Iterator[Found]:
        """The flows that Python code has bound to names."""
        seen = set()
        for name, flow in list(self.names.items()):
            if isinstance(flow, Flow) and id(flow) not in seen:
                seen.add(id(flow))
                if flow.name == UNNAMED:  # stored runs are found by name
                    flow.name = name
                yield Found(name, flow)

    def message(self, cell: Cell) -> Any:
        """The value of the cell's ``--input``. Raises DefinitionError."""
        try:
            with self.holding.flows_held():
                return cell.message(self.names)
        except HeldBack as held:
            raise cell.error(f"--input needs {held.what}", "--input") from None

    def refusal(self, place: str, error: BaseException) -> Refusal:
        """For an error in the file's own code, whose traceback is shown now."""
        if isinstance(error, DefinitionError):
            return Refusal(f"{place}: {error}{self.holding.explain(error)}")
        self.console.show_traceback(error)
        lines = (f"{place} raised {type(error).__name__}: {error}", advice_on_import(error))
        return Refusal("\n".join(filter(None, lines)), Exit.FAILED)


class Script(File):
    """A .py file, run as a module of its own name, so ``if __name__ == "__main__"`` is not."""

    def __init__(self, path: Path, console: Console) -> None:
        import cloudpickle

        name = re.sub(r"\W", "_", path.stem)
        if name in sys.modules or name in sys.stdlib_module_names:
            name += "_flows"
        module = ModuleType(name)
        module.__file__ = str(path)
        # As __main__ too, for the classes in a run that was stored by `python FILE`.
        sys.modules[name] = sys.modules["__main__"] = module
        cloudpickle.register_pickle_by_value(module)  # or each process would run the file again
        super().__init__(path, console, vars(module))

    def definitions(self) -> Iterator[Found | Refusal]:
        self._load()
        return self.variables()

    def flow(self, name: str | None) -> Found:
        self._load()
        return self.variable(name)

    def _load(self) -> None:
        try:
            tree = self.holding.visit(ast.parse(self.path.read_bytes(), self.path))
            code = compile(tree, self.path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, OSError) as error:
            raise Refusal(f"{self.path.name} cannot be read as Python: {error}") from None
        try:
            with self.holding.flows_held():
                exec(code, self.names)
        except (Exception, SystemExit) as error:
            raise self.refusal(self.path.name, error) from None
