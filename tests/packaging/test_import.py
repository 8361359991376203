import sys

from tests.packaging.installing import run

HEAVY = {"pandas", "numpy", "IPython", "ipywidgets", "ipycanvas", "ipyevents", "ipykernel", "httpx"}
OPTIONAL = {"pyarrow", "nats", "grpc", "distributed", "opentelemetry"}


def loaded_by(code):
    modules = run(sys.executable, "-c", f"import sys; {code}; print(*sys.modules)").split()
    return {*modules, *(name.partition(".")[0] for name in modules)}


def test_importing_loads_no_tables_notebook_or_widget_code():
    unwanted = HEAVY | OPTIONAL | {"flownb.tables", "flownb.notebook", "flownb.canvas"}
    loaded = loaded_by("from flownb import *")
    assert "flownb.flow" in loaded
    assert loaded & unwanted == set()


def test_importing_flow_loads_no_library_that_only_some_flows_need():
    libraries = {
        "pydantic",
        "pydantic_core",
        "msgspec",
        "tqdm",
        "cloudpickle",
        "asyncio",
        "sqlite3",
    }
    ours = {"flownb.files.writing", "flownb.files.reading.csv_table", "flownb.steps.loops"}
    assert loaded_by("from flownb import Flow") & (libraries | ours) == set()


def test_the_command_runs_a_small_flow_with_none_of_the_heavy_libraries(tmp_path):
    script, listing = tmp_path / "job.py", tmp_path / "modules.txt"
    script.write_text(
        "import atexit, flownb, pathlib, sys\n"
        f"listing = pathlib.Path({str(listing)!r})\n"
        "atexit.register(lambda: listing.write_text(' '.join(sys.modules)))\n"
        "job = flownb.Flow.parse('each([-1]):\\n    abs')"
    )
    run(sys.executable, "-m", "flownb", "run", str(script))
    unwanted = HEAVY | OPTIONAL | {"asyncio", "sqlite3", "flownb.canvas", "flownb.durable"}
    loaded = set(listing.read_text().split())
    assert "flownb.steps.loops" in loaded
    assert loaded & unwanted == set()


def test_pandas_loads_only_when_a_table_is_asked_for():
    job = r"import flownb; run = flownb.Flow.parse('each([-1]):\n    abs\ncollect').run()"
    assert loaded_by(job) & (HEAVY | OPTIONAL) == set()
    assert loaded_by(f"{job}; run.done") >= {"pandas"}
