"""The steps `workflow`, `start`, `send` and `wait_for_runs`."""

import pytest

from tests.language.lab import at

CLERK = """
workflow: clerk
steps: [wait_for: end, {fail: {type: Lost, message: "{{ state.who }} lost"}, if: not state.ok}]
output: {by: "{{ state.who }}"}
"""


def test_a_child_gets_only_its_with_and_gives_its_output(lab):
    for run in lab.everywhere(
        """
        - {workflow: inner, save_as: bare}
        - {workflow: inner, with: "{{ {'v': state.n} }}", save_as: whole}
        - {workflow: inner, with: {v: "{{ state.n + 1 }}"}}
        - {call: app:note, with: {value: "{{ [state.bare.got, state.whole.got, state.got, state.parent] }}"}}
        """,
        """
        workflow: inner
        steps: [unset: [spare]]
        output: {got: "{{ state }}", parent: "{{ run.parent_id }}"}
        """,
    ):
        assert run.notes == [[{}, {"v": run.n}, {"v": run.n + 1}, run.id]]


@pytest.mark.parametrize(
    "step", ["workflow: strict", "start: strict", "send: go, target: 'strict:k'"]
)
@pytest.mark.parametrize(("payload", "cause"), [({"v": "1"}, ".v is not valid"), ([1], "")])
def test_a_payload_that_does_not_fit_fails_the_step(lab, step, payload, cause):
    lab.apply(f"""
        {{workflow: w, steps: [{{name: it, {step}, with: "{{{{ state.payload }}}}"}}]}}
        ---
        workflow: strict
        input: &schema {{type: object, properties: {{v: {{type: integer}}}}}}
        events: {{go: *schema}}
        steps: [wait_for: go]
    """)
    lab.q.dispatch("strict", key="k")
    run = lab.start("w", payload=payload)
    assert (run.error.type, run.error.step, run.children) == ("InvalidInput", "it", [])
    assert cause in run.error.message


def test_a_childs_failure_or_cancel_is_the_error_of_the_step(lab):
    lab.apply("{workflow: w, steps: [{name: hire, workflow: clerk}]}\n---" + CLERK)
    failed, cancelled = lab.start("w"), lab.start("w")
    child = cancelled.children[0]
    assert cancelled.waiting_for == [{"kind": "runs", "runs": [child.id], "step": "hire"}]
    failed.children[0].send("end", who="ann", ok=False)
    child.cancel()
    assert failed.failure == ("Lost", "ann lost", "hire")
    assert cancelled.failure == ("Cancelled", f"run {child.id} was cancelled", "hire")


def test_retry_starts_a_new_child_in_place_of_a_cancelled_one(lab):
    run = lab.run("{workflow: w, steps: [{workflow: clerk, with: {who: bob}}]}\n---" + CLERK)
    run.children[0].cancel()
    run.retry()
    run.children[1].send("end", ok=True)
    lab.work()
    assert run.output == {"by": "bob"}


def test_a_child_that_loses_a_race_or_whose_block_is_caught_is_cancelled(lab):
    run = lab.run(
        """
workflow: w
steps:
  - {need: any, parallel: [workflow: clerk, delay: 1m]}
  - {parallel: [workflow: clerk, steps: [delay: 1m, fail: no]], catch: []}
  - workflow: clerk
---"""
        + CLERK
    )
    lab.advance(60)
    lab.advance(60)
    assert [child.status for child in run.children] == ["cancelled", "cancelled", "waiting"]


def test_a_started_run_lives_on_its_own_and_its_key_makes_it_one(lab):
    lab.apply("""
        workflow: w
        steps:
          - {start: door, key: "{{ state.key }}", with: {by: "{{ state.who }}"}, save_as: id}
          - fail: no
        ---
        {machine: door, states: {shut: {on: {open: ajar}}, ajar: {terminal: completed}}}
    """)
    first, again, other = (
        lab.start("w", key=key, who=who) for key, who in ((1, "ann"), (1, "bob"), (2, "cy"))
    )
    assert first.state["id"] == again.state["id"] != other.state["id"]
    (door,) = first.children
    assert (door.id, door.idempotency_key, door.status) == (first.state["id"], "1", "waiting")
    assert (door.state, other.children[0].state) == ({"by": "ann"}, {"by": "cy"})


def test_a_run_started_without_a_key_has_that_of_its_definition(lab):
    run = lab.run("""
        workflow: w
        steps: [{for_each: [1, 1, 2], steps: [{start: keyed, with: {v: "{{ item }}"}}], save_as: ids}]
        ---
        {workflow: keyed, idempotency_key: "v{{ state.v }}", steps: [fail: no]}
    """)
    assert run.output["ids"] == [lab.q.status(f"keyed:v{v}").id for v in (1, 1, 2)]


def test_start_send_and_wait_for_runs_work_in_any_place(lab):
    for run in lab.everywhere(
        """
        - {start: clerk, key: "k{{ state.n }}", save_as: id}
        - {send: end, target: "clerk:k{{ state.n }}", with: {who: "{{ state.n }}", ok: true}, save_as: sent}
        - {wait_for_runs: state.id, save_as: outputs}
        - {call: app:note, with: {value: "{{ [state.sent, state.outputs] }}"}}
        """,
        CLERK,
    ):
        assert run.notes == [[None, [{"by": run.n}]]]


@pytest.mark.parametrize("step", ["send: end, target: '{{ state.id }}'", "wait_for_runs: state.id"])
def test_a_run_that_does_not_exist_fails_the_step(lab, step):
    run = lab.run(f"{{workflow: w, steps: [{{{step}}}]}}\n---" + CLERK, id="clerk:nobody")
    assert (run.error.type, "nobody" in run.error.message) == ("NotFound", True)


def awaiting(lab, keys):
    lab.apply(
        f"{{workflow: w, steps: [{{wait_for_runs: state.ids, {keys}, save_as: out}}]}}\n---{CLERK}"
    )
    clerks = {who: lab.dispatch("clerk", who=who) for who in "abc"}
    return lab.start("w", ids=[clerk.id for clerk in clerks.values()]), clerks


@pytest.mark.parametrize(
    ("need", "ends", "winners", "error"),
    [
        ("any", "Ac", [None, None, "c"], None),
        ("any", "CAB", [], "b lost"),
        ("2", "cAb", [None, "b", "c"], None),
        ("2", "CA", [], "a lost"),
        ("3", "bca", ["a", "b", "c"], None),
        ("all", "cba", ["a", "b", "c"], None),
        ("all", "aC", [], "c lost"),
    ],
)
def test_wait_for_runs_ends_as_soon_as_it_is_decided(lab, need, ends, winners, error):
    """In `ends`, a small letter is a run that completes, and a capital one that fails."""
    run, clerks = awaiting(lab, f"need: {need}")
    for who in ends:
        assert run.status == "waiting"
        clerks.pop(who.lower()).send("end", ok=who.islower())
        lab.work()
    assert run.state.get("out", []) == [who and {"by": who} for who in winners]
    assert run.failure == (error and ("Lost", error, "wait_for_runs"))
    assert all(clerk.status == "waiting" for clerk in clerks.values())


def test_wait_for_runs_shows_its_progress_times_out_and_can_be_retried(lab):
    run, clerks = awaiting(lab, "need: 2, timeout: 1m")
    clerks["b"].send("end", ok=True)
    lab.advance(59)
    counts = {"done": 1, "total": 3, "need": 2, "until": at(60), "step": "wait_for_runs"}
    assert run.waiting_for == [{"kind": "runs", "runs": [clerks["a"].id, clerks["c"].id], **counts}]
    lab.advance(1)
    assert run.failure == ("Timeout", "1 of 2 runs completed in time", "wait_for_runs")
    clerks["c"].send("end", ok=True)
    run.retry()
    assert run.output["out"] == [None, {"by": "b"}, {"by": "c"}]


def test_wait_for_runs_takes_any_list_of_ids_and_nothing_else(lab):
    lab.apply("""
        {workflow: w, steps: [{wait_for_runs: state.ids, save_as: out}]}
        ---
        {workflow: two, steps: [{wait_for_runs: state.ids, need: 2}]}
        ---
        {workflow: done, steps: [unset: [spare]]}
    """)
    a, b = lab.start("done", v="a").id, lab.start("done", v="b").id
    assert lab.start("w", ids=[]).output["out"] == []
    assert lab.start("w", ids=[b, a, b]).output["out"] == [{"v": "b"}, {"v": "a"}, {"v": "b"}]
    assert "needs run ids, and got [7]" in lab.start("w", ids=[7]).error.message
    assert lab.start("two", ids=[a]).failure[:2] == ("NeedNotMet", "2 must succeed, and only 1 can")


def test_a_run_that_ends_after_the_timeout_was_due_is_too_late_with_no_worker_up(lab):
    lab.apply("""
        {workflow: w, steps: [{wait_for_runs: state.id, timeout: 1m}]}
        ---
        {workflow: other, steps: [wait_for: go]}
    """)
    early, late = lab.start("other"), lab.start("other")
    runs = [lab.start("w", id=other.id) for other in (early, late)]
    early.send("go")
    lab.sleep(61)
    late.send("go")
    lab.work()
    assert [run.status for run in runs] == ["completed", "failed"]


def test_send_to_a_run_that_has_ended_fails_the_step(lab):
    lab.apply("""
        {workflow: w, steps: [{send: go, target: "{{ state.id }}"}]}
        ---
        {workflow: other, steps: [wait_for: go]}
    """)
    other = lab.start("other")
    other.cancel()
    run = lab.start("w", id=other.id)
    assert (run.error.type, "ended as cancelled" in run.error.message) == ("EventRefused", True)


def test_wait_for_runs_that_a_sibling_failed_beside_hears_of_a_retried_run(lab):
    lab.apply("""
        workflow: w
        steps: [parallel: [{wait_for_runs: state.id, save_as: out}, {call: app:broken, with: {value: 1}}]]
        ---
        {workflow: other, steps: [delay: 1m, {call: app:broken, with: {value: 2}, save_as: v}]}
    """)
    other = lab.start("other")
    run = lab.start("w", id=other.id)
    lab.advance(60)
    lab.mend()
    other.retry()
    run.retry()
    assert run.output["out"] == [{"v": 2}]


@pytest.mark.parametrize("rest", ["wait_for: go", "set: {done: true}"], ids=["waiting", "ended"])
def test_a_parent_with_no_cleanup_shows_the_failed_compensation_of_a_child_it_dropped(lab, rest):
    run = lab.run(f"""
        {{workflow: w, steps: [{{parallel: [workflow: child, delay: 1m], need: any}}, {rest}]}}
        ---
        {{workflow: child, steps: [{{set: {{paid: 5}}, compensate: [fail: no refund]}}, delay: 1h]}}
    """)
    lab.advance(60)
    message = f"a compensation of the child run {run.children[0].id} failed: no refund"
    assert (run.error, run.cleanup_error.message) == (None, message)


def test_the_failed_compensation_of_a_run_that_was_only_started_stays_its_own(lab):
    run = lab.run("""
        workflow: w
        steps:
          - {start: other, save_as: id}
          - {parallel: [wait_for_runs: state.id, delay: 1m], need: any}
        ---
        workflow: other
        steps: [{set: {paid: 5}, compensate: [fail: no refund]}, delay: 2m, fail: boom]
    """)
    lab.advance(60)
    lab.advance(60)
    assert (run.cleanup_error, run.children[0].cleanup_error.message) == (None, "no refund")


@pytest.mark.parametrize(
    ("own", "notes"),
    [
        ("compensate: [{call: app:note, with: {value: child}}]", ["child"]),
        ("name: pay", ["parent"]),
    ],
    ids=["it undoes its steps", "it has nothing to undo"],
)
def test_a_child_that_failed_in_finally_is_undone_once_when_its_parent_is_cancelled(
    lab, own, notes
):
    run = lab.run(f"""
        workflow: w
        compensate_on_failure: false
        steps: [{{workflow: child, compensate: [{{call: app:note, with: {{value: parent}}}}]}}]
        ---
        {{workflow: child, steps: [{{set: {{paid: 5}}, {own}}}], finally: [fail: late]}}
    """)
    run.cancel()
    assert (run.status, run.children[0].status, lab.notes) == ("cancelled", "cancelled", notes)


def test_no_new_child_starts_while_the_old_ones_compensation_fails_whoever_retried_it(lab):
    run = lab.run("""
        workflow: w
        steps: [workflow: child]
        deadline: 1m
        ---
        workflow: child
        steps: [{set: {paid: 5}, compensate: [{call: app:broken, with: {value: refund}}]}, delay: 1h]
    """)
    lab.advance(60)
    (child,) = run.children
    child.retry()
    run.retry()
    assert (len(run.children), child.notes, run.status) == (1, ["refund"] * 3, "failed")
    lab.mend()
    run.retry()
    assert [each.status for each in run.children] == ["cancelled", "waiting"]
    assert child.compensation == "completed"


def test_a_child_reports_each_end_once_however_often_it_was_retried(lab):
    run = lab.run("""
        {workflow: w, steps: [workflow: child]}
        ---
        {workflow: child, steps: [{call: app:broken, with: {value: 7}}]}
    """)
    for _ in range(5):
        run.retry()
    assert (lab.notes, len(run.entries("run_ended"))) == ([7] * 6, 6)
