from copy import deepcopy
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from queuety.definitions.build import build
from queuety.definitions.documents import load_documents

NAMES = st.sampled_from(
    ["a", "a/b", "b", "a%2Fb", "catch", "%63atch", "compensate", "set", "set:a", "a>b", "a#1", "名"]
) | st.text(min_size=1, max_size=3)


def blocks(depth):
    kinds = [
        st.fixed_dictionaries({"call": st.sampled_from(["m:a", "m:b", "n:a", "m:catch"])}),
        st.fixed_dictionaries({"set": st.dictionaries(NAMES, st.booleans(), max_size=2)}),
        st.fixed_dictionaries({"wait_for": NAMES}),
    ]
    optional = {"name": NAMES, "save_as": NAMES}
    if depth:
        inner = blocks(depth - 1)
        kinds += [st.fixed_dictionaries({key: inner}) for key in ("steps", "parallel", "repeat")]
        optional |= {"catch": inner, "compensate": inner}
    step = st.builds(dict.__or__, st.one_of(kinds), st.fixed_dictionaries({}, optional=optional))
    return st.lists(step, max_size=4)


def built(text):
    return build(next(load_documents(text, Path("file.yaml"))).content)


def ids(*steps):
    return [step.id for step in built(f"workflow: w\nsteps: [{', '.join(steps)}]").body.steps]


def ids_by_source(document):
    """Each step's id, by the identity of its mapping in the document."""
    found = {}
    for step in build(document).steps.values():
        source = document
        for key in step.location:
            source = source[key]
        found[id(source)] = step.id
    return found


def lists_in(steps):
    yield steps
    for step in steps:
        for value in step.values():
            if isinstance(value, list):
                yield from lists_in(value)


@settings(deadline=None, max_examples=60)
@given(blocks(2))
def test_ids_are_unique(steps):
    workflow = build({"workflow": "w", "steps": [*steps, *deepcopy(steps[:2])], "finally": steps})
    assert len(workflow.steps_by_id) == len(workflow.steps)


@settings(deadline=None, max_examples=60)
@given(blocks(2), st.data())
def test_ids_survive_an_insertion_anywhere(steps, data):
    document = {"workflow": "w", "steps": steps}
    before = ids_by_source(document)
    block = data.draw(st.sampled_from(list(lists_in(steps))))
    new = data.draw(st.sampled_from([{"call": "m:fresh"}, {"set": {"fresh": 1}}, {"delay": 1}]))
    block.insert(data.draw(st.integers(0, len(block))), dict(new))
    assert before.items() < ids_by_source(document).items()


@settings(deadline=None, max_examples=60)
@given(st.dictionaries(NAMES, st.dictionaries(NAMES, st.lists(NAMES, max_size=3), max_size=3)))
def test_the_ids_of_a_machine_are_unique(targets):
    states = {
        state: {
            "action": "m:a",
            "on": {
                event: [{"to": to, "guard": "m:a", "steps": []} for to in some]
                for event, some in events.items()
            },
        }
        for state, events in targets.items()
    }
    machine = build({"machine": "m", "initial": "a", "states": states})
    assert len(machine.transitions_by_id) == len(machine.transitions)
    assert len(machine.steps_by_id) == len(machine.steps)


def test_the_ids_of_a_workflow():
    workflow = built("""
        workflow: w
        steps:
          - {call: "app:book_hotel", save_as: hotel, catch: [call: "app:book_hostel"]}
          - set: {total: 1, tax: 2}
          - parallel: [wait_for: paid, {name: catch, delay: 1}, {name: a/名, start: other}]
          - {for_each: [1], steps: [workflow: child]}
        finally: [append: {log: 1}]
    """)
    assert list(workflow.steps_by_id) == [
        "steps",
        "steps/book_hotel",
        "steps/book_hotel/catch",
        "steps/book_hotel/catch/book_hostel",
        "steps/set:tax,total",
        "steps/parallel",
        "steps/parallel/wait_for:paid",
        "steps/parallel/%63atch",
        "steps/parallel/a%2F名",
        "steps/for_each",
        "steps/for_each/steps",
        "steps/for_each/steps/workflow:child",
        "finally",
        "finally/append:log",
    ]


def test_the_ids_of_a_machine():
    machine = built("""
        machine: m
        on: {quit: end}
        states:
          one:
            action: app:act
            on: {go: [{to: end, guard: "app:may"}, {steps: [unset: [a]]}]}
            after: [{delay: 1h, to: two}]
          two: {action: [call: "app:act"], on_done: end}
          end: {terminal: completed}
    """)
    assert list(machine.transitions_by_id) == [
        "states/one/on/go:end",
        "states/one/on/go",
        "states/one/after:two",
        "states/two/on_done:end",
        "on/quit:end",
    ]
    assert list(machine.steps_by_id) == [
        "states/one/action/act",
        "states/two/action",
        "states/two/action/act",
        "states/one/on/go:end/guard",
        "states/one/on/go/steps",
        "states/one/on/go/steps/unset:a",
    ]


def test_siblings_of_one_name_are_told_apart_by_save_as_then_content_then_order():
    saved, other, plain = "{call: m.f, save_as: a}", "{call: m.f, with: {b: 1}}", "{call: m.f}"
    assert ids(saved, other, plain, plain) == [
        "steps/f>a",
        "steps/f~5c047b",
        "steps/f~08c248#1",
        "steps/f~08c248#2",
    ]
    assert ids(other, saved) == ids(saved, other, plain)[1::-1]
    assert ids(saved)[0] not in ids(plain, saved)


def test_an_id_is_short_and_ignores_the_order_of_keys():
    keys = [f"key_{number}: 1" for number in range(30)]
    [one], [two], [other] = (
        ids(f"set: {{{', '.join(some)}}}") for some in (keys, keys[::-1], keys[:-1])
    )
    assert one == two != other
    assert len(one) == 50
