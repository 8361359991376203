"""Finds the items of an earlier run among those of a source, by their fingerprints."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from flownb.errors import counted, listed, rough_time
from flownb.identity.values import UNKNOWN, fingerprint

COSTLY_SECONDS = 10.0
MOST_FIELDS = 200
Places = dict[int, int]  # each old index that is still there, with its new one


class CannotResume(Exception):
    """Going on could pair an old result with a different input."""


class WouldRepeat(CannotResume):
    """Going on would do costly work again, so the user must say so."""

    def __init__(self, difference: str, seconds: float) -> None:
        self.what = f"{difference}, so about {rough_time(seconds)} of calls would be made again"
        super().__init__(f"{self.what}. Undo that, or resume with force=True or --force.")


def match(
    old: Iterable[int],
    came: Callable[[int], int],
    left: Callable[[int], Iterable[int]] | None,
    now: Mapping[int, int],
    *,
    by_position: bool = False,
) -> Places:
    """Equal items match in order. *left* is None if no step has edited any.

    One item as it came may equal another as it was left, as when a step doubles numbers. The source
    is then taken to be in the state that fits more of it.
    """

    def pairs(prints: Mapping[int, Iterable[int]], new: Mapping[int, int]) -> Places:
        waiting: dict[Any, deque[int]] = defaultdict(deque)
        for index, own in prints.items():
            for each in own:
                waiting[(each, index) if by_position else each].append(index)
        found: Places = {}
        for place, each in new.items():
            equals = (
                waiting.get((each, place) if by_position else each) if each != UNKNOWN else None
            )
            while equals and equals[0] in found:
                equals.popleft()
            if equals:
                found[equals.popleft()] = place
        return found

    states: list[Mapping[int, Iterable[int]]] = [{index: (came(index),) for index in old}]
    if left is None:
        return pairs(states[0], now)
    states.append({index: left(index) for index in states[0]})
    fits = [pairs(state, now) for state in states]
    best = max((0, 1), key=lambda at: (len(fits[at]), sum(a == b for a, b in fits[at].items())))
    found, taken = fits[best], set(fits[best].values())
    rest = {index: prints for index, prints in states[1 - best].items() if index not in found}
    return found | pairs(rest, {place: each for place, each in now.items() if place not in taken})


def fields_of(rows: Sequence[Any]) -> dict[str, int]:
    """A fingerprint of each field's values, by which to say what differs."""
    if not rows or set(map(type, rows)) != {dict} or len(rows[0]) > MOST_FIELDS:
        return {}
    return {str(name): fingerprint([row.get(name) for row in rows]) for name in rows[0]}


def refuse_other_arguments(
    steps: Sequence[str], again: Iterable[str], seconds: Mapping[str, float]
) -> None:
    """The arguments of *steps* differ, so the steps *again* would be repeated."""
    if (repeated := sum(seconds.get(step, 0.0) for step in again)) >= COSTLY_SECONDS:
        raise WouldRepeat(f"the arguments of {listed(steps)} differ", repeated)


def refuse_if_costly(
    seconds: float, finished: int, repeated: int, fields: Callable[[], Sequence[Mapping[str, int]]]
) -> None:
    """*seconds* is what the *finished* items took. *fields* gives those of then and of now."""
    if repeated <= 0 or seconds * repeated < COSTLY_SECONDS * finished:
        return
    old, new = fields()
    added, gone = ([name for name in a if name not in b] for a, b in ((new, old), (old, new)))
    changed = [name for name in old if new.get(name, old[name]) != old[name]]
    reasons = [f"the rows now have {listed(added)}"] if added and old else []
    reasons += [f"the rows no longer have {listed(gone)}"] if gone and new else []
    reasons += [f"{listed(changed)} changed"] if 0 < len(changed) < max(2, len(old)) else []
    why = f" ({'; '.join(reasons)})" if reasons else ""
    differ = f"{counted(repeated, 'finished item')} {'differs' if repeated == 1 else 'differ'}"
    raise WouldRepeat(differ + why, seconds * repeated / finished)
