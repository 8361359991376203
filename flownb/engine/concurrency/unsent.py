"""A module's value that cannot be pickled, for which the one made by importing has to do.

That one is given each part that can be pickled, and is refused if the rest is not alike.
"""

from __future__ import annotations

import contextlib
import io
import pickle
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from flownb.identity.credentials import is_credential
from flownb.identity.libraries import (
    attributes_of,
    client_settings,
    is_machinery,
    is_users_class,
    only_public,
)
from flownb.identity.values import IMMUTABLE, fingerprint, is_namespace, is_same

_DEEPEST = 6
# A step may set a header on its client, which is no difference from the notebook's next time.
_as_imported: weakref.WeakKeyDictionary[Any, dict[str, int]] = weakref.WeakKeyDictionary()


class Unsent(NamedTuple):
    kind: str  # empty if the code does not name it, so that any will do
    parts: dict[Any, Any]  # of a container or of the user's own object; some are Unsent in turn
    settings: dict[str, int]  # of a library's object, as fingerprints


def unsent(value: Any, can_be_sent: Callable[[Any], bool], depth: int = _DEEPEST) -> Unsent:
    def sent(part: Any) -> Any:
        return part if can_be_sent(part) else unsent(part, can_be_sent, depth - 1)

    parts = _parts_of(value) if depth else {}
    if parts is None:
        return Unsent(type(value).__name__, {}, _settings_of(value))
    return Unsent(
        type(value).__name__, {k: sent(v) for k, v in parts.items() if can_be_sent(k)}, {}
    )


def make_alike(own: Any, wanted: Unsent, name: str) -> None:
    """*name* is how the user's code reaches *own*."""
    if type(own).__name__ != wanted.kind:
        raise _refusal(name, wanted, "does not make one")
    if (parts := _parts_of(own)) is None:
        return _check_settings(own, wanted, name)
    if isinstance(own, list | tuple) and wanted.parts and len(parts) != len(wanted.parts):
        raise _refusal(name, wanted, "makes one of another length")
    for key, part in wanted.parts.items():
        inner = f"{name}[{key!r}]" if isinstance(own, dict | list | tuple) else f"{name}.{key}"
        if type(part) is not Unsent:
            _set(own, key, part, wanted, name)
        elif parts.get(key) is not None:  # else the code that made it in the notebook does so here
            make_alike(parts[key], part, inner)
    if isinstance(own, dict) and wanted.parts:
        for key in parts.keys() - wanted.parts.keys():
            del own[key]
    return None


def _parts_of(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return attributes_of(value) if is_users_class(type(value)) or is_namespace(value) else None


def _set(own: Any, key: Any, part: Any, wanted: Unsent, name: str) -> None:
    if isinstance(own, dict | list):
        own[key] = part
    elif not isinstance(own, tuple):
        object.__setattr__(own, key, part)
    elif not is_same(own[key], part):
        raise _refusal(name, wanted, f"makes one with another [{key}]")


def _settings_of(value: Any) -> dict[str, int]:
    if is_machinery(value):
        return {}
    public = only_public(attributes_of(value))
    if isinstance(value, io.IOBase):
        found = {"name": getattr(value, "name", None)}
    elif (settings := client_settings(value)) is None:
        found = {name: each for name, each in public.items() if type(each) in IMMUTABLE}
    else:
        found = settings | {
            name: each for name, each in public.items() if is_credential(name, each)
        }
    return {name: fingerprint(each) for name, each in found.items()}


def _check_settings(own: Any, wanted: Unsent, name: str) -> None:
    now = first = _settings_of(own)
    with contextlib.suppress(TypeError):  # it has no hash, or takes no weak reference
        first = _as_imported.setdefault(own, now)
    # A SQLite connection tells only its own thread which file it has.
    if now and wanted.settings and wanted.settings not in (now, first):
        differing = min(key for key, _ in wanted.settings.items() ^ first.items())
        raise _refusal(name, wanted, f"makes one with another {differing.lstrip('_')}")


def _refusal(name: str, wanted: Unsent, what: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"{name} is a {wanted.kind}, which cannot be pickled, and importing its module {what}"
    )
