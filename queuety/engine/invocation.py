"""What a worker needs to call a task's handler."""

from collections.abc import Container, Mapping
from functools import partial
from typing import Any

from msgspec import Struct

from queuety.definitions.model import Definition
from queuety.definitions.steps import Call
from queuety.engine.run import Run
from queuety.engine.scope import add_run_and_now, names_of, state_of
from queuety.engine.steps.call import CallFrame
from queuety.records import ids
from queuety.records.large_values import ValueSource
from queuety.records.position import Origin
from queuety.records.state import StateView, combine
from queuety.values import Json, JsonObject

_READ_AHEAD_BYTES = 64 * 1024
_READ_AHEAD_PIECES = 16


class Invocation(Struct):
    """A snapshot: the run may move on while another thread reads this."""

    definition: Definition
    origin: Origin
    status: str
    call: Call
    strand: str
    ticket: int
    attempt: int
    at: float  # when its step began
    state: Mapping[str, Json]
    names: JsonObject  # the rest of its scope
    is_repeat: bool  # the handler has begun before, for this execution of the step
    as_of: int  # the entry that `state` is from, if it may have changed since the step began
    undone: list[tuple[int, int]]  # the first and last entry of what each rewind undid

    def is_undone(self, after_entry: int) -> bool:
        """Whether a rewind has undone what happened right after that entry."""
        return any(first - 1 <= after_entry <= last for first, last in self.undone)

    def place_in(self, run: Run) -> int:
        """The entry after which its notes go. If it has outlived a rewind, they count as undone."""
        undone = run.position.undone
        return undone[-1][1] if undone and undone != self.undone else run.seq

    def scope(self, wanted: Container[str]) -> JsonObject:
        scope = {**self.names, "state": self.state}
        add_run_and_now(scope, wanted, self.definition, self.origin, self.status, self.at)
        return scope


def invocation(run: Run, strand_id: str, ticket: int, source: ValueSource) -> Invocation | None:
    """None where the run no longer wants the task.

    The handler's thread reads large values of the state from `source`, if it needs them.
    """
    strand = run.find_strand(strand_id)
    frame = strand.frames[-1] if strand and strand.frames else None
    if strand is None or type(frame) is not CallFrame or frame.ticket != ticket:
        return None
    if not frame.queued or frame.in_backoff or run.is_frozen(strand_id):
        return None
    call: Any = run.steps[frame.step]
    # The state can change under a waiting call on a root strand, which uses the run's own state,
    # or where `retry` goes back into a step after its `catch` has written.
    may_have_changed = run.seq > ticket and (ids.is_root(strand_id) or run.definition.rethrows)
    state = state_of(run, strand)
    return Invocation(
        run.definition,
        run.position.origin,
        run.position.ending or "running",
        call,
        strand_id,
        ticket,
        frame.attempt,
        frame.at,
        _detached(run, state, source) if type(state) is StateView else state,
        names_of(run, strand),
        frame.attempt > 1 or frame.was_lost,
        run.seq if may_have_changed else 0,
        run.position.undone,
    )


def _detached(run: Run, state: StateView, source: ValueSource) -> StateView:
    """The state, for use after the transaction. What is cheap to read is read now."""
    refs = combine(state.deltas).large.values() if any(it.large for it in state.deltas) else ()
    cheap = [it for it in refs if it.size < _READ_AHEAD_BYTES and it.additions < _READ_AHEAD_PIECES]
    if cheap and sum(ref.size for ref in cheap) < _READ_AHEAD_BYTES:
        run.values.load_all(cheap, run.source)
    return StateView(state.deltas, partial(run.values.load, source=source))
