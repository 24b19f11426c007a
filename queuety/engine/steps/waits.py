"""Steps that wait for time or for events: `delay` and `wait_for`."""

from typing import Any

from queuety.definitions.expressions import Expression
from queuety.definitions.steps import Delay, WaitFor
from queuety.engine import inbox
from queuety.engine.frame import Done, Failure, Frame, Move, Strand
from queuety.engine.run import Run
from queuety.engine.scope import evaluate, holds
from queuety.errors import ExpressionError, StepError
from queuety.records import entries, frames
from queuety.times import due_time, iso
from queuety.values import Json, JsonObject


class TimedFrame(frames.Timed, Frame):
    def set_due(self, run: Run, strand: Strand, delay: Expression | None) -> None:
        if delay is not None:
            self.due = due_time(evaluate(run, strand, delay), run.now)
            self.arm_timer(run, strand)

    def arm_timer(self, run: Run, strand: Strand) -> None:
        if self.due is not None:
            run.set_timer(strand.id, self.ticket, self.due)

    def set_aside(self, run: Run, strand: Strand, step: Any) -> None:
        if self.due is not None:
            run.disarm(self.ticket)

    def clean_up(self, run: Run, strand: Strand, step: Any) -> None:
        self.set_aside(run, strand, step)

    def wakes_at(self) -> float | None:
        return None if self.buried else self.due

    def until(self) -> str | None:
        return None if self.due is None else iso(self.due)


class DelayFrame(TimedFrame, tag="delay"):
    def enter(self, run: Run, strand: Strand, step: Delay) -> Move:
        self.set_due(run, strand, step.until)
        return None

    def arm(self, run: Run, strand: Strand, step: Delay) -> Move:
        self.arm_timer(run, strand)
        return None

    def wake(self, run: Run, strand: Strand, step: Delay) -> Move:
        self.due = None
        return Done()

    def describe(self, run: Run, step: Delay) -> JsonObject | None:
        return {"kind": "delay", "until": self.until()}


class WaitForFrame(frames.WaitFor, TimedFrame, tag="wait_for"):
    def enter(self, run: Run, strand: Strand, step: WaitFor) -> Move:
        self.set_due(run, strand, step.timeout)
        return self.take_held(run, strand, step)

    def arm(self, run: Run, strand: Strand, step: WaitFor) -> Move:
        self.arm_timer(run, strand)
        return self.take_held(run, strand, step)

    def wake(self, run: Run, strand: Strand, step: WaitFor) -> Move:
        self.due = None
        raise Failure("Timeout", f"no {' or '.join(self.awaited(step))} event came in time")

    def revive(self, run: Run, strand: Strand, step: WaitFor) -> Move:
        """A wait for several events that ran out of time keeps those that it had taken."""
        timed_out = self.buried is not None and self.buried["type"] == "Timeout"
        if not (timed_out and self.taken and run.services.may_record(entries.EventsKept)):
            return super().revive(run, strand, step)
        run.record(entries.EventsKept(of=self.ticket, events=list(self.taken)))
        self.buried = None
        return self.enter(run, strand, step)

    def awaited(self, step: WaitFor) -> list[str]:
        return [event for event in step.events if event not in self.taken]

    def wants(
        self, run: Run, strand: Strand, step: WaitFor, event: str, payload: Json, sent_at: float
    ) -> bool:
        if self.buried or event in self.taken or event not in step.events:
            return False
        if self.due is not None and sent_at > self.due:
            return False
        if step.match is None:
            return True
        try:
            return holds(run, strand, step.match, event=event, event_payload=payload)
        except StepError as error:
            # A sender's odd payload must not fail the run; a fault of the definition does.
            at_fault = error.names if isinstance(error, ExpressionError) else None
            if "event_payload" not in (at_fault or step.match.names):
                raise
            run.record(entries.MatchFailed(of=self.ticket, event=event, reason=str(error)))
            return False

    def take_held(self, run: Run, strand: Strand, step: WaitFor) -> Move:
        if not run.position.inbox:
            return None
        next_due = inbox.next_due(run)

        def wanted(held: JsonObject) -> bool:
            if (sent_at := held.get("at", 0)) > next_due:
                run.position.offer_again = True
                return False
            return self.wants(run, strand, step, held["event"], held.get("payload"), sent_at)

        while signal := inbox.take(run, wanted):
            assert signal.event is not None
            if done := self.take(run, step, signal.entry, signal.event, signal.payload):
                return done
        return None

    def take(self, run: Run, step: WaitFor, entry: int, event: str, payload: Json) -> Move:
        run.record(entries.EventTaken(of=entry, event=event, step=step.name))
        if not step.listed:
            return Done(payload)
        self.taken[event] = payload
        need = len(step.events) if step.need == "all" else step.need
        return Done(self.taken) if len(self.taken) >= need else None

    def describe(self, run: Run, step: WaitFor) -> JsonObject | None:
        return {"kind": "event", "events": self.awaited(step), "until": self.until()}
