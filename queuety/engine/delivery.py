"""Brings a result, a timer or another run's end to the frame that waits for it."""

from msgspec import structs

from queuety.engine import undo
from queuety.engine.interpreter import call_top
from queuety.engine.run import Run
from queuety.engine.steps import aside
from queuety.engine.steps.call import CallFrame
from queuety.engine.steps.child import ChildFrame
from queuety.engine.steps.dismissing import dismiss, forget_dismissed, handle_child_end
from queuety.engine.steps.runs import WatchingFrame
from queuety.records.inputs import (
    Addressed,
    ChildStopped,
    Failed,
    HandedBack,
    HandlerMissing,
    LateResult,
    Lost,
    Result,
    RunEnded,
    Succeeded,
    Woke,
)
from queuety.records.position import Watcher


def deliver(run: Run, happening: Result | Woke | RunEnded | ChildStopped) -> None:
    """Give it to the frame with that ticket. What nothing waits for any more is dropped."""
    strand = run.find_strand(happening.strand)
    frame = strand.frames[-1] if strand and strand.frames and not strand.pending else None
    if isinstance(happening, ChildStopped) and forget_dismissed(run, happening.of):
        run.record(happening)
        undo.take_provisional(run, happening.of)
    elif strand is None or frame is None or frame.ticket != happening.of:
        _keep_late(run, happening)
    elif isinstance(happening, Woke):
        if not frame.buried and not run.is_frozen(strand.id):
            run.record(happening)
            call_top(run, strand, frame.wake)
    elif isinstance(happening, RunEnded):
        if isinstance(frame, WatchingFrame):
            run.record(happening)
            call_top(run, strand, frame.hear, happening)
    elif isinstance(happening, ChildStopped):
        if isinstance(frame, ChildFrame):
            run.record(happening)
            frame.hear_stopped(run)
            run.save(strand)
    elif isinstance(frame, CallFrame) and frame.expects(happening):
        if type(happening) is Succeeded and happening.cut_short:
            happening = _unless_wanted_whole(run, happening)
        if not _is_old_news(frame, happening):
            run.record(happening)
        call_top(run, strand, frame.receive, happening)
    elif isinstance(frame, CallFrame) and frame.queued:
        run.rearmed = True  # a result from before a rewind has used up the task's row
        call_top(run, strand, frame.arm)


def _unless_wanted_whole(run: Run, result: Succeeded) -> Result:
    """A handler that stopped early has not done its step, if the run can still go on."""
    if run.position.ending == "cancelled":
        return result
    return Lost(of=result.of, strand=result.strand, worker=result.worker, cause="interrupted")


def _is_old_news(frame: CallFrame, result: Result) -> bool:
    return type(result) is HandedBack or (type(result) is HandlerMissing and bool(frame.missing))


def _keep_late(run: Run, result: Addressed) -> None:
    """Keep the result of a cancelled step, if a compensation or a later `retry` needs it."""
    if isinstance(result, Succeeded):
        result = LateResult(**structs.asdict(result))
    elif not isinstance(result, Failed | Lost | RunEnded):
        return
    provisional = undo.take_provisional(run, result.of)  # kept in case the step took effect
    is_set_aside = aside.awaits_late_result(run, result.of)
    if isinstance(result, RunEnded):
        was_awaited = forget_dismissed(run, result.of)
        if was_awaited or result.undo_error or result.awaits_parent or provisional or is_set_aside:
            run.record(result)
        if was_awaited or result.undo_error:
            handle_child_end(run, result)
        if result.awaits_parent:  # it failed before it could be cancelled
            watcher = Watcher(run.id, result.strand, result.of)
            dismiss(run, result.run, watcher, was_awaited, has_failed=True)
    else:
        run.record(result)
    if is_set_aside and isinstance(result, LateResult | RunEnded) and _is_whole(result):
        aside.keep_late_result(run, result.of, result.output)
    if provisional and _may_have_had_effect(result):
        if isinstance(result, LateResult | RunEnded):
            provisional = undo.with_output(run, provisional, result.output)
        undo.register(run, provisional)


def _is_whole(result: LateResult | RunEnded) -> bool:
    """Whether a late result can stand for its step. Not if its dispatches or sends were dropped."""
    if isinstance(result, RunEnded):
        return result.status == "completed" or (result.status == "cancelled" and result.took_effect)
    return not (result.cut_short or result.effects)


def _may_have_had_effect(result: LateResult | Failed | Lost | RunEnded) -> bool:
    if isinstance(result, RunEnded):
        return result.status == "completed" or result.took_effect
    return not isinstance(result, Failed) or result.effect_unknown
