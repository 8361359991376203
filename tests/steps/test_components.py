"""The Component contract, and templates on wires, as a user meets them."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

import flownb
from flownb import Component, DefinitionError, Emit, Flow, FlowError, Port
from flownb.steps import registry

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "components.md"


class Order(BaseModel):
    id: int
    amount: float = 0


@pytest.fixture
def events():
    """What happens to ``price_list``. It stays registered, so other tests avoid that name."""
    events = []

    @flownb.register
    class PriceList(Component):
        """Prices an order
        at a rate.

        More words.
        """

        tags = ("money", "orders")
        ports = (
            Port.input("in", Order),
            Port.input("refund", list[Order], side="top"),
            Port.output("out", float),
            Port.output("audit", side="bottom"),
        )

        class Settings(BaseModel):
            rate: float = Field(1, gt=0)
            currency: str = "EUR"

        count = 0

        def on_settings(self, settings):
            if settings.currency == "XXX":
                raise ValueError("XXX is no currency")
            events.append((settings.rate, settings.currency))

        def on_control(self, ctx, message):
            events.append(("pressed", message))
            ctx.emit("_control", {"count": self.count})

        def handle(self, ctx, port, message):
            self.count += 1
            events.append((port, message))
            return message.amount * self.settings.rate if port == "in" else None

    return events


def parse(text, **names):
    return Flow.parse(text, names)


# Info and ports


def test_info_and_tags(events):
    kind = registry.find("price_list")
    assert (kind.name, kind.description) == ("price_list", "Prices an order at a rate.")
    assert kind.tags == ("money", "orders")
    assert parse("price_list").graph.steps["price_list"].description == kind.description


@pytest.mark.parametrize("name", ["http_request", "delay", "debug", "each", "batch", "where"])
def test_the_built_ins_are_components_that_describe_themselves(name):
    kind = registry.find(name)
    assert issubclass(kind, Component)
    assert kind.description
    assert kind.tags
    assert all(field.description for field in kind.Settings.model_fields.values())


def test_a_built_ins_name_cannot_be_taken():
    with pytest.raises(ValueError, match="flownb's own"):
        flownb.register(type("Delay", (Component,), {}))


def test_ports_have_sides_and_json_schemas(events):
    step = parse("price_list").graph.steps["price_list"]
    ports = {port.name: port for port in step.ports if not port.is_system}
    assert {name: port.side for name, port in ports.items()} == {
        "in": "left",
        "refund": "top",
        "out": "right",
        "audit": "bottom",
        "error": "bottom",
    }
    assert ports["in"].json_schema() == Order.model_json_schema()
    assert ports["refund"].json_schema()["type"] == "array"
    assert (ports["out"].json_schema(), ports["audit"].json_schema()) == ({"type": "number"}, {})


def test_settings_decide_the_ports():
    class SortBy(Component):
        class Settings(BaseModel):
            kinds: list[str]

        @property
        def ports(self):
            return [Port.input(), *map(Port.output, self.settings.kinds)]

        def handle(self, ctx, port, message):
            return Emit(message, 1)

    text = "sort_by(kinds):\n    .cat:\n        map('purr')"
    flow = parse(text, sort_by=SortBy, kinds=["cat", "dog"])
    assert flow.run("cat").value == "purr"
    with pytest.raises(DefinitionError, match="Did you mean 'cats'"):
        parse(text, sort_by=SortBy, kinds=["cats"])
    with pytest.raises(FlowError, match="fish"):
        flow.run("fish")
    flow.send("sort_by._settings", {"kinds": ["cat", "dog", "fish"]})
    assert flow.run("fish").status == "ok"


def test_each_step_has_its_own_instance():
    class Tally(Component):
        total = 0

        def handle(self, ctx, port, message):
            self.total += message
            return self.total

    text = "each([1, 1, 1]):\n    tally\n    tally\ncollect"
    assert parse(text, tally=Tally).run().value == [1, 3, 6]
    assert parse(text, tally=Tally).run().value == [1, 3, 6]


def test_messages_are_validated_into_the_ports_type(events):
    flow = parse("price_list(2)")
    assert flow.run({"id": "7", "amount": "1.5"}).value == 3
    flow.send("price_list.refund", [{"id": 8}])
    assert events[1:] == [("in", Order(id=7, amount=1.5)), ("refund", [Order(id=8)])]


def test_an_invalid_message_is_never_handled_or_retried(events):
    text = "each(rows, on_error='continue'):\n    price_list with retry=3\ncollect"
    run = parse(text, rows=[{"id": "seven"}, {"id": 8, "amount": 2}]).run()
    assert run.value == [2]
    assert run.errors[["index", "step"]].to_numpy().tolist() == [[0, "price_list"]]
    assert run.nodes["retries"].sum() == 0
    assert events[1:] == [("in", Order(id=8, amount=2))]


def test_a_wire_enters_the_port_it_names(events):
    parse("a = map([{'id': 1}])\n---\nprice_list\na -> price_list.refund").run()
    assert events[1:] == [("refund", [Order(id=1)])]


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ("price_list:\n    .audti:\n        print", "audit"),
        ("a = map(1)\n---\nprice_list\na -> price_list.refnud", "refund"),
        ("price_list(rtae=2)", "rate"),
        ("price_lsit", "price_list"),
    ],
)
def test_an_unknown_name_in_the_text(events, text, nearest):
    with pytest.raises(DefinitionError, match=f"Did you mean '{nearest}'"):
        parse(text)


def test_an_unknown_port_at_run_time(events):
    class Slip(Component):
        def handle(self, ctx, port, message):
            ctx.emit("outt", message)

    with pytest.raises(FlowError, match=r"'outt'.*'out'"):
        parse("slip", slip=Slip).run()
    with pytest.raises(Exception, match=r"'refnud'.*'refund'"):
        parse("price_list").send("price_list.refnud", [])


def test_a_path_that_a_ports_schema_rules_out_is_caught_before_the_run(events):
    with pytest.raises(DefinitionError, match="amount"):
        parse(
            "Order\nprice_list with map={'id': '{{$.id}}', 'amount': '{{$.amuont}}'}", Order=Order
        )


# _settings


def test_settings_come_first_and_again_only_on_a_change(events):
    flow = parse("price_list(2, currency='USD')")
    flow.run({"id": 1})
    for changes in {"rate": 2}, {"rate": "2.0"}, {"rate": 3}, {"rate": 3, "currency": "USD"}:
        flow.send("price_list._settings", changes)
    assert flow.run({"id": 2, "amount": 1}).value == 3
    assert events == [(2, "USD"), ("in", Order(id=1)), (3, "USD"), ("in", Order(id=2, amount=1))]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rate": -1}, "greater than 0"),
        ({"rate": 5, "currency": "XXX"}, "no currency"),
        (5, "dict"),
    ],
)
def test_rejected_settings_leave_the_old_in_force(events, changes, reason):
    flow = parse("price_list(2)")
    with pytest.raises(FlowError, match=reason):
        flow.send("price_list._settings", changes)
    assert flow.run({"id": 1, "amount": 1}).value == 2
    flow.send("price_list._settings", {"currency": "USD"})
    assert events[-1] == (2, "USD")


def test_a_misspelt_setting_is_not_ignored(events):
    with pytest.raises(FlowError, match="Did you mean 'rate'"):
        parse("price_list").send("price_list._settings", {"rtae": 3})


def test_settings_rejected_in_the_text(events):
    with pytest.raises(DefinitionError, match="no currency"):
        parse("price_list(currency='XXX')")


def test_settings_by_wire(events):
    text = """
rates = map({"rate": "{{$.today}}"})
---
map({"id": 1, "amount": 10})
price_list
rates -> price_list._settings
"""
    flow = parse(text)
    assert [flow.run({"today": rate}).value for rate in (2, 2, 3)] == [20, 20, 30]
    assert [event for event in events if event[0] != "in"] == [(1, "EUR"), (2, "EUR"), (3, "EUR")]


# _control


def test_a_press_goes_in_and_state_comes_out(events):
    states = []
    text = "price_list\n---\nnote = map(states.append)\nprice_list._control -> note"
    flow = parse(text, states=states)
    flow.run({"id": 1})
    run = flow.send("price_list._control", {"reset": True})
    assert events[-1] == ("pressed", {"reset": True})
    assert states == [{"count": 1}]
    assert run.snapshot().steps["price_list"].control == {"count": 1}


def test_showing_state_does_not_swallow_the_result():
    class Shows(Component):
        def handle(self, ctx, port, message):
            ctx.emit("_control", "busy")
            return message + 1

    assert parse("shows", shows=Shows).run(1).value == 2


@pytest.mark.parametrize("parallel", [False, 2])
def test_a_loop_publishes_its_progress(parallel):
    states = []
    text = """
each(range(5), parallel=parallel):
    where("{{$ > 0}}")
---
note = map(states.append)
each._control -> note
"""
    parse(text, states=states, parallel=parallel).run()
    assert states[-1].items() >= {"total": 5, "ok": 4, "dropped": 1, "pending": 0}.items()
    assert all(s["total"] == s["ok"] + s["dropped"] + s["failed"] + s["pending"] for s in states)
    assert len(states) > 1


# The array iterator of the manual

ITERATE = """
my_iterator:
    .out:
        visit
    .done:
        finish
"""


@pytest.fixture
def iterate():
    first_example = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    exec(first_example, {"__name__": "notebook"})
    return lambda visit, finish: parse(ITERATE, visit=visit, finish=finish)


def test_the_copy_sends_what_the_built_in_does_and_blocks(iterate):
    message = {"context": {"source": "fruit_list"}, "array": ["apple", "pear", "fig"]}
    ours, theirs = [], []
    iterate(ours.append, ours.append).run(message)
    parse("array_iterator:\n    visit\nfinish", visit=theirs.append, finish=theirs.append).run(
        message
    )
    assert ours == theirs
    assert [sent.get("item") for sent in ours] == ["apple", "pear", "fig", None]


@pytest.mark.parametrize("kind", [flownb.Retryable, flownb.Permanent, ValueError])
def test_the_copy_stops_at_an_error_and_keeps_its_mark(iterate, kind):
    seen = []

    def visit(message):
        seen.append(message["item"])
        if message["item"] == 2:
            raise kind("no")

    with pytest.raises(FlowError) as caught:
        iterate(visit, seen.append).run({"array": [1, 2, 3]})
    assert seen == [1, 2]
    assert (caught.value.step, type(caught.value.__cause__)) == ("visit", kind)
    assert caught.value.retryable == (kind is flownb.Retryable)


def test_a_wire_retries_the_copy_on_that_mark_and_its_own_retry_does_not(iterate):
    seen = []

    def visit(message):
        seen.append(message["item"])
        if len(seen) == 2:
            raise flownb.Retryable

    retry = "with retry=Retry(1, wait=0.001)"
    body = "\n    .out:\n        visit\n"
    text = f"a = map('{{{{$}}}}')\n---\nmy_iterator:{body}a -> my_iterator {retry}"
    parse(text, visit=visit).run({"array": [1, 2]})
    assert seen == [1, 2, 1, 2]
    seen.clear()
    with pytest.raises(FlowError):
        parse(f"my_iterator {retry}:{body}", visit=visit).run({"array": [1, 2]})
    assert seen == [1, 2]


def test_emit_returns_the_downstream_result():
    results = []

    class Asks(Component):
        def handle(self, ctx, port, message):
            results.append(ctx.emit("out", message))

    parse("asks\nmap('{{$ + 1}}')\nmap('{{$ * 10}}')", asks=Asks).run(1)
    assert results == [20]


def test_the_copy_is_drawn_with_its_ports(iterate):
    words = re.findall(r">([^<>]+)</(?:text|tspan|title)>", iterate(print, print).to_svg())
    assert {"my_iterator", "done"} <= set(words)  # in and out are drawn with no label


# A published component

PACKAGE = {
    "shouting.py": (
        "import flownb\n"
        "class Shout(flownb.Component):\n"
        "    def handle(self, ctx, port, message):\n"
        "        return message.upper()\n"
    ),
    "shouting-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: shouting\nVersion: 1\n",
    "shouting-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "shouting-1.dist-info/entry_points.txt": (
        "[flownb.components]\nshout = shouting:Shout\nbroken = shouting:Missing\n"
    ),
    "shouting-1.dist-info/RECORD": "",
}
USE_PACKAGE = """
import sys, flownb
flownb.Flow.parse("delay(0)", {})
print("shouting" in sys.modules, flownb.Flow.parse("shout", {}).run("hi").value)
try:
    flownb.Flow.parse("broken", {})
except flownb.DefinitionError as error:
    print(error)
"""


def test_an_installed_package_is_found_by_its_entry_point(tmp_path):
    wheel, site = tmp_path / "shouting-1-py3-none-any.whl", tmp_path / "site"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in PACKAGE.items():
            archive.writestr(name, content)
    install = ["uv", "pip", "install", "--no-index", "--no-cache", "--python", sys.executable]
    subprocess.run([*install, "--target", site, wheel], check=True, cwd=tmp_path)
    environment = {**os.environ, "PYTHONPATH": str(site)}
    said = subprocess.check_output([sys.executable, "-c", USE_PACKAGE], env=environment, text=True)
    assert said.startswith("False HI\n")
    assert "shouting:Missing" in said


# Templates on wires


def test_a_wire_template_reshapes_the_message():
    text = """
source = map("{{$}}")
---
target = map("{{$}}")
source -> target with map={
    "userId": "{{$.user.id}}",
    "fullName": "{{'Hello ' + $.user.firstName + ' ' + $.user.lastName}}",
    "count": "{{$.items.length}}",
}
"""
    message = {"user": {"id": "123", "firstName": "John", "lastName": "Doe"}, "items": [1, 2, 3]}
    assert parse(text).run(message).value == {
        "userId": "123",
        "fullName": "Hello John Doe",
        "count": 3,
    }


def test_a_wire_template_feeds_the_array_iterator():
    text = """
source = map("{{$}}")
---
array_iterator:
    map("{{$.context.source}}: {{$.item}}")
collect
source -> array_iterator with map={
    "context": {"source": "fruit_list"}, "array": "{{$.context.items}}"
}
"""
    run = parse(text).run({"context": {"items": ["apple", "pear"]}})
    assert run.value == ["fruit_list: apple", "fruit_list: pear"]


def test_a_misspelt_path_fails_at_the_first_item(data):
    text = 'each(read(path)):\n    where("{{$.dealy > 15}}")\ncollect'
    with pytest.raises(FlowError, match=r"(?s)\$\.dealy.*delay") as caught:
        parse(text, path=data / "flights-20k.json").run()
    assert (caught.value.step, caught.value.index) == ("where", 0)
    assert caught.value.run.done[["ok", "dropped", "failed"]].to_numpy().tolist() == [[0, 0, 1]]
