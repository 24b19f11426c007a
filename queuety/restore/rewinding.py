"""`rewind`: a run goes back, and its timeline goes on."""

from queuety.engine.restoring import Rewind
from queuety.engine.run import Run
from queuety.records.inputs import Event
from queuety.records.row_ids import split_task_id
from queuety.restore.snapshots import past_of, present_of, put_in_place
from queuety.store.queries import tasks
from queuety.turn.turn import Turn


def rewind(turn: Turn, present: Run, entry: int) -> None:
    """`present` is locked."""
    id, definition, plan = present.id, present.definition, Rewind(present)
    held = [each for each in turn.entries_at(id, plan.held_entries) if isinstance(each, Event)]
    past = present_of(present) if entry == present.seq else past_of(turn, id, definition, entry)
    run = put_in_place(turn, past, definition, id, entry)
    turn.adopt(run, present.status)
    for input in plan.inputs(run, entry, held):
        turn.drive(run, input)
    _cancel_other_tasks(turn, run)


def _cancel_other_tasks(turn: Turn, run: Run) -> None:
    """A row whose id has more parts only holds the permit of a handler that has timed out."""
    stored = (id for (id,) in turn.transaction.all(tasks.ids_of_runs, ids=[run.id]))
    tickets = (split_task_id(id)[1] for id in stored if id.count(":") == 1)
    run.cancelled += [ticket for ticket in tickets if ticket not in run.tasks]
