"""The class for steps that hold messages back, and send them on together."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from flownb.engine.define.component import Structural

# A group that is ready to go: its port, a handle for each message, and the messages.
Ready = tuple[str, list[Any], list[Any]]


class Sieve(Structural):
    """Lets the first message of each key go on. A resume needs its keys, so the engine runs it."""

    role = "holder"
    key: Any = None


class Collector(Structural):
    """A component that holds messages, and says which of them go on together.

    A held message keeps its item pending, and the item then shares the fate of its group. Each
    run of the loop around the step has its own copy of the component. That is called by one
    thread at a time, and gets the messages in input order.
    """

    role = "holder"
    tags: ClassVar[Sequence[str]] = ("gather",)
    refused_options: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("retry", "timeout", "once", "cache"), "put it on the step after it, which gets each group"
    )

    key: Any = None
    """A field name, a function or an expression, for what ``add`` gets in place of a message."""
    seconds: float | None = None
    """How long a message is held before ``expire`` is called for it."""
    held: dict[Hashable, Any]
    """The messages that have not been sent or dropped, oldest first, by their handles."""
    size = 0
    """The messages in a usual group, if known. A parallel loop may then get further ahead."""
    ready: list[Ready]  # the engine's

    def start(self) -> None:
        """Set up this copy's state. Called before the first message, and again after ``flush``."""

    def add(self, port: str, key: Any, handle: Any) -> None:
        """A message has come on *port*, and is now held. *key* is its key, or else itself."""

    def expire(self, handle: Any) -> None:
        """The oldest message has waited ``seconds``. Send or drop it, with any others."""
        self.flush()
        self.start()

    def flush(self) -> None:
        """No more will come. Send or drop all that is held."""
        self.send(self.held)

    def combine(self, port: str, messages: Sequence[Any]) -> Any:
        """The one message that a group sends. It depends on these and the settings alone."""
        return list(messages)

    def send(self, handles: Iterable[Any], port: str = "out") -> None:
        """Let these messages go on as one group, once this call of the component has returned."""
        members, held = [*handles], self.held
        if handles is held:
            messages = [*held.values()]
            held.clear()
        else:
            messages = []
            try:
                for member in members:
                    messages.append(held.pop(member))
            except KeyError:
                held.update(zip(members, messages, strict=False))
                raise LookupError(
                    f"{self.name} can send only what it holds, and only once"
                ) from None
        if members:
            self.ready.append((port, members, messages))

    def drop(self, handles: Iterable[Any]) -> None:
        """Let these messages go nowhere. They are counted as dropped."""
        for handle in list(handles):
            self.send((handle,), "")
