"""Flows to draw, and moments of a run to draw on them."""

from flownb.engine import Snapshot
from flownb.text.document import Document

SMALL = """\
each(rows, parallel=8):
    where(lambda quake: quake["mag"] >= 2.5)
    work with retry=3, timeout=5
collect
"""

NESTED = """\
each(rows, parallel=True, on_error="continue"):
    fork:
        .weather:
            get_weather = work with retry=3, rate=20:
                .error:
                    map(lambda failure: None)
        .late:
            flights_from = work
            each:
                where("{{$.delay > 15}}")
            collect
    merge
    route(busy="{{$.late.length > 100}}"):
        .busy:
            alert = work
collect
"""

CYCLE = """\
fetch = work
route(more="{{$.next}}"):
    .more:
        page = work
debug
page -> fetch with map={"url": "{{$.next}}"}, retry=2
"""


def work(message, *arguments, **keywords):
    return message


def split(message):
    yield from message


def graph_of(text, **names):
    return Document(text, {"work": work, "split": split, "rows": [1, 2], **names}).graph


def moment(steps=None, loops=None, status="running", failed=()):
    return Snapshot(status, 1.0, steps or {}, loops or {}, frozenset(failed))
