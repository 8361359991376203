"""The step that calls a web API."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, Field

from flownb.engine import BuiltInSettings, Component, Emit
from flownb.steps.registry import register

if TYPE_CHECKING:
    from flownb.engine import Context


@register
class HttpRequest(Component):
    """Makes an HTTP request, and sends the parsed JSON body, else the text.

    A status of 400 or more fails. With `retry=`, it slows down for each host that says to.
    """

    tags = ("http", "network")
    splits = False

    class Settings(BuiltInSettings):
        model_config = ConfigDict(hide_input_in_errors=True)

        url: Any = Field(
            repr=False,
            description="An http or https URL. Each expression in it stays one value, except one "
            "at the very start, which is the base URL.",
        )
        method: Any = Field(None, description="GET by default, or POST when there is `json`.")
        params: Any = Field(
            None,
            repr=False,
            description="A dict that is added to the URL's query. A list repeats its name, and "
            "None leaves it out.",
        )
        headers: Any = Field(
            None, repr=False, description="A dict of headers. None leaves a header out."
        )
        body: Any = Field(
            None, alias="json", repr=False, description="The request's body, sent as JSON."
        )
        timeout: float = Field(
            30,
            gt=0,
            le=86_400,
            description="Seconds for the whole exchange, with its redirects and the reply's body.",
        )
        max_bytes: int = Field(
            50_000_000, gt=0, description="The largest reply, both as sent and decompressed."
        )

    def __init__(self) -> None:
        from flownb.steps.http.connections import Pool

        self._pool = Pool()
        weakref.finalize(self, self._pool.close)

    def on_settings(self, settings: Settings) -> None:
        from flownb.steps.http.exchange import Client
        from flownb.steps.http.request import RequestTemplate

        self._request = RequestTemplate(
            settings.url, settings.method, settings.params, settings.headers, settings.body
        )
        self._client = Client(self._pool, settings.timeout, settings.max_bytes)

    def templates(self) -> Sequence[Any]:
        return self._request.templates

    def service_of(self, message: Any, ctx: Context) -> Any:
        """Each host is slowed by itself."""
        with contextlib.suppress(Exception):  # the call says what is wrong
            return self._request.host_for(message, ctx)

    def handle(self, ctx: Context, port: str, message: Any) -> Emit:
        return Emit("out", self._client.fetch(self._request.fill(message, ctx)))
