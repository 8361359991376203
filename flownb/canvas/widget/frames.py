"""Users' values and tables made fit to show: masked, short, and plain about what is left out."""

from __future__ import annotations

import pprint
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any

from flownb.errors import counted
from flownb.masking import mask, mask_text

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_ROWS, ROWS_WHEN_CUT, MOST_COLUMNS = 20, 10, 20
CELL_CHARACTERS, VALUE_CHARACTERS = 80, 4000
MESSAGE_CHARACTERS = 20_000
_OPENS = (
    '><details><summary>{}</summary><pre style="text-align:left;white-space:pre-wrap">{}</pre>'
    "</details><"
)


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxdict = 3, 6
        self.maxstring = self.maxother = self.maxlong = CELL_CHARACTERS

    def repr_dict(self, x: dict[Any, Any], level: int) -> str:
        # reprlib would sort the keys, and a record's order means something.
        if x and level <= 0:
            return "{...}"
        pairs = [
            f"{self.repr1(key, level - 1)}: {self.repr1(value, level - 1)}"
            for (key, value), _ in zip(x.items(), range(self.maxdict), strict=False)
        ]
        return "{" + ", ".join(pairs + ["..."] * (len(x) > self.maxdict)) + "}"


_BRIEF = _Brief()


def clip(text: str, most: int) -> str:
    text = text if len(text) <= most else text[: most - 1] + "…"
    # A lone surrogate cannot be sent to a browser.
    return text.encode(errors="backslashreplace").decode()


def _as_far_as_shown(value: Any, levels: int) -> Any:
    """Masking is slow, and a brief value shows only the first parts of its first levels."""
    kind, most = type(value), _BRIEF.maxdict + 1
    if kind is dict:
        labels = [name for name in ("name", "key") if name in value]  # of a header's "value"
        names = [*islice(value, most), *labels]
        return {
            name: _as_far_as_shown(value[name], levels - 1) if levels else None for name in names
        }
    if kind is list or kind is tuple:
        return kind(_as_far_as_shown(part, levels - 1) if levels else None for part in value[:most])
    return value


def brief(value: Any, field: Any = None) -> str:
    """*value* on one short line. *field* is the name that it stands under."""
    try:
        [shown] = mask({field: _as_far_as_shown(value, _BRIEF.maxlevel)}).values()
        text = _BRIEF.repr(shown) if isinstance(shown, dict | list | tuple | set) else str(shown)
    except Exception:  # a user's own __str__, an integer too long to print, a thread's edit
        text = f"<{type(value).__name__}>"
    return clip(text, CELL_CHARACTERS)


def in_full(value: Any) -> str:
    """*value* over several lines, as HTML."""
    try:
        text = pprint.pformat(mask(value), width=100, sort_dicts=False, compact=True)
    except Exception:  # as in brief
        text = f"<{type(value).__name__}>"
    return f"<pre>{escape(clip(text, VALUE_CHARACTERS))}</pre>"


def as_table(html: str) -> str:
    # These classes keep Jupyter from reading the text between two dollar signs as TeX.
    return f'<div class="flow-table tex2jax_ignore mathjax_ignore">{html}</div>'


def has_a_label(row: Mapping[Any, Any]) -> bool:
    """Whether a row of ``errors`` or ``items`` has one besides its outermost position."""
    return row["loop"] is not None and repr(row["label"]) != repr((*row["parent"], row["index"])[0])


@dataclass(frozen=True)
class Excerpt:
    """The corners of a DataFrame, as pandas shows them."""

    corners: DataFrame
    rows: int
    columns: int
    index: bool
    long_texts: Mapping[str, str]  # the whole of each that is cut, by what stands in its place
    whole: str

    @classmethod
    def of(cls, frame: DataFrame, *, index: bool = True, whole: str = "") -> Excerpt:
        """The texts in the column *whole* can be opened, where they are cut."""
        from pandas import DataFrame

        rows, columns = frame.shape
        # One more than is shown on each side, so that pandas draws its row of dots.
        kept = frame
        for axis, most, shown in ((0, MOST_ROWS, ROWS_WHEN_CUT), (1, MOST_COLUMNS, MOST_COLUMNS)):
            if frame.shape[axis] > max(most, 2 * (side := shown // 2 + 1)):
                kept = kept.take([*range(side), *range(-side, 0)], axis=axis)  # type: ignore[arg-type]
        cells = {  # numbers and times keep pandas's own formats
            place: column.array
            if column.dtype.kind in "fbMm"
            else [brief(value, name) for value in column]
            for place, (name, column) in enumerate(kept.items())
        }
        corners = DataFrame(cells, index=[brief(label) for label in kept.index])
        corners.columns = [brief(name) for name in kept.columns]
        corners.index.name = kept.index.name and brief(kept.index.name)
        texts = kept[whole].tolist() if whole else []
        long_texts = {f"\0{at}": text for at, text in enumerate(texts) if brief(text) != text}
        return cls(corners, rows, columns, index, long_texts, whole)

    @property
    def left_out(self) -> str:
        """Such as ``"287 rows and 6 columns"``; empty when all of it shows."""
        parts = []
        if self.rows > MOST_ROWS:
            parts.append(counted(self.rows - ROWS_WHEN_CUT, "row"))
        if self.columns > MOST_COLUMNS:
            parts.append(counted(self.columns - MOST_COLUMNS, "column"))
        return " and ".join(parts)

    def html(self) -> str:
        corners = self.corners
        if self.long_texts:
            marks = [f"\0{at}" for at in range(len(corners))]
            shown = zip(marks, corners[self.whole], strict=True)
            corners = corners.assign(
                **{self.whole: [mark if mark in self.long_texts else own for mark, own in shown]}
            )
        table = corners.to_html(border=0, **self._format())
        for mark, text in self.long_texts.items():
            opened = escape(clip(mask_text(text), MESSAGE_CHARACTERS))
            table = table.replace(f">{mark}<", _OPENS.format(escape(brief(text)), opened))
        return as_table(table)

    def text(self) -> str:
        return str(self.corners.to_string(**self._format()))

    def _format(self) -> dict[str, Any]:
        max_rows = ROWS_WHEN_CUT if self.rows > MOST_ROWS else None
        return {"max_rows": max_rows, "max_cols": MOST_COLUMNS, "index": self.index}
