"""States, transitions, actions, events and timers."""

import pytest

from queuety import EventRefused
from tests.language.lab import at
from tests.support.project import engine_for, eventually

QUIET = "# queuety: ignore-file[unknown-event]\n"


def test_a_machine_starts_in_initial_or_else_in_its_first_state(lab):
    lab.apply("""
        {machine: first, states: {z: {on: {go: a}}, a: {on: {back: z}}}}
        ---
        {machine: chosen, initial: a, states: {z: {on: {go: a}}, a: {on: {back: z}}}}
    """)
    shown = [
        (run.current_state, run.available_events) for run in map(lab.start, ("first", "chosen"))
    ]
    assert shown == [("z", ["go"]), ("a", ["back"])]


def test_a_machine_takes_the_keys_of_a_workflow(lab):
    run = lab.run(
        """
        machine: w
        version: 2.10
        input: {properties: {id: {type: integer}, unit: {default: kg}}}
        output: {text: "{{ state.id }} {{ state.unit }} {{ state.got.size }} {{ run.version }}"}
        events: {go: {properties: {size: {default: big}}}}
        defaults: {max_attempts: 5, backoff: 0}
        idempotency_key: "id-{{ state.id }}"
        states:
          a:
            action: {call: app:flaky, with: {value: null, failures: 4}}
            on: {go: {to: b, save_as: got}}
          b: {terminal: completed}
        """,
        id=7,
    )
    assert lab.dispatch("w", id=7).id == lab.q.send("w:id-7", "go").run_id == run.id
    assert (run.output, len(run.notes)) == ({"text": "7 kg big 2.10"}, 5)


@pytest.mark.parametrize(
    ("ending", "output", "failure"),
    [
        ("completed", {"v": 1}, None),
        ("cancelled", None, None),
        ("failed", None, ("TerminalState", "the machine reached the state 'end'", "end")),
    ],
)
def test_a_terminal_state_ends_the_run(lab, ending, output, failure):
    run = lab.run(
        f"{{machine: w, states: {{a: {{on_done: end}}, end: {{terminal: {ending}}}}}}}", v=1
    )
    assert (run.status, run.output, run.failure) == (ending, output, failure)
    assert (run.current_state, run.waiting_for, run.can_retry) == ("end", [], False)


def test_a_top_level_transition_is_for_states_that_do_not_name_the_event(lab):
    run = lab.run("""
        machine: w
        on: {ping: {set: {by: machine}}}
        states:
          a: {on: {next: b}}
          b: {on: {ping: {if: event_payload.ok, set: {by: state}}}}
    """)
    run.send("ping")
    assert (run.state, run.available_events) == ({"by": "machine"}, ["next", "ping"])
    run.send("next")
    run.send("ping", ok=True)
    with pytest.raises(EventRefused, match=r"condition does not hold: event_payload\.ok"):
        run.send("ping", ok=False)
    assert run.state == {"by": "state"}


def test_the_first_transition_that_is_allowed_is_taken(lab):
    lab.apply(
        """
        machine: w
        states:
          a:
            on:
              go:
                - {if: event_payload.v > 0, guard: app:divides, with: {by: 2}, set: {way: two}}
                - {guard: app:divides, with: {by: 3}, set: {way: three}}
                - {if: event_payload.v > 6, set: {way: big}}
                - {guard: app:divides, with: {by: 5}, set: {way: five}}
        """,
        "def divides(v, by):\n mark('asked', [v, by])\n return v % by == 0",
    )
    run = lab.start("w")
    for v, way in ((6, "two"), (-6, "three"), (7, "big"), (5, "five")):
        assert (run.send("go", v=v), run.state) == ("applied", {"way": way})
    assert lab.project.marks("asked") == [[6, 2], [-6, 3], [7, 2], [7, 3], [5, 2], [5, 3], [5, 5]]
    with pytest.raises(
        EventRefused, match=r"'go' is not allowed in state 'a': the guard .*:divides said no"
    ):
        run.send("go", v=1)


def test_a_transition_does_save_as_then_set_then_steps_then_the_action(lab):
    run = lab.run(
        """
        machine: w
        states:
          a:
            on:
              plain: {}
              go:
                to: b
                save_as: got
                set: {x: "{{ state.got.v + state.x }}", name: "{{ event }}"}
                steps: [set: {y: "{{ state.x * event_payload.v }}"}, unset: [got]]
          b: {action: {call: app:note, with: {value: "{{ [state] }}"}}}
        """,
        x=1,
    )
    assert (run.send("plain", x=9), run.state) == ("applied", {"x": 1})
    run.send("go", v=2)
    lab.work()
    assert run.notes == [[{"x": 3, "name": "go", "y": 6}]]


def test_naming_the_current_state_enters_it_afresh_and_no_to_carries_on(lab):
    run = lab.run("""
        machine: w
        after: [{delay: 1h, to: end}]
        states:
          a:
            action: {call: app:note, with: {value: ["{{ event }}", "{{ event_payload }}"]}}
            on: {again: a, stay: {set: {stayed: true}}}
            after: [{delay: 1m, to: end}]
          end: {terminal: cancelled}
    """)
    lab.advance(10)
    run.send("again", v=1)
    lab.advance(10)
    run.send("stay", v=2)
    lab.advance(49)
    assert run.notes == [[None, {}], ["again", {"v": 1}]]
    assert run.waiting_for == [
        {"kind": "event", "events": ["again", "stay"]},
        {"kind": "timer", "until": at(70), "to": "end"},
        {"kind": "timer", "until": at(3600), "to": "end"},
    ]


BUSY = """
machine: w
on: {quit: end, reset: idle, stop_later: {to: end, interrupt: false}}
states:
  busy:
    action: [delay: 1m, {call: app:note, with: {value: "after {{ event }}"}}]
    on:
      finish: end
      leave: {to: idle, interrupt: true}
      note: {save_as: noted, interrupt: true}
      maybe: [{if: event_payload.now, to: idle, interrupt: true}, {to: end}]
      only_if: {if: event_payload.now, to: idle, interrupt: true}
  idle: {on: {start: busy}}
  end: {terminal: completed}
"""


@pytest.mark.parametrize(
    ("event", "now", "outcome", "at_once", "later", "notes"),
    [
        ("quit", None, "applied", "end", "end", []),
        ("leave", None, "applied", "idle", "idle", []),
        ("maybe", True, "applied", "idle", "idle", []),
        ("note", None, "applied", "busy", "busy", ["after None"]),
        ("maybe", False, "held", "busy", "end", ["after None"]),
        ("finish", None, "held", "busy", "end", ["after None"]),
        ("reset", None, "held", "busy", "idle", ["after None"]),
        ("stop_later", None, "held", "busy", "end", ["after None"]),
    ],
)
def test_an_event_waits_for_the_action_unless_it_interrupts(
    lab, event, now, outcome, at_once, later, notes
):
    run = lab.run(BUSY)
    assert run.waiting_for == [{"kind": "delay", "until": at(60), "step": "delay"}]
    assert (run.send(event, now=now), run.current_state) == (outcome, at_once)
    assert run.held_events == (outcome == "held")
    lab.advance(60)
    assert (run.current_state, run.notes, run.held_events) == (later, notes, 0)


def test_during_an_action_an_event_that_cannot_wait_is_taken_or_refused_now(lab):
    run = lab.run(BUSY)
    with pytest.raises(EventRefused, match="w has no event 'nonsense'"):
        run.send("nonsense")
    with pytest.raises(EventRefused, match="condition does not hold"):
        run.send("only_if", now=False)
    with pytest.raises(EventRefused, match="action is still queued or running"):
        lab.q.send(run.id, "maybe", {"now": False}, expect_state="busy")
    assert lab.q.send(run.id, "leave", expect_state="busy").current_state == "idle"
    with pytest.raises(EventRefused, match="is not allowed in state 'idle'") as refusal:
        run.send("finish")
    valid = ["quit", "reset", "start", "stop_later"]
    assert (refusal.value.current_state, refusal.value.available_events) == ("idle", valid)


def test_an_interrupt_cancels_the_actions_child_and_keeps_the_held_events(lab):
    run = lab.run("""
        machine: w
        states:
          a: {action: [set: {early: 1}, workflow: inner], on: {leave: {to: b, interrupt: true}}}
          b: {on: {add: {save_as: added}}}
        ---
        {workflow: inner, steps: [wait_for: never]}
    """)
    run.send("add", v=2)
    run.send("leave")
    lab.work()
    assert (run.children[0].status, run.state) == ("cancelled", {"early": 1, "added": {"v": 2}})


NAMING = (
    QUIET
    + """
machine: w
events: {yes: {properties: {v: {type: integer, default: 0}}}}
states:
  a:
    action: ACTION
    on: {yes: {to: b, set: {way: "yes {{ event_payload.v }}"}}, never: {if: state.value == 0, to: b}}
    on_done: {to: b, set: {way: done}}
    on_error: {to: b, set: {way: "{{ error.type }}"}}
  b: {terminal: completed}
"""
)


@pytest.mark.parametrize(
    ("action", "value", "written"),
    [
        ("app:note", "yes", {"way": "yes 0"}),
        ("[call: app:note]", "yes", {"way": "yes 0"}),
        ("{call: app:note, save_as: out}", "yes", {"way": "done", "out": "yes"}),
        ("[delay: 0, call: app:note]", "yes", {"way": "done"}),
        ("app:note", None, {"way": "done"}),
        ("app:note", {"k": 1}, {"way": "done", "k": 1}),
        ("app:note", {"k": 1, "_event": None}, {"way": "done", "k": 1}),
        ("app:note", {"k": 1, "_event": "yes", "_event_payload": {"v": 2}}, {"way": "yes 2", "k": 1}),
        ("{call: app:note, save_as: out}", {"k": 1, "_event": "yes"}, {"way": "yes 0", "out": {"k": 1}}),
        ("[set: {_event: yes}, delay: 0, set: {k: 1}]", None, {"way": "yes 0", "k": 1}),
        ("{parallel: [call: app:note]}", {"_event": "yes"}, {"way": "yes 0"}),
        ("{steps: [call: app:note, fail: no], catch: []}", {"_event": "yes"}, {"way": "done"}),
        ("[call: app:note, {fail: no, catch: []}]", {"_event": "yes"}, {"way": "yes 0"}),
        ("{for_each: [1], steps: [call: app:note]}", {"_event": "yes"}, {"way": "done"}),
        ("app:note", "unknown", {"way": "EventRefused"}),
        ("app:note", "never", {"way": "EventRefused"}),
        ("app:note", {"_event": "yes", "_event_payload": {"v": "2"}}, {"way": "InvalidInput"}),
        ("app:broken", "yes", {"way": "PermanentError"}),
    ],
)  # fmt: skip
def test_what_an_action_gives_decides_the_next_transition(lab, action, value, written):
    run = lab.run(NAMING.replace("ACTION", action), value=value)
    assert run.output == {"value": value, **written}


def test_a_child_can_name_the_event_and_a_workflow_keeps_those_keys(lab):
    inner = "---\n{workflow: inner, steps: [set: {_event: yes, _event_payload: {v: 3}, k: 1}]}"
    run = lab.run(NAMING.replace("ACTION", "{workflow: inner}") + inner)
    assert run.output == {"k": 1, "way": "yes 3"}


def test_an_actions_own_event_comes_before_those_that_are_held(lab):
    lab.apply("""
        machine: w
        states:
          a: {action: app:note, on: {own: b, sent: {set: {in: a}}}}
          b: {on_done: c, on: {sent: {set: {in: b}}}}
          c: {on: {sent: {set: {in: c}}}}
    """)
    run = lab.dispatch("w", value="own")
    run.send("sent")
    lab.work()
    assert run.state["in"] == "c"


def test_error_is_known_in_on_error_and_in_the_state_that_it_enters(lab):
    run = lab.run("""
        machine: w
        states:
          a:
            action: {call: app:broken, with: {value: first}}
            on_error: [{if: error.type == 'Other', to: end}, to: b]
          b:
            action: [{call: app:note, with: {value: ["{{ error }}"]}}, {name: again, fail: second}]
            on_error: end
          end: {terminal: failed}
    """)
    error = {"type": "PermanentError", "message": "first is broken", "step": "broken"}
    assert (run.notes, run.failure) == (["first", [error]], ("Failed", "second", "again"))


@pytest.mark.parametrize("more", ["", ", on_error: {if: error.type == 'Other', to: a}"])
def test_without_on_error_retry_runs_the_action_again_with_its_event(lab, more):
    action = "[{call: app:note, with: {value: first}}, call: app:broken]"
    run = lab.run(f"""
        machine: w
        states:
          a: {{on: {{go: b}}}}
          b: {{action: {action}, on: {{ok: c}}{more}}}
          c: {{terminal: completed}}
    """)
    run.send("go", value="sent")
    run.send("ok")
    lab.work()
    assert run.failure == ("PermanentError", "sent is broken", "broken")
    assert (run.current_state, run.can_retry, run.held_events) == ("b", True, 1)
    lab.mend()
    run.retry()
    assert (run.status, run.notes) == ("completed", ["first", "sent", "sent"])


def test_on_error_without_to_ends_the_action_and_stays(lab):
    run = lab.run("""
        machine: w
        states:
          a:
            action: {fail: boom}
            on_error: {set: {problem: "{{ error.message }}"}}
            on: {go: b}
            after: [{delay: 1m, to: b}]
          b: {terminal: completed}
    """)
    assert (run.current_state, run.state) == ("a", {"problem": "boom"})
    assert [wait.kind for wait in run.waiting_for] == ["event", "timer"]


def test_held_events_are_decided_in_order_each_when_the_machine_next_waits(lab):
    lab.apply("""
        machine: w
        states:
          a: {action: {call: app:note, with: {value: ["a {{ event_payload }}"]}}, on: {to_b: b}}
          b: {action: {call: app:note, with: {value: ["b {{ event_payload }}"]}}, on: {to_a: a}}
    """)
    run = lab.dispatch("w")
    for number, event in enumerate(["to_b", "to_b", "to_a", "to_b"]):
        assert (run.send(event, v=number), run.held_events) == ("held", number + 1)
    lab.work()
    assert run.notes == [["a {}"], ["b {'v': 0}"], ["a {'v': 2}"], ["b {'v': 3}"]]
    assert [outcome for _, outcome in run.events] == ["applied", "refused", "applied", "applied"]
    assert "'to_b' is not allowed in state 'b'" in run.entries("event_refused")[0].reason


def test_deferred_events_keep_their_order_and_hold_up_no_others(lab):
    run = lab.run(
        """
        machine: w
        x-log: &log {set: {log: "{{ state.log + [event ~ event_payload.v] }}"}}
        states:
          a: {defer: [x, y], on: {next: b, z: *log}}
          b: {defer: [x], on: {next: c, y: *log}}
          c: {on: {x: *log}}
        """,
        log=[],
    )
    outcomes = [run.send(event, v=number) for number, event in enumerate("xyzxy")]
    assert (outcomes, run.held_events) == (["held", "held", "applied", "held", "held"], 4)
    with pytest.raises(EventRefused, match="in state 'a', and defers it"):
        lab.q.send(run.id, "x", expect_state="a")
    run.send("next")
    assert (run.state["log"], run.held_events) == (["z2", "y1", "y4"], 2)
    run.send("next")
    assert (run.state["log"][3:], run.held_events) == (["x0", "x3"], 0)


def test_events_that_are_still_held_at_the_end_are_refused(lab):
    lab.apply(BUSY)
    run = lab.start("w")
    run.send("reset")
    run.send("quit")
    assert (run.events, run.held_events) == ([("reset", "refused"), ("quit", "applied")], 0)


GUARDED = """
machine: w
defaults: {backoff: [1m], max_attempts: 2}
on: {quit: end, log: {save_as: logged}}
states:
  a: {action: {delay: 1s}, on: {go: {to: b, guard: app:flaky, with: {value: true}}, leave: {to: c, interrupt: true}}}
  b: {on: {back: a}}
  c: {on: {go: {set: {late: true}}}}
  end: {terminal: cancelled}
"""


@pytest.mark.parametrize(
    ("failures", "state", "outcome"), [(1, "b", "applied"), (2, "a", "refused")]
)
def test_on_a_worker_a_guard_is_retried_and_other_events_are_held(lab, failures, state, outcome):
    run = lab.run(GUARDED)
    run.send("go", failures=failures)
    run.send("log", v=1)
    lab.advance(1)
    assert [(wait.kind, wait.until) for wait in run.waiting_for] == [("retry", at(61))]
    assert (run.events, run.state) == ([("go", "held"), ("log", "held")], {})
    lab.advance(60)
    assert (run.current_state, run.events) == (state, [("go", outcome), ("log", "applied")])
    assert (run.notes, run.state) == ([True, True], {"logged": {"v": 1}})


def test_a_guard_that_waits_to_run_again_yields_to_an_interrupt(lab):
    run = lab.run(GUARDED)
    run.send("go", failures=1)
    lab.advance(1)
    assert run.send("leave") == "applied"
    lab.advance(60)
    assert (run.current_state, run.state, run.notes) == ("c", {"late": True}, [True])


YIELDING = """
machine: w
defaults: {backoff: [1m], max_attempts: 2}
x-log: &log {log: "{{ state.log + [event_payload.v | default('done')] }}"}
states:
  a:
    action: {delay: "{{ state.seconds }}"}
    on_done: {set: *log}
    on: {go: {interrupt: true, guard: app:ready, set: *log}}
"""
READY = """
def ready(needs):
    if needs not in marks("ready"):
        raise queuety.RetryLater(60)
    return True
"""


def send_to_worker(lab, run, **payload):
    """In a transaction, the sender leaves the guard to a worker."""
    with engine_for(lab.project.db) as engine, engine.begin() as connection:
        lab.q.send(run.id, "go", payload, connection=connection)
    lab.work()


@pytest.mark.parametrize("seconds", [1, 3], ids=["before it yields", "after it yields"])
def test_the_end_of_an_action_goes_before_an_interrupt_whose_guard_has_yielded(lab, seconds):
    run = lab.run(YIELDING, READY, log=[], seconds=seconds)
    send_to_worker(lab, run, v="first", needs="x")
    lab.advance(2)
    send_to_worker(lab, run, v="second", needs="x")
    lab.advance(2)
    assert run.state["log"] == []
    lab.project.mark("ready", "x")
    lab.advance(60)
    assert run.state["log"] == ["second", "done", "first"]


def test_no_timer_overtakes_the_end_of_an_action_whose_guard_has_yielded(lab):
    run = lab.run(
        """
        machine: w
        x-log: &log {log: "{{ state.log + [event or 'timer'] }}"}
        states:
          a:
            action: {delay: 2s}
            after: [{delay: 1s, interrupt: false, set: *log}]
            on_done: {to: b, guard: app:ready, with: {needs: x}}
            on: {poke: {interrupt: true, set: *log}}
          b: {terminal: completed}
        """,
        READY,
        log=[],
    )
    lab.advance(2)
    run.send("poke")
    lab.project.mark("ready", "x")
    lab.advance(60)
    assert (run.status, run.state["log"]) == ("completed", ["poke"])


def test_interrupts_whose_guards_have_yielded_are_asked_again_oldest_first(lab):
    run = lab.run(YIELDING, READY, log=[], seconds=3600)
    for v in ("first", "second", "third"):
        send_to_worker(lab, run, v=v, needs="x")
        lab.advance(1)
    lab.project.mark("ready", "x")
    lab.advance(60)
    assert run.state["log"] == ["third", "first", "second"]


def test_a_guard_that_raises_in_the_sender_refuses_the_event_with_no_retry(lab):
    run = lab.run(GUARDED)
    lab.advance(1)
    with pytest.raises(EventRefused, match="ConnectionError: attempt 1"):
        run.send("go", failures=1)
    lab.advance(60)
    assert (run.current_state, run.notes, run.held_events) == ("a", [True], 0)


def test_a_refused_transition_sends_nothing_and_keeps_the_action_and_timers(lab):
    run = lab.run("""
        machine: w
        states:
          a:
            action: [delay: 1m, set: {acted: true}]
            after: [{delay: 2m, set: {timed: true}}]
            on:
              go:
                to: b
                interrupt: true
                set: {went: true}
                steps: [{send: ping, target: "listener:k"}, set: {x: "{{ event_payload.absent }}"}]
          b: {terminal: completed}
        ---
        {workflow: listener, steps: [wait_for: ping]}
    """)
    listener = lab.q.dispatch("listener", key="k")
    with pytest.raises(EventRefused, match=r"event_payload\.absent is not defined"):
        run.send("go")
    lab.advance(60)
    lab.advance(60)
    assert (run.state, lab.q.status(listener).status) == ({"acted": True, "timed": True}, "waiting")


def test_a_states_timers_count_from_entering_and_the_machines_from_the_start(lab):
    run = lab.run(
        """
        machine: w
        x-log: &log {log: "{{ state.log + [now] }}"}
        after: [{delay: 100s, set: *log}]
        states:
          a: {on: {go: {to: b, save_as: got}}, after: [{delay: 50s, set: *log}]}
          b:
            after:
              - {delay: "{{ state.got.wait }}", set: *log}
              - {delay: "2027-03-01T13:01:20+01:00", set: *log}
              - {delay: 50s, if: state.log | length > 9, to: a}
        """,
        log=[],
    )
    lab.advance(40)
    run.send("go", wait="30s")
    for _ in range(10):
        lab.advance(10)
    assert (run.state["log"], run.waiting_for) == ([at(70), at(80), at(100)], [])


@pytest.mark.parametrize(("keys", "notes"), [("", []), (", interrupt: false", ["acted"])])
def test_a_timer_interrupts_the_action_by_default(lab, keys, notes):
    run = lab.run(f"""
        machine: w
        states:
          a:
            action: [delay: 2m, {{call: app:note, with: {{value: acted}}}}]
            after: [{{delay: 1m, to: b{keys}}}]
          b: {{terminal: completed}}
    """)
    lab.advance(60)
    lab.advance(60)
    assert (run.notes, run.finished_at) == (notes, at(120 if notes else 60))


def test_a_timer_that_waits_for_the_action_holds_up_no_interrupt_that_expects_the_state(lab):
    run = lab.run("""
        machine: w
        states:
          a:
            action: {delay: 2m}
            after: [{delay: 1m, to: late, interrupt: false}]
            on: {leave: {to: b, interrupt: true, save_as: got}, stay: a}
          b: {on: {stay: b}}
          late: {terminal: failed}
    """)
    lab.advance(61)
    with pytest.raises(EventRefused, match="in state 'a'"):
        lab.q.send(run.id, "stay", expect_state="a")
    assert lab.q.send(run.id, "leave", {"v": 7}, expect_state="a").outcome == "applied"
    lab.advance(120)
    assert (run.current_state, run.state) == ("b", {"got": {"v": 7}})


def test_a_timer_that_waits_for_the_action_ends_with_its_state(lab):
    run = lab.run("""
        machine: w
        states:
          a: {action: {delay: 2m}, on_done: b, after: [{delay: 1m, to: late, interrupt: false}]}
          b: {on: {go: late}}
          late: {terminal: failed}
    """)
    lab.advance(60)
    lab.advance(60)
    assert run.current_state == "b"


@pytest.mark.parametrize(
    "keys", ["on_done: {to: b, set: %s}", "after: [{delay: 0, to: b, set: %s}]", "on_done: {to: b, steps: [set: %s]}"]
)  # fmt: skip
def test_a_transition_that_fails_with_no_sender_to_tell_fails_the_run_whole(lab, keys):
    state = keys % "{x: '{{ state.absent }}'}"
    run = lab.run(f"{{machine: w, states: {{a: {{{state}}}, b: {{terminal: completed}}}}}}")
    assert (run.error.type, run.current_state, run.state) == ("ExpressionError", "a", {})
    assert "state.absent is not defined" in run.error.message


def test_an_action_can_wait_for_an_event_that_its_state_does_not_take(lab):
    run = lab.run("""
        machine: w
        states:
          a: {action: [{wait_for: code, save_as: got}, set: {led_here: "{{ event }}"}], on_done: b}
          b: {terminal: completed}
    """)
    assert (run.send("code", v=4), run.output) == ("applied", {"got": {"v": 4}, "led_here": None})


def test_an_event_that_expects_a_state_is_refused_by_a_paused_machine(lab):
    run = lab.run("{machine: w, states: {a: {on: {go: b}}, b: {terminal: completed}}}")
    run.pause()
    with pytest.raises(EventRefused, match="can't decide it at once"):
        lab.q.send(run.id, "go", expect_state="a")
    run.resume()
    assert (run.current_state, run.held_events) == ("a", 0)


def test_an_event_that_would_pass_max_state_bytes_is_refused(lab):
    run = lab.run(
        "{machine: w, limits: {max_state_bytes: 50}, states: {a: {on: {go: {to: b, save_as: got}}}, b: {terminal: completed}}}"
    )
    with pytest.raises(EventRefused, match="max_state_bytes is 50"):
        run.send("go", v="x" * 40)
    run.send("go", v="x")
    assert run.output == {"got": {"v": "x"}}


def test_a_machine_compensates_the_actions_of_earlier_states_with_their_events(lab):
    run = lab.run("""
        machine: w
        on: {quit: end}
        states:
          idle: {on: {add: adding}}
          adding:
            action: {set: {v: "{{ event_payload.v }}"}, compensate: [{call: app:note, with: {value: "{{ [event, event_payload.v, state.v] }}"}}]}
            on_done: idle
          end: {terminal: cancelled}
    """)
    run.send("add", v=1)
    run.send("add", v=2)
    run.send("quit")
    lab.work()
    assert (run.status, run.notes) == ("cancelled", [["add", 2, 2], ["add", 1, 1]])


def test_a_state_that_no_event_led_into_has_no_event(lab):
    run = lab.run("""
        machine: w
        x-show: &show {call: app:note, with: {value: ["{{ event }}", "{{ event_payload }}"]}}
        states:
          a: {on: {go: b}}
          b: {action: *show, on_done: c}
          c: {action: *show, after: [{delay: 1m, to: d}]}
          d: {action: [*show, set: {_event: own, _event_payload: {v: 2}}], on: {own: e}}
          e: {action: *show}
    """)
    run.send("go", v=1)
    lab.work()
    lab.advance(60)
    assert run.notes == [["go", {"v": 1}], [None, {}], [None, {}], ["own", {"v": 2}]]


def test_the_timers_of_a_state_can_read_the_event_that_led_into_it(lab):
    run = lab.run("""
        machine: w
        states:
          a: {on: {go: b}}
          b: {after: [{delay: "{{ event_payload.wait }}", to: a}]}
    """)
    run.send("go", wait="90s")
    assert run.waiting_for == [{"kind": "timer", "until": at(90), "to": "a"}]


@pytest.mark.parametrize(
    "key", ["on_done: [%s, to: c]", "after: [{delay: 0, <<: %s}, {delay: 1s, to: c}]"]
)
def test_on_done_and_timers_can_have_guards(lab, key):
    state = key % "{to: b, guard: app:broken, with: {value: '{{ state.v }}'}}"
    lab.apply(
        f"{{machine: w, states: {{a: {{{state}}}, b: {{terminal: completed}}, c: {{terminal: cancelled}}}}}}"
    )
    runs = [lab.start("w", v=v) for v in (True, False)]
    assert [run.error.message for run in runs] == ["True is broken", "False is broken"]
    lab.mend()
    for run in runs:
        run.retry()
    lab.advance(1)
    assert [run.current_state for run in runs] == ["b", "c"]


def test_retry_runs_the_action_again_after_its_event_was_not_allowed(lab):
    run = lab.run(
        """
        machine: w
        states:
          a: {on: {go: b}}
          b: {action: app:answer, on: {good: c}}
          c: {terminal: completed}
        """,
        "def answer(ctx, v):\n note(v, ctx)\n return 'good' if marks('mended') else 'goood'",
    )
    run.send("go", v=7)
    lab.work()
    assert (run.error.type, run.error.step) == ("EventRefused", "b")
    assert run.error.message.endswith("Did you mean 'good'? Its events: good.")
    lab.mend()
    run.retry()
    assert (run.current_state, run.notes) == ("c", [7, 7])


def test_an_event_whose_guard_answers_during_a_pause_is_taken_on_resume(lab):
    lab.apply("""
        machine: w
        states:
          a: {action: app:note, on: {go: {to: b, guard: app:slow}}}
          b: {terminal: completed}
    """)
    run = lab.dispatch("w", value=True)
    run.send("go")
    with lab.project.working():
        eventually(lambda: lab.project.marks("started"))
        lab.q.pause(run.id)
        lab.project.mark("released")
        eventually(lambda: lab.q.trace(run.id).tasks[1].status == "succeeded")
    assert (run.status, run.current_state) == ("paused", "a")
    run.resume()
    assert (run.current_state, run.events) == ("b", [("go", "applied")])


def test_a_guard_allows_by_the_truth_of_its_result(lab):
    run = lab.run(
        "{machine: w, states: {a: {on: {go: [{guard: app:note, set: {way: yes}}, set: {way: no}]}}}}"
    )
    for value, way in ((None, "no"), ("false", "yes"), ([], "no"), (2, "yes"), (0, "no")):
        run.send("go", value=value)
        assert run.state == {"way": way}


def test_an_event_that_interrupts_is_not_given_to_a_wait_in_the_action(lab):
    run = lab.run("""
        machine: w
        states:
          a: {action: {wait_for: go, save_as: waited}, on: {go: {to: b, interrupt: true, save_as: taken}}}
          b: {terminal: completed}
    """)
    run.send("go", v=1)
    assert run.output == {"taken": {"v": 1}}


def test_a_first_state_whose_timer_cannot_be_set_fails_the_run_before_its_action(lab):
    run = lab.run(
        """
        machine: w
        states: {a: {action: app:note, after: [{delay: "{{ state.value }}", to: b}]}, b: {terminal: completed}}
    """,
        value="soon",
    )
    assert (run.error.step, run.can_retry, run.notes) == ("a", False, [])
    assert "'soon'" in run.error.message


def test_an_event_is_refused_if_set_fails_after_its_guard_has_allowed_it(lab):
    run = lab.run(
        """
        machine: w
        states:
          a: {on: {go: {to: b, guard: app:note, set: {v: "{{ event_payload.v }}"}}}}
          b: {terminal: completed}
    """,
        value=True,
    )
    with pytest.raises(EventRefused, match=r"event_payload\.v is not defined"):
        run.send("go")
    run.send("go", v=1)
    assert run.output == {"value": True, "v": 1}


GATED = """
def gated(name):
    mark(f"{name} started")
    hold_until(f"{name} may end")
    return True
"""


@pytest.mark.parametrize("order", [("guard", "action"), ("action", "guard")], ids="-".join)
def test_a_pause_does_not_let_the_end_of_an_action_overtake_a_running_guard(lab, order):
    lab.apply(
        """
        machine: w
        states:
          a:
            action: {call: app:gated, with: {name: action}}
            on_done: done
            on:
              later: {save_as: later}
              go: {to: left, interrupt: true, guard: app:gated, with: {name: guard}, save_as: got}
          done: {on: {later: done, go: done}}
          left: {on: {later: {save_as: later}}}
        """,
        GATED,
    )
    run, project = lab.dispatch("w"), lab.project
    run.send("later", v=1)
    with engine_for(project.db) as engine, engine.begin() as connection:
        lab.q.send(run.id, "go", {"v": 2}, connection=connection)
    with project.working(concurrency=2):
        eventually(lambda: project.marks("action started") and project.marks("guard started"))
        lab.q.pause(run.id)
        for count, name in enumerate(order, 1):
            project.mark(f"{name} may end")
            eventually(lambda count=count: len(run.entries("step_completed")) == count)
    run.resume()
    assert (run.current_state, run.state) == ("left", {"got": {"v": 2}, "later": {"v": 1}})
