"""The magics in a real kernel."""

import base64
import configparser
import io
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from PIL import Image

from flownb.engine import OPTIONS
from flownb.text.cell import FLAGS

FLAKY = """
calls, broken = [], {3}
def work(n):
    calls.append(n)
    if n in broken:
        raise ValueError(f"no {n}")
    return n * 10
"""
LOOP = "each(range(6)):\n    work\ncollect"
NEWEST_PICTURE = """(
    lambda scene: (
        __import__("sys").modules["flownb.canvas.png"].scene_to_png(scene),
        [shape.text for shape in scene.shapes if hasattr(shape, "text")],
    )
)(get_ipython().magics_manager.registry["FlowMagics"].workspace.views[-1].canvas.board.scene)"""


def last_picture(kernel, outputs):
    """The words on the saved picture, which must be that of the newest canvas."""
    saved = outputs.of("update_display_data")[-1]["data"]["image/png"]
    png, words = kernel.value(NEWEST_PICTURE)
    assert pixels(base64.b64decode(saved)) == pixels(png)
    return words


def pixels(png):
    return Image.open(io.BytesIO(png)).convert("RGB").tobytes()


def test_a_cell_binds_draws_runs_and_shows_its_tables(kernel):
    outputs = kernel.run("%%flow job --input [1, 2, 3]\neach:\n    map(lambda n: {'n': n * n})")
    canvas, still, tables = (content["data"] for content in outputs.of("display_data"))
    assert "application/vnd.jupyter.widget-view+json" in canvas
    assert set(still) == {"image/png", "text/plain"}
    assert "3/3" in last_picture(kernel, outputs)
    assert re.sub(r"\d\.\d\d s", "0.00 s", tables["text/plain"]).splitlines() == [
        "Outputs: 3 rows",
        *("   n", "0  1", "1  4", "2  9", ""),
        "Done",
        "loop total ok dropped failed pending seconds",
        "each     3  3       0      0       0  0.00 s",
    ]
    assert kernel.value("job.to_text()") == "each:\n    map(lambda n: {'n': n * n})\n"


def test_with_nothing_left_the_done_summary_still_shows(kernel):
    text = kernel.run("%%flow job\neach([1, 2]):\n    drop\ncollect").tables["text/plain"]
    assert re.search(r"each +2 +0 +2 +0 +0", text)


def test_what_follows_the_loop_shows_too_and_a_file_by_its_relative_name(kernel):
    kernel.run("import pandas")
    loop = "%%flow job\neach([1, 2]):\n    abs\ncollect\n"
    assert "\nValue: 3\n" in kernel.run(f"{loop}sum").tables["text/plain"]
    assert "Value: 2 rows\n   0\n0  1" in kernel.run(f"{loop}pandas.DataFrame").tables["text/plain"]
    written = kernel.run('%%flow job\neach([1, 2]):\n    write("out.jsonl")').tables["text/plain"]
    assert written.startswith("Written: 2 records in out.jsonl\n")


def test_ipython_expands_nothing(kernel):
    kernel.run("name = 'expanded'")
    kernel.run('%%flow job --input "$name {name}"\nmap(lambda text: text + " $name {name}")')
    assert kernel.value("job.last.value") == "$name {name} $name {name}"


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("%%flow job\nprint\nprnt", "line 3: prnt is not defined. Did you mean 'print'?\n    prnt"),
        ("\n\n%%flow job\nprint\nprnt", "line 5: prnt is not defined"),
        ("%%flow job\na = print\na = str", "line 3: the step on line 2 is named a already"),
        ("%%flow job --limt 2\nprint", "line 1: %%flow has no option --limt"),
        ("%%flow job --input nowhere\nprint", "line 1: --input raised NameError"),
    ],
)
def test_a_mistake_has_the_cells_line_and_no_frames(kernel, cell, shown):
    outputs = kernel.run(cell)
    assert outputs.status == "error"
    assert outputs.error.startswith(f"DefinitionError: {shown}")


def test_a_name_that_holds_something_else_is_refused(kernel):
    kernel.run("job = [1]")
    assert "job is a list of yours" in kernel.run("%%flow job\nprint").error
    assert kernel.value("job") == [1]


def test_a_failure_shows_the_users_frames_and_ends_with_the_way_on(kernel):
    kernel.run(FLAKY)
    outputs = kernel.run(f"%%flow job\n{LOOP}")
    assert outputs.status == "error"
    assert 'raise ValueError(f"no {n}")' in outputs.error
    assert not re.search("flownb/|run_cell_magic", outputs.error)
    assert outputs.error.endswith("%flow resume job")
    assert "Errors: 1 row" in outputs.tables["text/plain"]

    kernel.run("broken.clear()")
    assert "Outputs: 6 rows" in kernel.run("%flow resume job").tables["text/plain"]
    assert kernel.value("calls") == [0, 1, 2, 3, 4, 5, 3]


@pytest.mark.parametrize("going_on", ["%flow resume job", f"%%flow job --resume\n{LOOP}"])
def test_the_last_run_outlasts_mistakes_and_no_run(kernel, going_on):
    kernel.run(FLAKY)
    kernel.run(f"%%flow job\n{LOOP}", "cell")
    kernel.run("broken.clear()")
    for cell in (
        "%%flow job --resume\neach(:",
        f"%%flow job --no-run\n{LOOP}",
        f"%%flow job --input nowhere\n{LOOP}",
        f"%%flow job --resume\n{LOOP}\nprint",
        f"%%flow job --no-run\n{LOOP.replace('work', 'work with retry=1')}",
    ):
        kernel.run(cell, "cell")
    assert kernel.run(going_on).status == "ok"
    assert kernel.value("calls, job.last.value") == ([0, 1, 2, 3, 4, 5, 3], [0, 10, 20, 30, 40, 50])


def test_an_interrupt_ends_with_the_way_on(kernel):
    kernel.run(
        "import time\n"
        "def work(n):\n"
        "    if n == 2:\n"
        "        print('stuck', flush=True)\n"
        "        time.sleep(60)"
    )
    request = kernel.start(f"%%flow job\n{LOOP}")
    kernel.wait_for(lambda message: message["msg_type"] == "stream")
    kernel.manager.interrupt_kernel()
    outputs = kernel.finish(request)
    assert outputs.status == "error"
    assert re.fullmatch(r"KeyboardInterrupt\n.*%flow resume job", outputs.error)
    assert "2/6" in last_picture(kernel, outputs)


def test_flow_run_uses_the_cells_options(kernel):
    kernel.run("%%flow job --no-run --input range(9) --limit 2\neach:\n    str\ncollect")
    assert kernel.value("job.last") is None
    kernel.run("%flow run job")
    assert kernel.value("job.last.value") == ["0", "1"]
    assert "Outputs of a trial: 2 rows" in kernel.run("%flow show job").tables["text/plain"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%flow", "needs a command"),
        ("%flow rnu job", "Did you mean 'run'"),
        ("%flow run", "write: %flow run NAME"),
        ("%flow run jobs", "Did you mean 'job'"),
        ("%flow run In", "In is a list, not a flow"),
        ("%flow edit a-b", "cannot be one"),
        ("%flow steps all", "write: %flow steps"),
    ],
)
def test_a_misused_command_says_how(kernel, line, message):
    kernel.run("%%flow job\nstr")
    outputs = kernel.run(line)
    assert outputs.status == "error"
    assert message in outputs.printed + outputs.error


def test_what_steps_print_and_log_stays_under_their_own_cell(kernel):
    kernel.run(
        "import asyncio, logging, threading\n"
        "go_on, printed = threading.Event(), threading.Event()\n"
        "def loud(n): print(f'print {n}'); logging.warning('log %s', n); return n\n"
        "async def soft(n): print(f'async {n}'); return n\n"
        "def late(n): go_on.wait(60); print('late', flush=True); printed.set()"
    )
    own = kernel.run(
        "%%flow job\n"
        'each(range(4), parallel=4, on_error="continue"):\n'
        "    loud\n    soft\n    where(lambda n: n == 0)\n    late with timeout=0.05"
    )
    other = kernel.run("go_on.set(); assert printed.wait(60); print('mine')")
    assert other.printed == "mine\n"
    for n in range(4):
        assert all(f"{way} {n}" in own.printed for way in ("print", "log", "async"))
    assert "late" in own.printed


def test_an_async_step_needs_no_care_for_the_kernels_loop(kernel):
    kernel.run("import asyncio\nasync def work(n):\n    await asyncio.sleep(0)\n    return n")
    kernel.run("%%flow job\neach(range(10), parallel=3):\n    work\ncollect")
    assert kernel.value("job.last.value") == list(range(10))


def test_running_a_cell_again_leaks_nothing(kernel):
    kernel.run(
        "import gc, threading, comm, flownb\n"
        "from ipywidgets.widgets.widget import _instances\n"
        "def census():\n"
        "    gc.collect()\n"
        "    kinds = [type(each) for each in gc.get_objects()]\n"
        "    samplers = [t for t in threading.enumerate() if t.name.startswith('flownb')]\n"
        "    comms = comm.get_comm_manager().comms\n"
        "    runs, flows = kinds.count(flownb.Run), kinds.count(flownb.Flow)\n"
        "    return len(_instances), len(comms), len(samplers), runs, flows"
    )
    empty = kernel.value("census()")
    cell = "%%flow job\neach(range(50), parallel=4):\n    str\ncollect"
    kernel.run(cell, "one")
    once = kernel.value("census()")
    for cell_id in ("one", "one", None, "one"):
        kernel.run(cell, cell_id)
    assert kernel.value("census()") == once
    kernel.run("del job")
    assert kernel.value("census()") == empty


def test_a_million_items_show_briefly_and_say_what_is_left_out(kernel):
    outputs = kernel.run("%%flow job\neach(range(1_000_000)):\n    abs\ncollect")
    assert "1,000,000 rows; 999,990 rows not shown" in outputs.tables["text/plain"]
    assert "1,000,000/1,000,000" in last_picture(kernel, outputs)
    assert len(json.dumps(outputs.of("display_data", "update_display_data"))) < 50_000


def test_many_inner_loops_are_added_up(kernel):
    cell = "%%flow job\neach([[1, 2]] * 30):\n    inner = each:\n        str\n    collect"
    text = kernel.run(cell).tables["text/plain"]
    assert "31 runs of loops, added up" in text
    assert re.search(r"inner +30 +60 +60 ", text)


def test_tables_hide_credentials_and_keep_markup_as_text(kernel):
    kernel.run(
        "rows = [{'api_key': 'hunter2hunter2', '<i>': '<script>$a$ &'}] * 2\n"
        "seen = []\n"
        "def work(row):\n"
        "    seen.append(row)\n"
        "    if len(seen) == 2: raise OSError('<b> https://x.test/?token=' + row['api_key'])\n"
        "    return row"
    )
    outputs = kernel.run("%%flow job\neach(rows):\n    work")
    html = outputs.tables["text/html"]
    assert "&lt;script&gt;$a$ &amp;" in html
    assert not re.search("<script|<i>|<b> ", html)
    assert "hunter2" not in json.dumps([outputs.of("display_data", "error")])


def test_two_runs_show_the_same_once_sanitized(kernel):
    rules = configparser.ConfigParser(interpolation=None)
    rules.read(Path(__file__).parents[2] / "notebooks" / "sanitize.cfg")

    def shown(seconds):
        kernel.run(f"seconds = {seconds}")
        outputs = kernel.run(
            '%%flow job\neach([2, 0, 1], parallel=3, on_error="continue"):\n'
            "    delay(seconds)\n    map(lambda n: [1 / n, object()])"
        )
        texts = [text for each in outputs.of("display_data")[1:] for text in each["data"].values()]
        for name in rules.sections():
            texts = [re.sub(rules[name]["regex"], rules[name]["replace"], text) for text in texts]
        return texts

    assert shown(0.001) == shown(0.12)


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("%%flow job\neach(rows):\n    whe", "where"),
        ("%%flow job\nprint with ret", "with retry="),
        ("%%flow job\neach(rows, par", "parallel="),
        ("%%flow job\nprint:\n    .er", "    .error"),
        ("%%flow job\neach([1]):\n    str\nprint\neach.do", "each.done"),
        ("%%flow job\neach(long_na", "each(long_name"),
        ("%%flow job --no-r", "job --no-run"),
        ("%%flow job --", "job --durable"),
        ("%flow res", "%flow resume"),
        ("%flow resume jo", "resume job"),
    ],
)
def test_tab_completes(kernel, typed, completed):
    kernel.run("long_name = []")
    kernel.run("%%flow job\nstr")
    assert any(cell.endswith(completed) for cell in kernel.complete(typed))


def test_the_manual_has_every_flag_and_option(kernel):
    reply = kernel.client.execute("%%flow?", reply=True, timeout=60)
    manual = reply["content"]["payload"][0]["data"]["text/plain"]
    assert all(word in manual for word in [*FLAGS, *(f"{name}=" for name in OPTIONS)])


def test_steps_lists_registered_components_too(kernel):
    kernel.run('import flownb\n@flownb.register\nclass Shout(flownb.Component):\n    "Louder <b>."')
    shown = kernel.run("%flow steps").tables
    assert re.search(r"shout +Louder", shown["text/plain"])
    assert "each(source, parallel, on_error, " in shown["text/html"]
    assert "Louder &lt;b&gt;" in shown["text/html"]


def test_a_terminal_gets_a_bar_and_text(tmp_path):
    script = tmp_path / "session.ipy"
    cell = "each(range(3)):\n    map(lambda n: n + 100)\ncollect\n"
    script.write_text(f"get_ipython().run_cell_magic('flow', 'job', {cell!r})")
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "--ext=flownb", script]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.search(r"each: 100%.* 3/3", ended.stderr)
    assert "Outputs: 3 rows\n  value\n0   100\n" in ended.stdout


def test_a_served_cell_stays_live_and_running_it_again_frees_the_port(kernel):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        cell = f"%%flow job --serve\nhttp_server({port})\nmap(lambda r: {{}})"
        refused = kernel.run(cell.format(0), "cell")
    assert refused.error.startswith("FlowError: job cannot serve")

    def get():
        return httpx.get(f"http://127.0.0.1:{port}/", trust_env=False).json()

    kernel.run(cell.format(1), "cell")
    assert get() == 1
    kernel.run(cell.format(2).replace("job", "job_2"), "cell")
    kernel.run("pass")
    assert get() == 2
    kernel.wait_for_text("http_server: 1 run")
    assert kernel.run("%flow stop job_2").printed == "Stopping job_2.\n"
    with pytest.raises(httpx.ConnectError):
        get()
    assert kernel.value("job_2.watchers, job.watchers") == ([], [])


def test_a_durable_run_is_listed_opened_resumed_by_name_and_deleted(kernel):
    kernel.run(FLAKY)
    kernel.run(f"%%flow job --durable\n{LOOP}")
    kernel.run("del job; broken.clear()\nstored = %flow runs")
    [(run_id, flow, status)] = kernel.value("stored[['id', 'flow', 'status']].values.tolist()")
    assert (flow, status) == ("job", "failed")
    kernel.run(f"opened = %flow runs open {run_id}")
    assert kernel.value("opened.outputs().value.tolist()") == [0, 10, 20]

    kernel.run(f"%%flow job --no-run\n{LOOP}")
    assert "Outputs: 6 rows" in kernel.run("%flow resume job").tables["text/plain"]
    assert kernel.value("calls") == [0, 1, 2, 3, 4, 5, 3]

    assert kernel.run("%flow runs delete --older-than 1").printed == "Deleted 0 runs.\n"
    assert kernel.run(f"%flow runs delete {run_id}").printed == "Deleted 1 run.\n"
    assert kernel.run(f"%flow runs open {run_id}").error.startswith("FlowError: Cannot open")
    assert "runs open ID" in kernel.run("%flow runs delete --older-than soon").printed


def test_a_message_sent_by_hand_does_not_cost_the_unfinished_run(kernel):
    kernel.run(FLAKY)
    kernel.run(f"%%flow job\n{LOOP}")
    kernel.run("broken.clear(); job.send('work', 3)")
    kernel.run("%flow resume job")
    assert kernel.value("job.last.value") == [0, 10, 20, 30, 40, 50]


def test_a_failure_in_the_flows_own_text_has_the_cells_line(kernel):
    kernel.run(FLAKY)
    assert ", in line 3 (map(lambda" in kernel.run("%%flow job\nstr\nmap(lambda _: 1 / 0)").error
    assert ", in line 5 (raise ValueError" in kernel.run(f"%%flow job\n{LOOP}").error


def test_a_failure_in_another_process_shows_the_users_frames(kernel):
    kernel.run("def inner(n):\n    return 1 / n\ndef work(n):\n    return inner(n)")
    error = kernel.run('%%flow job --input 0\nwork with executor="process"').error
    assert "in inner\n    return 1 / n" in error


@pytest.mark.parametrize("above", ["# Why.", "%load_ext flownb", "rows = [1]\n"])
def test_a_header_that_is_not_the_first_line_is_explained(kernel, above):
    outputs = kernel.run(f"{above}\n%%flow job\n{LOOP}")
    assert outputs.status == "error"
    assert "%%flow must be the first line" in outputs.printed + outputs.error


def test_a_header_in_a_string_or_under_a_cell_magic_is_left_alone(kernel):
    assert kernel.run('text = """\n%%flow job\nstr\n"""').status == "ok"
    assert kernel.run("%%time\n%%flow job\nstr").status == "ok"


def test_a_resume_with_nothing_left_says_so(kernel):
    kernel.run("%%flow job\nstr")
    assert kernel.run("%flow resume job").printed.startswith("Nothing was left to do")


def test_a_rare_kind_of_error_shows_among_many(kernel):
    cell = '%%flow job\neach([0] * 20 + ["x"] + [0] * 20, on_error="continue"):\n'
    text = kernel.run(cell + "    map(lambda n: 1 / n)").tables["text/plain"]
    assert re.search(r"Kinds of error.*ZeroDivisionError +40 .*TypeError +1 ", text, re.DOTALL)


def test_the_canvas_follows_a_run_in_the_background(kernel):
    kernel.run(
        "import asyncio\n"
        "go_on = asyncio.Event()\n"
        "async def work(n):\n"
        "    if n == 2: await go_on.wait()"
    )
    kernel.run(f"%%flow job --no-run\n{LOOP}")
    kernel.run("task = asyncio.create_task(job.arun())")
    kernel.wait_for_text("Running</b> · 2 of 6")
    kernel.run("asyncio.get_running_loop().call_soon(go_on.set)")
    kernel.wait_for_text("Done</b> · 6 items")
