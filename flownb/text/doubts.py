"""Lines that are legal but seldom mean what they say, each with the line that was meant."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from flownb.errors import DefinitionError
from flownb.expressions import has_expression
from flownb.text.namespace import Namespace
from flownb.text.slips import field_expression, tree_of
from flownb.text.syntax import Argument, Outline, StepLine

_FILE_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".txt", ".gz")

Doubt = tuple[str, str]  # what the value does, and the value that was meant


def doubts_about(outline: Outline, namespace: Namespace) -> Iterator[DefinitionError]:
    """Warnings, made as errors so that they point at their place. None of the user's code runs."""
    for line in outline.steps.values():
        for item, doubt in _judged(line, namespace):
            if doubt:
                reason, meant = doubt
                yield outline.source.slip(reason, item.value_start, item.end, meant)


def _judged(line: StepLine, namespace: Namespace) -> Iterator[tuple[Argument, Doubt | None]]:
    built_in = line.callee.removeprefix("flownb.")
    for position, item in enumerate(line.arguments.items):
        place = item.stars or item.keyword or position
        if built_in == "each" and place in (0, "source"):
            yield item, _about_source(item, namespace)
        # In a port's block, a plain word is usually a label for that branch.
        elif built_in == "map" and place in (0, "function") and line.parent.port in (None, "out"):
            yield item, _about_template(item)
    yield from (
        (item, _about_template(item)) for item in line.options.items if item.keyword == "map"
    )


def _about_source(item: Argument, namespace: Namespace) -> Doubt | None:
    if not item.text.endswith((")", '"', "'")):
        return None
    match tree_of(item):
        case ast.Constant(value=str(text)) if text and not has_expression(text):
            reason = "a loop cannot go over a string."
            if text.lower().endswith(_FILE_ENDINGS) or "/" in text:
                return f"{reason} read gives a file's records.", f"read({item.text})"
            if text in namespace.names:
                return f"{reason} The variable {text} takes no quotes.", text
            return f"{reason} A variable takes no quotes, and a field goes in braces.", (
                field_expression(text)
            )
        case ast.Call(func=ast.Attribute(value=table, attr=method), args=[], keywords=[]):
            meant = ast.get_source_segment(f"({item.text})", table) or ""
            if method == "iterrows":
                reason = "iterrows() gives pairs of an index and a row, so row[...] would fail."
                return (
                    f"{reason} A loop takes the table itself, and gives each row as a dict.",
                    meant,
                )
            is_table = type(namespace.names.get(meant)).__name__ == "DataFrame"
            if is_table and method in ("items", "keys", "to_dict"):
                return f"a table's {method}() goes by its columns, not by its rows.", meant
    return None


def _about_template(item: Argument) -> Doubt | None:
    if not item.text.endswith(('"', "'")) or "{{" in item.text:
        return None
    match tree_of(item):
        case ast.Constant(value=str(text)) if text[:1].isalpha() and len(text.split()) <= 3:
            reason = (
                f"this gives the text {text!r} for every message. If that is meant, "
                f'"{{{{{text!r}}}}}" says so. A field goes in braces.'
            )
            return reason, field_expression(text)
    return None
