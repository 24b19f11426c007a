"""The fixture that `write_fixture.py` made, and what its runs should come to."""

import base64
import json
import lzma

from tests.upgrade.driving import FIXTURE, outcome, run_on

RELEASED = json.loads(lzma.decompress(FIXTURE.read_bytes()))
RUNS, SHOWN, EXPORTS = RELEASED["runs"], RELEASED["shown"], RELEASED["exports"]
TAGS = {run: shown["states"][0]["tag"] for run, shown in SHOWN.items()}  # also of children
ROWS = RELEASED["rows"]
for row in ROWS["queuety_artifacts"]:
    row["content"] = base64.b64decode(row["content"])
# Two things show otherwise today: a posted event counts as held, and a false `invalid` is left out.
for _status in (SHOWN[RUNS["posted"]]["status"], SHOWN[RUNS["posted"]]["trace"]["run"]):
    _status["held_events"] += 1
assert SHOWN[RUNS["deferred"]]["timeline"][-1].pop("invalid") is False


def _expected():
    """How each run ends, and the calls that it makes. That is as in 0.1.0, but for its faults."""
    outcomes, calls = dict(RELEASED["outcomes"]), {run: [] for run in SHOWN}
    for run, *call in RELEASED["calls"]:
        calls.get(run, []).append(call)
    for name in ("batch", "batch_nested", "batch_machine", "batch_saga"):
        first, second = RUNS[f"{name} 1"], RUNS[f"{name} 2"]
        assert calls[second] == calls[first]  # it got the first run's payload
        for by_run in (outcomes, calls):
            by_run[second] = json.loads(json.dumps(by_run[first]).replace(f"{name} 1", f"{name} 2"))
    guarded, state = RUNS["guarded"], {"tag": "guarded"}  # its guard was given no state
    ended = {"status": "completed", "current_state": "done", "error": None, "output": state}
    outcomes[guarded], calls[guarded] = outcomes[guarded] | ended, [["guarded", "guard", None]]
    return outcomes, calls


OUTCOMES, CALLS = _expected()
CANCELLED = {RUNS["cancelled"], RUNS["settling"]}


def check_ends(q, calls, copies):
    """`copies` has, for each run, the fixture's run and the entry that it has gone on from."""
    run_on(q, {copy: TAGS[run] for copy, (run, _) in copies.items()})
    for copy, (run, entry) in copies.items():
        expected, found = OUTCOMES[run], outcome(q, copy)
        before = {each["kind"] for each in SHOWN[run]["timeline"][:entry]}
        if run in CANCELLED and "cancel_requested" not in before:
            assert (found["status"], found["state"]["tag"]) == ("completed", TAGS[run])
            continue
        if run == RUNS["output_failed"] and "retried" not in before:
            assert (found["status"], found["error"]["step"]) == ("failed", "output"), entry
            continue
        if run == RUNS["settling"] and copy != run:  # no worker died with the copy's task
            expected = expected | {"compensation": None}
        if run == RUNS["in_action"]:  # a rewind keeps its held notes, which then come sooner
            found["state"].pop("note", None)
        assert found == expected, (TAGS[run], entry)
    assert {(run, tag) for run, tag, *_ in calls if run in copies} <= {
        (copy, TAGS[run]) for copy, (run, _) in copies.items()
    }


def restorable():
    """The limit on `rated` would hold up all its copies."""
    return [run for run in RUNS.values() if SHOWN[run]["status"]["name"] != "rated"]


def last_entry(run):
    return SHOWN[run]["status"]["last_entry"]


def without_new_fields(now, before):
    """`now`, with only the fields that `before` has. The keys of users' data all stay."""
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(without_new_fields, now, before))
    if not (isinstance(now, dict) and isinstance(before, dict)):
        return now
    data = ("state", "states", "state_before", "state_after", "input", "output", "payload")
    return {
        key: now[key] if key in data else without_new_fields(now[key], before[key])
        for key in before
        if key in now
    }
