"""`rewind`, `fork`, `export` and `import`."""

from msgspec import convert, structs

from queuety.client.exports import copy_into, export, read_export
from queuety.client.inspecting import entry_id
from queuety.client.transactions import change
from queuety.engine import inbox, relatives
from queuety.engine.history import lineage
from queuety.engine.inputs import Cancel, Event, Rewound, Suspend, Watch
from queuety.engine.position import Watcher
from queuety.engine.replay import replay
from queuety.engine.run import Halt, Run
from queuety.store.database import Database
from queuety.store.queries import runs, tasks
from queuety.turn.names import split_task_id
from queuety.turn.turn import Turn
from queuety.values import JsonObject


def rewind(database: Database, run: str, entry: int | str) -> str:
    return change(database, lambda turn: _rewind(turn, turn.lock_one(run), entry))


def fork(database: Database, run: str, entry: int | str | None) -> str:
    exported = database.read(lambda transaction: export(transaction, run, entry))
    return change(database, lambda turn: copy_into(turn, exported))


def export_run(database: Database, run: str) -> JsonObject:
    return database.read(lambda transaction: export(transaction, run)).to_json()


def import_run(database: Database, exported: JsonObject) -> str:
    checked = read_export(exported)
    database.prepare(create=True)
    return change(database, lambda turn: copy_into(turn, checked))


def _rewind(turn: Turn, old: Run, entry: int | str) -> str:
    transaction, position = turn.transaction, old.position
    entries = list(turn.entries(old.id))
    run = replay(old.definition, entries, entry_id(old, entry))
    to, run.seq, run.id = run.seq, old.seq, old.id
    watchers = list(position.watchers.read(old.parts)) if position.watchers else []
    events = _events_to_keep(old, entries, to)
    children = _children(old) - _children(run)

    transaction.run(runs.clear_parts, low=f"{old.id}:", high=f"{old.id};")
    turn.adopt(run, old.status)
    run.halt = Halt.UNSTARTED
    run.mail += [(child, Cancel(by=run.id)) for child in sorted(children)]
    turn.drive(
        run, Rewound(to, structs.replace(position.origin, rewound=position.origin.rewound + 1))
    )
    # What others have asked of it since that entry still stands.
    for watcher in watchers:
        turn.drive(run, Watch(convert(watcher, Watcher)))
    if position.suspension and position.paused:
        turn.drive(run, Suspend(position.origin.parent_id, position.suspension.watcher))
    for event in events:
        turn.drive(run, event)
    stored = (
        id for (id,) in transaction.all(tasks.ids_of_runs, ids=[run.id]) if id.count(":") == 1
    )
    run.cancelled += [ticket for _, ticket in map(split_task_id, stored) if ticket not in run.tasks]
    return run.id


def _children(run: Run) -> set[str]:
    return {frame.child for _, frame in relatives.children(run) if frame.child}


def _events_to_keep(run: Run, entries: list[JsonObject], to: int) -> list[Event]:
    """The events that the run holds, and had not received by entry `to`."""
    events = {
        each["id"]: convert({"original": each["id"], **each}, Event)
        for each in entries
        if each["kind"] == "event_received"
    }
    past = lineage(entries[:to])
    known = {events[each["id"]].original for each in past if each["id"] in events}
    return [events[id] for id in inbox.held_entries(run) if events[id].original not in known]
