"""The `append` step."""

import pytest

from queuety import EventRefused
from tests.language.lab import BODY_PLACES


def test_each_value_is_one_item_computed_from_the_state_before_the_step(lab):
    for run in lab.everywhere("""
        - set: {old: [first]}
        - append: {old: "{{ state.n }}", new: "{{ state.old }}"}
        - {append: {old: null, new: {size: "{{ state.old | length }}"}}, save_as: out}
        - {call: app:note, with: {value: "{{ [state.old, state.new, state.out] }}"}}
    """):
        assert run.notes == [[["first", run.n, None], [["first"], {"size": 2}], None]]


@pytest.mark.parametrize("value", ["null", "text", "0", "{a: 1}"])
def test_a_key_that_holds_no_list_fails_the_step_which_writes_nothing(lab, value):
    for run in lab.everywhere(f"""
        - {{call: app:note, with: {{value: {{good: [1], bad: {value}}}}}}}
        - append: {{good: 2, fresh: 3, bad: 4}}
          catch:
            - call: app:note
              with: {{value: "{{{{ [error.type, state.good, state.fresh is defined] }}}}"}}
    """):
        assert run.notes[1:] == [["ExpressionError", [1], False]]


def test_a_list_starts_afresh_after_unset_and_goes_on_after_set(lab):
    for run in lab.everywhere("""
        - append: {a: 1, b: 1}
        - unset: [a]
        - set: {b: "{{ state.b + [2] }}", copy: "{{ state.b }}"}
        - append: {a: "{{ state.n }}", b: 3}
        - {call: app:note, with: {value: "{{ [state.a, state.b, state.copy] }}"}}
    """):
        assert run.notes == [[[run.n], [1, 2, 3], [1]]]


def test_a_long_list_keeps_its_order_across_turns(lab):
    for run in lab.everywhere(
        """
        - repeat:
            - append: {log: "{{ state.n + iteration }}{{ '.' * 500 }}"}
            - {if: iteration % 15 == 0, call: app:note, with: {value: "{{ state.log | length }}"}}
          until: iteration == 39
        - {call: app:note, with: {value: "{{ state.log }}"}}
        """,
        places=BODY_PLACES,
    ):
        assert run.notes == [1, 16, 31, [f"{run.n + i}{'.' * 500}" for i in range(40)]]


@pytest.mark.parametrize("first", ["small", "x" * 20_000], ids=["small", "large"])
def test_branches_and_items_append_to_the_list_as_they_see_it(lab, first):
    run = lab.run(
        """
        workflow: w
        steps:
          - for_each: [1, 2]
            steps: [append: {log: "{{ item }}"}, set: {seen: "{{ state.log[1:] }}"}]
            save_as: items
          - parallel:
              - steps: [delay: 1m, append: {log: slow}]
              - {name: quick, append: {log: quick}}
              - {depends_on: [quick], steps: [append: {log: after}, set: {seen: "{{ state.log }}"}]}
        """,
        log=[first],
    )
    assert run.state["log"] == run.state["seen"] == [first, "quick", "after"]
    lab.advance(60)
    assert run.output["log"] == [first, "slow"]
    assert run.output["items"] == [{"seen": [1]}, {"seen": [2]}]


def test_a_compensation_sees_the_list_as_it_was_after_its_step(lab):
    run = lab.run("""
        workflow: w
        steps:
          - repeat:
              - append: {log: "{{ iteration }}"}
                compensate: [{call: app:note, with: {value: "{{ state.log }}"}}]
            until: iteration == 2
          - fail: undo
    """)
    assert run.notes == [[0, 1, 2], [0, 1], [0]]


def test_the_item_that_passes_max_state_bytes_is_refused(lab):
    run = lab.run("""
        workflow: w
        limits: {max_state_bytes: 1000}
        steps: [{repeat: [append: {log: "{{ 'x' * 300 }}"}], until: iteration == 9}]
    """)
    assert (run.error.type, run.state) == ("LimitExceeded", {"log": ["x" * 300] * 3})


def test_a_transition_appends_whole_or_not_at_all_and_event_is_an_ordinary_key(lab):
    run = lab.run("""
        machine: w
        states:
          a:
            action: {append: {_event: leave}}
            on:
              leave: b
              say:
                steps:
                  - append: {said: "{{ event_payload.text }}"}
                  - set: {share: "{{ 1 // event_payload.n }}"}
          b: {terminal: completed}
    """)
    run.send("say", text="one", n=1)
    with pytest.raises(EventRefused):
        run.send("say", text="lost", n=0)
    run.send("say", text="two", n=1)
    assert run.current_state == "a"
    assert run.state == {"_event": ["leave"], "said": ["one", "two"], "share": 1}
