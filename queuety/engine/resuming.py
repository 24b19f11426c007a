"""Sets frozen strands going again, after a pause, a failure or a rewind."""

from queuety.engine.frame import Strand
from queuety.engine.interpreter import call_top, revive_top
from queuety.engine.run import Run
from queuety.engine.steps import catch
from queuety.engine.steps.child import ChildFrame
from queuety.engine.steps.groups import GroupFrame
from queuety.engine.steps.runs import WatchingFrame
from queuety.records import entries, ids


def take_back_failures(run: Run, prefix: str = "") -> None:
    """Before a retry, put failed strands back in their races, and caught steps back in place."""
    if run.definition.rethrows:
        catch.undo_catches(run, run.strands_under(prefix))
    for strand in run.strands_under(prefix):
        if not ids.parent_of(strand.id):
            strand.halted = False  # a root is halted only if it is a machine's failed action
        elif strand.lost and (parent := run.parent_of(strand)):
            group = parent.frames[-1]
            assert isinstance(group, GroupFrame)
            group.take_back(run.steps[group.step], strand)
            run.save(strand)
            run.save(parent)


def rearm(run: Run, retrying: bool = False, watch_again: bool = True) -> None:
    """Ask again for every task, timer and run that it waits for. Asking twice does no harm.

    With `retrying`, failed steps go on too. `watch_again` is false where other runs still know
    that this one waits for them.
    """
    position = run.position
    run.rearmed, position.must_watch_again = True, position.paused
    if not run.is_frozen(""):
        for ticket, timer in position.timers.items():
            run.set_timer("", ticket, timer.due)
    strands = [strand for strand in run.strands_under("") if not run.is_frozen(strand.id)]
    if not run.services.is_replay:
        strands.sort(key=lambda strand: ids.written_order(strand.id))
    runnable = set(position.runnable)  # kept, since failed items wait there for their retry
    position.runnable = [it.id for it in reversed(strands) if it.pending or it.id in runnable]
    run.retrying = retrying
    for strand in strands:
        if strand.frames and not strand.pending and run.find_strand(strand.id) is strand:
            _rearm_strand(run, strand, retrying, watch_again)
    run.retrying = False
    if not run.services.is_replay:
        position.runnable.sort(key=ids.written_order, reverse=True)


def _rearm_strand(run: Run, strand: Strand, retrying: bool, watch_again: bool) -> None:
    frame = strand.frames[-1]
    if frame.buried:
        if retrying and not strand.lost:
            revive_top(run, strand)
    elif isinstance(frame, WatchingFrame) and not watch_again:
        frame.arm_timer(run, strand)
    elif not isinstance(frame, ChildFrame) or run.services.may_record(entries.ChildFollowed):
        call_top(run, strand, frame.arm)
