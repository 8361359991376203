"""What a whole run would take, going by a part of it."""

from __future__ import annotations

import math
from collections import Counter

from flownb.engine import RunRecord
from flownb.errors import amount, counted, listed, rough_time


def trial_line(record: RunRecord) -> str | None:
    """None for any run but a trial that has gone through its items."""
    graph = record.graph
    loops = [loop for name in graph.outermost_loops for loop in record.runs_of(name)]
    if record.limit is None or record.status not in ("ok", "partial") or not loops:
        return None
    tried, whole = len(loops[0].status), loops[0].source.whole
    if whole is None or not tried:
        return f"Trial: {counted(tried, 'item')}."
    line, usage = f"Trial: {tried:,} of {counted(whole, 'item')}.", record.usage()
    if any(each.reused and not each.calls for each in usage.values()):
        return f"{line} Its results were reused, so they say nothing of the cost."
    seconds, totals = record.seconds, Counter[str]()
    for name, each in usage.items():
        around = [loop for loop in loops if loop.name in set(graph.enclosing(name))]
        # A loop over the results of the first would have more items too.
        size = around[0].source.whole if around and around[0].source.whole != tried else whole
        times = (size or whole) / tried * (1 + each.reused / max(1, each.calls)) if around else 1
        totals.update({what: total * times for what, total in each.counted.items()})
        if around:
            workers = graph.steps[str(around[0].name)].binding.component.parallel
            for loop in list(graph.enclosing(name))[:-1]:
                workers *= graph.steps[loop].binding.component.parallel
            rate = graph.steps[name].binding.options.get("rate")
            more = times - 1
            if size_of_batch := graph.steps[name].binding.options.get("batch"):
                # A trial's batch is seldom full, and a fuller one takes little longer.
                inputs = record.counts()[name].received * times
                more = max(0.0, math.ceil(inputs / size_of_batch) / max(1, each.calls) - 1)
            seconds += max(
                each.seconds * more / min(workers, whole), each.calls * more / rate if rate else 0
            )
    costs = [
        rough_time(max(1, seconds)),
        *(f"{amount(total)} {what}" for what, total in totals.items()),
    ]
    return f"{line} All would take about {listed(costs)}."
