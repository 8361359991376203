import tarfile
import zipfile
from pathlib import PurePosixPath

from tests.packaging.installing import run


def test_the_wheel_holds_the_package_and_the_extension_and_nothing_else(wheel, clone):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    stem = "-".join(wheel.name.split("-")[:2])
    extension = f"{stem}.data/data/share/jupyter/labextensions/flownb/"
    sources = run("git", "ls-files", "flownb", cwd=clone).splitlines()

    assert wheel.name.endswith("-py3-none-any.whl")
    assert {"flownb/py.typed", f"{stem}.dist-info/licenses/LICENSE"} <= names
    assert any(name.startswith(f"{extension}static/remoteEntry.") for name in names)
    assert {name for name in names if ".dist-info/" not in name} == {
        name.replace("flownb/labextension/", extension) for name in sources
    }


def test_the_sdist_holds_the_sources_and_no_tools(dist):
    [sdist] = dist.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        paths = [PurePosixPath(name).parts[1:] for name in archive.getnames()]

    assert {"/".join(parts) for parts in paths} >= {
        "LICENSE",
        "README.md",
        "pyproject.toml",
        "flownb/py.typed",
        "flownb/labextension/package.json",
        "labextension/src/index.ts",
        "notebooks/01-label-a-dataframe.ipynb",
    }
    unwanted = {"node_modules", ".tools", ".venv", "__pycache__"}
    assert [parts for parts in paths if unwanted & set(parts)] == []
