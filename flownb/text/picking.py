"""Tells a loop's source that only picks from the user's data from one that may do work."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from typing import Any

from flownb.identity.libraries import package_of
from flownb.text.namespace import Namespace

_FUNCTIONS = frozenset(
    {"range", "len", "list", "tuple", "set", "dict", "sorted", "reversed", "zip", "enumerate"}
    | {"int", "float", "str", "min", "max"}
)
_METHODS = frozenset(
    {"items", "keys", "values", "get", "copy", "split", "splitlines", "strip", "lower", "upper"}
    | {"startswith", "endswith", "contains", "len", "head", "tail", "isna", "notna", "isnull"}
    | {"notnull", "isin", "between", "duplicated", "query", "dropna", "fillna", "drop", "astype"}
    | {"drop_duplicates", "sort_values", "sort_index", "reset_index", "rename", "unique"}
    | {"tolist", "to_list", "to_dict", "to_numpy", "itertuples", "iterrows", "groupby"}
)
_PACKAGES = frozenset({"builtins", "collections", "datetime", "numpy", "pandas"})


def is_dotted_name(tree: ast.expr) -> bool:
    while isinstance(tree, ast.Attribute):
        tree = tree.value
    return isinstance(tree, ast.Name)


def only_picks_from_data(tree: ast.expr, namespace: Namespace) -> bool:
    """True of ``rows``, ``rows[:3]`` and ``df[df.text.notna()]``; not of ``df.sample(9)``."""
    if is_dotted_name(tree):
        return True
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    for called in (node.func for node in nodes if isinstance(node, ast.Call)):
        is_method = isinstance(called, ast.Attribute) and called.attr in _METHODS
        if not is_method and not (isinstance(called, ast.Name) and called.id in _FUNCTIONS):
            return False
    read = {name.id for name in names} - own
    return all(namespace.knows(name) and _is_harmless(name, namespace[name]) for name in read)


def _is_harmless(name: str, value: Any) -> bool:
    if callable(value):
        return name in _FUNCTIONS and value is vars(builtins)[name]
    inside = value.values() if type(value) is dict else ()
    is_used_up_by_reading = any(isinstance(each, Iterator) for each in (value, *inside))
    return package_of(type(value)) in _PACKAGES and not is_used_up_by_reading
