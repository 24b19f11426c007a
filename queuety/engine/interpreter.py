"""Moves a strand from step to step. Here every kind gets `if`, `save_as`, `catch`, `compensate`."""

from collections.abc import Callable
from typing import Any

from msgspec import UNSET, Struct

from queuety.definitions.steps import Fail, Step, Steps
from queuety.engine import limits, undo
from queuety.engine.frame import SKIPPED, Done, Failure, Frame, Move, Strand, error_of
from queuety.engine.run import Run
from queuety.engine.scope import EVENT_KEYS, holds, without_event
from queuety.engine.steps import FRAMES
from queuety.engine.steps.call import carry_out
from queuety.engine.steps.catch import CatchFrame, innermost, take_over
from queuety.engine.steps.parallel import ParallelFrame
from queuety.engine.writes import append, write
from queuety.errors import QueuetyError, StepError
from queuety.records import entries, ids
from queuety.records.ids import TRANSITION
from queuety.records.inputs import Dispatch
from queuety.records.position import StrandEnd
from queuety.records.signals import Signal
from queuety.values import Json, JsonObject

FAULTS = (Failure, QueuetyError)


class Returned(Struct):
    """The step that was on top has left the strand."""

    output: Json


class UnenteredFrame(Frame, tag="unentered"):
    """Holds the place of a step that failed before it could start."""

    def revive(self, run: Run, strand: Strand, step: Step) -> Move:
        strand.frames.pop()
        return step


def call_top(
    run: Run, strand: Strand, method: Callable[..., Move], *arguments: Any, changes: bool = True
) -> None:
    """Call a method of the strand's top frame, and go on from what it answers."""
    move: Move
    if changes:
        run.mark_dirty(strand)
    frame = strand.frames[-1]
    try:
        move = method(run, strand, run.steps[frame.step], *arguments)
    except FAULTS as fault:
        strand, move = _fail(run, strand, fault, entering=strand.frames[-1] is not frame)
    if move is not None:
        walk(run, strand, move)


def revive_top(run: Run, strand: Strand) -> None:
    frame = strand.frames[-1]
    run.record(entries.StepRevived(of=frame.ticket))
    call_top(run, strand, frame.revive)


def walk(run: Run, strand: Strand, move: Move | Returned) -> None:
    """Take steps until the strand has to wait. A child that finishes hands over to its parent."""
    steps = run.steps
    run.mark_dirty(strand)
    while move is not None:
        try:
            if type(move) is Done:
                if run.needs_point_from and not move.entry and strand.frames[-1].ticket:
                    _add_restore_point(run, strand, move.output)
                move = _complete(run, strand, move)
            elif type(move) is not Returned:
                move = _enter(run, strand, move)  # type: ignore[arg-type]
            elif strand.frames:
                frame = strand.frames[-1]
                move = frame.resume(run, strand, steps[frame.step], move.output)
            elif parent := run.parent_of(strand):
                if run.needs_point_from and _merges_writes(strand, parent):
                    _add_restore_point(run, strand, move.output)
                child, strand = strand, parent
                move = _join(run, parent, child, move.output)
            else:
                run.remove(strand)
                run.ends.append(StrandEnd(strand, None if move.output is SKIPPED else move.output))
                move = None
        except FAULTS as fault:
            strand, move = _fail(run, strand, fault, entering=isinstance(move, Step))


def _add_restore_point(run: Run, strand: Strand, output: Json) -> None:
    run.add_restore_point(strand, UNSET if output is SKIPPED else output)
    run.mark_dirty(strand)  # it is about to change again, so the next point must include it


def _merges_writes(child: Strand, parent: Strand) -> bool:
    layer = child.layer
    has_written = layer is not None and bool(layer.writes or layer.dropped or layer.segments)
    return has_written and type(parent.frames[-1]) is ParallelFrame


def _enter(run: Run, strand: Strand, step: Step) -> Move | Returned:
    if (run.seq >= run.entry_limit and strand.id != TRANSITION) or run.is_frozen(strand.id):
        strand.pending = step.id
        if not run.is_frozen(strand.id):
            run.position.runnable.append(strand.id)
        return None
    ticket = 0
    if type(step) is not Steps or not step.is_bare_list:  # a bare list has no entries of its own
        if run.needs_point_from and step not in run.definition.calls_without_expressions:
            strand.pending = step.id
            run.add_restore_point()
            strand.pending = None
            run.mark_dirty(strand)
        try:
            if step.condition is not None and not holds(run, strand, step.condition):
                run.record(entries.StepSkipped(step=step.name, path=step.path, strand=strand.id))
                return Returned(SKIPPED)
            if run.definition.limits.max_transitions and run.position.machine is None:
                limits.count_transition(run)
        except FAULTS:
            strand.frames.append(UnenteredFrame(step.id, run.record_start(strand, step)))
            raise
        ticket = run.record_start(strand, step)
    frame = FRAMES[type(step)](step.id, ticket)
    strand.frames.append(frame)
    return frame.enter(run, strand, step)


def _complete(run: Run, strand: Strand, done: Done) -> Returned:
    frame, output = strand.frames[-1], done.output
    step, frame.names = run.steps[frame.step], None  # `compensate` must not see `iteration`
    if frame.ticket:
        try:
            output = _keep_output(run, strand, frame, step, done)
        except FAULTS:  # the step fails over its output, but has had its effect and needs undoing
            undo.register(run, undo.describe(run, strand, step, frame.ticket))
            raise
    frame.clean_up(run, strand, step)
    if step.compensate and type(frame) is not CatchFrame and not done.compensated:
        undo.register(run, undo.describe(run, strand, step, frame.ticket))
    strand.frames.pop()
    return Returned(output)


def _keep_output(run: Run, strand: Strand, frame: Frame, step: Step, done: Done) -> Json:
    output, mapping = done.output, type(done.output) is dict
    if done.entry and done.entry.effects:
        limits.count_starts(run, sum(isinstance(each, Dispatch) for each in done.entry.effects))
    raised = mapping and run.position.machine is not None and _raises_event(strand, frame, output)
    if raised:
        output = without_event(output)
    merged = mapping and step.save_as is None and not frame.holds_steps
    if done.appended is not None:
        append(run, strand, done.appended, {} if step.save_as is None else {step.save_as: None})
    elif merged:
        write(run, strand, output)
    elif step.save_as is not None:
        write(run, strand, {step.save_as: output})
    if raised and done.output.get("_event") is not None and run.position.machine:
        event, payload = str(done.output["_event"]), done.output.get("_event_payload")
        run.position.machine.raised = Signal(
            "action", frame.ticket, event, {} if payload is None else payload
        )
    if entry := done.entry:
        entry.save_as, entry.merged, entry.raised = step.save_as, merged, raised
        if entry.effects:
            carry_out(run, entry)
    else:
        is_recorded = step.save_as is not None or not frame.holds_steps
        # Packed now, or a turn of a long loop would keep each version of a growing list in memory.
        kept = run.values.pack(done.output) if is_recorded else UNSET
        facts = step.save_as, merged, raised, done.appended
        run.record(entries.StepCompleted(frame.ticket, strand.id, kept, *facts))
    return output


def _raises_event(strand: Strand, frame: Frame, output: JsonObject) -> bool:
    in_action = ids.is_in_action(strand.id)
    return in_action and frame.raises_events and any(key in output for key in EVENT_KEYS)


def _join(run: Run, parent: Strand, child: Strand, output: Json) -> Move:
    run.remove(child)
    run.mark_dirty(parent)
    group: Any = parent.frames[-1]
    move: Move = group.join(run, parent, run.steps[group.step], child, output)
    return move


def _fail(run: Run, strand: Strand, fault: Exception, entering: bool) -> tuple[Strand, Move]:
    """The top step has failed. Go to the nearest `catch`, or to a race that can do without it.

    With neither, the strands stay as they are, for `retry`, and the root's end is reported.
    """
    failed = strand.frames[-1]
    step = run.steps[failed.step]
    error, permanent = error_of(fault, step.name), _is_permanent(fault, failed, step, entering)
    in_any_state = isinstance(step, Fail) and step.condition is None
    if isinstance(step, Fail) and (around := innermost(run, strand)):
        permanent = around.permanent  # `retry` skips this `fail`, and goes back to the caught step
        in_any_state = False
    failed.bury(run, error)
    run.mark_dirty(strand)
    run.record(entries.StepFailed(of=failed.ticket, strand=strand.id, error=error))
    while True:
        for depth in reversed(range(len(strand.frames))):
            frame = strand.frames[depth]
            if (catch := run.steps[frame.step].catch) and type(frame) is not CatchFrame:
                take_over(run, strand, depth, error, permanent, in_any_state)
                return strand, catch
        if (parent := run.parent_of(strand)) is None:
            run.ends.append(StrandEnd(strand, error=error, permanent=permanent))
            return strand, None
        group: Any = parent.frames[-1]
        run.mark_dirty(parent)
        if group.tolerates(run, run.steps[group.step], strand):
            halt_group(run, strand)
            return parent, None if group.buried else group.proceed(
                run, parent, run.steps[group.step]
            )
        permanent = permanent and not group.racing  # a retried race may be won by another child
        strand = parent


def _is_permanent(fault: Exception, frame: Frame, step: Step, entering: bool) -> bool:
    """Whether the fault follows from the definition and the state, which `retry` leaves alone."""
    if isinstance(fault, Failure):
        return fault.permanent
    if entering:
        return isinstance(fault, StepError) and not step.reads_clock
    return frame.holds_steps


def halt_group(run: Run, strand: Strand) -> None:
    """Freeze the failed group on this strand, while the rest of the run goes on without it."""
    if not strand.frames[-1].buried and not strand.halted:
        strand.halted = run.position.has_halted_strands = True
        for each in (strand, *run.strands_under(ids.descendant_prefix(strand.id))):
            if each.frames:
                each.frames[-1].on_halt(run, each)
                run.mark_dirty(each)
