"""Text to an outline: chains, bodies and blocks by their indentation. Nothing is evaluated."""

from __future__ import annotations

from flownb.text.source import Source, Token
from flownb.text.statements import Statement
from flownb.text.syntax import Block, Namer, Outline, StepLine

MAX_STEPS = 5_000
MAX_WIRE_LINES = 10_000
MAX_INDENTS = 64
MAX_BRANCHES = 256


def parse_outline(text: str) -> Outline:
    return _Parser(Source(text)).parse()


class _Parser:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._outline = Outline(source)
        self._steps: list[StepLine] = []
        # Each open level of indentation, with the line that it stands under.
        self._levels: list[tuple[str, StepLine | Block | None]] = []
        self._previous: StepLine | Block | None = None
        self._chain: Block | None = None

    def parse(self) -> Outline:
        for tokens in self._source.logical_lines():
            if any(token.text == "->" and not token.depth for token in tokens):
                self._add_wire(tokens)
            else:
                self._add_line(tokens)
        self._expect_no_indent()
        self._name_steps()
        return self._outline

    def _add_wire(self, tokens: list[Token]) -> None:
        if len(self._outline.wires) == MAX_WIRE_LINES:
            reason = f"a flow has at most {MAX_WIRE_LINES:,} wire lines"
            raise self._source.error(reason, tokens[0].start)
        self._outline.wires.append(Statement(self._source, tokens).wire())

    def _add_line(self, tokens: list[Token]) -> None:
        start, end = tokens[0].start, tokens[-1].end
        under = self._enter_level(start)
        self._previous = None
        if len(tokens) >= 3 and all(token.text == "-" for token in tokens):
            if under is not None:
                raise self._source.error("--- starts a chain, so it is not indented", start)
            self._outline.rules.append(start)
            self._chain = None
            return
        if tokens[0].text == ".":
            port = Statement(self._source, tokens).port()
            block = self._previous = self._open_block(under, port, start)
        elif len(tokens) == 1 and tokens[0].text == "pass":
            if under is None:
                raise self._source.error("pass stands for an empty body or block", start)
            block = self._sequence(under, start)
            block.passes.append(start)
        else:
            step = self._previous = Statement(self._source, tokens).step()
            if len(self._steps) == MAX_STEPS:
                raise self._source.error(f"a flow has at most {MAX_STEPS:,} steps", start)
            block = step.parent = self._sequence(under, start)
            block.steps.append(step)
            self._steps.append(step)
        block.end = end
        while block.owner:
            block = block.owner.parent
            block.end = end

    def _enter_level(self, start: int) -> StepLine | Block | None:
        """The line that the one at *start* is indented under."""
        margin, levels, previous = self._source.margin(start), self._levels, self._previous
        if not levels:
            levels.append((margin, None))
        elif margin != levels[-1][0] and margin.startswith(levels[-1][0]):
            if previous is None:
                raise self._source.error("this line is indented under nothing", start)
            if isinstance(previous, StepLine) and previous.colon is None:
                reason = (
                    f"the next line is indented, but {previous.callee} does not end with a colon. "
                    "Line the two up, or add one."
                )
                raise self._source.slip(reason, previous.end, previous.end, ":")
            if len(levels) > MAX_INDENTS:
                raise self._source.error(f"a flow is indented at most {MAX_INDENTS} levels", start)
            levels.append((margin, previous))
            return previous
        while levels and levels[-1][0] != margin:
            levels.pop()
        if not levels:
            tabs = " Indent with spaces or with tabs, not both." * ("\t" in self._source.text)
            raise self._source.error(f"this line's indentation matches no line above.{tabs}", start)
        self._expect_no_indent()
        return levels[-1][1]

    def _expect_no_indent(self) -> None:
        previous = self._previous
        if isinstance(previous, Block):
            reason = f"indent the steps of .{previous.port} under it, or write pass there"
            raise self._source.error(reason, previous.start)
        if previous and previous.colon is not None:
            reason = f"nothing is indented under {previous.callee}. Indent, or remove the colon."
            if self._outline.wires and self._outline.wires[-1].start > previous.colon:
                reason = "-> only adds a wire. Put each step on an indented line of its own."
                raise self._source.error(reason, self._outline.wires[-1].start)
            raise self._source.error(reason, previous.colon)

    def _sequence(self, under: StepLine | Block | None, start: int) -> Block:
        """The block that a step joins when it is indented under *under*."""
        if isinstance(under, Block):
            return under
        if under is None:
            if self._chain is None:
                self._chain = Block(start, start)
                self._outline.chains.append(self._chain)
            return self._chain
        if under.blocks and under.blocks[-1].port is None:
            return under.blocks[-1]
        if under.block("out"):
            raise self._source.error(
                f"this step is beside the blocks of {under.callee}. Indent it into one, or "
                f"line it up with {under.callee}.",
                start,
            )
        under.blocks.append(Block(start, start, None, under))
        return under.blocks[-1]

    def _open_block(self, under: StepLine | Block | None, port: str, start: int) -> Block:
        if not isinstance(under, StepLine):
            reason = f"indent .{port}: under the step that has this port, and end that with a colon"
            raise self._source.error(reason, start)
        if under.block(port):
            raise self._source.error(f"{under.callee} has steps for .{port} already", start)
        if len(under.blocks) == MAX_BRANCHES:
            raise self._source.error(f"a step has at most {MAX_BRANCHES} blocks", start)
        under.blocks.append(Block(start, start, port, under))
        return under.blocks[-1]

    def _name_steps(self) -> None:
        namer = Namer(step.label for step in self._steps if step.label)
        for step in self._steps:
            step.name = step.label or namer.take(step.stem)
            if first := self._outline.steps.get(step.name):
                line = self._source.line_of(first.start)
                reason = f"the step on line {line} is named {step.name} already"
                raise self._source.error(reason, step.start)
            self._outline.steps[step.name] = step
