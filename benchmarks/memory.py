"""The peak memory of a process that runs one flow, at one size and at ten times that size."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.records import large, save_csv, save_json, small

RECORD = {"date": "2001/01/01 00:47", "distance": 1750, "origin": "DTW", "destination": "LAS"}
PROGRAM = """\
import flownb, resource, sys
flownb.Flow.parse(sys.argv[1], {"size": int(sys.argv[2])}).run()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""
STREAMED = 'each(read("in.{suffix}")):\n    where("{test}")\n    write("out.{suffix}")'
COLLECTED = "each(range(size)):\n    abs\n    float\ncollect"


def peak(text, folder, size=0):
    command = [sys.executable, "-c", PROGRAM, text, str(size)]
    return float(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


def flights(random, index):
    return {**RECORD, "delay": random.randrange(90)}


def write(path, make, megabytes):
    """A megabyte of drawn records, over and over."""
    if path.suffix == ".csv":
        save_csv(path, make, 10**6)
        head, _, block = path.read_bytes().partition(b"\n")
        head, between, tail = head + b"\n", b"", b""
    else:
        save_json(path, make, 10**6, "spaced")
        block, head, between, tail = path.read_bytes(), b"", b"", b""
        if path.suffix == ".json":
            block, head, between, tail = block[1:-1], b"[", b",", b"]"
    with path.open("wb") as file:
        file.write(head + block)
        file.writelines([between + block] * (megabytes * 10**6 // len(block) - 1))
        file.write(tail)


def main():
    print("| read, filter, write | 100 MB | 1 GB | difference |\n" + "|---" * 4 + "|")
    for make, suffix, test in (
        (flights, "json", "$.delay > 15"),
        (large, "jsonl", "$.id > 15"),
        (small, "csv", "$.amount > 4000"),
    ):
        flow, peaks = STREAMED.format(suffix=suffix, test="{{" + test + "}}"), []
        with tempfile.TemporaryDirectory() as folder:
            for megabytes in (100, 1000):
                write(Path(folder, f"in.{suffix}"), make, megabytes)
                peaks.append(peak(flow, folder))
        cells = " | ".join(f"{each:.1f} MiB" for each in (*peaks, peaks[1] - peaks[0]))
        print(f"| {make.__name__}, .{suffix} | {cells} |", flush=True)
    print("\n| work | peak memory |\n|---|---|")
    for size in (10**6, 10**7):
        print(f"| collect {size:,} floats | {peak(COLLECTED, None, size):.0f} MiB |")
