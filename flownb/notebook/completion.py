"""Tab, in a ``%%flow`` cell and on a ``%flow`` line."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from IPython.core import completer
from IPython.core.interactiveshell import InteractiveShell

from flownb.flow import Flow
from flownb.notebook.manual import COMMANDS
from flownb.text.cell import FLAGS, is_flow_cell
from flownb.text.completion import Completion, complete

_ICONS = {"step": "class", "port": "property", "setting": "param", "option": "param"}


def add_completion(shell: InteractiveShell) -> None:
    if not hasattr(completer, "context_matcher"):  # before IPython 8.6, a matcher sees one line
        return

    def match(context: completer.CompletionContext) -> completer.SimpleMatcherResult:
        lines = context.full_text.split("\n")
        line = lines[context.cursor_line][: context.cursor_position]
        before = "\n".join([*lines[: context.cursor_line], line])
        found, word = _completions(before, context.full_text, shell.user_ns)
        # IPython replaces its own idea of the word, which takes in dots and stops at dashes.
        stem = before[: len(before) - len(word)]
        start = len(before) - len(context.token)
        completions = [
            completer.SimpleCompletion((stem + text)[start:], type=_ICONS.get(kind, kind))
            for text, kind in found
        ]
        return {"completions": completions, "suppress": bool(found), "ordered": True}

    shell.Completer.custom_matchers.append(
        completer.context_matcher(priority=100, identifier="flownb")(match)
    )


def _completions(before: str, cell: str, names: Mapping[str, Any]) -> tuple[list[Completion], str]:
    """What can be typed, and the letters before the cursor that it replaces."""
    line = before.rpartition("\n")[2]
    word = re.split(r"\W", line)[-1]
    found: list[Completion] = []
    if is_flow_cell(line):
        if flag := re.search(r"\s(--?[\w-]*)\Z", line):
            word, found = flag[1], [(name, "keyword") for name in FLAGS]
    elif is_flow_cell(before):
        text_before, text = (each.lstrip().partition("\n")[2] for each in (before, cell))
        found = complete(text_before, text, names)
    elif clearing := re.fullmatch(
        r"\s*%flow\s+cache\s+clear\s+(?:(\w+)\s+(?:\w+\s+)?)?([\w-]*)", line
    ):
        word, found = clearing[2], _to_clear(clearing[1], names)
    elif command := re.fullmatch(r"\s*%flow\s+(?:(\w+)\s+)?\w*", line):
        if command[1] is None:
            found = [(name, "keyword") for name in COMMANDS]
        elif command[1] == "runs":
            found = [("open", "keyword"), ("delete", "keyword")]
        elif command[1] == "cache":
            found = [("clear", "keyword")]
        else:
            found = _flows(names)
    return [each for each in found if each[0].startswith(word)], word


def _flows(names: Mapping[str, Any]) -> list[Completion]:
    return [(name, "instance") for name in names if isinstance(names[name], Flow)]


def _to_clear(name: str | None, names: Mapping[str, Any]) -> list[Completion]:
    if name is None:
        return _flows(names)
    steps = flow.graph.steps if isinstance(flow := names.get(name), Flow) else {}
    cached = [(step, "step") for step in steps if "cache" in steps[step].binding.options]
    return [*cached, ("--failed", "keyword")]
