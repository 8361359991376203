"""Ends a process when its parent does, however that ends."""

from __future__ import annotations

import functools
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import weakref
from multiprocessing.connection import Connection, Pipe
from multiprocessing.connection import wait as wait_for_any

_LOOK_SECONDS = 0.05
_held: weakref.WeakSet[Connection] = weakref.WeakSet()


def new_lifeline() -> tuple[Connection, Connection]:
    """The child's end, and the parent's, which the system closes if the parent does not."""
    theirs, ours = Pipe(duplex=False)
    _held.add(ours)
    return theirs, ours


def hang_on(lifeline: Connection) -> None:
    """When the other end closes, kill this process and the programs that it has started."""
    if sys.platform == "win32":
        threading.Thread(target=_exit_after, args=(lifeline,), daemon=True).start()
    else:
        # Another process watches, since a thread would wait for a call that holds the GIL.
        os.setsid()
        subprocess.Popen("read _; kill -s KILL 0", shell=True, stdin=lifeline.fileno())


@functools.cache
def end_with(pid: int) -> None:
    """For a worker of the user's pool, which has no lifeline: end with *pid*, if its child."""

    def watch() -> None:
        while os.getppid() == pid:
            time.sleep(_LOOK_SECONDS)
        os._exit(1)

    if multiprocessing.parent_process() is not None and os.getppid() == pid:
        threading.Thread(target=watch, daemon=True).start()


def _exit_after(lifeline: Connection) -> None:
    wait_for_any([lifeline])
    os._exit(1)


def _let_go() -> None:
    for lifeline in _held:
        lifeline.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go)  # or a fork of the parent would keep them open
