"""What any release has cached, each later one finds.

Each folder in caches/ is a FLOWNB_HOME of that format. It is never made again: when this test
fails, undo the change, or raise the format and go on reading the old one.
"""

import shutil
import sys
from pathlib import Path

import pytest

from flownb.stores.results import CACHE

CODE = """
import dataclasses, datetime, flownb, numpy, pydantic

PROMPT, WEIGHTS = "Say", numpy.arange(2000)

class Reply(pydantic.BaseModel):
    text: str = pydantic.Field(description="what was said")

@dataclasses.dataclass
class Settings:
    tone: str = "warm"

def ask(row, settings):
    return Reply(text=f"{PROMPT} {paid(row['id'])} {settings.tone} {WEIGHTS[1]}")

def parts(row):
    row["seen"] = True
    yield paid(row["id"])
    yield row["day"]

rows = [{"id": 1, "day": datetime.date(2024, 2, 29), "tags": {"a", "b"}}, {"id": 2, "day": None}]
"""
TEXT = """
each(rows):
    fork:
        .by_code:
            ask(Settings()) with cache=True
        .by_version:
            parts with cache="v1"
collect
"""


def sample_flow(cells):
    cells(CODE)
    flow = cells.flow(TEXT, "sample")
    flow.folder = Path("/a/project")
    return flow


@pytest.mark.parametrize("stored_format", range(1, CACHE.format + 1))
def test_a_stored_cache_answers(cells, tmp_path, stored_format):
    sample = Path(__file__).with_name("caches") / str(stored_format)
    shutil.copytree(sample, tmp_path / "flownb-home", copy_function=shutil.copyfile)
    run = sample_flow(cells).run()
    # Code is known by its bytecode, and the sample is of Python 3.11.
    assert run.reused == {"parts": 2} | ({"ask": 2} if sys.version_info < (3, 12) else {})
    assert list(map(str, run.value)) == [
        *("text='Say 1 warm 1'", "1", "2024-02-29", "text='Say 2 warm 1'", "2", "None")
    ]
