"""The two stream libraries, each as work that gives a list of results."""

import reactivex as rx
from reactivex.scheduler import ImmediateScheduler
from streamz import Stream

IMMEDIATE = ImmediateScheduler()


def by_reactivex(items, *operators):
    def work():
        results = []
        rx.from_iterable(items).pipe(*operators).subscribe(results.append)
        return results

    return work


def by_subject(items, build):
    """For graphs with branches, whose source must not start before each branch listens."""

    def work():
        source, results = rx.Subject(), []
        build(source).subscribe(results.append, scheduler=IMMEDIATE)
        for item in items:
            source.on_next(item)
        source.on_completed()
        return results

    return work


def by_streamz(items, build):
    def work():
        source = Stream()
        results = build(source).sink_to_list()
        for item in items:
            source.emit(item)
        return results

    return work
