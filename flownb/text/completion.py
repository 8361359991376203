"""What can be typed next in a flow's text. The text may be unfinished; none of it is evaluated."""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from flownb.engine import OPTIONS, Component, Declaration, declaration_of, shape_of
from flownb.steps import registry
from flownb.text.binder import component_named, setting_names
from flownb.text.namespace import Namespace
from flownb.text.syntax import Namer

Completion = tuple[str, str]

_PIECE = re.compile(
    r"""(?P<text>\#[^\n]*
        |\"\"\"(?:\\.|[^\\])*?(?:\"\"\"|\Z) | '''(?:\\.|[^\\])*?(?:'''|\Z)
        |"(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])*'?)
      |\\\n | [^\#"'\\()\[\]{}\n]+ | .""",
    re.VERBOSE | re.DOTALL,
)
_STEP = re.compile(r"(?:(?P<label>\w+)\s*=\s*)?(?P<callee>\w[\w.]*)")


class _Line(NamedTuple):
    """A logical line. In *plain*, strings and all inside a second bracket are left out."""

    margin: int
    plain: str
    written: str
    depth: int  # of the brackets still open at its end


def complete(text_before_cursor: str, full_text: str, names: Mapping[str, Any]) -> list[Completion]:
    """Each ``(text, kind)`` that can replace the letters just before the cursor.

    The kinds are step, function, port, setting, option and keyword. Where the user is writing
    Python or a string, there is nothing: that is for the shell to complete.
    """
    *above, line = _lines(text_before_cursor + "\0")
    if not line.plain.endswith("\0"):
        return []
    word = re.split(r"\W", line.plain[:-1])[-1]
    before = line.plain[: len(line.plain) - len(word) - 1]
    try:
        found = list(_candidates(line, before, above, full_text, Namespace(names)))
    except ImportError:  # a broken component is reported when the cell runs
        return []
    hidden = () if word.startswith("_") else "_"
    kinds: dict[str, str] = {}
    for text, kind in found:
        if text.startswith(word) and not text.startswith(hidden):
            kinds.setdefault(text, kind)
    return list(kinds.items())


def _candidates(
    line: _Line, before: str, above: list[_Line], full_text: str, namespace: Namespace
) -> Iterator[Completion]:
    steps = _steps(full_text)
    if options := re.search(r"\swith\b(.*)", before, re.DOTALL):
        if re.fullmatch(r"\s*\(\s*|\s+" if line.depth else r"\s+", options[1]) or (
            before.rstrip().endswith(",")
            and bool(line.depth) == options[1].lstrip().startswith("(")
        ):
            names = [name for name, row in OPTIONS.items() if row.on_wires or "->" not in before]
            yield from _keywords(names, options[1], "option")
    elif line.depth:
        if (step := _STEP.match(before)) and re.search(r"[(,]\s*\Z", before):
            yield from _keywords(_parameters(step["callee"], namespace), before, "setting")
    elif before == ".":
        owner = next((each for each in reversed(above) if 0 <= each.margin < line.margin), None)
        yield from _ports(owner, "out", namespace)
    elif (end := re.search(r"(?:\A|->)\s*(\w+)\.\Z", before)) and (
        "->" in before or (end[1] in steps and not inspect.ismodule(namespace.names.get(end[1])))
    ):
        yield from _ports(steps.get(end[1]), "in" if "->" in before else "out", namespace)
    elif before.rstrip().endswith("->"):
        yield from ((name, "step") for name in steps)
    elif start := re.fullmatch(r"(\w+\s*=\s*)?(?:([\w.]+)\.)?", before):
        yield from _callables(start[2], namespace)
        if not before:
            yield from (
                (name, "step") for name, step in steps.items() if step.plain != line.plain[:-1]
            )
    elif re.search(r"[\w)]\s+\Z", before):
        yield "with", "keyword"


def _lines(text: str) -> Iterator[_Line]:
    plain, written, depth = "", "", 0
    for piece in _PIECE.finditer(text + "\n"):
        token = piece[0]
        if token == "\n" and not depth:
            yield _line(plain, written, 0)
            plain = written = ""
            continue
        written += token
        depth = max(0, depth + (token in "([{") - (token in ")]}"))
        if piece["text"]:
            plain += "" if token.startswith("#") else '""'
        elif depth <= 1 and piece.end() <= len(text):
            plain += " " if token == "\\\n" else token
    if written:
        yield _line(plain, written, depth)


def _line(plain: str, written: str, depth: int) -> _Line:
    bare = plain.lstrip()
    return _Line(len(plain) - len(bare) if bare else -1, bare, written, depth)


def _steps(text: str) -> dict[str, _Line]:
    lines = [line for line in _lines(text) if "->" not in line.plain]
    matches = [(found, line) for line in lines if (found := _STEP.match(line.plain))]
    namer = Namer(found["label"] for found, _ in matches if found["label"])
    return {
        found["label"] or namer.take(found["callee"].rpartition(".")[2]): line
        for found, line in matches
        if found["callee"] != "pass" and not found["callee"].endswith(".")
    }


def _keywords(names: Iterable[str], written: str, kind: str) -> Iterator[Completion]:
    given = re.findall(r"[\s(,](\w+)\s*=", written)
    return ((f"{name}=", kind) for name in names if name not in given)


def _value(dotted: str, namespace: Namespace) -> Any:
    try:
        return namespace.look_up(dotted)
    except (NameError, AttributeError):
        return None


def _callables(owner: str | None, namespace: Namespace) -> Iterator[Completion]:
    if owner in (None, "flownb"):
        yield from ((name, "step") for name in registry.names())
    if owner is None:
        values = {name: namespace[name] for name in namespace.known() if name != "filter"}
        for name, value in sorted(values.items(), key=lambda pair: pair[0] not in namespace.names):
            is_error = isinstance(value, type) and issubclass(value, BaseException)
            if callable(value) and not is_error:
                yield name, "function"
    elif owner != "flownb" and (holder := _value(owner, namespace)) is not None:
        for name in dir(holder):
            # Statically, so that no property runs.
            member = inspect.getattr_static(holder, name, None)
            if callable(member) or isinstance(member, classmethod):
                yield name, "function"


def _parameters(callee: str, namespace: Namespace) -> list[str]:
    if kind := component_named(callee, namespace):
        return setting_names(kind)
    function = _value(callee, namespace)
    shape = shape_of(function) if callable(function) else None
    if shape is None or shape.signature is None:
        return []
    own = [
        each for name, each in shape.signature.parameters.items() if name != shape.context_parameter
    ]
    return [
        each.name
        for each in own[1:]
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    ]


def _ports(line: _Line | None, direction: str, namespace: Namespace) -> Iterator[Completion]:
    step = _STEP.match(line.plain) if line else None
    if line is None or step is None:
        return
    if kind := component_named(step["callee"], namespace):
        names = _component_ports(kind, line, direction)
    else:
        declared = declaration_of(_value(step["callee"], namespace)) or Declaration()
        names = ["in"] if direction == "in" else ["out", *declared.ports, "error"]
    yield from ((name, "port") for name in names)


def _component_ports(kind: type[Component], line: _Line, direction: str) -> list[str]:
    names: list[str] = []
    if kind.name == "route" and direction == "out":
        arguments = line.plain.partition("(")[2].partition(")")[0]
        names = [*re.findall(r"(?:\A|,)\s*(\w+)\s*=(?!=)", arguments), "default"]
    elif kind.name == "join":
        listed = "".join(re.findall(r"ports\s*=\s*[\[(]([^\])]*)", line.written))
        names = re.findall(r"\w+", listed) if direction == "in" else ["out", "unmatched"]
    else:
        # Ports that depend on settings are not known until the arguments are evaluated.
        with contextlib.suppress(AttributeError):
            names = [
                port.name for port in object.__new__(kind).ports if port.direction == direction
            ]
    if direction == "in":
        return [*(names or ["in"]), "_settings", "_control"]
    return [*names, *(["error"] if kind.role == "step" else []), "_control"]
