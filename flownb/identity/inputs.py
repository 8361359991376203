"""What a step is given, as the cache tells it apart."""

from __future__ import annotations

from pathlib import Path
from types import FunctionType
from typing import Any

from flownb.identity.functions import Describer
from flownb.identity.libraries import is_users_class, package_of
from flownb.identity.objects import file_facts
from flownb.identity.values import Encoder, Hasher, SetSorter, Unreadable, digest_by, plain_bytes


class Inputs:
    """As ``digest``, but the user's classes and functions count with their code, and files too."""

    def __init__(self, describer: Describer) -> None:
        self._describer = describer
        self._definitions: dict[int, tuple[Any, bytes]] = {}

    def encoded(self, value: Any) -> bytes:
        """Raises Unreadable."""
        if (data := plain_bytes(value)) is not None:
            return data
        return b"\0" + digest_by(
            lambda file: _InputEncoder(file, self), lambda file: _InputSorter(file, self), value
        )

    def digest_of_definition(self, definition: Any) -> bytes:
        if id(definition) not in self._definitions:
            description = self._describer.describe(definition)
            if description.unreadable:
                raise Unreadable(f"{definition.__name__} reads {description.unreadable[0]}")
            if isinstance(definition, FunctionType):  # each message may have one of its own
                return description.digest
            self._definitions[id(definition)] = definition, description.digest
        return self._definitions[id(definition)][1]


class _InputEncoder(Encoder):
    def __init__(self, file: Hasher, inputs: Inputs) -> None:
        super().__init__(file)
        self._inputs = inputs

    def parts_of(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, type) and not is_users_class(value):
            return package_of(value), value.__qualname__
        if isinstance(value, type | FunctionType):
            return value.__name__, self._inputs.digest_of_definition(value)
        if isinstance(value, Path):
            return type(value), str(value), file_facts(value)
        return super().parts_of(value)


class _InputSorter(_InputEncoder, SetSorter):
    def digest_of_member(self, member: Any) -> bytes:
        return self._inputs.encoded(member)
