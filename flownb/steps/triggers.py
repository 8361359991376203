"""The steps that head a served chain. Each only passes its message on; a Server fires it."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from flownb.engine import BuiltInSettings, Reader, Transform, private_copy
from flownb.errors import suggest
from flownb.graph.model import CONTROL_PORT, Port
from flownb.masking import remember_secret
from flownb.steps.registry import register

if TYPE_CHECKING:
    from flownb.engine import Context

SHORTEST_TICK_SECONDS = 0.001
LONGEST_TICK_SECONDS = 366 * 24 * 3600
MOST_REQUESTS_AT_ONCE = 1000

_TICK_MESSAGE = Field(None, description="What it sends. Left out: {tick, time}.")


class Trigger(Transform):
    """In a plain run it fires once: with the run's message, or without one, with its own."""

    role = "trigger"
    tags: ClassVar[Sequence[str]] = ("trigger",)
    refused_options: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("retry", "timeout", "rate", "executor", "module", "batch"),
        "put it on the step that does the work",
    )

    def __init__(self) -> None:
        self.reader = Reader(lambda message: self.own_message() if message is None else message)

    def own_message(self) -> Any:
        raise NotImplementedError


class Timer(Trigger):
    def own_message(self, tick: int = 0) -> Any:
        if self.settings.message is not None:
            return private_copy(self.settings.message)
        return {"tick": tick, "time": datetime.now(UTC).isoformat(timespec="milliseconds")}


@register
class Ticker(Timer):
    """Fires when serving starts, and then every so many seconds. Firings never overlap."""

    class Settings(BuiltInSettings):
        seconds: float = Field(
            ge=SHORTEST_TICK_SECONDS,
            le=LONGEST_TICK_SECONDS,
            description="From the start of one firing to the start of the next.",
        )
        message: Any = _TICK_MESSAGE


@register
class Cron(Timer):
    """Fires on a cron schedule, such as "*/5 * * * *". Firings never overlap."""

    class Settings(BuiltInSettings):
        schedule: str = Field(description="Minute, hour, day of the month, month and weekday.")
        message: Any = _TICK_MESSAGE
        timezone: str | None = Field(None, description='As "Europe/Paris". Left out: local time.')

    def on_settings(self, settings: Any) -> None:
        from cronsim import CronSimError

        try:
            upcoming = self.next_after(datetime.now(UTC).timestamp())
        except CronSimError as error:
            raise ValueError(
                f"{settings.schedule!r} is not a schedule ({str(error).lower()}). It has five "
                'fields: minute, hour, day, month and weekday, as in "0 9 * * MON-FRI"'
            ) from None
        if upcoming is None:
            raise ValueError(f"the schedule {settings.schedule!r} never comes round")

    def next_after(self, timestamp: float) -> float | None:
        from flownb.steps.schedule import Schedule

        name = self.settings.timezone
        zone = None if name is None else _zone_named(name)
        return Schedule(self.settings.schedule, zone).next_after(timestamp)


def _zone_named(name: str) -> tzinfo:
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggest(name, zoneinfo.available_timezones())
        raise ValueError(f"there is no time zone {name!r}.{hint}") from None


class Press(BuiltInSettings):
    send: bool = Field(True, title="Send", description="Send the signal's message.")
    message: Any = Field(None, description="In place of the signal's own.")


@register
class Signal(Trigger):
    """Sends its message when its button is pressed."""

    class Settings(BuiltInSettings):
        message: Any = Field(None, description="What it sends.")

    @property
    def ports(self) -> Sequence[Port]:
        return (Port.input(), Port.output(), Port.input(CONTROL_PORT, Press, "top"))

    def own_message(self) -> Any:
        return private_copy(self.settings.message)

    def on_control(self, ctx: Context, message: Any) -> None:
        press = Press.model_validate({} if message is None else message)
        if press.send:
            ctx.emit("out", self.reader.function(press.message))


@register
class HttpServer(Trigger):
    """Sends each request as `{method, path, query, headers, body}`. What leaves is the reply."""

    class Settings(BuiltInSettings):
        port: int = Field(0, ge=0, le=65535, description="0 is any free one.")
        host: str = Field("127.0.0.1", description="Any but a loopback address needs a token.")
        path: str = Field("/", description="It takes this path, and those below it.")
        token: str | None = Field(
            None, repr=False, description="Requests must have `Authorization: Bearer TOKEN`."
        )
        max_requests: int = Field(
            64, ge=1, le=MOST_REQUESTS_AT_ONCE, description="At a time. Those past it get 503."
        )
        max_body: int | None = Field(
            None,
            ge=0,
            description="In bytes. Left out: 64 MiB, or 1 GiB if it is read as a file.",
        )
        raw: bool = Field(False, description="Give the body as an open binary file, unparsed.")
        stream: bool = Field(True, description="Send a slow loop's results as they finish.")
        on_partial: Literal["fail", "send"] = Field(
            "fail",
            description='If items have failed: "fail" answers 424, with the other results. '
            '"send" answers as usual, and never streams.',
        )

    def on_settings(self, settings: Any) -> None:
        if not re.fullmatch(r"/[^?#\s]*", settings.path):
            raise ValueError('a path starts with / and has no query, as in "/orders"')
        if settings.token is not None:
            if not re.fullmatch(r"[!-~]+", settings.token):
                raise ValueError("a token is one or more ASCII characters, with no spaces")
            remember_secret(settings.token)
        elif not is_loopback(settings.host):
            raise ValueError(
                f"other machines can reach host={settings.host!r}, so it needs a token. "
                'Add: token=os.environ["MY_TOKEN"]'
            )

    def own_message(self) -> Any:
        return {
            "method": "GET",
            "path": self.settings.path,
            "query": {},
            "headers": {},
            "body": None,
        }


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
