"""The base install: it needs no extra, and says how to get one that is missing."""

import re
import shlex
import socket
import subprocess

import pytest

pytestmark = pytest.mark.timeout(600)

OF_EXTRAS = {"pyarrow", "nats-py", "grpcio", "protobuf", "distributed", "opentelemetry-api"}
JOB = """
import flownb

@flownb.step
def double(number):
    return 2 * number

job = flownb.Flow.parse({text!r}, globals(), name="job")
"""
TO_PARQUET = 'each([1]):\n    write("out.parquet")'
ON_A_MODULE = 'double with module="maths"'


@pytest.fixture(scope="module")
def user(new_environment, wheel):
    user = new_environment()
    user.install(wheel)
    return user


@pytest.fixture
def address():
    """A port of our own, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*held.getsockname())


def attempt(user, text, *arguments):
    (user.folder / "job.py").write_text(JOB.format(text=text))
    command = [user.program("flownb"), *arguments, "job.py"]
    return subprocess.run(command, cwd=user.folder, text=True, capture_output=True, timeout=100)


def advice_in(failed):
    assert failed.returncode != 0
    found = re.search(r'pip install "[^"]+"', failed.stderr)
    assert found, failed.stderr
    return found[0]


def test_it_installs_no_extra(user):
    listing = "from importlib.metadata import *; print(*(each.name for each in distributions()))"
    installed = set(user.run("python", "-c", listing).split())
    assert "pandas" in installed
    assert installed & (OF_EXTRAS | {"jupyterlab", "mpmath"}) == set()


def test_the_command_runs_a_flow(user):
    done = attempt(user, "each([1, 2], parallel=2):\n    double\ncollect", "run")
    assert (done.returncode, done.stdout.split()) == (0, ["2", "4"]), done.stderr


@pytest.mark.parametrize("text", [TO_PARQUET, 'each(read("in.parquet")):\n    double'])
def test_parquet_names_its_extra(user, text):
    (user.folder / "in.parquet").write_bytes(b"PAR1")
    assert advice_in(attempt(user, text, "run")) == 'pip install "flownb[parquet]"'


@pytest.mark.parametrize("command", [["run"], ["worker", "maths"]], ids=["caller", "worker"])
@pytest.mark.parametrize(
    ("extra", "variable", "prefix"),
    [("grpc", "FLOWNB_MODULES", "maths="), ("nats", "TINY_NATS_URL", "nats://")],
)
def test_modules_name_their_extra(user, monkeypatch, address, command, extra, variable, prefix):
    monkeypatch.delenv("TINY_NATS_URL", raising=False)
    monkeypatch.setenv(variable, prefix + address)
    assert advice_in(attempt(user, ON_A_MODULE, *command)) == f'pip install "flownb[{extra}]"'


@pytest.mark.parametrize(
    ("module", "extra"),
    [("dask.distributed", "dask"), ("distributed", "dask"), ("opentelemetry.sdk", "otel")],
)
def test_an_extra_that_the_users_code_imports_is_named(user, module, extra):
    (user.folder / "uses.py").write_text(f"import {module}")
    in_a_cell = (
        "from IPython import InteractiveShell; shell = InteractiveShell.instance();"
        f"shell.run_cell('%load_ext flownb'); shell.run_cell('import {module}').raise_error()"
    )
    for program, *words in [("flownb", "run", "uses.py"), ("python", "-c", in_a_cell)]:
        command = [user.program(program), *words]
        failed = subprocess.run(command, cwd=user.folder, text=True, capture_output=True)
        assert advice_in(failed) == f'pip install "flownb[{extra}]"'


@pytest.mark.parametrize(
    "text", ['each([1]):\n    write("out.xlsx")', 'each(read("in.xlsx")):\n    double']
)
def test_workbooks_name_their_extra(user, text):
    (user.folder / "in.xlsx").write_bytes(b"PK")
    assert advice_in(attempt(user, text, "run")) == 'pip install "flownb[excel]"'


def test_the_command_that_it_gives_installs_the_extra(new_environment, wheel):
    user = new_environment()
    user.install(wheel, "pip")
    user.run(*shlex.split(advice_in(attempt(user, TO_PARQUET, "run"))))
    assert attempt(user, TO_PARQUET, "run").returncode == 0
    assert (user.folder / "out.parquet").read_bytes().startswith(b"PAR1")


def test_each_extra_installs_what_it_is_for(new_environment, wheel):
    user = new_environment()
    user.install(f"{wheel}[dask,grpc,nats,otel,parquet]")
    modules = "distributed, grpc_health, grpc_reflection, nats, opentelemetry.sdk, pyarrow"
    assert user.run("python", "-c", f"import {modules}; print('all')") == "all\n"
