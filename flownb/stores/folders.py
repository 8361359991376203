"""Which folder a flow belongs to. Its cached results, keys and stored runs are that folder's."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flownb.identity.libraries import is_users_file


def script_of(names: Mapping[str, Any]) -> Path | None:
    """The user's file that *names* are the globals of, or else the one that Python runs."""
    for file in (names.get("__file__"), getattr(sys.modules.get("__main__"), "__file__", None)):
        if isinstance(file, str) and is_users_file(file) and Path(file).is_file():
            return Path(file).resolve()
    return None


def folder_of(script: Path | None) -> Path:
    try:
        return Path.cwd().resolve() if script is None else script.parent
    except OSError:  # it has been deleted
        return Path.home()


def is_gone(folder: Path) -> bool:
    """False for one that this user may not look into."""
    try:
        folder.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
