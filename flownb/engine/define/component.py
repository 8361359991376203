"""Steps that are classes. Each built-in is one, as a user's component is."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast

from flownb.engine.calls.context import Context
from flownb.engine.calls.readers import Reader
from flownb.engine.record.loops import LoopRecord
from flownb.graph.model import Port, Role

if TYPE_CHECKING:
    from pydantic import BaseModel


def summary_of(doc: str | None) -> str:
    return " ".join(inspect.cleandoc(doc or "").partition("\n\n")[0].split())


def _snake_case(name: str) -> str:
    if name.isascii() and name.isalpha() and name.istitle():  # as the bases below are
        return name.lower()
    from pydantic.alias_generators import to_snake

    return to_snake(name)


class _NoSettings:
    """Stands for the model of a component that has none, which is imported on first use."""

    def __get__(self, *_: object) -> type[BaseModel]:
        from flownb.engine.define.settings import BuiltInSettings

        return BuiltInSettings


@dataclass(frozen=True)
class Lazy:
    """An argument that is evaluated each time it is needed, as a ``for`` does with its source."""

    evaluate: Callable[[], Any]
    text: str
    is_name: bool  # bare or dotted
    repeats_no_work: Callable[[], bool]  # if it is evaluated again now


class Component:
    """A step with settings, state and typed ports. Each step in a flow has its own instance.

    The step's arguments fill ``Settings``, positional ones in the order of its fields.
    ``ports`` may be a property that depends on ``self.settings``. An ``error`` port and the
    system ports are added for you.
    """

    name: ClassVar[str]  # default: the class's name in snake case
    description: ClassVar[str]  # default: the docstring's first paragraph
    tags: ClassVar[Sequence[str]] = ()
    Settings: ClassVar[type[BaseModel]] = cast(Any, _NoSettings())

    role: ClassVar[Role] = "step"
    lazy_arguments: ClassVar[tuple[str, ...]] = ()  # these arrive as Lazy, unless they are literals
    refused_options: ClassVar[Mapping[str, str]] = {}  # each with what to do instead

    settings: Any
    may_block = True  # so among async steps it needs a thread
    splits = True  # whether it may send several messages for one

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = _snake_case(cls.__name__)
        if "description" not in vars(cls):
            cls.description = summary_of(cls.__doc__)

    @property
    def ports(self) -> Sequence[Port]:
        return (Port.input(), Port.output())

    def handle(self, ctx: Context, port: str, message: Any) -> Any:
        """Take *message* from the in-port *port*, and send with ``ctx.emit``.

        If nothing was emitted, a result other than None goes on as a function's does.
        """
        raise NotImplementedError(f"{type(self).__name__} needs handle(self, ctx, port, message)")

    def on_settings(self, settings: Any) -> None:
        """Called before any message, and again on a change. Raise to reject *settings*."""

    def on_control(self, ctx: Context, message: Any) -> None:
        """Take a button press. ``ctx.emit("_control", state)`` shows state on the canvas."""

    def templates(self) -> Sequence[Any]:
        """Its compiled templates that read the arriving message, to be checked before a run."""
        return ()


class Transform(Component):
    """A component that is one function of the message, so it runs as a user's function does."""

    reader: Reader
    splits = False

    def templates(self) -> Sequence[Any]:
        return [self.reader.template] if self.reader.template else []


class Switch(Component):
    """A component that passes the message on unchanged, by the first test that holds."""

    splits = False
    cases: Sequence[tuple[Reader, str]] = ()  # each test with its port
    otherwise: str | None = None  # the port when none holds; None drops the message

    def templates(self) -> Sequence[Any]:
        return [test.template for test, _ in self.cases if test.template]


class Structural(Component):
    """A component that has no ``handle``. The engine does its work, by its role and its class."""

    splits = False


class Looping(Structural):
    """Runs its body for each item. It says what the items and the messages are."""

    role = "loop"
    parallel = 1
    stops = True
    max_errors: int | None = None
    budget: Mapping[str, float] | None = None
    lazy: Lazy | None = None  # its source, where that does not come from the message
    wraps_items = False
    tells_position = False  # in the messages that it wraps them in

    def unpack(self, message: Any, place: Any) -> tuple[Any, Any]:
        """The source, and a context that all its items share."""
        raise NotImplementedError

    def envelope(self, record: LoopRecord) -> Callable[[int, Any], Any]:
        """What makes the message for an index and an item, if it ``wraps_items``."""
        raise NotImplementedError

    def done(self, record: LoopRecord) -> Any:
        """The message for the ``done`` port."""
        raise NotImplementedError


class Writer(Structural):
    """Takes messages out of the flow for good, into one file."""

    ends_items = True
    path: Path
    format: str | None
    sheet: str | None
    guards: bool
    keeps_older_file: bool
