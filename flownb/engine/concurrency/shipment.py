"""What one run sends to other processes for one step: its function, and then its messages."""

from __future__ import annotations

import io
import os
import pickle
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import cloudpickle

from flownb.engine.concurrency.generators import is_generator, move_on, reseed
from flownb.engine.concurrency.in_process import NotSent
from flownb.engine.concurrency.packing import pack
from flownb.engine.concurrency.unpacking import Parcel
from flownb.identity.libraries import is_users_class, is_users_function

_lent: set[int] = set()  # the ids of the generators whose copies are with a call
_lending = threading.Lock()


class Shipment:
    """*parcels* has the function's, and then one for each definition that a message has brought."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        try:
            self.parcels: list[Parcel] = [pack(function)]
        except Exception as error:
            raise NotSent(error) from None
        self._packed: set[tuple[str, str]] = set()
        self.id = os.urandom(16)

    def add(self, definition: Any) -> None:
        if (key := (definition.__module__, definition.__qualname__)) not in self._packed:
            if is_users_function(definition) or (
                isinstance(definition, type) and is_users_class(definition)
            ):
                self.parcels.append(pack(definition))
            self._packed.add(key)


class Messages(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the messages of one trip.

    A generator in one is lent to that call as it is, and moves on afterwards. Another call that
    gets the same one meanwhile has it seeded afresh.
    """

    def __init__(self, shipment: Shipment) -> None:
        self._file, self._shipment, self._count = io.BytesIO(), shipment, 0
        super().__init__(self._file)
        self._loans: list[tuple[int, Any]] = []
        self._shared: list[Any] = []
        self._by_name: set[int] = set()  # the ids of definitions, which their modules keep alive

    def pickled(self, message: Any) -> bytes:
        file = self._file
        self.dump(message)
        if self._shared:
            self.dump(self._shared)
            data, self._shared = pickle.dumps(_Reseeded(file.getvalue())), []
        else:
            data = file.getvalue()
        self.clear_memo()
        file.truncate(file.seek(0))
        self._count += 1
        return data

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._by_name:
            return NotImplemented
        if type(value) is FunctionType or issubclass(type(value), type):
            self._shipment.add(value)
            if (reduced := super().reducer_override(value)) is NotImplemented:
                self._by_name.add(id(value))
            return reduced
        if is_generator(value):
            self._lend(value)
        return NotImplemented

    def _lend(self, generator: Any) -> None:
        with _lending:
            if id(generator) in _lent:
                self._shared.append(generator)
            else:
                _lent.add(id(generator))
                self._loans.append((self._count, generator))

    def settle(self, called: int) -> None:
        """End the loans. Only the first *called* messages may have been used."""
        while self._loans:
            position, generator = self._loans.pop()
            if position < called:
                move_on(generator)
            _lent.remove(id(generator))


class _Reseeded:
    def __init__(self, pickles: bytes) -> None:
        self._pickles = pickles

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_reseeded, (self._pickles,)


def _load_reseeded(pickles: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(pickles))
    message = unpickler.load()
    for generator in unpickler.load():
        reseed(generator)
    return message
