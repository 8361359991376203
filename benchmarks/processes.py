"""Work that is a whole process."""

import functools
import os
import subprocess
import sys
import tempfile

from benchmarks.harness import Work


@functools.cache
def _bytecode() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def python(*arguments: str | os.PathLike[str]) -> Work:
    """Gives the output. After one call each module has its bytecode, as pip would have left it."""
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": _bytecode().name}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(command, env=environment, check=True, capture_output=True).stdout
