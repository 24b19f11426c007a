"""Works out restore points for a history of format 0001, which has none.

That format recorded inputs and what came of them, but no positions. So the inputs are given to the
engine again, with the values that `recalling` takes from the history. If the entries come out
differently all the same, the run can't be restored past that entry.
"""

from copy import copy
from typing import Any

from msgspec import UNSET

from queuety.definitions.build import build
from queuety.definitions.model import Definition
from queuety.definitions.templates.numerals import as_in_format_0001
from queuety.engine.drive import drive, new_run
from queuety.engine.frame import Failure
from queuety.errors import Refused
from queuety.records import entries
from queuety.records.entries import Entry
from queuety.records.inputs import Forked, Input, Rewound, Started
from queuety.records.large_values import LargeValues
from queuety.records.pieces import Piece
from queuety.records.restore_points import checkpoint_of
from queuety.store.queries import catalog as catalog_queries
from queuety.store.queries import runs
from queuety.turn import catalog
from queuety.turn.loading import Reader
from queuety.upgrade.old_history import OldHistory
from queuety.upgrade.recalling import is_same_json, recall_values
from queuety.values import Json, encode, loads


def replay(
    reader: Reader,
    run_id: str,
    definition: Definition,
    until: int,
    values: LargeValues,
    output: Json = UNSET,
) -> list[bytes]:
    """The pages of restore points that lead to the entry `until`, from a checkpoint on.

    Their large values go to `values`. `output` is that of a completed run which is not stored yet.
    """
    history = OldHistory(reader.entries(run_id), until)
    inputs: list[Any] = [each for each in history.past if isinstance(each, Input)]
    if not inputs or not isinstance(inputs[0], Started):
        raise Refused("The timeline does not begin with the run's start.")
    definition = _built_anew(reader, definition)
    recall_values(
        definition, history, _stored_output(reader, run_id) if output is UNSET else output
    )
    run = history.run = new_run(definition, inputs[0])
    run.source, services = _Unwritten(values), _RecordedServices(history)
    # Where the run was once stopped, to be rewound or copied, it stops again.
    stops = [until, *(each.last_kept for each in inputs if isinstance(each, Rewound | Forked))]
    pages: list[bytes] = []
    for input in inputs:
        run.seq = input.id - 1
        if isinstance(input, Rewound | Forked):
            run.id = input.origin.id  # the jitter of a backoff depends on it
        stop = min(stop for stop in stops if stop >= input.id)
        with as_in_format_0001():
            drive(run, copy(input), input.at, services, until=stop)
        _compare(history, stop)
        page = run.finish_page()
        values.unwritten.update((piece.id, piece) for piece in page.pieces)
        if pages and checkpoint_of(page.restore_points) != checkpoint_of(pages[0]):
            pages.clear()
        pages.append(page.restore_points)
        run.clear_changes()
    return pages


def _built_anew(reader: Reader, definition: Definition) -> Any:
    """A copy that no other run shares."""
    wanted = [catalog.revisions[definition]]
    ((_, content, configs),) = reader.transaction.all(catalog_queries.contents, revisions=wanted)
    return build(loads(content), loads(configs))


def _stored_output(reader: Reader, run_id: str) -> Json:
    """The timeline doesn't hold a run's output, but its row does."""
    row = reader.transaction.first(runs.load, ids=[run_id])
    run = reader.decode(row) if row else None
    return next(run.position.output.read(run.parts)) if run and run.position.output else UNSET


def _compare(history: OldHistory, stop: int) -> None:
    run = history.run
    for entry in run.entries:
        recorded = history.timeline.get(entry.id)
        if entry.id > stop and isinstance(recorded, Forked):
            return  # the copy has only the start of this step, which its restore point is before
        if type(entry) is not type(recorded) or not _has_same_output(history, entry, recorded):
            raise _another_history(entry.id)
    if run.seq < stop and not isinstance(history.upcoming(), Input | None):
        raise _another_history(run.seq + 1)


def _has_same_output(history: OldHistory, entry: Entry, recorded: Any) -> bool:
    """It compares JSON, since in Python 2 equals 2.0."""
    if isinstance(entry, entries.TransitionTaken):
        own, theirs = entry.writes, recorded.writes
    elif isinstance(entry, entries.StepCompleted) and entry.output is not UNSET:
        own = history.run.values.unpack(loads(encode(entry.output)), history.run.source)
        theirs = recorded.output
    else:
        return True
    return is_same_json(own, theirs)


def _another_history(entry: int) -> Refused:
    return Refused(
        f"The run's history up to here is from queuety 0.1.0, and from entry {entry} on it took a "
        "course that can't be restored. It can be rewound or forked to an entry before that."
    )


class _Unwritten:
    """Stands in for the database. The replayed run keeps all its parts in memory."""

    def __init__(self, values: LargeValues) -> None:
        self.values = values

    def read_pieces(self, run_id: str, ids: list[str], with_bases: bool) -> list[Piece]:
        return [self.values.unwritten[id] for id in ids]

    def read_parts(self, *question: object) -> list[Any]:
        return []

    list_parts = scan_parts = read_parts


class _RecordedServices:
    """Stands in for the engine's services. It does nothing, and answers as the timeline says."""

    is_replay = True

    def __init__(self, history: OldHistory) -> None:
        self._upcoming = history.upcoming

    def answer(self, *question: object) -> Any:
        entry = self._upcoming()
        if isinstance(entry, entries.StepFailed):
            raise Failure(entry.error["type"], entry.error["message"])
        return getattr(entry, "run", None)

    start = recipient = existing = can_follow = answer

    def peek(self, run_id: str) -> None:
        return None

    def dry_run(self, attempt: object) -> Any:
        entry = self._upcoming()
        if isinstance(entry, entries.EventRejected):
            return {"type": "EventRefused", "message": entry.reason}
        return None

    def is_sender_waiting(self, *question: object) -> bool:
        return True  # format 0001 counted no refusals

    def may_record(self, kind: type[Entry]) -> bool:
        return type(self._upcoming()) is kind

    def start_prepared(self, *question: object) -> None:
        pass
