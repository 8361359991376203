"""One ``http_server`` step: from a request to its run, and from the run to a reply."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from wsgiref.types import StartResponse

from flownb.engine import ComponentBinding
from flownb.graph.model import END, Graph, Step
from flownb.steps.triggers import HttpServer
from flownb.tracing import continuing
from flownb.triggers.firings import Firings, Shot, Stopping
from flownb.triggers.http.faults import clients_mistake
from flownb.triggers.http.guards import check_sender
from flownb.triggers.http.replies import Refused, Reply, reply_of
from flownb.triggers.http.requests import Environ, body_of, fields_of
from flownb.triggers.http.streaming import Stream, loop_of_reply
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
        self._loop = loop_of_reply(graph, self.name) if self.settings.stream else None
        self._graph = graph

    def takes(self, path: str) -> bool:
        return path == self.prefix or path.startswith(f"{self.prefix}/")

    def answer(self, path: str, environ: Environ, start_response: StartResponse) -> Reply | None:
        """None if the reply has been streamed. Raises Refused."""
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
            message = self._message(path, environ, headers)
            with continuing(headers), Shot(self._firings, (self.name, "in"), message) as shot:
                may_stream = environ["REQUEST_METHOD"] != "HEAD"
                stream = self._run(shot, start_response if may_stream else None)
                if stream is None:
                    reply = _reply_to(shot)
                    shot.row.http_status = reply.status
                    return reply
                shot.row.http_status = 200
                stream.send_rest()
                shot.error = shot.error or stream.error
            stream.close(_trouble(shot)[1] if shot.error else None)
            return None
        except Stopping:
            raise Refused(503, "the server is stopping") from None
        finally:
            self._room.append(None)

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

    def _run(self, shot: Shot, start_response: StartResponse | None) -> Stream | None:
        """Gives the stream, if one began meanwhile."""
        if self._loop is None or shot.run is None or start_response is None:
            shot.execute()
            return None
        stream = Stream(shot.run.execution, self._loop, start_response)
        self.streams.add(stream)
        try:
            shot.execute()
        finally:
            self.streams.discard(stream)
        return stream if stream.end() else None


def _reply_to(shot: Shot) -> Reply:
    reply = None
    if shot.error is None and shot.run is not None:
        try:
            reply = reply_of(shot.run.value)
        except Exception as error:  # it cannot be encoded, or it is lazy and could not be read
            shot.error = error
    if reply is None:
        status, explanation = _trouble(shot)
        reply = reply_of(Response(explanation, status))
    reply.headers.extend([("X-Run-Id", shot.row.id), ("X-Run-Status", shot.status)])
    return reply


def _trouble(shot: Shot) -> tuple[int, dict[str, Any]]:
    if shot.status == "cancelled":
        status, explanation = 503, {"error": "the run was stopped"}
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
