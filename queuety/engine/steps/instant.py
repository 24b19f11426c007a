"""Steps that finish as they are entered: `set`, `append`, `unset`, `stop` and `fail`."""

from queuety.definitions.steps import Append, Fail, Set, Stop, Unset
from queuety.engine import writes
from queuety.engine.frame import Done, Failure, Frame, Move, Strand
from queuety.engine.run import Run
from queuety.engine.scope import evaluate
from queuety.engine.steps.catch import CatchFrame
from queuety.engine.steps.groups import unwind
from queuety.engine.steps.parallel import ParallelFrame
from queuety.records import entries
from queuety.records.position import StrandEnd
from queuety.records.state import Delta


class SetFrame(Frame, tag="set"):
    raises_events = True

    def enter(self, run: Run, strand: Strand, step: Set) -> Move:
        return Done(evaluate(run, strand, step.values))


class AppendFrame(Frame, tag="append"):
    def enter(self, run: Run, strand: Strand, step: Append) -> Move:
        items = evaluate(run, strand, step.values)
        writes.check_lists(run, strand, items)
        return Done(appended=items)


class UnsetFrame(Frame, tag="unset"):
    def enter(self, run: Run, strand: Strand, step: Unset) -> Move:
        writes.apply(run, strand, Delta(dropped=step.keys))
        run.record(entries.KeysUnset(of=self.ticket, strand=strand.id, keys=step.keys))
        return Done()


class StopFrame(Frame, tag="stop"):
    def enter(self, run: Run, strand: Strand, step: Stop) -> Move:
        strand.frames.pop()
        run.record(entries.StepCompleted(of=self.ticket))
        # The branch that stops the run counts as finished, so its writes are kept.
        while parent := run.parent_of(strand):
            if isinstance(group := parent.frames[-1], ParallelFrame):
                group.merge(run, parent, strand)
            strand = parent
        run.ends.append(StrandEnd(strand, stops_run=True))
        return None


class FailFrame(Frame, tag="fail"):
    def enter(self, run: Run, strand: Strand, step: Fail) -> Move:
        error = evaluate(run, strand, step.error)
        fields = error if isinstance(error, dict) else {"message": error}
        raise Failure(
            str(fields.get("type", "Failed")),
            str(fields.get("message", "")),
            fields.get("step") and str(fields["step"]),
            permanent=not step.reads_clock,
        )

    def revive(self, run: Run, strand: Strand, step: Fail) -> Move:
        """Test its `if` again. In format 0001 a `catch` kept no frames, so its step starts over."""
        for depth, frame in reversed(list(enumerate(strand.frames))):
            if isinstance(frame, CatchFrame) and not run.steps[frame.step].children():
                unwind(run, strand, depth)
                return run.steps[frame.step]
        strand.frames.pop()
        return step
