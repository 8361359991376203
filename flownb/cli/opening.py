"""Which kind of file a FILE is."""

from pathlib import Path

from flownb.cli.console import Console, Refusal
from flownb.cli.files import File, Script


def open_file(path: Path, console: Console) -> File:
    if path.suffix.lower() == ".ipynb":
        from flownb.cli.notebooks import Notebook

        return Notebook(path, console)
    if path.suffix.lower() == ".py":
        return Script(path, console)
    raise Refusal(f"FILE is a notebook (.ipynb) or a .py file, and {path.name} is neither")
