import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browser.lab import chromium, jupyterlab
from tests.packaging.installing import README_CELLS

pytestmark = pytest.mark.timeout(600)

ENDLESS = """%%flow endless
delay(600)"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readmes_example_runs_in_jupyterlab(source, new_environment, clone, wheel, tmp_path):
    assert not shutil.which("node")
    user = new_environment()
    package = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    user.install("jupyterlab", "openai", "vega_datasets", package)
    listed = re.sub(r"\x1b\[\d+m", "", user.run("jupyter-labextension", "list"))
    assert re.search(r"flownb v\S+ enabled +OK", listed), listed

    with (
        chromium() as browser,
        jupyterlab(tmp_path, user.program("python")) as lab,
        lab.notebook(browser, *README_CELLS, ENDLESS) as notebook,
    ):
        notebook.run(0, 1)
        assert notebook.evaluate("__import__('flownb').__file__").startswith(str(user.folder))
        expect(notebook.cell(1).locator(".flow-live canvas")).to_be_visible()
        expect(notebook.cell(1)).to_contain_text("JSONDecodeError")
        notebook.run(2)
        assert notebook.evaluate("[run.status, int(run.usage.calls['classify'])]") == ["ok", 0]
        assert notebook.evaluate("int((cars['maker'] == 'Chevrolet').sum())") == 48

        # Only the extension can stop a busy kernel.
        notebook.start(3)
        notebook.cell(3).locator("button.flow-stop").click()
        expect(notebook.cell(3)).to_contain_text("KeyboardInterrupt")
