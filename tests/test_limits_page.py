"""The numbers in docs/limits.md are those of the code."""

import pkgutil
import re
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parents[1] / "docs" / "limits.md"
UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "days": 86_400}
CONSTANTS = {
    "characters in a flow": "text.source:MAX_CHARACTERS",
    "steps": "text.parser:MAX_STEPS",
    "wire lines": "text.parser:MAX_WIRE_LINES",
    "a step's arguments": "text.statements:MAX_ARGUMENTS",
    "a step's blocks": "text.parser:MAX_BRANCHES",
    "levels of indentation": "text.parser:MAX_INDENTS",
    "loops within loops": "graph.scopes:MAX_LOOP_DEPTH",
    "brackets within brackets": "text.source:MAX_BRACKET_DEPTH",
    "edits that can be undone": "text.document:MAX_UNDO",
    "one expression": "expressions.limits:EXPRESSION_LENGTH",
    "nesting in an expression": "expressions.limits:EXPRESSION_DEPTH",
    "square brackets": "expressions.limits:BRACKET_DEPTH",
    "nesting in a template": "expressions.limits:TEMPLATE_DEPTH",
    "nesting of data": "expressions.limits:DATA_DEPTH",
    "a whole number": "expressions.limits:INTEGER_DIGITS",
    "text that is made": "expressions.limits:TEXT_LENGTH",
    "values split off": "expressions.limits:LIST_LENGTH",
    "a regular expression": "expressions.limits:PATTERN_LENGTH",
    "`parallel`": "steps.loops:MAX_PARALLEL",
    "turns of a cycle": "engine.run.wires:MAX_CYCLE_DEPTH",
    "items read ahead": "engine.run.parallel:READ_AHEAD",
    "items ahead of a slow one": "engine.run.collecting:RUN_AHEAD",
    "a wait that": "engine.options.retry:LONGEST_ASKED_WAIT",
    "calls in flight": "engine.concurrency.waiting:GRACE_SECONDS",
    "one record": "files.reading.errors:MAX_RECORD_BYTES",
    "nesting in one record": "files.reading.errors:MAX_DEPTH",
    "digits in one integer": "files.reading.errors:MAX_DIGITS",
    "CSV columns": "files.reading.errors:MAX_COLUMNS",
    "a touched Parquet file": "files.reading.parquet:_LARGEST_HASHED",
    "nesting in a Parquet column": "files.writing.columns:MOST_DEPTH",
    "different keys": "files.writing.columns:MOST_NESTED_FIELDS",
    "redirects": "steps.http.exchange:MAX_REDIRECTS",
    "idle connections": "steps.http.connections:MAX_IDLE",
    "credentials remembered": "masking:MAX_SECRETS",
    "`max_requests`": "steps.triggers:MOST_REQUESTS_AT_ONCE",
    "connections beyond": "triggers.http.listener:SPARE_CONNECTIONS",
    "an idle connection": "triggers.http.listener:IDLE_SECONDS",
    "a request's body, parsed": "triggers.http.route:LARGEST_PARSED_BODY",
    "a request's body, read": "triggers.http.route:LARGEST_FILE_BODY",
    "fields of a query": "triggers.http.requests:MOST_FIELDS",
    "a ticker's shortest": "steps.triggers:SHORTEST_TICK_SECONDS",
    "a ticker's longest": "steps.triggers:LONGEST_TICK_SECONDS",
    "rows of": "triggers.firings:ROWS_KEPT",
    "firings under way at": "triggers.server:SECONDS_TO_FINISH",
    "firings under way when": "cli.serving:SECONDS_TO_FINISH",
    "a message over gRPC": "remote.over_grpc.protocol:SIZE_LIMIT",
    "hops within hops": "remote.wire:MAX_DEPTH",
    "a remote error's text": "remote.reports:MAX_MESSAGE_BYTES",
    "`ctx.item`": "remote.calling:MAX_CONTEXT_BYTES",
    "a worker's threads": "remote.threads:MAX_THREADS",
    "hops that wait": "remote.service:MAX_WAITING",
    "step instances": "remote.offers:MAX_NODES",
    "stored hops": "remote.over_nats.consumer:SLOTS",
    "workers that die": "remote.over_nats.consumer:MAX_DELIVERIES",
    "a NATS outage": "remote.over_nats.queue:OUTAGE_SECONDS",
    "results stored": "remote.over_nats.streams:RESULT_SECONDS",
    "a canvas's height": "canvas.widget.board:TALLEST",
}


@pytest.mark.parametrize(("row", "constant"), CONSTANTS.items())
def test_a_stated_limit_is_the_real_one(row, constant):
    stated = rf"(?m)^\|[^|]*\| \[?{re.escape(row)}[^|]*\| (?:about )?([\d,.]+) ?(\w*)"
    [(number, unit)] = re.findall(stated, PAGE.read_text(encoding="utf-8"))
    value = float(number.replace(",", "")) * UNITS.get(unit, 1)
    assert value == pkgutil.resolve_name(f"flownb.{constant}")
