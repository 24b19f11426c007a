"""What holds for a stored run after every turn, worked out from its frames."""

from collections import Counter

from queuety.engine import inbox
from queuety.engine.run import Run
from queuety.engine.steps.call import CallFrame
from queuety.engine.steps.catch import CatchFrame
from queuety.engine.steps.child import ChildFrame
from queuety.engine.steps.for_each import ForEachFrame
from queuety.engine.steps.groups import GroupFrame
from queuety.records.ids import parent_of
from queuety.records.row_ids import ticket_of
from queuety.store.queries import tasks
from queuety.turn.loading import Reader
from queuety.values import dumps, loads

STEP_ENDS = ("step_completed", "step_failed", "step_cancelled")


def check(transaction, in_memory):
    """`in_memory` is the run as the turn left it, which a worker would go on with."""
    reader = Reader(transaction)
    run = reader.get(in_memory.id)
    strands = run.strands_under("")
    parts = dict(reader.scan_parts(run.id, ""))
    assert dumps(run.position) == dumps(in_memory.position)
    for key, value in in_memory.parts.loaded.items():
        assert dumps(value) == parts.get(key, "null"), key
    check_counts(run, strands, parts)
    check_tasks(run, strands, transaction.all(tasks.of_a_run, id=run.id, limit=10_000))
    check_parts(run, strands, parts)


def check_counts(run, strands, parts):
    frames = [frame for strand in strands for frame in strand.frames]

    def count(kind, holds):
        return sum(bool(holds(frame)) for frame in frames if isinstance(frame, kind))

    calls = count(CallFrame, lambda call: call.queued and not call.suspended)
    assert run.position.busy == calls + count(ForEachFrame, lambda group: group.spawning)
    dismissed = sum(key.startswith("dismissed:") for key in parts)
    assert run.position.children_stopping == dismissed + count(ChildFrame, lambda it: it.stopping)
    for strand in strands:
        top = strand.frames[-1] if strand.frames else None
        if isinstance(top, GroupFrame) and top.base is not None:
            children = [each for each in strands if parent_of(each.id) == strand.id]
            assert top.live == sum(not each.lost for each in children)
            assert top.live + top.lost + len(getattr(top, "to_retry", ())) == len(children)
        if isinstance(top, CallFrame) and top.queued:
            assert top.suspended == run.is_halted(strand.id) or run.is_frozen(strand.id)


def check_tasks(run, strands, rows):
    """Whatever can move has a row to move it, and nothing else has one."""
    running = {ticket_of(id) for id, status, *_ in rows if status == "running"}
    stored = {ticket_of(id) for id, *_ in rows}
    needed, allowed = set(), set(run.position.timers)
    if not run.is_frozen(""):
        needed |= allowed
    for strand in strands:
        top = strand.frames[-1] if strand.frames else None
        has_work = getattr(top, "queued", False) or getattr(top, "spawning", False)
        if has_work or (top and top.wakes_at() is not None):
            (allowed if run.is_frozen(strand.id) else needed).add(top.ticket)
    assert needed <= stored
    assert stored - running <= needed | allowed


def check_parts(run, strands, parts):
    """Each part that something refers to is stored, and no other is."""
    kept = [
        Run.decode_strand(text)
        for strand in strands
        for frame in strand.frames
        if isinstance(frame, CatchFrame) and frame.caught
        for text in frame.caught.read(run.parts)
    ]
    if run.definition.compensates or any(isinstance(f, CatchFrame) for s in kept for f in s.frames):
        return  # what these keep is nested in ways that are not followed here
    wanted = set(referred_to(loads(dumps([run.position, strands, kept]))))
    assert wanted <= set(parts)
    frames = [frame for strand in (*strands, *kept) for frame in strand.frames]
    tickets = {str(frame.ticket) for frame in frames}
    keeps_segments = run.definition.cleans_up or run.definition.rethrows
    for key in set(parts) - wanted:
        kind, _, rest = key.partition(":")
        if kind in ("awaited", "late"):
            assert rest.partition(":")[0] in tickets, key
        else:
            assert kind in ("strand", "event-key", "kept", "dismissed") or (
                kind == "segment" and keeps_segments
            ), key


def referred_to(value):
    if isinstance(value, dict):
        if "key" in value and "size" in value:
            yield value["key"]
        elif "key" in value and "end" in value:
            yield from (
                f"page:{value['key']}:{n}" for n in range(value.get("first", 0), value["end"])
            )
        value = list(value.values())
    for each in value if isinstance(value, list | tuple) else ():
        yield from referred_to(each)


def check_timeline(run, past):
    """The timeline tells of each step, event and end exactly as the position has it."""
    is_open = {}
    for entry in past:
        if entry["kind"] == "step_started":
            is_open[entry["id"]] = True
        elif entry["kind"] in (*STEP_ENDS, "step_revived", "error_caught", "catch_undone"):
            assert entry["of"] in is_open
            is_open[entry["of"]] = entry["kind"] not in STEP_ENDS
    frames = [frame for strand in run.strands_under("") for frame in strand.frames]
    in_progress = {frame.ticket for frame in frames if frame.ticket and not frame.buried}
    assert in_progress <= {ticket for ticket, yes in is_open.items() if yes}

    verdicts = Counter(
        entry["of"]
        for entry in past
        if entry["kind"] in ("event_taken", "event_refused", "event_duplicate")
    )
    received = [entry["id"] for entry in past if entry["kind"] == "event_received"]
    assert max(verdicts.values(), default=1) == 1
    assert [id for id in received if id not in verdicts] == inbox.held_entries(run)
    late = [entry for entry in past if entry["kind"] == "event_refused" and entry.get("held")]
    assert run.position.refused_events == len(late)

    ends = [entry for entry in past if entry["kind"] in ("completed", "failed", "cancelled")]
    if run.position.phase == "ended":
        assert (ends[-1]["kind"], ends[-1].get("error")) == (run.status, run.position.error)
    assert (run.position.finished_at is not None) == (run.position.phase == "ended")
