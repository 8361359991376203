from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.browser.lab", "tests.browser.paths")

from tests.browser.lab import chromium, jupyterlab  # noqa: E402


# Playwright runs an event loop on this thread, so it must not outlast these tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def open_notebook(browser, lab):
    with ExitStack() as opened:
        yield lambda *cells, **how: opened.enter_context(lab.notebook(browser, *cells, **how))
