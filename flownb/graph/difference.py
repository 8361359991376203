"""Whether the results of one graph can be given to another."""

from __future__ import annotations

import ast

from flownb.graph.model import Graph, Step


def difference(old: Graph, new: Graph) -> str | None:
    """Why they cannot, if they cannot."""
    if list(old.steps) != list(new.steps):
        odd = [
            name for name in (*old.steps, *new.steps) if (name in old.steps) != (name in new.steps)
        ]
        return f"its steps have changed ({', '.join(odd) or 'their order'})"
    for name, step in new.steps.items():
        if _identity(old.steps[name]) != _identity(step):
            return f"the step {name} has changed"
    odd = sorted({wire.id for wire in old.wires} ^ {wire.id for wire in new.wires})
    return f"its wires have changed ({odd[0]})" if odd else None


def _identity(step: Step) -> tuple[str, str]:
    # A loop's source is compared item by item. A lambda or a template is a function, which may
    # be fixed; and how a holder cuts makes no result wrong.
    if step.role in ("loop", "holder"):
        return step.callee, ""
    call = ast.parse(f"f({step.arguments}\n)")
    return step.callee, "" if any(map(_is_function, ast.walk(call))) else ast.dump(call)


def _is_function(node: ast.AST) -> bool:
    is_template = (
        isinstance(node, ast.Constant) and isinstance(node.value, str) and "{{" in node.value
    )
    return is_template or isinstance(node, ast.Lambda)
