"""``flownb serve`` and ``flownb worker``."""

from __future__ import annotations

import contextlib
import time
from argparse import Namespace

from flownb.cli.console import Console, Exit, Refusal
from flownb.cli.opening import open_file
from flownb.files.writing import encode_json
from flownb.remote import ModuleError, serve_module
from flownb.triggers import Firing, Server

SECONDS_TO_FINISH = 8  # just inside the 10 that Docker allows after SIGTERM


def serve(arguments: Namespace, console: Console) -> int:
    found = open_file(arguments.file, console).flow(arguments.name)
    flow = found.flow
    durable = arguments.durable or bool(found.cell and found.cell.durable)

    def report(firing: Firing, error: BaseException | None) -> None:
        if error is not None:
            console.show_traceback(error.__cause__ or error)
            console.say(f"Run {firing.id}: {firing.error}")
        if durable and firing.status != "ok":
            words = (found.name, "--resume", "--run-id", firing.id)
            console.say(f"To go on: {console.command('run', arguments.file, *words)}")
        with contextlib.suppress(BrokenPipeError, Refusal):  # a lost log is no reason to go down
            console.write(encode_json(firing) + b"\n")

    try:
        flow.server = server = Server(flow, durable=durable, report=report)
    except (OSError, ModuleError) as error:
        raise Refusal(str(error), Exit.FAILED) from None
    try:
        with contextlib.suppress(KeyboardInterrupt):
            console.say(f"Serving {flow.name}{f' at {server.url}' if server.url else ''}")
            while True:
                time.sleep(0.2)  # a signal that reaches another thread would not end a long wait
    finally:
        server.stop(SECONDS_TO_FINISH)
    console.say("Stopped.")
    return Exit.OK


def worker(arguments: Namespace, console: Console) -> int:
    file = open_file(arguments.file, console)
    for _ in file.definitions():  # a flow's mistakes are no concern of a worker's
        pass
    return serve_module(
        arguments.module,
        file.names,
        host=arguments.host,
        port=arguments.port,
        tls_cert=arguments.tls_cert,
        tls_key=arguments.tls_key,
    )
