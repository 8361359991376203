"""Environments outside the checkout, made as a user would make them."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.test_docs import examples

CHECKOUT = Path(__file__).resolve().parents[2]
README_CELLS = [code for _, code in examples(CHECKOUT / "README.md")]


def run(*command, cwd=None):
    """What a command that must succeed printed, on either stream."""
    done = subprocess.run(
        command, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@dataclass
class Environment:
    folder: Path
    constraints: Path

    def __post_init__(self):
        run("uv", "venv", "--python", sys.executable, self.folder / "venv")

    def program(self, name):
        return self.folder / "venv" / "bin" / name

    def install(self, *requirements):
        target = ("--python", self.program("python"), "--constraints", self.constraints)
        run("uv", "pip", "install", *target, *requirements, cwd=self.folder)

    def run(self, program, *arguments):
        return run(self.program(program), *arguments, cwd=self.folder)
