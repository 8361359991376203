"""What a function's bytecode does, apart from where and how it is laid out.

Bytecode is what runs. Source text may be missing, or may have been edited since it was imported.
"""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Literal, NamedTuple

from flownb.identity.values import digest

# These differ with the layout, or with what else was compiled at the same time.
_NO_EFFECT = frozenset(
    {"NOP", "RESUME", "EXTENDED_ARG", "CACHE", "PRECALL", "PUSH_NULL", "NOT_TAKEN", "LOAD_CLOSURE"}
)
_SAME_AS = {
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_CLASSDEREF": "LOAD_DEREF",
    "LOAD_FROM_DICT_OR_DEREF": "LOAD_DEREF",
    "LOAD_FROM_DICT_OR_GLOBALS": "LOAD_GLOBAL",
    "LOAD_NAME": "LOAD_GLOBAL",
}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs})
_BY_NAME = frozenset({*dis.hasname, *dis.haslocal, *dis.hasfree})
_KINDS_OF_FUNCTION = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)
_ADDERS = frozenset(
    {"append", "appendleft", "extend", "extendleft", "insert", "add", "update", "write"}
)

Position = tuple[int, int]  # a line and a column
NOWHERE = (-1, -1)
# "adds" stores into the value, or calls an adder and discards its result. "may add" calls an adder.
How = Literal["reads", "adds", "may add"]


class Op(NamedTuple):
    name: str
    value: Any
    start: Position
    end: Position


class Load(NamedTuple):
    """A global or a closure variable, with the attributes that are taken from it straight away."""

    is_global: bool
    name: str
    attributes: tuple[str, ...]
    how: How


@dataclass
class Facts:
    """Of one code object, with those inside it."""

    digest: bytes = b""
    loads: list[Load] = field(default_factory=list)
    attributes: set[tuple[str, How]] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    imports: list[tuple[str, int, tuple[str, ...]]] = field(default_factory=list)  # level, names
    names: set[str] = field(default_factory=set)  # each global and attribute that it mentions
    results_used: set[str] = field(default_factory=set)  # of the methods that it calls
    builds_variable_names: bool = False  # for the environment

    def take_in(self, other: Facts) -> None:
        """What is so of the code wherever it stands."""
        self.attributes |= other.attributes
        self.strings |= other.strings
        self.names |= other.names
        self.results_used |= other.results_used
        self.builds_variable_names |= other.builds_variable_names


@functools.lru_cache(maxsize=1024)
def operations(code: CodeType) -> tuple[list[Op], list[tuple[int, ...]]]:
    """The instructions, with each jump's target as an index, and the table of handlers likewise."""
    ops: list[Op] = []
    index_at: dict[int, int] = {}
    jumps = []
    for each in (bytecode := dis.Bytecode(code)):
        index_at[each.offset] = len(ops)
        if each.opname in _NO_EFFECT:
            continue
        at = each.positions or dis.Positions()
        start, end = (
            _position(at.lineno, at.col_offset),
            _position(at.end_lineno, at.end_col_offset),
        )
        if each.opname in _PAIRS:  # its place is that of the first
            first, second = _PAIRS[each.opname]
            ops += [Op(first, each.argval[0], start, end), Op(second, each.argval[1], start, end)]
            continue
        name = _SAME_AS.get(each.opname, each.opname)
        value: Any = each.arg
        if each.opcode in dis.hasconst:
            value = code.co_consts[each.arg or 0]
        elif each.opcode in _JUMPS:
            jumps.append((len(ops), each.argval))
        elif each.opcode in _BY_NAME:
            value = each.argval
        elif name == "LOAD_SMALL_INT":
            name = "LOAD_CONST"
        elif name == "BINARY_OP" and each.argrepr == "[]":
            name, value = "BINARY_SUBSCR", None
        if name == "STORE_NAME" and value == "__firstlineno__":
            ops[-1] = ops[-1]._replace(value=0)
        ops.append(Op(name, value, start, end))

    def index(offset: int) -> int:
        return index_at.get(offset, len(ops))

    for place, target in jumps:
        ops[place] = ops[place]._replace(value=index(target))
    handlers: Any = bytecode.exception_entries  # type: ignore[attr-defined]
    covered = {
        place: (index(each.target), each.depth, each.lasti)
        for each in handlers
        for place in range(index(each.start), index(each.end))
    }
    return ops, [(place, *handler) for place, handler in sorted(covered.items())]


@functools.lru_cache(maxsize=1024)
def facts_of(code: CodeType) -> Facts:
    ops, handlers = operations(code)
    facts, written = Facts(), []
    how_of = _Uses(ops).how
    for place, op in enumerate(ops):
        value = op.value
        if isinstance(value, CodeType):
            facts.take_in(inner := facts_of(value))
            facts.loads += [at for at in inner.loads if at.is_global or at.name in code.co_freevars]
            facts.imports += inner.imports
            value = inner.digest
        elif op.name in ("LOAD_CONST", "RETURN_CONST"):
            facts.strings.update(_strings_in(value))
        elif op.name == "LOAD_GLOBAL" or (op.name == "LOAD_DEREF" and value in code.co_freevars):
            chain = tuple(attributes_after(ops, place))
            facts.loads.append(Load(op.name == "LOAD_GLOBAL", value, chain, how_of(place)))
        elif op.name == "LOAD_ATTR":
            facts.attributes.add((value, how_of(place)))
            if not _is_discarded_call(ops, place):
                facts.results_used.add(value)
        elif op.name == "IMPORT_NAME":
            facts.imports.append((value, ops[place - 2].value, ops[place - 1].value or ()))
        if op.name in ("LOAD_GLOBAL", "LOAD_ATTR"):
            facts.names.add(value)
            if value in ("environ", "getenv"):
                facts.builds_variable_names |= not _is_given_a_constant(ops, place)
        written.append((op.name, value))
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    signature = *counts, code.co_flags & _KINDS_OF_FUNCTION, parameters_of(code)
    facts.digest = digest((signature, written, handlers))
    return facts


def _position(line: int | None, column: int | None) -> Position:
    return NOWHERE if line is None or column is None else (line, column)


def parameters_of(code: CodeType) -> tuple[str, ...]:
    stars = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars]


def attributes_after(ops: list[Op], place: int) -> Iterator[str]:
    while ops[(place := place + 1)].name == "LOAD_ATTR":
        yield ops[place].value


def _strings_in(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for part in constant:
            yield from _strings_in(part)


def _is_given_a_constant(ops: list[Op], place: int) -> bool:
    after = ops[place + 1 : place + 4]
    after = after[1:] if after[0][:2] == ("LOAD_ATTR", "get") else after
    is_whole = len(after) > 1 and after[1].name in ("BINARY_SUBSCR", "CALL", "LOAD_CONST")
    return after[0].name == "LOAD_CONST" and is_whole


def _is_discarded_call(ops: list[Op], method: int) -> bool:
    """Whether the method that is loaded there is called, as a statement."""
    start = ops[method].start
    for place in range(method + 1, len(ops) - 1):
        if NOWHERE < ops[place].start < start or start == NOWHERE:
            break
        if ops[place].name.startswith("CALL") and ops[place].start == start:
            return ops[place + 1].name == "POP_TOP"
    return False


class _Uses:
    """Tells a load that only adds to a value by its place in the source, which no Python changes.

    The value that a statement stores into, or calls an adder of, starts where that target starts.
    """

    def __init__(self, ops: list[Op]) -> None:
        self._ops = ops
        self._stores: dict[Position, list[Op]] = {}
        self._adders: dict[Position, Position] = {}
        for place, op in enumerate(ops):
            if op.name.startswith("STORE_"):
                self._stores.setdefault(op.start, []).append(op)
            elif op.name == "LOAD_ATTR" and op.value in _ADDERS and _is_discarded_call(ops, place):
                self._adders[op.start] = op.end

    def how(self, place: int) -> How:
        op, after = self._ops[place : place + 2]
        if NOWHERE in (op.start, op.end):
            return "reads"
        is_target = any(
            store.end > op.end or (store.end == op.end and store.value == op.value)
            for store in self._stores.get(op.start, ())
        )
        if is_target or self._adders.get(op.start, op.end) > op.end:
            return "adds" if self._only_leads_there(place) else "reads"
        is_adder = after.name == "LOAD_ATTR" and after.value in _ADDERS and after.start == op.start
        return "may add" if is_adder else "reads"

    def _only_leads_there(self, place: int) -> bool:
        """False for the likes of ``pool.pop().used = True``, which calls something on the way."""
        start = self._ops[place].start
        for op in self._ops[place + 1 :]:
            if op.start == start:
                if op.name.startswith("STORE_") or (op.name == "LOAD_ATTR" and op.value in _ADDERS):
                    return True
                if op.name.startswith("CALL"):
                    return False
        return False
