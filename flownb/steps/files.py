"""The steps that read and write files."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from flownb.engine import BuiltInSettings, Reader, Transform, Writer
from flownb.files.reading import read, read_content
from flownb.graph.model import Port
from flownb.steps.registry import register

_FORMAT = Field(None, description="json, jsonl, csv, tsv, parquet or xlsx. Left out: by the file.")


@register
class Read(Transform):
    """Sends the lazy records of a file, or of what arrives, for a loop to go over."""

    class Settings(BuiltInSettings):
        model_config = ConfigDict(extra="allow")  # the other keywords of flownb.read

        source: Any = Field(
            None,
            description="A path, a glob, a folder, bytes or an open file. Left out: what arrives.",
        )
        at: Any = Field(None, description='Where a nested JSON array is, such as "a.b".')
        format: str | None = _FORMAT

    tags = ("files",)

    def on_settings(self, settings: Any) -> None:
        options = dict(settings)
        source = options.pop("source")
        read(b"" if source is None else source, **options)  # a wrong keyword shows now
        if source is None:
            self.reader = Reader(functools.partial(read_content, **options))
        else:
            self.reader = Reader(lambda _: read(source, **options))


@register
class Write(Writer):
    """Streams messages to one file, in input order. The file appears when the run finishes."""

    class Settings(BuiltInSettings):
        path: Path = Field(description="The file to write.")
        format: str | None = _FORMAT
        sheet: str | None = Field(None, description="The name of a workbook's sheet.")
        guards: bool = Field(
            True, description="In CSV, put an apostrophe before text that would run as a formula."
        )
        on_partial: Literal["keep", "replace"] = Field(
            "keep", description="What becomes of an older file when some items have failed."
        )

    tags = ("files",)

    @property
    def ports(self) -> Sequence[Port]:
        return (Port.input(),)

    def on_settings(self, settings: Any) -> None:
        if "{{" in str(settings.path):
            raise ValueError(
                "it makes one file for the whole run, so its path is no template. For a file for "
                "each item, write it in a step of your own."
            )
        self.path, self.format = settings.path, settings.format
        self.sheet, self.guards = settings.sheet, settings.guards
        self.keeps_older_file = settings.on_partial == "keep"
