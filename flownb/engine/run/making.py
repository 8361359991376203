"""What a run's results were made with, so that a resume can say what has changed since."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from flownb.engine.define.binding import ComponentBinding, FunctionBinding
from flownb.engine.define.component import Looping, Writer
from flownb.engine.define.reads import Reads, code_of, describe_step, place_in, reads_of
from flownb.engine.record.run import Progress
from flownb.engine.sources.base import Source
from flownb.engine.sources.matching import COSTLY_SECONDS
from flownb.errors import listed, say
from flownb.graph.model import Graph, Step
from flownb.identity.functions import Describer, Description, changes_between

Code = Mapping[str, str]  # the digest of each function, class and variable, by its name
_CACHED = "cache="  # before a step's name, for what its cached results go by
_IN_AN_ENVELOPE = {"index": {"index", "isFirst", "isLast"}, "total": {"total", "isLast"}}


class Making:
    """The code of a graph's steps, as it is when it is first asked about."""

    def __init__(self, graph: Graph, functions: Mapping[str, Any] = {}) -> None:
        """*functions* are those that steps had before, by the steps' names."""
        self.graph, self._functions = graph, functions
        self._describer = Describer(rough=True)
        self._described: dict[str, Description] = {}

    def _description(self, step: Step) -> Description:
        if step.name not in self._described:
            self._described[step.name] = describe_step(step.binding, self._describer)
        return self._described[step.name]

    @functools.cached_property
    def code(self) -> Code:
        """All steps at once, as they may share much."""
        steps = [
            step
            for step in self.graph.steps.values()
            # The file that `write` names is the run's own doing.
            if step.role == "step" and not isinstance(getattr(step.binding, "component", 0), Writer)
        ]
        own = {
            step.callee if isinstance(step.binding, FunctionBinding) else step.name: (
                self._functions.get(step.name) or code_of(step.binding)
            )
            for step in steps
        }
        found = {}
        with contextlib.suppress(Exception):  # it reads the user's objects, and so runs code
            found = {
                at: part.hex() for at, part in self._describer.describe(None, own).parts.items()
            }
            for step in steps:
                if cache := step.binding.options.get("cache"):
                    found[_CACHED + step.name] = (
                        self._description(step).digest.hex() if cache is True else cache
                    )
        return found

    def reads(self, step: Step) -> Reads:
        """With what its options read. The fields are None unless its function gets the message."""
        reads = reads_of(step.binding, functools.partial(self._description, step))
        options = step.binding.options
        fields = None if "map" in options or "schema" in options else reads.fields
        return reads._replace(fields=fields, place=(*reads.place, *place_in(_templates(step))))

    def position_read_in(self, loop: str) -> set[str]:
        """Which of ``index`` and ``total`` its body's results may depend on."""
        graph = self.graph
        read = {name for step in self._body(loop) for name in self.reads(step).place}
        wires = [w for w in graph.wires if graph.scope_of_port(w.source, w.source_port) == loop]
        maps = [wire.options["map"].template for wire in wires if "map" in wire.options]
        read.update(place_in(filter(None, maps)))
        kind = getattr(graph.steps[loop].binding, "component", None)
        if isinstance(kind, Looping) and kind.tells_position:
            firsts = [graph.steps.get(wire.target) for wire in graph.wires_from(loop, "out")]
            for step in firsts:
                is_plain = step and "into" not in step.binding.options and not maps
                fields = self.reads(step).fields if step and is_plain else None
                read.update(
                    n for n, of in _IN_AN_ENVELOPE.items() if fields is None or of & {*fields}
                )
        return read & {"index", "total"}

    def _body(self, loop: str) -> list[Step]:
        return [step for name, step in self.graph.steps.items() if self.graph.scopes[name] == loop]

    def unnamed(self, loop: str, columns: Iterable[Any]) -> list[Any]:
        """Those of a table's columns that no code after its loop names."""
        graph = self.graph
        after = [graph.steps[name] for name in graph.downstream(loop)]
        texts = {step.name: "\n".join(self._texts(step)) for step in after}
        on_wires = "\n".join(text for wire in graph.wires for text in wire.option_texts.values())

        def is_named(column: Any) -> bool:
            filling = [step.name for step in after if step.binding.options.get("into") == column]
            filled = {name for step in filling for name in graph.downstream(step)}
            own = [text for name, text in texts.items() if name not in filled]
            return _is_named(column, [on_wires, *own])

        return [column for column in columns if not is_named(column)]

    def unnamed_by(self, step: str, columns: Iterable[Any]) -> list[Any]:
        texts = list(self._texts(self.graph.steps[step]))
        return [column for column in columns if not _is_named(column, texts)]

    def _texts(self, step: Step) -> Iterator[str]:
        yield from (text for name, text in step.option_texts.items() if name != "into")
        yield from (repr(template.source) for template in _templates(step))
        if step.role != "step":
            yield step.arguments
        reads = self.reads(step)
        has_model = isinstance(step.binding, FunctionBinding) and step.binding.schema
        if reads.fields is None or "item" in reads.place or has_model:
            description = self._description(step)
            yield from (*description.facts.strings, *description.facts.names, *description.texts)
        else:
            yield from reads.fields


def _is_named(column: Any, texts: Iterable[str]) -> bool:
    word = re.compile(rf"(?<!\w){re.escape(str(column))}(?!\w)")
    return not isinstance(column, str) or any(map(word.search, texts))


def _templates(step: Step) -> list[Any]:
    readers = [step.binding.options.get(option) for option in ("map", "once")]
    own = step.binding.templates() if isinstance(step.binding, ComponentBinding) else ()
    return [*own, *(reader.template for reader in readers if reader and reader.template)]


def changed_names(then: Code, now: Code) -> list[str]:
    names = changes_between(then, now) if then and now else []
    return [name.replace("<lambda>", "a lambda") for name in names if not name.startswith(_CACHED)]


def kept_from_before(history: Sequence[tuple[Code, int]], now: Code, kept: int) -> str:
    """*history* has the code of each earlier run, and how many items had finished by its end."""
    older = [(changed_names(code, now), count) for code, count in history if count]
    older = [(names, count) for names, count in older if names]
    if not older or kept <= 0:
        return ""
    names = list(dict.fromkeys(name for names, _ in older for name in names))
    return f"{min(kept, older[-1][1]):,} kept from before {listed(names)} changed"


def seconds_at_stake(earlier: Progress, making: Making) -> dict[str, float]:
    """By step, the time that its finished calls would take again, unless the cache has them."""
    if sum(earlier.seconds.values()) < COSTLY_SECONDS:
        return {}

    def is_cached(step: str) -> bool:
        now = making.code.get(_CACHED + step)
        return now is not None and all(
            code.get(_CACHED + step) == now for code, _ in earlier.made_with
        )

    return {step: each for step, each in earlier.seconds.items() if not is_cached(step)}


def leave_out_new_columns(source: Source, first: Any, loop: str, making: Making) -> None:
    """A table's rows stay as they were with its *first* columns, unless code names a new one."""
    added = [] if first is None else [at for at in source.columns or () if at not in first]
    if unnamed := added and making.unnamed(loop, added):
        source.leave_out(unnamed)
        columns = f"column{'s' * (len(unnamed) > 1)} {listed(list(map(str, unnamed)))}"
        say(f"{loop}: going on without the new {columns}, which no step names.")
