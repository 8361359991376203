"""The branches of a route or a fork: an argument, a block and wire lines that share one name."""

from __future__ import annotations

import keyword

from flownb.errors import DefinitionError, listed, suggest
from flownb.graph.checks import flowing_outputs
from flownb.text.builder import Version
from flownb.text.edits.arguments import Changes, checked, set_arguments
from flownb.text.edits.draft import Draft, Splice


def add_branch(draft: Draft, version: Version, step: str, port: str, test: str) -> None:
    if not _is_route(version, draft.step(step).name):
        raise DefinitionError(f"{step} is not a route, so it has no tests")
    _check_new_name(version, step, port)
    if not test.strip():
        raise DefinitionError(f'the branch {port} needs a test, such as "{{{{$.delay > 15}}}}"')
    set_arguments(draft, step, version.bound_steps[step], {port: test})


def rename_branch(draft: Draft, version: Version, step: str, port: str, new_name: str) -> None:
    line = draft.step(step)
    if _is_route(version, step):
        branches = list(line.arguments.texts)
    elif version.graph.steps[step].role == "fork":
        branches = flowing_outputs(version.graph.steps[step])
    else:
        raise DefinitionError(f"{step} is not a route or a fork, so its ports keep their names")
    if port not in branches:
        hint = suggest(port, branches) or f" It has: {', '.join(branches) or 'none'}."
        raise DefinitionError(f"{step} has no branch {port!r} to rename.{hint}")
    if new_name == port:
        return
    _check_new_name(version, step, new_name)
    text = draft.outline.source.text
    starts = [item.start for item in line.arguments.items if item.keyword == port]
    starts += [text.index(port, block.start) for block in line.blocks if block.port == port]
    ends = [wire.source for wire in draft.outline.wires]
    starts += [end.port_start for end in ends if (end.step, end.port) == (step, port)]
    draft.splice(Splice(start, start + len(port), new_name) for start in starts)


def remove_branches(draft: Draft, version: Version, step: str, changes: Changes) -> None:
    """Take out the empty block of each test that *changes* removes from a route."""
    if not _is_route(version, step):
        return
    for port, test in checked(changes, are_options=False).items():
        if test or port not in draft.step(step).arguments.texts:
            continue
        block = draft.step(step).block(port)
        if block and block.steps:
            held = listed([each.name for each in block.steps])
            raise DefinitionError(f"the branch {port} holds {held}. Remove its steps first.")
        for wire in version.graph.wires_from(step, port):
            if wire.line:
                reason = f"the branch {port} is wired to {wire.target}. Remove that wire first."
                raise DefinitionError(reason)
        if block:
            draft.splice(draft.emptied(block, keep=False))


def _is_route(version: Version, step: str) -> bool:
    kind = version.bound_steps[step].kind
    return kind is not None and kind.name == "route"


def _check_new_name(version: Version, step: str, port: str) -> None:
    if not port.isidentifier() or keyword.iskeyword(port):
        raise DefinitionError(f"a branch's name is a Python name, and {port!r} is not")
    if any(each.name == port for each in version.graph.steps[step].outputs):
        raise DefinitionError(f"{step} has a port {port} already")
