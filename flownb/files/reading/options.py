"""The keywords of `read`, checked once."""

import codecs
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import xxhash

from flownb.files.formats import format_of
from flownb.files.reading.errors import nearest

Converter = Callable[[str], Any]
Types = Mapping[str, Converter] | Converter
At = str | int | Sequence[str | int]

_FORMATS_OF_OPTION = {
    "at": ("json",),
    "encoding": ("json", "jsonl", "csv", "tsv"),
    "sheet": ("xlsx",),
    **dict.fromkeys(("separator", "comment", "escape", "quotes", "guards"), ("csv", "tsv")),
    **dict.fromkeys(
        ("types", "decimal", "skip", "columns", "missing", "empty_rows"), ("csv", "tsv", "xlsx")
    ),
}
_ALWAYS_IN_KEYS = 9  # the later fields count only when given, so that adding one changes no key
# What to do in place of the keywords that pandas and the csv module take.
_HABITS = {
    **dict.fromkeys(("sep", "delimiter"), "Write separator=."),
    **dict.fromkeys(("dtype", "converters", "parse_dates"), "Write types={column: function}."),
    **dict.fromkeys(("names", "fieldnames"), "Write columns=."),
    "header": "Write skip= for lines above the header, or columns= if there is none.",
    "sheet_name": "Write sheet=.",
    "escapechar": "Write escape=.",
    **dict.fromkeys(("quoting", "quotechar"), "Write quotes=False if a quote is ordinary text."),
    "skip_blank_lines": 'Write empty_rows="keep" or empty_rows="skip".',
    "skiprows": "Write skip=.",
    "na_values": "Write missing=.",
    "thousands": "Write decimal=; the other mark may then group thousands.",
    "record_path": "Write at=.",
    "lines": 'For JSON Lines write format="jsonl".',
    "nrows": "For a trial, run the flow with a limit.",
    "chunksize": "It streams by itself; the batch step makes lists.",
    "compression": "It recognises gzip by itself.",
}


@dataclass(frozen=True)
class Options:
    """How to read a source. None stands for an option that was not given."""

    at: tuple[str, ...] | None = None
    format: str | None = None
    types: Types | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    skip: int | None = None
    columns: tuple[str, ...] | None = None
    missing: tuple[str, ...] | None = None
    sheet: str | int | None = None
    comment: str | None = None
    escape: str | None = None
    quotes: bool | None = None
    guards: bool | None = None
    empty_rows: str | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise ValueError(f'Unknown encoding={self.encoding!r}. Try "cp1252".') from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        mark = self.separator
        if mark is not None and (
            not isinstance(mark, str)
            or len(mark) != 1
            or not mark.isascii()
            or mark.isalnum()
            or mark in '"\r\n.+-'
        ):
            raise ValueError(f'separator= takes one mark, such as ";" or "\\t", not {mark!r}.')
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'decimal= takes "." or ",", not {self.decimal!r}.')
        if self.skip is not None and (not isinstance(self.skip, int) or self.skip < 0):
            raise ValueError(f"skip= takes the number of lines to pass over, not {self.skip!r}.")
        if not isinstance(self.sheet, str | None) and (
            type(self.sheet) is not int or self.sheet < 0
        ):
            raise ValueError(f"sheet= takes a name, or a position from 0, not {self.sheet!r}.")
        if self.comment is not None and not (
            isinstance(self.comment, str) and self.comment.isprintable() and '"' not in self.comment
        ):
            raise ValueError(f'comment= takes a mark, such as "#", not {self.comment!r}.')
        if self.escape not in (None, "\\") or (self.escape and self.escape == mark):
            raise ValueError(f'escape= takes a backslash, "\\\\", not {self.escape!r}.')
        for name in ("quotes", "guards"):
            if not isinstance(value := getattr(self, name), bool | None):
                raise ValueError(f"{name}= takes True or False, not {value!r}.")
        if self.empty_rows not in (None, "keep", "skip"):
            raise ValueError(f'empty_rows= takes "keep" or "skip", not {self.empty_rows!r}.')
        if self.types is not None:
            given = self.types.values() if isinstance(self.types, Mapping) else [self.types]
            for converter in given:
                if not callable(converter):
                    raise TypeError(
                        f'types= takes types or functions, as in {{"zip": str}}, not {converter!r}.'
                    )
        if self.format is not None:
            object.__setattr__(self, "format", format_of("", self.format)[0])

    def misfit(self, format: str) -> str | None:
        """Say which given option means nothing for `format`, if one does."""
        for name, formats in _FORMATS_OF_OPTION.items():
            if getattr(self, name) is not None and format not in formats:
                return (
                    f"{name}= is for {' and '.join(formats)} files, and this is {format}. "
                    "Leave it out, or give format=."
                )
        return None

    def plain(self) -> tuple[Any, ...]:
        """The options as builtin values, equal when they read a file alike."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.types is not None:
            given["types"] = _digest(self.types)
        later = [pair for pair in [*given.items()][_ALWAYS_IN_KEYS:] if pair[1] is not None]
        return (*[*given.values()][:_ALWAYS_IN_KEYS], *later)


def no_such_option(name: str) -> TypeError:
    known = [field.name for field in fields(Options)]
    mend = _HABITS.get(name) or nearest(name, known).strip() or f"It has {'=, '.join(known)}=."
    return TypeError(f"read() has no {name}=. {mend}")


def keys_of(at: At | None) -> tuple[str, ...] | None:
    if isinstance(at, str):
        return None if at in ("", "$") else tuple(at.removeprefix("$.").split("."))
    if isinstance(at, int):
        return (str(at),)
    return tuple(map(str, at)) if at else None


def texts_of(texts: Iterable[str] | None) -> tuple[str, ...] | None:
    if texts is None:
        return None
    return (texts,) if isinstance(texts, str) else tuple(map(str, texts))


def _digest(types: Types) -> str:
    # A function's name is not enough: an edited lambda keeps its name.
    import cloudpickle

    return xxhash.xxh3_128_hexdigest(cloudpickle.dumps(types))
