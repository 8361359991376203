"""Lines that are legal but seldom mean what they say, each with the line that was meant."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from flownb.errors import DefinitionError
from flownb.expressions import has_expression
from flownb.text.mending import FILE_ENDINGS, KEYS, Mend, field_expression, quoted, tree_of
from flownb.text.namespace import Namespace
from flownb.text.syntax import Argument, Outline, StepLine


def doubts_about(outline: Outline, namespace: Namespace) -> Iterator[DefinitionError]:
    """Warnings, made as errors so that they point at their place. None of the user's code runs."""
    for line in outline.steps.values():
        for item, mend in _judged(line, namespace):
            if mend:
                yield outline.source.slip(mend.reason, item.value_start, item.end, mend.meant)


def _judged(line: StepLine, namespace: Namespace) -> Iterator[tuple[Argument, Mend | None]]:
    built_in = line.callee.removeprefix("flownb.")
    for position, item in enumerate(line.arguments.items):
        place = item.stars or item.keyword or position
        if built_in == "each" and place in (0, "source"):
            yield item, _about_source(item, namespace)
        # In a port's block, a plain word is usually a label for that branch.
        elif built_in == "map" and place in (0, "function") and line.parent.port in (None, "out"):
            yield item, _about_template(item)
        elif built_in in ("unique", "join") and place in (0, *KEYS):
            yield item, _about_key(item, namespace)
    for item in line.options.items:
        if item.keyword == "map":
            yield item, _about_template(item)
        elif item.keyword in KEYS:
            yield item, _about_key(item, namespace)


def _about_source(item: Argument, namespace: Namespace) -> Mend | None:
    if not item.text.endswith(("()", '"', "'")):
        return None
    match tree_of(item.text):
        case ast.Constant(value=str(text)) if text and not has_expression(text):
            reason = "a loop cannot go over a string."
            if text.lower().endswith(FILE_ENDINGS) or "/" in text:
                return Mend(f"{reason} read gives a file's records.", f"read({item.text})")
            if text in namespace.names:
                return Mend(f"{reason} The variable {text} takes no quotes.", text)
            reason += " A variable takes no quotes, and a field goes in braces."
            return Mend(reason, field_expression(text))
        case ast.Call(func=ast.Attribute(value=owner, attr=method), args=[], keywords=[]):
            table = ast.get_source_segment(f"({item.text})", owner) or ""
            instead = "A loop over the table itself gives each row as a dict."
            if method == "iterrows":
                return Mend(f"iterrows() gives pairs of an index and a row. {instead}", table)
            is_table = type(namespace.names.get(table)).__name__ == "DataFrame"
            if is_table and method in ("items", "to_dict"):
                return Mend(f"a table's {method}() goes by columns, not rows. {instead}", table)
    return None


def _about_template(item: Argument) -> Mend | None:
    if not item.text.endswith(('"', "'")) or "{" in item.text:
        return None
    match tree_of(item.text):
        case ast.Constant(value=str(text)) if text[:1].isalpha() and len(text.split()) <= 3:
            reason = (
                f"this gives the text {text!r} for every message. If that is meant, "
                f"{quoted('{{' + repr(text) + '}}')} says so. A field goes in braces."
            )
            return Mend(reason, field_expression(text))
    return None


def _about_key(item: Argument, namespace: Namespace) -> Mend | None:
    if item.text not in ("id", "type") or item.text in namespace.names:
        return None
    reason = (
        f"this {item.text} is Python's own function, which reads no field. A field needs quotes."
    )
    return Mend(reason, quoted(item.text))
