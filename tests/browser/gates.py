"""A step whose pace a test sets."""

from pathlib import Path

# Each item waits for its file, so a test decides how far a run gets.
GATED = """%load_ext flownb
import pathlib, tempfile, time
gates = pathlib.Path(tempfile.mkdtemp())
calls, broken = [], {1}

def check(n):
    while not (gates / str(n)).exists():
        time.sleep(0.01)
    calls.append(n)
    if n in broken:
        raise ValueError(f"<script>no {n}</script>")
    return n * 10

numbers = [0, 1, 2, 3, 4]"""


def gates_of(notebook):
    folder = Path(notebook.evaluate("str(gates)"))
    return lambda *numbers: [(folder / str(n)).touch() for n in numbers]
