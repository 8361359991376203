"""The data among a step's arguments. A resume runs a step again when that differs."""

from __future__ import annotations

from typing import Any

from flownb.engine.define.binding import Binding, ComponentBinding, FunctionBinding, RemoteBinding
from flownb.engine.define.component import Component, Switch, Transform
from flownb.engine.values.containers import can_change
from flownb.identity.arguments import digest_of_arguments
from flownb.identity.values import is_ours, is_same


def digest_of_settings(binding: Binding, *, format_1: bool = False) -> bytes:
    """A test, a template or a lambda is a function, which may be fixed, so it does not count."""
    if isinstance(binding, ComponentBinding):
        component = binding.component
        is_function = isinstance(component, Transform | Switch)
        return digest_of_arguments(
            {} if is_function else _settings_of(component), format_1=format_1
        )
    assert isinstance(binding, FunctionBinding | RemoteBinding)
    # Mending a function may rename its parameters, so their names only say what to leave out.
    names = {str(place): name for place, name in enumerate(_parameter_names(binding))}
    positional = {str(place): value for place, value in enumerate(binding.args)}
    return digest_of_arguments({**positional, **binding.kwargs}, names, format_1=format_1)


def _settings_of(component: Component) -> dict[str, Any]:
    """A built-in's defaults are left out, so that a release may add one and change no key."""
    settings = dict(component.settings)
    if not is_ours(type(component)):
        return settings
    return {
        name: settings[name]
        for name, field in type(component.settings).model_fields.items()
        if not is_same(field.get_default(call_default_factory=True), settings[name])
    }


def _parameter_names(binding: FunctionBinding | RemoteBinding) -> list[str]:
    shape = binding.shape if isinstance(binding, FunctionBinding) else None
    if shape is None or shape.signature is None:
        return []
    return [name for name in shape.signature.parameters if name != shape.context_parameter][1:]


def has_changing_arguments(binding: Binding) -> bool:
    """Whether their digest may differ later, with no new text."""
    if isinstance(binding, FunctionBinding | RemoteBinding):
        return bool(can_change(map(type, (*binding.args, *binding.kwargs.values()))))
    assert isinstance(binding, ComponentBinding)
    return bool(can_change(type(value) for _, value in binding.component.settings))
