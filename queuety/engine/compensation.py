"""Runs what `undo` has recorded, newest first, one compensation at a time."""

from msgspec import convert, to_builtins

from queuety.definitions.model import Workflow
from queuety.engine.frame import Strand
from queuety.engine.resuming import rearm, take_back_failures
from queuety.engine.run import Run
from queuety.engine.steps import aside
from queuety.engine.steps.blocks import StepsFrame
from queuety.engine.steps.call import CallFrame
from queuety.engine.steps.child import ChildFrame
from queuety.records import entries
from queuety.records.ids import COMPENSATING
from queuety.records.paged_list import PagedList
from queuety.records.position import Compensation
from queuety.records.state import Layer
from queuety.values import JsonObject


def is_allowed(run: Run) -> bool:
    definition, ending = run.definition, run.position.ending
    if ending == "failed" and isinstance(definition, Workflow):
        return definition.compensates and definition.compensate_on_failure
    return definition.compensates and ending != "completed"


def is_ahead(run: Run) -> bool:
    """Whether there is something to undo, or will be once a step that is under way has ended."""
    if not is_allowed(run):
        return False
    if run.position.undo:
        return True
    tops = ((strand, strand.frames[-1]) for strand in run.strands_under("") if strand.frames)
    working = (s for s, top in tops if isinstance(top, CallFrame | ChildFrame) and not top.buried)
    around = (frame for strand in working for each in run.lineage(strand) for frame in each.frames)
    return any(run.steps[frame.step].compensate for frame in around)


def start_next(run: Run) -> bool:
    """Start the newest compensation that is owed. Returns whether there was one."""
    position = run.position
    if not (position.compensated and position.undo):
        position.undoing = None
        return False
    owed = position.undoing = convert(position.undo.take(run.parts, newest=True), Compensation)
    step, kept, owed.kept = run.steps[owed.step], owed.kept, None
    assert step.compensate is not None
    run.record(entries.CompensationStarted(owed.of, step.name))
    strand = Strand(COMPENSATING, [], step.compensate.id, Layer(), owed.names, owed.base)
    if kept and run.services.may_record(entries.CompensationResumed):
        run.record(entries.CompensationResumed(owed.of))
        strand.layer, strand.pending = owed.base.pop(), None
        aside.put_back(run, strand, kept)
        take_back_failures(run, strand.id)
        rearm(run, retrying=True)
        return True
    # A compensation that failed between two steps, or under format 0001, kept only an index.
    if owed.failed_at:
        strand.frames.append(StepsFrame(step.compensate.id, index=owed.failed_at))
        strand.pending = step.compensate.steps[owed.failed_at].id
    run.spawn(strand)
    return True


def note_end(run: Run, strand: Strand | None, error: JsonObject | None) -> None:
    """A compensation has ended. One that failed is kept, for `retry` to go on inside it."""
    position, owed = run.position, run.position.undoing
    assert owed is not None
    if error is None:
        run.record(entries.CompensationCompleted(owed.of))
        return
    run.record(entries.CompensationFailed(owed.of, error))
    if (
        strand
        and strand.layer
        and strand.frames
        and isinstance(block := strand.frames[0], StepsFrame)
    ):
        owed.failed_at, owed.base = block.index, [*owed.base, strand.layer]
        if not strand.pending:
            owed.kept = aside.set_aside(run, strand, 0)
    position.undo_failed = position.undo_failed or PagedList("undo-failed")
    position.undo_failed.append(run.parts, to_builtins(owed))
    position.cleanup_error = position.undo_error = error


def queue_failed(run: Run) -> None:
    position = run.position
    assert position.undo is not None
    while position.undo_failed:
        position.undo.append(run.parts, position.undo_failed.take(run.parts, newest=True))
