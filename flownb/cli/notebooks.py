"""A notebook's cells, run in an IPython shell that shows nothing."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from flownb.cli.console import Console, Refusal
from flownb.cli.files import File, Found
from flownb.cli.holding import HeldBack
from flownb.errors import DefinitionError, suggest
from flownb.flow import Flow
from flownb.text.cell import parse_cell

# The tags that nbconvert and nbval go by.
_MAY_RAISE = frozenset({"raises-exception", "nbval-raises-exception"})
_SKIPPED = frozenset({"skip-execution"})
_PARAMETERS, _INJECTED = "parameters", "injected-parameters"  # papermill's
_MAGICS_LEFT_OUT = frozenset({"flow", "gui", "matplotlib"})  # they run a flow, or need a screen
_FLOW_HEADER = re.compile(r"\s*(?:%%(?:time|capture)\b.*\s+)*%%flow(?!\S)[ \t]*(\w*)")


class _Metadata(msgspec.Struct):
    tags: frozenset[str] = frozenset()


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str]
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)

    @property
    def text(self) -> str:
        return "".join(self.source)

    @property
    def flow_name(self) -> str | None:
        """None unless it is a flow's cell, which may have the likes of ``%%time`` on top."""
        header = _FLOW_HEADER.match(self.text)
        return header and header[1]


class _Document(msgspec.Struct):
    cells: list[_Cell]


def _first_tagged(cells: list[_Cell], tag: str) -> int:
    """That cell's number, or 0."""
    return next((number for number, cell in enumerate(cells, 1) if tag in cell.metadata.tags), 0)


class _NoDisplay(DisplayPublisher):
    def publish(self, *_: Any, **__: Any) -> None:
        pass

    def clear_output(self, wait: bool = False) -> None:
        pass


class _Shell(InteractiveShell):
    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        if magic_name in _MAGICS_LEFT_OUT:
            return None
        return super().run_line_magic(magic_name, line, _stack_depth + 1)

    def showtraceback(self, *_: Any, **__: Any) -> None:
        """A cell's error is reported by whoever ran it."""

    showsyntaxerror = showindentationerror = showtraceback


class Notebook(File):
    """It runs in its own folder, as it does in Jupyter."""

    def __init__(self, path: Path, console: Console, parameters: Mapping[str, Any]) -> None:
        try:
            cells = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Document).cells
        except (msgspec.DecodeError, ValueError, OSError) as error:
            raise Refusal(f"{path.name} cannot be read as a notebook: {error}") from None
        self._cells = {
            number: cell
            for number, cell in enumerate(cells, 1)
            if cell.cell_type == "code" and not cell.metadata.tags & _SKIPPED
        }
        self._unset = dict(parameters)
        # They go after this cell. papermill's own earlier values are overridden too.
        self._parameters_cell = max(_first_tagged(cells, tag) for tag in (_PARAMETERS, _INJECTED))
        if home := os.environ.get("FLOWNB_HOME"):
            os.environ["FLOWNB_HOME"] = str(Path(home).expanduser().absolute())
        os.chdir(path.parent)
        os.environ.setdefault("MPLBACKEND", "agg")  # or plt.show() would wait on a window
        settings = Config(HistoryManager={"enabled": False})
        self._shell: Any = _Shell.instance(
            config=settings, display_pub_class=_NoDisplay, display_page=True
        )
        super().__init__(path, console, self._shell.user_ns)
        self._shell.ast_transformers.append(self.holding)

    def definitions(self) -> Iterator[Found | Refusal]:
        in_cells = []
        for number, cell in self._cells.items():
            if outcome := self._run_cell(number):
                in_cells += [outcome.flow] if isinstance(outcome, Found) else []
                if isinstance(outcome, Found) or not cell.metadata.tags & _MAY_RAISE:
                    yield outcome
        yield from (found for found in self.variables() if found.flow not in in_cells)

    def flow(self, name: str | None) -> Found:
        """A name that several cells define means the last of them."""
        homes = {
            cell.flow_name: number
            for number, cell in self._cells.items()
            if cell.flow_name is not None
        }
        is_named_in_code = name and any(name in cell.text for cell in self._cells.values())
        if not homes or (is_named_in_code and name not in homes):
            return self._flow_made_by_code(name, list(homes))
        name = self.choose(name, list(homes))
        self._refuse_late_parameters(homes[name])
        for number in self._cells:
            if number < homes[name]:
                self._run_cell(number)
        if earlier := [other for other, number in homes.items() if number < homes[name]]:
            self.console.say(f"The flows before {name} are not run: {', '.join(earlier)}")
        outcome = self._define(homes[name])
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def _flow_made_by_code(self, name: str | None, in_cells: list[str]) -> Found:
        for number in self._cells:
            self._run_cell(number)
            if isinstance(self.names.get(name or ""), Flow):
                self._refuse_late_parameters(number)
                break
        self._set_parameters()
        return self.variable(name, in_cells)

    def _refuse_late_parameters(self, flow_cell: int) -> None:
        if self._unset and self._parameters_cell >= flow_cell:
            raise Refusal(
                f"--set would come too late: the flow is in cell {flow_cell}, and the parameters "
                f"in cell {self._parameters_cell}. Move them above the flow."
            )

    def _set_parameters(self, before_cell: float = math.inf) -> None:
        if not self._unset or before_cell <= self._parameters_cell:
            return
        if self._parameters_cell:
            known = [name for name in self.names if name not in self._shell.user_ns_hidden]
            for name in (name for name in self._unset if name not in self.names):
                hint = suggest(name, known)
                self.console.say(f"--set {name}: the notebook has no such parameter.{hint}")
        else:
            self.console.say(
                f"No cell of {self.path.name} is tagged {_PARAMETERS}, so --set comes before the "
                "first, and a cell that assigns the same name overrides it."
            )
        self.names.update(self._unset)
        self._unset.clear()

    def _run_cell(self, number: int) -> Found | Refusal | None:
        """A flow's cell only defines it. Raises Refusal if a cell of code fails."""
        cell = self._cells[number]
        if cell.flow_name is not None:
            return self._define(number)
        self._set_parameters(before_cell=number)
        self.holding.place = f"cell {number}"
        with self.holding.flows_held():
            result = self._shell.run_cell(cell.text, store_history=False)
        error = result.error_before_exec or result.error_in_exec
        if isinstance(error, KeyboardInterrupt):
            raise error
        if error is not None and not cell.metadata.tags & _MAY_RAISE:
            raise self.refusal(self._place(number), error)
        return None

    def _define(self, number: int) -> Found | Refusal:
        self._set_parameters(before_cell=number)
        source = self._cells[number]
        try:
            cell = parse_cell(source.text)
            with cell.numbering(), self.holding.flows_held():
                flow = self.names[cell.name] = Flow.parse(cell.text, self.names, name=cell.name)
        except HeldBack as held:
            error = DefinitionError(f"an argument needs {held.what}")
        except DefinitionError as mistake:
            error = mistake
        else:
            return Found(cell.name, flow, cell)
        if source.flow_name and source.flow_name not in self.names:
            self.holding.remove(source.flow_name, f"cell {number} has a mistake: {error.reason}")
        return self.refusal(self._place(number), error)

    def _place(self, number: int) -> str:
        return f"{self.path.name}, cell {number}"
