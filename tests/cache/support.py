"""Stands in for a notebook: cells that share a namespace, and a paid function that counts."""

import builtins
import os
import subprocess
import sys
import textwrap

import flownb


class Cells:
    """Code calls ``paid(value)``: a built-in, so that the cache does not read its count."""

    def __init__(self, monkeypatch, capsys):
        self.names, self.calls, self._capsys = {"__name__": "__main__"}, [], capsys
        monkeypatch.setattr(builtins, "paid", self._paid, raising=False)

    def _paid(self, value):
        self.calls.append(value)
        return value

    def __call__(self, code):
        exec(textwrap.dedent(code), self.names)

    def restart(self, code):
        self.names = {"__name__": "__main__"}
        self(code)

    def flow(self, text, name="job"):
        return flownb.Flow.parse(textwrap.dedent(text), self.names, name)

    def run(self, text, message=None, name="job", **how):
        """Notes its ``calls`` and what it ``said``."""
        self.calls.clear()
        self.last = self.flow(text, name).run(message, **how)
        self.said = self._capsys.readouterr().err.strip()
        return self.last.value

    def each(self, step, items, **how):
        return self.run(f"each:\n    {step}\ncollect", items, **how)


def script(folder, code, *arguments, name="job.py", **environment):
    """Runs *code* as a file in *folder*, in a process of its own."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(textwrap.dedent(code))
    command = [sys.executable, folder / name, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
