"""Evaluates the Python in a flow's arguments and options."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import types
import weakref
import zlib
from collections.abc import Callable
from typing import Any

from flownb.engine import Lazy
from flownb.errors import DefinitionError
from flownb.masking import fit_to_print
from flownb.text import mending
from flownb.text.namespace import Namespace, undefined
from flownb.text.picking import is_dotted_name, only_picks_from_data
from flownb.text.source import Source, unwarned_filename
from flownb.text.syntax import Argument


class Listing:
    """A text that tracebacks can quote, for as long as this object lives."""

    def __init__(self, filename: str) -> None:
        self.filename = filename
        weakref.finalize(self, linecache.cache.pop, filename, None)

    @classmethod
    def of(cls, source: Source, flow_name: str) -> Listing:
        filename = f"<flow {flow_name} {zlib.crc32(source.text.encode()):08x}>"
        listing = _listings.get(filename) or _listings.setdefault(filename, cls(filename))
        lines = [f"{line}\n" for line in source.lines]
        linecache.cache[filename] = (len(source.text), None, lines, filename)
        return listing


_listings: weakref.WeakValueDictionary[str, Listing] = weakref.WeakValueDictionary()


class Evaluator:
    def __init__(self, source: Source, namespace: Namespace, flow_name: str | None) -> None:
        """With no *flow_name*, the text is only being checked, and no traceback will quote it."""
        self._source = source
        self._namespace = namespace
        self.listing = (
            Listing(unwarned_filename()) if flow_name is None else Listing.of(source, flow_name)
        )

    def value(self, argument: Argument, *, lazy: bool = False) -> Any:
        """Its value; or, if *lazy* and it is no plain string or number, a Lazy."""
        tree = self._parse(argument)
        if isinstance(tree, ast.Constant) and (not lazy or type(tree.value) in (str, int, float)):
            return tree.value
        evaluate = self._compile(tree, argument)
        if lazy:
            repeats_no_work = functools.partial(only_picks_from_data, tree, self._namespace)
            return Lazy(evaluate, argument.text, is_dotted_name(tree), repeats_no_work)
        try:
            value = evaluate()
            return {**value} if argument.stars == "**" else [*value] if argument.stars else value
        except Exception as error:
            reason = f"this argument raised {type(error).__name__}: {error}"
            own_frames = error.__traceback__ and error.__traceback__.tb_next
            cause = error.with_traceback(own_frames)
            raise self._source.error(reason, argument.value_start) from (
                cause and fit_to_print(cause)
            )

    def _parse(self, argument: Argument) -> ast.expr:
        try:
            return ast.parse(f"({argument.text})", self.listing.filename, "eval").body
        except SyntaxError as error:
            if mend := mending.of_bad_syntax(argument):
                raise self._slip(argument, mend) from None
            lines = f"({argument.text})".split("\n")[: error.lineno or 1]
            within = sum(len(line) + 1 for line in lines[:-1]) + (error.offset or 1) - 2
            offset = argument.value_start + max(0, min(within, len(argument.text)))
            raise self._source.error(error.msg, offset) from None
        except (RecursionError, MemoryError):
            raise self._too_deep(argument) from None

    def _compile(self, tree: ast.expr, argument: Argument) -> Callable[[], Any]:
        used = self._place(tree, argument)
        # As a function's body, so that an assignment expression cannot write to the notebook.
        no_parameters = ast.arguments([], [], None, [], [], None, [])
        function = ast.Expression(ast.copy_location(ast.Lambda(no_parameters, tree), tree))
        try:
            module = compile(function, self.listing.filename, "eval", dont_inherit=True)
        except SyntaxError as error:
            raise self._source.error(error.msg, argument.value_start) from None
        except (RecursionError, MemoryError):
            raise self._too_deep(argument) from None
        code = next(value for value in module.co_consts if isinstance(value, types.CodeType))
        if code.co_flags & inspect.CO_GENERATOR:
            raise self._source.error("'yield' outside function", argument.value_start)
        code = code.replace(co_name="<argument>")
        return types.FunctionType(code, self._namespace.globals_for(used))

    def _place(self, tree: ast.expr, argument: Argument) -> set[str]:
        """Move *tree* to where it stands in the text. Check the names it reads, and give them."""
        source = self._source
        line = source.line_of(argument.value_start)
        shift = len(source.text[source.start_of(line) : argument.value_start].encode()) - 1
        read: list[ast.Name] = []
        bound = set()
        node: Any
        for node in ast.walk(tree):
            if not hasattr(node, "lineno"):
                continue
            if node.lineno == 1:
                node.col_offset = max(0, node.col_offset + shift)
            if node.end_lineno == 1:
                node.end_col_offset += shift
            node.lineno += line - 1
            node.end_lineno += line - 1
            if isinstance(node, ast.arg):
                bound.add(node.arg)
            elif isinstance(node, ast.Name):
                read.append(node) if isinstance(node.ctx, ast.Load) else bound.add(node.id)
        for name in read:
            if name.id not in bound and not self._namespace.knows(name.id):
                before = source.lines[name.lineno - 1].encode()[: name.col_offset]
                offset = source.start_of(name.lineno) + len(before.decode(errors="ignore"))
                raise self._undefined(name.id, offset, argument, bound)
        return {name.id for name in read}

    def _undefined(self, name: str, offset: int, item: Argument, own: set[str]) -> DefinitionError:
        if mend := mending.of_unknown_name(item, name):
            return self._slip(item, mend)
        reason = undefined(name, [*self._namespace.known(), *own])
        if mend := mending.perhaps_meant(item, name):
            reason += f" {self._slip(item, mend).reason}"
        return self._source.error(reason, offset)

    def _slip(self, argument: Argument, mend: mending.Mend) -> DefinitionError:
        return self._source.slip(mend.reason, argument.value_start, argument.end, mend.meant)

    def _too_deep(self, argument: Argument) -> DefinitionError:
        reason = "this argument nests too deeply for Python. Build it in another cell."
        return self._source.error(reason, argument.value_start)
