import collections
import random
import re

import pytest

from flownb.errors import DefinitionError
from flownb.text.document import Document
from tests.text.flows import NAMES, random_flow
from tests.text.support import LETTERS, parse, these, wires
from tests.text.test_wiring import JOIN, ROUTE, lines


def edit(method, *args, **kwargs):
    return lambda flow: getattr(flow, method)(*args, **kwargs)


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("", edit("add_step", "a"), "a; "),
        ("# hi", edit("add_step", "where"), "# hi; where(lambda message: True)"),
        ("a", edit("add_step", "x = b with retry=1"), "a; ---; x = b with retry=1"),
        ("a; ---", edit("add_step", "b"), "a; ---; b"),
        ("a  # one; b", edit("add_step", "c", after="a"), "a  # one; c; b"),
        ("b; a", edit("add_step", "a", after="b"), "b; a_2 = a; a"),
        ("a; b", edit("add_step", "each", after="a"), "a; each:; >>pass; collect; b"),
        ("a", edit("add_step", "fork", after="a"),
         "a; fork:; >>.left:; >>>>pass; >>.right:; >>>>pass; merge"),
        ("each:;   pass  # x", edit("add_step", "a", inside="each"), "each:;   a;   # x"),
        ("each  # x; collect", edit("add_step", "a", inside="each"), "each:  # x; >>a; collect"),
        ("each:; >>a", edit("add_step", "b", inside="each"), "each:; >>a; >>b"),
        ("each:; >>a", edit("add_step", "b", after="each", port="out"), "each:; >>b; >>a"),
        ("each:; >>a; collect", edit("add_step", "b", after="each"), "each:; >>a; collect; b"),
        ("each:; >>a", edit("add_step", "collect", after="each"), "each:; >>a; collect"),
        ("each", edit("add_step", "b", after="each"), "each:; >>pass; b"),
        ("array_split; a", edit("add_step", "b", inside="array_split"), "array_split; a; b"),
        ("a; b", edit("add_step", "c", after="a", port="error"), "a:; >>.error:; >>>>c; b"),
        ("a; b", edit("add_step", "c", after="a", port="out"), "a; c; b"),
        ("fork:; >>.x:; >>>>a; merge", edit("add_step", "b", after="fork", port="y"),
         "fork:; >>.x:; >>>>a; >>.y:; >>>>b; merge"),
        ("a; b; a -> b with retry=1", edit("add_step", "c", after="a"),
         "a; c; b; c -> b with retry=1"),
        ("a", edit("add_step", "join", after="a"),
         'a; join(on="id", ports=["left", "right"]); a -> join.left; a -> join.right'),
        ("a; b  # why; c", edit("remove_step", "b"), "a; # why; c"),
        ("a; a; b; a_2.error -> b", edit("remove_step", "a"), "a_2 = a; b; a_2.error -> b"),
        ("a; ---; b", edit("remove_step", "b"), "a"),
        ("a; ---; b", edit("remove_step", "a"), "b"),
        ("each:; >>a; b", edit("remove_step", "a"), "each:; >>pass; b"),
        ("each:; >>a; >>b; collect; c", edit("remove_step", "each"), "a; b; c"),
        ("a:; >>.error:; >>>>b; c", edit("remove_step", "b"), "a; c"),
        ("a; fork:; >>.x:; >>>>b; merge; c", edit("remove_step", "fork"), "a; c"),
        ("a; ---; b; c; a.error -> b", edit("remove_step", "b"), "a; ---; c; a.error -> c"),
        ("a; b; c; b -> c with retry=1", edit("remove_step", "b"), "a; c; a -> c with retry=1"),
        ("a; a; a_2 -> a", edit("rename_step", "a", "x"), "x = a; a_2 = a; a_2 -> x"),
        ("x = a", edit("rename_step", "x", "a"), "a"),
        ("a; ---; b", edit("connect", "a.error", "b"), "a; ---; b; a.error -> b"),
        ("a; b; c", edit("connect", "a", "c"), "a; b; c; b -> c; a -> c"),
        ("a; b; c", edit("connect", "c", "b"), "a; b; c; c -> b"),
        ("a; b", edit("disconnect", "a", "b"), "a; ---; b"),
        ("a; b; a.error -> b", edit("disconnect", "a.error", "b"), "a; ---; b"),
        ("a; ---; b; a -> b", edit("disconnect", "a.out", "b.in"), "a; ---; b"),
        (f"{ROUTE}; a", edit("disconnect", "route.p", "a"), f"{ROUTE}; a; route.default -> a"),
        ("each:; >>a; >>b; c", edit("disconnect", "a", "b"), "each:; >>a; c; ---; b"),
        ("fork:; >>.x:; >>>>a; >>.y:; >>>>pass; merge", edit("disconnect", "fork.y", "merge"),
         "fork:; >>.x:; >>>>a; merge"),
        ("route(p=a)", edit("add_branch", "route", "q", "b"), "route(p=a, q=b)"),
        ("route(p=a, q=b):; >>.p:; >>>>c; ---; d; route.p -> d",
         edit("rename_branch", "route", "p", "big"),
         "route(big=a, q=b):; >>.big:; >>>>c; ---; d; route.big -> d"),
        ("fork:; >>.x:; >>>>a; merge", edit("rename_branch", "fork", "x", "y"),
         "fork:; >>.y:; >>>>a; merge"),
        ("route(p=a, q=b):; >>.p:; >>>>pass", edit("set_arguments", "route", {"p": None}),
         "route(q=b)"),
        ("a; b; # x; c; d", edit("wrap_in_loop", "b", "c"),
         "a; each:; >>b; >># x; >>c; collect; d"),
        ("each:; >>a; collect", edit("wrap_in_loop", "each", loop="each(rows)"),
         "each_2 = each(rows):; >>each:; >>>>a; >>collect; collect"),
        ("other('''x; y''')", edit("wrap_in_loop", "other"), "each:; >>other('''x; y'''); collect"),
        ("a; ---; b; a -> b", edit("wrap_in_loop", "b"), "a; ---; each:; >>b; collect; a -> each"),
        ("each:; >>a", edit("set_arguments", "each", {"parallel": "2", "source": "rows"}),
         "each(rows, parallel=2):; >>a"),
        ("each(rows, 2)", edit("set_arguments", "each", {"source": None}), "each(parallel=2)"),
        ("other(; 1,  # x; )", edit("set_arguments", "other", {"amount": "2"}),
         "other(; 2,  # x; )"),
        ("other(1  # x; )", edit("set_arguments", "other", {"amount": ""}), "# x; other"),
        ("a:  # x; >>.error:; >>>>b", edit("set_options", "a", {"retry": "1", "rate": "2"}),
         "a with retry=1, rate=2:  # x; >>.error:; >>>>b"),
        ("a with retry=1, rate=2", edit("set_options", "a", {"retry": None}), "a with rate=2"),
        ("a with retry=1", edit("set_options", "a", {"retry": None}), "a"),
        ("a; b", edit("set_options", "a.out -> b.in", {"map": "same"}),
         "a; b; a -> b with map=same"),
        ("a; b; a->b with retry=1", edit("set_options", "a -> b", {"retry": "2"}),
         "a; b; a->b with retry=2"),
        (f"{ROUTE}; a", edit("set_options", "route.p -> a", {"retry": "1"}),
         f"{ROUTE}; a; route.default -> a; route.p -> a with retry=1"),
    ],
)  # fmt: skip
def test_an_edit_rewrites_the_text(before, change, after):
    flow = Document(lines(before), LETTERS)
    change(flow)
    assert flow.to_text() == lines(after)


@pytest.mark.parametrize(
    ("text", "change", "words"),
    [
        ("a", edit("add_step", "sane", after="a"), "Did you mean 'same'?"),
        ("a", edit("add_step", "b\nc"), "one step"),
        ("a", edit("add_step", "a = b"), "already"),
        ("a; b", edit("add_step", "drop", after="a"), "nothing can reach b"),
        ("a", edit("add_step", "b", inside="a"), "not a loop"),
        ("same", edit("remove_step", "sane"), "Did you mean 'same'?"),
        ("a; b", edit("rename_step", "a", "b"), "already"),
        ("a", edit("rename_step", "a", "two words"), "Python name"),
        ("a; b", edit("connect", "a", "b"), "already"),
        ("b; each:; >>a", edit("connect", "b", "a"), "from outside"),
        ("a; b", edit("disconnect", "b", "a"), "no wire"),
        ("each:; >>a; collect", edit("disconnect", "a", "collect"), "always leads"),
        (f"a; b; {JOIN}; a -> join.y", edit("disconnect", "a", "join.y"), "join"),
        ("b; each:; >>a", edit("wrap_in_loop", "b", "a"), "not in one block"),
        ("other", edit("set_arguments", "other", {"amount": "1) with retry=(2"}), "one Python"),
        ("a", edit("set_options", "a", {"retry": "1, rate=2"}), "one Python"),
        ("a", edit("set_options", "a", {"retry": "1\nb"}), "one Python"),
        ("a", edit("set_options", "a", {"retry": 1}), "in quotes"),
        ("a", edit("retype", "a with retry"), "Write: a with retry=3"),
        ("a", edit("add_branch", "a", "q", "b"), "not a route"),
        ("route(p=a)", edit("add_branch", "route", "p", "b"), "already"),
        ("route(p=a)", edit("add_branch", "route", "q", " "), "needs a test"),
        ("route(p=a)", edit("rename_branch", "route", "default", "q"), "no branch"),
        ("route(p=a)", edit("rename_branch", "route", "p", "if"), "Python name"),
        ("route(p=a, q=b):; >>.p:; >>>>c", edit("set_arguments", "route", {"p": ""}), "holds c"),
        ("route(p=a, q=b); c; route.p -> c", edit("set_arguments", "route", {"p": ""}), "wired"),
        ("a", edit("set_options", "a", {"timeout": "0"}), "above 0"),
    ],
)
def test_an_edit_that_would_break_the_flow_changes_nothing(text, change, words):
    flow = parse(lines(text))
    graph = flow.graph
    with pytest.raises(DefinitionError, match=re.escape(words)):
        change(flow)
    assert (flow.to_text(), flow.graph is graph, flow.can_undo) == (lines(text), True, False)


def test_a_looped_flow_is_built_from_nothing_and_undone():
    flow = parse("")
    loop = flow.add_step("each")
    flow.set_arguments(loop, {"source": "rows"})
    flow.set_options(flow.add_step("a", inside=loop), {"retry": "3"})
    text = "each(rows):\n    a with retry=3\ncollect\n"
    assert (flow.to_text(), wires(flow)) == (text, these("each>a a>collect collect>"))
    assert [flow.undo() for _ in range(5)] == [True] * 4 + [False]
    assert (flow.to_text(), flow.graph.steps) == ("", {})
    assert [flow.redo() for _ in range(5)] == [True] * 4 + [False]
    assert flow.to_text() == text
    flow.undo()
    flow.add_step("b")
    assert not flow.can_redo


def test_typed_text_is_one_edit():
    flow = parse("a\n")
    flow.retype("a")
    assert not flow.can_undo
    flow.retype("b\nc")
    assert wires(flow) == these("b>c c>")
    assert (flow.undo(), flow.to_text(), flow.can_undo) == (True, "a\n", False)


def test_untouched_steps_are_not_evaluated_again():
    calls = []
    text = "other(note())\nbatch(note())\na\nbatch -> a with retry=note()"
    flow = parse(text, note=lambda: calls.append(1) or 2)
    binding = flow.graph.steps["batch"].binding
    flow.rename_step("batch", "tens")
    flow.wrap_in_loop("other", "a")
    flow.remove_step("other")
    flow.undo()
    assert (len(calls), flow.graph.steps["tens"].binding is binding) == (3, True)


def test_arguments_are_read_by_name():
    flow = parse("each(rows[:2], parallel=1+1):\n    other(3)\n    print('x', *rows, sep='')")
    assert flow.arguments("each") == {"source": "rows[:2]", "parallel": "1+1"}
    assert flow.arguments("other") == {"amount": "3"}
    assert flow.arguments("print") == {"1": "'x'", "2": "*rows", "sep": "''"}


def test_an_edit_keeps_the_texts_own_layout():
    flow = Document("  each:\r\n  \ta\r\n", LETTERS)
    flow.add_step("b", after="a", port="error")
    assert flow.to_text() == "  each:\r\n  \ta:\r\n  \t\t.error:\r\n  \t\t\tb\r\n"


def random_edit(rng, flow):
    graph = flow.graph
    code = rng.choice(["same", "other(3)", "each", "array_split", "fork", "route", "join", "batch"])
    if not graph.steps:
        return edit("add_step", code)
    one, two = rng.choices(list(graph.steps), k=2)
    port = rng.choice([port.name for port in graph.steps[one].outputs])
    wire = rng.choice(graph.wires).id if graph.wires else "a -> b"
    return rng.choice(
        [
            edit("add_step", code),
            edit("add_step", code, after=one),
            edit("add_step", code, after=one, port=port),
            edit("add_step", code, inside=rng.choice(graph.loops or [one])),
            edit("remove_step", one),
            edit("remove_step", two),
            edit("rename_step", one, rng.choice(["same", "same_2", "each", "x", "y"])),
            edit("connect", f"{one}.{port}", two),
            edit("disconnect", *wire.split(" -> ")),
            edit("wrap_in_loop", one, rng.choice([None, two])),
            edit(
                "set_arguments", one, {rng.choice(["amount", "parallel"]): rng.choice(["4", None])}
            ),
            edit("set_options", rng.choice([one, wire]), {"retry": rng.choice(["4", None])}),
        ]
    )


@pytest.mark.parametrize("seed", range(40))
def test_after_any_edits_the_text_parses_back_to_the_same_graph(seed):
    rng = random.Random(seed)
    original = random_flow(seed, 8) if seed % 4 else ""
    flow = Document(original, NAMES)
    outcomes = collections.Counter()
    for _ in range(25):
        text, graph = flow.to_text(), flow.graph
        try:
            random_edit(rng, flow)(flow)
        except DefinitionError:
            assert (flow.to_text(), flow.graph) == (text, graph)
            continue
        outcomes["made"] += 1
        assert Document(flow.to_text(), NAMES).graph == flow.graph
        assert sorted(re.findall("#.*", flow.to_text())) == sorted(re.findall("#.*", original))
        for name in graph.steps.keys() & flow.graph.steps.keys():
            assert flow.graph.steps[name].callee == graph.steps[name].callee
    assert outcomes["made"] >= 5
    while flow.undo():
        pass
    assert flow.to_text() == original
