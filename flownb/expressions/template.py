"""Templates: text and containers that hold expressions. The parser loads with the first one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from . import limits
from .code import Code, Value
from .errors import TemplateSyntaxError
from .scanner import Span, scan, scan_template


class Place(Protocol):
    """Where a message is in its run: what ``$item``, ``$parent`` and ``$meta`` read."""

    @property
    def item(self) -> Any: ...
    @property
    def parent(self) -> Any: ...
    @property
    def meta(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Template:
    """A compiled template.

    ``function(message, place=None)`` gives its value or raises `ExpressionError`. It needs a
    `Place` only if *uses_place*, and is safe to call from many threads.
    """

    source: Any
    function: Callable[..., Any] = field(repr=False)
    uses_place: bool
    spans: tuple[Span, ...] = field(repr=False)


def compile_template(template: object) -> Template:
    """Compile a string, or dicts, lists and tuples that hold strings at any depth.

    A string that is one expression keeps that value's type. Keys and other values pass unchanged.
    Each call builds fresh containers. Raises `TemplateSyntaxError`, as do the functions below.
    """
    builder = _Builder()
    return builder.finish(template, builder.value(template, depth=0))


def compile_test(text: str) -> Template:
    """Compile one ``{{ }}`` to a function that gives a bool, by the language's idea of truth."""
    from .compiler import as_test

    parts = [part for part in scan(text) if isinstance(part, Span) or part.strip()]
    if len(parts) != 1 or not isinstance(parts[0], Span):
        reason = "a test is one expression, all of it inside the braces: {{$.delay > 15}}"
        raise TemplateSyntaxError(reason, text, 0)
    builder = _Builder()
    return builder.finish(text, builder.expression(parts[0], as_test))


def compile_text(text: str, escape: Callable[[str], str]) -> Template:
    """Compile to a function that gives a str, with each expression's text put through *escape*."""
    builder = _Builder()
    return builder.finish(text, builder.text(scan_template(text), escape))


def split_text(text: str) -> list[str | Template]:
    """The literal parts of *text* and its expressions, in order. Each expression gives a str."""
    return [part if isinstance(part, str) else _compile_part(part) for part in scan_template(text)]


def _compile_part(span: Span) -> Template:
    builder = _Builder()
    return builder.finish(span.written, builder.text([span]))


class _Builder:
    def __init__(self) -> None:
        self.code = Code()
        self.spans: list[Span] = []
        self.uses_place = False

    def finish(self, source: object, result: Value) -> Template:
        return Template(source, self.code.finish(result), self.uses_place, tuple(self.spans))

    def value(self, template: object, depth: int) -> Value:
        code = self.code
        if depth > limits.TEMPLATE_DEPTH:
            reason = f"a template may nest {limits.TEMPLATE_DEPTH} levels deep, and not hold itself"
            raise TemplateSyntaxError(reason, "", 0)
        if isinstance(template, dict):
            fields = (
                f"{code.bind(key)}: {self.value(value, depth + 1).name}"
                for key, value in template.items()
            )
            return code.assign(f"{{{', '.join(fields)}}}")
        if isinstance(template, list) or type(template) is tuple:
            elements = "".join(f"{self.value(element, depth + 1).name}, " for element in template)
            return code.assign(f"[{elements}]" if isinstance(template, list) else f"({elements})")
        parts = scan_template(template) if isinstance(template, str) else []
        if not any(isinstance(part, Span) for part in parts):
            return code.constant(template)
        if len(parts) == 1 and isinstance(parts[0], Span):
            return self.expression(parts[0])
        return self.text(parts)

    def text(self, parts: list[str | Span], escape: Callable[[str], str] | None = None) -> Value:
        names = [
            self.code.bind(part) if isinstance(part, str) else self._inserted(part, escape)
            for part in parts
        ]
        return self.code.assign("f'" + "".join(f"{{{name}}}" for name in names) + "'", str)

    def _inserted(self, span: Span, escape: Callable[[str], str] | None) -> str:
        from .shortcuts import text

        name = self.expression(span, text).name
        return self.code.assign(self.code.call(escape, name)).name if escape else name

    def expression(self, span: Span, finish: Callable[[Code, Value], Value] | None = None) -> Value:
        from .compiler import reads_place, write_expression

        self.spans.append(span)
        self.uses_place |= reads_place(span)
        return write_expression(self.code, span, finish)
