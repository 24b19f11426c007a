"""How a run ends: wait for its handlers, compensate, run `on_failure` and `finally`, and tell."""

from msgspec import convert, to_builtins

from queuety.definitions.model import Workflow
from queuety.definitions.steps import Steps
from queuety.engine import inbox
from queuety.engine.frame import error_of
from queuety.engine.inputs import Cancel, RunEnded
from queuety.engine.interpreter import FAULTS
from queuety.engine.piles import Pile
from queuety.engine.position import MAIN, Ending, Phase, Strand, Watcher
from queuety.engine.run import CLEANUP_STRANDS, Halt, Run, StrandEnd
from queuety.engine.scope import evaluate, state_of
from queuety.engine.state import Layer
from queuety.engine.steps.blocks import StepsFrame
from queuety.engine.steps.call import CallFrame
from queuety.engine.steps.groups import abandon
from queuety.engine.steps.runs import ChildFrame
from queuety.values import Json, JsonObject


def complete(run: Run) -> None:
    position = run.position
    if (expression := run.definition.output) is not None:
        try:
            output = evaluate(run, Strand(MAIN), expression)
        except FAULTS as fault:
            return end(run, "failed", error_of(fault, "output"))
        position.output = Pile("output")
        position.output.append(run.parts, output)
    if position.timers:
        run.drop_timers(lambda timer: True)
    position.ending, position.paused = "completed", False
    if "finally" not in run.steps:
        return _finish(run)
    position.phase, position.cleaned_up = "settling", False  # for what `stop` or a race cancelled
    return None


def end(
    run: Run,
    ending: Ending,
    error: JsonObject | None = None,
    for_good: bool = False,
    awaited: bool = False,
) -> None:
    """Freeze the run, as failed or cancelled. `for_good` also stops what is under way.

    `awaited` says that a parent must not hear of the end while a handler still executes.
    """
    position = run.position
    position.ending, position.error, position.paused = ending, error, False
    position.runnable.clear()
    position.cleaned_up, position.finished_at = False, None
    for_good = for_good or ending == "cancelled"
    run.halt_tasks(Halt.CANCEL if for_good else Halt.UNSTARTED)
    awaited = awaited or run.definition.cleans_up
    if for_good or (run.definition.has_children and _will_compensate(run)):
        stop_children(run, awaited)
    if awaited:
        position.phase = "settling"
    else:
        _finish(run)


def _may_compensate(run: Run) -> bool:
    definition = run.definition
    left_for_retry = isinstance(definition, Workflow) and not definition.compensate_on_failure
    ending = run.position.ending
    return definition.compensates and (
        ending == "cancelled" or (ending == "failed" and not left_for_retry)
    )


def _will_compensate(run: Run) -> bool:
    """Whether there is something to undo, or will be once a step that is under way has ended."""
    if not _may_compensate(run):
        return False
    if run.position.undo:
        return True
    tops = ((strand, strand.frames[-1]) for strand in run.strands_under("") if strand.frames)
    working = (s for s, top in tops if isinstance(top, CallFrame | ChildFrame) and not top.buried)
    around = (frame for strand in working for each in run.lineage(strand) for frame in each.frames)
    return any(run.steps[frame.path].compensate for frame in around)


def settled(run: Run) -> None:
    run.position.compensated = bool(run.position.undo) and _may_compensate(run)
    compensate_next(run)


def awaited_children(run: Run) -> dict[str, tuple[Strand, ChildFrame]]:
    strands = run.strands_under("") if run.definition.has_children else []
    cancelled = run.position.ending == "cancelled"  # that also reaches a child that has failed
    tops = ((strand, strand.frames[-1]) for strand in strands if strand.frames)
    return {
        top.child: (strand, top)
        for strand, top in tops
        if isinstance(top, ChildFrame) and top.child and (cancelled or not top.buried)
    }


def stop_children(run: Run, awaited: bool) -> None:
    for strand, frame in awaited_children(run).values():
        frame.stop(run, strand, awaited)


def compensate_next(run: Run) -> None:
    position = run.position
    position.phase, position.finished_at = "compensating", None
    record = (
        position.undo.take(run.parts, newest=True)
        if position.undo and position.compensated
        else None
    )
    position.undoing = record
    if record is None:
        return _finish(run) if position.cleaned_up else _clean_up(run, "on_failure")
    step = run.steps[record["path"]]
    assert step.compensate is not None
    run.record("compensation_started", of=record["of"], step=step.name)
    base = convert(record["base"], list[Layer])
    strand: Strand = Strand(
        "compensating", [], step.compensate.path, Layer(), record["names"], base
    )
    if index := record.get("from"):
        strand.frames.append(StepsFrame(step.compensate.path, index=index))
        strand.pending = step.compensate.steps[index].path
    return run.spawn(strand)


def cleanup_ended(run: Run, ended: StrandEnd) -> None:
    position, error = run.position, ended.error
    if error and position.undoing and position.phase == "compensating":
        _note_progress(position.undoing, ended.strand)
    if error or ended.stops_run:
        abandon(run, ended.strand.id)
    if position.phase == "compensating":
        _compensation_ended(run, error)
    elif error and position.ending == "completed":
        position.ending, position.error, position.cleaned_up = "failed", error, True
        _clean_up(run, "on_failure")
    else:
        position.cleanup_error = error or position.cleanup_error
        _clean_up(run, "finally" if position.phase == "on_failure" else "ended")


def _note_progress(record: JsonObject, strand: Strand) -> None:
    """So that `retry` goes on from the step of a compensation that failed."""
    block = strand.frames[0]
    assert isinstance(block, StepsFrame)
    record["from"], record["base"] = block.index, [*record["base"], to_builtins(strand.layer)]


def _compensation_ended(run: Run, error: JsonObject | None) -> None:
    position = run.position
    assert position.undoing is not None
    if error:
        _note_failed_undo(run, error)
    else:
        run.record("compensation_completed", of=position.undoing["of"])
    compensate_next(run)


def _note_failed_undo(run: Run, error: JsonObject) -> None:
    position = run.position
    assert position.undoing is not None
    position.undo_failed = position.undo_failed or Pile("undo-failed")
    position.undo_failed.append(run.parts, position.undoing)
    position.cleanup_error = error
    run.record("compensation_failed", of=position.undoing["of"], error=error)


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
    run.spawn(Strand(phase, pending=block.path, names={"error": run.position.error}))


def give_up(run: Run, error: JsonObject) -> None:
    """End now, in the middle of cleaning up."""
    run.position.cleanup_error = error
    run.halt_tasks(Halt.CANCEL)
    if run.position.phase in CLEANUP_STRANDS:
        abandon(run, run.position.phase)
    if run.position.phase == "compensating":
        _note_failed_undo(run, error)
    stop_children(run, awaited=False)
    _finish(run)


def _finish(run: Run) -> None:
    position = run.position
    assert position.ending is not None
    position.phase, position.cleaned_up, position.finished_at = "ended", True, run.now
    position.paused = False
    if position.ending != "failed" or not can_go_on(run):
        _refuse_held_events(run)
    if position.error:
        run.record(position.ending, error=position.error)
    else:
        run.record(position.ending)
    if position.watchers:
        for watcher in position.watchers.read(run.parts):
            _tell(run, convert(watcher, Watcher))
        if position.ending != "failed":  # a retry may still bring them better news
            position.watchers.clear(run.parts)


def can_go_on(run: Run) -> bool:
    """Whether `retry` could take a failed run's own steps further."""
    position = run.position
    return not position.compensated and not position.terminal


def _refuse_held_events(run: Run) -> None:
    reason = f"the run ended as {run.position.ending} before it took the event"
    if machine := run.position.machine:
        undecided = [machine.deciding, *machine.urgent]
        machine.deciding, machine.urgent = None, []
        for signal in undecided:
            if signal and signal.source == "event":
                inbox.refuse(run, signal, reason)
    while signal := inbox.take(run):
        inbox.refuse(run, signal, reason)


def answer_cancel(run: Run, cancel: Cancel) -> None:
    """Whoever waits for a cancel to take effect must hear back, also where it has none."""
    if (watcher := cancel.watcher) is None:
        return
    if run.position.phase == "ended" or cancel.by != run.position.origin.parent_id:
        _tell(run, watcher)


def watch(run: Run, watcher: Watcher) -> None:
    position = run.position
    if position.phase == "ended":
        _tell(run, watcher)
    if position.phase != "ended" or position.ending == "failed":
        position.watchers = position.watchers or Pile("watchers")
        position.watchers.append(run.parts, to_builtins(watcher))


def _tell(run: Run, watcher: Watcher) -> None:
    position = run.position
    took_effect = position.ending == "cancelled" and position.body_done and not position.compensated
    news = RunEnded(
        of=watcher.ticket,
        strand=watcher.strand,
        run=run.id,
        status=(position.phase == "ended" and position.ending) or "cancelled",
        output=dict(state_of(run)) if took_effect else output_of(run),
        took_effect=took_effect,
        error=position.error,
    )
    run.mail.append((watcher.run, news))


def output_of(run: Run) -> Json:
    position = run.position
    if run.status != "completed":
        return None
    return next(position.output.read(run.parts)) if position.output else dict(state_of(run))
