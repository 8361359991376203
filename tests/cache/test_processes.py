"""Real processes, each with a hash seed of its own; kills, full disks and damage."""

import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import flownb
from flownb.stores.results import path_for
from tests.cache.support import script

ASK = "ask with cache=True"
RUN = """
import flownb
flow = flownb.Flow.parse("each(items):\\n ask with cache=True\\ncollect", globals(), "job")
print(flow.run().value)
"""


def printed(folder, code, seed, **more):
    ended = script(folder, code + RUN, PYTHONHASHSEED=str(seed), **more)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.splitlines()


def test_sets_in_the_body_in_globals_and_in_items(tmp_path):
    code = """
import dataclasses
WORDS = {"sky", "sea", "sand", frozenset({"a", "b", "c"})}
MANY = {str(n) for n in range(3000)}
@dataclasses.dataclass(frozen=True)
class Tag:
    name: str
items = [{"red", "sky", "blue"}, {"tags": {Tag("a"), Tag("b"), Tag("c")}, "x": {"p", "q", "r"}}]
def ask(item):
    print("called")
    return sum(word in {"red", "green", "blue"} or word in WORDS or word in MANY for word in item)
"""
    assert printed(tmp_path, code, 1) == ["called", "called", "[3, 0]"]
    for seed in (2, 3):
        assert printed(tmp_path, "\n" * seed + code, seed) == ["[3, 0]"]


@pytest.mark.parametrize(
    "ask",
    [
        "FACTOR = {}\ndef ask(n): return bump(n) * FACTOR",
        "def make(FACTOR): return lambda n: bump(n) * FACTOR\nask = make({})",
    ],
)
def test_a_helper_and_a_factor(tmp_path, ask):
    def result(step, factor):
        code = (
            f"items = [1]\ndef bump(n):\n print('called')\n return n + {step}\n{ask.format(factor)}"
        )
        return printed(tmp_path, code, step + factor)

    assert result(1, 10) == ["called", "[20]"]
    assert result(2, 10) == ["called", "[30]"]
    assert result(2, 100) == ["called", "[300]"]
    assert result(1, 10) == ["[20]"]


@pytest.fixture
def service():
    """Answers as a chat model does, with the path that it was asked at."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.calls += 1
            content = json.dumps({"label": self.path.split("/")[1]})
            choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": content}}
            body = json.dumps({"choices": [choice]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Set-Cookie", f"visit={server.calls}")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls = 0
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


CLIENTS = {
    "openai": (
        "openai.OpenAI(base_url=URL, api_key=KEY)",
        "client.chat.completions.parse(model='m', messages=[], response_format=Reply)"
        ".choices[0].message.parsed",
    ),
    "httpx": (
        "httpx.Client(base_url=URL, headers={'Authorization': KEY})",
        "reply_in(client.post('/chat', json=Reply.model_json_schema()))",
    ),
    "requests": (
        "requests.Session()\nclient.headers['X-Api-Key'] = KEY",
        "reply_in(client.post(URL, json=Reply.model_json_schema()))",
    ),
}


@pytest.mark.parametrize("library", CLIENTS)
def test_real_clients_under_tenacity_with_a_model_as_the_schema(tmp_path, service, library):
    def run(seed, path="one", description="the mood", warm=False):
        code = f"""
import {library}, pydantic, tenacity
URL, KEY = "http://127.0.0.1:{service.server_port}/{path}", "sk-{seed}"
client = {CLIENTS[library][0]}
class Reply(pydantic.BaseModel):
    label: str = pydantic.Field(description={description!r})
def reply_in(response):
    return Reply.model_validate_json(response.json()["choices"][0]["message"]["content"])
@tenacity.retry(stop=tenacity.stop_after_attempt({seed}), wait=tenacity.wait_random(0, 1))
def ask(row):
    row["text"]
    return {CLIENTS[library][1]}
items = [{{"text": text, "other": {seed}}} for text in "ab"]
{"ask(items[0])" * warm}
"""
        service.calls = -warm
        ended = script(tmp_path, code + RUN, PYTHONHASHSEED=str(seed))
        return ended.stdout.strip(), service.calls, ended.stderr.partition("since")[2].strip()

    one, two = (f"[Reply(label={path!r}), Reply(label={path!r})]" for path in ("one", "two"))
    assert run(1) == (one, 2, "")
    assert run(2, warm=True) == (one, 0, "")
    assert run(3, path="two") == (two, 2, f"{'URL' if library == 'requests' else 'client'} changed")
    assert run(4, path="two", description="the tone") == (two, 2, "Reply changed")


WORK = """
import os, resource, signal, sys, time, flownb
count, lifetime, pause, room = map(float, sys.argv[1:])
if room:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room), int(room)))
def ask(n):
    os.write(1, b"%d\\n" % n)
    time.sleep(pause)
    return [n] * 50
def check(found, ctx: flownb.Context):
    assert found == [ctx.index] * 50
    if ctx.index == lifetime:
        os.kill(os.getpid(), signal.SIGKILL)
text = "each(range(int(count)), parallel=4):\\n ask with cache=True\\n check"
flownb.Flow.parse(text, globals(), "job").run()
"""


def work(folder, count, lifetime=-1, pause=0, room=0, name="job.py"):
    ended = script(folder, WORK, count, lifetime, pause, room, name=name)
    assert ended.returncode == (0 if lifetime < 0 else -signal.SIGKILL), ended.stderr
    return list(map(int, ended.stdout.split())), ended.stderr


def test_twenty_kills_lose_only_the_calls_in_flight(tmp_path):
    seen = set()
    for lifetime in [*sorted(random.Random(3).sample(range(4000), 20)), -1]:
        calls, said = work(tmp_path, 4000, lifetime)
        assert len(seen.intersection(calls)) <= 4
        assert "damaged" not in said
        seen.update(calls)
    assert seen == set(range(4000))
    assert work(tmp_path, 4000) == ([], "")


def test_four_processes_share_the_cache_and_the_calls(tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda n: work(tmp_path, 400, pause=0.01, name=f"{n}.py"), range(4)))
    assert Counter(n for calls, _ in runs for n in calls) == Counter(range(400))


@pytest.mark.parametrize("room", [1, 200_000])
def test_a_full_disk_costs_calls_and_says_so(tmp_path, room):
    calls, said = work(tmp_path, 2000, room=room)
    assert len(calls) == 2000
    assert said.count("If its disk is full, make room") == 1
    calls, said = work(tmp_path, 2000)
    assert (len(calls) < 2000) == (room > 1)
    assert work(tmp_path, 2000) == ([], "")


@pytest.mark.parametrize("seed", range(12))
def test_damage_costs_calls_and_never_the_run(cells, tmp_path, seed):
    def run():
        assert cells.each(ASK, range(300)) == [f"result {n}" * 5 for n in range(300)]
        return len(cells.calls)

    cells("def ask(n): return f'result {paid(n)}' * 5")
    run()
    path, chance = path_for(tmp_path), random.Random(seed)
    with sqlite3.connect(path) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    database.close()
    data = bytearray(path.read_bytes())
    if seed == 0:
        data[:] = b"no database" * 99
    elif seed == 1:
        del data[len(data) // 2 :]
    for _ in range(seed**2):
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    path.write_bytes(data)
    calls = run()
    assert calls == 0 or "damaged" in cells.said or "calling" in cells.said
    assert calls < 300 or seed < 2 or "keeps 0 results" in cells.said
    assert 0 in [run(), run(), run()], cells.said


def test_the_cache_is_its_users_alone(cells, tmp_path):
    cells.each("str with cache=True", [1])
    files = [path_for(tmp_path).parent, *path_for(tmp_path).parent.iterdir()]
    assert [path for path in files if path.stat().st_mode & 0o077] == []


def test_a_cache_of_a_later_format_is_left_as_it_is(cells, tmp_path):
    (path := path_for(tmp_path)).parent.mkdir(parents=True)
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert cells.each("str with cache=True", [1]) == ["1"]
    assert "Upgrade flownb" in cells.said


def test_each_folder_has_its_own_and_a_moved_one_keeps_it(tmp_path):
    assert [len(work(tmp_path / name, 2)[0]) for name in "ab"] == [2, 2]
    (tmp_path / "a").rename(tmp_path / "c")
    calls, said = work(tmp_path / "c", 2)
    assert (calls, said) == (
        [],
        f"job: {tmp_path / 'a'} is gone, so this folder takes over its cached results.\n",
    )


def test_the_command_line_finds_a_scripts_results(tmp_path):
    code = "items = [1, 2]\ndef ask(n):\n print('called')\n return -n\n"
    assert printed(tmp_path, code, 1) == ["called", "called", "[-1, -2]"]
    flow = f"import flownb\nother = flownb.Flow.parse('each(items):\\n {ASK}', globals())"
    (tmp_path / "other.py").write_text(code + flow)
    command = [sys.executable, "-m", "flownb", "run", tmp_path / "other.py"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.stdout.split() == ["-1", "-2"], ended.stderr
    assert "Reused 2 calls of ask" in ended.stderr


def test_a_rerun_holds_no_more_for_more_items(cells):
    def peak(count):
        flow = flownb.Flow.parse("each:\n    str with cache=True\n    drop")
        flow.run(range(count))
        tracemalloc.start()
        try:
            assert flow.run(range(count)).reused == {"str": count}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40_000) - peak(5000) < 35_000 * 16
