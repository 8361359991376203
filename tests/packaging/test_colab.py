"""flownb installs beside the versions that Colab pins, and its main job runs in their kernel."""

import os
import sys

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbformat.v4 import new_code_cell, new_notebook

from tests.notebook.conftest import Kernel
from tests.packaging.installing import README_CELLS

pytestmark = pytest.mark.timeout(600)

PINNED = {
    "ipython": "7.34.0",
    "ipywidgets": "7.7.1",
    "ipykernel": "6.17.1",
    "jupyter-client": "7.4.9",
    "traitlets": "5.7.1",
}
if sys.version_info < (3, 13):  # later ones have no wheels of these
    PINNED |= {"pandas": "2.2.2", "numpy": "2.0.2"}
# The lock's versions of these two do not go with the pins.
UNLOCKED = {*PINNED, "widgetsnbextension", "nbclient"}
WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture(scope="module")
def user(new_environment, wheel):
    user = new_environment()
    locked = user.constraints.read_text().splitlines()
    constraints = user.folder / "constraints.txt"
    constraints.write_text("\n".join(x for x in locked if x.partition("==")[0] not in UNLOCKED))
    user.constraints = constraints
    user.install(*map("==".join, PINNED.items()), "openai", "vega_datasets")
    user.install(wheel)  # with nothing to hold the pins, as in a notebook
    return user


@pytest.fixture(scope="module")
def kernel(user):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWNB_HOME", str(user.folder / "flownb"))
        patch.setenv("IPYTHONDIR", str(user.folder / "ipython"))
        patch.setenv("JUPYTER_PATH", str(user.folder / "share/jupyter"))
        user.run("python", "-m", "ipykernel", "install", "--name=pinned", "--prefix", user.folder)
        options = {"cwd": str(user.folder), "env": dict(os.environ)}
        manager, client = start_new_kernel(kernel_name="pinned", **options)
    kernel = Kernel(manager, client)
    try:
        loaded = kernel.run("%load_ext flownb")
        assert loaded.status == "ok", loaded.error
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_installing_replaces_none_of_them(kernel):
    kernel.run("from importlib.metadata import version")
    assert kernel.value(f"{{name: version(name) for name in {list(PINNED)}}}") == PINNED


def test_the_readmes_example_runs(kernel):
    ran = [kernel.run(code, f"cell-{number}") for number, code in enumerate(README_CELLS)]
    assert [(each.status, each.error) for each in ran] == [("ok", "")] * 3
    canvas, still, tables = (output["data"] for output in ran[1].of("display_data"))
    assert canvas[WIDGET]["model_id"] in {opened["comm_id"] for opened in ran[1].of("comm_open")}
    assert "image/png" in still
    assert "JSONDecodeError" in tables["text/html"]
    assert kernel.value("int((cars['maker'] == 'Chevrolet').sum())") == 48


def test_a_failure_is_shown_and_inspected_and_the_run_resumed(kernel):
    kernel.run("def invert(number):\n    return 1 / number")
    failed = kernel.run("%%flow job\neach([2, 0]):\n    invert with retry=0\ncollect", "job")
    assert "return 1 / number" in failed.error
    assert "invert failed at index 1" in failed.error

    kernel.run("view = get_ipython().magics_manager.registry['FlowMagics'].workspace.views[-1]")
    kernel.run("from flownb.canvas.targets import Target")
    for page in ("items", "failures", "add", "send", "edit"):
        panel = kernel.run(f"view.canvas.select(Target('step', 'invert'), {page!r})")
        assert (panel.status, panel.error, panel.printed) == ("ok", "", "")
    fields = [opened["data"]["state"] for opened in panel.of("comm_open")]
    [retry] = [field for field in fields if field.get("description") == "retry"]
    assert (retry["value"], bool(retry["description_tooltip"])) == ("0", True)
    traceback = 'File "cell.py", line 2'
    assert kernel.value(f"view.with_cells_named({traceback!r})") == traceback

    kernel.run("def invert(number):\n    return None")
    assert kernel.run("%flow resume job").status == "ok"
    assert kernel.value("job.last.value") == [0.5, None]


def test_an_interrupt_stops_a_run(kernel):
    request = kernel.start("%%flow job\nmap(lambda _: print('begun', flush=True))\ndelay(600)")
    kernel.wait_for_text(r"begun\\n")
    kernel.manager.interrupt_kernel()
    assert "KeyboardInterrupt" in kernel.finish(request).error
    assert kernel.value("job.last.status") == "cancelled"


def test_the_command_runs_a_notebook(user):
    cells = [new_code_cell("rows = 1", metadata={"tags": ["parameters"]})]
    cells += [new_code_cell("%%flow job\neach([rows]):\n    hex")]
    nbformat.write(new_notebook(cells=cells), user.folder / "job.ipynb")
    assert '"0xff"' in user.run("flownb", "run", "job.ipynb", "--set", "rows=255")
