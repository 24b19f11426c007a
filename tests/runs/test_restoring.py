"""`rewind`, `fork` and `import` go by what was recorded, and land on the entry that was asked for."""

import json

import pytest

from queuety import InvalidInput, Queuety
from queuety.definitions.templates import evaluate
from queuety.records import restore_points
from queuety.store.transaction import Transaction

HANDLERS = """
def work(name, n, ctx):
    mark("calls", [ctx.run_id, name])
    return {name: n * len(name)}
"""
WORKFLOW = """
    workflow: w
    x-work: &work {call: app:work}
    steps:
      - set: {a: "{{ state.n + 1 }}", spare: 1}
      - {unset: [spare], save_as: gone}
      - {<<: *work, with: {name: first}}
      - parallel:
          - steps: [set: {b: "{{ state.a * 2 }}"}, {<<: *work, with: {name: left}}]
          - {name: right, <<: *work, with: {name: right}}
          - {steps: [append: {log: "{{ state.right }}"}], depends_on: [right], save_as: inner}
        save_as: both
      - for_each: [x, yy, zzz]
        concurrency: 2
        steps: [set: {own: "{{ item }}"}, {<<: *work, with: {name: "{{ state.own }}"}}]
        save_as: each
      - repeat: [append: {log: "{{ iteration }}"}, {if: iteration == 1, set: {once: true}}]
        until: iteration == 2
      - {fail: oops, catch: [set: {caught: "{{ error.message }}"}]}
      - {workflow: child, with: {n: "{{ state.b }}"}, save_as: answer}
    finally: [set: {last: "{{ run.status }}"}]
    ---
    {workflow: child, steps: [set: {m: "{{ state.n + 100 }}"}]}
"""
MACHINE = """
    machine: w
    states:
      one:
        on_done: {to: two, set: {a: "{{ state.n }}"}, steps: [append: {log: 1}, set: {b: 2}]}
      two:
        action: [{call: app:work, with: {name: first}}, set: {_event: go, _event_payload: {v: 7}}]
        on: {go: {to: three, guard: app:work, with: {name: guard}, save_as: sent}}
      three: {action: [fail: oops], on_error: {to: four, set: {why: "{{ error.message }}"}}}
      four: {terminal: completed}
"""


def calls_of(project, run):
    return [name for id, name in project.marks("calls") if id == run]


@pytest.mark.parametrize("ballast", ["", "x" * 60_000], ids=["small", "large"])
@pytest.mark.parametrize("definition", [WORKFLOW, MACHINE], ids=["workflow", "machine"])
def test_from_any_entry_it_does_exactly_what_was_left(project, monkeypatch, definition, ballast):
    monkeypatch.setattr(restore_points, "CHECKPOINT_EVERY", 10)
    project.apply(definition, HANDLERS)
    q, whole = project.q, project.finish("w", {"n": 3, "ballast": ballast}, concurrency=1)
    timeline, calls = q.timeline(whole.id), calls_of(project, whole.id)
    assert whole.status == "completed"
    forks = {entry.id: q.fork(whole.id, entry.id) for entry in timeline}
    project.drain()
    for entry, fork in forks.items():
        assert q.timeline(fork)[:entry] == timeline[:entry]
        (forked,) = [each.id for each in q.timeline(fork) if each.kind == "forked"]
        assert q.state_at(fork, forked) == q.state_at(whole.id, entry), entry
        done = sum("attempt" in each for each in timeline[:entry])
        assert sorted(calls_of(project, fork)) == sorted(calls[done:]), entry
        assert q.status(fork).state == whole.state, entry


@pytest.mark.parametrize("definition", [WORKFLOW, MACHINE], ids=["workflow", "machine"])
def test_one_run_goes_back_to_each_of_its_entries_in_turn(local_project, definition):
    local_project.apply(definition, HANDLERS)
    q, whole = local_project.q, local_project.finish("w", {"n": 5})
    for entry in range(whole.last_entry, 0, -1):
        rewound = q.status(whole.id).last_entry + 1
        q.rewind(whole.id, entry)
        assert q.timeline(whole.id, after=rewound - 1)[0].to == entry
        assert q.state_at(whole.id, rewound) == q.state_at(whole.id, entry), entry
        local_project.drain()
        assert q.status(whole.id).state == whole.state, entry


SUM = """{workflow: w, steps: [set: {b: "{{ state.n + 1 }}"}, wait_for: go, set: {c: "{{ state.b }}"}]}"""


def test_an_edited_expression_changes_nothing_that_has_happened(project):
    project.apply(SUM)
    q = project.q
    edited = json.dumps(q.export(q.dispatch("w", {"n": 1}))).replace("n + 1", "n + 2")
    run = q.import_run(json.loads(edited))
    assert q.status(run).state == q.state_at(run, 3) == q.rewind(run, 3).state == {"n": 1, "b": 2}
    assert q.rewind(run, 2).state == {"n": 1, "b": 3}  # the step starts anew


def test_an_edit_that_makes_a_step_another_is_refused(local_project):
    local_project.apply(SUM)
    exported = local_project.q.export(local_project.q.dispatch("w", {"n": 1}))
    exported["definitions"][0]["content"]["steps"][0] = {"set": {"other": 1}}
    with pytest.raises(InvalidInput, match=r"edited so that steps\[0] is another step"):
        local_project.q.import_run(exported)


def test_an_export_may_pass_through_a_json_tool_but_its_values_may_not_change(local_project):
    local_project.apply(SUM)
    q = local_project.q
    text = json.dumps(q.export(q.dispatch("w", {"n": 1.0, "text": "abc" * 1000})), sort_keys=True)
    assert q.status(q.import_run(json.loads(text.replace('"n": 1.0', '"n": 1')))).state["b"] == 2
    with pytest.raises(InvalidInput, match="one of its values was edited"):
        q.import_run(json.loads(text.replace("abc", "xyz")))
    with pytest.raises(InvalidInput, match="a value is missing"):
        q.import_run(json.loads(text) | {"values": []})


@pytest.mark.parametrize(
    ("definition", "kind"),
    [
        ("{workflow: w, deadline: 1h, steps: [wait_for: go]}", "deadline_set"),
        (
            "{machine: w, after: [{delay: 1h, to: b}], states: {a: {}, b: {terminal: failed}}}",
            "timer_set",
        ),
        (
            "{machine: w, states: {o: {on_done: a}, a: {after: [{delay: 1h, to: b}]}, b: {terminal: failed}}}",
            "timer_set",
        ),
    ],
)
def test_a_timer_keeps_its_time_only_if_it_had_been_set(local_project, definition, kind):
    local_project.apply(definition)
    local_project.freeze_clock()
    q = local_project.q
    run = q.dispatch("w")
    was_set = local_project.kinds(run).index(kind) + 1
    local_project.advance(7200)
    early = range(1, was_set)
    forks = [q.fork(run, entry) for entry in (*early, was_set)]
    local_project.drain()
    assert [q.status(fork).status for fork in forks] == ["waiting"] * len(early) + ["failed"]
    local_project.advance(3600)
    assert {q.status(fork).status for fork in forks} == {"failed"}


def test_restoring_evaluates_nothing(local_project, monkeypatch):
    local_project.apply(SUM.replace("state.n + 1", "state.n | round"))
    q = local_project.q
    run = q.dispatch("w", {"n": 2.4})
    monkeypatch.setattr("queuety.definitions.expressions.Expression.evaluate", None)
    monkeypatch.setattr(evaluate, "evaluator", None)
    copies = q.fork(run, 3), q.import_run(q.export(run)), q.rewind(run, 3).id
    assert [q.status(each).state["b"] for each in copies] == [2, 2, 2]


def test_a_rewind_reads_as_much_after_a_long_history_as_after_a_short_one(project, monkeypatch):
    monkeypatch.setattr(restore_points, "CHECKPOINT_EVERY", 20)
    project.apply("{machine: m, states: {a: {on: {tick: {set: {n: '{{ event_payload.n }}'}}}}}}")
    q, rows, read = project.q, [], Transaction.all
    run = q.dispatch("m")
    for n in range(100):
        q.send(run, "tick", {"n": n})
    monkeypatch.setattr(Transaction, "all", lambda *it, **by: count(read(*it, **by)))

    def count(found):
        rows.extend(found)
        return found

    assert q.rewind(run, 2 + 3 * 95).state == {"n": 94}
    assert len(rows) < 15


def test_a_step_that_starts_a_run_starts_it_again_only_if_it_had_not(local_project):
    local_project.apply(
        "{workflow: w, steps: [start: o]}\n---\n{workflow: o, steps: [set: {a: 1}]}"
    )
    q = local_project.q
    run = q.dispatch("w")
    assert local_project.kinds(run)[1:3] == ["step_started", "run_started"]
    assert [len(q.list_runs(parent_id=q.fork(run, entry))) for entry in (2, 3)] == [1, 0]


def test_a_retry_that_is_rewound_halfway_revives_the_other_steps_too(local_project):
    local_project.apply(
        """
        workflow: w
        steps:
          - parallel:
              - {wait_for: a, timeout: 1s, save_as: a}
              - {wait_for: b, timeout: 1s, save_as: b}
            need: any
          - set: {done: true}
        """
    )
    local_project.freeze_clock()
    q = local_project.q
    run = q.dispatch("w")
    local_project.advance(2)
    failed = q.status(run).last_entry
    for entry in range(failed + 1, q.retry(run).last_entry + 1):
        fork = q.fork(run, entry)
        assert q.send(fork, "b", {"entry": entry}).outcome == "applied"
        assert q.status(fork).state == {"b": {"entry": entry}, "done": True}


def test_a_retry_that_is_rewound_halfway_keeps_its_order(local_project):
    local_project.apply("""
        workflow: w
        steps:
          - for_each: "{{ state.items }}"
            steps: [fail: "gave up at {{ item }}"]
            need: 2
    """)
    q, run = local_project.q, local_project.finish("w", {"items": [4, 16, 9]}).id
    failed = q.status(run).last_entry
    retried = q.retry(run)
    forks = [q.fork(run, entry) for entry in range(failed + 1, retried.last_entry + 1)]
    assert {q.status(each).error.message for each in [run, *forks]} == {"gave up at 16"}


def test_a_branch_that_is_skipped_on_retry_keeps_what_its_catch_wrote(local_project):
    local_project.freeze_clock(3600)
    local_project.apply("""
        workflow: w
        steps:
          - parallel:
              - if: now < '1970-01-01T01:01:00Z'
                fail: too early
                catch: [set: {tried: "{{ state.n }}"}, fail: "{{ error }}"]
              - {steps: [delay: 3m, set: {won: 2}]}
            save_as: outputs
    """)
    q, run = local_project.q, local_project.finish("w", {"n": 7}).id
    local_project.advance(60)
    q.retry(run)
    (skipped,) = [entry.id for entry in q.timeline(run) if entry.kind == "step_skipped"]
    fork = q.fork(run, skipped)
    local_project.advance(180)
    state = {"n": 7, "tried": 7, "won": 2, "outputs": [None, {"won": 2}]}
    assert q.status(run).state == q.status(fork).state == state


def test_a_copy_that_waits_for_a_run_which_is_gone_fails_with_that_cause(local_project):
    local_project.apply("""
        {workflow: w, steps: [{start: other, save_as: id}, wait_for_runs: state.id]}
        ---
        {workflow: other, steps: [wait_for: go]}
    """)
    q, waiting = local_project.q, local_project.finish("w")
    with Queuety(local_project.folder / "elsewhere.db") as elsewhere:
        error = elsewhere.status(elsewhere.import_run(q.export(waiting.id))).error
    assert (error.type, waiting.state["id"] in error.message) == ("NotFound", True)
    assert q.status(q.fork(waiting.id)).status == "waiting"


@pytest.mark.parametrize("keys", [1, 400], ids=["small", "in segments"])
@pytest.mark.parametrize("around", ["steps: STEPS", "parallel: [steps: STEPS]"])
def test_a_key_that_comes_back_goes_last_in_the_state_and_its_history(local_project, keys, around):
    steps = around.replace("STEPS", "[unset: [n], set: {m: 1}, set: {n: 2}]")
    local_project.apply(f"{{workflow: w, steps: [{steps}]}}")
    ballast = {f"key {n}": "x" * 8 for n in range(keys)}
    done = local_project.finish("w", {"n": 1, **ballast})
    shown = local_project.q.state_at(done.id, done.last_entry)
    assert list(done.state) == list(shown) == [*ballast, "m", "n"]
