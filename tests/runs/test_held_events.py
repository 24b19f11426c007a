"""An event that was acknowledged as held is taken, still held, or visibly refused."""

import json

import pytest

from queuety import EventRefused
from tests.support.project import engine_for

MACHINE = """
machine: m
on: {abort: gone}
states:
  working: {action: app:work, on_done: idle}
  idle:
    on:
      note: {set: {notes: "{{ state.notes + [event_payload.text] }}"}}
      close: {to: gone, guard: app:never}
  gone: {terminal: cancelled}
"""
HANDLERS = "def work(): pass\ndef never(): return False"


def post(project, run, *event):
    with engine_for(project.db) as engine, engine.begin() as connection:
        assert project.q.send(run, *event, connection=connection).outcome == "held"


def test_a_refusal_that_the_sender_never_hears_shows_everywhere(project, caplog):
    project.apply(MACHINE, HANDLERS)
    q = project.q
    run = q.dispatch("m", {"notes": []})
    assert q.send(run, "close").outcome == "held"
    post(project, run, "note", {"txet": "typo"})
    assert [each.held_events for each in (q.status(run), *q.list_runs())] == [2, 2]
    project.drain()

    status = q.status(run)
    assert (status.held_events, status.refused_events) == (0, 2)
    last = status.last_refusal
    assert last.event == "note"
    assert "event_payload.text is not defined" in last.reason
    assert q.timeline(run)[last.entry - 1].reason == last.reason
    logged = [it.fields for it in caplog.records if getattr(it, "event", "") == "event_refused"]
    assert [(it["run"], it["event_name"]) for it in logged] == [(run, "close"), (run, "note")]
    for window in ("1h", None):
        assert q.metrics(window).refused_events == {"m": 2}
    assert {each.handler.partition(":")[2] for each in q.metrics().handlers} == {"work", "never"}
    assert q.status(q.fork(run)).refused_events == 2


def test_the_command_line_shows_the_last_cause(local_project):
    local_project.apply(MACHINE, HANDLERS)
    run = local_project.finish("m", {"notes": []}).id
    post(local_project, run, "note", {})
    log = local_project.cli("work", "--drain", "--log-format", "json").stderr
    (line,) = [it for it in map(json.loads, log.splitlines()) if it["event"] == "event_refused"]
    assert (line["level"], line["run"], line["name"]) == ("warning", run, "m")
    assert "event_payload.text is not defined" in local_project.cli("status", run).stdout


@pytest.mark.parametrize("event", ["note", "close"])
def test_a_refusal_that_the_sender_hears_is_not_counted(local_project, event):
    local_project.apply(MACHINE, HANDLERS)
    q = local_project.q
    run = local_project.finish("m", {"notes": []}).id
    with pytest.raises(EventRefused):
        q.send(run, event)
    assert (q.status(run).refused_events, q.metrics().refused_events) == (0, {})


def test_events_that_are_held_when_the_run_ends_are_counted(local_project):
    local_project.apply("{workflow: w, steps: [wait_for: a, wait_for: b]}")
    q = local_project.q
    run = q.dispatch("w")
    for event in ("b", "b", "a"):
        q.send(run, event)
    assert (
        q.status(run).last_refusal.reason == "the run ended as completed before it took the event"
    )
    assert (q.status(run).refused_events, q.metrics().refused_events) == (1, {"w": 1})


@pytest.mark.parametrize("to_the_pause", [True, False])
def test_an_interrupt_to_a_paused_machine_is_counted_and_outlives_a_rewind(project, to_the_pause):
    project.apply(MACHINE, HANDLERS)
    q = project.q
    run = project.finish("m", {"notes": []}).id
    entry = q.pause(run).last_entry
    assert q.send(run, "abort").outcome == "held"
    assert q.status(run).held_events == 1
    if q.rewind(run, entry if to_the_pause else entry - 1).status == "paused":
        assert q.status(run).held_events == 1
        q.resume(run)
    assert q.status(run).current_state == "gone"


def test_rewinding_to_and_fro_neither_loses_nor_doubles_a_held_event(local_project):
    local_project.apply(MACHINE, HANDLERS)
    q = local_project.q
    run = local_project.finish("m", {"notes": []}).id
    before = q.pause(run).last_entry
    q.send(run, "note", {"text": "once"})
    after = q.status(run).last_entry
    assert [q.rewind(run, entry).held_events for entry in (before, after, before)] == [1, 1, 1]
    assert q.resume(run).state == {"notes": ["once"]}


def test_an_event_that_comes_after_an_items_timeout_finds_it_fired(project):
    project.freeze_clock()
    project.apply("""
        workflow: w
        steps:
          - for_each: [1]
            steps: [{wait_for: go, timeout: 1m, catch: [set: {late: true}]}]
            save_as: out
          - wait_for: go
    """)
    run = project.finish("w").id
    project.clock.now += 61
    project.q.send(run, "go", {"n": 4})
    assert project.q.status(run).output == {"out": [{"late": True}], "n": 4}


TIMED = {
    "timeout": "{workflow: w, steps: [{wait_for: go, timeout: 1m, catch: [set: {by: timer}]}]}",
    "item": """{workflow: w, output: {by: "{{ state.out[0].by }}"}, steps: [
        {for_each: [1], save_as: out,
        steps: [{wait_for: go, timeout: 1m, catch: [set: {by: timer}]}]}]}""",
    "race": """{workflow: w, steps: [
        {parallel: [wait_for: go, steps: [delay: 1m, set: {by: timer}]], need: any}]}""",
    "deadline": "{workflow: w, deadline: 1m, steps: [wait_for: go], on_failure: [set: {by: timer}]}",
    **{
        name: f"""{{machine: w, states: {{
            a: {{on: {{go: {{to: b, interrupt: {interrupt}, set: {{by: event}}}}}},
                after: [{{delay: 1m, to: b, set: {{by: timer}}}}]}},
            b: {{terminal: completed}}}}}}"""
        for name, interrupt in (("machine", "false"), ("interrupt", "true"))
    },
}


@pytest.mark.parametrize("shape", TIMED)
@pytest.mark.parametrize(("sent_after", "winner"), [(59, "event"), (61, "timer")])
@pytest.mark.parametrize("posted", [False, True])
def test_a_pause_keeps_events_and_timers_in_order(local_project, shape, sent_after, winner, posted):
    local_project.freeze_clock()
    local_project.apply(TIMED[shape])
    q = local_project.q
    run = local_project.finish("w").id
    q.pause(run)
    local_project.clock.now += sent_after
    post(local_project, run, "go", {"by": "event"}) if posted else q.send(
        run, "go", {"by": "event"}
    )
    local_project.advance(100)
    q.resume(run)
    local_project.drain()
    status = q.status(run)
    assert (status.output or status.state)["by"] == winner


def test_an_event_that_was_behind_a_timer_reaches_its_wait_afterwards(local_project):
    local_project.freeze_clock()
    local_project.apply("{workflow: w, steps: [{parallel: [wait_for: go, delay: 1m]}]}")
    q = local_project.q
    run = local_project.finish("w").id
    q.pause(run)
    local_project.clock.now += 61
    q.send(run, "go", {"n": 8})
    q.resume(run)
    local_project.drain()
    assert q.status(run).output == {"n": 8}


@pytest.mark.parametrize("posted", [False, True])
def test_every_timer_that_was_due_fires_before_an_event(project, posted):
    project.freeze_clock(1_800_000_000)  # 08:00
    project.apply("""
        machine: m
        on: {go: {set: {seen: "{{ state.place }}"}}}
        states:
          a: {after: [{delay: 1m, to: b, set: {place: b}}]}
          b: {after: [{delay: "2027-01-15T08:02:00Z", to: c, set: {place: c}}]}
          c: {after: [{delay: "2027-01-15T08:03:00Z", to: d, set: {place: d}}]}
          d: {}
    """)
    run = project.finish("m").id
    project.clock.now += 3600
    if posted:
        post(project, run, "go")
        project.drain()
    else:
        assert project.q.send(run, "go").outcome == "applied"
    assert project.q.status(run).state == {"place": "d", "seen": "d"}


@pytest.mark.parametrize(("sent_after", "state"), [(30, "sent"), (90, "timed")])
def test_an_event_and_a_timer_that_wait_for_an_action_keep_their_order(
    local_project, sent_after, state
):
    local_project.freeze_clock()
    local_project.apply("""
        machine: m
        states:
          a: {action: {delay: 2m}, on: {go: sent}, after: [{delay: 1m, to: timed, interrupt: false}]}
          sent: {}
          timed: {}
    """)
    run = local_project.finish("m").id
    local_project.advance(sent_after)
    local_project.q.send(run, "go")
    local_project.advance(120)
    assert local_project.q.status(run).current_state == state


def test_an_interrupt_overtakes_only_an_action(local_project):
    local_project.apply("""
        machine: m
        states:
          a:
            on:
              ping: {set: {pinged: true}}
              done: {to: b, interrupt: true}
          b: {terminal: completed}
    """)
    q = local_project.q
    run = q.dispatch("m")
    q.pause(run)
    assert [q.send(run, event).outcome for event in ("ping", "done")] == ["held", "held"]
    assert q.resume(run).output == {"pinged": True}


@pytest.mark.parametrize(
    ("second", "held", "state"),
    [
        ("{defer: [ping], on: {go: a}}", 1, {}),
        ("{action: {wait_for: ping}, on: {go: a}}", 0, {"n": 2}),
    ],
)
def test_a_held_interrupt_is_an_ordinary_event_in_the_next_state(
    local_project, second, held, state
):
    local_project.apply(f"""
        machine: m
        states:
          a: {{on: {{ping: {{to: b, interrupt: true}}}}}}
          b: {second}
    """)
    q = local_project.q
    run = q.dispatch("m")
    q.pause(run)
    for n in (1, 2):
        q.send(run, "ping", {"n": n})
    status = q.resume(run)
    assert (status.current_state, status.refused_events) == ("b", 0)
    assert (status.held_events, status.state) == (held, state)


@pytest.mark.parametrize(
    "guarded",
    ["on_done: {to: lost, guard: app:down}", "after: [{delay: 1s, to: lost, guard: app:down}]"],
)
def test_a_guard_that_waits_for_its_retry_yields_to_a_timer(local_project, guarded):
    local_project.freeze_clock()
    local_project.apply(
        f"""
        machine: m
        defaults: {{backoff: 1h}}
        after: [{{delay: 5s, to: b}}]
        states:
          a: {{{guarded}}}
          b: {{on: {{go: won}}}}
          won: {{}}
          lost: {{}}
        """,
        "def down(): mark('asked'); raise OSError",
    )
    run = local_project.finish("m").id
    local_project.advance(2)
    assert local_project.q.send(run, "go").outcome == "held"
    local_project.advance(4)
    assert local_project.q.status(run).current_state == "won"
    assert len(local_project.marks("asked")) == 1


@pytest.mark.parametrize(
    "definition",
    [
        "{workflow: w, steps: [parallel: [{wait_for: go, match: event_payload.n > 1}, LATE]]}",
        """{machine: w, states: {a: {action:
            {parallel: [{wait_for: go, match: event_payload.n > 1}, LATE]}}}}""",
    ],
)
def test_a_posted_event_that_was_behind_a_second_timer_reaches_its_wait(local_project, definition):
    local_project.freeze_clock(1_800_000_000)  # 08:00
    late = "steps: [delay: 1m, delay: '2027-01-15T08:02:00Z', set: {slept: true}]"
    local_project.apply(definition.replace("LATE", late))
    run = local_project.finish("w").id
    local_project.q.send(run, "go", {"odd": True})
    local_project.clock.now += 3600
    post(local_project, run, "go", {"n": 2})
    local_project.drain()
    assert list(local_project.q.status(run).state.items()) == [("slept", True), ("n", 2)]
    assert local_project.kinds(run).count("match_failed") < 10


def test_a_run_holds_only_so_many_events(local_project, monkeypatch):
    monkeypatch.setattr("queuety.engine.inbox.MAX_HELD_EVENTS", 2)
    local_project.apply(MACHINE, HANDLERS)
    q = local_project.q
    run = q.dispatch("m")
    q.pause(run)
    assert [q.send(run, event).outcome for event in ("note", "abort")] == ["held", "held"]
    with pytest.raises(EventRefused, match="already holds 2 events"):
        q.send(run, "note")


def test_an_event_whose_interrupt_does_not_apply_waits_for_the_action(local_project):
    local_project.apply("""
        machine: m
        states:
          a:
            action: [wait_for: ready]
            on:
              go: [{if: state.done is defined, to: b}, {if: false, to: b, interrupt: true}]
          b: {terminal: completed}
    """)
    q = local_project.q
    run = q.dispatch("m")
    assert q.send(run, "go").outcome == "held"
    q.send(run, "ready", {"done": 1})
    assert q.status(run).output == {"done": 1}


def test_an_event_to_a_machine_that_ends_in_the_same_turn_is_refused(local_project):
    local_project.freeze_clock()
    local_project.apply("""
        machine: m
        after: [{delay: 1m, to: lost}]
        states:
          a: {action: {set: {a: 1}, compensate: [set: {a: 0}]}, on: {go: a}}
          lost: {terminal: failed}
    """)
    run = local_project.finish("m").id
    local_project.clock.now += 61
    with pytest.raises(EventRefused, match="ended as failed before it took the event"):
        local_project.q.send(run, "go")
    assert local_project.q.status(run).refused_events == 0


def test_an_event_whose_guard_has_yielded_keeps_its_place_among_the_others(local_project):
    local_project.freeze_clock()
    local_project.apply(
        """
        machine: m
        defaults: {backoff: [1m]}
        states:
          a:
            on:
              go: {guard: app:picky, interrupt: true, set: {seen: "{{ state.seen + [event_payload.n] }}"}}
        """,
        "def picky(n): mark('asked'); assert len(marks('asked')) > 1; return True",
    )
    run = local_project.finish("m", {"seen": []}).id
    for numbers in ([1, 2], [3]):
        local_project.clock.now += 1
        for n in numbers:
            post(local_project, run, "go", {"n": n})
        local_project.drain()
    assert local_project.q.status(run).state == {"seen": [3, 1, 2]}


def test_an_ordinary_event_whose_guard_has_yielded_waits_for_the_next_action(local_project):
    local_project.freeze_clock()
    local_project.apply(
        """
        machine: m
        defaults: {backoff: [1h]}
        states:
          a:
            on:
              ping: {guard: app:down}
              leave: {to: b, interrupt: true}
          b:
            action: [delay: 1m, set: {acted: true}]
            on: {ping: {to: c, interrupt: true}}
          c: {}
        """,
        "def down(): raise OSError",
    )
    q, run = local_project.q, local_project.finish("m").id
    post(local_project, run, "ping", {})
    local_project.drain()
    assert q.send(run, "leave").outcome == "applied"
    assert (q.status(run).current_state, q.status(run).held_events) == ("b", 1)
    local_project.advance(60)
    assert (q.status(run).current_state, q.status(run).state) == ("c", {"acted": True})
