"""Messages to other runs: a run's end for those that wait for it, and commands for its children."""

from msgspec import convert, to_builtins

from queuety.engine.frame import Strand
from queuety.engine.run import Run
from queuety.engine.scope import evaluate, state_of
from queuety.engine.steps.child import ChildFrame
from queuety.engine.steps.dismissing import dismiss_again
from queuety.errors import StepError
from queuety.records.ids import MAIN
from queuety.records.inputs import Abandon, Cancel, ChildStopped, RunEnded, Suspend
from queuety.records.paged_list import PagedList
from queuety.records.position import Suspension, Watcher
from queuety.values import Json


def watch(run: Run, watcher: Watcher) -> None:
    position = run.position
    if position.phase == "ended":
        _tell(run, watcher)
    if position.phase != "ended" or position.ending == "failed":
        position.watchers = position.watchers or PagedList("watchers")
        position.watchers.append(run.parts, to_builtins(watcher))


def watchers_of(run: Run) -> list[Watcher]:
    """Each once, though a step asks again whenever its run is retried."""
    stored = run.position.watchers.read(run.parts) if run.position.watchers else ()
    return list(dict.fromkeys(convert(list(stored), list[Watcher])))


def tell_watchers(run: Run) -> None:
    position = run.position
    is_busy = position.has_cancelled_calls or position.children_stopping
    if watchers := position.watchers:
        for watcher in watchers_of(run):
            is_awaited = position.origin.awaited and watcher.run == position.origin.parent_id
            if is_busy and is_awaited and position.ending == "completed":
                position.suspension = Suspension(watcher=watcher)
            _tell(run, watcher)
        if run.position.ending != "failed":  # a failed run may be retried, and then reports again
            watchers.clear(run.parts)


def answer_if_void(run: Run, command: Cancel | Suspend | Abandon) -> None:
    """Answer a parent at once if its command changes nothing, since it waits for an answer."""
    position, watcher = run.position, command.watcher
    if watcher is None or (position.phase != "ended" and command.by == position.origin.parent_id):
        return
    if isinstance(command, Cancel):
        _tell(run, watcher)
    elif not _owes_answer(run, watcher):
        answer_stopped(run, watcher)


def _owes_answer(run: Run, watcher: Watcher) -> bool:
    """Whether that parent is yet to be told that this run's work has stopped."""
    return run.position.suspension is not None and run.position.suspension.watcher == watcher


def end_parents_wait(run: Run) -> None:
    """Tell a parent that waits for it that this run's work has stopped."""
    position = run.position
    if (suspension := position.suspension) and suspension.watcher:
        answer_stopped(run, suspension.watcher)
        suspension.watcher = None
        if position.phase == "ended":
            position.suspension = None


def answer_stopped(run: Run, watcher: Watcher) -> None:
    run.outbox.append((watcher.run, ChildStopped(of=watcher.ticket, strand=watcher.strand)))


def _tell(run: Run, watcher: Watcher) -> None:
    position = run.position
    took_effect = position.body_done and position.ending != "completed" and not position.compensated
    to_parent = watcher.run == position.origin.parent_id
    news = RunEnded(
        of=watcher.ticket,
        strand=watcher.strand,
        run=run.id,
        status=(position.phase == "ended" and position.ending) or "cancelled",
        output=_would_be_output(run) if took_effect else output_of(run),
        took_effect=took_effect,
        may_restart=to_parent and position.stopped_by_parent and not position.undo_failed,
        still_busy=_owes_answer(run, watcher),
        undo_error=position.undo_error if to_parent and position.origin.depth else None,
        error=position.error,
        permanent=position.permanent and not position.compensated,
        failed_at=run.seq if run.status == "failed" else 0,
        awaits_parent=to_parent and awaits_parent(run),
    )
    run.outbox.append((watcher.run, news))


def awaits_parent(run: Run) -> bool:
    """Whether it is a failed child that its parent has yet to retry, cancel or abandon."""
    position = run.position
    is_open = run.status == "failed" and run.can_go_on and not position.abandoned
    return is_open and position.origin.depth > 0


def _would_be_output(run: Run) -> Json:
    """The output of a run that was cancelled after its last step, for its parent to undo."""
    if run.definition.output is None:
        return dict(state_of(run))
    try:
        return evaluate(run, Strand(MAIN), run.definition.output)
    except StepError:
        return None


def output_of(run: Run) -> Json:
    position = run.position
    if run.status != "completed":
        return None
    return next(position.output.read(run.parts)) if position.output else dict(state_of(run))


def can_be_followed(child: Run, parent_id: str) -> bool:
    """Whether a child has completed, still can, or has yet to undo its steps."""
    position = child.position
    if position.ending == "completed":
        return True
    if position.origin.parent_id != parent_id:
        return False
    if position.ending == "cancelled" and not position.stopped_by_parent:
        return False
    # A new child has to wait until this one's steps are undone.
    return position.phase != "ended" or bool(position.undo_failed) or child.can_go_on


def children(run: Run) -> list[tuple[Strand, ChildFrame]]:
    """The `workflow` steps that have a child, which may have failed."""
    strands = run.strands_under("") if run.definition.has_children else []
    tops = ((strand, strand.frames[-1]) for strand in strands if strand.frames)
    return [(strand, top) for strand, top in tops if isinstance(top, ChildFrame) and top.child]


def stop_children(run: Run, awaited: bool) -> None:
    for strand, frame in children(run):
        frame.stop(run, strand, awaited)
        run.mark_dirty(strand)


def suspend_children(run: Run, awaited: bool) -> None:
    for strand, frame in children(run):
        frame.suspend(run, strand, awaited)
        run.mark_dirty(strand)


def resume_children(run: Run) -> None:
    """A child in a branch that has lost a race stays suspended, as that branch stays frozen."""
    for strand, frame in children(run):
        if not run.is_halted(strand.id):
            frame.end_suspension(run)
            run.mark_dirty(strand)


def resend_stop_commands(run: Run, awaited: bool) -> None:
    """The run was rewound or copied to a point at which it had told children to stop."""
    for strand, frame in children(run):
        if frame.suspended:
            frame.suspend(run, strand, awaited and frame.stopping)
        elif frame.stopping:
            frame.stop(run, strand, awaited)
        run.mark_dirty(strand)
    dismiss_again(run, awaited)
