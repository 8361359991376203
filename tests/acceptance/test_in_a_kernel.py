"""The engine under a real kernel's event loop, threads and interrupts."""

import time

from tests.notebook.conftest import kernel, started_kernel  # noqa: F401

# ruff: noqa: F811


def test_an_async_step_needs_nothing_done_about_the_kernels_loop(kernel):
    kernel.run("import asyncio\nasync def echo(n):\n    return await asyncio.sleep(0.001, n)")
    assert kernel.run("%%flow job\neach(range(10), parallel=3):\n    echo\ncollect").status == "ok"
    assert kernel.value("job.last.value") == list(range(10))
    assert kernel.value("(await job.arun()).value") == list(range(10))


def test_what_steps_print_and_log_from_any_thread_shows_under_their_own_cell(kernel):
    kernel.run(
        "import logging\n"
        "def say(word):\n    print(word + '!', flush=True)\n    return word\n"
        "async def say_later(word):\n    return say(word)\n"
        "def warn(word):\n    logging.warning(word + '?')\n    return word\n"
    )
    for word in ("first", "second"):
        outputs = kernel.run(
            f"%%flow job\neach([{word!r}] * 2, parallel=2):\n"
            "    say\n    say with timeout=5\n    say_later\n    warn with timeout=5\n"
            "    say with executor='process'"
        )
        assert (outputs.printed.count(f"{word}!"), outputs.printed.count(f"{word}?")) == (8, 2)


def test_a_notebooks_function_and_model_run_in_a_process(kernel):
    kernel.run(
        "from pydantic import BaseModel\n"
        "class Row(BaseModel):\n    n: int\n"
        "def halve(row: Row):\n    return Row(n=8 // row.n)\n"
    )
    text = "%%flow job\neach([{'n': 2}, {'n': 0}]):\n    halve with executor='process'"
    assert "8 // row.n" in kernel.run(text).error
    assert kernel.value("job.last.items.output[0] == Row(n=4)")


def test_a_failure_ends_with_the_line_to_type_and_the_mended_function_is_used(kernel):
    kernel.run("calls = []\ndef invert(n):\n    calls.append(n)\n    return 1 / n")
    error = kernel.run("%%flow job\neach([1, 0, 2]):\n    invert\ncollect").error
    assert "return 1 / n" in error
    assert "flownb/engine" not in error
    assert error.rstrip().endswith("%flow resume job")
    kernel.run("def invert(n):\n    calls.append(n)\n    return n and 1 / n")
    kernel.run("%%flow job --resume\neach([1, 0, 2]):\n    invert with retry=2\ncollect")
    assert kernel.value("(job.last.value, calls)") == ([1, 0, 0.5], [1, 0, 2, 0])


def test_one_interrupt_stops_an_awaited_run(kernel):
    kernel.run(
        "import asyncio\nasync def wait(n):\n"
        "    print('in', flush=True)\n    await asyncio.sleep(n)"
    )
    kernel.run("%%flow job --no-run\neach([600] * 9, parallel=2):\n    wait")
    request = kernel.start("await job.arun()")
    kernel.wait_for(lambda message: message["content"].get("text", "").startswith("in"))
    time.sleep(0.3)  # until the kernel's event loop has gone to sleep
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).status != "ok"
    assert kernel.value("(job.last.status, job.last.done.pending.tolist())") == ("cancelled", [9])


def test_an_interrupt_reaches_an_async_step_that_blocks(kernel):
    kernel.run("import time\nasync def block(n):\n    print('in', flush=True)\n    time.sleep(n)")
    kernel.run("%%flow job --no-run\neach([600]):\n    block")
    request = kernel.start("await job.arun()")
    kernel.wait_for(lambda message: message["content"].get("text", "").startswith("in"))
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).status != "ok"
    assert kernel.value("(job.last.status, job.last.done.pending.tolist())") == ("cancelled", [1])


def test_the_debugger_starts_in_the_steps_own_frame(kernel):
    kernel.run(
        "def ask(n):\n    doubled = 2 * n\n    raise ValueError('no ' + 'sk-Zq81mmPa0x7Lw2')"
    )
    assert "Zq81" not in kernel.run("%%flow job\neach([21]):\n    ask").error
    assert "=> 42" in kernel.answering("%debug", "print('=>', doubled)", "q").printed
