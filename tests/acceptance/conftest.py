import threading

import pytest


@pytest.fixture
def release():
    """An event for steps to block on. It is set when the test ends."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture(params=[1, 4], ids=["in_order", "parallel"])
def workers(request):
    return request.param


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    return folder
