"""Every Python example in the manual runs, and every link between its pages leads somewhere."""

import dataclasses
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import flownb
from flownb import Flow, FlowError
from flownb.expressions.functions import CONSTANTS, FUNCTIONS
from flownb.files.reading.options import Options

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs" / "reference"
FENCE = re.compile(r"^( *)(`{3,})(\w*)[^\n]*\n(.*?)^\1\2$", re.DOTALL | re.MULTILINE)

SHELL = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell

examples = json.load(sys.stdin)
shell = InteractiveShell.instance(colors="nocolor")
for place, code in [("loading", "%load_ext flownb"), *examples]:
    if not shell.run_cell(code, store_history=True).success:
        sys.exit(f"{place} failed:\\n{code}")
"""


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    text = page.read_text(encoding="utf-8")
    return [
        (
            f"{page.name}, line {text.count(chr(10), 0, fence.start()) + 1},",
            re.sub(f"(?m)^{fence[1]}", "", fence[4]),
        )
        for fence in FENCE.finditer(text)
        if fence[3] == "python"
    ]


def run_examples(page, folder):
    (work := folder / "work").mkdir()
    return subprocess.run(
        [sys.executable, "-c", SHELL],
        input=json.dumps(examples(page)),
        cwd=work,
        env={**os.environ, "IPYTHONDIR": str(folder / "ipython"), "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=100,
    )


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ +(.*)$", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for written, source in re.findall(r'\]\(([^)\s]+)|(?:src|href)="([^"]+)"', text):
        link = urlsplit(written or source)
        if link.scheme:
            continue
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists() or (
            link.fragment and target.suffix == ".md" and link.fragment not in anchors(target)
        ):
            broken.append(written or source)
    return broken


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name_of)
def test_examples_run(page, tmp_path):
    ended = run_examples(page, tmp_path)
    if ended.returncode:
        pytest.fail(f"{ended.stdout[-4000:]}\n{ended.stderr[-3000:]}", pytrace=False)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_the_reference_pages_are_up_to_date():
    for page, text in runpy.run_path(str(ROOT / "scripts/make_reference.py"))["pages"]().items():
        assert page.read_text(encoding="utf-8") == text, "run scripts/make-reference"


def test_the_index_leads_to_every_page():
    index = ROOT / "docs" / "README.md"
    linked = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", prose(index))}
    assert set(PAGES) - linked == {ROOT / "README.md", index}


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("expressions.md", [*FUNCTIONS, *CONSTANTS]),
        ("files.md", [field.name for field in dataclasses.fields(Options)]),
    ],
    ids=["expressions", "read"],
)
def test_the_reference_names_all_that_the_code_has(page, names):
    code = " ".join(re.findall(r"`([^`\n]+)`", prose(REFERENCE / page)))
    assert set(names) <= set(re.findall(r"\w+", code.lower()))


def test_the_reference_has_every_public_name():
    code = " ".join(re.findall(r"`([^`\n]+)`", " ".join(map(prose, REFERENCE.glob("*.md")))))
    assert set(flownb.__all__) <= set(re.findall(r"\w+", code))


# The table of what is kept: each column's option, whether it is durable, and whether it resumes.
WAYS = {
    "rerun": ("", False, False),
    "resume": ("", False, True),
    "rerun with `cache=True`": (" with cache=True", False, False),
    'rerun with `once="id"`': (' with once="id"', False, False),
    "resume with `--durable`": ("", True, True),
    'rerun with `once="id"` and `--durable`': (' with once="id"', True, False),
}
JOB = """
PROMPT, style, calls = "Happy?", {"tone": "dry"}, []
rows = [{"id": n, "text": f"text {n}"} for n in (1, 2, 3)]

def ask(row, style):
    calls.append(row["id"])
    if row["id"] == 1 and os.path.exists("ask is down"):
        raise ConnectionError
    return PROMPT + row["text"] + style["tone"]

def save(answer):
    if "text 1" in answer and os.path.exists("save is down"):
        raise ConnectionError
    return answer
"""
# Each row's step that is down in the first run, and the code that is run before the second.
CHANGES = {
    "nothing has changed": ("", ""),
    "rows were sorted, added or removed": ("", "rows[:] = [{'id': 4, 'text': ''}, *rows[1::-1]]"),
    "the row's text was edited": ("", "rows[0]['text'] = 'other'"),
    "the function was edited": ("", "def ask(row, style): calls.append(row['id']); return ''"),
    "a global that it reads, such as a prompt, has changed": ("", "PROMPT = 'Angry?'"),
    "data among the step's arguments has changed": ("", "style['tone'] = 'warm'"),
    "a step was added after it": ("", "flow.add_step('str', after='save')"),
    "the step after it failed": ("save", ""),
    "the call itself failed": ("ask", ""),
    "the kernel was restarted": ("", "exec(JOB); flow = Flow.parse(text, globals(), 'job')"),
}


def cells_of_what_is_kept():
    lines = re.findall(r"(?m)^\| (.*) \|$", prose(ROOT / "docs" / "what-is-kept.md"))
    (_, *ways), *rows = (line.split(" | ") for line in lines)
    return [(change, *cell) for change, *cells in rows for cell in zip(ways, cells, strict=True)]


@pytest.mark.filterwarnings("ignore::flownb.OnceWarning")
@pytest.mark.parametrize(("change", "way", "said"), cells_of_what_is_kept())
def test_what_is_kept(change, way, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLOWNB_HOME", str(tmp_path / "home"))
    (option, durable, resumes), (down, code) = WAYS[way], CHANGES[change]
    text = f'each(rows, on_error="continue"):\n    ask(style){option}\n    save\ncollect'
    names = {"__name__": "__main__", "os": os, "Flow": Flow, "JOB": JOB, "text": text}
    exec(JOB, names)
    names["flow"] = Flow.parse(text, names, "job")
    (outage := Path(f"{down} is down")).touch()
    assert names["flow"].run(durable=durable).status == ("partial" if down else "ok")
    outage.unlink()

    names["calls"].clear()
    exec(code, names)
    try:
        run = names["flow"].resume() if resumes else names["flow"].run(durable=durable)
    except FlowError:
        assert (said, names["calls"]) == ("refused", [])
    else:
        assert (run.status, said) == ("ok", "called" if 1 in names["calls"] else "kept")
        assert (4 in names["calls"]) == any(row["id"] == 4 for row in names["rows"])


@pytest.mark.parametrize(
    "code",
    [
        "%%flow bad\neach([0]):\n    map(lambda n: 1 / n)",
        "%%flow bad\nnowhere",
        "%flow run nothing",
    ],
)
def test_a_failing_example_is_noticed(code, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"# Page\n\n```python\n{code}\n```\n")
    assert "page.md, line 3, failed" in run_examples(page, tmp_path).stderr


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `good` one\n[a](#a-good-one) [b](#bad) [c](gone.md) `[d](code)`\n")
    assert broken_links(page) == ["#bad", "gone.md"]
