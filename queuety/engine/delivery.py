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


def deliver(run: Run, input: Result | Woke | RunEnded | ChildStopped) -> None:
    """Give it to the frame with that ticket. What nothing waits for any more is dropped."""
    strand = run.find_strand(input.strand)
    frame = strand.frames[-1] if strand and strand.frames and not strand.pending else None
    if isinstance(input, ChildStopped) and forget_dismissed(run, input.of):
        run.record(input)  # the answer of a child that was dismissed, so no step waits for it
        undo.take_provisional(run, input.of)
    elif strand is None or frame is None or frame.ticket != input.of:
        _keep_late(run, input)
    elif isinstance(input, Woke):
        if not frame.buried and not run.is_frozen(strand.id):
            run.record(input)
            call_top(run, strand, frame.wake)
    elif isinstance(input, RunEnded):
        if isinstance(frame, WatchingFrame) and not frame.is_outdated(input):
            run.record(input)
            call_top(run, strand, frame.hear, input)
    elif isinstance(input, ChildStopped):
        if isinstance(frame, ChildFrame):
            run.record(input)
            frame.hear_stopped(run)
            run.mark_dirty(strand)
    elif isinstance(frame, CallFrame) and frame.expects(input):
        if type(input) is Succeeded and input.cut_short:
            input = _lost_if_cut_short(run, input)
        if not _needs_no_entry(frame, input):
            run.record(input)
        call_top(run, strand, frame.receive, input)
    elif isinstance(frame, CallFrame) and frame.queued:
        run.rearmed = True  # a result from before a rewind has used up the task's row
        call_top(run, strand, frame.arm)


def _lost_if_cut_short(run: Run, result: Succeeded) -> Result:
    """A handler that saw `ctx.cancelled` may have done only part of its work, so it runs again."""
    if run.position.ending == "cancelled":
        return result
    return Lost(of=result.of, strand=result.strand, worker=result.worker, cause="interrupted")


def _needs_no_entry(frame: CallFrame, result: Result) -> bool:
    return type(result) is HandedBack or (type(result) is HandlerMissing and bool(frame.missing))


def _keep_late(run: Run, result: Addressed) -> None:
    """Keep the result of a cancelled step, if a compensation or a later `retry` needs it."""
    if isinstance(result, Succeeded):
        result = LateResult(**structs.asdict(result))
    elif not isinstance(result, Failed | Lost | RunEnded):
        return
    provisional = undo.take_provisional(run, result.of)  # its compensation, in case it ran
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
    if is_set_aside and isinstance(result, LateResult | RunEnded) and _can_complete_step(result):
        aside.keep_late_result(run, result.of, result.output)
    if provisional and _may_have_had_effect(result):
        if isinstance(result, LateResult | RunEnded):
            provisional = undo.with_output(run, provisional, result.output)
        undo.register(run, provisional)


def _can_complete_step(result: LateResult | RunEnded) -> bool:
    """Whether a late result can stand for its step. Not if its dispatches or sends were dropped."""
    if isinstance(result, RunEnded):
        return result.status == "completed" or (result.status == "cancelled" and result.took_effect)
    return not (result.cut_short or result.effects)


def _may_have_had_effect(result: LateResult | Failed | Lost | RunEnded) -> bool:
    if isinstance(result, RunEnded):
        return result.status == "completed" or result.took_effect
    return not isinstance(result, Failed) or result.effect_unknown
