"""What becomes of a child workflow when its parent fails, or no longer waits for it."""

import pytest

from queuety import Refused
from tests.support.project import eventually

HANDLERS = """
def charge(cents): mark("charged", cents); return {"charged": cents}
def slow():
    mark("order", "slow began"); hold_until("go"); mark("order", "slow ended")
def after_slow_began():
    hold_until("order")
def note(what): mark("order", what)
"""
CHILD = "{workflow: child, steps: [delay: 1h, call: app:charge]}"
MIDDLE = '{workflow: middle, steps: [{workflow: child, with: "{{ state }}"}]}'


def family(project, branch="child", top=""):
    """The parent fails after a minute, and a retry helps from 10:30 on."""
    project.freeze_clock(1_800_000_000)  # 08:00
    project.apply(
        f"""
        workflow: parent
        {top}
        steps:
          - parallel:
              - {{workflow: {branch}, with: "{{{{ state }}}}"}}
              - steps: [delay: 1m, {{if: now < '2027-01-15T10:30', fail: down}}]
        ---
        {CHILD}
        ---
        {MIDDLE}
        """,
        HANDLERS,
    )
    parent = project.finish("parent", {"cents": 417}).id
    (child,) = project.q.list_runs(name="child")
    return parent, child.id


@pytest.mark.parametrize("branch", ["child", "middle"])
@pytest.mark.parametrize("top", ["", "finally: [set: {closed: true}]"])
@pytest.mark.parametrize("steps_of_time", [[60, 7200], [7260]], ids=["worker up", "worker down"])
def test_the_child_of_a_failed_parent_waits_for_its_retry(project, branch, top, steps_of_time):
    parent, child = family(project, branch, top)
    for seconds in steps_of_time:
        project.advance(seconds)
    q = project.q
    assert (q.status(parent).status, q.status(child).status) == ("failed", "paused")
    assert q.status(child).waiting_for == [{"kind": "parent", "run": q.status(child).parent_id}]
    assert project.marks("charged") == []

    project.advance(7200)
    q.retry(parent)
    project.drain()
    assert q.status(parent).output["charged"] == 417
    assert [run.id for run in q.list_runs(name="child")] == [child]
    assert project.marks("charged") == [417]


def test_only_its_parent_resumes_a_suspended_child_and_a_cancel_reaches_it(local_project):
    parent, child = family(local_project, "middle")
    local_project.advance(60)
    q = local_project.q
    with pytest.raises(Refused, match="its parent has failed"):
        q.resume(child)
    q.cancel(parent)
    assert {run.status for run in q.list_runs()} == {"cancelled"}


def test_an_operators_pause_outlasts_the_suspension_and_still_reaches_no_child(local_project):
    parent, child = family(local_project, "middle")
    q = local_project.q
    middle = q.status(child).parent_id
    q.pause(middle)
    local_project.advance(60)
    local_project.advance(9000)
    q.retry(parent)
    assert q.status(middle).waiting_for == [{"kind": "resume"}]
    local_project.drain()
    assert (q.status(middle).status, q.status(child).status) == ("paused", "completed")


def test_rewinding_a_suspended_child_leaves_it_suspended(local_project):
    parent, child = family(local_project)
    local_project.advance(60)
    q = local_project.q
    assert q.rewind(child, 2).waiting_for == [{"kind": "parent", "run": parent}]


def test_rewinding_a_parent_moves_its_child_with_it(local_project):
    parent, child = family(local_project)
    q = local_project.q
    before = q.status(parent).last_entry
    local_project.advance(60)
    failed = q.status(parent).last_entry
    q.rewind(parent, before)
    assert q.status(child).status == "waiting"
    q.rewind(parent, failed)
    assert q.status(child).status == "paused"


@pytest.mark.parametrize(
    "step",
    [
        "{workflow: parent, with: {cents: 5}, catch: []}",
        "{steps: [{set: {a: 1}, compensate: [set: {a: 0}]}, {workflow: parent, with: {cents: 5}}]}",
    ],
    ids=["caught", "compensated"],
)
def test_the_child_of_a_run_that_nobody_will_retry_is_cancelled(local_project, step):
    parent, _ = family(local_project)
    q = local_project.q
    q.cancel(parent)
    q.apply(local_project.write(f"{{workflow: top, steps: [{step}]}}", file="top.yaml"))
    local_project.finish("top")
    local_project.advance(60)
    newest = [q.list_runs(name=name)[0].status for name in ("parent", "child")]
    assert newest == ["failed", "cancelled"]


def test_a_child_in_a_branch_that_has_lost_starts_nothing_more(local_project):
    local_project.freeze_clock()
    local_project.apply(
        f"""
        workflow: parent
        steps:
          - need: any
            parallel:
              - delay: 3h
              - parallel: [{{workflow: child, with: {{cents: 9}}}}, fail: lost]
        ---
        {CHILD}
        """,
        HANDLERS,
    )
    run = local_project.finish("parent")
    local_project.advance(7200)
    local_project.advance(7200)
    assert local_project.q.status(run.id).status == "completed"
    assert local_project.q.list_runs(name="child")[0].status == "cancelled"
    assert local_project.marks("charged") == []


UNDONE = "{set: {a: 1}, compensate: [{call: app:note, with: {what: cleaned up}}]}"
FINALLY = "finally: [{call: app:note, with: {what: cleaned up}}]"
RACE = "{parallel: [workflow: busy, call: app:after_slow_began], need: any}"
FAILS = "{steps: [call: app:after_slow_began, fail: no]}"


@pytest.mark.parametrize(
    "parent",
    [
        f"steps: [{UNDONE}, {RACE}, fail: no]",
        f"steps: [{RACE}], {FINALLY}",
        f"steps: [{UNDONE}, {{parallel: [workflow: busy, {FAILS}], catch: []}}, fail: no]",
        f"steps: [{{parallel: [workflow: busy, {FAILS}]}}], {FINALLY}",
        f"steps: [{{parallel: [workflow: above_busy, {FAILS}]}}], {FINALLY}",
        f"steps: [{UNDONE}, workflow: fails_busy]",
        f"steps: [{UNDONE}, workflow: fails_after_race]",
        f"steps: [{UNDONE}, workflow: beats_a_call, fail: no]",
        f"steps: [{UNDONE}, workflow: beats_a_child, fail: no]",
    ],
    ids=[
        "lost",
        "won",
        "caught",
        "suspended",
        "grandchild",
        "failed",
        "lost below",
        "call",
        "child",
    ],
)
def test_cleanup_waits_for_a_child_that_is_still_at_work(project, parent):
    project.apply(
        f"""
        {{workflow: parent, {parent}}}
        ---
        {{workflow: busy, steps: [call: app:slow, {{call: app:note, with: {{what: went on}}}}]}}
        ---
        {{workflow: bystander, steps: [call: app:after_slow_began, call: app:after_slow_began]}}
        ---
        {{workflow: beats_a_call, steps: [{RACE.replace("workflow: busy", "call: app:slow")}]}}
        ---
        {{workflow: beats_a_child, steps: [{RACE}]}}
        ---
        {{workflow: above_busy, steps: [workflow: busy]}}
        ---
        {{workflow: fails_busy, steps: [parallel: [call: app:slow, {FAILS}]]}}
        ---
        {{workflow: fails_after_race, steps: [{RACE}, fail: no]}}
        """,
        HANDLERS,
    )
    q = project.q
    run = q.dispatch("parent")

    def has_stopped_its_children():
        runs = q.list_runs()
        others = [each for each in runs if each.id != run and not each.finished_at]
        is_told = all(each.ending or each.status == "paused" for each in others)
        return project.marks("order") and is_told and any(each.ending for each in runs)

    with project.working():
        eventually(lambda: q.status(run).finished_at or has_stopped_its_children())
        q.wait(q.dispatch("bystander"), timeout=60)  # the worker has had its turns
        assert q.status(run).finished_at is None
        project.mark("go")
        q.wait(run, timeout=60)
    assert project.marks("order") == ["slow began", "slow ended", "cleaned up"]


@pytest.mark.parametrize("verb", ["fork", "rewind"])
@pytest.mark.parametrize("wait", ["workflow: child", "wait_for_runs: state.other"])
def test_a_run_taken_back_to_a_pause_hears_of_the_run_that_it_waited_for(project, verb, wait):
    project.apply(f"""
        workflow: parent
        steps: [{{start: child, save_as: other}}, {{{wait}, save_as: got}}]
        ---
        {{workflow: child, steps: [wait_for: go]}}
    """)
    q = project.q
    run = project.finish("parent").id
    paused_at = q.pause(run).last_entry
    for child in q.list_runs(name="child"):
        q.send(child.id, "go", {"n": 23})
    project.drain()
    run = q.fork(run, paused_at) if verb == "fork" else q.rewind(run, paused_at).id
    q.resume(run)
    project.drain()
    assert q.status(run).output["got"] in ({"n": 23}, [{"n": 23}])


def test_a_child_that_is_cancelled_too_late_gives_its_output_to_the_compensation(local_project):
    local_project.apply(
        """
        workflow: parent
        steps: [{workflow: child, compensate: [{call: app:note, with: {what: "{{ state }}"}}]}]
        ---
        workflow: child
        steps: [set: {private: 1, shown: 2}, call: app:slow]
        output: {shown: "{{ state.shown }}"}
        """,
        HANDLERS,
    )
    run = local_project.q.dispatch("parent")
    with local_project.working():
        eventually(lambda: local_project.marks("order"))
        local_project.q.cancel(run)
        local_project.mark("go")
        local_project.q.wait(run, timeout=60)
    assert local_project.marks("order")[-1] == {"shown": 2}


@pytest.mark.parametrize(
    "wait", ["workflow: child", "start: child, save_as: id}, {wait_for_runs: state.id"]
)
def test_cleanup_that_is_paused_hears_that_a_run_has_failed(local_project, wait):
    local_project.freeze_clock()
    local_project.apply(f"""
        {{workflow: w, steps: [fail: first], on_failure: [{{{wait}}}]}}
        ---
        {{workflow: child, steps: [delay: 1m, fail: second]}}
    """)
    q = local_project.q
    run = local_project.finish("w").id
    q.pause(run)
    local_project.advance(60)
    status = q.status(run)
    assert (status.status, status.cleanup_error.message) == ("failed", "second")


PAYING = """
def charge(): mark("order", "charge"); return {"paid": 5}
def refund():
    if not marks("bank is back"): raise queuety.PermanentError("bank is down")
    mark("order", "refund")
def flaky():
    if not marks("mended"): raise queuety.PermanentError("down")
def note(what): mark("order", what)
"""


@pytest.mark.parametrize("cleanup", ["", ", finally: [delay: 10s]"])
@pytest.mark.parametrize(
    "parent",
    [
        "deadline: 1m, steps: [workflow: child]",
        """steps: [{parallel: [workflow: child, steps: [delay: 1m, call: app:flaky]],
            catch: [fail: again]}]""",
    ],
    ids=["deadline", "catch"],
)
def test_retry_goes_on_in_a_child_that_its_parent_had_cancelled(project, parent, cleanup):
    project.freeze_clock()
    project.apply(
        f"""
        {{workflow: parent, {parent}}}
        ---
        {{workflow: child, steps: [call: app:charge, wait_for: go]{cleanup}}}
        """,
        PAYING,
    )
    q = project.q
    run = project.finish("parent").id
    project.advance(60)
    (child,) = q.list_runs(name="child")
    assert (child.ending or child.status) == "cancelled"
    project.mark("mended")
    q.retry(run)
    project.advance(10)
    (child,) = q.list_runs(name="child")
    q.send(child.id, "go", {"n": 3})
    project.advance(10)
    assert (q.status(run).output, project.marks("order")) == ({"paid": 5, "n": 3}, ["charge"])


def test_retry_starts_anew_a_child_that_an_operator_cancelled(local_project):
    local_project.apply(
        """
        {workflow: parent, steps: [workflow: child]}
        ---
        {workflow: child, steps: [wait_for: go]}
        """
    )
    q = local_project.q
    run = local_project.finish("parent").id
    q.cancel(name="child")
    q.retry(run)
    assert [each.status for each in q.list_runs(name="child")] == ["waiting", "cancelled"]


REFUNDING = """{workflow: child,
        steps: [{call: app:charge, compensate: [call: app:refund]}, delay: 1m, call: app:flaky]}"""


def test_retry_repeats_a_childs_failed_refund_before_it_charges_again(local_project):
    local_project.freeze_clock()
    local_project.apply(
        f"""
        {{workflow: parent, steps: [workflow: child]}}
        ---
        {REFUNDING}
        """,
        PAYING,
    )
    q = local_project.q
    run = local_project.finish("parent").id
    local_project.advance(60)
    local_project.mark("mended")
    q.retry(run)
    local_project.drain()
    assert (q.status(run).status, local_project.marks("order")) == ("failed", ["charge"])
    assert q.status(run).cleanup_error.message.endswith("failed: bank is down")
    local_project.mark("bank is back")
    q.retry(run)
    local_project.drain()
    local_project.advance(60)
    assert (q.status(run).status, q.status(run).cleanup_error) == ("completed", None)
    assert local_project.marks("order") == ["charge", "refund", "charge"]


@pytest.mark.parametrize(
    "group",
    [
        "{parallel: [workflow: child, steps: [delay: 1s, fail: no]]}",
        "{parallel: [workflow: child, delay: 1s], need: any}, fail: no",
    ],
)
def test_a_parent_reports_the_failed_refund_of_a_child_that_it_cancelled(local_project, group):
    local_project.freeze_clock()
    local_project.apply(
        f"""
        {{workflow: parent, steps: [{UNDONE}, {group}]}}
        ---
        {REFUNDING}
        """,
        PAYING,
    )
    q = local_project.q
    run = local_project.finish("parent").id
    local_project.advance(1)
    (child,) = q.list_runs(name="child")
    message = f"a compensation of the child run {child.id} failed: bank is down"
    assert q.status(run).cleanup_error.message == message


@pytest.mark.parametrize("keep", [False, True])
def test_a_child_that_fails_only_in_its_finally_is_compensated_once(local_project, keep):
    local_project.apply(
        f"""
        workflow: parent
        compensate_on_failure: {str(not keep).lower()}
        steps:
          - {{workflow: child, compensate: [{{call: app:note, with: {{what: "{{{{ state.paid }}}}"}}}}]}}
          - wait_for: go
        ---
        {{workflow: child, steps: [call: app:charge], finally: [call: app:flaky]}}
        """,
        PAYING,
    )
    run = local_project.finish("parent").id
    if keep:
        local_project.mark("mended")
        local_project.q.retry(run)
        local_project.drain()
        local_project.q.cancel(run)
        local_project.drain()
    assert local_project.marks("order") == ["charge", 5]


def test_a_child_that_is_mended_while_its_step_is_compensated_is_compensated_once(local_project):
    local_project.freeze_clock()
    local_project.apply(
        """
        workflow: parent
        steps: [{workflow: child, compensate: [delay: 1m, {call: app:note, with: {what: undo}}]}]
        ---
        {workflow: child, steps: [call: app:charge], finally: [call: app:flaky]}
        """,
        PAYING,
    )
    q = local_project.q
    run = local_project.finish("parent").id
    (child,) = q.list_runs(name="child")
    local_project.mark("mended")
    q.retry(child.id)
    local_project.drain()
    local_project.advance(60)
    local_project.advance(60)
    assert (q.status(child.id).status, q.status(run).compensation) == ("completed", "completed")
    assert local_project.marks("order") == ["charge", "undo"]


def test_the_trace_shows_what_a_compensation_saw_though_the_child_was_mended(local_project):
    local_project.apply(
        """
        workflow: parent
        steps: [{workflow: child, compensate: [call: app:undo]}]
        ---
        {workflow: child, steps: [call: app:charge], finally: [call: app:flaky, set: {paid: 6}]}
        """,
        PAYING + "def undo(paid): mark('undone', paid); flaky()",
    )
    q = local_project.q
    run = local_project.finish("parent").id
    local_project.mark("mended")
    for each in (q.list_runs(name="child")[0].id, run):
        q.retry(each)
        local_project.drain()
    shown = [attempt.input["paid"] for attempt in q.trace(run).tasks[-1].attempts]
    assert shown == local_project.marks("undone") == [5, 5]


def test_a_parent_names_the_child_that_it_waits_for_to_stop(local_project):
    local_project.apply(
        f"""
        {{workflow: parent, steps: [{UNDONE}, workflow: child]}}
        ---
        {{workflow: child, steps: [wait_for: go], finally: [wait_for: go]}}
        """,
        PAYING,
    )
    q = local_project.q
    status = q.cancel(local_project.finish("parent").id)
    assert status.waiting_for == [{"kind": "handlers", "runs": [q.list_runs(name="child")[0].id]}]


def test_a_rewind_to_a_wait_for_a_child_asks_that_child_again(local_project):
    local_project.apply(
        f"""
        {{workflow: parent, steps: [{UNDONE}, workflow: child]}}
        ---
        {{workflow: child, steps: [wait_for: go], finally: [wait_for: go]}}
        """,
        PAYING,
    )
    q = local_project.q
    run = local_project.finish("parent").id
    waiting_at = q.cancel(run).last_entry
    q.send(q.list_runs(name="child")[0].id, "go")
    local_project.drain()
    for copy in (q.fork(run, waiting_at), q.rewind(run, waiting_at).id):
        local_project.drain()
        assert (q.status(copy).status, q.status(copy).compensation) == ("cancelled", "completed")
    assert local_project.marks("order") == ["cleaned up"] * 3


def test_a_late_success_that_has_to_be_undone_cancels_the_suspended_children(local_project):
    local_project.apply(
        """
        workflow: parent
        steps:
          - need: any
            parallel:
              - {call: app:slow, compensate: [{call: app:note, with: {what: undone}}]}
              - call: app:after_slow_began
          - parallel: [workflow: child, fail: no]
        ---
        {workflow: child, steps: [wait_for: go]}
        """,
        HANDLERS,
    )
    q = local_project.q
    run = q.dispatch("parent")
    with local_project.working():
        (child,) = eventually(lambda: q.list_runs(name="child", status="paused"))
        local_project.mark("go")
        assert q.wait(run, timeout=60).compensation == "completed"
        assert q.status(child.id).finished_at < q.status(run).finished_at
        assert q.status(child.id).status == "cancelled"
    assert local_project.marks("order") == ["slow began", "slow ended", "undone"]


def test_resuming_a_parent_that_has_failed_leaves_its_children_suspended(local_project):
    local_project.freeze_clock()
    local_project.apply("""
        workflow: parent
        steps: [parallel: [workflow: child, workflow: doomed]]
        finally: [set: {closed: true}]
        ---
        {workflow: doomed, steps: [delay: 1m, fail: no]}
        ---
        {workflow: child, steps: [wait_for: go]}
    """)
    q = local_project.q
    run = local_project.finish("parent").id
    q.pause(run)
    local_project.advance(60)
    assert (q.resume(run).status, q.list_runs(name="child")[0].status) == ("failed", "paused")


def test_a_child_that_fails_in_its_finally_as_it_is_cancelled_is_compensated_once(local_project):
    local_project.apply(
        """
        workflow: parent
        steps:
          - parallel:
              - {workflow: child, compensate: [{call: app:note, with: {what: undone}}, delay: 50ms]}
              - fail: no
        ---
        {workflow: child, steps: [set: {a: 1}], finally: [fail: late]}
        """,
        PAYING,
    )
    assert local_project.finish("parent").compensation in ("running", "completed")
    run = local_project.q.list_runs(name="parent")[0].id
    with local_project.working():
        local_project.q.wait(run, timeout=60)
    assert local_project.marks("order") == ["undone"]


def finish_with_child_cancelled_mid_call(project):
    run = project.q.dispatch("parent")
    with project.working():
        eventually(lambda: project.marks("order"))
        project.q.cancel(name="child")
        project.mark("go")
        return project.q.wait(run, timeout=60)


def test_a_child_of_finally_that_an_operator_cancels_too_late_fails_its_step(local_project):
    local_project.apply(
        """
        {workflow: parent, steps: [set: {a: 1}], finally: [workflow: child]}
        ---
        {workflow: child, steps: [call: app:slow]}
        """,
        HANDLERS,
    )
    assert finish_with_child_cancelled_mid_call(local_project).error.type == "Cancelled"


def test_a_child_that_an_operator_cancels_too_late_is_compensated(local_project):
    local_project.apply(
        """
        workflow: parent
        steps: [{workflow: child, compensate: [{call: app:note, with: {what: undone}}]}]
        ---
        {workflow: child, steps: [call: app:slow]}
        """,
        HANDLERS,
    )
    assert finish_with_child_cancelled_mid_call(local_project).error.type == "Cancelled"
    assert local_project.marks("order") == ["slow began", "slow ended", "undone"]
