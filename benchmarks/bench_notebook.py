"""What the canvas costs in a real kernel: a run that is drawn, and the wait for the picture."""

import atexit
import time
from collections.abc import Iterator
from functools import partial

from jupyter_client.manager import start_new_kernel

from benchmarks.harness import Case
from benchmarks.inputs import KINDS
from benchmarks.records import JSON_SHAPES, sparse

SET_UP = """%load_ext flownb
import flownb
from benchmarks import inputs, records
from benchmarks.inputs import add, itself
def canvas(): return get_ipython().magics_manager.registry["FlowMagics"].workspace.views[-1].canvas
"""
BODY = "each(items):\n    a\n    b\n    c\ncollect\n"
TEN_STEPS = "%%flow ten\neach(range(100)):\n" + "    add\n" * 8 + "collect\n"
PICTURE_SECONDS, CELL_SECONDS = 0.1, 0.01
# As the extension reports it.
PAGE = {"dark": False, "width": 900, "height": 800, "subshell": True, "first": False}
CELLS = {"texts": {}, "canvases": {}, "removed": [], "added": []}


def cases() -> Iterator[Case]:
    manager, client = start_new_kernel()
    atexit.register(manager.shutdown_kernel, now=True)

    def run(code: str, cell: str | None = None) -> str:
        request = client.session.msg(
            "execute_request", {"code": code, "silent": False}, metadata={"cellId": cell}
        )
        client.shell_channel.send(request)
        while (reply := client.get_shell_msg(timeout=120))["parent_header"]["msg_id"] != request[
            "msg_id"
        ]:
            pass
        while client.iopub_channel.msg_ready():
            client.get_iopub_msg()
        return str(reply["content"]["status"])

    def with_allowance(code: str) -> str:
        time.sleep(CELL_SECONDS)
        return run(code)

    def first_picture(code: str) -> str:
        request = client.execute(code)
        while True:
            message = client.get_iopub_msg(timeout=120)
            if message["parent_header"].get("msg_id") == request:
                if message["msg_type"] == "error":
                    return "error"
                if message["msg_type"] == "display_data":
                    return "ok"

    def allowance() -> str:
        time.sleep(PICTURE_SECONDS)
        return "ok"

    run(SET_UP)
    run(TEN_STEPS)  # whose tables import pandas, after its picture
    yield Case(
        "from Enter to the picture, 10 steps",
        10,
        ours={"magic": partial(first_picture, TEN_STEPS)},
        peers={"100 ms": allowance},
        goal=1,
    )

    report = {"comm_id": "page", "target_name": "flownb.page", "data": PAGE | CELLS}
    client.shell_channel.send(client.session.msg("comm_open", report))
    run(f"a = b = c = itself; items = []; bare = flownb.Flow.parse({BODY!r}, globals())")
    for name, cell in (("run again", "one"), ("new", None)):
        for make in (*JSON_SHAPES, sparse):
            assert run(f"items = list(records.made_up(records.{make.__name__}, 100))") == "ok"
            yield Case(
                f"what a cell adds, {name}",
                100,
                ours={"magic": partial(run, f"%%flow added\n{BODY}", cell)},
                peers={"Flow.run and 10 ms": partial(with_allowance, "bare.run();")},
                goal=1,
                context={"Flow.run": partial(run, "bare.run();")},
                shape=make.__name__,
            )

    items = 1_000_000
    run(f"%%flow drawn --no-run\n{BODY}")
    for number, kind in enumerate(KINDS):
        drawing = f"items = inputs.items_of(kind, {items}, {items})"
        assert run(f"kind = inputs.KINDS[{number}]; a, b, c = kind.steps; {drawing}") == "ok"
        yield Case(
            "a million items with the canvas live",
            items,
            ours={"magic": partial(run, 'canvas().begin("running")\ndrawn.run()\ncanvas().end()')},
            peers={"no canvas": partial(run, "bare.run();")},
            goal=1 / 1.05,
            context={"with the tables too": partial(run, "%flow run drawn")},
            shape=kind.name,
        )
