"""Steps that reach other runs: `workflow`, `start`, `send` and `wait_for_runs`."""

from typing import Any

from queuety.definitions.steps import Child, Send, Start, WaitForRuns
from queuety.engine import limits, undo
from queuety.engine.frame import Done, Failure, Frame, Move
from queuety.engine.inputs import Cancel, Event, Retry, RunEnded, Watch
from queuety.engine.piles import Pile
from queuety.engine.position import Strand, Watcher
from queuety.engine.run import Run
from queuety.engine.scope import evaluate
from queuety.engine.steps.groups import NEED_NOT_MET
from queuety.engine.steps.waits import TimedFrame
from queuety.errors import ExpressionError
from queuety.values import JsonObject


class StartFrame(Frame, tag="start"):
    def enter(self, run: Run, strand: Strand, step: Start) -> Move:
        payload = evaluate(run, strand, step.payload)
        key = None if step.key is None else evaluate(run, strand, step.key)
        limits.count_starts(run, 1)
        id = run.world.start(run, step.definition, payload, None if key is None else str(key), None)
        run.record("run_started", of=self.ticket, run=id, name=step.definition)
        return Done(id)


class SendFrame(Frame, tag="send"):
    def enter(self, run: Run, strand: Strand, step: Send) -> Move:
        event, payload = str(evaluate(run, strand, step.event)), evaluate(run, strand, step.payload)
        id = run.world.recipient(str(evaluate(run, strand, step.target)), event, payload)
        run.record("event_sent", of=self.ticket, run=id, event=event)
        run.mail.append((id, Event(event, payload, sender=run.id)))
        return Done()


class WatchingFrame(TimedFrame):
    def watch(self, run: Run, strand: Strand, id: str) -> None:
        run.mail.append((id, Watch(Watcher(run.id, strand.id, self.ticket))))

    def hear(self, run: Run, step: Any, end: RunEnded) -> Move:
        """A run that it watches has ended."""
        raise NotImplementedError


def _failure(end: RunEnded) -> Failure:
    if end.error is None:
        return Failure("Cancelled", f"run {end.run} was cancelled")
    return Failure(end.error["type"], end.error["message"])


class ChildFrame(WatchingFrame, tag="workflow"):
    raises_events = True

    child: str | None = None
    stopping: bool = False  # the ending run has cancelled the child, and awaits its end

    def enter(self, run: Run, strand: Strand, step: Child) -> Move:
        payload = evaluate(run, strand, step.payload)
        limits.count_starts(run, 1)
        watcher = Watcher(run.id, strand.id, self.ticket)
        self.child = run.world.start(run, step.workflow, payload, None, watcher)
        run.record("run_started", of=self.ticket, run=self.child, name=step.workflow)
        return None

    def hear(self, run: Run, step: Child, end: RunEnded) -> Move:
        if end.run != self.child:
            return None
        self._set_stopping(run, False)
        if end.status == "completed":
            self.child = self.buried = None
            return Done(end.output)
        if self.buried or (run.position.ending and run.is_frozen(end.strand)):
            return None
        raise _failure(end)

    def arm(self, run: Run, strand: Strand, step: Child) -> Move:
        """Go on with the child that it has, retried if need be, or else with a new one."""
        child = self.child if self.child and run.world.can_follow(run, self.child) else None
        run.record("child_followed", of=self.ticket, run=child)
        if child is None:
            return self.enter(run, strand, step)
        run.mail.append((child, Retry(by=run.id)))
        self.watch(run, strand, child)
        return None

    def revive(self, run: Run, strand: Strand, step: Child) -> Move:
        self.buried = None
        return self.arm(run, strand, step)

    def release(self, run: Run, strand: Strand, step: Child) -> None:
        self._set_stopping(run, False)
        if self.child and not self.buried:
            run.mail.append((self.child, Cancel(by=run.id)))
            undo.keep_orphan(run, strand, step, self.ticket)

    def stop(self, run: Run, strand: Strand, awaited: bool) -> None:
        assert self.child is not None
        watcher = Watcher(run.id, strand.id, self.ticket) if awaited else None
        run.mail.append((self.child, Cancel(by=run.id, watcher=watcher)))
        self._set_stopping(run, awaited)
        run.save(strand)

    def _set_stopping(self, run: Run, stopping: bool) -> None:
        run.position.children_stopping += stopping - self.stopping
        self.stopping = stopping

    def describe(self, run: Run, step: Child) -> JsonObject | None:
        return {"kind": "runs", "runs": [self.child]}


class WaitForRunsFrame(WatchingFrame, tag="wait_for_runs"):
    ids: list[str] = []
    ended: dict[str, bool] = {}  # whether each completed
    outputs: Pile | None = None  # of [id, output]
    need: int = 0
    completed: int = 0
    failed: int = 0

    def enter(self, run: Run, strand: Strand, step: WaitForRuns) -> Move:
        targets = evaluate(run, strand, step.runs)
        targets = [targets] if isinstance(targets, str) else targets
        if not isinstance(targets, list) or not all(isinstance(each, str) for each in targets):
            raise ExpressionError(f"wait_for_runs needs run ids, and got {targets!r:.80}")
        self.ids = run.world.existing(targets)
        run.record("runs_awaited", of=self.ticket, run=self.ids)
        self.need = len(self.ids) if step.need == "all" else step.need
        if not self.ids:
            return Done([])
        if self.need > len(self.ids):
            raise Failure(NEED_NOT_MET, f"{self.need} must succeed, and only {len(self.ids)} can")
        self.outputs = Pile(str(self.ticket))
        self.set_due(run, strand, step.timeout)
        return self.arm(run, strand, step)

    def arm(self, run: Run, strand: Strand, step: WaitForRuns) -> Move:
        self.arm_timer(run, strand)
        for id in dict.fromkeys(self.ids):
            if id not in self.ended:
                self.watch(run, strand, id)
        return None

    def hear(self, run: Run, step: WaitForRuns, end: RunEnded) -> Move:
        if self.buried or end.run in self.ended or not (places := self.ids.count(end.run)):
            return None
        if end.status != "completed" and run.position.ending and run.is_frozen(end.strand):
            return None  # a retry asks again
        assert self.outputs is not None
        self.ended[end.run] = end.status == "completed"
        if end.status != "completed":
            self.failed += places
            if len(self.ids) - self.failed < self.need:
                raise _failure(end)
            return None
        self.completed += places
        self.outputs.append(run.parts, [end.run, end.output])
        if self.completed < self.need:
            return None
        outputs = dict(self.outputs.read(run.parts))
        return Done([outputs.get(id) for id in self.ids])

    def wake(self, run: Run, strand: Strand, step: WaitForRuns) -> Move:
        self.due = None
        raise Failure("Timeout", f"{self.completed} of {self.need} runs completed in time")

    def release(self, run: Run, strand: Strand, step: WaitForRuns) -> None:
        super().release(run, strand, step)
        if self.outputs:
            self.outputs.clear(run.parts)

    def describe(self, run: Run, step: WaitForRuns) -> JsonObject | None:
        open_runs = [id for id in self.ids if id not in self.ended]
        return {"kind": "runs", "runs": open_runs[:20], "until": self.until()}
