"""``flownb check`` and ``flownb draw``."""

from __future__ import annotations

from argparse import Namespace

from flownb.cli.console import Console, Exit, Refusal
from flownb.cli.opening import open_file


def check(arguments: Namespace, console: Console) -> int:
    file = open_file(arguments.file, console)
    outcomes = []
    for outcome in file.definitions():
        outcomes.append(outcome)
        console.say(str(outcome) if isinstance(outcome, Refusal) else f"{outcome.name}: ok")
    if not outcomes:
        file.choose(None, [])
    return Exit.USAGE if any(isinstance(each, Refusal) for each in outcomes) else Exit.OK


def draw(arguments: Namespace, console: Console) -> int:
    flow = open_file(arguments.file, console).flow(arguments.name).flow
    picture = flow.to_svg() if arguments.format == "svg" else flow.to_mermaid()
    console.write(f"{picture.rstrip()}\n".encode())
    return Exit.OK
