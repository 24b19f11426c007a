"""How a run ends: wait for its handlers, compensate, run `on_failure` and `finally`, and report."""

from queuety.definitions.model import Workflow
from queuety.definitions.steps import Steps
from queuety.engine import compensation, inbox, relatives
from queuety.engine.frame import Strand, error_of
from queuety.engine.interpreter import FAULTS
from queuety.engine.run import Revocation, Run
from queuety.engine.scope import evaluate
from queuety.engine.steps.groups import cancel_strands
from queuety.records import entries, ids
from queuety.records.ids import MAIN
from queuety.records.paged_list import PagedList
from queuety.records.position import Ending, Phase, StrandEnd
from queuety.values import JsonObject

_LAST_ENTRIES: dict[Ending, type[entries.Ended]] = {
    "completed": entries.RunCompleted,
    "failed": entries.RunFailed,
    "cancelled": entries.RunCancelled,
}


def complete(run: Run) -> None:
    position = run.position
    if (expression := run.definition.output) is not None:
        try:
            output = evaluate(run, Strand(MAIN), expression)
        except FAULTS as fault:
            permanent = "now" not in expression.names
            return end(run, "failed", error_of(fault, "output"), permanent=permanent)
        position.output = PagedList("output")
        position.output.append(run.parts, output)
    if position.timers:
        run.drop_timers(lambda timer: True)
    position.ending, position.paused = "completed", False
    if "finally" not in run.definition.steps:
        return _finish(run)
    # `finally` has to wait for handlers that a `stop` or a race has cancelled.
    position.phase, position.cleaned_up = "settling", False
    return None


def end(
    run: Run,
    ending: Ending,
    error: JsonObject | None = None,
    cancel_running: bool = False,
    awaited: bool = False,
    permanent: bool = False,
) -> None:
    """Freeze the run, as failed or cancelled. `cancel_running` also stops what is under way.

    `awaited` says that a parent must not hear of the end while a handler still executes.
    `permanent` says that `retry` would only repeat the error.
    """
    position = run.position
    position.ending, position.error, position.permanent = ending, error, permanent
    cancel_running = cancel_running or ending == "cancelled"
    position.paused, position.suspension = not cancel_running and _stays_paused(run), None
    position.runnable.clear()
    position.cleaned_up, position.finished_at = False, None
    run.revoke_tasks(Revocation.CANCEL if cancel_running else Revocation.UNSTARTED)
    awaited = awaited or run.awaits_handlers
    is_final = cancel_running or position.abandoned
    if is_final or (run.definition.has_children and compensation.is_ahead(run)):
        relatives.stop_children(run, awaited)
    else:
        relatives.suspend_children(run, awaited)
    if awaited:
        position.phase = "settling"
    else:
        _finish(run)


def _stays_paused(run: Run) -> bool:
    """An operator's pause holds the cleanup of a run that fails meanwhile."""
    position = run.position
    by_operator = position.suspension.was_paused if position.suspension else position.paused
    if (
        stays := by_operator
        and run.definition.cleans_up
        and run.services.may_record(entries.CleanupPaused)
    ):
        run.record(entries.CleanupPaused())
    return stays


def settled(run: Run) -> None:
    position = run.position
    position.has_cancelled_calls = False
    if phase := position.next_phase:
        position.next_phase = None
        _go_on_cleaning(run, phase)
        return
    compensates = bool(position.undo) and compensation.is_allowed(run)
    children = relatives.children(run) if compensates else []
    has_open_child = any(frame.suspended or frame.child_failed for _, frame in children)
    if has_open_child and run.services.may_record(entries.ChildrenCancelled):
        # A late success must be compensated, so no retry will resume the suspended children.
        run.record(entries.ChildrenCancelled())
        relatives.stop_children(run, awaited=True)
        return
    position.frozen_busy, position.compensated = position.busy, compensates
    compensate(run)


def compensate(run: Run) -> None:
    run.position.phase, run.position.finished_at = "compensating", None
    if not compensation.start_next(run):
        _clean_up(run, "ended" if run.position.cleaned_up else "on_failure")


def cleanup_ended(run: Run, ended: StrandEnd) -> None:
    position, error = run.position, ended.error
    if position.phase == "compensating":
        compensation.note_end(run, ended.strand, error)
    if error or ended.stops_run:
        cancel_strands(run, ended.strand.id)
    following: Phase
    if position.phase == "compensating":
        following = "compensating"
    elif error and position.ending == "completed":
        position.ending, position.error, position.cleaned_up = "failed", error, True
        following = "on_failure"
    else:
        position.cleanup_error = error or position.cleanup_error
        following = "finally" if position.phase == "on_failure" else "ended"
    is_busy = position.children_stopping or position.has_cancelled_calls
    if is_busy and run.services.may_record(entries.CleanupWaits):
        run.record(entries.CleanupWaits())
        position.phase, position.next_phase = "settling", following
    else:
        _go_on_cleaning(run, following)


def _go_on_cleaning(run: Run, phase: Phase) -> None:
    if phase == "compensating":
        compensate(run)
    else:
        _clean_up(run, phase)


def _clean_up(run: Run, phase: Phase) -> None:
    """Run the first block that applies, from `phase` on."""
    position, definition = run.position, run.definition
    if isinstance(definition, Workflow):
        if phase == "on_failure" and definition.on_failure and position.ending == "failed":
            return _run_block(run, "on_failure", definition.on_failure)
        if phase != "ended" and definition.finally_ and not position.cleaned_up:
            return _run_block(run, "finally", definition.finally_)
    return _finish(run)


def _run_block(run: Run, phase: Phase, block: Steps) -> None:
    run.position.phase = phase
    run.spawn(Strand(phase, pending=block.id, names={"error": run.position.error}))


def give_up(run: Run, error: JsonObject) -> None:
    """End now, in the middle of cleaning up."""
    if run.position.next_phase == "compensating" and compensation.start_next(run):
        run.position.phase = "compensating"  # so that it counts as failed, and can be retried
    run.position.cleanup_error, run.position.next_phase = error, None
    run.revoke_tasks(Revocation.CANCEL)
    if run.position.phase == "compensating":
        compensation.note_end(run, run.find_strand(ids.COMPENSATING), error)
    if run.position.phase in ids.CLEANUP:
        cancel_strands(run, run.position.phase)
    relatives.stop_children(run, awaited=False)
    _finish(run)


def _finish(run: Run) -> None:
    position = run.position
    assert position.ending is not None
    position.phase, position.cleaned_up, position.finished_at = "ended", True, run.now
    position.paused = False
    if position.ending != "failed" or not run.can_go_on:
        _refuse_held_events(run)
    run.record(_LAST_ENTRIES[position.ending](position.error))
    relatives.tell_watchers(run)


def _refuse_held_events(run: Run) -> None:
    reason = f"the run ended as {run.position.ending} before it took the event"
    for signal in inbox.undecided(run):
        inbox.refuse(run, signal, reason)
    if machine := run.position.machine:
        machine.deciding, machine.urgent = None, []
    while held := inbox.take(run):
        inbox.refuse(run, held, reason)
