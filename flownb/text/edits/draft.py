"""A text part-way through an edit. It always has an outline, but may not yet be a valid flow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from flownb.errors import DefinitionError, suggest
from flownb.graph.model import Graph
from flownb.text.parser import parse_outline
from flownb.text.syntax import Block, Namer, Outline, StepLine


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""
    names: Sequence[str] = ()  # of the steps in *text*


class Draft:
    """Its steps keep the names that they had, wherever lines come and go."""

    def __init__(self, text: str) -> None:
        self._original = text = text if text.strip() else ""
        self.outline = parse_outline(
            text if text.endswith(("\n", "\r")) or not text else text + "\n"
        )
        self.old_names: dict[str, str] = {}

    def splice(self, splices: Iterable[Splice]) -> None:
        """Make all of *splices* at once. They must not overlap, and must leave a sound outline."""
        text = self.outline.source.text
        steps = list(self.outline.steps.values())[::-1]
        pieces, names, done = [], [], 0
        for splice in sorted(splices, key=lambda splice: splice[:2]):
            while steps and steps[-1].callee_start < splice.end:
                step = steps.pop()
                if step.callee_start < splice.start:
                    names.append(step.name)
            names += splice.names
            pieces += [text[done : splice.start], splice.text]
            done = splice.end
        names += [step.name for step in reversed(steps)]
        self.outline = _named(parse_outline("".join([*pieces, text[done:]])), names)

    def text(self) -> str:
        """The text, with a NAME written for each step that would otherwise get another."""
        steps = self.outline.steps.values()
        namer = Namer(step.label for step in steps if step.label)
        pins = []
        for step in steps:
            if not step.label and namer.next_name(step.stem) != step.name:
                pins.append(Splice(step.start, step.start, f"{step.name} = "))
            namer.taken.add(step.name)
        if pins:
            self.splice(pins)
        text = self.outline.source.text
        if self._original and not self._original.endswith(("\n", "\r")):
            text = text.removesuffix("\n")
        return text.replace("\n", "\r\n") if "\r\n" in self._original else text

    def step(self, name: str) -> StepLine:
        if name not in self.outline.steps:
            raise DefinitionError(f"no step is named {name}.{suggest(name, self.outline.steps)}")
        return self.outline.steps[name]

    def with_closer(self, step: StepLine, graph: Graph) -> StepLine:
        """The collect or merge that closes *step* further down its block, or else *step*."""
        closer = self.outline.steps.get(graph.closers.get(step.name, ""))
        is_below = closer and closer.parent is step.parent and closer.start > step.start
        return closer if closer and is_below else step

    @property
    def margin(self) -> str:
        """The indentation of the chains."""
        starts = [block.start for block in self.outline.chains] + self.outline.rules
        return self.outline.source.margin(starts[0]) if starts else ""

    @property
    def indent(self) -> str:
        """One level of indentation, as this text writes it."""
        margin = self.outline.source.margin
        for step in self.outline.steps.values():
            if step.blocks:
                return margin(step.blocks[0].start)[len(margin(step.start)) :]
        return "    "

    def margin_within(self, block: Block) -> str:
        return self.outline.source.margin(block.steps[0].start if block.steps else block.passes[0])

    def insertion(
        self, after: int, margin: str, lines: Iterable[str], names: Sequence[str] = ()
    ) -> Splice:
        """Put *lines* below the line that holds the offset *after*."""
        start = self.outline.source.next_line_start(after)
        return Splice(start, start, "".join(f"{margin}{line}\n" for line in lines), names)

    def deletion(self, start: int, end: int) -> Splice:
        """Take out the lines from *start* to *end*, all but their comments."""
        source = self.outline.source
        margin, first, last = (
            source.margin(start),
            source.line_start(start),
            source.next_line_start(end),
        )
        kept = [comment.text for comment in source.comments if first <= comment.start < last]
        return Splice(first, last, "".join(f"{margin}{comment}\n" for comment in kept))

    def shift(self, start: int, end: int, old: str, new: str) -> Iterator[Splice]:
        """Change the margin of the lines from *start* to *end*. Strings keep their content."""
        source = self.outline.source
        for number in range(source.line_of(start), source.line_of(end) + 1):
            line = source.lines[number - 1]
            if line.strip() and line.startswith(old) and number not in source.lines_in_strings:
                yield Splice(source.start_of(number), source.start_of(number) + len(old), new)

    def shifted(self, start: int, end: int, old: str, new: str) -> str:
        """The whole lines between *start* and *end*, with another margin."""
        text, pieces, done = self.outline.source.text, [], start
        for shift in self.shift(start, end - 1, old, new):
            pieces += [text[done : shift.start], shift.text]
            done = shift.end
        return "".join(pieces) + text[done:end]

    def emptied(self, block: Block, *, keep: bool) -> list[Splice]:
        """What must go with the splices that take every step out of *block*."""
        owner = block.owner
        if owner is None:
            before = [rule for rule in self.outline.rules if rule < block.start]
            rules = before[-1:] or self.outline.rules[:1]
            return [self.deletion(rule, rule) for rule in rules]
        if keep:
            placeholder = self.insertion(block.end, self.margin_within(block), ["pass"])
            return [] if block.passes else [placeholder]
        splices = [self.deletion(start, start) for start in (block.start, *block.passes)]
        if len(owner.blocks) == 1 and owner.colon is not None:
            splices.append(Splice(owner.colon, owner.colon + 1))
        return splices


def _named(outline: Outline, names: Sequence[str]) -> Outline:
    steps = dict(zip(names, outline.steps.values(), strict=True))
    for name, step in steps.items():
        step.name = name
    return replace(outline, steps=steps)
