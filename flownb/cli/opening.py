"""Which kind of file a FILE is."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flownb.cli.console import Console, Refusal
from flownb.cli.files import File, Script


def open_file(path: Path, console: Console, parameters: Mapping[str, Any] | None = None) -> File:
    if path.suffix.lower() == ".ipynb":
        from flownb.cli.notebooks import Notebook

        return Notebook(path, console, parameters or {})
    if path.suffix.lower() == ".py":
        if parameters:
            raise Refusal(f"--set is for notebooks. Give {path.name} its data with --input.")
        return Script(path, console)
    raise Refusal(f"FILE is a notebook (.ipynb) or a .py file, and {path.name} is neither")
