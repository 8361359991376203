"""What the command line takes."""

from __future__ import annotations

import argparse
import json
import keyword
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

_STATUSES = (
    "exit status: 0 ok, 1 failed, 2 bad usage or a mistake in the flow, 3 partial, "
    "130 or 143 stopped by SIGINT or SIGTERM"
)


class Parameter(NamedTuple):
    name: str
    value: Any
    text: str  # as it was typed


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flownb", description="Run a notebook's flow without Jupyter.", epilog=_STATUSES
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    run = command("run", "run a flow, and print its results as JSON Lines")
    run.epilog = _STATUSES
    _add_file(run, with_name=True)
    run.add_argument("--input", metavar="JSON", help="the first message; - reads standard input")
    run.add_argument(
        "--set",
        metavar="NAME=JSON",
        type=_parameter,
        action="append",
        default=[],
        dest="parameters",
        help="set a variable after the notebook's cell tagged parameters; may be repeated",
    )
    run.add_argument("--limit", metavar="N", type=_count, help="a trial on the first N items")
    run.add_argument("--durable", action="store_true", help="journal the run, so it can resume")
    run.add_argument("--resume", action="store_true", help="go on with the last durable run")
    run.add_argument(
        "--force", action="store_true", help="with --resume: even if costly work is done again"
    )
    run.add_argument("--run-id", metavar="ID", help="with --resume: go on with this run")

    serve = command("serve", "start a flow's triggers, and print a line of JSON for each firing")
    _add_file(serve, with_name=True)
    serve.add_argument("--durable", action="store_true", help="journal each firing")

    worker = command("worker", "offer a file's @flownb.step functions and components as a module")
    worker.add_argument("module", metavar="MODULE", help='the name in module="..."')
    _add_file(worker)
    worker.add_argument("--host", default="127.0.0.1", help="for gRPC (default: %(default)s)")
    worker.add_argument("--port", type=_port, default=0, help="for gRPC (default: any free one)")
    worker.add_argument("--tls-cert", metavar="PEM", type=_file, help="the certificate chain")
    worker.add_argument("--tls-key", metavar="PEM", type=_file, help="its private key")

    _add_file(command("check", "find the mistakes in a file's flows without running them"))

    draw = command("draw", "print a flow's picture")
    _add_file(draw, with_name=True)
    draw.add_argument(
        "--format", choices=["svg", "mermaid"], default="svg", help="the kind of picture"
    )

    runs = command("runs", "list the stored runs as JSON Lines, or open or delete some")
    actions = runs.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("open", help="print a run's results").add_argument("run_id", metavar="ID")
    deleting = actions.add_parser("delete", help="delete a run, or the old ones")
    which = deleting.add_mutually_exclusive_group(required=True)
    which.add_argument("run_id", metavar="ID", nargs="?")
    which.add_argument(
        "--older-than", metavar="DAYS", type=_days, help="all that are older than that"
    )
    for each in (run, worker):
        each.set_defaults(refuse=each.error)
    return parser


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Ends the process, with status 2, on bad usage."""
    arguments = make_parser().parse_args(argv)
    if arguments.command == "run":
        if (arguments.run_id or arguments.force) and not arguments.resume:
            arguments.refuse(f"--{'force' if arguments.force else 'run-id'} goes with --resume")
        if arguments.resume and (arguments.input is not None or arguments.limit is not None):
            arguments.refuse("a resume keeps its run's --input and --limit. Leave them out")
    if arguments.command == "worker" and bool(arguments.tls_cert) != bool(arguments.tls_key):
        arguments.refuse("--tls-cert and --tls-key go together")
    return arguments


class _Version(argparse.Action):
    """argparse's own would need the version, which is slow to find, for every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"flownb {version('flownb')}")
        parser.exit()


def _add_file(parser: argparse.ArgumentParser, *, with_name: bool = False) -> None:
    parser.add_argument("file", metavar="FILE", type=_file, help="a notebook or a .py file")
    if with_name:
        parser.add_argument("name", metavar="NAME", nargs="?", help="needed if it has several")


def _file(text: str) -> Path:
    """Absolute, because a notebook runs in its own folder."""
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text).absolute()


def _parameter(text: str) -> Parameter:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("needs NAME=JSON, such as rows=100")
    if not name.isidentifier() or keyword.iskeyword(name):
        raise argparse.ArgumentTypeError(f"{name!r} cannot be the name of a variable")
    try:
        return Parameter(name, json.loads(value), text)
    except (ValueError, RecursionError) as error:
        examples = f"""{name}=3, {name}=true or, for text, {name}='"text"'"""
        message = f"the value of {name} is not JSON ({error}). Write, for example, {examples}"
        raise argparse.ArgumentTypeError(message) from None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"needs a number from 0 to 65535, not {text!r}")
    return int(text)


def _days(text: str) -> float:
    try:
        days = float(text)
    except ValueError:
        days = math.nan
    if not 0 <= days < math.inf:
        raise argparse.ArgumentTypeError(f"needs a number of days, 0 or more, not {text!r}")
    return days
