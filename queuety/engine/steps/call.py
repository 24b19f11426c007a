"""`call`: a task for a worker, with its attempts."""

from zlib import crc32

from queuety.definitions.steps import Call
from queuety.engine import limits, undo
from queuety.engine.frame import CANCELLED, Done, Failure, Frame, Move, Strand
from queuety.engine.run import Run, Task
from queuety.engine.scope import evaluate
from queuety.errors import ExpressionError
from queuety.records import frames, ids
from queuety.records.inputs import (
    Deferred,
    Dispatch,
    Event,
    Failed,
    HandlerMissing,
    Lost,
    Result,
    Succeeded,
)
from queuety.times import iso
from queuety.values import JsonObject

MAX_BACKOFF = 3600.0
DEATHS_BEFORE_ALONE = 2


class CallFrame(frames.Call, Frame, tag="call"):
    raises_events = True

    def enter(self, run: Run, strand: Strand, step: Call) -> Move:
        if (group := step.policy.concurrency_group) is not None:
            self.group = str(evaluate(run, strand, group))
        elif step.policy.concurrency_limit is not None:
            self.group = step.handler
        limits.count_cost(run, step.policy.cost_units)
        self.at = run.now
        self._set_queued(run, True)
        return self.arm(run, strand, step)

    def arm(self, run: Run, strand: Strand, step: Call) -> Move:
        if not run.is_frozen(strand.id):
            if self.suspended:
                self.suspended = False
                run.position.busy += 1
            run.tasks[self.ticket] = Task(
                "retry" if self.in_backoff else "call",
                strand.id,
                self.ticket,
                self.due or self.at,
                step,
                self.group,
                self.deaths >= DEATHS_BEFORE_ALONE,
                self.missing is not None,
            )
        return None

    def wake(self, run: Run, strand: Strand, step: Call) -> Move:
        self.in_backoff = False
        return self.arm(run, strand, step)

    def expects(self, result: Result) -> bool:
        attempt = getattr(result, "attempt", self.attempt)
        return self.queued and not self.in_backoff and attempt == self.attempt

    def receive(self, run: Run, strand: Strand, step: Call, result: Result) -> Move:
        match result:
            case Succeeded():
                return self._succeed(run, step, result)
            case Failed():
                return self._fail(run, strand, step, result)
            case Deferred():
                self.missing = None
                return self._back_off(run, strand, step, result.delay)
            case Lost():
                return self._lose(run, strand, step, result)
            case HandlerMissing():
                self.missing = result.message
        return self.arm(run, strand, step)

    def _succeed(self, run: Run, step: Call, result: Succeeded) -> Move:
        if (machine := run.position.machine) and step.method == "allows":  # the call is a guard
            reads_state = result.reads or step.reads_name("state")
            if not reads_state or machine.written_at <= (result.as_of or self.ticket):
                machine.written_at = 0  # it has missed no write, so it need not be asked again
        self._set_queued(run, False)
        if self.in_doubt:
            undo.withdraw(run, self.ticket)
        return Done(result.output, result)

    def _fail(self, run: Run, strand: Strand, step: Call, result: Failed) -> Move:
        self.missing = None
        if result.effect_unknown:
            self._register_compensation(run, strand, step)
        kind = result.error["type"]
        # Its `with` gives the same at each attempt, unless it reads the worker's environment.
        recurs = kind == ExpressionError.__name__ and not step.reads_name("env")
        error = Failure(kind, result.error["message"], permanent=recurs)
        return self._retry(run, strand, step, error, result.permanent, result.retry_after)

    def _lose(self, run: Run, strand: Strand, step: Call, result: Lost) -> Move:
        """A worker's death costs an attempt only if this task ran alone, and so caused it."""
        self.was_lost = True
        self._register_compensation(run, strand, step)
        if result.cause == "died":
            self.deaths += 1
            if self.deaths > DEATHS_BEFORE_ALONE:
                message = f"its worker's process died while it ran alone ({result.worker})"
                return self._retry(run, strand, step, Failure("WorkerDied", message))
        return self.arm(run, strand, step)

    def _register_compensation(self, run: Run, strand: Strand, step: Call) -> None:
        """The attempt may have had its effect, so compensate the step even if it never succeeds."""
        if not self.in_doubt and step.compensate:
            self.in_doubt = True
            undo.register(run, undo.describe(run, strand, step, self.ticket))

    def _retry(
        self,
        run: Run,
        strand: Strand,
        step: Call,
        error: Failure,
        no_more_attempts: bool = False,
        least_delay: float = 0,
    ) -> Move:
        made = self.attempt - self.earlier_attempts
        self.attempt += 1
        if no_more_attempts or made >= step.policy.max_attempts:
            raise error
        return self._back_off(run, strand, step, max(least_delay, self._backoff(run, step, made)))

    def _backoff(self, run: Run, step: Call, made: int) -> float:
        backoff = step.policy.backoff
        if isinstance(backoff, tuple):
            return backoff[min(made, len(backoff)) - 1]
        jitter = 1 + crc32(f"{run.id}:{run.seq}".encode()) / 2**32 / 4
        return min(backoff * 2.0 ** min(made - 1, 64) * jitter, max(MAX_BACKOFF, backoff))

    def _back_off(self, run: Run, strand: Strand, step: Call, delay: float) -> Move:
        self.due, self.in_backoff = run.now + delay, delay > 0
        return self.arm(run, strand, step)

    def bury(self, run: Run, error: JsonObject) -> None:
        super().bury(run, error)
        self._set_queued(run, False)

    def on_halt(self, run: Run, strand: Strand) -> None:
        if self.queued and not self.suspended:
            self.suspended = True
            run.position.busy -= 1

    def revive(self, run: Run, strand: Strand, step: Call) -> Move:
        if not self.at:
            return super().revive(run, strand, step)
        self.buried, self.earlier_attempts, self.due = None, self.attempt - 1, run.now
        self._set_queued(run, True)
        return self.arm(run, strand, step)

    def set_aside(self, run: Run, strand: Strand, step: Call) -> None:
        if self.queued:
            self.clean_up(run, strand, step)
            self.buried, self.in_backoff = CANCELLED, False

    def clean_up(self, run: Run, strand: Strand, step: Call) -> None:
        if not self.queued:
            return
        self._set_queued(run, False)
        run.cancel_task(self.ticket)
        if run.position.origin.awaited or ids.is_cleanup(strand.id):
            run.position.has_cancelled_calls = True  # a parent or the next block must wait
        if not self.in_doubt:
            undo.keep_provisional(run, strand, step, self.ticket)

    def describe(self, run: Run, step: Call) -> JsonObject | None:
        kind = "retry" if self.in_backoff else "task"
        return {
            "kind": kind,
            "task": self.ticket,
            "handler": step.handler,
            "queue": step.policy.queue,
            "attempt": self.attempt,
            "group": self.group,
            "until": iso(self.due) if self.in_backoff else None,
            "reason": self.missing,
        }

    def _set_queued(self, run: Run, queued: bool) -> None:
        run.position.busy += queued - (self.queued and not self.suspended)
        self.queued, self.suspended = queued, False


def carry_out(run: Run, result: Succeeded) -> None:
    """Start the runs and send the events that the handler asked for through `ctx`."""
    for effect in result.effects:
        if isinstance(effect, Dispatch):
            run.services.start_prepared(run, effect)
        else:
            event = Event(effect.event, effect.payload, effect.key, effect.expect_state, run.id)
            run.outbox.append((effect.run, event))
