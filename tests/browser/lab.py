"""A real JupyterLab on loopback, and a notebook in it as Chromium shows it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_SECONDS = 45
expect.set_options(timeout=PATIENCE_SECONDS * 1000)

NO_NEWS = {"fetchNews": "false", "checkForUpdates": False}


def _program(package, *other_names):
    """Without it the test is skipped, or fails if CI is set."""
    path = next(filter(None, map(shutil.which, [package, *other_names])), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"no {package} on PATH: install the package of that name")
    return path


@contextmanager
def firefox():
    """The system's own, over WebDriver BiDi."""
    path = _program("firefox-esr", "firefox")
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        yield browser
        browser.close()


@contextmanager
def chromium():
    path = _program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@contextmanager
def jupyterlab(folder, python=sys.executable):
    """JupyterLab, its extensions and its kernel, all from the environment of *python*."""
    root, private = folder / "notebooks", folder / "jupyter"
    root.mkdir()
    settings = private / "settings" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps(NO_NEWS))
    token = secrets.token_hex()
    environment = {
        **os.environ,
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(private / "config"),
        "JUPYTER_DATA_DIR": str(private / "data"),
        "JUPYTER_RUNTIME_DIR": str(private / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(private / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(private / "workspaces"),
        "IPYTHONDIR": str(private / "ipython"),
        "FLOWNB_HOME": str(private / "flownb"),
    }
    options = [
        *("--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1", "--port=0"),
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    log = folder / "jupyterlab.log"
    with log.open("w") as output:
        command = [python, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=root, env=environment, stdout=output, stderr=output)
    try:

        def address():
            assert server.poll() is None, log.read_text()
            texts = [file.read_text() for file in private.glob("runtime/jpserver-*.json")]
            return texts and texts[0].endswith("}") and json.loads(texts[0])["url"]

        yield Lab(eventually(address), token, root, log)
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


def eventually(look):
    """The first true value of ``look()``, for what sends no event to wait on."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (seen := look()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return seen


@dataclass
class Lab:
    url: str
    token: str
    root: Path
    log: Path

    @contextmanager
    def page(self, browser, path="", extension=True, app="lab"):
        context = browser.new_context(viewport={"width": 1280, "height": 1400})
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        page = context.new_page()
        if not extension:
            page.route("**/extensions/flownb/**", lambda route: route.abort())
        try:
            lab = f"lab/workspaces/{secrets.token_hex(4)}{path and '/tree'}"
            page.goto(f"{self.url}{lab if app == 'lab' else app}{path}?token={self.token}")
            page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
            yield page
            page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        finally:
            context.close()

    @contextmanager
    def notebook(self, browser, *cells, **how):
        """A new notebook of these code cells, open, with its kernel idle."""
        path = self.root / f"{secrets.token_hex(4)}.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        document = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(cell) for cell in cells],
            metadata={"kernelspec": kernel},
        )
        nbformat.write(document, path)
        with self.page(browser, f"/{path.name}", **how) as page:
            notebook = Notebook(page, path)
            notebook.wait_until_idle()
            yield notebook


class Notebook:
    PANEL = "jupyterapp.shell.currentWidget"

    def __init__(self, page, path):
        self.page = page
        self.path = path

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def command(self, name, **arguments):
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)"
        self.page.evaluate(script, [name, arguments])

    def start(self, index):
        """Run a cell, without waiting for it."""
        self.page.evaluate(
            f"""{self.PANEL}.content.activeCellIndex = {index};
            window.running = jupyterapp.commands.execute('notebook:run-cell'); null"""
        )

    def finish(self):
        self.page.evaluate("window.running.then(() => null)")

    def run(self, *indexes):
        for index in indexes:
            self.start(index)
            self.finish()

    def evaluate(self, expression):
        """The value of a Python expression in the kernel, by way of JSON."""
        reply = self.page.evaluate(
            f"""value => {self.PANEL}.sessionContext.session.kernel.requestExecute(
                {{code: '', silent: true, user_expressions: {{value}}}}
            ).done.then(reply => reply.content.user_expressions.value)""",
            f"__import__('IPython').display.Pretty(__import__('json').dumps({expression}))",
        )
        assert reply["status"] == "ok", reply
        return json.loads(reply["data"]["text/plain"])

    def source(self, index):
        return self.page.evaluate(f"{self._model(index)}?.getSource()")

    def expect_source(self, index, text):
        with suppress(AssertionError):
            eventually(lambda: self.source(index) == text)
        assert self.source(index) == text

    def id_of(self, index):
        return self.page.evaluate(f"{self._model(index)}.id")

    def on_cell(self, index, command):
        self.page.evaluate(f"{self.PANEL}.content.activeCellIndex = {index}")
        self.command(f"notebook:{command}")

    def type(self, index, text):
        self.page.evaluate(f"text => {self._model(index)}.setSource(text)", text)

    def _model(self, index):
        return f"{self.PANEL}.content.widgets[{index}]?.model.sharedModel"

    def wait_until_idle(self):
        self.page.wait_for_function(
            f"window.jupyterapp && {self.PANEL}?.sessionContext?.kernelDisplayStatus === 'idle'"
        )

    def save(self):
        """Save, and return what is then in the file."""
        self.page.evaluate(f"{self.PANEL}.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reload(self, is_busy=False):
        self.save()
        url = self.page.url.partition("?")[0]
        if "/lab/" in url:
            url = f"{url.partition('/tree/')[0]}/tree/{self.path.name}"
        self.page.goto(url)
        if not is_busy:
            self.wait_until_idle()

    def restart_kernel(self):
        self.page.evaluate(f"{self.PANEL}.sessionContext.restartKernel()")
        self.wait_until_idle()
