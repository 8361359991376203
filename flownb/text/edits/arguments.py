"""Reading and changing arguments and options, each as source text."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence

from flownb.engine import FunctionBinding
from flownb.errors import DefinitionError
from flownb.text.binder import BoundStep, setting_names
from flownb.text.edits.draft import Draft, Splice
from flownb.text.parser import parse_outline
from flownb.text.syntax import Argument, ArgumentList

Changes = Mapping[str, str | None]


def positional_names(bound: BoundStep) -> list[str]:
    """What a step's positional arguments are called, as far as they can also be keywords."""
    if bound.kind:
        return setting_names(bound.kind)
    binding = bound.binding
    if not isinstance(binding, FunctionBinding) or binding.shape.signature is None:
        return []
    parameters = binding.shape.signature.parameters
    own = [each for name, each in parameters.items() if name != binding.shape.context_parameter]
    if any(each.kind is inspect.Parameter.POSITIONAL_ONLY for each in own[1:]):
        return []
    return [each.name for each in own[1:] if each.kind is inspect.Parameter.POSITIONAL_OR_KEYWORD]


def by_name(arguments: ArgumentList, names: Sequence[str]) -> dict[str, Argument]:
    """Each argument under its name or, if it has none, under its position from ``"1"``."""
    named = {}
    for position, item in enumerate(arguments.items):
        if item.stars:
            names = ()
        name = item.keyword or (names[position] if position < len(names) else str(position + 1))
        named[name] = item
    return named


def checked(changes: Changes, *, are_options: bool) -> dict[str, str | None]:
    """*changes* with each value trimmed, and known to be one value and no more."""
    values: dict[str, str | None] = {}
    for name, value in changes.items():
        if not (name.isidentifier() or (name.isdecimal() and not are_options)):
            raise DefinitionError(f"{name!r} is not a name that a value can be given to")
        if not isinstance(value, str | None):
            raise DefinitionError(f"give {name} as source text, in quotes: {repr(value)!r}")
        values[name] = text = (value or "").strip().replace("\r\n", "\n") or None
        if text and not _is_one_value(text, are_options):
            raise DefinitionError(f"{name} takes one Python expression, and {text!r} is not one")
    return values


def _is_one_value(text: str, is_option: bool) -> bool:
    try:
        outline = parse_outline(f"f with name={text}" if is_option else f"f({text})")
    except DefinitionError:
        return False
    written = [
        item.stars + item.text
        for step in outline.steps.values()
        for item in (*step.arguments.items, *step.options.items)
    ]
    return written == [text]


def set_arguments(draft: Draft, step: str, bound: BoundStep, changes: Changes) -> None:
    names = positional_names(bound)
    values = checked(changes, are_options=False)
    for name, value in values.items():
        arguments = draft.step(step).arguments
        item = by_name(arguments, names).get(name)
        count = sum(not item.keyword and item.stars != "**" for item in arguments.items)
        if value is None:
            continue
        if item:
            draft.splice([_replacement(item, value)])
        elif name.isdecimal() and int(name) != count + 1:
            raise DefinitionError(f"{step} has no argument {name}. The next one is {count + 1}.")
        elif name.isdecimal() or (bound.kind and not count and names[:1] == [name]):
            draft.splice([_addition(arguments, count, value, "({})")])
        else:
            draft.splice([_addition(arguments, len(arguments.items), f"{name}={value}", "({})")])
    # From the last, so that no removal moves an argument that is yet to go.
    for name in reversed(by_name(draft.step(step).arguments, names)):
        if name in values and values[name] is None:
            arguments = draft.step(step).arguments
            named = by_name(arguments, names)
            keywords = [
                Splice(item.start, item.start, f"{later}=")
                for later, item in named.items()
                if item.start > named[name].start and not item.keyword and not later.isdecimal()
            ]
            draft.splice([*_removal(draft, arguments, named[name]), *keywords])


def set_options(draft: Draft, find: Callable[[], ArgumentList], changes: Changes) -> None:
    """*find* gives the options as they stand in the draft."""
    for name, value in checked(changes, are_options=True).items():
        options = find()
        item = by_name(options, ()).get(name)
        if item:
            draft.splice([_replacement(item, value)] if value else _removal(draft, options, item))
        elif value:
            draft.splice([_addition(options, len(options.items), f"{name}={value}", " with {}")])


def _replacement(item: Argument, value: str) -> Splice:
    return Splice(item.value_start if item.keyword else item.start, item.end, value)


def _addition(existing: ArgumentList, position: int, text: str, first_form: str) -> Splice:
    items = existing.items
    if not items:
        return Splice(existing.start, existing.end, first_form.format(text))
    if position == 0:
        return Splice(items[0].start, items[0].start, f"{text}, ")
    return Splice(items[position - 1].end, items[position - 1].end, f", {text}")


def _removal(draft: Draft, existing: ArgumentList, item: Argument) -> list[Splice]:
    """Take out *item* with its comma. A comment there moves above the line."""
    source, items = draft.outline.source, existing.items
    position = items.index(item)
    if len(items) == 1:
        start, end = existing.start, existing.end
    elif position + 1 < len(items):
        start, end = item.start, items[position + 1].start
    else:
        start, end = items[position - 1].end, item.end
    starts = [line.start for line in draft.outline.steps.values()]
    starts += [line.start for line in draft.outline.wires]
    above = source.line_start(max(offset for offset in starts if offset <= start))
    kept = [comment.text for comment in source.comments if start <= comment.start < end]
    comments = "".join(f"{source.margin(above)}{comment}\n" for comment in kept)
    return [Splice(above, above, comments), Splice(start, end)]
