"""Parallel branches, for each, races and loops."""

import pytest

from tests.language.lab import BALLAST, at


def test_a_branch_does_not_see_what_a_finished_sibling_wrote(lab):
    runs = lab.everywhere("""
        - set: {x: "{{ state.n }}", y: kept}
        - parallel:
            - steps: [set: {x: changed, z: new}, unset: [y]]
            - steps:
                - delay: 1m
                - {call: app:note, with: {value: "{{ [state.x, state.y, 'z' in state] }}"}}
        - {call: app:note, with: {value: "{{ [state.x, 'y' in state, state.z] }}"}}
    """)
    lab.advance(60)
    for run in runs:
        assert run.notes == [[run.n, "kept", False], ["changed", False, "new"]]


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("ballast", ["", BALLAST], ids=["small", "large"])
def test_writes_land_as_a_branch_finishes_and_the_later_wins(lab, order, ballast):
    run = lab.run(
        """
        workflow: w
        steps:
          - parallel:
              - steps: [set: {x: "a{{ state.x }}"}, wait_for: a]
              - steps: [set: {x: "b{{ state.x }}"}, wait_for: b]
        """,
        x=ballast,
    )
    assert run.state == {"x": ballast}
    for event in order:
        run.send(event)
        assert run.state == {"x": event + ballast}


def test_a_branch_that_only_reads_a_key_does_not_put_its_old_value_back(lab):
    run = lab.run("{workflow: w, steps: [parallel: [wait_for: go, set: {x: new}]]}", x="old")
    run.send("go", y=1)
    assert run.output == {"x": "new", "y": 1}


def test_depends_on_waits_for_all_the_named_siblings_and_sees_only_theirs(lab):
    runs = lab.everywhere("""
        - parallel:
            - depends_on: [left, right]
              call: app:note
              with: {value: "{{ [state.root, state.x, 'other' in state, 'ballast' in state] }}"}
            - {name: left, depends_on: [root], steps: [delay: 2m, set: {x: left}]}
            - {name: right, depends_on: [root], steps: [delay: 1m, set: {x: right}, unset: [ballast]]}
            - {name: root, set: {root: "{{ state.n }}"}}
            - set: {other: 1}
    """)
    lab.advance(60)
    assert lab.notes == []
    lab.advance(60)
    for run in runs:
        assert run.notes == [[run.n, "left", False, False]]


def test_a_branch_runs_after_a_dependency_that_was_skipped(lab):
    run = lab.run(
        """
        workflow: w
        steps:
          - parallel: [{name: a, if: state.go, set: {a: 1}}, {depends_on: [a], set: {b: 2}}]
            save_as: out
        """,
        go=False,
    )
    assert run.output == {"go": False, "b": 2, "out": [None, {"b": 2}]}


def test_a_failed_branch_holds_back_its_siblings_until_retry(lab):
    run = lab.run("""
        workflow: w
        steps:
          - parallel:
              - {call: app:note, with: {value: done}}
              - {name: bad, steps: [delay: 1s, {call: app:broken, with: {value: bad}}]}
              - {depends_on: [bad], call: app:note, with: {value: dependent}}
              - steps: [delay: 1m, {call: app:note, with: {value: sleeper}}]
              - {call: app:flaky, with: {value: flaky, failures: 1}, backoff: [1m]}
            save_as: out
    """)
    lab.advance(1)
    lab.advance(3600)
    assert (sorted(run.notes), run.waiting_for) == (["bad", "done", "flaky"], [])
    assert run.failure == ("PermanentError", "bad is broken", "broken")
    lab.mend()
    run.retry()
    assert sorted(run.notes[3:]) == ["bad", "dependent", "flaky", "sleeper"]
    assert run.output == {"out": ["done", "bad", "dependent", "sleeper", "flaky"]}


def test_status_counts_the_branches_and_shows_what_each_waits_for(lab):
    run = lab.run("""
        workflow: w
        steps:
          - {name: group, need: 2, parallel: [set: {a: 1}, {name: nap, delay: 1m}, wait_for: go]}
    """)
    assert run.waiting_for == [
        {"kind": "parallel", "done": 1, "total": 3, "need": 2, "step": "group"},
        {"kind": "delay", "until": at(60), "step": "nap"},
        {"kind": "event", "events": ["go"], "step": "wait_for"},
    ]


def test_nested_items_see_the_innermost_index_and_each_named_item(lab):
    for run in lab.everywhere("""
        - for_each: ["{{ state.n }}", 7]
          as: outer
          steps:
            - set: {row: "{{ index }}"}
            - {for_each: [a, b], steps: [set: {v: "{{ [outer, state.row, item, index] | join(' ') }}"}]}
          save_as: out
        - {call: app:note, with: {value: "{{ state.out | sum(start=[]) | map(attribute='v') }}"}}
    """):
        assert run.notes == [[f"{run.n} 0 a 0", f"{run.n} 0 b 1", "7 1 a 0", "7 1 b 1"]]


def test_what_an_item_writes_is_visible_only_to_that_item(lab):
    for run in lab.everywhere("""
        - set: {total: "{{ state.n }}"}
        - for_each: [1, 2]
          concurrency: 1
          steps:
            - set: {total: "{{ state.total + item }}", big: "{{ state.ballast }}"}
            - unset: [ballast]
            - {call: app:note, with: {value: "{{ state.total }}"}}
        - {call: app:note, with: {value: "{{ [state.total, 'big' in state, 'ballast' in state] }}"}}
    """):
        assert run.notes == [run.n + 1, run.n + 2, [run.n, False, True]]


def test_concurrency_starts_the_next_item_as_one_ends(lab):
    run = lab.run("""
        workflow: w
        steps:
          - for_each: [30, 10, 10, 5]
            concurrency: 2
            steps: [{call: app:note, with: {value: "{{ [index, now] }}"}}, delay: "{{ item }}"]
    """)
    lab.advance(10)
    assert run.waiting_for == [
        {"kind": "for_each", "done": 1, "total": 4, "need": 4, "step": "for_each"}
    ]
    lab.advance(10)
    assert sorted(run.notes) == [[0, at(0)], [1, at(0)], [2, at(10)], [3, at(20)]]


@pytest.mark.parametrize("items", ["abc", {"a": 1}, None, 3])
def test_for_each_fails_on_what_is_not_a_list(lab, items):
    run = lab.run("{workflow: w, steps: [{for_each: state.v, steps: [delay: 0]}]}", v=items)
    assert run.failure == (
        "ExpressionError",
        f"for_each needs a list, and got {items!r}",
        "for_each",
    )


def test_retry_runs_only_the_items_that_have_not_succeeded(lab):
    run = lab.run("""
        workflow: w
        steps:
          - for_each: [a, b, c]
            concurrency: 1
            steps:
              - {call: app:note, with: {value: "{{ item }}"}, save_as: mine}
              - {call: app:broken, with: {value: "{{ state.mine }}!"}, if: item == 'b'}
            save_as: out
    """)
    assert run.notes == ["a", "b", "b!"]
    lab.mend()
    run.retry()
    assert (run.notes[3:], run.output) == (["b!", "c"], {"out": ["a", "b!", "c"]})


def test_a_catch_inside_the_item_lets_all_items_finish(lab):
    for run in lab.everywhere("""
        - for_each: [1, 0, 2]
          steps:
            - set: {share: "{{ state.n // item }}"}
              catch: [set: {failed: "{{ index }}"}]
          save_as: out
        - {call: app:note, with: {value: "{{ state.out }}"}}
    """):
        assert run.notes == [[{"share": run.n}, {"failed": 1}, {"share": run.n // 2}]]


RACERS = """
workflow: w
x-racer: &racer
  - {wait_for: end, match: event_payload.who == state.who, save_as: end}
  - {fail: "{{ state.who }} lost", if: not state.end.ok}
  - {call: app:note, with: {value: "{{ state.who }}"}}
steps:
  - {GROUP, need: NEED, save_as: out}
"""
GROUPS = {
    "parallel": "parallel: [steps: [set: {who: a}, steps: *racer], steps: [set: {who: b}, steps: *racer], steps: [set: {who: c}, steps: *racer]]",
    "for_each": "for_each: [a, b, c], steps: [set: {who: '{{ item }}'}, steps: *racer]",
}


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize(
    ("need", "ends", "outputs", "error"),
    [
        ("any", "b", [None, "b", None], None),
        ("any", "ABc", [None, None, "c"], None),
        ("any", "CAB", None, "b lost"),
        ("2", "ca", ["a", None, "c"], None),
        ("2", "cAb", [None, "b", "c"], None),
        ("2", "CA", None, "a lost"),
        ("3", "aB", None, "b lost"),
        ("all", "cba", ["a", "b", "c"], None),
        ("all", "C", None, "c lost"),
    ],
)
def test_a_race_ends_as_soon_as_it_is_decided(lab, group, need, ends, outputs, error):
    """In `ends`, a small letter is a racer that succeeds, and a capital one that fails."""
    run = lab.run(RACERS.replace("GROUP", GROUPS[group]).replace("NEED", need))
    for who in ends:
        assert run.status == "waiting"
        run.send("end", who=who.lower(), ok=who.islower())
        lab.work()
    assert (run.state.get("out"), run.error and run.error.message) == (outputs, error)


def test_the_losers_of_a_race_write_nothing_and_do_nothing_more(lab):
    runs = lab.everywhere("""
        - need: any
          parallel:
            - steps: [set: {slow: 1}, delay: 2m, {call: app:note, with: {value: late}}]
            - steps: [set: {failed: 1}, fail: lost]
            - steps: [delay: 1m, set: {won: "{{ state.n }}"}]
        - delay: 5m
        - {call: app:note, with: {value: "{{ [state.won, 'slow' in state, 'failed' in state] }}"}}
    """)
    for seconds in (60, 60, 240):
        lab.advance(seconds)
    for run in runs:
        assert run.notes == [[run.n, False, False]]


def test_a_skipped_branch_does_not_count_towards_a_need(lab):
    lab.apply("""
        workflow: w
        steps:
          - need: 2
            parallel: [{if: state.a, set: {x: 1}}, {if: state.b, set: {y: 2}}, set: {z: 3}]
            save_as: out
    """)
    assert lab.start("w", a=False, b=True).output["out"] == [None, {"y": 2}, {"z": 3}]
    assert lab.start("w", a=False, b=False).failure == (
        "NeedNotMet",
        "2 must succeed, and only 1 can",
        "parallel",
    )


def test_a_need_above_the_number_of_items_fails_before_any_starts(lab):
    lab.apply("""
        workflow: w
        steps: [{for_each: state.v, need: 2, steps: [{call: app:note, with: {value: "{{ item }}"}}], save_as: out}]
    """)
    assert lab.start("w", v=["a"]).failure[:2] == ("NeedNotMet", "2 must succeed, and only 1 can")
    assert lab.start("w", v=["b", "c"]).output["out"] == lab.notes == ["b", "c"]


def test_a_race_counts_out_the_branches_that_depend_on_a_failed_one(lab):
    run = lab.run("""
        workflow: w
        steps:
          - need: 2
            parallel:
              - {name: a, call: app:broken, with: {value: a}}
              - {name: b, depends_on: [a], call: app:note, with: {value: b}}
              - wait_for: never
            save_as: out
    """)
    assert run.failure == ("PermanentError", "a is broken", "a")
    lab.mend()
    run.retry()
    assert run.output == {"out": ["a", "b", None]}


def test_while_is_tested_before_each_pass_and_until_after_it(lab):
    for run in lab.everywhere("""
        - {repeat: [set: {v: 1}], while: state.n < 0, save_as: never}
        - {repeat: [set: {v: "{{ state.n }}"}], until: state.n > 0, save_as: once}
        - {repeat: [set: {v: "{{ state.v + iteration }}"}], while: iteration < 3, save_as: thrice}
        - {call: app:note, with: {value: "{{ [state.never, state.once, state.thrice] }}"}}
    """):
        n = run.n
        assert run.notes == [[[], [{"v": n}], [{"v": n}, {"v": n + 1}, {"v": n + 3}]]]


def test_iteration_is_that_of_the_innermost_loop(lab):
    run = lab.run("""
        workflow: w
        steps:
          - until: iteration == 1
            repeat:
              - {repeat: [{call: app:note, with: {value: "in {{ iteration }}"}}], until: iteration == 2}
              - {call: app:note, with: {value: "out {{ iteration }}"}}
    """)
    assert run.notes == ["in 0", "in 1", "in 2", "out 0", "in 0", "in 1", "in 2", "out 1"]


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        ("until: state.done == state.wanted, max_iterations: 3", 3),
        ("while: state.done < state.wanted, max_iterations: 3", 3),
        ("while: state.done < state.wanted", 1000),
    ],
)
def test_a_loop_may_reach_max_iterations_but_not_pass_it(lab, keys, limit):
    step = "set: {done: '{{ iteration + 1 }}'}"
    lab.apply(f"{{workflow: w, steps: [{{repeat: [{step}], {keys}}}]}}")
    assert lab.start("w", done=0, wanted=limit).output["done"] == limit
    run = lab.start("w", done=0, wanted=limit + 1)
    assert (run.error.type, run.error.step, run.state["done"]) == ("LimitExceeded", "repeat", limit)
    assert f"max_iterations is {limit:,}" in run.error.message


def test_retry_goes_on_in_the_pass_that_failed(lab):
    run = lab.run("""
        workflow: w
        steps:
          - repeat:
              - {call: app:note, with: {value: "{{ iteration }}"}}
              - {call: app:broken, with: {value: "b{{ iteration }}"}, if: iteration == 1}
            until: iteration == 2
            save_as: out
    """)
    lab.mend()
    run.retry()
    assert (run.notes, run.output) == ([0, 1, "b1", "b1", 2], {"out": [0, "b1", 2]})


def test_the_branches_of_a_failed_group_in_a_race_do_nothing_more(lab):
    run = lab.run("""
        workflow: w
        steps:
          - need: any
            parallel:
              - parallel:
                  - steps: [delay: 1m, fail: boom]
                  - steps: [delay: 2m, {call: app:note, with: {value: woke}}]
                  - {call: app:flaky, with: {value: first}, backoff: [2m]}
                  - wait_for: go
              - {name: last, wait_for: go}
            save_as: out
    """)
    lab.advance(60)
    lab.advance(60)
    assert (run.status, [wait.step for wait in run.waiting_for]) == (
        "waiting",
        ["parallel", "last"],
    )
    run.send("go", v=1)
    assert (run.output["out"], run.notes) == ([None, {"v": 1}], ["first"])


def test_a_race_that_is_won_at_once_starts_no_later_branch(lab):
    run = lab.run("""
        workflow: w
        steps: [{parallel: [set: {a: 1}, start: leaf, set: {b: 1}], need: any, save_as: out}]
        ---
        {workflow: leaf, steps: [delay: 0]}
    """)
    assert (run.output, run.children) == ({"a": 1, "out": [{"a": 1}, None, None]}, [])


def test_a_long_fan_out_that_is_decided_early_starts_no_more_items(lab):
    lab.apply("""
        workflow: w
        steps:
          - for_each: range(1200)
            need: any
            steps: [{if: item != 3, wait_for: never}, set: {v: "{{ item }}"}]
            save_as: out
          - wait_for: go
    """)
    run = lab.start("w")
    assert (run.status, run.state["out"]) == ("waiting", [None] * 3 + [{"v": 3}] + [None] * 1196)


def test_a_branch_whose_dependencies_have_finished_is_the_next_to_start(lab):
    run = lab.run("""
        workflow: w
        steps:
          - parallel:
              - {name: first, set: {a: 1}}
              - set: {last: independent}
              - {set: {last: dependent}, depends_on: [first]}
    """)
    assert run.state == {"a": 1, "last": "independent"}


def test_retry_repeats_the_failed_branch_before_it_starts_a_held_one(lab):
    run = lab.run("""
        workflow: w
        steps:
          - parallel:
              - steps:
                  - {if: "now < '2027-03-01T12:01:00Z'", fail: too early}
                  - set: {last: retried}
              - set: {last: held}
    """)
    lab.advance(60)
    run.retry()
    assert run.state == {"last": "held"}


def test_retry_repeats_failed_steps_in_written_order_however_deep_they_are(lab):
    run = lab.run("""
        workflow: w
        x-early: &early {if: "now < '2027-03-01T12:01:00Z'", fail: too early}
        steps:
          - need: any
            parallel:
              - parallel: [steps: [*early, set: {winner: deep}]]
              - steps: [*early, set: {winner: shallow}]
    """)
    lab.advance(60)
    run.retry()
    assert (run.status, run.state) == ("completed", {"winner": "deep"})


def test_the_groups_that_retried_branches_reach_start_in_written_order(lab):
    run = lab.run("""
        workflow: w
        x-early: &early {if: "now < '2027-03-01T12:01:00Z'", fail: too early}
        steps:
          - need: any
            parallel:
              - steps: [*early, parallel: [set: {winner: first}]]
              - steps: [*early, parallel: [set: {winner: second}]]
    """)
    lab.advance(60)
    run.retry()
    assert (run.status, run.state) == ("completed", {"winner": "first"})


@pytest.mark.parametrize("pauses", [False, True], ids=["straight", "with a pause"])
def test_retry_keeps_to_concurrency_where_items_failed_inside_a_group(lab, pauses):
    run = lab.run("""
        workflow: w
        steps:
          - for_each: [a, b, c]
            concurrency: 1
            need: 2
            steps:
              - parallel:
                  - steps: [delay: 1m, {call: app:note, with: {value: "{{ item }} waited"}}]
                  - {call: app:broken, with: {value: "{{ item }}"}}
            save_as: outputs
    """)
    assert (run.status, run.notes) == ("failed", ["a", "b"])
    lab.mend()
    run.retry()
    if pauses:
        run.pause()
        run.resume()
    assert run.notes[2:] == ["a"]
    lab.advance(60)
    assert run.notes[3:] == ["a waited", "b", "b waited"]
    assert run.state == {"outputs": [["a waited", "a"], ["b waited", "b"], None]}
