"""Shift+Enter on a flow's cell, in a real kernel."""

import pytest

ANY_WORK_IS_COSTLY = """
import flownb.history, flownb.engine.run.making, flownb.engine.sources.matching
for module in flownb.history, flownb.engine.run.making, flownb.engine.sources.matching:
    module.COSTLY_SECONDS = 1e-12
"""
WORK = """
import time
calls, rows = [], list(range(100))
def classify(n):
    calls.append(n)
    time.sleep(PAUSE)
    return 1 / (n - 80)
"""
MENDED = "def classify(n):\n    calls.append(n)\n    return 0"


def cell(flags="", source="rows", options=""):
    return f"%%flow job {flags}\neach({source}):\n    classify{options}\ncollect"


def test_it_asks_once_the_calls_have_taken_ten_seconds(kernel):
    kernel.restart()
    kernel.run(f"{WORK}PAUSE = 0.0")
    kernel.run(cell())
    assert kernel.answering(cell()).status == "error"
    kernel.run(f"{WORK}PAUSE = 0.2")
    kernel.run(cell(source="rows, parallel=20"))
    kernel.run(MENDED)
    (question,) = kernel.answering(cell(), "").questions
    assert question.endswith(
        "Since then, classify has changed.\nResume, and keep those results? [Y/n] "
    )
    assert kernel.value("len(calls), job.last.status") == (101, "ok")


@pytest.fixture
def failed(kernel):
    kernel.run(f"{ANY_WORK_IS_COSTLY}{WORK}PAUSE = 0")
    assert kernel.run(cell()).status == "error"
    return kernel


def test_enter_resumes_and_names_what_is_kept(failed):
    failed.run(MENDED)
    outputs = failed.answering(cell(), "what?", "")
    assert outputs.questions[0].startswith("The last run of job has 80 of 100 items done (0 s).")
    assert "80 kept from before classify changed" in outputs.printed
    assert failed.value("len(calls)") == 101


@pytest.mark.parametrize("way", ["n", "--fresh", "nobody answers"])
def test_a_fresh_start_keeps_the_old_run(failed, way):
    failed.run(MENDED)
    if way == "nobody answers":
        outputs = failed.run(cell())
    else:
        outputs = failed.answering(cell(), "n") if way == "n" else failed.answering(cell(way))
    assert "with 80 of 100 items done (0 s), is job.previous." in outputs.printed
    assert failed.value("len(calls), len(job.previous.outputs())") == (181, 80)
    failed.run("job.previous.resume()")
    assert failed.value("len(job.last.value), len(calls)") == (100, 201)


def test_it_does_not_ask_again_after_a_resume_that_mended_nothing(failed):
    failed.answering(cell(), "y")
    assert failed.value("len(calls)") == 101
    assert "is job.previous" in failed.answering(cell()).printed


def test_it_does_not_ask_for_other_steps_or_for_cached_work(failed):
    assert "is job.previous" in failed.answering(cell(options="\n    str")).printed
    failed.run(cell(options=" with cache=True"))
    failed.answering(cell(options=" with cache=True"))
    assert failed.value("job.last.reused") == {"classify": 80}


def test_a_trial_neither_asks_nor_hides_the_run_nor_is_taken_for_it(failed):
    failed.run(MENDED)
    failed.answering(cell("--limit 2"))
    failed.run("job.send('classify', 7)")
    failed.answering(cell(), "")
    assert failed.value("len(calls), len(job.last.value)") == (104, 100)
    failed.run("del job")
    for flags, calls in [
        ("--limit 2 --resume", 106),
        ("--limit 2 --resume", 106),
        ("--resume", 206),
    ]:
        assert failed.run(cell(flags)).status == "ok"
        assert failed.value("len(calls)") == calls


def test_resume_with_durable_is_durable_or_says_why_not(failed):
    assert "cannot resume durably" in failed.run(cell("--resume --durable")).error
    failed.run(f"del job\n{MENDED}")
    failed.run(cell("--resume --durable"))
    assert failed.value("job.last.record.is_durable")
    failed.run("%flow runs delete --older-than 0")


@pytest.mark.parametrize("flags", ["--input rows", "--input rows --durable"])
def test_a_resume_looks_at_the_input_again(kernel, flags):
    kernel.run(f"{WORK}PAUSE = 0\nrows = [1, 2]")
    kernel.run(cell(flags, source=""))
    assert "Nothing was left to do" in kernel.run("%flow resume job").printed
    kernel.run("rows = [50, 2, 3]")
    assert "Nothing was left to do" not in kernel.run("%flow resume job --force").printed
    assert kernel.value("calls, len(job.last.value)") == ([1, 2, 50, 3], 3)
    kernel.run("%flow runs delete --older-than 0")


def test_a_resume_that_would_repeat_costly_work_asks_or_refuses(failed):
    failed.run(f"{MENDED}\nrows = list(map(float, rows))")
    assert "80 finished items differ" in failed.run("%flow resume job").error
    (question,) = failed.answering("%flow resume job", "").questions
    assert question.endswith("Resume all the same? [y/N] ")
    assert failed.value("len(calls)") == 81
    failed.answering("%flow resume job", "y")
    assert failed.value("len(calls), job.last.status") == (181, "ok")


def test_a_restart_in_the_middle_of_a_durable_run(kernel):
    setup = f"{ANY_WORK_IS_COSTLY}{WORK}PAUSE = 0.01\nrows = list(range(100, 400))"
    kernel.run(setup)
    kernel.run("def classify(n, work=classify):\n    print(n, flush=True)\n    return work(n)")
    kernel.start(cell("--durable"))
    kernel.wait_for_text(r"\b254\\n")
    kernel.restart()
    kernel.run(setup)
    outputs = kernel.answering(cell("--durable"), "")
    assert "A stored run waits" in outputs.printed
    assert " of 300 items done" in outputs.questions[0]
    assert kernel.value("len(calls) <= 146, len(job.last.value)") == (True, 300)
    kernel.run("%flow runs delete --older-than 0")
