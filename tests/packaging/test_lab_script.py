import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.lab import PATIENCE_SECONDS, Notebook, chromium

OFFLINE = ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
JUPYTER_FOLDERS = [
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
    "IPYTHONDIR",
]


@pytest.mark.timeout(600)
def test_with_only_python_it_opens_the_first_tutorial(clone, bare_path, tmp_path, monkeypatch):
    for name in ("uv", "python3"):
        (bare_path / name).unlink(missing_ok=True)
    (bare_path / "python3").symlink_to(Path(sys.executable).resolve())
    assert not shutil.which("uv")
    for name in JUPYTER_FOLDERS:
        monkeypatch.setenv(name, str(tmp_path / name))

    command = [
        clone / "scripts/lab",
        "--no-browser",
        "--port=0",
        "--expose-app-in-browser",
        *OFFLINE,
    ]
    with subprocess.Popen(command, cwd=tmp_path, text=True, stderr=subprocess.PIPE) as server:
        try:
            url = address_printed_by(server)
            with chromium() as browser:
                page = browser.new_page(viewport={"width": 1280, "height": 3200})
                page.set_default_timeout(PATIENCE_SECONDS * 1000)
                page.goto(url)
                notebook = Notebook(page, clone / "notebooks/01-label-a-dataframe.ipynb")
                notebook.wait_until_idle()
                expect(page.locator(".jp-RenderedImage img").first).to_be_visible()
                notebook.command("notebook:run-all-cells")
                expect(page.locator(".flow-live canvas").first).to_be_attached()
                assert notebook.evaluate("[labelled.last.status, int(same.sum())]") == ["ok", 406]
        finally:
            server.terminate()
            server.communicate()
    assert (clone / ".tools/bin/uv").is_file()


def address_printed_by(server):
    printed = ""
    for line in server.stderr:
        if found := re.search(r"http://127\.0\.0\.1:[1-9]\S+", line):
            return found[0]
        printed += line
    pytest.fail(printed)
