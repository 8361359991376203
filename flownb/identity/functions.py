"""What a function is: its code, the user's code that this reaches, and the data they read."""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import CellType, FunctionType, ModuleType
from typing import Any

from flownb.identity.code import Facts, How, Load, facts_of
from flownb.identity.credentials import is_credential
from flownb.identity.definitions import is_called_by_python, members_of
from flownb.identity.libraries import (
    attribute_of,
    is_users_class,
    is_users_file,
    is_users_namespace,
)
from flownb.identity.objects import ObjectEncoder
from flownb.identity.values import IMMUTABLE, Unreadable, digest, digest_by, is_namespace
from flownb.identity.watching import Watched

_CONTAINERS = (list, dict, set, collections.deque, bytearray)
_READS_GLOBALS_BY_NAME = frozenset({"globals", "eval", "exec"})
_READS_ATTRIBUTES_BY_NAME = frozenset(
    {"vars", "__dict__", "getattr", "asdict", "astuple", "model_dump", "model_dump_json"}
)
ROUGH_OBJECTS = 200  # for each variable
_WORD = re.compile(r"[^\W\d]\w*")


@dataclass
class Description:
    """*parts* has a digest for each function, class and variable, by its name or ``name#2``."""

    parts: dict[str, bytes]
    code_labels: set[str]
    unseen: list[str]  # the objects that count by their class alone
    unreadable: list[str]  # the variables that cannot be told from any other
    facts: Facts  # of all the code together
    watched: Watched
    texts: set[str]  # that its data holds, where that is not large

    @functools.cached_property
    def digest(self) -> bytes:
        return digest(sorted(self.parts.items()))

    def digest_of_code_and(self, labels: Iterable[str]) -> bytes:
        return digest([self.parts.get(label) for label in sorted({*self.code_labels, *labels})])


def changes_between(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """The names of the parts that differ. The function itself has the name ``""``."""
    changed = [label for label in new if old.get(label, new[label]) != new[label]]
    labels = changed or [label for label in (*new, *old) if (label in old) != (label in new)]
    return list(dict.fromkeys(label.partition("#")[0] for label in labels))


class Describer:
    """For one run. It reads large data once, however often that is described.

    Without *code*, functions and classes count by their names, and globals do not count. A
    *rough* description is quick whatever the data, and is good only for naming what has changed.
    """

    def __init__(self, *, code: bool = True, rough: bool = False) -> None:
        self.code, self.rough = code, rough
        # By id: the value, its length, its digest.
        self.large: dict[int, tuple[Any, int, bytes]] = {}

    def describe(self, function: Any, values: Mapping[str, Any] = {}) -> Description:
        """*values* are what it is given besides its input, by their names."""
        known = _Known()
        # What code only adds to is left out, and which code there is depends on what is left in.
        while True:
            before = known.size
            walk = _Walk(self, known)
            description = walk.describe(function, values)
            if known.size == before or not walk.has_guessed:
                return description


class _Known:
    """What the code found so far does."""

    def __init__(self) -> None:
        self.facts = Facts()
        self.uses: dict[Any, set[How]] = collections.defaultdict(set)  # of variables and attributes
        self.words: set[str] = set()
        self._codes: set[bytes] = set()
        self._called: set[str] = set()
        # A method that nothing calls, such as a counter's `report`, reads no attribute.
        self._uncalled: dict[tuple[str, bytes], Facts] = {}

    @property
    def size(self) -> int:
        return len(self._codes) + len(self._called) + sum(map(len, self.uses.values()))

    def add(self, facts: Facts, method: str | None = None) -> None:
        if facts.digest not in self._codes:
            self._codes.add(facts.digest)
            self.facts.take_in(facts)
            self.words.update(*map(_WORD.findall, facts.strings))
        if method is not None and method not in self._called:
            self._uncalled[method, facts.digest] = facts
            return
        for name, how in facts.attributes:
            self.uses[name].add(how)
        self._called |= facts.names
        for place in [place for place in self._uncalled if place[0] in facts.names]:
            if woken := self._uncalled.pop(place, None):
                self.add(woken)


def _is_only_added_to(value: Any, uses: set[How]) -> bool:
    if not uses or "reads" in uses:
        return False
    if "may add" in uses:
        return isinstance(value, _CONTAINERS) and not is_users_class(type(value))
    return not (callable(value) or isinstance(value, ModuleType) or is_users_class(type(value)))


class _Walk:
    """Gives each function, class and variable that it comes to a label, and then a digest."""

    def __init__(self, describer: Describer, known: _Known) -> None:
        self.large, self._code, self._known = describer.large, describer.code, known
        self._is_rough = describer.rough
        self.room: int | None = None
        self._labels: dict[Any, str] = {}
        self._namesakes: collections.Counter[str] = collections.Counter()
        self._todo: collections.deque[tuple[str, Any]] = collections.deque()
        self._alive: list[Any] = []  # so that no id is used twice
        self._methods: dict[int, str] = {}  # those that only the user's code would call
        self.texts: set[str] = set()
        self._current = ""
        self.has_guessed = False  # whether something counts, which code found later may decide
        self._result = Description({}, set(), [], [], known.facts, Watched(), self.texts)

    def describe(self, function: Any, values: Mapping[str, Any]) -> Description:
        result = self._result
        if type(function) is FunctionType and is_users_namespace(function.__globals__):
            self.label_of_function(function, "")
        else:
            self._label("the function", "", lambda: function)
            owner = getattr(function, "__self__", function)
            if not is_users_class(type(owner)):  # whose state is data, and whose class has a label
                result.code_labels.add("")
            result.watched.inside(owner, self.counts)
        for name, value in values.items():
            if not is_credential(name, value):
                self._value(("given", name), name, value)
        while self._todo:
            label, content = self._todo.popleft()
            self._current = label.partition("#")[0]
            self.room = ROUGH_OBJECTS if self._is_rough else None
            try:
                result.parts[label] = digest_by(
                    lambda file: ObjectEncoder(file, self), None, content()
                )
            except Unreadable:
                result.unreadable.append(self._current)
        if self._code:
            self._read_environment()
        return result

    # What the encoder asks

    def label_of_function(self, function: FunctionType, name: str | None = None) -> str:
        self._known.add(facts_of(function.__code__), self._methods.get(id(function)))
        own_name = function.__name__ if name is None else name
        label = self._label(id(function), own_name, lambda: self._function(function))
        self._result.code_labels.add(label)
        return label

    def label_of_class(self, kind: type) -> str:
        label = self._label(id(kind), kind.__name__, lambda: self._class(kind))
        self._result.code_labels.add(label)
        return label

    def labels_of_module(self, module: ModuleType) -> list[tuple[str, str | None]]:
        names = [name for name in vars(module) if not name.startswith("__")] if self._code else []
        prefix = f"{module.__name__}."
        return [(name, self._global(vars(module), name, (), "reads", prefix)) for name in names]

    def counts(self, attribute: str, value: Any) -> bool:
        """Whether an attribute of one of the user's objects does."""
        known = self._known
        if is_credential(attribute.lstrip("_"), value):
            return False
        if attribute in known.words or not _READS_ATTRIBUTES_BY_NAME.isdisjoint(known.facts.names):
            return True
        return self._is_read(value, known.uses.get(attribute, set()))

    def _is_read(self, value: Any, uses: set[How]) -> bool:
        self.has_guessed |= "reads" not in uses
        return not _is_only_added_to(value, uses)

    def cannot_see_into(self, value: Any) -> None:
        kind = type(value).__name__
        told = f"{self._current} (a {kind})" if self._current else f"a {kind}"
        if told not in self._result.unseen:
            self._result.unseen.append(told)

    # Parts

    def _label(self, key: Any, name: str, content: Any) -> str:
        if key not in self._labels:
            earlier, self._namesakes[name] = self._namesakes[name], self._namesakes[name] + 1
            self._labels[key] = f"{name}#{earlier}" if earlier else name
            self._todo.append((self._labels[key], content))
            self._alive.append(content)
        return self._labels[key]

    def _value(self, key: Any, name: str, value: Any) -> str:
        if key not in self._labels:
            if not self._is_rough:
                self._result.watched.inside(value, self.counts)
            if value is os.environ or value is os.getenv:
                self._known.facts.names.add("environ")
        return self._label(key, name, lambda: value)

    def _function(self, function: FunctionType) -> Any:
        code, names = function.__code__, function.__globals__
        facts = facts_of(code)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        variables = [
            self._cell(cells[load.name], load)
            if not load.is_global
            else self._code and self._global(names, load.name, load.attributes, load.how)
            for load in facts.loads
        ]
        wrapped = vars(function).get("__wrapped__")
        if not self._code:
            closure = sorted(set(filter(None, variables)))
            return function.__name__, closure, wrapped
        self._result.watched.attributes(function, "__code__", *_kinds_of_default(function))
        by_name = [self._global(names, name, (), "reads") for name in _named_in_text(function)]
        imported = [list(self._imported(names, *each)) for each in facts.imports]
        read = self._known.facts.names
        self.has_guessed |= bool(vars(function))
        own = {
            at: each for at, each in vars(function).items() if at in read and self.counts(at, each)
        }
        declared = _defaults_of(function), _annotations_of(function), function.__doc__, own, wrapped
        return facts.digest, variables, by_name, imported, declared

    def _class(self, kind: type) -> Any:
        members = members_of(kind)
        for name, member in members.items():
            function = member.fget if type(member) is property else member
            function = member.__func__ if type(member) in (staticmethod, classmethod) else function
            if type(function) is FunctionType and id(function) not in self._labels:
                if not is_called_by_python(kind, name):
                    self._methods[id(function)] = name
                self._known.add(facts_of(function.__code__), self._methods.get(id(function)))
        if not self._code:  # its methods still say which attributes are only added to
            return kind.__qualname__
        counted = {name: each for name, each in members.items() if self.counts(name, each)}
        for name in counted.keys() & vars(kind).keys():
            if not callable(counted[name]) and not name.startswith("__"):
                self._result.watched.item(vars(kind), name)
        return kind.__name__, kind.__bases__, type(kind), counted

    def _cell(self, cell: CellType, load: Load) -> str | None:
        try:
            value = cell.cell_contents
        except ValueError:
            return None
        if isinstance(value, ModuleType) and load.attributes and self._code:
            return self._in_module(value, load.attributes, load.how, f"{load.name}.")
        if not self._counts_variable(id(cell), load.name, value, load.how):
            return None
        self._result.watched.attributes(cell, "cell_contents")
        return self._with_setting(id(cell), load.name, value, load.attributes)

    def _global(
        self,
        names: Mapping[str, Any],
        name: str,
        attributes: tuple[str, ...],
        how: How,
        prefix: str = "",
    ) -> str | None:
        if name not in names or name in ("__name__", "__file__"):
            return None
        value, key = names[name], (id(names), name)
        if isinstance(value, ModuleType) and attributes:
            self._result.watched.item(names, name)
            return self._in_module(value, attributes, how, f"{prefix}{name}.")
        if not self._counts_variable(key, name, value, how):
            return None
        self._result.watched.item(names, name)
        return self._with_setting(key, prefix + name, value, attributes)

    def _in_module(
        self, module: ModuleType, attributes: tuple[str, ...], how: How, prefix: str
    ) -> str | None:
        first, *rest = attributes
        if not is_users_namespace(vars(module)) or first not in vars(module):
            return self._value(id(module), prefix[:-1], module)
        if how == "reads" and rest and rest[0] in ("append", "extend", "add", "update"):
            how = "may add"
        return self._global(vars(module), first, tuple(rest), how, prefix)

    def _counts_variable(self, key: Any, name: str, value: Any, how: How) -> bool:
        uses = self._known.uses[key]
        uses.add(how)
        return not is_credential(name, value) and self._is_read(value, uses)

    def _with_setting(self, key: Any, name: str, value: Any, attributes: tuple[str, ...]) -> str:
        """A library's object may not show all that the code reads of it, as in ``slider.value``."""
        label = self._value(key, name, value)
        if attributes and not is_users_class(type(value)) and not is_namespace(value):
            setting = attribute_of(value, attributes[0])
            is_plain = type(setting) in IMMUTABLE or type(setting) in (tuple, list, dict)
            if is_plain and setting is not None and not is_credential(attributes[0], setting):
                own = self._value((key, attributes[0]), f"{name}.{attributes[0]}", setting)
                return f"{label} {own}"
        return label

    def _imported(
        self, names: Mapping[str, Any], module: str, level: int, taken: tuple[str, ...]
    ) -> Iterator[str | None]:
        """What an import statement in a function takes from the user's own modules."""
        with contextlib.suppress(Exception):  # the call will say what is wrong
            module = importlib.util.resolve_name("." * level + module, names.get("__package__"))
            if not _is_users_module(module.partition(".")[0]):
                return
            found = __import__(module, fromlist=taken)
            yield from (self._global(vars(found), at, (), "reads", f"{module}.") for at in taken)
            if not taken:
                yield self._value(id(found), found.__name__, found)

    def _read_environment(self) -> None:
        facts, result = self._known.facts, self._result
        if {"environ", "getenv"}.isdisjoint(facts.names):
            return
        texts = facts.strings | self.texts
        pieces = [text for text in texts if 2 < len(text) < 64] * facts.builds_variable_names
        for name, value in list(os.environ.items()):
            is_named = name in texts or any(piece in name for piece in pieces)
            if is_named and not is_credential(name, value):
                result.parts[f"the environment variable {name}"] = digest(value)
                result.watched.equal(os.environ, name)


def _is_users_module(name: str) -> bool:
    if name in sys.modules:
        return is_users_namespace(vars(sys.modules[name]))
    spec = importlib.util.find_spec(name)
    file = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    return bool(file and name not in sys.stdlib_module_names and is_users_file(file))


def _named_in_text(function: FunctionType) -> list[str]:
    """The globals that it may read by name: in ``eval``, a query's ``@name``, a quoted type."""
    facts, names = facts_of(function.__code__), function.__globals__
    texts = [each for each in _annotations_of(function).values() if isinstance(each, str)]
    if not _READS_GLOBALS_BY_NAME.isdisjoint(facts.names):
        read = (names.get(load.name) for load in facts.loads if load.is_global)
        texts += [*facts.strings, *(each for each in read if isinstance(each, str))]
    if "query" in facts.names:
        texts += [word for text in facts.strings for word in re.findall(r"@(\w+)", text)]
    return sorted({word for text in texts for word in _WORD.findall(text)})


def _kinds_of_default(function: FunctionType) -> list[str]:
    return [name for name in ("__defaults__", "__kwdefaults__") if getattr(function, name)]


def _defaults_of(function: FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[: code.co_argcount][::-1]
    return dict(zip(names, defaults[::-1], strict=False)) | (function.__kwdefaults__ or {})


def _annotations_of(function: FunctionType) -> dict[str, Any]:
    try:
        return function.__annotations__
    except NameError:  # they are evaluated late, and name what only type checkers know
        return {}
