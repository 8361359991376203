"""The parts of the manual's reference that are made from the code.

The page of steps and options is made whole. In any other page, what stands between
``<!-- made: NAME -->`` and ``<!-- end -->`` is made by ``PARTS[NAME]``, and a number after
``<!--module.CONSTANT-->`` is that constant of flownb.
"""

from __future__ import annotations

import argparse
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pydantic.fields import FieldInfo

from flownb import Component, Flow, Run
from flownb.cli.arguments import make_parser
from flownb.engine import OPTIONS, ArgumentError, ComponentBinding
from flownb.notebook.manual import COMMANDS
from flownb.steps import registry
from flownb.text.cell import FLAGS, USAGE

REFERENCE = Path(__file__).resolve().parents[1] / "docs" / "reference"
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

# The members that are for users. The others that have no underscore are for flownb's own packages.
FLOW_MEMBERS = "parse run arun start resume previous clear_cache serve send on to_text to_svg"
FLOW_MEMBERS += " to_mermaid"
EDITS = "add_step remove_step rename_step add_branch rename_branch connect disconnect wrap_in_loop"
EDITS += " arguments set_arguments set_options retype undo redo"
RUN_MEMBERS = "status value table outputs usage written still_running resume wait stop id"
RUN_TABLES = "done items errors handled nodes"

OPTIONS_ORDER = """\
Options follow `with`, as in `look_up with retry=3, timeout=5`. They apply in this order:

1. `map` builds the input, and `schema` and the function's own model validate it, with no retry.
2. `once` reads its key from that input, and `cache` looks for its result. To key on a field that
   `map` leaves out, write `once="{{$item.id}}"`.
3. Each try of [`retry`](errors.md#retries) waits for `rate`, and then has `timeout` seconds to run.
4. `into` puts the result beside the message as it arrived, and `keep` copies what is sent."""

STEPS_INTRODUCTION = """\
Arguments are listed with their defaults, in positional order.
[Loops, branches, batches and joins](loops.md) shows the steps at work. Each takes the options
{common}, and these further ones."""


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def as_code(value: object) -> str:
    return repr(value).replace("'", '"')


def setting(name: str, field: FieldInfo) -> str:
    name = field.alias or name
    if field.is_required():
        return f"- `{name}` (required): {field.description}"
    default = "" if field.default is None else f"={as_code(field.default)}"
    return f"- `{name}{default}`: {field.description}"


def takes(kind: type[Component], option: str) -> bool:
    try:
        ComponentBinding(kind, (), EXAMPLES.get(kind.name, {}), {option: OPTION_VALUES[option]})
    except ArgumentError:
        return False
    return True


def out_ports(kind: type[Component]) -> str:
    if kind.role == "fork":
        return "one for each block"
    if kind.name == "route":
        return "one for each test, `default`, `error`"
    ports = ComponentBinding(kind, (), EXAMPLES.get(kind.name, {}), {}).ports
    return listed(port.name for port in ports if port.direction == "out" and not port.is_system)


def further_options(kind: type[Component], common: Sequence[str]) -> str:
    lacking = [name for name in OPTIONS if not takes(kind, name)]
    further = [name for name in OPTIONS if name not in (*lacking, *common)]
    if len(lacking) >= len(further):
        return listed(further)
    return f"all but {listed(lacking)}" if lacking else "all"


def overview(kinds: Sequence[type[Component]], common: Sequence[str]) -> str:
    """One row for the steps that have the same out-ports and options."""
    alike: dict[tuple[str, str], list[str]] = {}
    for kind in kinds:
        traits = out_ports(kind), further_options(kind, common)
        alike.setdefault(traits, []).append(f"[`{kind.name}`](#{kind.name})")
    rows = [(", ".join(links), *traits) for traits, links in alike.items()]
    return table(("steps", "out-ports", "further options"), rows)


def section(kind: type[Component]) -> Iterable[str]:
    yield f"### {kind.name}"
    yield inspect.cleandoc(kind.__doc__ or "")
    if fields := kind.Settings.model_fields:
        yield "\n".join(setting(name, field) for name, field in fields.items())


def steps_page() -> Iterable[str]:
    kinds = [kind for kind in map(registry.find, registry.BUILT_IN_MODULES) if kind]
    common = [name for name in OPTIONS if all(takes(kind, name) for kind in kinds)]
    yield "# Steps and options"
    yield NOTICE
    yield "## Options"
    rows = [(f"`{name}={option.example}`", option.doc) for name, option in OPTIONS.items()]
    yield table(("option", "meaning"), rows)
    yield OPTIONS_ORDER
    on_wires = [f"`{name}`" for name, option in OPTIONS.items() if option.on_wires]
    yield f"A wire takes only {' and '.join(on_wires)}."
    yield "## Built-in steps"
    yield STEPS_INTRODUCTION.format(common=listed(common))
    yield overview(kinds, common)
    for kind in kinds:
        yield from section(kind)


def meaning(member: object) -> str:
    """Its docstring, as one line of Markdown."""
    text = " ".join((inspect.getdoc(member) or "").split()).replace("``", "`")
    return re.sub(r"\*(\w+)\*", r"`\1`", text)


def call(name: str, member: object) -> str:
    if not callable(member):
        return f"`{name}`"
    signature = inspect.signature(member)
    parameters = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    awaited = "await " if inspect.iscoroutinefunction(member) else ""
    return f"`{awaited}{name}{inspect.Signature(parameters)}`"


def members(kind: type, names: str) -> str:
    found = {name: getattr(kind, name) for name in names.split()}
    rows = [(call(name, member), meaning(member)) for name, member in found.items()]
    return table((f"on a `{kind.__name__}`", "meaning"), rows)


def run_tables() -> str:
    run = Flow.parse("each([1]):\n    str").run()
    rows = []
    first_with: dict[str, str] = {}
    for name in RUN_TABLES.split():
        columns = ", ".join(getattr(run, name).columns)
        first = first_with.setdefault(columns, name)
        shown = f"`{columns}`" if first == name else f"those of `{first}`"
        rows.append((f"`{name}`", meaning(getattr(Run, name)), shown))
    return table(("on a `Run`", "has", "columns"), rows)


def flags() -> str:
    rows = [(f"`{flag}`", text) for flag, text in FLAGS.items()]
    return f"```text\n{USAGE}\n```\n\n{table(('flag', 'meaning'), rows)}"


def commands() -> str:
    rows = []
    for name, text in COMMANDS.items():
        arguments, does = text.split(": ", 1) if text.startswith("NAME") else ("", text)
        does, _, others = does.partition(" Also: ")
        if others:
            does += f" Also: {listed(others.removesuffix('.').split(', '))}."
        rows.append((f"`{f'%flow {name} {arguments}'.strip()}`", does[0].upper() + does[1:]))
    return table(("command", "does"), rows)


def command_rows(parser: argparse.ArgumentParser) -> Iterable[Sequence[str]]:
    """Read from its actions, since the layout of ``--help`` differs between Pythons."""
    for action in parser._actions:
        if not isinstance(action, argparse._SubParsersAction):
            continue
        for choice in action._choices_actions:
            command = action.choices[choice.dest]
            given = [each for each in command._actions if isinstance(each.metavar, str)]
            places = [
                f"[{each.metavar}]" if each.nargs == "?" else str(each.metavar)
                for each in given
                if not each.option_strings and each.nargs != argparse.PARSER
            ]
            name = re.sub(r" \[.*\]", "", command.prog)
            yield f"`{' '.join([name, *places])}`", "", choice.help or ""
            for each in command._actions:
                if each.option_strings and each.dest != "help":
                    value = each.metavar or "|".join(each.choices or ())
                    flag = f"{each.option_strings[-1]} {value}".strip()
                    yield "", f"`{flag}`", (each.help or "") % vars(each)
            yield from command_rows(command)


def command_line() -> str:
    return table(("command", "flag", "does"), command_rows(make_parser()))


PARTS: dict[str, Callable[[], str]] = {
    "flow": lambda: members(Flow, FLOW_MEMBERS),
    "editing": lambda: members(Flow, EDITS),
    "run": lambda: members(Run, RUN_MEMBERS),
    "columns": run_tables,
    "flags": flags,
    "commands": commands,
    "command line": command_line,
}


def filled(text: str) -> str:
    text = re.sub(
        r"(?s)(<!-- made: ([\w ]+) -->).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n\n{PARTS[found[2]]()}\n\n{found[3]}",
        text,
    )
    return re.sub(
        r"<!--([\w.]+)-->\d+(?:,\d{3})*",
        lambda found: f"<!--{found[1]}-->{pkgutil.resolve_name(f'flownb.{found[1]}'):,.0f}",
        text,
    )


def pages() -> dict[Path, str]:
    made = {path: filled(path.read_text(encoding="utf-8")) for path in REFERENCE.glob("*.md")}
    made[REFERENCE / "steps.md"] = "\n\n".join(steps_page()) + "\n"
    return made


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
