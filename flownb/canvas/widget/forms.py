"""Forms made from a step's settings and the option table. Each field holds Python text."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Any

import ipywidgets
from ipywidgets import Widget

from flownb.canvas.targets import Target
from flownb.canvas.widget.frames import CELL_CHARACTERS, clip
from flownb.canvas.widget.parts import Parts, on_change, set_class
from flownb.canvas.widget.protocols import Desk
from flownb.engine import OPTIONS, ComponentBinding, FunctionBinding, refusal_of_option
from flownb.graph.model import Step, Wire
from flownb.masking import mask
from flownb.text.syntax import Namer


@dataclass(frozen=True)
class Field:
    name: str
    hint: str = ""  # shown while it is empty
    doc: str = ""
    choices: tuple[str, ...] = ()


def step_form(parts: Parts, desk: Desk, step: Step) -> Widget:
    name = step.name

    def rename(values: Mapping[str, str]) -> None:
        nonlocal name
        desk.flow.rename_step(name, values["name"])
        desk.renamed(name := values["name"])

    def set_arguments(values: Mapping[str, str]) -> None:
        desk.flow.set_arguments(name, values)

    def set_options(values: Mapping[str, str]) -> None:
        desk.flow.set_options(name, values)

    arguments = desk.flow.arguments(name)
    fields = {each: Field(each) for each in arguments} | {f.name: f for f in _parameters(step)}
    kind = type(step.binding.component) if isinstance(step.binding, ComponentBinding) else None
    options = [_option(each) for each in OPTIONS if not (kind and refusal_of_option(kind, each))]
    section = partial(_section, parts, desk)
    sections = [section("Step", [Field("name")], {"name": name}, rename)]
    if kind is not None and kind.name == "route":
        sections.append(_branches(parts, desk, lambda: name, arguments))
    else:
        sections.append(section("Arguments", list(fields.values()), arguments, set_arguments))
    sections.append(section("Options", options, step.option_texts, set_options))
    return parts.box([widget for widgets in sections for widget in widgets], "flow-form")


def _branches(
    parts: Parts, desk: Desk, step: Callable[[], str], tests: Mapping[str, str]
) -> list[Widget]:
    """A name and a test for each, and a button that adds one."""

    def fields_of(number: int, port: str) -> list[Widget]:
        def change(values: Mapping[str, str]) -> None:
            nonlocal port
            if (new_name := values.get(f"branch {number}")) is None:
                return desk.flow.set_arguments(step(), {port: values[f"test {number}"]})
            desk.flow.rename_branch(step(), port, new_name)
            port = new_name
            return None

        values = {f"branch {number}": port, f"test {number}": tests[port]}
        return _section(parts, desk, "", list(map(Field, values)), values, change)

    def add() -> None:
        taken = [port.name for port in desk.flow.graph.steps[step()].outputs]
        desk.flow.add_branch(step(), Namer(taken).take("branch"), "lambda message: False")
        desk.select(Target("step", step()), "edit")

    rows = [parts.box(fields_of(*each), "flow-row flow-branch") for each in enumerate(tests, 1)]
    more = parts.button(
        "add-branch", lambda: desk.edit(add), description="Add a branch", icon="plus"
    )
    return [parts.html("Branches", "flow-heading"), *rows, more]


def wire_form(parts: Parts, desk: Desk, wire: Wire) -> Widget:
    fields = [_option(name) for name, option in OPTIONS.items() if option.on_wires]

    def change(values: Mapping[str, str]) -> None:
        desk.flow.set_options(wire.id, values)

    return parts.box(
        _section(parts, desk, "Options", fields, wire.option_texts, change), "flow-form"
    )


def _section(
    parts: Parts,
    desk: Desk,
    title: str,
    fields: list[Field],
    values: Mapping[str, str],
    change: Callable[[Mapping[str, str]], object],
) -> list[Widget]:
    """Each field is an edit of its own, made when it is left. A refused one is marked."""

    def control(field: Field) -> Widget:
        text = values.get(field.name, "")
        traits: dict[str, Any] = {
            "value": text,
            "description": field.name,
            "tooltip": field.doc or None,
        }
        if field.choices and text in ("", *field.choices):
            choices = [(field.hint, ""), *((each, each) for each in field.choices)]
            widget = parts.choice(choices, **traits)
        else:
            kind = ipywidgets.Textarea if "\n" in text else ipywidgets.Text
            widget = parts.make(kind, placeholder=field.hint, continuous_update=False, **traits)

        def commit(new: str) -> None:
            accepted = desk.edit(lambda: change({field.name: new.strip()}))
            if widget.comm:
                set_class(widget, "flow-refused", not accepted)
                desk.note_refusal(field.name, not accepted)

        on_change(widget, commit)
        return widget

    heading = [parts.html(escape(title), "flow-heading")] if title and fields else []
    return [*heading, *map(control, fields)]


def _option(name: str) -> Field:
    option = OPTIONS[name]
    if name == "cache":
        return Field(name, 'True, or a version such as "v2"', option.doc.replace("`", ""))
    if option.example == "True":
        return Field(name, doc=option.doc, choices=("True",))
    return Field(name, f"such as {option.example}", option.doc.replace("`", ""))


def _parameters(step: Step) -> Iterator[Field]:
    binding = step.binding
    if isinstance(binding, ComponentBinding):
        for name, setting in binding.component.Settings.model_fields.items():
            hint = "required" if setting.is_required() else ""
            if not (hint or setting.default_factory):
                hint = _default(name, setting.default)
            choices = _choices(setting.annotation)
            yield Field(setting.alias or name, hint, setting.description or "", choices)
    elif isinstance(binding, FunctionBinding) and binding.shape.signature:
        parameters = dict(binding.shape.signature.parameters)
        parameters.pop(binding.shape.context_parameter or "", None)
        for each in list(parameters.values())[1:]:
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                required = each.default is inspect.Parameter.empty
                hint = "required" if required else _default(each.name, each.default)
                yield Field(each.name, hint, choices=_choices(each.annotation))


def _default(name: str, value: Any) -> str:
    if not isinstance(value, str | int | float | tuple):
        return ""
    return clip(f"default: {mask({name: value})[name]!r}", CELL_CHARACTERS)


def _choices(annotation: Any) -> tuple[str, ...]:
    if annotation is bool:
        return "True", "False"
    if typing.get_origin(annotation) is typing.Literal:
        return tuple(repr(each).replace("'", '"') for each in typing.get_args(annotation))
    return ()
