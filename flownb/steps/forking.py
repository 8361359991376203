"""Sending one message down several branches, and putting their results together."""

from __future__ import annotations

from collections.abc import Sequence

from flownb.engine import Structural
from flownb.graph.model import Port
from flownb.steps.registry import register


@register
class Fork(Structural):
    """Sends its own copy of the message down each of its blocks, one after another."""

    role = "fork"
    tags = ("branch",)

    @property
    def ports(self) -> Sequence[Port]:
        return (Port.input(),)


@register
class Merge(Structural):
    """Closes a fork, and sends `{block: value}`. If a branch drops the message, so does this."""

    role = "merge"
    tags = ("branch",)
