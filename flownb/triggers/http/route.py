"""One ``http_server`` step: from a request to its run, and from the run to a reply."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from flownb.engine import ComponentBinding
from flownb.graph.model import END, Graph, Step
from flownb.steps.triggers import HttpServer
from flownb.tracing import continuing
from flownb.triggers.firings import Firings, Shot, Stopping
from flownb.triggers.http.delivery import Delivery
from flownb.triggers.http.faults import clients_mistake, left_out
from flownb.triggers.http.guards import check_sender
from flownb.triggers.http.replies import Refused, Reply, in_full, reply_of
from flownb.triggers.http.requests import Environ, body_of, fields_of
from flownb.triggers.http.streaming import Stream, close_stream, loop_of_reply
from flownb.triggers.response import Response

LARGEST_PARSED_BODY = 64 * 2**20
LARGEST_FILE_BODY = 2**30
_JUST_THE_BODY = re.compile(r"""\s*(["'])\{\{\s*\$\.body\s*\}\}\1\s*""")


class Route:
    def __init__(self, name: str, trigger: HttpServer, firings: Firings) -> None:
        self.name, self.settings, self._firings = name, trigger.settings, firings
        self.prefix = self.settings.path.rstrip("/")
        self.streams: set[Stream] = set()
        self._room = [None] * self.settings.max_requests  # a list pops and appends atomically
        self._graph: Graph | None = None
        self._follow_edits()
        default = LARGEST_FILE_BODY if self._is_raw else LARGEST_PARSED_BODY
        self.max_body: int = default if self.settings.max_body is None else self.settings.max_body

    def _follow_edits(self) -> None:
        """The flow can be edited on the canvas while it serves."""
        graph = self._firings.flow.graph
        if graph is self._graph:
            return
        if self.name not in graph.steps:
            raise Refused(404, "the step that served this path has been removed or renamed")
        reading = _how_body_is_read(graph, self.name)
        self._sends_body_alone = reading == "directly"
        self._is_raw = self.settings.raw or reading is not None
        # A stream has no header left in which to say that it is partial.
        streams = self.settings.stream and self.settings.on_partial == "fail"
        self._loop = loop_of_reply(graph, self.name) if streams else None
        self._graph = graph

    def takes(self, path: str) -> bool:
        return path == self.prefix or path.startswith(f"{self.prefix}/")

    def answer(self, path: str, environ: Environ, delivery: Delivery) -> None:
        """Returns when the reply has left, or has been cut. Raises Refused."""
        headers = environ["headers"]
        check_sender(headers, self.settings.token)
        if self.settings.token is not None:
            del headers["authorization"]
        if int(headers.get("content-length") or 0) > self.max_body:
            raise Refused(413, f"the body may have {self.max_body:,} bytes at most")
        try:
            self._room.pop()
        except IndexError:
            raise Refused(
                503, "this flow has all the requests it can take", Retry_After="1"
            ) from None
        try:
            self._follow_edits()
            shot = Shot(self._firings, (self.name, "in"), self._message(path, environ, headers))
        except BaseException as error:
            self._room.append(None)
            if isinstance(error, Stopping):
                raise Refused(503, "the server is stopping") from None
            raise
        with shot:
            with continuing(headers):
                self._run_and_reply(shot, delivery)
            shot.wait_for_reply()

    def _run_and_reply(self, shot: Shot, delivery: Delivery) -> None:
        try:
            self._run(shot, delivery)
            reply = None if delivery.has_begun else _reply_to(shot, self.settings.on_partial)
        finally:
            self._room.append(None)  # a slow client holds up no other run
        shot.reply, shot.row.http_status = delivery, reply.status if reply else 200
        if reply is None:
            close_stream(delivery, None if shot.status == "ok" else _trouble(shot)[1])
        else:
            delivery.send(reply)

    def _message(self, path: str, environ: Environ, headers: Mapping[str, str]) -> Any:
        body = environ["wsgi.input"]  # all here by now: in memory, or if large, in a temporary file
        if not self._is_raw:
            body = body_of(body.read(), headers)
        elif self._firings.durable:  # a journal cannot hold an open file
            body = body.read()
        if self._sends_body_alone:
            return body
        return {
            "method": environ["REQUEST_METHOD"],
            "path": path,
            "query": fields_of(environ["QUERY_STRING"].encode("latin-1")),
            "headers": headers,
            "body": body,
        }

    def _run(self, shot: Shot, delivery: Delivery) -> None:
        """It may begin the reply, as a stream."""
        if self._loop is None or shot.run is None or not delivery.can_stream:
            shot.execute()
            return
        stream = Stream(shot.run.execution, self._loop, delivery)
        self.streams.add(stream)
        try:
            shot.execute()
        finally:
            self.streams.discard(stream)
        stream.end()
        shot.error = shot.error or stream.error


def _reply_to(shot: Shot, on_partial: str) -> Reply:
    reply = None
    if shot.error is None and shot.run is not None:
        try:
            is_lacking = shot.status == "partial" and on_partial == "fail"
            reply = reply_of(
                _marked_partial(shot, shot.run.value) if is_lacking else shot.run.value
            )
        except Exception as error:  # it cannot be encoded, or it is lazy and could not be read
            shot.error = error
    if reply is None:
        status, explanation = _trouble(shot)
        reply = reply_of(Response(explanation, status))
    reply.headers.extend([("X-Run-Id", shot.row.id), ("X-Run-Status", shot.status)])
    return reply


def _marked_partial(shot: Shot, value: Any) -> Response:
    """Neither its status nor its body can pass for a whole result."""
    if isinstance(value, Response):
        if value.status >= 400:
            return value
        value = value.body
    status, explanation = _trouble(shot)
    return Response({**explanation, "results": in_full(value)}, status)


def _trouble(shot: Shot) -> tuple[int, dict[str, Any]]:
    if shot.status == "cancelled":
        status, explanation = 503, {"error": "the run was stopped"}
    elif shot.status == "partial" and shot.run is not None:
        # Clients repeat a 5xx by themselves, and with it the work of the items that succeeded.
        status, explanation = 424, left_out(shot.run.record)
    else:
        mistake = shot.run and clients_mistake(shot.run.record)
        status, explanation = mistake or (500, {"error": "the flow failed"})
    return status, {**explanation, "run_id": shot.row.id}


def _how_body_is_read(graph: Graph, trigger: str) -> str | None:
    """``"directly"`` if ``read`` comes next, ``"mapped"`` if it is given ``{{$.body}}``."""
    templates = []
    step = graph.steps[trigger]
    while True:
        templates += [step.option_texts["map"]] if "map" in step.option_texts else []
        if _is(step, "read") and step.binding.component.settings.source is None:
            if not templates:
                return "directly"
            is_body = len(templates) == 1 and _JUST_THE_BODY.fullmatch(templates[0])
            return "mapped" if is_body else None
        if _is(step, "map"):
            templates.append(step.arguments)
        elif step.name != trigger:
            return None
        wires = graph.wires_from(step.name, "out")
        if len(wires) != 1 or wires[0].target == END or len(templates) > 1:
            return None
        templates += [wires[0].option_texts["map"]] if "map" in wires[0].option_texts else []
        step = graph.steps[wires[0].target]


def _is(step: Step, component: str) -> bool:
    return isinstance(step.binding, ComponentBinding) and step.binding.component.name == component
