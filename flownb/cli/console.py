"""The process's output, signals and exit status."""

from __future__ import annotations

import enum
import os
import shlex
import shutil
import signal
import sys
import threading
import traceback
from pathlib import Path
from types import FrameType

from flownb.engine import RemoteTraceback, without_engine_frames
from flownb.masking import mask_text

SECONDS_BETWEEN_BARS_IN_A_LOG = 10


class Exit(enum.IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    PARTIAL = 3
    CLOSED_PIPE = 141  # as the shell reports SIGPIPE


class Refusal(Exception):
    """Ends the command with a message and no traceback."""

    def __init__(self, message: str, status: Exit = Exit.USAGE) -> None:
        super().__init__(message)
        self.status = status


class Console:
    """Keeps standard output for results. All else that is printed, by any means, goes to stderr."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self._results = os.dup(1)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        if not sys.stderr.isatty():
            os.environ.setdefault("TQDM_MININTERVAL", str(SECONDS_BETWEEN_BARS_IN_A_LOG))
        self._writing = threading.Lock()
        self._started_in = Path.cwd()
        self._program = _program()
        self._signal: int = signal.SIGINT
        # A shell starts its background jobs with SIGINT ignored, and SIGTERM goes by way of it.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, self._interrupt)

    @property
    def signal_status(self) -> int:
        """The exit status after an interrupt."""
        return 128 + self._signal

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._signal = number
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    def write(self, data: bytes) -> None:
        """Send *data* to standard output at once. Raises BrokenPipeError if nobody reads it."""
        with self._writing:
            unsent = memoryview(data)
            try:
                while unsent:
                    unsent = unsent[os.write(self._results, unsent) :]
            except BrokenPipeError:
                raise
            except OSError as error:
                raise Refusal(f"cannot write the results: {error.strerror}", Exit.FAILED) from None

    def say(self, text: str) -> None:
        print(mask_text(text), file=sys.stderr, flush=True)

    def show_traceback(self, error: BaseException) -> None:
        """The user's frames of *error*, if it has any, here or in another process."""
        frames = without_engine_frames(error.__traceback__)
        while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
            frames = frames.tb_next
        if frames:
            self.say("".join(traceback.format_exception(type(error), error, frames)).rstrip())
        elif isinstance(error.__cause__, RemoteTraceback):
            self.say(str(error.__cause__).strip())

    def command(self, verb: str, file: Path, *words: str) -> str:
        """A line that works in the shell, and the folder, that this process was started from."""
        is_below = file.is_relative_to(self._started_in)
        path = str(file.relative_to(self._started_in) if is_below else file)
        return shlex.join([*self._program, verb, str(file) if path[0] == "-" else path, *words])


def _program() -> list[str]:
    called_as = sys.argv[0]
    if Path(called_as).stem != "flownb":
        return [sys.executable, "-m", "flownb"]
    return ["flownb"] if shutil.which("flownb") == called_as else [called_as]
