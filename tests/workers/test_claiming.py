import threading
import uuid

from queuety.worker import claims
from queuety.worker.in_flight import InFlight
from tests.support.project import eventually


def test_slow_tasks_that_were_claimed_ahead_are_handed_back_for_others(project):
    project.apply(
        "{workflow: w, steps: [{call: app:task}]}",
        """
        def task(slow):
            if slow:
                mark("slow")
                hold_until("release")
        """,
    )
    project.q.dispatch_many("w", [{"slow": False}] * 500 + [{"slow": True}] * 10)
    with project.working(concurrency=2):
        eventually(lambda: len(project.marks("slow")) == 2)
        eventually(lambda: project.q.status().queues[0].ready == 8)
        project.mark("release")


def test_a_run_that_never_waits_does_not_keep_others_from_the_only_slot(project):
    project.apply(
        """
        {workflow: hog, steps: [{repeat: [{call: app:tick}], until: state.never is defined, max_iterations: 1000000}]}
        ---
        {workflow: other, steps: [{call: app:tick}]}
        """,
        "def tick():\n mark('tick')\n time.sleep(0.06)",
    )
    project.q.dispatch("hog")
    with project.working(concurrency=1):
        eventually(lambda: project.marks("tick"))
        assert project.q.wait(project.q.dispatch("other"), 60).status == "completed"


def test_everything_works_when_every_wake_up_is_lost(project, monkeypatch):
    monkeypatch.setattr(project.q.database.dialect, "watch", lambda wake, stop: None)
    project.apply("{workflow: w, steps: [{wait_for: go}, {call: app:f}]}", "def f(): pass")
    with project.working():
        run = project.q.dispatch("w")
        project.q.send(run, "go")
        assert project.q.wait(run, 60).status == "completed"


def test_plain_and_async_handlers_share_the_slots(project):
    project.apply(
        "{workflow: w, steps: [{for_each: range(30), steps: [{call: app:plain}, {call: app:other}]}]}",
        """
        live = []
        def plain():
            live.append(1); mark("live", len(live)); time.sleep(0.005); live.pop()
        async def other():
            live.append(1); mark("live", len(live)); await asyncio.sleep(0.005); live.pop()
        """,
    )
    assert project.finish("w", concurrency=3).status == "completed"
    assert max(project.marks("live")) == 3


def test_many_workers_join_each_group_once(project):
    project.apply(
        """
        workflow: w
        steps:
          - parallel: [{call: app:f}, {call: app:f}, {for_each: range(3), steps: [{call: app:f}]}]
          - call: app:joined
        """,
        "def f(): time.sleep(0.001)\ndef joined(id): mark('joined', id)",
    )
    ids = [uuid.uuid4().hex for _ in range(150)]
    with (
        project.working(concurrency=2),
        project.working(concurrency=2),
        project.working(concurrency=2),
    ):
        senders = [
            threading.Thread(
                target=lambda some=ids[n::3]: [project.q.dispatch("w", {"id": id}) for id in some]
            )
            for n in range(3)
        ]
        for sender in senders:
            sender.start()
        for sender in senders:
            sender.join()
        project.drain()
    assert sorted(project.marks("joined")) == sorted(ids)


def test_runs_with_large_states_are_taken_a_few_at_a_time(project, monkeypatch):
    monkeypatch.setattr(claims, "BATCH_BYTES", 25_000)
    batches, hold = [], InFlight.hold
    monkeypatch.setattr(
        InFlight, "hold", lambda in_flight, jobs: (batches.append(len(jobs)), hold(in_flight, jobs))
    )
    project.apply("{workflow: w, steps: [{call: app:f}]}", "def f(): pass")
    project.q.dispatch_many("w", [{"text": "x" * 10_000}] * 30)
    project.drain()
    assert (max(batches), project.q.status().counts["completed"]) == (3, 30)
