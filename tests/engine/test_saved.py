"""A long list is saved in other ways than a short one, and must be undone and compared alike."""

import copy
import types

import pytest

from flownb.engine import Saved
from tests.acceptance.support import Spy, parse, run


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)

    def __repr__(self):
        return repr(vars(self))


SIZES = pytest.mark.parametrize("size", [3, 200])
SHAPES = {
    "flat": lambda n: {"id": n, "a": 1, "b": 2},
    "nested": lambda n: {"id": n, "inner": {"a": 1, "b": 2}, "tags": [1] * (n % 3 + 1)},
    "ragged": lambda n: {"id": n, "a": 1, "b": 2, **({"tags": [[n]]} if n % 2 else {})},
    "in lists": lambda n: [n, {"a": 1, "b": 2}],
    "an object's fields": lambda n: vars(types.SimpleNamespace(tags=[n], b=2, a=1)),
    "a flat object": lambda n: Plain(id=n, a=1, b=2),
    "an object": lambda n: Plain(id=n, a=1, b=2, tags=[n]),
    "a namespace": lambda n: types.SimpleNamespace(id=n, a=1, b=2),
}
EDITS = {
    "a value": lambda fields: fields.update(a=5),
    "a new key": lambda fields: fields.update(c=[]),
    "a key removed": lambda fields: fields.pop("a"),
    "a key renamed": lambda fields: fields.update(c=fields.pop("b")),
}


def fields_of(row):
    if hasattr(row, "__dict__"):
        return vars(row)
    return row[1] if isinstance(row, list) else row.get("inner", row)


@SIZES
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_failed_item_is_undone_and_the_others_keep_their_edits(shape, edit, size):
    rows = list(map(SHAPES[shape], range(size)))
    expected, inner = copy.deepcopy(rows), fields_of(rows[-2])
    EDITS[edit](fields_of(expected[0]))

    def step(row):
        if row is rows[0] or row is rows[-2]:
            EDITS[edit](fields_of(row))
        if row is rows[-2]:
            raise ValueError("no")

    run('each(rows, on_error="continue"):\n    step', rows=rows, step=step)
    assert repr(rows) == repr(expected)
    assert fields_of(rows[-2]) is inner


@SIZES
@pytest.mark.parametrize("edit", [*EDITS.values(), lambda fields: fields.update(a=1.0)])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_resume_runs_only_the_row_that_the_user_has_edited(shape, edit, size):
    rows, spy = list(map(SHAPES[shape], range(size))), Spy(repr)
    flow = parse("each(rows):\n    spy\ncollect", rows=rows, spy=spy)
    flow.run()
    spy.mend()
    edit(fields_of(rows[-2]))
    assert flow.resume().value == list(map(repr, rows))
    assert spy.calls == [rows[-2]]


@SIZES
@pytest.mark.parametrize("edit", [{"a": 1.0}, {"a": True}, "reorder"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_steps_edit_to_an_equal_value_is_no_change_to_a_resume(shape, edit, size):
    def step(row):
        fields = fields_of(row)
        fields.update({"a": fields.pop("a"), "b": fields.pop("b")} if edit == "reorder" else edit)

    rows, spy = list(map(SHAPES[shape], range(size))), Spy(step)
    flow = parse("each(rows):\n    spy", rows=rows, spy=spy)
    flow.run()
    spy.mend()
    assert (flow.resume().status, spy.calls) == ("ok", [])


def test_an_equal_member_of_another_type_is_a_change_to_a_set():
    saved = Saved([members := {1, "a"}])
    assert saved.is_unchanged()
    members.remove(1)
    members.add(1.0)
    assert not saved.is_unchanged()


def test_a_part_that_has_moved_to_the_next_list_is_a_change():
    rows = [[1, 1] for _ in range(200)]
    saved = Saved(rows)
    rows[6].append(rows[5].pop())
    assert not saved.is_unchanged()


@SIZES
def test_what_rows_share_is_not_undone_however_far_apart_they_are(size):
    shared = {"seen": 0}
    rows = [{"own": {"seen": 0}} for _ in range(size)]
    rows[0]["own"] = rows[-1]["own"] = shared

    def step(row):
        row["own"]["seen"] += 1
        raise ValueError("no")

    run('each(rows, on_error="continue"):\n    step', rows=rows, step=step)
    assert [row["own"]["seen"] for row in rows] == [2, *[0] * (size - 2), 2]


def test_rows_that_hold_each_other_are_saved():
    rows = [{"n": n} for n in range(200)]
    for n, row in enumerate(rows):
        row["near"] = [rows[n - 1], row, rows[(n + 1) % len(rows)]]
    saved = Saved(rows)
    assert saved.is_unchanged()
    rows[7]["near"].pop()
    assert not saved.is_unchanged()


class Shared(Plain):
    def __deepcopy__(self, memo):
        return self


@pytest.mark.parametrize(
    ("item", "edits"), [(Plain(n=0), 1), (Plain(n=0, tags=[]), 1), (Shared(n=0), 2)]
)
def test_each_branch_has_its_own_copy_of_an_object_unless_its_class_says_otherwise(item, edits):
    def edit(own):
        own.n += 1
        return type(own), own.n

    text = "each(items):\n    fork:\n        .a:\n            edit\n        .b:\n            edit"
    [merged] = run(f"{text}\n    merge\ncollect", items=[item], edit=edit).value
    assert merged["b"] == (type(item), edits)
