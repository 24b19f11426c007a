"""Steps that finish as they are entered: `set`, `unset`, `stop` and `fail`."""

from queuety.definitions.steps import Fail, Set, Stop, Unset
from queuety.engine.frame import Done, Failure, Frame, Move
from queuety.engine.position import Strand
from queuety.engine.run import Run, StrandEnd
from queuety.engine.scope import evaluate, write
from queuety.engine.steps.blocks import CatchFrame
from queuety.engine.steps.groups import unwind
from queuety.engine.steps.parallel import ParallelFrame


class SetFrame(Frame, tag="set"):
    raises_events = True

    def enter(self, run: Run, strand: Strand, step: Set) -> Move:
        return Done(evaluate(run, strand, step.values))


class UnsetFrame(Frame, tag="unset"):
    def enter(self, run: Run, strand: Strand, step: Unset) -> Move:
        write(run, strand, {}, step.keys)
        run.record("keys_unset", of=self.ticket, strand=strand.id, keys=step.keys)
        return Done()


class StopFrame(Frame, tag="stop"):
    def enter(self, run: Run, strand: Strand, step: Stop) -> Move:
        strand.frames.pop()
        run.record("step_completed", of=self.ticket)
        # The branch that stops the run counts as finished, so its writes are kept.
        while parent := run.parent_of(strand):
            if isinstance(group := parent.frames[-1], ParallelFrame):
                group.merge(run, parent, strand)
            strand = parent
        run.ends.append(StrandEnd(strand, stops_run=True))
        return None


class FailFrame(Frame, tag="fail"):
    def revive(self, run: Run, strand: Strand, step: Fail) -> Move:
        """Where a `catch` ends in failing again, it is the step that it caught that has to run."""
        for depth, frame in reversed(list(enumerate(strand.frames))):
            if isinstance(frame, CatchFrame) and not run.steps[frame.path].children():
                unwind(run, strand, depth)
                return run.steps[frame.path]
        return super().revive(run, strand, step)

    def enter(self, run: Run, strand: Strand, step: Fail) -> Move:
        error = evaluate(run, strand, step.error)
        if not isinstance(error, dict):
            raise Failure("Failed", str(error))
        type, message = error.get("type", "Failed"), error.get("message", "")
        raise Failure(str(type), str(message), error.get("step") and str(error["step"]))
