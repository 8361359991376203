"""``once=`` in a durable run, whose keys last from run to run."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from flownb.engine import (
    DISCARDED,
    DROP,
    ENDED,
    NOTHING,
    RETURNED,
    ComponentBinding,
    Context,
    Emitted,
    Entry,
    Once,
    Outcome,
    Permanent,
    arguments_of,
    describe_step,
)
from flownb.errors import FlowError, OnceWarning
from flownb.graph.model import Step
from flownb.identity.functions import Describer
from flownb.identity.keys import digest_of_key
from flownb.stores import keys
from flownb.stores.database import StoreError
from flownb.stores.folders import folder_of, script_of
from flownb.stores.pickling import Pickles
from flownb.stores.turns import Turns


def forget_once(flow: Any, step: str | None = None) -> int:
    """Forget the ``once=`` keys of a flow, or of one of its steps. Gives how many there were.

    *flow* is a Flow, or the name of one in this script's folder or the working directory.
    """
    name, folder = (
        (flow, folder_of(script_of({}))) if isinstance(flow, str) else (flow.name, flow.folder)
    )
    try:
        return keys.forget(name, folder, step)
    except StoreError as error:
        raise FlowError(str(error)) from None


class StoredOnce(Once):
    def __init__(
        self, step: Step, stored: keys.StepKeys, turns: Turns, pickles: Pickles, *, has_name: bool
    ) -> None:
        super().__init__(step.name, step.binding.options["once"], {})
        self._binding, self._has_name = step.binding, has_name
        self._stored, self._turns, self._pickles = stored, turns, pickles
        self._has_warned = False
        self.running = turns.running

    @functools.cached_property
    def _made_by(self) -> bytes:
        """Its code and its arguments, as they are before its first call."""
        binding = self._binding
        description = describe_step(binding, Describer())
        is_component = isinstance(binding, ComponentBinding)
        given = dict(binding.component.settings) if is_component else arguments_of(binding)
        return description.digest_of_code_and(given)

    def ask(self, message: Any, ctx: Context) -> tuple[Any, Any]:
        key, _ = super().ask(message, ctx)
        digest = digest_of_key(key)
        return self._stored.scoped(digest), (key, digest, self._made_by)

    def find(self, key: Any, asked: Any) -> Outcome | None:
        if (found := self._stored.find(asked[1])) is None:
            return None
        if found.made_by is None:
            return _of_format_1(self._pickles.loads(found.data), self.freeze)
        if found.made_by != self._made_by:
            self._tell_of_other_code()
        return self._pickles.loads(found.data)  # type: ignore[no-any-return]

    def _tell_of_other_code(self) -> None:
        if not self._has_name:
            raise Permanent(
                f"{self._step} has done this key with other code or arguments, in a flow with no "
                'name, which may be this one or another. If it is this one, give it name="flow". '
                "If not, give it a name of its own."
            )
        if not self._has_warned:
            self._has_warned = True
            text = (
                f"{self._step}: once= sends on results that other code or arguments have made. For "
                "results that follow the code, write cache=True. To do that work again, call "
                "flownb.durable.forget_once."
            )
            # With no registry, so that Python does not keep quiet in the next run.
            warnings.warn_explicit(text, OnceWarning, "flownb", 0)

    def lock(self, key: Any, sleep: Callable[[float], None]) -> bool:
        return self._turns.lock(key, sleep)

    def unlock(self, key: Any) -> None:
        self._turns.unlock(key)

    def store(self, key: Any, asked: Any, emitted: Emitted | None, *ending: Any) -> None:
        self._stored.store(asked[1], self._made_by, self._pickles.dumps((emitted, None, *ending)))

    def reused(self, asked: Any, outcome: Outcome, message: Any, ctx: Context) -> Any:
        return super().reused(asked[0], outcome, message, ctx)

    def freeze(self, value: Any) -> Any:
        return self._pickles.dumps(value)

    def entries(self, emitted: Emitted) -> Iterator[Entry]:
        for port, data, parts, failed in emitted[1]:
            yield port, self._pickles.loads(data), parts, failed


def _of_format_1(stored: tuple[Any, ...], freeze: Callable[[Any], Any]) -> Outcome:
    sent, port, value = stored
    entries = [(at, freeze(each), 0, False) for at, each in sent]
    emitted: Emitted | None = ([], entries, 0) if sent else None
    how = {DROP.port: DISCARDED, NOTHING.port: ENDED}.get(port or "", RETURNED)
    return emitted, None, how, port if how == RETURNED else None, value
