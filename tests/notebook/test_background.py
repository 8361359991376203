"""``--background``, in a real kernel with no extension."""

SET_UP = """import threading
passes, calls = threading.Semaphore(0), []

def step(n):
    passes.acquire()
    calls.append(n)
    return 10 // n"""
CELL = "%%flow job --background\neach({}):\n    step\ncollect"


def test_the_kernel_is_free_and_the_tables_come_at_the_end(kernel):
    kernel.run(SET_UP)
    assert kernel.run(CELL.format([1, 2]), "cell").status == "ok"
    assert kernel.value("job.last.status") == "running"
    for again in (CELL.format([1, 2]), "%flow run job", "%flow resume job"):
        refused = kernel.run(again, "another")
        assert "job is still running" in refused.error + refused.printed

    kernel.run("def step(n): return 'newer'\npasses.release(2)")
    kernel.wait_for_text("Outputs: 2 rows")
    assert kernel.value("job.last.wait().value, calls") == ([10, 5], [1, 2])


def test_a_failure_shows_under_the_cell(kernel):
    kernel.run(SET_UP)
    cell = kernel.run(CELL.format([1, 0]), "cell")
    kernel.run("passes.release(2)")
    kernel.wait_for_text("step failed at index 1.*%flow resume job")
    assert "ZeroDivisionError" in cell.of("update_display_data")[-1]["data"]["text/plain"]


def test_stop_ends_it_and_an_interrupt_of_another_cell_does_not(kernel):
    kernel.run(SET_UP)
    kernel.run(CELL.format([1, 2]), "cell")
    waiting = kernel.start("print('waiting', flush=True); job.last.wait()")
    kernel.wait_for_text(r"waiting\\n")
    kernel.manager.interrupt_kernel()
    assert "KeyboardInterrupt" in kernel.finish(waiting).error
    assert kernel.value("job.last.status") == "running"

    assert kernel.run("%flow stop job").status == "ok"
    assert kernel.value("job.last.status") == "cancelled"
    kernel.run("passes.release(9)")
    kernel.wait_for_text("%flow resume job")
    kernel.run("%flow resume job")
    assert kernel.value("job.last.wait().value") == [10, 5]
