"""What operators, and parents, do to a run: cancel, retry, pause and resume."""

from queuety.definitions.model import Workflow
from queuety.engine import compensation, lifecycle, relatives
from queuety.engine.frame import Failure, error_of
from queuety.engine.inputs import Cancel, Command, Pause, Retry
from queuety.engine.interpreter import poke, revive_top
from queuety.engine.machine import Decider
from queuety.engine.position import Strand, Timer
from queuety.engine.run import Halt, Run
from queuety.engine.steps.groups import GroupFrame
from queuety.engine.steps.runs import WatchingFrame
from queuety.times import iso


def objection(run: Run, command: Command) -> str | None:
    """Why the command does not apply to the run as it is."""
    position, status = run.position, run.status
    if command.by is not None and command.by != position.origin.parent_id:
        return "it belongs to another run"
    if isinstance(command, Retry):
        return _objection_to_retry(run)
    if isinstance(command, Cancel) and status == "failed":
        return None if lifecycle.can_go_on(run) else "it has failed for good"
    if position.phase == "ended":
        return f"it has ended as {status}"
    if isinstance(command, Cancel):
        if position.ending is None or command.force:
            return None
        return f"it is cleaning up, to end as {position.ending}. To skip that, cancel it by force"
    if isinstance(command, Pause):
        return "it is paused already" if position.paused else None
    return None if position.paused else f"it is {status}, not paused"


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
        run.record_input(command)
        _carry_out(run, command)
    if isinstance(command, Cancel):
        relatives.answer_cancel(run, command)


def _carry_out(run: Run, command: Command) -> None:
    if isinstance(command, Cancel):
        if run.position.ending is None or run.position.phase == "ended":
            lifecycle.end(run, "cancelled", awaited=command.watcher is not None)
        if command.force and run.position.phase != "ended":
            error = Failure("Cancelled", "an operator ended the run before it had cleaned up")
            lifecycle.give_up(run, error_of(error, None))
    elif isinstance(command, Retry):
        _retry(run)
    elif isinstance(command, Pause):
        run.position.paused = True
        run.position.runnable.clear()
        run.halt_tasks(Halt.UNSTARTED)
    else:
        run.position.paused = False
        rearm(run, watch_again=False)


def _retry(run: Run) -> None:
    position = run.position
    position.cleanup_error = None
    if position.undo_failed:
        compensation.queue_failed(run)
        lifecycle.compensate(run)
        return
    position.ending = position.phase = position.error = position.finished_at = None
    run.drop_timers(lambda timer: timer.purpose == "deadline")
    if not run.timer_for("start"):
        set_deadline(run)
    for strand in run.strands_under(""):
        if strand.lost and (parent := run.parent_of(strand)):
            group = parent.frames[-1]
            assert isinstance(group, GroupFrame)
            group.take_back(run.steps[group.path], strand)
            run.save(strand)
            run.save(parent)
    rearm(run, revive=True)
    if position.machine and position.machine.redo_action:
        Decider(run).start_action()


def set_deadline(run: Run) -> None:
    if isinstance(run.definition, Workflow) and run.definition.deadline is not None:
        due = run.now + run.definition.deadline
        run.add_timer(run.record("deadline_set", until=iso(due)), Timer("deadline", due))


def rearm(run: Run, revive: bool = False, watch_again: bool = True) -> None:
    """Ask again for everything that the run waits for. Asking twice does no harm."""
    position = run.position
    run.rearmed = True
    if not run.is_frozen(""):
        for ticket, timer in position.timers.items():
            run.set_timer("", ticket, timer.due)
    strands = [strand for strand in run.strands_under("") if not run.is_frozen(strand.id)]
    position.runnable = [strand.id for strand in reversed(strands) if strand.pending]
    for strand in strands:
        if strand.frames and not strand.pending and run.find_strand(strand.id) is strand:
            _rearm_strand(run, strand, revive, watch_again)


def _rearm_strand(run: Run, strand: Strand, revive: bool, watch_again: bool) -> None:
    frame = strand.frames[-1]
    if frame.buried:
        if revive and not strand.lost:
            revive_top(run, strand)
    elif isinstance(frame, WatchingFrame) and not watch_again:
        frame.arm_timer(run, strand)
    else:
        poke(run, strand, frame.arm)
