import pandas as pd
import pytest

from flownb import DefinitionError, Flow, FlowError

ROWS = [{"Sex": "MALE", "Body Mass": 3750}]


def error_of(text, **names):
    with pytest.raises((FlowError, DefinitionError)) as caught:
        Flow.parse(text, {"rows": ROWS, **names}).run()
    return str(caught.value)


def test_a_wrong_column_is_given_the_nearest_one():
    assert "'Body Mass'" in error_of("each(rows):\n    f", f=lambda row: row["Body mass"])


def test_a_row_read_as_an_attribute_is_shown_the_brackets():
    assert "['Sex'] for .Sex" in error_of("each(rows):\n    f", f=lambda row: row.Sex)


def test_a_forgotten_collect_is_named():
    text = "each(rows):\n    len\nmean"
    assert "put collect before it" in error_of(text, mean=lambda sizes: sum(sizes) / len(sizes))


@pytest.mark.parametrize("source", ["first", "first.last", "first.last.outputs"])
def test_a_loop_over_another_flow_is_shown_its_outputs(source):
    first = Flow.parse("each([1]):\n    str", {})
    first.run()
    assert "each(first.last.outputs())" in error_of(f"each({source}):\n    str", first=first)


def test_a_pandas_mask_as_a_test_is_named_and_not_printed():
    message = error_of("each(df):\n    where(df.Sex == 'MALE')", df=pd.DataFrame(ROWS))
    assert "not a Series" in message
    assert "dtype" not in message


def test_a_runs_table_asked_of_the_flow_points_to_its_last_run():
    with pytest.raises(AttributeError, match=r"job\.last\.outputs"):
        Flow.parse("str", {}, name="job").outputs()


def test_nothing_is_said_to_be_kept_when_nothing_has_finished():
    assert "is kept" not in error_of("each('text'):\n    str")


def test_a_number_held_as_text_fails_a_test_rather_than_dropping_every_item():
    assert "number(...)" in error_of('each(["20"]):\n    where("{{$ > 15}}")')


def test_a_template_as_the_path_of_write_is_refused():
    assert "no template" in error_of('each(rows):\n    write("out_{{$.Sex}}.json")')


def test_a_space_inside_an_argument_is_a_change_to_the_step():
    text = 'each(["a b", 0], on_error="continue"):\n    str.split({!r})'
    run = Flow.parse(text.format("a b"), {}).run()
    with pytest.raises(FlowError, match="split has changed"):
        Flow.parse(text.format("ab"), {}).resume(run)
