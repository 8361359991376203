"""The steps that decide whether a message goes on, and where."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic import ConfigDict, Field

from flownb.engine import BuiltInSettings, Switch, reader_of_test
from flownb.graph.model import SIDE_PORTS, Port
from flownb.steps.registry import register


@register
class Where(Switch):
    """Passes on the messages that a test holds for. The rest are dropped, which is no failure."""

    class Settings(BuiltInSettings):
        test: Any = Field(description='A function of the message, or an "{{expression}}".')

    tags = ("filter",)

    def on_settings(self, settings: Any) -> None:
        self.cases = [(reader_of_test(settings.test), "out")]


@register
class Drop(Switch):
    """Drops every message. A dropped item is counted, and is no failure."""

    tags = ("filter",)

    @property
    def ports(self) -> Sequence[Port]:
        return (Port.input(),)


@register
class Route(Switch):
    """Given `port=test, ...`, sends on the first port whose test holds, else on `default`."""

    class Settings(BuiltInSettings):
        model_config = ConfigDict(extra="allow")

    tags = ("branch",)
    otherwise = "default"

    @property
    def ports(self) -> Sequence[Port]:
        names = [*(port for _, port in self.cases), "default"]
        return (Port.input(), *map(Port.output, names))

    def on_settings(self, settings: Any) -> None:
        tests = settings.model_extra
        if not tests:
            raise ValueError("it needs a port and its test, as in route(big=lambda n: n > 9)")
        for port in tests:
            if port in ("default", *SIDE_PORTS) or port.startswith("_"):
                raise ValueError(f"{port!r} has a meaning of its own. Give the port another name.")
        self.cases = [(reader_of_test(test), port) for port, test in tests.items()]
