"""A ``%%flow`` cell: its first line, and the flow's text under it."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from flownb.errors import DefinitionError, FlowError, say, suggest
from flownb.masking import mask_text
from flownb.text.source import plainly, unwarned_filename

USAGE = (
    "%%flow NAME [--input EXPR] [--limit N] [--resume | --fresh] [--durable] "
    "[--no-run | --background | --serve]"
)
FLAGS = {
    "--input": "A Python expression: the message that the first step gets.",
    "--limit": "A trial on the first N items of each outermost loop.",
    "--resume": "Go on with NAME's last run, or else start one. Steps and wires may not differ.",
    "--fresh": "Start from the beginning without asking, even if a costly run is unfinished.",
    "--no-run": "Define and draw the flow without running it.",
    "--durable": "Journal each finished step, so that the run survives a dead kernel.",
    "--background": "Run with the kernel free. The tables come under this cell when it ends.",
    "--serve": "Start the flow's triggers and return. Running the cell again replaces them.",
}
_CLASHES = {
    ("--resume", "--no-run"): "a resume is a run",
    ("--resume", "--fresh"): "one keeps the last run's results, and the other does not",
    ("--serve", "--no-run"): "serving runs the flow",
    ("--serve", "--background"): "serving leaves the kernel free already",
    ("--serve", "--resume"): "each firing is a new run",
    ("--serve", "--input"): "the triggers send the messages",
    ("--serve", "--limit"): "a served flow runs in full",
}
_LINE_NUMBER = re.compile(r"(?<=\bline )\d+")
_FAILED_LINE = re.compile(r"(?<=, in line )(\d+)(?= \((.*))")
_POINTED_LINE = re.compile(r"(?<=\nline )(\d+)(?=: .*\n(.*)\n *\^)")
_MAGIC = re.compile(r"\s*%%flow(?!\S)")
_LOOSE_FLAG = re.compile(r"(?<!\S)(?P<dashes>[-\u2010-\u2015\u2212]*+)(?P<word>[a-z][\w-]*+)")
_MISTYPED_MAGIC = re.compile(r"(?P<margin>\s*+)(?P<magic>%[% ]*+(?i:flow))(?!\S)")
# What follows %flow in a command is a second word, unless the command is one of these.
_NAME_AND_FLAGS = re.compile(
    r"[ \t]*+(?!(?:steps|runs|cache)\b)\w*+[ \t]*+(?:[\r\n#:]|(?!--force)[-\u2013\u2014])"
)
# Strings and brackets are matched so that a "--" or "#" inside an expression stays in it.
_PIECES = re.compile(
    r"""(?P<string>"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')|(?P<opening>[(\[{])|(?P<closing>[)\]}])"""
    r"|(?P<comment>#)|(?<!\S)(?P<flag>--[A-Za-z][\w-]*)=?"
)


@dataclass(frozen=True)
class Cell:
    header: str  # the %%flow line, as written
    text: str
    first_line: int  # the number, in the cell, of the text's first line
    name: str
    input: str | None = None  # a Python expression
    limit: int | None = None
    resume: bool = False
    fresh: bool = False
    no_run: bool = False
    durable: bool = False
    serve: bool = False
    background: bool = False

    def error(self, reason: str, at: str) -> DefinitionError:
        """A mistake in the first line, with its caret under the word *at*."""
        column = self.header.find(at, self.header.index("%%flow") + len("%%flow"))
        return DefinitionError(reason, self.first_line - 1, max(column, 0), self.header)

    @contextmanager
    def numbering(self) -> Iterator[None]:
        """An error in the text, raised in the block, gets the cell's line numbers."""
        outer = _current.set(self)
        try:
            yield
        except DefinitionError as error:
            self.renumber(error)
            raise
        except FlowError as error:
            error.args = self.renumbered(str(error)), *error.args[1:]
            raise
        finally:
            _current.reset(outer)

    def renumber(self, error: DefinitionError) -> DefinitionError:
        """Change *error* from the text's line numbers to the cell's."""
        shift = self.first_line - 1
        if error.line is not None:
            error.line += shift
        # With a cause, the reason quotes the user's own error, whose lines are not ours.
        if error.__cause__ is None:
            reason, write, mended = error.reason.partition(" Write: ")
            reason = _LINE_NUMBER.sub(lambda number: str(int(number[0]) + shift), reason)
            error.reason = reason + write + mended
        error.args = error.reason, error.line, error.column, error.source
        return error

    def renumbered(self, failure: str) -> str:
        """A failure's text, with the cell's line number if it quotes a line of the flow's own."""
        lines = self.text.splitlines()

        def shifted(found: re.Match[str]) -> str:
            number = int(found[1])
            line = "".join(lines[number - 1 : number]).strip()[:100]
            is_ours = line and found[2].startswith(f"{line})")
            return str(number + self.first_line - 1) if is_ours else found[1]

        def shifted_pointer(found: re.Match[str]) -> str:
            number = int(found[1])
            line = mask_text("".join(lines[number - 1 : number]))
            is_ours = line.split() == found[2].split()
            return str(number + self.first_line - 1) if is_ours else found[1]

        return _FAILED_LINE.sub(shifted, _POINTED_LINE.sub(shifted_pointer, failure), count=1)

    def message(self, names: dict[str, Any]) -> Any:
        """The value of ``--input`` among *names*; None without one."""
        if self.input is None:
            return None
        try:
            return eval(self.input, names)
        except Exception as error:
            hint = suggest(error.name or "", names) if isinstance(error, NameError) else ""
            reason = f"--input raised {type(error).__name__}: {error}.{hint}"
            raise self.error(reason, self.input) from None


_current: ContextVar[Cell | None] = ContextVar("flownb_cell", default=None)


def warn(doubt: DefinitionError, text: str) -> None:
    """Say *doubt* about a flow's *text*, with the line numbers of its cell if it has one."""
    cell = _current.get()
    is_in_cell = cell is not None and cell.text.strip() == text.strip()
    say(f"Warning, {cell.renumber(doubt) if cell and is_in_cell else doubt}")


def header_slip(source: str) -> DefinitionError | None:
    """The mistake, if *source* was meant as a flow's cell, and IPython would not take it as one."""
    found = _MISTYPED_MAGIC.match(source)
    if found is None or is_flow_cell(source):
        return None
    *above, header = found[0].split("\n")
    header += source[found.end() :].partition("\n")[0].rstrip()
    if found["magic"] == "%flow":
        below = source[found.end() :].split("\n")[1:]
        has_body = any(line.strip()[:1] not in ("", "#", "%") for line in below)
        if not has_body or not _NAME_AND_FLAGS.match(source, found.end()):
            return None
        reason = "a flow's cell starts with two percent signs."
    else:
        reason = "a flow's cell starts with %%flow, in small letters and with no space in it."
    mended = with_two_percent_signs(header).strip()
    mended += " NAME" * (mended == "%%flow")
    return DefinitionError(f"{reason} Write: {mended}", len(above) + 1, header.index("%"), header)


def with_two_percent_signs(source: str) -> str:
    return _MISTYPED_MAGIC.sub(lambda found: f"{found['margin']}%%flow", source, count=1)


def is_flow_cell(source: str) -> bool:
    return _MAGIC.match(source) is not None


def parse_cell(source: str) -> Cell:
    """Split a ``%%flow`` cell. Raises DefinitionError for a mistake in its first line."""
    start = source.rfind("\n", 0, source.index("%%flow")) + 1
    line = source.count("\n", 0, start) + 1
    header, _, text = source[start:].partition("\n")
    header = header.rstrip()

    def mistake(reason: str, column: int) -> DefinitionError:
        return DefinitionError(reason, line, column, header)

    if slip := _misspelt_header(header):
        raise mistake(*slip)
    (_, _, name, column), *given = _split_at_flags(header)
    if not name:
        raise mistake("a flow needs a name. Write: %%flow NAME", column)
    if problem := name_problem(name):
        meant = re.sub(r"\W+", "_", name).strip("_")
        mended = header[:column] + meant + header[column + len(name) :]
        raise mistake(problem + f". Write: {mended.strip()}" * (not name_problem(meant)), column)

    values: dict[str, Any] = {}
    for flag, flag_column, value, column in given:
        if flag not in FLAGS:
            hint = suggest(flag, FLAGS) or f" Write: {USAGE}"
            raise mistake(f"%%flow has no option {flag}.{hint}", flag_column)
        if flag in values:
            raise mistake(f"{flag} is given twice", flag_column)
        for other in values:
            if why := _CLASHES.get((flag, other)) or _CLASHES.get((other, flag)):
                raise mistake(f"{flag} cannot go with {other}: {why}", flag_column)
        try:
            values[flag] = _value_of(flag, value)
        except ValueError as error:
            raise mistake(str(error), column) from None
    fields = {flag[2:].replace("-", "_"): value for flag, value in values.items()}
    return Cell(header, text, line + 1, name, **fields)


def name_problem(name: str) -> str | None:
    """Why a flow cannot have this name, if it cannot."""
    if name.isidentifier() and not keyword.iskeyword(name):
        return None
    return f"a flow's name becomes a Python variable, and {name!r} cannot be one"


def _misspelt_header(header: str) -> tuple[str, int] | None:
    """Why and where a flag lacks its two dashes, or a character only looks right."""
    # Strings and brackets are blanked, since anything may stand in those.
    bare, depth, done = "", 0, 0
    for piece in _PIECES.finditer(header):
        between = header[done : piece.start()]
        bare += "_" * len(between) if depth > 0 else between
        bare += piece[0] if piece["flag"] else "_" * len(piece[0])
        depth += bool(piece["opening"]) - bool(piece["closing"])
        done = len(header) if piece["comment"] else piece.end()
        if piece["comment"]:
            break
    bare += header[done:]
    for found in _LOOSE_FLAG.finditer(bare):
        before = bare[: found.start()].split()
        flag = f"--{found['word'].replace('_', '-')}"
        may_be_a_value = len(before) < 2 or (not found["dashes"] and "--input" in before)
        if found["dashes"] not in ("", "--") and "--input" not in before:
            import difflib  # slow to import, and seldom needed

            [flag] = difflib.get_close_matches(flag, FLAGS, n=1) or [flag]
        if found["dashes"] != "--" and flag in FLAGS and not may_be_a_value:
            mended = header[: found.start()] + flag + header[found.end() :]
            return f"a flag starts with two plain dashes. Write: {mended.strip()}", found.start()
    if "--input" in bare and (odd := re.search("[\u2018\u2019\u201c\u201d]", bare)):
        return f"{odd[0]} is a curly quote. Write: {plainly(header).strip()}", odd.start()
    return None


def _split_at_flags(header: str) -> Iterator[tuple[str, int, str, int]]:
    """``%%flow`` and then each flag, with its column, the text after it, and that text's column."""
    marks = [("%%flow", header.index("%%flow"), header.index("%%flow") + len("%%flow"))]
    depth, end = 0, len(header)
    for piece in _PIECES.finditer(header):
        if piece["comment"]:
            end = piece.start()
            break
        depth += bool(piece["opening"]) - bool(piece["closing"])
        if piece["flag"] and depth <= 0:
            marks.append((piece["flag"], *piece.span()))
    stops = [*(column for _, column, _ in marks[1:]), end]
    for (flag, column, after), stop in zip(marks, stops, strict=True):
        value = header[after:stop].lstrip()
        yield flag, column, value.rstrip(), stop - len(value)


def _value_of(flag: str, text: str) -> Any:
    if flag == "--input":
        try:
            ast.parse(text, unwarned_filename(), "eval")
        except SyntaxError as error:
            raise ValueError(
                f"--input needs a Python expression, such as rows or [1, 2]: {error.msg}"
            ) from None
        return text
    if flag == "--limit":
        if not re.fullmatch(r"0*[1-9](_?[0-9]){0,17}", text):
            raise ValueError("--limit needs a whole number above 0, such as --limit 10")
        return int(text)
    if text:
        raise ValueError(f"{flag} takes no value")
    return True
