"""A child that has failed: what it leaves running, and who may still retry or cancel it."""

import secrets

import pytest

from queuety import Refused
from tests.support.project import eventually

HANDLERS = """
def do(what, order):
    mark(order, what)
    if what == "boom" or what in marks("broken"):
        raise queuety.PermanentError(what)
def slow(order):
    mark("began"); hold_until("go"); mark(order, "slow")
def boom_beside_slow():
    hold_until("began")
    raise queuety.PermanentError("boom")
"""


def do(what, undo=None):
    compensate = f", compensate: [{do(undo)}]" if undo else ""
    return f"{{call: app:do, with: {{what: {what}}}{compensate}}}"


def child(name, more=""):
    return f'{{workflow: {name}, with: {{order: "{{{{ state.order }}}}"}}, {more}}}'


# Its refund waits for an event, so that a test sees who waits for it.
BOOKING = f"""
    steps:
      - {{call: app:do, with: {{what: book}}, compensate: [wait_for: ok, {do("refund")}]}}
      - wait_for: never
"""
FAILS_BESIDE_BOOKING = (
    f"steps: [parallel: [{child('booking')}, steps: [wait_for: fail, fail: down]]]"
)


class Family:
    def __init__(self, project, **definitions):
        self.project, self.q, self.order = project, project.q, secrets.token_hex(4)
        texts = (f"workflow: {name}\n    {text.strip()}" for name, text in definitions.items())
        project.apply("    " + "\n    ---\n    ".join(texts), HANDLERS)
        self.q.dispatch("parent", {"order": self.order})

    def __getitem__(self, name):
        self.project.drain()
        (run,) = self.q.list_runs(name=name)
        return run

    def send(self, name, event):
        self.q.send(self[name].id, event)

    @property
    def effects(self):
        self.project.drain()
        return self.project.marks(self.order)


@pytest.mark.parametrize("block", ["finally", "on_failure"])
@pytest.mark.parametrize("way", ["cancel", "force", "race", "failure"])
def test_a_child_that_is_dropped_while_it_cleans_up_lets_go_of_its_own(project, block, way):
    sibling = "steps: [wait_for: go, fail: no]" if way == "failure" else "wait_for: go"
    need = "any" if way == "race" else "all"
    runs = Family(
        project,
        parent=f"steps: [{do('open', 'close')}, "
        f"{{parallel: [{child('middle')}, {sibling}], need: {need}}}, fail: end]",
        middle=f"{FAILS_BESIDE_BOOKING}\n    "
        f"{block}: [{{if: run.status == 'failed', wait_for: tidy}}]",
        booking=BOOKING,
    )
    runs.send("middle", "fail")
    if way in ("cancel", "force"):
        project.q.cancel(runs["parent"].id, force=way == "force")
    else:
        runs.send("parent", "go")
    assert runs["booking"].status == "paused"
    runs.send("middle", "tidy")
    assert (runs.effects, runs["booking"].compensation) == (["open", "book"], "running")
    runs.send("booking", "ok")
    assert runs.effects[2:] == (["refund"] if way == "force" else ["refund", "close"])
    assert runs["middle"].status == ("cancelled" if way in ("cancel", "force") else "failed")
    assert (runs["booking"].status, runs["middle"].can_retry) == ("cancelled", False)


@pytest.mark.parametrize("catch", ["", "catch: [fail: again]", "catch: []"])
def test_a_parent_compensates_after_the_children_of_its_failed_child(project, catch):
    runs = Family(
        project,
        parent=f"steps: [{do('open', 'close')}, {child('middle', catch)}, fail: end]",
        middle=FAILS_BESIDE_BOOKING,
        booking=BOOKING,
    )
    runs.send("middle", "fail")
    assert (runs.effects, runs["parent"].ending) == (["open", "book"], "failed")
    project.q.rewind(runs["parent"].id, runs["parent"].last_entry)
    assert (runs.effects, runs["middle"].status) == (["open", "book"], "failed")
    runs.send("booking", "ok")
    assert runs.effects == ["open", "book", "refund", "close"]
    assert [runs[name].status for name in ("parent", "middle")] == ["failed", "failed"]


@pytest.mark.parametrize(
    "parent",
    [
        f"steps: [{do('open', 'close')}, {child('order')}]",
        f"steps: [{child('order', 'catch: []')}]",
    ],
    ids=["compensated", "caught"],
)
def test_a_filter_does_not_retry_a_child_that_its_parent_has_gone_on_without(project, parent):
    runs = Family(project, parent=parent, order=f"steps: [{do('boom')}, {do('ship')}]")
    assert (runs["order"].status, runs["order"].can_retry) == ("failed", False)
    assert (project.q.retry(status="failed"), runs.effects.count("boom")) == ([], 1)
    project.q.retry(runs["order"].id)
    assert (runs.effects.count("boom"), runs["order"].can_retry) == (2, False)


def test_a_child_that_an_operator_has_retried_is_cancelled_when_it_loses_its_race(project):
    runs = Family(
        project,
        parent=f"steps: [{{parallel: [{child('order')}, wait_for: go], need: any}}]\n    "
        f"finally: [{do('close')}]",
        order="steps: [{wait_for: paid, timeout: \"{{ '1h' if now > '2027-02' else '1s' }}\"}]\n    "
        "finally: [{if: run.status == 'cancelled', wait_for: tidy}]",
    )
    project.freeze_clock(1_800_000_000)  # 2027-01-15
    project.drain()
    project.advance(40 * 86400)
    project.q.retry(runs["order"].id)
    runs.send("parent", "go")
    assert (runs["order"].ending, runs.effects) == ("cancelled", [])
    runs.send("order", "tidy")
    assert (runs["parent"].status, runs.effects) == ("completed", ["close"])


def test_a_child_that_its_parent_has_compensated_is_not_compensated_again(project):
    runs = Family(
        project,
        parent=f"steps: [{child('order', 'compensate: [' + do('refund') + ']')}]",
        order=f"steps: [{do('charge', 'uncharge')}]\n    finally: [{do('boom')}]",
    )
    with pytest.raises(Refused, match="its steps succeeded"):
        project.q.cancel(runs["order"].id)
    assert project.q.cancel(status="failed") == []
    assert (runs.effects, runs["order"].can_retry) == (["charge", "boom", "refund"], True)


def test_a_retry_reaches_a_child_that_was_still_cleaning_up_once(project):
    runs = Family(
        project,
        parent=f"steps: [parallel: [{child('order')}, steps: [wait_for: go, {do('check')}]]]",
        order=f"steps: [{do('boom')}]\n    on_failure: [wait_for: tidy]",
    )
    project.mark("broken", "check")
    runs.send("parent", "go")
    assert runs["parent"].status == "failed"
    (project.folder / "broken.marks").unlink()
    project.q.retry(runs["parent"].id)
    runs.send("order", "tidy")
    assert (runs.effects.count("boom"), runs["parent"].status) == (2, "waiting")
    runs.send("order", "tidy")
    assert (runs.effects.count("boom"), runs["parent"].error.message) == (2, "boom")


LEAVES_BOOKING = f"[parallel: [{child('booking')}, steps: [wait_for: go, fail: down]]]"


@pytest.mark.parametrize(
    ("step", "more", "after"),
    [
        (f"{{set: {{}}, compensate: {LEAVES_BOOKING}}}", "", ["close", "last"]),
        ("{set: {}}", f"on_failure: {LEAVES_BOOKING}", ["last"]),
    ],
    ids=["compensation", "on_failure"],
)
def test_cleanup_waits_for_a_child_that_an_earlier_block_has_cancelled(project, step, more, after):
    runs = Family(
        project,
        parent=f"steps: [{do('open', 'close')}, {step}, fail: end]\n    "
        f"finally: [{do('last')}]\n    {more}",
        booking=BOOKING,
    )
    runs.send("parent", "go")
    assert runs.effects[-1] == "book"
    assert runs["parent"].compensation == ("completed" if more else "running")
    runs.send("booking", "ok")
    assert runs.effects[-len(after) - 2 :] == ["book", "refund", *after]


def test_a_run_that_is_ended_between_two_compensations_can_retry_the_rest(project):
    race = f"[{{parallel: [{child('booking')}, wait_for: go], need: any}}]"
    runs = Family(
        project,
        parent=f"steps: [{do('open', 'close')}, {{set: {{}}, compensate: {race}}}, fail: end]",
        booking=BOOKING,
    )
    runs.send("parent", "go")
    ended = project.q.cancel(runs["parent"].id, force=True)
    assert (ended.status, ended.compensation, runs.effects) == (
        "failed",
        "failed",
        ["open", "book"],
    )
    project.q.retry(ended.id)
    assert (runs.effects[2:], runs["parent"].compensation) == (["close"], "completed")


def test_cleanup_waits_for_a_handler_that_an_earlier_block_has_left_running(project):
    runs = Family(
        project,
        parent="steps: [fail: end]\n    "
        "on_failure: [parallel: [call: app:slow, call: app:boom_beside_slow]]\n    "
        f"finally: [{do('last')}]",
    )
    (parent,) = project.q.list_runs()
    with project.working():
        eventually(lambda: "step_cancelled" in project.kinds(parent.id))
        assert project.kinds(parent.id)[-1] == "cleanup_waits"
        project.mark("go")
        project.q.wait(parent.id)
    assert runs.effects == ["slow", "last"]


@pytest.mark.parametrize("catch", ["", "catch: []"])
def test_children_that_fail_in_one_turn_all_stay_failed(project, catch):
    project.freeze_clock()
    both = f"{{parallel: [{child('order')}, {child('order')}], {catch}}}"
    runs = Family(
        project,
        parent=f"steps: [{do('open', 'close')}, {both}, fail: end]",
        order=f"steps: [{do('book', 'refund')}, delay: 1m, fail: down]\n    "
        "compensate_on_failure: false",
    )
    assert runs.effects == ["open", "book", "book"]
    project.advance(60)
    assert runs.effects == ["open", "book", "book", "close"]
    assert [run.error.message for run in project.q.list_runs(name="order")] == ["down"] * 2


def test_a_cancelled_child_that_is_rewound_reports_to_its_parent_again(project):
    runs = Family(
        project,
        parent=f"steps: [{child('order')}]\n    finally: [{do('last')}]",
        order="steps: [wait_for: never]",
    )
    project.q.cancel(runs["order"].id)
    project.q.rewind(runs["order"].id, 1)
    project.q.cancel(runs["parent"].id)
    assert (runs["parent"].status, runs["order"].status) == ("cancelled", "cancelled")
    assert runs.effects == ["last", "last"]


@pytest.mark.parametrize("rewinds", [1, 2])
def test_cleanup_waits_for_a_child_that_a_rewind_has_cancelled(project, rewinds):
    runs = Family(
        project,
        parent=f"steps: [{do('open', 'close')}, wait_for: go, {child('booking')}]",
        booking=BOOKING,
    )
    before = runs["parent"].last_entry
    runs.send("parent", "go")
    for _ in range(rewinds):
        project.q.rewind(runs["parent"].id, before)
    project.q.cancel(runs["parent"].id)
    assert runs.effects == ["open", "book"]
    runs.send("booking", "ok")
    assert runs.effects == ["open", "book", "refund", "close"]
    copy = project.q.import_run(project.q.export(runs["parent"].id))
    assert [task.input["what"] for task in project.q.trace(copy).tasks] == ["open", "close"]
    assert "run_ended" in project.cli("timeline", copy).stdout


def test_a_purge_keeps_the_runs_above_a_suspended_child(project):
    project.freeze_clock()
    runs = Family(
        project, parent=f"steps: [{child('middle')}]", middle=FAILS_BESIDE_BOOKING, booking=BOOKING
    )
    runs.send("middle", "fail")
    project.advance(60)
    assert project.q.purge(older_than="1s").purged == 0
    project.q.cancel(runs["parent"].id)
    runs.send("booking", "ok")
    assert runs.effects == ["book", "refund"]
    project.advance(60)
    assert project.q.purge(older_than="1s").purged == 3


def test_a_child_that_a_catch_cancelled_too_late_is_compensated_once(project):
    sibling = child("order", f"compensate: [{do('refund')}]")
    catch = "[{if: error.message != 'down', fail: other}, wait_for: go]"
    runs = Family(
        project,
        parent=f"steps: [{{parallel: [{sibling}, steps: [wait_for: fail, fail: down]], "
        f"catch: {catch}}}, fail: end]",
        order=f"steps: [{do('charge')}]\n    finally: [wait_for: tidy]",
    )
    runs.send("parent", "fail")
    runs.send("order", "tidy")
    runs.send("parent", "go")
    assert runs.effects == ["charge", "refund"]


def test_a_retry_ignores_a_failure_that_was_still_on_its_way(project, monkeypatch):
    project.freeze_clock(1_800_000_000)  # 08:00
    check = "{if: now < '2027-01-15T10:00', fail: down}"
    runs = Family(
        project,
        parent=f"steps: [{child('order', 'catch: [fail: again]')}]",
        order=f"steps: [{check}, {do('ship')}]",
    )
    parent, order = runs["parent"].id, runs["order"].id
    with monkeypatch.context() as patch:  # the child's new report stays in the outbox
        patch.setattr("queuety.client.transactions._MESSAGE_ROUNDS", 0)
        project.q.retry(order)
    project.clock.now += 3 * 3600
    project.q.retry(parent)
    assert (runs.effects, runs["parent"].status) == (["ship"], "completed")
