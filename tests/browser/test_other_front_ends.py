"""The main paths in Notebook 7, and in Firefox."""

import pytest

from tests.browser import paths
from tests.browser.lab import chromium, firefox

pytestmark = pytest.mark.timeout(400)


@pytest.mark.parametrize(("start", "app"), [(chromium, "notebooks"), (firefox, "lab")])
def test_the_main_paths(lab, tmp_path, start, app):
    with start() as browser, lab.notebook(browser, *paths.CELLS, app=app) as notebook:
        paths.look_inside_a_run_and_reload(notebook, tmp_path)
        paths.edit_a_copy_and_run_what_was_typed(notebook)
