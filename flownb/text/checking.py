"""The slips in a cell as it is typed: the real checks, on stand-ins, with nothing evaluated."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from flownb.engine import ArgumentError, RemoteBinding, check_options
from flownb.errors import DefinitionError
from flownb.masking import mask_text
from flownb.steps import registry
from flownb.text.binder import Binder, BoundStep, component_named, setting_names
from flownb.text.builder import Builder
from flownb.text.cell import Cell, header_slip, is_flow_cell, parse_cell, with_two_percent_signs
from flownb.text.doubts import doubts_about
from flownb.text.namespace import Namespace, is_about_undefined
from flownb.text.parser import parse_outline
from flownb.text.source import Source
from flownb.text.stand_ins import StandIns, Unknown, UnknownComponent
from flownb.text.syntax import Argument, Outline, StepLine, WireLine
from flownb.text.values import Evaluator

# A built-in remembers these in order to mask them, which a half-typed one must not bring about.
_MAY_HOLD_CREDENTIALS = ("headers", "params", "body", "token")
_UNDERLINED = re.compile(r"""[-\u2013\u2014%.$]*\w[\w.-]*|"[^"]*"|'[^']*'|\S""")


class Slip(NamedTuple):
    line: int  # from 1, in the whole cell
    column: int  # from 0, in code points
    end_column: int
    message: str
    is_warning: bool  # the text is legal, or will be once a name is defined


def slips_in(source: str, names: Mapping[str, Any]) -> list[Slip]:
    """What is wrong in the whole cell *source*, in text order. None of the user's code runs.

    It never raises, and may be called from any thread. A cell that is no flow has no slips.
    """
    slips: dict[tuple[int, int], Slip] = {}
    # Where a check itself fails on a half-typed text, running the cell will say why.
    with contextlib.suppress(Exception):
        for slip in _slips(source, names):
            slips.setdefault((slip.line, slip.column), slip)
    return sorted(slips.values())


def _slips(source: str, names: Mapping[str, Any]) -> Iterator[Slip]:
    if mistake := header_slip(source):
        yield _slip(mistake)
        source = with_two_percent_signs(source)
    if not is_flow_cell(source):
        return
    try:
        cell = parse_cell(source)
    except DefinitionError as error:
        yield _slip(error)
        above = error.line or 1
        cell = Cell("", "\n".join(source.split("\n")[above:]), above + 1, "")
    try:
        outline = parse_outline(cell.text)
    except DefinitionError as error:
        yield _slip(cell.renumber(error))
        return
    namespace = Namespace(StandIns(names))
    yield from (_slip(cell.renumber(error)) for error in _mistakes(outline, namespace))
    for doubt in doubts_about(outline, namespace):
        yield _slip(cell.renumber(doubt))._replace(is_warning=True)


def _slip(error: DefinitionError) -> Slip:
    line = error.source.rstrip()
    column = max(0, min(error.column, len(line) - 1))
    found = _UNDERLINED.match(line, column)
    end = found.end() if found else column + 1
    is_warning = is_about_undefined(error.reason)
    return Slip(error.line or 1, column, end, mask_text(error.reason), is_warning)


def _mistakes(outline: Outline, namespace: Namespace) -> list[DefinitionError]:
    binder = _StaticBinder(outline.source, namespace)
    builder = Builder(outline, binder)
    mistakes = binder.mistakes

    @contextlib.contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except DefinitionError as error:
            binder.knows_the_graph = False
            mistakes.append(error)

    for line in outline.steps.values():
        with noting():
            builder.add_step(line)
    for wire in outline.wires:
        with noting():
            builder.add_wire(wire)
    if binder.knows_the_graph:
        with noting():
            builder.joined()
    return mistakes


class _Guesser(Evaluator):
    """Reads literals. For any other value it checks the syntax and the names, and guesses."""

    def __init__(self, source: Source, namespace: Namespace) -> None:
        super().__init__(source, namespace, None)
        self.guessed: set[Argument] = set()
        self.mistakes: list[DefinitionError] = []

    def value(self, argument: Argument, *, lazy: bool = False) -> Any:
        try:
            tree = self._parse(argument)
            self._compile(tree, argument)
        except DefinitionError as error:
            self.mistakes.append(error)
        else:
            if not argument.stars and argument.keyword not in _MAY_HOLD_CREDENTIALS:
                with contextlib.suppress(ValueError, TypeError):
                    return ast.literal_eval(tree)
            if isinstance(tree, ast.Lambda) and not argument.stars:
                return Unknown()
        self.guessed.add(argument)
        return {"*": [], "**": {}}.get(argument.stars, Unknown())


class _StaticBinder(Binder):
    """Notes each mistake and goes on. A step that it cannot know is taken to have any port."""

    _evaluator: _Guesser

    def __init__(self, source: Source, namespace: Namespace) -> None:
        super().__init__(source, namespace, _Guesser(source, namespace))
        self.mistakes = self._evaluator.mistakes
        self.knows_the_graph = True

    def bind_step(self, line: StepLine) -> BoundStep:
        callee = None
        with contextlib.suppress(NameError, AttributeError):
            callee = self._namespace.look_up(line.callee)
        is_built_in = line.stem in registry.BUILT_IN_MODULES
        is_registered = not is_built_in and line.stem in registry.names()
        is_spread = any(item.stars for item in line.arguments.items)
        try:
            if is_registered or is_spread or isinstance(callee, UnknownComponent):
                self._check_parts(line)
            elif isinstance(callee, Unknown) and not is_built_in:
                self._check_parts(line)
                return self._any_step()
            else:
                return super().bind_step(line)
        except DefinitionError as error:
            self.mistakes.append(error)
            for item in line.arguments.items:
                self._evaluator.value(item)
        self.knows_the_graph = False
        return self._any_step()

    def _check_parts(self, line: StepLine) -> None:
        try:
            check_options(self._options(line))
        except ArgumentError as error:
            raise self._located(error, line.options.items, line.callee_start) from None
        for item in line.arguments.items:
            self._evaluator.value(item)

    def _any_step(self) -> BoundStep:
        binding = RemoteBinding("", (), {}, {"module": "unknown"})
        listing, is_guess = self._evaluator.listing, not self.knows_the_graph
        return BoundStep(binding, binding.ports, "", True, None, listing, is_guess)

    def _options(self, line: StepLine | WireLine) -> dict[str, Any]:
        options = super()._options(line)
        for item in line.options.items:
            if item in self._evaluator.guessed:
                options[str(item.keyword)] = "unknown" if item.keyword == "module" else None
        return options

    def _bind(self, line: StepLine) -> BoundStep:
        try:
            return super()._bind(line)
        except ArgumentError as error:
            if not self._may_be_from_a_guess(line, error):
                raise
        self.knows_the_graph = False
        return self._any_step()

    def _may_be_from_a_guess(self, line: StepLine, error: ArgumentError) -> bool:
        kind = component_named(line.callee, self._namespace)
        if kind is None:
            return False
        settings = setting_names(kind)
        for position, item in enumerate(line.arguments.items):
            name = item.keyword or "".join(settings[position : position + 1])
            if item not in self._evaluator.guessed or name in kind.lazy_arguments:
                continue
            is_at_fault = name in settings and error.argument == (item.keyword or position)
            if is_at_fault or error.argument is None:
                return True
        return False
