"""`rewind`, `fork`, `export` and `import`."""

from msgspec import convert, structs

from queuety.client import describing
from queuety.client.exports import Export, copy_into, export, read_export
from queuety.client.inspecting import entry_id
from queuety.client.results import RunStatus
from queuety.client.steering import Steering
from queuety.engine.inputs import Cancel, Event, Rewound, Watch
from queuety.engine.position import Signal, Watcher
from queuety.engine.relatives import awaited_children
from queuety.engine.replay import replay
from queuety.engine.run import Halt, Run
from queuety.store.queries import runs, tasks
from queuety.turn.names import split_task_id
from queuety.turn.turn import Turn
from queuety.values import JsonObject


class TimeTravel(Steering):
    def rewind(self, run: str, entry: int | str) -> RunStatus:
        """Take a run back to just after an entry, and let it go on. Nothing is undone or erased."""
        id = self._change(lambda turn: _rewind(turn, turn.lock_one(run), entry))
        return self.database.read(lambda tx: describing.read_status(tx, id))

    def fork(self, run: str, entry: int | str | None = None) -> str:
        """Start a copy of a run as it was just after an entry, or as it is. Returns its id."""
        exported = self.database.read(lambda transaction: export(transaction, run, entry))
        return self._copy(exported)

    def export(self, run: str) -> JsonObject:
        """A run with its history and its definitions, as JSON that `import_run` takes."""
        return self.database.read(lambda transaction: export(transaction, run)).to_json()

    def import_run(self, exported: JsonObject) -> str:
        """Make a copy of an exported run, and return its id. It applies nothing."""
        checked = read_export(exported)
        self.database.prepare(create=True)
        return self._copy(checked)

    import_ = import_run

    def _copy(self, exported: Export) -> str:
        id: str = self._change(lambda turn: copy_into(turn, exported))
        return id


def _rewind(turn: Turn, old: Run, entry: int | str) -> str:
    transaction, position = turn.transaction, old.position
    run = replay(old.definition, list(turn.entries(old.id)), entry_id(old, entry))
    to, run.seq, run.id = run.seq, old.seq, old.id
    watchers = list(position.watchers.read(old.parts)) if position.watchers else []
    held = (
        [convert(each, Signal) for each in position.inbox.read(old.parts)] if position.inbox else []
    )
    children = set(awaited_children(old)) - set(awaited_children(run))

    transaction.run(runs.clear_parts, low=f"{old.id}:", high=f"{old.id};")
    turn.adopt(run, old.status)
    run.halt = Halt.UNSTARTED
    run.mail += [(child, Cancel(by=run.id)) for child in sorted(children)]
    turn.drive(
        run, Rewound(to, structs.replace(position.origin, rewound=position.origin.rewound + 1))
    )
    # Those who began to wait for it since, and the events that it never got to, stay.
    for watcher in watchers:
        turn.drive(run, Watch(convert(watcher, Watcher)))
    for signal in held:
        if signal.entry > to and signal.event is not None:
            turn.drive(run, Event(signal.event, signal.payload, signal.key))
    stored = (
        id for (id,) in transaction.all(tasks.ids_of_runs, ids=[run.id]) if id.count(":") == 1
    )
    run.cancelled += [ticket for _, ticket in map(split_task_id, stored) if ticket not in run.tasks]
    return run.id
