"""Runs a graph. Other packages import only from here: docs/architecture.md has the rooms."""

from typing import TYPE_CHECKING

from flownb.engine.calls.answers import (
    Answer,
    Meaning,
    answer_in,
    carrying,
    meaning_of,
    retry_after,
)
from flownb.engine.calls.context import Call, Context, Place, Tools
from flownb.engine.calls.counting import OWN_COLUMNS, add_counts, amount_of, count
from flownb.engine.calls.readers import (
    Reader,
    function_or_template,
    key_reader,
    reader_of_test,
    template_reader,
)
from flownb.engine.calls.shape import shape_of
from flownb.engine.calls.signals import (
    DROP,
    NOTHING,
    Busy,
    Deferred,
    Emit,
    OutOfTries,
    Permanent,
    Retryable,
    causes,
    mark_of,
)
from flownb.engine.calls.validation import describe
from flownb.engine.concurrency.background import in_a_thread
from flownb.engine.concurrency.fibers import in_fiber
from flownb.engine.concurrency.interrupts import interrupting_async_steps
from flownb.engine.concurrency.waiting import GRACE_SECONDS, Cancelled, Promise, Stop
from flownb.engine.concurrency.workers import Workers
from flownb.engine.define.arguments import digest_of_settings
from flownb.engine.define.binding import (
    Binding,
    ComponentBinding,
    FunctionBinding,
    RemoteBinding,
    refusal_of_option,
)
from flownb.engine.define.collector import Collector, Sieve
from flownb.engine.define.component import (
    Component,
    Lazy,
    Looping,
    Structural,
    Switch,
    Transform,
    Writer,
    summary_of,
)
from flownb.engine.define.declare import Declaration, declaration_of, step
from flownb.engine.define.editing import work_may_edit
from flownb.engine.define.reads import PLACE, arguments_of, describe_step, reads_of
from flownb.engine.execution import Execution
from flownb.engine.handover import Resuming
from flownb.engine.options.once import Once
from flownb.engine.options.remember import (
    DISCARDED,
    ENDED,
    PASSED_ON,
    RAISED,
    RETURNED,
    Emitted,
    Entry,
    Memory,
    Outcome,
    remembering,
)
from flownb.engine.options.retry import Retry
from flownb.engine.options.shaping import map_of
from flownb.engine.options.table import OPTIONS, ArgumentError, check_options, positive_number
from flownb.engine.plan.calls import build_call
from flownb.engine.plan.plan import CannotRefresh, Plans
from flownb.engine.record.counts import Usage
from flownb.engine.record.failure import Failed, Failure, RemoteTraceback, without_engine_frames
from flownb.engine.record.following import Follower
from flownb.engine.record.groups import UNPAIRED, Group, GroupOutputs, GroupTable, Outputs
from flownb.engine.record.loops import Counts, Inside, LoopRecord, Names, SourceFacts
from flownb.engine.record.results import is_output, output_scope
from flownb.engine.record.run import Progress, RunRecord
from flownb.engine.record.snapshot import LoopState, Sample, Snapshot, Status, StepState
from flownb.engine.record.status import (
    DROPPED,
    FAILED,
    HELD,
    OK,
    OK_OTHER,
    ONLY_OK,
    PENDING,
    STATUS_NAMES,
    Path,
)
from flownb.engine.run.advice import advice_on
from flownb.engine.run.arrivals import Claim
from flownb.engine.run.groups import GroupRun, Hold
from flownb.engine.run.item import ItemRun, LoopRun, Send
from flownb.engine.run.making import (
    Making,
    changed_names,
    kept_from_before,
    leave_out_new_columns,
    seconds_at_stake,
)
from flownb.engine.run.parallel import Locked, failed_last
from flownb.engine.run.plugin import Journal, Plugin
from flownb.engine.run.resume import MustGoBack
from flownb.engine.sources.base import Source, source_in
from flownb.engine.sources.contents import Feed
from flownb.engine.sources.matching import (
    COSTLY_SECONDS,
    CannotResume,
    WouldRepeat,
    fields_of,
    match,
    refuse_if_costly,
    refuse_other_arguments,
)
from flownb.engine.sources.stream import StreamSource
from flownb.engine.values.copies import private_copy
from flownb.engine.values.edits import make_like
from flownb.engine.values.models import is_model
from flownb.engine.values.saved import Saved
from flownb.engine.values.tables import (
    ITEM_COLUMN,
    STATUS_COLUMNS,
    cells_of,
    fields_in,
    library_of,
    names_of,
)

if TYPE_CHECKING:
    from flownb.engine.define.settings import BuiltInSettings
else:

    def __getattr__(name):
        if name == "BuiltInSettings":  # which imports pydantic
            return Component.Settings
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "COSTLY_SECONDS",
    "DISCARDED",
    "DROP",
    "DROPPED",
    "ENDED",
    "FAILED",
    "GRACE_SECONDS",
    "HELD",
    "ITEM_COLUMN",
    "NOTHING",
    "OK",
    "OK_OTHER",
    "ONLY_OK",
    "OPTIONS",
    "OWN_COLUMNS",
    "PASSED_ON",
    "PENDING",
    "PLACE",
    "RAISED",
    "RETURNED",
    "STATUS_COLUMNS",
    "STATUS_NAMES",
    "UNPAIRED",
    "Answer",
    "ArgumentError",
    "Binding",
    "BuiltInSettings",
    "Busy",
    "Call",
    "Cancelled",
    "CannotRefresh",
    "CannotResume",
    "Claim",
    "Collector",
    "Component",
    "ComponentBinding",
    "Context",
    "Counts",
    "Declaration",
    "Deferred",
    "Emit",
    "Emitted",
    "Entry",
    "Execution",
    "Failed",
    "Failure",
    "Feed",
    "Follower",
    "FunctionBinding",
    "Group",
    "GroupOutputs",
    "GroupRun",
    "GroupTable",
    "Hold",
    "Inside",
    "ItemRun",
    "Journal",
    "Lazy",
    "Locked",
    "LoopRecord",
    "LoopRun",
    "LoopState",
    "Looping",
    "Making",
    "Meaning",
    "Memory",
    "MustGoBack",
    "Names",
    "Once",
    "OutOfTries",
    "Outcome",
    "Outputs",
    "Path",
    "Permanent",
    "Place",
    "Plans",
    "Plugin",
    "Progress",
    "Promise",
    "Reader",
    "RemoteBinding",
    "RemoteTraceback",
    "Resuming",
    "Retry",
    "Retryable",
    "RunRecord",
    "Sample",
    "Saved",
    "Send",
    "Sieve",
    "Snapshot",
    "Source",
    "SourceFacts",
    "Status",
    "StepState",
    "Stop",
    "StreamSource",
    "Structural",
    "Switch",
    "Tools",
    "Transform",
    "Usage",
    "Workers",
    "WouldRepeat",
    "Writer",
    "add_counts",
    "advice_on",
    "amount_of",
    "answer_in",
    "arguments_of",
    "build_call",
    "carrying",
    "causes",
    "cells_of",
    "changed_names",
    "check_options",
    "count",
    "declaration_of",
    "describe",
    "describe_step",
    "digest_of_settings",
    "failed_last",
    "fields_in",
    "fields_of",
    "function_or_template",
    "in_a_thread",
    "in_fiber",
    "interrupting_async_steps",
    "is_model",
    "is_output",
    "kept_from_before",
    "key_reader",
    "leave_out_new_columns",
    "library_of",
    "make_like",
    "map_of",
    "mark_of",
    "match",
    "meaning_of",
    "names_of",
    "output_scope",
    "positive_number",
    "private_copy",
    "reader_of_test",
    "reads_of",
    "refusal_of_option",
    "refuse_if_costly",
    "refuse_other_arguments",
    "remembering",
    "retry_after",
    "seconds_at_stake",
    "shape_of",
    "source_in",
    "step",
    "summary_of",
    "template_reader",
    "without_engine_frames",
    "work_may_edit",
]
