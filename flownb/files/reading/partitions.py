"""The fields that a partitioned table keeps in its folders' names, as in `year=2024/`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from flownb.files.reading.options import Converter

_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = r"-?(?:0|[1-9][0-9]{0,18})"
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"


def truth(text: str) -> bool:
    return text.lower() == "true"


_TYPES: list[tuple[str, Converter]] = [
    (_WHOLE, int),
    (rf"{_WHOLE}(?:\.[0-9]*[1-9]|\.0)?", float),
    ("true|false|True|False", truth),
    (_DAY, date.fromisoformat),
    (rf"{_DAY}[ T][0-9]{{2}}:[0-9:.]+Z?", datetime.fromisoformat),
]


class Partitions:
    """A key has the type that its file declares, or else the one that all its values spell."""

    def __init__(self, root: Path, files: Sequence[Path]) -> None:
        self._texts = {file: _keys_in(file.relative_to(root).parts[:-1]) for file in files}
        values: dict[str, set[str]] = {}
        for keys in self._texts.values():
            for name, text in keys.items():
                values.setdefault(name, set()).add(text)
        self._types = {name: _type_of(texts - {_NULL}) for name, texts in values.items()}

    def keys_of(self, file: Path, declared: Mapping[str, Converter]) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        for name, text in self._texts[file].items():
            try:
                keys[name] = None if text == _NULL else declared[name](text)
            except (KeyError, ValueError, ArithmeticError):
                keys[name] = self._types[name](text)
        return keys


def _keys_in(folders: Sequence[str]) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in folders)
    return {unquote(name): unquote(text) for name, equals, text in pairs if name and equals}


def _type_of(texts: set[str]) -> Converter:
    for spelling, convert in _TYPES:
        with suppress(ValueError):
            fits = all(re.fullmatch(spelling, text) for text in texts)
            if fits and len(set(map(convert, texts))) == len(texts):
                return convert
    return str
