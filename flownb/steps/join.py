"""The step that matches messages by key."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import repeat
from typing import Any

from pydantic import Field

from flownb.engine import BuiltInSettings, Collector, key_reader
from flownb.graph.model import Port
from flownb.steps.registry import register


@register
class Join(Collector):
    """Holds messages until each port has one with the same key, then sends `{port: message}`.

    Equal keys queue. What is left at the end leaves by `unmatched`, or is counted as dropped.
    """

    class Settings(BuiltInSettings):
        on: Any = Field(description='The key: a field name, a function or an "{{expression}}".')
        ports: list[str] = Field(min_length=2, description="The names of its in-ports.")
        seconds: float | None = Field(
            None, gt=0, allow_inf_nan=False, description="The longest wait for a partner."
        )

    @property
    def ports(self) -> Sequence[Port]:
        outputs = (Port.output(), Port.output("unmatched", side="bottom"))
        return (*map(Port.input, self.settings.ports), *outputs)

    def on_settings(self, settings: Any) -> None:
        names = settings.ports
        if len(set(names)) < len(names) or not all(n.isidentifier() and n[0] != "_" for n in names):
            raise ValueError(f"its ports need different names, such as ['left', 'right']: {names}")
        key_reader(settings.on)  # a wrong key shows now
        self.key, self.seconds, self._names = settings.on, settings.seconds, tuple(names)

    def start(self) -> None:
        # For each port, the handles that wait, by key. Most keys have one, and are spared a queue.
        self._waiting: dict[str, dict[Any, Any]] = {port: {} for port in self._names}
        self._ports = {
            port: (place, own, [other for other in self._waiting.values() if other is not own])
            for place, (port, own) in enumerate(self._waiting.items())
        }
        self._keys: dict[Any, Any] = {}  # by handle, for those that can expire

    def add(self, port: str, key: Any, handle: Any) -> None:
        place, own, others = self._ports[port]
        for waiting in others:
            if key not in waiting:
                if (first := own.setdefault(key, handle)) is not handle:
                    own[key] = queue = first if type(first) is deque else deque([first])
                    queue.append(handle)
                if self.seconds is not None:
                    self._keys[handle] = key
                return None
        if len(others) == 1:  # the usual two ports, in half the time
            if type(first := waiting[key]) is deque or self._keys:
                first = self._first(waiting, key)
            else:
                del waiting[key]
            return self.send((first, handle) if place else (handle, first))
        match = list(map(self._first, others, repeat(key)))
        return self.send([*match[:place], handle, *match[place:]])

    def _first(self, waiting: dict[Any, Any], key: Any) -> Any:
        handle = waiting[key]
        if type(handle) is not deque:
            del waiting[key]
        elif len(handle) == 1:
            handle = waiting.pop(key)[0]
        else:
            handle = handle.popleft()
        if self._keys:
            del self._keys[handle]
        return handle

    def expire(self, handle: Any) -> None:
        """Those on other ports that were waiting with it go too."""
        key = self._keys[handle]
        for waiting in self._waiting.values():
            if key in waiting:
                self.send([self._first(waiting, key)], "unmatched")

    def flush(self) -> None:
        for lonely in list(self.held):
            self.send([lonely], "unmatched")

    def combine(self, port: str, messages: Sequence[Any]) -> Any:
        names = self._names
        if port != "out":
            return messages[0]
        if len(names) == 2:  # a third of the time
            return {names[0]: messages[0], names[1]: messages[1]}
        return dict(zip(names, messages, strict=True))
