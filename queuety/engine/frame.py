"""The contract between the interpreter and each kind of step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from msgspec import Struct

from queuety.definitions.steps import Step
from queuety.engine.run import Run
from queuety.records import frames, position
from queuety.records.inputs import Succeeded
from queuety.values import Json, JsonObject

if TYPE_CHECKING:
    Strand: TypeAlias = position.Strand["Frame"]
else:
    Strand = position.Strand  # calling a subscripted class would be slower

SKIPPED: Any = object()  # stands for the output of a step whose `if` did not hold
# A call or a child that a `catch` cancels is buried with this error, so that `retry` revives it.
CANCELLED: JsonObject = {"type": "Cancelled", "message": "a catch took over", "step": None}


class Done(Struct):
    """The step on top of the strand has its output."""

    output: Json = None
    entry: Succeeded | None = None  # for a call, the entry that has recorded that output
    appended: JsonObject | None = None  # for `append`, the item to add under each key
    compensated: bool = False  # the run had already begun to compensate the step


class Failure(Exception):
    """The step on top of the strand fails for good."""

    def __init__(
        self, type: str, message: str, step: str | None = None, permanent: bool = False
    ) -> None:
        super().__init__(message)
        self.type, self.step = type, step
        self.permanent = permanent  # it follows from the state, so `retry` would only repeat it


Move: TypeAlias = Step | Done | None  # enter that step, finish, or wait


class Frame(frames.Frame):
    """What a kind of step does. The interpreter adds `if`, `save_as`, `catch` and `compensate`."""

    holds_steps: ClassVar[bool] = False  # inner steps write the state, so no output is merged
    raises_events: ClassVar[bool] = False  # the key `_event` in its output moves a machine

    def enter(self, run: Run, strand: Strand, step: Any) -> Move:
        raise NotImplementedError

    def resume(self, run: Run, strand: Strand, step: Any, output: Json) -> Move:
        """A step inside it has finished, with this output."""
        return Done(None if output is SKIPPED else output)

    def wake(self, run: Run, strand: Strand, step: Any) -> Move:
        """Its timer is due."""
        return None

    def arm(self, run: Run, strand: Strand, step: Any) -> Move:
        """Ask again for its task, timer or other run, after a pause, a failure or a rewind."""
        return None

    def revive(self, run: Run, strand: Strand, step: Any) -> Move:
        """It had failed, and `retry` makes it go on. By default the step starts over."""
        self.clean_up(run, strand, step)
        fresh = strand.frames[-1] = type(self)(self.step, run.record_start(strand, step))
        return fresh.enter(run, strand, step)

    def bury(self, run: Run, error: JsonObject) -> None:
        """It has failed. It stays on its strand, for a `retry`."""
        self.buried = error

    def on_halt(self, run: Run, strand: Strand) -> None:
        """Its strand is halted while the rest of the run goes on, so it has no work for now."""

    def set_aside(self, run: Run, strand: Strand, step: Any) -> None:
        """It leaves the stack, but `retry` may put it back: give up its timers and tasks only."""

    def clean_up(self, run: Run, strand: Strand, step: Any) -> None:
        """It leaves the stack, finished or not: give up timers, tasks and stored parts."""

    def wakes_at(self) -> float | None:
        """When its wait ends by itself."""
        return None

    def describe(self, run: Run, step: Any) -> JsonObject | None:
        """What it waits for, for `status`."""
        return None


def error_of(cause: Exception, step: str | None) -> JsonObject:
    if isinstance(cause, Failure):
        return {"type": cause.type, "message": str(cause), "step": cause.step or step}
    return {"type": type(cause).__name__, "message": str(cause), "step": step}
