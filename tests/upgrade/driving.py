"""What both release 0.1.0 and today's code do to the fixture's runs, so it uses only their API."""

import json
from pathlib import Path

from msgspec import to_builtins

from queuety import EventRefused
from queuety.worker.settings import Settings

PROJECT = Path(__file__).resolve().with_name("project")
FIXTURE = Path(__file__).resolve().with_name("release_0_1_0.json.xz")
LOOKALIKE = {"$stored": "0" * 32, "size": 5}
_ROUNDS = 5
_HOUR = 3600


class Clock:
    def __init__(self, now):
        self.now = now

    def __call__(self):
        return self.now


def plain(value):
    return json.loads(json.dumps(to_builtins(value)))


def drain(q, *queues):
    """Do all that is due. One handler runs at a time, so that they end in the same order."""
    q._work(Settings(queues=queues, concurrency=1), until=lambda: True)


def take_back_claim(q, run):
    """Stay until the lease of the dead worker that holds the run's task is found to be over."""

    def is_lost():
        return any(entry.kind == "attempt_lost" for entry in q.timeline(run))

    q._work(Settings(queues=("none",), lease=0.5), until=is_lost)


def shown(q, run):
    status = q.status(run)
    return plain(
        {
            "status": status,
            "timeline": [dict(entry) for entry in q.timeline(run)],
            "trace": q.trace(run),
            "states": [q.state_at(run, id) for id in range(1, status.last_entry + 1)],
            "logs": q.logs(run),
            "artifacts": [(each, q.artifacts(run, each.key)) for each in q.artifacts(run)],
        }
    )


def outcome(q, run):
    status = q.status(run)
    fields = ("status", "state", "output", "error", "current_state", "compensation")
    return plain({field: status[field] for field in fields})


def events_for(tag):
    """Payloads by event."""
    return {
        "go": [{"to": tag, "n": 2}],
        "more": [LOOKALIKE],
        "pick": [{"name": f"{tag} {letter}"} for letter in "abc"],
    }


def run_on(q, runs):
    """Resume, retry, send what is waited for and let time pass. `runs` has tags by run id."""
    q.resume_queue("slow")
    unended, retried = dict(runs), set()
    for _ in range(_ROUNDS):
        drain(q)
        for run, tag in list(unended.items()):
            status = q.status(run)
            if status.status == "paused":
                q.resume(run)
            elif status.status == "waiting":
                _send_awaited(q, status, tag)
            elif _is_worth_retrying(status) and run not in retried:
                retried.add(run)
                q.retry(run)
            elif status.status != "running":
                del unended[run]
        drain(q)
        q.database.dialect.clock.now += 2 * _HOUR


def _is_worth_retrying(status):
    error = status.cleanup_error or status.error
    return error is not None and error.type == "OSError"


def _send_awaited(q, status, tag):
    awaited = {event for wait in status.waiting_for for event in wait.get("events", ())}
    if status.name == "items_matched":
        awaited = {"pick"}
    for event, payloads in events_for(tag).items():
        for payload in payloads if event in awaited else ():
            try:
                q.send(status.id, event, payload)
            except EventRefused:  # an earlier one has ended the run
                return
