"""Whose the keys of ``once=`` are, and what happens when their code has changed."""

import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import flownb
from tests.cache.support import script
from tests.durable.support import fails, parse

JOB = """
import time, flownb
def fetch(row):
    print("called")
    time.sleep({pause})
    return {answer!r}
flow = flownb.Flow.parse('fetch with once="id"', globals(), {name!r})
print(flow.run({{"id": 1}}, durable=True).value)
"""


def run(folder, answer, name="job", file="job.py", pause=0):
    ended = script(folder, JOB.format(answer=answer, name=name, pause=pause), name=file)
    return ended.stdout.split(), ended.stderr


@pytest.mark.parametrize("name", ["job", None])
def test_each_folder_has_its_own_keys(tmp_path, name):
    assert run(tmp_path / "fruit", "apple", name) == (["called", "apple"], "")
    assert run(tmp_path / "cities", "Oslo", name) == (["called", "Oslo"], "")
    assert run(tmp_path / "fruit", "apple", name) == (["apple"], "")


def test_flows_with_no_name_do_not_share_keys(tmp_path):
    assert run(tmp_path, "apple", None, "fruit.py")[0] == ["called", "apple"]
    assert run(tmp_path, "Oslo", None, "cities.py")[0] == ["called", "Oslo"]
    text = 'fetch with once="id"'
    assert (
        parse(text, None, fetch=lambda row: "apple").run({"id": 1}, durable=True).value == "apple"
    )
    other = parse(text, None, fetch=lambda row: "Oslo")
    fails(other.run, "give it a name of its own", message={"id": 1}, durable=True)


def test_a_moved_folder_does_not_do_its_work_again(tmp_path):
    run(tmp_path / "old", "sent")
    (tmp_path / "old").rename(tmp_path / "new")
    notice = f"fetch: {tmp_path / 'old'} is gone, so this folder takes over its once= keys.\n"
    assert run(tmp_path / "new", "sent") == (["sent"], notice)
    assert run(tmp_path / "new", "sent") == (["sent"], "")


@pytest.mark.parametrize(
    ("text", "work"), [("work(1)", lambda n, k: n * 100), ("work(2)", lambda n, k: n + k)]
)
def test_a_result_of_other_code_or_arguments_goes_on_with_a_warning(text, work):
    def value(text, work):
        return parse(f'{text} with once="{{{{$}}}}"', work=work).run(3, durable=True).value

    with warnings.catch_warnings(action="error"):
        assert value("work(1)", lambda n, k: n + k) == value("work(1)", lambda n, k: n + k) == 4
    with pytest.warns(flownb.OnceWarning, match="write cache=True"):
        assert value(text, work) == 4


def test_equal_requests_at_one_moment_make_one_call():
    calls, all_have_come = [], threading.Barrier(8)

    def meet(request):
        all_have_come.wait(30)
        return request["body"]

    def send(order):
        calls.append(order)
        time.sleep(0.05)  # so that the others come while it works
        return "sent"

    flow = parse('http_server\nmeet\nsend with once="id"', meet=meet, send=send)
    with flow.serve(durable=True) as server, ThreadPoolExecutor(8) as pool:
        replies = pool.map(
            lambda _: httpx.post(server.url, json={"id": 1}, trust_env=False), range(8)
        )
        assert [reply.status_code for reply in replies] == [200] * 8
    assert calls == [{"id": 1}]


def test_processes_that_meet_a_key_at_one_moment_make_one_call(tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda n: run(tmp_path, "sent", file=f"{n}.py", pause=1)[0], range(4))
        assert sorted(runs) == [["called", "sent"], *[["sent"]] * 3]
