"""The file formats flownb knows, and which one a name stands for."""

FORMATS = ("json", "jsonl", "csv", "tsv", "parquet", "xlsx")

_BY_SUFFIX = {name: name for name in FORMATS} | {"ndjson": "jsonl"}
_WORKBOOKS_ONLY_READ = (".xls", ".xlsm", ".ods")


def format_of(name: str, format: str | None) -> tuple[str | None, bool]:
    """Return the format and whether it is gzipped, from `format` or else from the file's name.

    The format is None when neither tells. A `format` that is not known is a ValueError.
    """
    named, gzipped = _split(name)
    if format is None:
        return named, gzipped
    chosen, chosen_gzipped = _split(f".{format}")
    if chosen is None:
        raise ValueError(f"Unknown format {format!r}. Use one of: {', '.join(FORMATS)}.")
    return chosen, gzipped or chosen_gzipped


def format_to_read(name: str) -> str | None:
    """Workbooks of every kind are read alike."""
    return "xlsx" if name.lower().endswith(_WORKBOOKS_ONLY_READ) else _split(name)[0]


def _split(name: str) -> tuple[str | None, bool]:
    lowered = name.lower()
    _, dot, suffix = lowered.removesuffix(".gz").rpartition(".")
    return _BY_SUFFIX.get(suffix) if dot else None, lowered.endswith(".gz")
