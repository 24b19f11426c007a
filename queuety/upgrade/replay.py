"""Works out restore points for a history of format 0001, which has none.

That format recorded inputs and what came of them, but no positions. So the inputs are given to the
engine again. Values and conditions that the history shows are taken from it, and not evaluated. If
the entries come out differently all the same, the run can't be restored past that entry.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

from msgspec import UNSET

from queuety.definitions.build import build
from queuety.definitions.expressions import Expression, Scope
from queuety.definitions.model import Definition, Machine
from queuety.definitions.steps import Repeat, Set, Step
from queuety.engine.drive import drive, new_run
from queuety.engine.frame import Failure
from queuety.engine.run import Run
from queuety.errors import Refused
from queuety.records import entries
from queuety.records.entries import Entry
from queuety.records.inputs import Forked, Input, Rewound, Started
from queuety.records.large_values import LargeValues, Piece
from queuety.records.restore_points import checkpoint_of
from queuety.store.queries import catalog as catalog_queries
from queuety.turn import catalog
from queuety.turn.loading import Reader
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

    Their large values go to `values`. `output` is the run's output at its end, if that is known.
    """
    timeline = {entry.id: entry for entry in reader.entries(run_id)}
    inputs: list[Any] = [each for each in _lineage(timeline, until) if isinstance(each, Input)]
    if not inputs or not isinstance(inputs[0], Started):
        raise Refused("The timeline does not begin with the run's start.")
    # Where the run was once stopped, to be rewound or copied, it stops again.
    stops = [until, *(each.last_kept for each in inputs if isinstance(each, Rewound | Forked))]
    history = _History(timeline)
    run = history.run = new_run(history.overlay(_built_anew(reader, definition), output), inputs[0])
    run.source = _Unwritten(values)
    pages: list[bytes] = []
    for happening in inputs:
        run.seq = happening.id - 1
        if isinstance(happening, Forked):
            run.id = happening.origin.id
        stop = min(stop for stop in stops if stop >= happening.id)
        drive(run, copy(happening), happening.at, history, until=stop)
        history.compare(stop)
        finished = run.finish_page()
        page = finished.restore_points
        values.unwritten.update((piece.id, piece) for piece in finished.pieces)
        if pages and checkpoint_of(page) != checkpoint_of(pages[0]):
            pages.clear()
        pages.append(page)
        run.clear_changes()
    return pages


def _lineage(timeline: dict[int, Entry], last: int) -> list[Entry]:
    kept = []
    while entry := timeline.get(last):
        kept.append(entry)
        last = min(entry.last_kept, last - 1) if isinstance(entry, Rewound) else last - 1
    return kept[::-1]


def _built_anew(reader: Reader, definition: Definition) -> Any:
    """A copy that no other run shares."""
    wanted = [catalog.revisions[definition]]
    ((_, content, configs),) = reader.transaction.all(catalog_queries.contents, revisions=wanted)
    return build(loads(content), loads(configs))


class _Unwritten:
    """Stands in for the database. The replayed run keeps all its parts in memory."""

    def __init__(self, values: LargeValues) -> None:
        self.values = values

    def read_pieces(self, run_id: str, ids: list[str], with_bases: bool) -> list[Piece]:
        return [self.values.unwritten[id] for id in ids]

    def read_parts(self, *question: object) -> list[Any]:
        return []

    list_parts = scan_parts = read_parts


class _Recorded(Expression):
    """Gives what `recall` finds in the history. It is evaluated only where that is `UNSET`."""

    def __init__(self, original: Expression, recall: Callable[[], Json]) -> None:
        super().__init__(original.source, bare=original.bare)
        self.recall = recall

    def evaluate(self, scope: Scope) -> Json:
        return super().evaluate(scope) if (value := self.recall()) is UNSET else value

    def holds(self, scope: Scope) -> bool:
        return super().holds(scope) if (value := self.recall()) is UNSET else bool(value)


class _History:
    """Stands in for the engine's services. It does nothing, and answers as the timeline says."""

    run: Run

    def __init__(self, timeline: dict[int, Entry]) -> None:
        self.timeline = timeline

    def upcoming(self, distance: int = 1) -> Entry | None:
        return self.timeline.get(self.run.seq + distance)

    def compare(self, stop: int) -> None:
        run = self.run
        for entry in run.entries:
            recorded = self.timeline.get(entry.id)
            if type(entry) is not type(recorded) or self._output(entry) != self._output(recorded):
                raise _another_history(entry.id)
        if run.seq < stop and not isinstance(self.upcoming(), Input | None):
            raise _another_history(run.seq + 1)

    def _output(self, entry: Entry | None) -> Json:
        if not isinstance(entry, entries.StepCompleted) or entry.output is UNSET:
            return None
        is_recorded = entry is self.timeline.get(entry.id)
        return (
            entry.output
            if is_recorded
            else self.run.values.unpack(loads(encode(entry.output)), self.run.source)
        )

    # Recorded values, in place of expressions

    def overlay(self, definition: Definition, output: Json) -> Definition:
        def replace(model: object, field: str, recall: Callable[[], Json]) -> None:
            if (original := getattr(model, field)) is not None:
                object.__setattr__(model, field, _Recorded(original, recall))

        replace(definition, "output", lambda: output if self._is_last_end() else UNSET)
        for step in definition.steps.values():
            replace(step, "condition", self._was_entered)
            if isinstance(step, Set):
                replace(step, "values", self._set_values)
            elif isinstance(step, Repeat):
                replace(step, "until", self._loop_test(step, when_over=True))
                replace(step, "while_", self._loop_test(step, when_over=False))
        for transition in (
            definition.transitions.values() if isinstance(definition, Machine) else ()
        ):
            replace(transition, "values", self._transition_values)
        return definition

    def _is_last_end(self) -> bool:
        later = (self.timeline[id] for id in range(self.run.seq + 1, len(self.timeline) + 1))
        return not any(isinstance(each, Rewound) for each in later)

    def _was_entered(self) -> Json:
        """If the step failed as it started, that may have been the fault of its `if`."""
        if isinstance(self.upcoming(), entries.StepSkipped):
            return False
        return UNSET if isinstance(self.upcoming(2), entries.StepFailed) else True

    def _set_values(self) -> Json:
        entry = self.upcoming()
        return entry.output if isinstance(entry, entries.StepCompleted) else UNSET

    def _loop_test(self, loop: Step, when_over: bool) -> Callable[[], Json]:
        def recall() -> Json:
            entry = self.upcoming()
            if isinstance(entry, entries.StepReached) and entry.path.startswith(
                f"{loop.path}.repeat"
            ):
                return not when_over
            began = (
                self.timeline.get(entry.of) if isinstance(entry, entries.StepCompleted) else None
            )
            return (
                when_over
                if isinstance(began, entries.StepStarted) and began.path == loop.path
                else UNSET
            )

        return recall

    def _transition_values(self) -> Json:
        entry = self.upcoming(2 if isinstance(self.upcoming(), entries.EventTaken) else 1)
        return entry.writes if isinstance(entry, entries.TransitionTaken) else UNSET

    # The engine's services

    def answer(self, *question: object) -> Any:
        entry = self.upcoming()
        if isinstance(entry, entries.StepFailed):
            raise Failure(entry.error["type"], entry.error["message"])
        return getattr(entry, "run", None)

    start = recipient = existing = can_follow = answer

    def dry_run(self, attempt: object) -> Any:
        entry = self.upcoming()
        if isinstance(entry, entries.EventRejected):
            return {"type": "EventRefused", "message": entry.reason}
        return entry.error if isinstance(entry, entries.TransitionFailed) else None

    def is_sender_waiting(self, *question: object) -> bool:
        return not getattr(self.upcoming(), "held", False)

    def may_record(self, kind: type[Entry]) -> bool:
        return type(self.upcoming()) is kind

    def start_prepared(self, *question: object) -> None:
        pass


def _another_history(entry: int) -> Refused:
    return Refused(
        f"The run's history up to here is from queuety 0.1.0, and from entry {entry} on it took a "
        "course that can't be restored. It can be rewound or forked to an entry before that."
    )
