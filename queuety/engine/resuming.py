"""Sets frozen strands going again, after a pause, a failure or a rewind."""

from collections.abc import Container

from queuety.engine.frame import Strand
from queuety.engine.interpreter import call_top, halt_group, revive_top, walk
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
            group.take_back(run, run.steps[group.step], strand)
            if strand.lost:  # an item that has to wait for room under `concurrency`
                halt_group(run, strand)
            run.mark_dirty(strand)
            run.mark_dirty(parent)


def rearm(
    run: Run, retrying: bool = False, watch_again: bool = True, revived: Container[str] = ()
) -> None:
    """Ask again for every task, timer and run that it waits for. Asking twice does no harm.

    With `retrying`, failed steps go on too. `watch_again` is false where other runs still know
    that this one waits for them. The strands in `revived` were between two steps when a retry was
    cut short by a restore. They go on before the strands after them are revived.
    """
    position = run.position
    run.rearmed, position.must_watch_again = True, position.paused
    if not run.is_frozen(""):
        for ticket, timer in position.timers.items():
            run.set_timer("", ticket, timer.due)
    all_strands, runnable = run.strands_under(""), set(position.runnable)
    strands = _unfrozen(run, all_strands)
    # Failed items may be waiting in `runnable` for their retry, and must stay there.
    position.runnable = [it.id for it in reversed(strands) if it.pending or it.id in runnable]
    position.runnable += [it.id for it in all_strands if is_readmitted(run, it)]
    _rearm_strands(run, strands, retrying, watch_again, revived)
    if not run.services.is_replay:
        position.runnable.sort(key=ids.written_order, reverse=True)


def is_readmitted(run: Run, strand: Strand) -> bool:
    """Whether it is a halted item that has got room for its retry, and has yet to go on."""
    parent = ids.parent_of(strand.id) if strand.halted and not strand.lost else None
    return bool(parent and not run.is_frozen(parent))


def revive_item(run: Run, item: Strand) -> None:
    """Retry the failed group on an item that had to wait for room under `concurrency`."""
    item.halted, run.rearmed = False, True
    run.mark_dirty(item)
    strands = _unfrozen(run, [item, *run.strands_under(ids.descendant_prefix(item.id))])
    run.position.runnable += [strand.id for strand in reversed(strands) if strand.pending]
    _rearm_strands(run, strands, retrying=True, watch_again=True)


def _unfrozen(run: Run, strands: list[Strand]) -> list[Strand]:
    strands = [strand for strand in strands if not run.is_frozen(strand.id)]
    if not run.services.is_replay:
        strands.sort(key=lambda strand: ids.written_order(strand.id))
    return strands


def _rearm_strands(
    run: Run, strands: list[Strand], retrying: bool, watch_again: bool, revived: Container[str] = ()
) -> None:
    run.retrying = retrying
    for strand in strands:
        if run.find_strand(strand.id) is not strand:
            continue
        if strand.frames and not strand.pending:
            _rearm_strand(run, strand, retrying, watch_again)
        elif strand.id in revived and (step := strand.pending):
            strand.pending = None
            run.position.runnable = [id for id in run.position.runnable if id != strand.id]
            walk(run, strand, run.steps[step])
    run.retrying = False


def _rearm_strand(run: Run, strand: Strand, retrying: bool, watch_again: bool) -> None:
    frame = strand.frames[-1]
    if frame.buried:
        if retrying and not strand.lost:
            revive_top(run, strand)
    elif isinstance(frame, WatchingFrame) and not watch_again:
        frame.arm_timer(run, strand)
    elif not isinstance(frame, ChildFrame) or run.services.may_record(entries.ChildFollowed):
        call_top(run, strand, frame.arm)
