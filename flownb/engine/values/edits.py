"""Makes an object as another is, in place, for steps that edit their message."""

from __future__ import annotations

from collections import deque
from collections.abc import MutableMapping
from typing import Any

from flownb.identity.values import IMMUTABLE, is_namespace


def make_like(target: Any, model: Any, seen: set[int] | None = None) -> Any:
    """Gives *target*, or *model* where *target* cannot be changed. Inner objects are kept too."""
    kind = type(target)
    if kind in IMMUTABLE or kind.__qualname__ != type(model).__qualname__ or target is model:
        return model
    seen = set() if seen is None else seen
    if id(target) in seen:
        return model
    seen.add(id(target))
    if isinstance(target, MutableMapping):
        merged = {key: make_like(target.get(key), value, seen) for key, value in model.items()}
        for key in list(target):
            del target[key]
        for key, value in merged.items():
            target[key] = value
    elif isinstance(target, list | deque | tuple):
        parts = [make_like(old, new, seen) for old, new in zip(target, model, strict=False)]
        if isinstance(target, tuple):
            is_kept = len(model) == len(target) and all(map(_is, parts, target))
            return target if is_kept else model
        target.clear()
        target.extend([*parts, *list(model)[len(parts) :]])
    elif isinstance(target, set):
        target.intersection_update(model)
        target.update(model)
    elif kind is bytearray:
        target[:] = model
    elif is_namespace(target):
        make_like(vars(target), vars(model), seen)
    else:
        return _make_object_like(target, model, seen)
    return target


def _is(new: Any, old: Any) -> bool:
    return new is old or (type(new) in IMMUTABLE and type(new) is type(old) and new == old)


def _make_object_like(target: Any, model: Any, seen: set[int]) -> Any:
    """Only an object that is pickled as its state can be told that state."""
    kind: Any = type(target)
    if kind.__name__ == "ndarray" and (target.shape, target.dtype) == (model.shape, model.dtype):
        if not target.flags.writeable:
            return model
        target[...] = model
        return target
    is_frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    if is_frozen or kind.__reduce_ex__ is not object.__reduce_ex__:
        return model
    if kind.__reduce__ is not object.__reduce__ or (state := model.__getstate__()) is None:
        return model
    if hasattr(target, "__setstate__"):
        target.__setstate__(state)
        return target
    fields, slots = state if isinstance(state, tuple) else (state, {})
    if fields:
        make_like(vars(target), fields, seen)
    for name, value in slots.items():
        setattr(target, name, value)
    return target
