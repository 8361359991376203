"""Real processes, and SIGKILL."""

import os
import random
import signal
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest

from flownb.durable import delete_runs, stored_runs
from flownb.stored import open_run
from tests.durable.support import fails, parse

JOB = Path(__file__).with_name("airports_job.py")
KILLS = 20
MOST_IN_FLIGHT = 4 * 2 + 4  # airports times flights, and batches


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def run_job(data, folder, *lifetime, seed=0):
    folder.mkdir(exist_ok=True)
    log = folder / "calls.log"
    earlier = len(log.read_text().splitlines()) if log.exists() else 0
    environment = os.environ | {"FLOWNB_HOME": str(folder / "home"), "PYTHONHASHSEED": str(seed)}
    command = [sys.executable, JOB, data, folder, *map(str, lifetime)]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    return ended, log.read_text().splitlines()[earlier:]


@pytest.mark.timeout(300)
def test_twenty_kills_repeat_only_the_calls_in_flight(data, tmp_path):
    ended, undisturbed = run_job(data, tmp_path / "calm")
    assert ended.stdout == "ok\n", ended.stderr
    folder, moments, seen = tmp_path / "killed", random.Random(7), set()
    for kill in range(KILLS + 1):
        lifetime = [moments.randrange(len(undisturbed) // KILLS)] if kill < KILLS else []
        ended, calls = run_job(data, folder, *lifetime, seed=kill)
        assert ended.returncode == (-signal.SIGKILL if lifetime else 0), ended.stderr
        assert (folder / "out.jsonl").exists() == (not lifetime)
        assert len(calls) == len(set(calls))
        assert len(seen.intersection(calls)) <= MOST_IN_FLIGHT
        seen.update(calls)
    assert (folder / "out.jsonl").read_text() == (tmp_path / "calm/out.jsonl").read_text()
    # Each piece of work had one key, however often it was begun.
    assert Counter(call.split()[0] for call in seen) == Counter(c.split()[0] for c in undisturbed)


QUAKES = """
    import os, signal, sys, flownb
    from dataclasses import dataclass

    @dataclass
    class Quake:
        place: str
        felt_in: frozenset

    def look_up(place):
        print(place, flush=True)
        return Quake(place, frozenset({place, "near " + place, "far"}))

    def check(quake):
        assert type(quake) is Quake
        if quake.place == sys.argv[1]:
            os.kill(os.getpid(), signal.SIGKILL)
        print("checked", flush=True)
        return quake

    places = {"Assam", "Biak", "Chile", "Denali"}
    flow = flownb.Flow.parse("each(places):\\n look_up\\n check\\ncollect", globals(), "quakes")
    flow.run(durable=True) if sys.argv[1] else flow.resume()
"""


def test_a_killed_run_can_be_listed_opened_without_its_code_and_resumed():
    assert python(QUAKES, "Chile", PYTHONHASHSEED="1").returncode == -signal.SIGKILL
    (row,) = stored_runs()
    assert [row[name] for name in ("flow", "status", "ok", "pending")] == ["quakes", "killed", 2, 2]
    run = open_run(row["id"][:5], names={})
    assert run.status == "cancelled"
    assert run.outputs()["place"].tolist() == ["Assam", "Biak"]
    assert run.items["status"].tolist() == ["ok", "ok", "pending", "pending"]
    assert run.items["input"].tolist() == ["Assam", "Biak", "Chile", "Denali"]
    fails(run.resume, "is not defined.*Run the cells")
    resumed = python(QUAKES, "", PYTHONHASHSEED="2")
    assert resumed.stdout.split() == ["checked", "Denali", "checked"], resumed.stderr
    assert open_run(row["id"], names={}).status == "ok"


def test_a_run_has_one_process_and_its_lock_dies_with_it():
    code = """
        import os, sys, flownb
        def wait(message):
            if not os.fork():
                sys.stdin.read()
                os._exit(0)
            print("in", flush=True)
            os.wait()
        flownb.Flow.parse("wait", globals(), "job").run(1, durable=True)
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline() == b"in\n"
            (row,) = stored_runs()
            assert row["status"] == open_run(row["id"]).status == "running"
            fails(parse("wait", wait=str).resume, "still going")
            fails(delete_runs, "still going", run_id=row["id"])
            assert delete_runs(older_than_days=0) == 0
        finally:
            other.kill()
            other.wait()
        assert parse("wait", wait=str).resume().value == "1"  # while its forked child lives on


def test_a_full_disk_stops_the_run_and_loses_nothing():
    code = """
        import resource, signal, flownb
        calls = []
        def work(n):
            calls.append(n)
            return str(n) * 2000
        text = "each(range(200), on_error='continue'):\\n work\\ncollect"
        flow = flownb.Flow.parse(text, globals())
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
        try:
            flow.run(durable=True)
        except flownb.FlowError as error:
            print(error.run.status, error)
        assert 5 < len(calls) < 200
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert flow.resume().value == [str(n) * 2000 for n in range(200)]
        assert len(calls) <= 201
    """
    ended = python(code)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.startswith("failed the journal")
    assert "disk is full, make room" in ended.stdout


def test_an_interrupt_keeps_what_has_finished():
    code = """
        import signal, flownb
        calls = []
        def work(n):
            calls.append(n)
            if calls == [0, 1, 2]:
                signal.raise_signal(signal.SIGINT)
            return n
        rows = (n for n in range(5))
        flow = flownb.Flow.parse("each(rows):\\n work\\ncollect", globals())
        try:
            flow.run(durable=True)
        except KeyboardInterrupt:
            print(flownb.durable.stored_runs()[0]["status"], flow.resume().value, calls)
    """
    ended = python(code)
    assert ended.stdout == "cancelled [0, 1, 2, 3, 4] [0, 1, 2, 2, 3, 4]\n", ended.stderr


def test_digests_are_the_same_in_every_process():
    code = """
        from flownb.identity.values import digest as digest_of
        from tests.durable.test_values import VALUES
        class Tags(set): ...
        words = set("the quick brown fox jumps".split())
        print(*(digest_of(value).hex() for value in [*VALUES, [{"k": words}], Tags(words)]))
    """
    root = str(Path(__file__).parents[2])
    first, second = (python(code, PYTHONHASHSEED=seed, PYTHONPATH=root) for seed in "12")
    assert first.stdout.split() == second.stdout.split() != [], first.stderr
