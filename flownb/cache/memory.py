"""One step's use of the cache, in one run."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from xxhash import xxh3_128_digest

from flownb.cache.failures import UsedResults
from flownb.cache.files import Files, NamedFiles, changed_among
from flownb.cache.reasons import reason, what_changed
from flownb.engine import (
    PLACE,
    Context,
    Emitted,
    Entry,
    Memory,
    Outcome,
    describe_step,
    make_like,
    reads_of,
)
from flownb.errors import listed
from flownb.graph.model import Step
from flownb.identity.functions import Describer
from flownb.identity.inputs import Inputs
from flownb.identity.values import IMMUTABLE, Unreadable
from flownb.stores.database import StoreError
from flownb.stores.pickling import Pickles, Unloadable, Unstorable
from flownb.stores.results import Results, Use, short

MOST_AHEAD = 512  # results
WORTH_LOCKING_SECONDS = 0.001  # a quicker call is not worth keeping other processes from
MOST_FIELDS_NOTED = 1000
_UNSTORABLE = object()
_PARTS = 5  # of an Outcome. A stored one may have its files after those.

Say = Callable[[str, str], None]  # a topic, of which it speaks once; and what to say


class Version:
    """A step's function and data as they are at one moment, and what it reads of its input."""

    def __init__(self, step: Step, port: str, describer: Describer) -> None:
        binding, asked = step.binding, step.binding.options["cache"]
        more = {} if asked is True else {"cache=": asked}
        more |= {} if port == step.inputs[0].name else {"its port": port}
        self.description = description = describe_step(binding, describer, **more)
        self.fields, self.place, self.uses_answers, _ = reads_of(binding, lambda: description)
        self.has_changed = description.watched.has_changed
        self.digest, self.number = description.digest, short(description.digest)
        self.can_tell = not description.unreadable and not self.uses_answers
        self.is_noted = False
        self.files = NamedFiles.of(description) if asked is True else None
        self.earlier: list[Use] = []
        self.other_fields: list[tuple[str, ...] | None] = []  # that its results were stored by

    def about(self, given: Any) -> dict[str, Any]:
        is_row = self.fields is None and type(given) is dict and len(given) <= MOST_FIELDS_NOTED
        return {
            "parts": {label: part.hex() for label, part in self.description.parts.items()},
            "python": sys.implementation.cache_tag,
            "fields": list(map(str, given)) if is_row else None,
            "reads": [*self.other_fields, self.fields],
        }


class Asked:
    __slots__ = ("ctx", "encoded", "files", "given", "input", "message", "started", "version")
    ctx: Context
    message: Any
    version: Version
    input: Any  # the message, or the fields of it that count
    given: Any  # that, with what the step reads of its context
    encoded: bytes
    files: Files
    started: float


class Cache(Memory):
    """A file that cannot be read or written costs calls, and never the run."""

    passes_on = True

    def __init__(
        self, flow: str, step: Step, port: str, results: Results, pickles: Pickles, say: Say
    ) -> None:
        self._flow, self._step, self._port = flow, step, port
        self._results, self._pickles, self._say = results, pickles, say
        self._describer = Describer(code=step.binding.options["cache"] is True)
        self._encoded = Inputs(self._describer).encoded
        self._is_remote = "module" in step.binding.options
        self._version: Version | None = None
        self._describing = threading.Lock()
        self._ahead: dict[bytes, tuple[int, bytes]] = {}
        self._last_row = self._reach = 0
        self._is_slow = True
        self._parent: tuple[Any, bytes] = _UNSTORABLE, b""
        self.running = results.turns.running
        self.used = UsedResults()

    def _tell(self, topic: str, text: str) -> None:
        self._say(f"{self._step.name} {topic}", f"{self._step.name}: {text}")

    # The key

    def _current_version(self) -> Version:
        with self._describing:
            if self._version is None or self._version.has_changed():
                version = Version(self._step, self._port, self._describer)
                if self._version is not None and self._version.digest == version.digest:
                    version.is_noted = self._version.is_noted
                self._meet(version)
                self._version = version
            return self._version

    def _meet(self, version: Version) -> None:
        description = version.description
        if description.unreadable:
            names = listed([name or self._step.callee for name in description.unreadable])
            self._tell("unreadable", f"nothing is cached, since {names} cannot be read")
        elif version.uses_answers:
            self._tell("answers", "nothing is cached, since it uses what ctx.emit returns")
        elif description.unseen:
            self._tell("unseen", f"the cache cannot see into {listed(description.unseen)}")
        if self._version is None:
            try:
                version.earlier = self._results.uses(self._flow, self._step.name, version.number)
            except StoreError as error:
                self._say("store", str(error))
        for use in version.earlier:
            for fields in use.about.get("reads", ()) if use.version == version.number else ():
                fields = fields if fields is None else tuple(fields)
                if fields != version.fields and fields not in version.other_fields:
                    version.other_fields.append(fields)

    def ask(self, message: Any, ctx: Context) -> tuple[Any, Any]:
        version = self._version
        if version is None or version.has_changed():
            version = self._current_version()
        asked = Asked()
        asked.ctx, asked.message, asked.version = ctx, message, version
        try:
            key = self._key(asked, version.fields, version.place) if version.can_tell else None
        except Unreadable as error:
            self._tell(
                "input", f"an input cannot be told from others ({error}), so it is not cached"
            )
            return None, None
        if key is not None:
            self.used.note(ctx.at, key)
        return key, asked

    def _key(self, asked: Asked, fields: tuple[str, ...] | None, place: tuple[str, ...]) -> bytes:
        given = message = asked.message
        if fields is not None and type(message) is dict:
            given = {}
            for name in fields:
                if name in message:
                    given[name] = message[name]
        asked.input = asked.given = given
        start = asked.version.digest
        if place:
            read = {name: getattr(asked.ctx, name) for name in place}
            start += self._digest_of_parent(read.pop("parent")) if "parent" in read else b"-"
            given = asked.given = given, read
        asked.encoded = self._encoded(given)
        return xxh3_128_digest(start + asked.encoded)

    def _digest_of_parent(self, parent: Any) -> bytes:
        """A large one is read once for all its items."""
        if (known := self._parent)[0] is parent:
            return known[1]
        started, found = perf_counter(), xxh3_128_digest(self._encoded(parent))
        if perf_counter() - started > WORTH_LOCKING_SECONDS:
            self._parent = parent, found
        return found

    # Hits

    def peek(self, key: bytes, asked: Asked) -> Outcome | None:
        found = self._ahead.pop(key[:8], None) if self._ahead else None
        if found is None:
            return None
        self._last_row = found[0]
        return self._loaded(key, found[1])

    def find(self, key: bytes, asked: Asked) -> Outcome | None:
        outcome = self._look_up(key)
        if outcome is None and (asked.version.other_fields or self._is_remote):
            outcome = self._look_up_other_ways(asked)
        if outcome is None:
            if earlier := asked.version.earlier:
                asked.version.earlier = []
                about = asked.version.about(asked.input)
                if why := reason(earlier[0].about, about, self._step.callee):
                    self._tell("miss", why)
            asked.started = perf_counter()
            asked.files = asked.version.files.now(asked.input) if asked.version.files else {}
        return outcome

    def _look_up_other_ways(self, asked: Asked) -> Outcome | None:
        """Under one version text, code may have read other fields; and a module's, its context."""
        version = asked.version
        ways = [(fields, version.place) for fields in version.other_fields]
        ways += [(version.fields, PLACE)] * self._is_remote
        try:
            for way in ways:
                if (outcome := self._look_up(key := self._key(asked, *way))) is not None:
                    self.used.note(asked.ctx.at, key)
                    return outcome
        except Unreadable:
            pass
        self._key(asked, version.fields, version.place)
        return None

    def _look_up(self, key: bytes) -> Outcome | None:
        try:
            if (found := self._results.find(key)) is None:
                return None
            # A rerun asks for results in the order that they were stored, so read on from here.
            is_in_order = 0 < found[0] - self._last_row <= 8 + self._reach // 8
            self._reach = min(4 * self._reach + 4, MOST_AHEAD) if is_in_order else 0
            self._last_row = found[0]
            if self._reach:
                self._ahead = self._results.after(found[0], self._reach)
        except StoreError as error:
            self._say("store", str(error))
            return None
        return self._loaded(key, found[1])

    def _loaded(self, key: bytes, stored: bytes) -> Outcome | None:
        if (data := self._results.unsealed(key, stored)) is None:
            self._tell(
                "damaged", f"a result in {self._results.path} is damaged, so it is called again"
            )
            return None
        try:
            outcome: Any = self._pickles.loads(data)
            if len(outcome) > _PARTS:
                if changed := changed_among(outcome[_PARTS]):
                    self._tell("files", f"calling again, since the file {changed[0]} changed")
                    return None
                outcome = outcome[:_PARTS]
            if outcome[0] is not None:  # all now, as half of them cannot be sent
                entries = [(at, self._pickles.loads(it), *rest) for at, it, *rest in outcome[0][1]]
                outcome = ([], entries, outcome[0][2]), *outcome[1:]
        except Unloadable as error:
            self._tell("unloadable", f"calling again, since a result cannot be loaded: {error}")
            return None
        return outcome  # type: ignore[no-any-return]

    def entries(self, emitted: Emitted) -> Iterator[Entry]:
        return iter(emitted[1])

    def reused(self, asked: Asked, outcome: Outcome, message: Any, ctx: Context) -> Any:
        if not asked.version.is_noted:
            self._note_use(asked)
        if (edited := outcome[1]) is None:
            return message
        made = make_like(asked.given, edited)
        if asked.input is not message:
            return message
        return made if asked.given is message else made[0]

    def _note_use(self, asked: Asked) -> None:
        version = asked.version
        version.is_noted = True
        try:
            use = Use(version.number, version.about(asked.input))
            self._results.note_use(self._flow, self._step.name, use)
        except StoreError as error:
            self._say("store", str(error))

    # Misses

    def lock(self, key: bytes, sleep: Callable[[float], None]) -> bool:
        return self._is_slow and self._results.turns.lock(key, sleep)

    def unlock(self, key: bytes) -> None:
        self._results.turns.unlock(key)

    def freeze(self, value: Any) -> Any:
        try:
            return self._pickles.dumps(value)
        except Unstorable as error:
            self._cannot_store(error)
            return _UNSTORABLE

    def _cannot_store(self, why: object) -> None:
        self._tell("unstorable", f"a result cannot be stored ({why}), so it will be called again")

    def store(self, key: bytes, asked: Asked, emitted: Emitted | None, *ending: Any) -> None:
        self._is_slow = perf_counter() - asked.started > WORTH_LOCKING_SECONDS
        version, given = asked.version, asked.given
        if version.has_changed() and not self._is_still(version):
            return
        if emitted is not None and not self._is_whole(emitted, asked.ctx):
            return
        try:
            is_edited = type(given) not in IMMUTABLE and self._encoded(given) != asked.encoded
            if self._is_remote and asked.ctx.place_was_sent:
                self.used.note(asked.ctx.at, key := self._key(asked, version.fields, PLACE))
            if asked.files:
                for written in changed_among(asked.files):  # as a log is
                    del asked.files[written]
                ending = (*ending, asked.files)
            data = self._pickles.dumps((emitted, given if is_edited else None, *ending))
            if not version.is_noted:
                self._note_use(asked)
            self._results.store(key, version.number, data)
        except (Unstorable, Unreadable) as error:
            self._cannot_store(error)
        except StoreError as error:
            self._say("store", f"{self._step.name}: results are not being cached: {error}")

    def _is_whole(self, emitted: Emitted, ctx: Context) -> bool:
        """False if a trial cut it short, or it went on after a failure downstream."""
        is_faulty = any(value is _UNSTORABLE or failed for _, value, _, failed in emitted[1])
        return not (is_faulty or ctx.at.has_enough)

    def _is_still(self, version: Version) -> bool:
        now = self._current_version()
        if now.digest == version.digest:
            return True
        names = what_changed(version.description.parts, now.description.parts, self._step.callee)
        advice = ' If that has no bearing on its results, write cache="v1".' * self._describer.code
        self._tell(
            "changed", f"{names} changed during a call, so its result is not stored.{advice}"
        )
        return False
