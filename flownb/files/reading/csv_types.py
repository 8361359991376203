"""One type for each CSV column, from the spellings that its cells have in the whole file."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from flownb.files.reading.csv_converters import GROUP_SPACES, converter_for, is_number_type
from flownb.files.reading.errors import MAX_DIGITS, Damage
from flownb.files.reading.options import Converter

_WHOLE = r"(?:[1-9][0-9]*+|0)"
_LEAD = r"-?[1-9][0-9]{0,2}"
_EXPONENT = r"(?:[eE][-+]?[0-9]{1,3})?"
_NOT_GROUP = rf"(?!{_LEAD}[.,][0-9]{{3}}(?![0-9eE]))"
_SPACED = rf"{_LEAD}(?:(?:{'|'.join(GROUP_SPACES)})[0-9]{{3}})+"
_SAFE_IN_FLOAT = 2**53
_LONG_RUN = 100  # lines of numbers, after which any text is a surprise

# No text has two spellings, and the common ones come first.
SPELLINGS = {
    "integer": r"-?+(?:[1-9][0-9]{0,14}+|0)",
    "point": rf"{_NOT_GROUP}-?{_WHOLE}?\.[0-9]++{_EXPONENT}",
    "point or thousands": rf"{_LEAD}\.[0-9]{{3}}",
    "comma": rf"{_NOT_GROUP}-?{_WHOLE},[0-9]++{_EXPONENT}",
    "comma or thousands": rf"{_LEAD},[0-9]{{3}}",
    "grouped by commas": rf"{_LEAD},[0-9]{{3}}(?:,[0-9]{{3}})+",
    "grouped by points": rf"{_LEAD}\.[0-9]{{3}}(?:\.[0-9]{{3}})+",
    "grouped, with point": rf"{_LEAD}(?:,[0-9]{{3}})+\.[0-9]++",
    "grouped, with comma": rf"{_LEAD}(?:\.[0-9]{{3}})+,[0-9]++",
    "spaced": _SPACED,
    "spaced, with point": rf"{_SPACED}\.[0-9]++",
    "spaced, with comma": rf"{_SPACED},[0-9]++",
    "exponent": rf"-?{_WHOLE}[eE][-+][0-9]{{1,3}}",
    "number or code": rf"-?{_WHOLE}[eE][0-9]{{1,2}}",
    "not finite": "NaN|nan|-?(?:[Ii]nf|Infinity)",
    "long integer": r"-?[1-9][0-9]{15,598}+",
    "very long integer": rf"-?[1-9][0-9]{{599,{MAX_DIGITS - 1}}}+",
    "boolean": "true|false|True|False|TRUE|FALSE",
}
TEXT, EMPTY, MISSING, PADDED, WIDE = "text", "empty", "missing", "padded", "too wide for a float"
WORD = "word"  # text that may stand for a missing number, so that the search for numbers goes on

_MOST_WORDS, _MOST_UNKNOWN_WORDS = 24, 3
_is_word = re.compile(r'(?!# )[^\d",;|\t\r\n\\]{1,24}').fullmatch
is_mark = re.compile(
    r"(?i)\s*(?:n\.?/?a\.?|n\.?d\.?|<na>|null|nil|none|nat|missing|unknown|\\N|#[A-Z/0]+[!?]?"
    r"|[-.?*\u2013\u2014]{1,3})\s*"
).fullmatch

_NAMES = list(SPELLINGS)
_SPELLING = re.compile("|".join(f"({pattern})" for pattern in SPELLINGS.values()))
_INTEGERS = {"integer", "long integer", "very long integer", WIDE}
_TOO_WIDE = {"very long integer", WIDE}
_POINTED = {"point", "grouped, with point", "grouped by commas", "spaced, with point", "spaced"}
_COMMAED = {"comma", "grouped, with comma", "grouped by points", "spaced, with comma"}
_EITHER = {"point or thousands", "comma or thousands"}
_WITH_COMMA = {name for name in SPELLINGS if "comma" in name} | {"grouped, with point"}
_NEARLY_NUMBER = re.compile(r"[^\w[]{0,3}\d++(?:[.,'\s]\d{3})*(?:[.,]\d++)?\W{0,3}")
_CODE = re.compile(r"\s*[0+]\d.*")
_PLAIN = {"integer", "long integer", "exponent", "number or code", "not finite", WIDE, EMPTY}
_TRUTHS = {text: text.lower() == "true" for text in SPELLINGS["boolean"].split("|")}
_CONVERTERS: dict[str, Converter] = {"int": int, "float": float, "bool": bool, TEXT: str}

# For each decimal mark: the spellings of whole numbers with thousands, and of fractions.
_NUMBERS = {
    ".": (
        {"comma or thousands", "grouped by commas", "spaced"},
        {"point", "point or thousands", "grouped, with point", "spaced, with point", "exponent"},
    ),
    ",": (
        {"point or thousands", "grouped by points", "spaced"},
        {"comma", "comma or thousands", "grouped, with comma", "spaced, with comma", "exponent"},
    ),
    None: (set[str](), {"point", "point or thousands", "exponent"}),
}


class Example(NamedTuple):
    line: int
    text: str


class Column:
    """What the cells of one column have looked like so far."""

    def __init__(self, name: str, given: Converter | None, missing: frozenset[str]) -> None:
        self.name = name
        self.given = given
        self.missing = missing
        self.seen: dict[str, Example] = {}
        self.words: list[str] = []
        self.mostly_numbers = False
        self.agreed_type: str | None = None  # with the other files that are read with this one

    @property
    def has_numbers(self) -> bool:
        return bool(
            self.seen.keys() & SPELLINGS.keys() - {"boolean", "not finite", "number or code"}
        )

    @property
    def has_values(self) -> bool:
        return bool(self.seen.keys() - {EMPTY, MISSING, PADDED})

    @property
    def is_settled(self) -> bool:
        """Whether no further cell can change the type."""
        return TEXT in self.seen or not (self.given is None or is_number_type(self.given))

    def learn(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        if self.is_settled:
            return
        for cell, line in zip(cells, lines, strict=True):
            text = cell.strip()
            if cell in self.missing or (text and text in self.missing):
                spelling = MISSING
            elif not text:
                spelling = PADDED if cell else EMPTY
            elif match := _SPELLING.fullmatch(text):
                spelling = _NAMES[(match.lastindex or 0) - 1]
                if spelling == "long integer" and abs(int(text)) > _SAFE_IN_FLOAT:
                    self.seen.setdefault(WIDE, Example(line, cell))
                if text != cell:
                    self.seen.setdefault(PADDED, Example(line, cell))
            elif self._takes_as_word(cell):
                spelling = WORD
            else:
                self._become_text(Example(line, cell), cells)
                return
            if spelling not in self.seen:
                self.seen[spelling] = Example(line, cell)

    def _takes_as_word(self, cell: str) -> bool:
        if cell not in self.words:
            unknown = sum(not is_mark(word) for word in self.words)
            fits = is_mark(cell) or (unknown < _MOST_UNKNOWN_WORDS and _is_word(cell))
            if not fits or len(self.words) == _MOST_WORDS:
                return False
            self.words.append(cell)
        return True

    def pattern(self, without: str = "") -> str:
        """Matches cells like those seen, which would teach nothing, unless they hold `without`."""
        known = {
            name: pattern
            for name, pattern in SPELLINGS.items()
            if name in self.seen and not (without == "," and name in _WITH_COMMA)
            if not (without and without in GROUP_SPACES and name.startswith("spaced"))
        }
        for spelling, mark in (("point", r"\."), ("comma", ",")):
            if spelling in known:  # this column's mark is settled, and the plain test is faster
                known[spelling] = rf"-?+{_WHOLE}{mark}[0-9]++"
                known.pop(f"{spelling} or thousands", None)
                known[f"{spelling}, rare"] = SPELLINGS[spelling]
        if "long integer" in known and WIDE not in self.seen:
            known["long integer"] = "-?[1-8][0-9]{15}"
        choices = list(known.values())
        if MISSING in self.seen:
            plain = (text for text in self.missing if re.fullmatch(r"[\w/#!?.-]+", text))
            choices += (re.escape(text) for text in plain if not without or without not in text)
        choices += (re.escape(word) for word in self.words if not without or without not in word)
        if EMPTY in self.seen:
            choices.append("")
        pad = " *+" if PADDED in self.seen and without != " " else ""
        return f"{pad}(?:{'|'.join(choices or ['(?!)'])}){pad}"

    def _become_text(self, example: Example, cells: Sequence[str]) -> None:
        marks = {*self.missing, *filter(is_mark, self.words)}
        filled = [cell for cell in cells if cell.strip() and cell not in marks]
        numbers = sum(bool(_NEARLY_NUMBER.fullmatch(cell)) for cell in filled)
        had_numbers = bool(self.seen.keys() & (SPELLINGS.keys() - {"boolean"}))
        self.mostly_numbers = not any(map(_CODE.fullmatch, filled)) and (
            2 * numbers >= len(filled) or (had_numbers and example.line > _LONG_RUN)
        )
        self.seen[TEXT] = example

    def own_mark(self) -> str | None:
        """The decimal mark, if a cell such as 1,234.5 has shown it beyond doubt."""
        point, comma = (
            f"grouped, with {mark}" in self.seen or f"spaced, with {mark}" in self.seen
            for mark in ("point", "comma")
        )
        return None if point == comma else "." if point else ","

    def type(self, decimal: str | None) -> str:
        """One of "given", "text", "bool", "int" and "float"."""
        if self.given is not None:
            return "given"
        if self.agreed_type is not None:
            return self.agreed_type
        spellings = self.seen.keys() - {EMPTY, MISSING, PADDED}
        grouped, fractions = _NUMBERS[decimal]
        if spellings == {"boolean"}:
            return "bool"
        if spellings and spellings <= _INTEGERS | grouped:
            return "int"
        # 1E5 is a number among fractions, and a code like 0E0 anywhere else.
        fitting = fractions | grouped | {"integer", "long integer", "not finite"}
        if spellings & fractions:
            return "float" if spellings <= fitting | {"number or code"} else TEXT
        return "float" if "integer" in spellings and spellings <= fitting else TEXT

    def doubt(self, decimal: str | None) -> str | None:
        """Why a column that seems to hold numbers is read as text, if it is."""
        if self.type(decimal) != TEXT or (TEXT in self.seen and not self.mostly_numbers):
            return None
        if TEXT in self.seen:
            cause = TEXT
            word = self.seen[TEXT].text[:40]
            mend = (
                ""
                if re.search(r"\d\W*$", word) and "#" not in word
                else (f" If that means no value, give missing=[{word!r}].")
            )
            if word.startswith("# "):
                mend = ' If that line is a comment, give comment="#".'
        elif WORD in self.seen:
            cause = WORD if self.has_numbers else ""
            mend = f" If that means no value, give missing={[w.strip() for w in self.words]}."
        else:
            grouped, fractions = _NUMBERS[decimal]
            foreign = (_POINTED | _COMMAED | _EITHER) - grouped - fractions
            cause = next((spelling for spelling in self.seen if spelling in foreign), "")
            mend = ' For numbers give the decimal mark, decimal="," or decimal=".".'
            if not cause and self.seen.keys() & fractions and self.seen.keys() & _TOO_WIDE:
                cause = min(self.seen.keys() & _TOO_WIDE)
                mend = " A float would lose its digits, which a Decimal keeps."
        if not cause:
            return None
        line, text = self.seen[cause]
        return (
            f"line {line}: column {self.name!r} is read as text because of {text[:40]!r}.{mend} "
            f"To choose its type, give types={{{self.name!r}: str}} or a function."
        )

    def converter(self, decimal: str | None) -> Converter | None:
        """What to call on a cell that is not empty; None to keep the text."""
        convert = self.given or _CONVERTERS[self.type(decimal)]
        if convert is str and not self.missing:
            return None
        plain = _PLAIN if decimal == "," else _PLAIN | {"point", "point or thousands"}
        if convert in (int, float) and not self.missing and self.seen.keys() <= plain:
            return convert
        if convert is bool and not (self.given or self.missing or PADDED in self.seen):
            return _TRUTHS.__getitem__
        return converter_for(convert, decimal, self.missing)

    def plain_number(self, decimal: str | None) -> Converter | None:
        """`int` or `float`, if each cell is one that `numbers_in` reads exactly."""
        kind, spellings = self.converter(decimal), self.seen.keys()
        if kind is int and spellings == {"integer"}:
            return int
        is_fraction = spellings <= {"point", "point or thousands", "exponent"}  # -0 has a sign
        return float if kind is float and is_fraction else None


def decimal_mark(columns: Iterable[Column], separator: str) -> str | None:
    """The mark that a file's own numbers show. Only files of semicolons commonly use either."""
    if separator != ";":
        return None
    seen = {
        spelling: (column.name, example)
        for column in columns
        if not column.is_settled and (column.given or WORD not in column.seen)
        for spelling, example in column.seen.items()
        if not (spelling in _EITHER and spelling.split()[0] in column.seen)
    }
    # Points or commas in groups alone prove nothing: 192.168.100.200 is no number.
    point = bool(seen.keys() & {"point", "grouped, with point", "spaced, with point"})
    comma = bool(seen.keys() & {"comma", "grouped, with comma", "spaced, with comma"})
    if point != comma:
        return "." if point else ","
    if ambiguous := seen.keys() & _EITHER:
        name, (line, text) = seen[min(ambiguous)]
        raise Damage(
            f"{text!r} in column {name!r} may be a fraction or thousands. "
            'Give the decimal mark: decimal="," or decimal=".".',
            line,
        )
    return None
