"""Steps that are cancelled and yet kept, so that `retry` can go on from where they were.

A `catch` that holds a `fail` sets aside the step that it caught, and a compensation that fails sets
itself aside. Timers and tasks are given up. A result that still comes is kept with the frames.
"""

from queuety.definitions.steps import Step
from queuety.engine import undo
from queuety.engine.frame import CANCELLED, Done, Frame, Move, Strand
from queuety.engine.run import Run
from queuety.engine.steps.groups import GroupFrame
from queuety.records import entries, frames
from queuety.values import Json, dumps


class FinishedFrame(frames.Finished, Frame, tag="finished"):
    raises_events = True

    def arm(self, run: Run, strand: Strand, step: Step) -> Move:
        return Done(self.output)


def set_aside(run: Run, strand: Strand, depth: int) -> list[str]:
    """Take the frames from `depth` up off the strand. Returns them, and their branches, as JSON."""
    own = Strand(strand.id, strand.frames[depth:])
    top = own.frames[-1]
    branches = run.strands_under(top.prefix(strand)) if isinstance(top, GroupFrame) else []
    for each in (*reversed(branches), own):
        for frame in reversed(each.frames):
            if frame.ticket and not frame.buried and frame is not own.frames[0]:
                run.record(entries.StepCancelled(of=frame.ticket))
            frame.set_aside(run, each, run.steps[frame.step])
            if frame.buried == CANCELLED:
                run.parts.add(_late_key(frame.ticket), {})
        if each is not own:
            run.remove(each)
    del strand.frames[depth:]
    return [dumps(each) for each in (own, *branches)]


def put_back(run: Run, strand: Strand, kept: list[str]) -> list[Strand]:
    """Put the frames on top of the strand again. Returns their branches."""
    own, *branches = map(Run.decode_strand, kept)
    for each in (own, *branches):
        each.frames = [_with_late_result(run, frame) for frame in each.frames]
        for frame in each.frames:
            if frame.ticket and not frame.buried:
                run.record(entries.StepRevived(of=frame.ticket))
    strand.frames += own.frames
    for each in (strand, *branches):
        run.put_back(each)
    return branches


def discard(run: Run, kept: list[str]) -> None:
    for strand in map(Run.decode_strand, kept):
        for frame in reversed(strand.frames):
            frame.clean_up(run, strand, run.steps[frame.step])
            if frame.buried == CANCELLED:
                run.parts.drop(_late_key(frame.ticket))


def awaits_late_result(run: Run, ticket: int) -> bool:
    may_set_aside = run.definition.rethrows or run.definition.compensates
    return may_set_aside and run.parts.find(_late_key(ticket)) is not None


def keep_late_result(run: Run, ticket: int, output: Json) -> None:
    run.parts.put(_late_key(ticket), {"output": output})


def _with_late_result(run: Run, frame: Frame) -> Frame:
    if frame.buried != CANCELLED:
        return frame
    late = run.parts.find(_late_key(frame.ticket))
    run.parts.drop(_late_key(frame.ticket))
    if not late:
        return frame
    undo.withdraw(run, frame.ticket)  # it is registered again as the step completes
    return FinishedFrame(frame.step, frame.ticket, output=late["output"])


def _late_key(ticket: int) -> str:
    return f"late:{ticket}"
