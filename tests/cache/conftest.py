import pytest

from tests.cache.support import Cells


@pytest.fixture
def cells(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Cells(monkeypatch, capsys)
