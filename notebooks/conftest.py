"""For nbval: each tutorial starts with an empty cache, and leaves the user's own alone."""

import os
from tempfile import TemporaryDirectory

import pytest

_HOME = pytest.StashKey[TemporaryDirectory]()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """nbval's cells take no fixtures."""
    notebook = item.parent
    if _HOME not in notebook.stash:
        notebook.stash[_HOME] = home = TemporaryDirectory(ignore_cleanup_errors=True)
        item.config.add_cleanup(home.cleanup)
        os.environ["FLOWNB_HOME"] = home.name
