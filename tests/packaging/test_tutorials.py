"""What is saved in the tutorials. ``pytest --nbval`` runs them."""

import json
import re

import nbformat
import pytest

from tests.packaging.installing import CHECKOUT

TUTORIALS = sorted((CHECKOUT / "notebooks").glob("*.ipynb"))
OF_ONE_MACHINE = re.compile(
    r"jupyter\.widget|/(home|Users|root|tmp|var)/|site-packages|127\.0\.0\.1:\d|\b[0-9a-f]{16,}"
)
EXPECTED_NOTICE = re.compile(r"4 kept from before look_up changed|100%\|.*\]")


@pytest.fixture(params=TUTORIALS, ids=lambda path: path.stem)
def path(request):
    return request.param


def cells_of(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


def test_it_was_saved_after_one_run_from_the_top_with_its_pictures(path):
    cells = cells_of(path, "code")
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    flows = [cell for cell in cells if cell.source.startswith("%%flow")]
    assert flows
    for cell in flows:
        assert any("image/png" in output.get("data", {}) for output in cell.outputs)


def test_it_holds_no_warning_and_nothing_of_the_machine_it_ran_on(path):
    outputs = [output for cell in cells_of(path, "code") for output in cell.outputs]
    said = {output.text for output in outputs if output.get("name") == "stderr"}
    assert [text for text in said if not EXPECTED_NOTICE.fullmatch(text.strip())] == []
    for output in outputs:
        output.get("data", {}).pop("image/png", None)
    assert OF_ONE_MACHINE.search(json.dumps(outputs)) is None
    assert "widgets" not in nbformat.read(path, as_version=4).metadata


def test_its_links_lead_somewhere(path):
    text = "\n".join(cell.source for cell in cells_of(path, "markdown"))
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert links
    assert [link for link in links if not (path.parent / link).exists()] == []
