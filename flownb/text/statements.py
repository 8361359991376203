"""The grammar of one line: a step, a port or a wire."""

from __future__ import annotations

import keyword
import re
import tokenize
from collections.abc import Iterator, Sequence

from flownb.errors import DefinitionError
from flownb.steps.registry import BUILT_IN_MODULES
from flownb.text.mending import with_equals_sign
from flownb.text.source import Source, Token
from flownb.text.syntax import Argument, ArgumentList, Endpoint, StepLine, WireLine

MAX_ARGUMENTS = 1_000

_INSTEAD_OF_PYTHON = {
    "lambda": "a lambda is a step inside map. Write: map(lambda ...)",
    "for": "a flow loops with each. Write: each(source):",
    "if": "a flow chooses with where(test) or route(port=test)",
    "else": "what no test of a route takes leaves by its block .default:",
    "try": "a flow handles a step's errors in an .error: block under it",
    "return": "a flow's value is what its last step sends, so it needs no return",
    "continue": "a flow skips an item with where(test), or with drop",
    "with": "options go on their step's line, such as: look_up with retry=3",
}
_ELSEWHERE = "Python's statements go in another cell. A step is: name(arguments) with option=value"
# The commas between each of these words and its partner do not part arguments.
_PARTNERS = {"lambda": ":", "for": "in"}


class Statement:
    """Reads the tokens of one logical line."""

    def __init__(self, source: Source, tokens: Sequence[Token]) -> None:
        self._source = source
        self._tokens = tokens
        self._at = 0
        self._stop = len(tokens)

    def step(self) -> StepLine:
        tokens = self._tokens
        colon = tokens[-1].start if tokens[-1].is_mark(":") else None
        self._stop -= colon is not None
        if keyword.iskeyword(tokens[0].text):
            raise self._instead_of_python()
        label = None
        if self._stop > 1 and tokens[1].is_mark("="):
            label = self._name("a step's name").text
            self._at += 1
            if self._peek() in _INSTEAD_OF_PYTHON:
                raise self._instead_of_python()
        parts = [self._name("a step: the name of a function or a built-in")]
        while self._take("."):
            parts.append(self._name("a name after the dot"))
        callee = ".".join(part.text for part in parts)
        arguments = self._arguments()
        options = self._options()
        if self._peek() == ":":
            raise self._error("what follows a colon goes on the next line, indented")
        if self._at < self._stop:
            raise self._after_step(callee, has_arguments=bool(arguments.items))
        start, end = tokens[0].start, tokens[-1].end
        return StepLine(start, end, label, callee, parts[0].start, arguments, options, colon)

    def _instead_of_python(self) -> DefinitionError:
        word, rest = self._peek(), self._rest()
        if loop := re.fullmatch(r"for .+? in (.+?)(?:\.iterrows\(\))?", rest):
            colon = ":" * (self._stop == len(self._tokens))
            return self._slip("a flow loops with each.", f"each({loop[1]}){colon}")
        if word == "lambda" and ":" in rest:
            return self._slip("a lambda is a step inside map.", f"map({rest})")
        return self._error(_INSTEAD_OF_PYTHON.get(word, _ELSEWHERE))

    def _after_step(self, callee: str, *, has_arguments: bool) -> DefinitionError:
        """What to say of anything that is left on a step's line."""
        rest, text = [token.text for token in self._tokens[self._at : self._stop]], self._rest()
        unnamed = "a loop gives its item no name, as each step gets it."
        if rest[:1] == ["as"]:
            return self._slip(unnamed, "", joins=True)
        if rest[1:2] == ["in"]:
            return self._slip(unnamed, f"({text.partition(' in ')[2].strip()})", joins=True)
        if rest in ([";"], [","]):
            return self._slip(f"a step's line ends with no {text}.", "")
        if "=" in rest[1:3]:
            options = f" with {text.removeprefix(',').strip()}"
            return self._slip("options follow the word with.", options, joins=True)
        if rest[:1] in (["|"], [">>"]):
            return self._error("each step goes on a line of its own, and feeds the one below it")
        if callee in BUILT_IN_MODULES and not has_arguments and rest[0] not in BUILT_IN_MODULES:
            text = text[1:-1] if len(rest) == 3 and rest[0] == "[" else text
            return self._slip("arguments go in round brackets.", f"({text})", joins=True)
        return self._error("a line holds one step: name(arguments) with option=value")

    def _rest(self) -> str:
        return self._source.text[self._tokens[self._at].start : self._tokens[self._stop - 1].end]

    def _slip(self, reason: str, meant: str, *, joins: bool = False) -> DefinitionError:
        """*meant* is for the rest of the line. If it *joins*, the space before that goes too."""
        start = self._tokens[self._at - 1].end if joins else self._tokens[self._at].start
        mended = self._source.slip(reason, start, self._tokens[self._stop - 1].end, meant)
        return self._error(mended.reason)

    def port(self) -> str:
        self._at += 1
        name = self._name("a port's name, such as .error:").text
        if not self._take(":"):
            raise self._error(f"a port's block starts with a colon. Write: .{name}:")
        self._finish(f"the steps of .{name} go on the next line, indented")
        return name

    def wire(self) -> WireLine:
        source = self._endpoint()
        if not self._take("->"):
            raise self._error("a wire is: step.port -> step.port")
        target = self._endpoint()
        options = self._options()
        self._finish("a wire line joins two steps: step.port -> step.port with option=value")
        return WireLine(source, target, options, source.start, self._tokens[-1].end)

    def _endpoint(self) -> Endpoint:
        step = self._name("a step's name")
        if not self._take("."):
            return Endpoint(step.text, None, step.start, step.start, step.end)
        port = self._name("a port's name")
        return Endpoint(step.text, port.text, step.start, port.start, port.end)

    def _arguments(self) -> ArgumentList:
        start = self._tokens[self._at - 1].end
        items = tuple(self._split(self._bracketed())) if self._peek() == "(" else ()
        named = False
        for item in items:
            if named and not item.keyword and not item.stars:
                raise self._source.error("an argument with no name must come first", item.start)
            named = named or bool(item.keyword) or item.stars == "**"
        return ArgumentList(items, start, self._tokens[self._at - 1].end)

    def _options(self) -> ArgumentList:
        start = self._tokens[self._at - 1].end
        if not self._take("with"):
            return ArgumentList((), start, start)
        if self._peek() == "(":
            tokens = self._bracketed()
        else:
            tokens, self._at = self._tokens[self._at : self._stop], self._stop
        items = tuple(self._split(tokens))
        reason = "an option is name=value, such as: with retry=3"
        if not items:
            raise self._error(reason)
        for item in items:
            if not item.keyword and (meant := with_equals_sign(item.text)):
                raise self._source.slip("an option is name=value.", item.start, item.end, meant)
            if not item.keyword:
                raise self._source.error(reason, item.start)
        return ArgumentList(items, start, self._tokens[self._at - 1].end)

    def _bracketed(self) -> Sequence[Token]:
        first = last = self._at + 1
        while self._tokens[last].depth:
            last += 1
        self._at = last + 1
        return self._tokens[first:last]

    def _split(self, tokens: Sequence[Token]) -> Iterator[Argument]:
        keywords = set()
        for count, (piece, end) in enumerate(_pieces(tokens)):
            if count == MAX_ARGUMENTS:
                raise self._source.error(f"a step has at most {MAX_ARGUMENTS:,} arguments", end)
            if not piece:
                raise self._source.error("a value is missing before this comma", end)
            item = self._argument(piece)
            if item.keyword and item.keyword in keywords:
                raise self._source.error(f"{item.keyword} is given twice", item.start)
            keywords.add(item.keyword)
            yield item

    def _argument(self, tokens: Sequence[Token]) -> Argument:
        first, end = tokens[0], tokens[-1].end
        stars = first.text if first.text in ("*", "**") else ""
        named = len(tokens) > 1 and first.kind == tokenize.NAME and tokens[1].is_mark("=")
        value = tokens[2 if named else bool(stars) :]
        if not value:
            raise self._source.error("a value is missing here", end)
        text = self._source.text[value[0].start : end]
        name = first.text if named else None
        return Argument(name, stars, text, first.start, value[0].start, end)

    def _peek(self) -> str:
        return self._tokens[self._at].text if self._at < self._stop else ""

    def _take(self, text: str) -> bool:
        found = self._peek() == text
        self._at += found
        return found

    def _name(self, what: str) -> Token:
        if not self._peek().isidentifier():
            raise self._error(f"expected {what}")
        self._at += 1
        return self._tokens[self._at - 1]

    def _finish(self, reason: str) -> None:
        if self._at < self._stop:
            raise self._error(reason)

    def _error(self, reason: str) -> DefinitionError:
        tokens = self._tokens
        offset = tokens[self._at].start if self._at < len(tokens) else tokens[-1].end
        return self._source.error(reason, offset)


def _pieces(tokens: Sequence[Token]) -> Iterator[tuple[Sequence[Token], int]]:
    """The tokens of each argument, and where it ends."""
    first = 0
    awaited: list[str] = []
    for index, token in enumerate(tokens):
        if token.depth != tokens[0].depth or token.kind not in (tokenize.NAME, tokenize.OP):
            continue
        if token.text in _PARTNERS:
            awaited.append(_PARTNERS[token.text])
        elif awaited:
            if token.text == awaited[-1]:
                awaited.pop()
        elif token.text == ",":
            yield tokens[first:index], token.start
            first = index + 1
    if first < len(tokens):
        yield tokens[first:], tokens[-1].end
