"""One flow, called in each way that users call it. Each way gives the run's value.

All are in this process, so that they have the very same data as the peers. What it costs to start
a process is in bench_command.py.
"""

import contextlib
import functools
import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from ipykernel.inprocess.manager import InProcessKernelManager

from benchmarks.harness import Case, Work
from flownb import Flow, cli

Names = dict[str, Any]
JOB = """\
import flownb
from benchmarks.ways import offered
timed = flownb.Flow.parse(*offered)
"""
offered: list[Any] = []  # the text and the names of the command's flow


@functools.cache
def kernel() -> Any:
    manager = InProcessKernelManager()
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.execute("%load_ext flownb")
    client.get_shell_msg()
    return client


def by_magic(text: str, names: Names, flags: list[str]) -> Work:
    """The whole of a new cell: parsing, the live canvas, the saved picture and the tables."""

    def work() -> Any:
        client = kernel()
        namespace = client.kernel.shell.user_ns
        with mock.patch.dict(namespace, {name: names[name] for name in names if name[0] != "_"}):
            client.execute(f"%%flow timed {' '.join(flags)}\n{text}")
            client.iopub_channel.get_msgs()
            assert client.get_shell_msg()["content"]["status"] == "ok"
            return namespace["timed"].last.value

    return work


@functools.cache
def job_folder() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "timed_job.py").write_text(JOB)
    return folder


@contextlib.contextmanager
def as_a_process():
    """Gives back what the command takes over, and throws its output away."""
    sys.stdout.flush()
    kept, main = [os.dup(1), os.dup(2)], sys.modules["__main__"]
    with (
        Path(os.devnull).open("w") as nowhere,
        mock.patch.multiple(sys, stdout=nowhere, stderr=nowhere, argv=["flownb"], path=sys.path[:]),
        mock.patch.object(os, "dup", return_value=nowhere.fileno()),
    ):
        try:
            yield
        finally:
            sys.modules["__main__"] = main
            for number, own in enumerate(kept, 1):
                os.dup2(own, number)
                os.close(own)


def by_command(text: str, names: Names, flags: list[str]) -> Work:
    """``flownb run`` after its imports: loading a script, the bar, and printing each result."""

    def work() -> Any:
        offered[:] = text, names
        with as_a_process():
            status = cli.main(["run", f"{job_folder().name}/timed_job.py", *flags])
        offered.clear()
        assert status in (0, 3), f"flownb run ended with {status}"
        return sys.modules.pop("timed_job").timed.last.value

    return work


def ways(text: str, durable: bool = False, **names: Any) -> dict[str, Work]:
    flow, flags = Flow.parse(text, names), ["--durable"] * durable
    return {
        "api": lambda: flow.run(durable=durable).value,
        "magic": by_magic(text, names, flags),
        "cli": by_command(text, names, flags),
    }


def looped(*steps: str, how: str = "") -> str:
    return f"each(items, {how}):\n" + "".join(f"    {step}\n" for step in steps) + "collect"


def case(text, items, peers, goal=2, **names):
    """Of a flow that has the name ``items``."""
    return Case("", len(items), ways(text, items=items, **names), peers, goal)
