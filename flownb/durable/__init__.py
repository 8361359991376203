"""Runs that outlast their process. A resume replays the flow against the stored results."""

from flownb.durable.catalog import delete_runs, stored_runs
from flownb.durable.journal import begin, take_up
from flownb.durable.latest import latest_whole_run
from flownb.durable.once import forget_once

__all__ = ["begin", "delete_runs", "forget_once", "latest_whole_run", "stored_runs", "take_up"]
