"""A run's results, as JSON Lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from flownb.cli.console import Console, Exit, Refusal
from flownb.engine import Follower, output_scope
from flownb.files.reading import Records
from flownb.files.writing import encode_json
from flownb.graph.model import END, Graph
from flownb.run import Run

LINES_A_WRITE = 2000


class Printer:
    """Prints each result once, in input order. One that JSON cannot hold is left out, and noted."""

    def __init__(self, run: Run, console: Console) -> None:
        self._run, self._console = run, console
        loop = _loop_with_results(run.graph)
        self._follower = None if loop is None else Follower(run.record, loop)
        self._left_out = 0
        self._first_problem = ""

    def print_settled(self) -> None:
        if self._follower is not None:
            self._print(self._follower.settled())

    def print_rest(self) -> None:
        if self._follower is not None:
            return self._print(self._follower.rest())
        for result in self._run.record.results():
            self._print(_read(result) if isinstance(result, Records | Iterator) else [result])
        return None

    def refuse_if_incomplete(self) -> None:
        if self._left_out:
            raise Refusal(
                f"results left out, as JSON cannot hold them: {self._left_out:,}. "
                f"The first: {self._first_problem}",
                Exit.FAILED,
            )

    def _print(self, results: Iterable[Any]) -> None:
        unprinted = iter(results)
        while some := list(islice(unprinted, LINES_A_WRITE)):
            try:
                lines = b"\n".join(map(encode_json, some)) + b"\n"
            except (TypeError, ValueError):
                lines = b"".join(map(self._line_or_nothing, some))
            self._console.write(lines)

    def _line_or_nothing(self, result: Any) -> bytes:
        try:
            return encode_json(result) + b"\n"
        except (TypeError, ValueError) as error:
            self._left_out += 1
            self._first_problem = self._first_problem or str(error)
            return b""


def _read(lazy: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from lazy
    except Exception as error:
        reason = f"reading the flow's result raised {type(error).__name__}: {error}"
        raise Refusal(reason, Exit.FAILED) from None


def _loop_with_results(graph: Graph) -> str | None:
    """The loop of ``run.outputs()``, unless later steps make something else of what it collects."""
    loop = output_scope(graph)
    wires = graph.wires_from(graph.closers.get(loop or "", ""), "out")
    return loop if all(wire.target == END for wire in wires) else None
