"""The cache in a real kernel."""

import re

from tests.notebook.test_magics import last_picture

ASK = """
PROMPT = "Say"
def ask(row):
    print("called")
    return f"{PROMPT} {row['n']}"
"""
CELL = "%%flow job\neach([{'n': 1}, {'n': 2}]):\n    ask with cache=True\ncollect"


def test_a_restart_and_a_line_above_call_nothing_and_a_new_prompt_says_why(kernel):
    kernel.run(ASK)
    assert kernel.run(CELL).printed == "called\n" * 2
    kernel.restart()
    kernel.run(f"import os\n\n{ASK}")
    outputs = kernel.run(CELL)
    assert outputs.printed == ""
    assert re.search(r"step +calls +reused.*\n +ask +0 +2 ", outputs.tables["text/plain"])
    assert "2 reused" in last_picture(kernel, outputs)
    kernel.run("PROMPT = 'Shout'")
    assert "ask: calling again, since PROMPT changed\n" in kernel.run(CELL).printed
    assert kernel.value("job.last.value") == ["Shout 1", "Shout 2"]


def test_listing_clearing_and_completing(kernel):
    kernel.run(
        '%%flow job_2\neach([1, "x", 2], on_error="continue"):\n    str with cache=True\n    int'
    )
    kernel.run("listed = %flow cache")
    assert ["job_2", "str", 3] in kernel.value("listed.iloc[:, :3].values.tolist()")
    assert kernel.complete("%flow cache clear job_2 s") == ["%flow cache clear job_2 str"]
    assert kernel.run("%flow cache clear job_2 --failed").printed == "Forgot 1 cached result.\n"
    assert "no step 'sr'. Did you mean 'str'?" in kernel.run("%flow cache clear job_2 sr").printed
    kernel.run("del job_2")
    assert kernel.run("%flow cache clear job_2 str").printed == "Forgot 2 cached results.\n"
    assert "no flow named job_2 has cached results" in kernel.run("%flow cache clear job_2").printed
    assert any(it.endswith("cache=") for it in kernel.complete("%%flow job\nstr with ca"))
