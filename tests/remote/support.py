"""Real servers and workers, on loopback."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from signal import SIGSTOP

STEPS = Path(__file__).with_name("steps.py")
SETTINGS = ("TINY_NATS_", "FLOWNB_MODULES", "FLOWNB_TOKEN", "FLOWNB_TLS", "FLOWNB_NATS")


def until(condition, seconds=30):
    """The first true value of *condition*. The seconds are only a ceiling."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def lines(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def nats_server_program():
    return shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin")


class Program:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="flownb-"))
        self.process = None

    def launch(self, command, **how):
        with (self.folder / "output").open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, **how)

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def wait_for(self, pattern):
        until(lambda: self.process.poll() is not None or re.search(pattern, self.output), 60)
        found = re.search(pattern, self.output)
        assert found, self.output
        return found

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)


class NatsServer(Program):
    def __init__(self, *options, jetstream=True):
        super().__init__()
        self.options = [*options, *(["-js", "-sd", self.folder] if jetstream else [])]
        self.port = -1
        self.start()

    def start(self):
        self.launch([nats_server_program(), "-a", "127.0.0.1", "-p", str(self.port), *self.options])
        self.port = int(self.wait_for(r"client connections on 127.0.0.1:(\d+)")[1])
        self.wait_for("Server is ready")
        self.url = f"nats://127.0.0.1:{self.port}"


class Worker(Program):
    def __init__(self, module, url=None, *options, file=STEPS, **variables):
        super().__init__()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS)}
        variables = {**inherited, **variables, **({"TINY_NATS_URL": url} if url else {})}
        command = [sys.executable, "-m", "flownb", "worker", module, file, *options]
        self.launch(command, env=variables)
        self.pid = self.process.pid

    def ready(self):
        self.address = self.wait_for(r"ready on (\S+)")[1]
        return self

    def freeze(self):
        """Its threads run on for a moment after the signal, so this waits for them to stop."""
        self.process.send_signal(SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)


@contextlib.contextmanager
def workers(count, *args, **kwargs):
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(Worker(*args, **kwargs)) for _ in range(count)]
        yield [worker.ready() for worker in started]


def with_nats(url, work):
    """Run ``await work(connection)`` with nats-py alone."""
    import nats

    async def connected():
        connection = await nats.connect(url, max_reconnect_attempts=1)
        try:
            return await work(connection)
        finally:
            await connection.close()

    return asyncio.run(connected())


def signal(url, module, target, message=None, *, body=None, **headers):
    """The reply to a signal from a bare client."""
    subject = f"tinymodule.{module}.{'sysmsg' if ':_' in target else 'msg'}"
    headers = {"x-to": f"3fa81c2e.{module}.{target}", "x-from": "signal", **headers}
    body = json.dumps(message).encode() if body is None else body
    return with_nats(url, lambda nats: nats.request(subject, body, timeout=30, headers=headers))
