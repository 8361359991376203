"""A step's function or component, with its arguments and options, checked and ready to run."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from flownb.engine.calls.shape import Shape, element_of, shape_of
from flownb.engine.define.component import Component, Structural, Transform, summary_of
from flownb.engine.define.declare import Declaration, declaration_of
from flownb.engine.options.rate import Pace
from flownb.engine.options.table import ArgumentError, check_options
from flownb.engine.values.models import is_model
from flownb.errors import suggest
from flownb.graph.model import CONTROL_PORT, SETTINGS_PORT, Port, Role

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError

ERROR_PORT = Port.output("error", side="bottom")
SYSTEM_PORTS = (
    Port.input(SETTINGS_PORT, side="top"),
    Port.input(CONTROL_PORT, side="top"),
    Port.output(CONTROL_PORT, side="top"),
)


class Binding:
    """What the graph needs to know of any step. Making one raises ArgumentError for a mistake."""

    role: Role = "step"
    description = ""
    splits = False
    takes_any_port = False  # its ports are known only to a remote worker
    pace: Pace | None = None  # of its rate=, shared by runs that overlap
    has_functions = False  # that `refresh` looks up
    revision = 0  # goes up whenever the step must be compiled again
    ports: tuple[Port, ...]
    options: Mapping[str, Any]

    def refresh(self) -> None:
        """Take up what the user has redefined since. Called at the start of each run."""

    def templates(self) -> Sequence[Any]:
        """The compiled templates that read this step's input, after its ``map=``."""
        return ()

    def current_ports(self) -> tuple[Port, ...]:
        return self.ports

    def check_port(self, step: str, port: str, value: Any) -> None:
        """Raises unless *value* may be sent on *port* with no wire there."""
        if port == "error":  # no error goes unseen
            raise value if isinstance(value, Exception) else RuntimeError(value)
        known = [each.name for each in self.current_ports() if each.direction == "out"]
        if port not in known and port != CONTROL_PORT and not self.takes_any_port:
            visible = [name for name in known if not name.startswith("_")]
            declare = f" Declare it: @flownb.step(ports=[{port!r}])."
            hint = suggest(str(port), visible) or declare * isinstance(self, FunctionBinding)
            raise LookupError(
                f"{step} has no out-port {port!r}; it has {', '.join(visible)}.{hint}"
            )


class FunctionBinding(Binding):
    """A user's callable. *look_up* finds it by name, and raises if the name is gone."""

    has_functions = True
    function: Any = None
    _code: CodeType | None = None
    core: Callable[..., Any] | None
    shape: Shape
    schema: Any

    def __init__(
        self,
        look_up: Callable[[], Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> None:
        self._look_up = look_up
        self._own_options = options
        self.args = tuple(args)
        self.kwargs = dict(kwargs)
        self.refresh()

    def refresh(self) -> None:
        function = self._look_up()
        # A bound method is made anew at each look-up, and autoreload swaps a function's code.
        is_same = function is self.function or (
            type(function) in (MethodType, BuiltinMethodType) and function == self.function
        )
        code = function.__code__ if type(function) is FunctionType else None
        if is_same and code is self._code and function is not None:
            return
        if not callable(function):
            raise ArgumentError(f"a step needs a function, not a {type(function).__name__}")
        declared = declaration_of(function) or Declaration()
        shape = shape_of(function)
        self._check_call(function, shape)
        if self.function is not None:
            for port in declared.ports.keys() - {port.name for port in self.ports}:
                raise ArgumentError(f"it has a new port, {port}, so the flow must be defined again")
        options = check_options({**declared.options, **self._own_options})
        _check_cache(options, function)
        self.options = options
        self.function, self.core, self.shape = function, declared.core, shape
        self.schema = shape_of(declared.core).schema if declared.core else shape.schema
        self.description = summary_of(getattr(function, "__doc__", None))
        self.splits = shape.is_generator
        accepts, gives = self.schema, None if shape.is_generator else shape.returns
        if "batch" in options:
            self.splits, accepts, gives = False, element_of(accepts), element_of(gives)
        accepts = options["schema"].schema if "schema" in options else accepts
        gives = None if "into" in options else gives
        outputs = {"out": gives, **declared.ports}
        self.ports = (
            Port.input(schema=accepts),
            *(Port.output(name, schema) for name, schema in outputs.items() if name != "error"),
            ERROR_PORT,
        )
        self._code = code
        self.revision += 1

    def _check_call(self, function: Any, shape: Shape) -> None:
        if is_model(function) and (self.args or self.kwargs):
            raise ArgumentError(f"a model takes no arguments as a step. Write: {function.__name__}")
        if shape.signature is None:
            return
        name = getattr(function, "__name__", "it")
        parameters = dict(shape.signature.parameters)
        parameters.pop(shape.context_parameter or "", None)
        kinds = {parameter.kind for parameter in parameters.values()}
        if inspect.Parameter.VAR_KEYWORD not in kinds:
            for keyword in self.kwargs.keys() - parameters.keys():
                raise ArgumentError(
                    f"{name} has no parameter {keyword!r}.{suggest(keyword, parameters)}", keyword
                )
        try:
            inspect.Signature(list(parameters.values())).bind(None, *self.args, **self.kwargs)
        except TypeError as error:
            raise ArgumentError(
                f"{error}: a step is called with the message first, then its own arguments, "
                f"and {name} takes ({', '.join(parameters)})"
            ) from None


class RemoteBinding(Binding):
    """A step ``with module=``. Only that module's workers need to know *offered_as*."""

    takes_any_port = True
    ports = (Port.input(), Port.output(), ERROR_PORT, *SYSTEM_PORTS)

    def __init__(
        self,
        offered_as: str,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> None:
        self.offered_as = offered_as
        self.args = tuple(args)
        self.kwargs = dict(kwargs)
        self.options = check_options(options)
        self.description = f"Runs on the workers of the module {self.options['module']}."
        _check_cache(self.options, None)
        if "executor" in self.options:
            raise ArgumentError("a step runs on a module or on an executor, not both", "executor")


class ComponentBinding(Binding):
    """One instance of a component."""

    _look_ups: Mapping[str, Callable[[], Any]] = {}

    def __init__(
        self,
        kind: type[Component],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> None:
        from pydantic import ValidationError

        self.role = kind.role
        self.description = kind.description
        self.options = check_options(options)
        for name in self.options:
            if instead := refusal_of_option(kind, name):
                raise ArgumentError(f"{kind.name} cannot take {name}=: {instead}", name)
        self.component = kind()
        self._configuring = threading.Lock()
        self._values: dict[str, Any] = {}
        positions = _name_arguments(kind, args, kwargs)
        try:
            self.configure({**dict(zip(positions, args, strict=True)), **kwargs})
        except ValidationError as error:
            raise _argument_error(kind, error, positions) from None
        except Exception as error:
            raise ArgumentError(f"{kind.name}: {error}") from error
        for _, setting in self.component.settings:
            _check_cache(self.options, setting)
        self.ports = self.current_ports()
        self.splits = self.component.splits

    def follow(self, look_ups: Mapping[str, Callable[[], Any]]) -> None:
        """These settings are functions that were given by name, as in ``where(is_late)``."""
        self._look_ups, self.has_functions = look_ups, bool(look_ups)

    def refresh(self) -> None:
        found = {name: look_up() for name, look_up in self._look_ups.items()}
        if any(callable(each) and each != self._values[name] for name, each in found.items()):
            self.configure({name: each for name, each in found.items() if callable(each)})

    def current_ports(self) -> tuple[Port, ...]:
        ports = list(self.component.ports)
        if self.role == "step" and all(port.name != "error" for port in ports):
            ports.append(ERROR_PORT)
        return (*ports, *SYSTEM_PORTS)

    def configure(self, changes: Mapping[str, Any] | BaseModel) -> None:
        """Lay *changes* over the settings. If they are rejected, the old ones stay in force."""
        component = self.component
        with self._configuring:
            _name_arguments(type(component), (), dict(changes))
            values = {**self._values, **dict(changes)}
            settings = component.Settings.model_validate(values)
            before = vars(component).get("settings")
            if settings == before:
                return
            component.settings = settings
            try:
                component.on_settings(settings)
            except BaseException:
                component.settings = before
                raise
            self._values = values
            self.revision += 1

    def templates(self) -> Sequence[Any]:
        return self.component.templates()


def _check_cache(options: Mapping[str, Any], function: Any) -> None:
    cache = options.get("cache")
    if cache is True and "module" in options:
        raise ArgumentError(
            "the code of a step on a module is elsewhere, so the cache cannot tell when it changes."
            ' Give it a version, and change that with the code: cache="v1"',
            "cache",
        )
    if isinstance(cache, str) and getattr(function, "__name__", None) == "<lambda>":
        raise ArgumentError(
            "a version goes with a function's name, and a lambda has none. Write it with def, or "
            "use cache=True",
            "cache",
        )


def refusal_of_option(kind: type[Component], option: str) -> str | None:
    """What to do instead, if a component of this kind cannot take the option."""
    if option in kind.refused_options:
        return kind.refused_options[option]
    if option == "executor" and not issubclass(kind, Transform):
        return "only a function can be sent to an executor"
    if option == "batch" and not issubclass(kind, Transform):
        return "only a function can be called with a list"
    if issubclass(kind, Structural) and option not in ("map", "schema", "keep"):
        return "put it on the step that does the work"
    return None


def _name_arguments(
    kind: type[Component], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[str]:
    """The setting that each positional argument stands for."""
    fields = [field.alias or name for name, field in kind.Settings.model_fields.items()]
    takes = f"{kind.name} takes ({', '.join(fields)})" if fields else f"{kind.name} takes none"
    if len(args) > len(fields):
        raise ArgumentError(f"too many arguments: {takes}", len(fields))
    for keyword in kwargs:
        if keyword in fields[: len(args)]:
            raise ArgumentError(f"{keyword} is given twice: {takes}", keyword)
        if keyword not in fields and kind.Settings.model_config.get("extra") != "allow":
            hint = suggest(keyword, fields) or f" {takes}."
            raise ArgumentError(f"{kind.name} has no setting {keyword!r}.{hint}", keyword)
    return fields[: len(args)]


def _argument_error(
    kind: type[Component], error: ValidationError, positions: list[str]
) -> ArgumentError:
    problem = error.errors()[0]
    name = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        return ArgumentError(f"{kind.name} needs its argument {name!r}")
    reason = problem["msg"].removeprefix("Value error, ")
    argument = positions.index(name) if name in positions else name or None
    return ArgumentError(f"{kind.name}: {f'{name}: ' if name else ''}{reason}", argument)
