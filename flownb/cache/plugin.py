"""Joins the cache to a run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from flownb.cache.memory import Cache
from flownb.engine import Context, Memory, Plugin, RunRecord, Stop
from flownb.errors import say
from flownb.graph.model import Step
from flownb.stores.database import StoreError
from flownb.stores.pickling import Pickles
from flownb.stores.results import Results, take_over


class _NoCache(Memory):
    def ask(self, message: Any, ctx: Context) -> tuple[Any, Any]:
        return None, None


class Caching(Plugin):
    def __init__(self, flow_name: str, folder: Path, names: Mapping[str, Any]) -> None:
        self._flow, self._folder, self._pickles = flow_name, folder, Pickles(names)
        self._results: Results | None = None
        self._caches: list[tuple[str, Cache]] = []
        self._said: set[str] = set()

    def _say(self, topic: str, text: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            say(text)

    @contextlib.contextmanager
    def around_run(self, record: RunRecord, stop: Stop) -> Iterator[None]:
        steps = record.graph.steps
        self._open([name for name in steps if "cache" in steps[name].binding.options])
        try:
            yield
        finally:
            failed = [(name, key) for name, at in self._caches for key in at.used.of_failed_items()]
            self._caches.clear()
            try:
                if self._results is not None:
                    self._results.note_failed(self._flow, failed)
            except StoreError as error:
                self._say("store", str(error))

    def _open(self, steps: list[str]) -> None:
        try:
            if old := take_over(self._folder, self._flow, steps):
                say(f"{self._flow}: {old} is gone, so this folder takes over its cached results.")
            self._results = Results.of(self._folder)
        except StoreError as error:
            self._say("store", f"Nothing is cached in this run: {error}")

    def memory(self, option: str, step: Step, port: str) -> Memory | None:
        if option != "cache":
            return None
        if self._results is None:
            return _NoCache()
        cache = Cache(self._flow, step, port, self._results, self._pickles, self._say)
        self._caches.append((step.name, cache))
        return cache
