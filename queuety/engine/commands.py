"""What operators, and parents, do to a run: cancel, retry, pause and resume."""

from collections.abc import Container

from queuety.definitions.model import Workflow
from queuety.engine import compensation, lifecycle, relatives
from queuety.engine.frame import Failure, error_of
from queuety.engine.machine import Decider
from queuety.engine.resuming import rearm, take_back_failures
from queuety.engine.run import Revocation, Run
from queuety.records import entries
from queuety.records.inputs import Abandon, Cancel, Command, Pause, Resume, Retry, Suspend
from queuety.records.position import Suspension, Timer
from queuety.times import iso


def objection(run: Run, command: Command) -> str | None:
    """Why the command does not apply to the run as it is."""
    position, status = run.position, run.status
    if command.by is not None and command.by != position.origin.parent_id:
        return "it belongs to another run"
    if isinstance(command, Retry):
        is_recalled = command.by and position.stopped_by_parent and status == "cancelled"
        return None if is_recalled and run.can_go_on else _objection_to_retry(run)
    if isinstance(command, Abandon):
        was_retried = position.ending is None and not position.abandoned
        return None if was_retried or relatives.awaits_parent(run) else "it has nothing to give up"
    if isinstance(command, Cancel) and status == "failed":
        if command.unless_failed:
            return "it has failed"
        if position.abandoned and position.body_done and not command.by:
            return "its steps succeeded, and its parent has gone on from that"
        return None if run.can_go_on else "it has failed for good"
    if position.phase == "ended":
        return f"it has ended as {status}"
    if isinstance(command, Cancel):
        if position.ending is None or command.force:
            return None
        return f"it is cleaning up, to end as {position.ending}. To skip that, cancel it by force"
    if isinstance(command, Pause):
        return "it is paused already" if position.paused else None
    if isinstance(command, Suspend):
        return "it is cleaning up" if position.ending else None
    if command.by is not None:
        return None if position.suspension else "it is not suspended"
    if position.suspension:
        return f"its parent has failed. Retry or cancel run {position.origin.parent_id}"
    return None if position.paused else f"it is {status}, not paused"


def can_retry(run: Run) -> bool:
    """Whether `retry` could help. A futile or unwanted one is accepted, but not offered."""
    position = run.position
    is_futile = position.permanent or (position.abandoned and not position.body_done)
    return not _objection_to_retry(run) and (bool(position.undo_failed) or not is_futile)


def _objection_to_retry(run: Run) -> str | None:
    position = run.position
    if position.phase == "ended" and position.undo_failed:
        return None
    if run.status != "failed":
        return f"it is {run.status}, not failed"
    if position.compensated:
        return "its steps were compensated. Dispatch a new run"
    return "it is in a state that it can't leave. Use rewind" if position.terminal else None


def obey(run: Run, command: Command) -> None:
    if not objection(run, command):
        run.record(command)
        _carry_out(run, command)
    if isinstance(command, Cancel | Suspend | Abandon):
        relatives.answer_if_void(run, command)


def _carry_out(run: Run, command: Command) -> None:
    match command:
        case Cancel():
            _cancel(run, command)
        case Retry():
            _retry(run, command)
        case Pause():
            _pause(run)
        case Suspend():
            _suspend(run, command)
        case Resume():
            _resume(run)
        case Abandon():
            _abandon(run, command)


def _cancel(run: Run, cancel: Cancel) -> None:
    if run.position.ending is None or run.position.phase == "ended":
        run.position.stopped_by_parent = cancel.by is not None
        lifecycle.end(run, "cancelled", awaited=cancel.watcher is not None)
    if cancel.force and run.position.phase != "ended":
        error = Failure("Cancelled", "an operator ended the run before it had cleaned up")
        lifecycle.give_up(run, error_of(error, None))


def _abandon(run: Run, abandon: Abandon) -> None:
    position = run.position
    if position.ending is None:  # an operator has retried it since its parent heard of the failure
        _cancel(run, Cancel(by=abandon.by, watcher=abandon.watcher))
        return
    position.abandoned = True
    relatives.stop_children(run, awaited=abandon.watcher is not None)
    if abandon.watcher:
        position.suspension = Suspension(watcher=abandon.watcher)


def _pause(run: Run) -> None:
    run.position.paused = True
    run.position.runnable.clear()
    run.revoke_tasks(Revocation.UNSTARTED)


def _suspend(run: Run, suspend: Suspend) -> None:
    position = run.position
    position.suspension = position.suspension or Suspension(was_paused=position.paused)
    position.suspension.watcher = suspend.watcher
    _pause(run)
    relatives.suspend_children(run, awaited=suspend.watcher is not None)


def _resume(run: Run) -> None:
    position = run.position
    suspension, position.suspension = position.suspension, None
    position.paused = suspension is not None and suspension.was_paused
    if suspension:
        relatives.resume_children(run)
    if not position.paused:
        rearm(run, watch_again=position.must_watch_again)


def _retry(run: Run, retry: Retry) -> None:
    position = run.position
    position.cleanup_error = position.undo_error = None
    position.abandoned &= retry.by is None
    relatives.end_parents_wait(run)
    if position.undo_failed:
        position.stopped_by_parent |= retry.by is not None
        compensation.queue_failed(run)
        lifecycle.compensate(run)
        return
    position.ending = position.phase = position.error = position.finished_at = None
    position.permanent = position.stopped_by_parent = False
    run.drop_timers(lambda timer: timer.purpose == "deadline")
    if not run.timer_for("start"):
        set_deadline(run)
    take_back_failures(run)
    finish_retry(run)


def finish_retry(run: Run, revived: Container[str] = ()) -> None:
    """Revive the failed steps, and then whatever a machine had failed to decide."""
    rearm(run, retrying=True, revived=revived)
    if run.position.machine and run.position.ending is None:
        Decider(run).retry()


def set_deadline(run: Run) -> None:
    if isinstance(run.definition, Workflow) and run.definition.deadline is not None:
        due = run.now + run.definition.deadline
        run.add_timer(run.record(entries.DeadlineSet(iso(due))), Timer("deadline", due))
