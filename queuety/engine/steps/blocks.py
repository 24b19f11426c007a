"""Steps that run others one at a time: `steps`, `switch` and `repeat`."""

from typing import Any

from queuety.definitions.steps import Repeat, Step, Steps, Switch
from queuety.engine.frame import SKIPPED, Done, Failure, Frame, Move, Strand
from queuety.engine.run import Run
from queuety.engine.scope import holds
from queuety.errors import LimitExceeded
from queuety.records import frames
from queuety.records.paged_list import PagedList
from queuety.values import Json


class BlockFrame(Frame):
    holds_steps = True

    def revive(self, run: Run, strand: Strand, step: Step) -> Move:
        """Its steps have run, and its output was refused. Starting over would only repeat them."""
        error = self.buried or {}
        raise Failure(error["type"], error["message"], error["step"], permanent=True)


class StepsFrame(frames.Steps, BlockFrame, tag="steps"):
    def enter(self, run: Run, strand: Strand, step: Steps) -> Move:
        return step.steps[0] if step.steps else Done()

    def resume(self, run: Run, strand: Strand, step: Steps, output: Json) -> Move:
        if output is SKIPPED:
            output = self.last
        self.index += 1
        if self.index == len(step.steps):
            return Done(output)
        following = step.steps[self.index]
        self.last = output if following.condition else None
        return following


class SwitchFrame(frames.Switch, BlockFrame, tag="switch"):
    def enter(self, run: Run, strand: Strand, step: Switch) -> Move:
        return step.cases[self.index] if self.index < len(step.cases) else Done()

    def resume(self, run: Run, strand: Strand, step: Switch, output: Json) -> Move:
        if output is not SKIPPED:
            return Done(output)
        self.index += 1
        return self.enter(run, strand, step)


class RepeatFrame(frames.Repeat, BlockFrame, tag="repeat"):
    def enter(self, run: Run, strand: Strand, step: Repeat) -> Move:
        if step not in run.definition.unread_outputs:
            self.outputs = PagedList(str(self.ticket))
        return self._next_pass(run, strand, step)

    def resume(self, run: Run, strand: Strand, step: Repeat, output: Json) -> Move:
        self.passes += 1
        if self.outputs is not None:
            self.outputs.append(run.parts, output)
        return self._after_pass(run, strand, step)

    def revive(self, run: Run, strand: Strand, step: Any) -> Move:
        """Test again the condition that failed, without repeating a pass."""
        if self.names is None:  # the loop had ended, and it was its output that was refused
            return super().revive(run, strand, step)
        self.buried = None
        had_passed = self.names["iteration"] < self.passes
        return (self._after_pass if had_passed else self._next_pass)(run, strand, step)

    def clean_up(self, run: Run, strand: Strand, step: Repeat) -> None:
        if self.outputs:
            self.outputs.clear(run.parts)

    def _after_pass(self, run: Run, strand: Strand, step: Repeat) -> Move:
        if step.until and holds(run, strand, step.until):
            return self._done(run)
        return self._next_pass(run, strand, step)

    def _next_pass(self, run: Run, strand: Strand, step: Repeat) -> Move:
        self.names = {"iteration": self.passes}
        if step.while_ and not holds(run, strand, step.while_):
            return self._done(run)
        if self.passes >= step.max_iterations:
            raise LimitExceeded(
                f"the loop would go on, and max_iterations is {step.max_iterations:,}"
            )
        return step.body

    def _done(self, run: Run) -> Done:
        return Done(None if self.outputs is None else list(self.outputs.read(run.parts)))
