"""The manual's reference pages, made from what the engine itself checks a flow against."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic.fields import FieldInfo

from flownb import Component
from flownb.engine import OPTIONS, ArgumentError, ComponentBinding
from flownb.steps import registry

DOCS = Path(__file__).resolve().parents[1] / "docs"
NOTICE = "<!-- Made by scripts/make-reference. Edit the steps and options, not this page. -->"

# Ports and options are read from a real step, so each that needs arguments is given some.
EXAMPLES: dict[str, dict[str, object]] = {
    "where": {"test": "{{$.delay > 15}}"},
    "route": {"late": "{{$.delay > 15}}"},
    "batch": {"size": 50},
    "join": {"on": "id", "ports": ["order", "payment"]},
    "map": {"function": {"id": "{{$.id}}"}},
    "http_request": {"url": "https://example.com/users/{{$.id}}"},
    "delay": {"seconds": 0.5},
    "write": {"path": "results.csv"},
    "ticker": {"seconds": 60},
    "cron": {"schedule": "*/5 * * * *"},
}
OPTION_VALUES = {
    "retry": 3,
    "timeout": 5,
    "cache": True,
    "once": "id",
    "rate": 20,
    "map": "{{$}}",
    "into": "label",
    "batch": 2,
    "schema": dict,
    "keep": True,
    "executor": "process",
    "module": "geo",
}

STEPS_INTRODUCTION = """\
Settings are a step's arguments; positional ones fill them in the order shown.
[Options](options.md) come after `with`. [Running a flow](running.md) shows the steps at work, and
[Your own steps](own-steps.md) how to write others. `%flow steps` lists them in a notebook."""

OPTIONS_INTRODUCTION = """\
Options follow `with`, as in `look_up with retry=3, timeout=5`. `@flownb.step(retry=3)` gives a
function defaults, and `None` in the text takes one away. [Steps](steps.md) says which options each
built-in step takes."""

OPTIONS_ORDER = """\
## The order in which they apply

1. `map` builds the input, and `schema` and the function's own model validate it. A failure here is
   never retried.
2. `once` reads its key from that input. To key on a field that `map` leaves out, write
   `once="{{$item.id}}"`.
3. `cache` looks for a stored result of that input.
4. Each try of `retry` waits for `rate`, and then has `timeout` seconds to run: here, on the
   `executor`, or on the `module`.
5. `into` puts the result beside the message as it arrived, before `map`.
6. `keep` copies what is sent.

[Errors, retries and resume](errors.md) says what `retry`, `timeout`, `once` and `rate` promise.
[The cache](cache.md) covers `cache`, and [Your own steps](own-steps.md#processes-and-executors)
`executor`."""


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def as_code(value: object) -> str:
    return repr(value).replace("'", '"')


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default is None else f"`{as_code(field.default)}`"


def takes(kind: type[Component], option: str) -> bool:
    try:
        ComponentBinding(kind, (), EXAMPLES.get(kind.name, {}), {option: OPTION_VALUES[option]})
    except ArgumentError:
        return False
    return True


def section(kind: type[Component]) -> Iterable[str]:
    example = EXAMPLES.get(kind.name, {})
    yield f"## {kind.name}"
    yield inspect.cleandoc(kind.__doc__ or "")
    if example:
        arguments = ", ".join(f"{name}={as_code(value)}" for name, value in example.items())
        yield f"```text\n{kind.name}({arguments})\n```"
    if fields := kind.Settings.model_fields:
        rows = [
            (f"`{field.alias or name}`", default_of(field), field.description or "")
            for name, field in fields.items()
        ]
        yield table(("setting", "default", "meaning"), rows)
    ports = [port for port in ComponentBinding(kind, (), example, {}).ports if not port.is_system]
    ways_in = listed(port.name for port in ports if port.direction == "in")
    ways_out = listed(port.name for port in ports if port.direction == "out")
    options = [name for name in OPTIONS if takes(kind, name)]
    yield (
        f"In: {ways_in}. Out: {'one for each block' if kind.role == 'fork' else ways_out}. "
        f"Options: {'all' if len(options) == len(OPTIONS) else listed(options)}."
    )


def steps_page() -> Iterable[str]:
    kinds = [kind for kind in map(registry.find, registry.BUILT_IN_MODULES) if kind]
    yield "# Built-in steps"
    yield NOTICE
    yield STEPS_INTRODUCTION
    yield table(
        ("step", "does"), [(f"[`{kind.name}`](#{kind.name})", kind.description) for kind in kinds]
    )
    for kind in kinds:
        yield from section(kind)


def options_page() -> Iterable[str]:
    yield "# Options"
    yield NOTICE
    yield OPTIONS_INTRODUCTION
    rows = [
        (f"`{name}={option.example}`", "step or wire" if option.on_wires else "step", option.doc)
        for name, option in OPTIONS.items()
    ]
    yield table(("option", "on a", "meaning"), rows)
    yield OPTIONS_ORDER


def pages() -> dict[Path, str]:
    parts = {"steps.md": steps_page(), "options.md": options_page()}
    return {DOCS / name: "\n\n".join(page) + "\n" for name, page in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
