"""Finds the restore point for an entry, and makes a run of it."""

from functools import partial
from typing import NamedTuple

from queuety.definitions.model import Definition
from queuety.engine.restoring import restored_run
from queuety.engine.run import Run
from queuety.records.large_values import LargeValues
from queuety.records.restore_points import Snapshot, checkpoint_of, restore
from queuety.store.queries import history, runs
from queuety.turn.loading import Reader
from queuety.turn.turn import Turn
from queuety.turn.writing import piece_rows


class Past(NamedTuple):
    snapshot: Snapshot
    values: LargeValues  # it may have pieces that the snapshot needs, and that are not stored


def past_of(reader: Reader, run_id: str, definition: Definition, entry: int) -> Past:
    """It reads the pages since one checkpoint, however long the history before that is."""
    values = LargeValues(run_id)
    pages = partial(reader.transaction.all, history.restore_points_between, id=run_id, until=entry)
    (page,) = pages(after=entry - 1)
    if page.restore_points is None:
        from queuety.upgrade.replay import replay

        points = replay(reader, run_id, definition, entry, values)
    else:
        rows = pages(after=checkpoint_of(page.restore_points))
        points = [row.restore_points for row in rows if row.restore_points]
    return Past(restore(points, entry, values, reader), values)


def present_of(run: Run) -> Past:
    """It needs no restore point, so it also serves a run that has not moved since format 0001."""
    return Past(restore([run.checkpoint()], run.seq, run.values, run.source), run.values)


def put_in_place(turn: Turn, past: Past, definition: Definition, run_id: str, entry: int) -> Run:
    """Store the snapshot's parts under this id. Returns the run as it was after the entry."""
    turn.transaction.run(runs.clear_parts, low=f"{run_id}:", high=f"{run_id};")
    parts = [
        runs.PartRow(f"{run_id}:{key}", it.decode()) for key, it in past.snapshot.parts.items()
    ]
    pieces = piece_rows(run_id, past.values.unwritten.values())
    turn.transaction.write([(runs.put_parts, parts), (history.add_pieces, pieces)])
    return restored_run(definition, past.snapshot, entry, run_id, turn)
