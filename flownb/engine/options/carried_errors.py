"""Takes an error to another process with its class, its status and the wait that it asks for."""

from __future__ import annotations

import contextlib
import pickle
from typing import Any, NamedTuple

import cloudpickle

from flownb.engine.calls.answers import Answer, answer_in, carrying
from flownb.engine.calls.signals import Permanent, Retryable, mark_of


class Packed(NamedTuple):
    whole: bytes | None  # its own pickle, if that gives it back
    kind: bytes | None
    name: str
    text: str
    attributes: dict[str, bytes]
    answer: Answer
    mark: bool | None


def pack_error(error: BaseException) -> Packed:
    whole = _pickled(error)
    whole = whole if whole and type(pickle.loads(whole)) is type(error) else None
    own = {} if whole else {name: _pickled(each) for name, each in vars(error).items()}
    attributes = {name: data for name, data in own.items() if data}
    kind = type(error)
    return Packed(
        whole,
        _pickled(kind),
        kind.__name__,
        str(error),
        attributes,
        answer_in(error),
        mark_of(error),
    )


def _pickled(value: Any) -> bytes | None:
    with contextlib.suppress(Exception):  # such as one whose constructor needs more than its args
        pickle.loads(data := cloudpickle.dumps(value))
        return bytes(data)
    return None


def unpack_error(packed: Packed, cause: Exception) -> Exception:
    error = carrying(_made_again(packed), packed.answer)
    error.__cause__ = cause
    if packed.mark is not None and mark_of(error) != packed.mark:
        cause.__cause__ = Retryable() if packed.mark else Permanent()
    return error


def _made_again(packed: Packed) -> Exception:
    """Its constructor is not called."""
    with contextlib.suppress(Exception):  # this process may lack its class
        if packed.whole:
            return pickle.loads(packed.whole)  # type: ignore[no-any-return]
        kind = pickle.loads(packed.kind or b"")
        with contextlib.suppress(Exception):
            if (
                not hasattr(kind, "__getattr__")
                and str(error := _filled(kind, packed)) == packed.text
            ):
                return error
        # Its text, or its other attributes, need a part that could not come.
        members = {"__module__": kind.__module__, "__getattr__": object.__getattribute__}
        members |= {"__str__": Exception.__str__, "__repr__": Exception.__repr__}
        return _filled(type(packed.name, (kind,), members), packed)
    stand_in: Exception = type(packed.name, (Exception,), {})(packed.text)
    return stand_in


def _filled(kind: Any, packed: Packed) -> Exception:
    error: Exception = kind.__new__(kind)
    error.args = (packed.text,)
    vars(error).update({name: pickle.loads(data) for name, data in packed.attributes.items()})
    return error
