"""`workflow`: a child run, which follows its parent when that fails, goes on or is cancelled."""

from queuety.definitions.steps import Child
from queuety.engine import limits, undo
from queuety.engine.frame import CANCELLED, Done, Move, Strand
from queuety.engine.run import Run
from queuety.engine.scope import evaluate
from queuety.engine.steps.runs import WatchingFrame, failure_of
from queuety.records import entries, frames
from queuety.records.inputs import Abandon, Cancel, Resume, Retry, RunEnded, Suspend
from queuety.records.position import Watcher
from queuety.values import JsonObject, loads

# A child is dismissed when no step waits for it any more. A part with this prefix stands for it
# until none of its handlers executes.
_DISMISSED = "dismissed:"


class ChildFrame(frames.Child, WatchingFrame, tag="workflow"):
    raises_events = True

    def enter(self, run: Run, strand: Strand, step: Child) -> Move:
        payload = evaluate(run, strand, step.payload)
        limits.count_starts(run, 1)
        self.following = False
        self.child = run.services.start(
            run, step.workflow, payload, None, self._watcher(run, strand)
        )
        run.record(entries.RunStarted(of=self.ticket, run=self.child, name=step.workflow))
        return None

    def hear(self, run: Run, strand: Strand, step: Child, end: RunEnded) -> Move:
        if end.run != self.child:
            return None
        self._set_waiting(run)
        take_note(run, end)
        if end.status == "completed" or self._was_stopped_too_late(run, end):
            compensated = self.in_doubt and run.position.compensated
            if self.in_doubt and not compensated:
                undo.withdraw(run, self.ticket)
            self.child = self.buried = None
            run.position.permanent = False  # the child was retried, so retrying this run can help
            return Done(end.output, compensated=compensated)
        if end.took_effect and not self.in_doubt:
            self._owe_compensation(run, strand, step, end)
        elif self.in_doubt and not (end.took_effect or run.position.compensated):
            undo.withdraw(run, self.ticket)  # the child has since compensated its own steps
            self.in_doubt = False
        if self.buried or run.is_over(end.strand):
            return None
        if self.following and end.may_restart:
            run.position.must_watch_again = run.position.paused
            return None if run.is_frozen(strand.id) else self.arm(run, strand, step)
        raise failure_of(end, end.permanent)

    def hear_suspended(self, run: Run) -> None:
        if self.suspended:  # otherwise it was cancelled since, and its end is what counts
            self._set_waiting(run, suspended=True)

    def arm(self, run: Run, strand: Strand, step: Child) -> Move:
        """Go on with the child that it has, resumed or retried, or else with a new one."""
        self._set_waiting(run)
        forget_dismissed(run, self.ticket)
        child = self.child if self.child and run.services.can_follow(run, self.child) else None
        run.record(entries.ChildFollowed(of=self.ticket, run=child))
        if child is None:
            return self.enter(run, strand, step)
        self.following = True
        run.outbox += [(child, Resume(by=run.id)), (child, Retry(by=run.id))]
        self.watch(run, strand, child)
        return None

    def revive(self, run: Run, strand: Strand, step: Child) -> Move:
        self.buried = None
        return self.arm(run, strand, step)

    def suspend(self, run: Run, strand: Strand, awaited: bool = False) -> None:
        if self.child and not self.buried:
            watcher = self._watcher(run, strand) if awaited else None
            run.outbox.append((self.child, Suspend(by=run.id, watcher=watcher)))
            self._set_waiting(run, suspended=True, stopping=awaited)

    def end_suspension(self, run: Run) -> None:
        if self.child and self.suspended:
            run.outbox.append((self.child, Resume(by=run.id)))
            self._set_waiting(run)

    def stop(self, run: Run, strand: Strand, awaited: bool) -> None:
        """Cancel the child. One that has failed stays so, unless this run is cancelled."""
        assert self.child is not None
        if self.buried and run.position.ending != "cancelled":
            run.outbox.append((self.child, Abandon(by=run.id)))
            return
        watcher = self._watcher(run, strand) if awaited else None
        run.outbox.append((self.child, Cancel(by=run.id, watcher=watcher)))
        self._set_waiting(run, stopping=awaited)

    def set_aside(self, run: Run, strand: Strand, step: Child) -> None:
        if not self.buried:
            self.release(run, strand, step)
            self.buried = CANCELLED

    def release(self, run: Run, strand: Strand, step: Child) -> None:
        self._set_waiting(run)
        if self.child and self.buried:
            run.outbox.append((self.child, Abandon(by=run.id)))
        elif self.child:
            _dismiss(run, self.child, self._watcher(run, strand))
            if not self.in_doubt:
                undo.keep_provisional(run, strand, step, self.ticket)

    def describe(self, run: Run, step: Child) -> JsonObject | None:
        return {"kind": "runs", "runs": [self.child]}

    def _was_stopped_too_late(self, run: Run, end: RunEnded) -> bool:
        """Whether the step succeeds after all. One that has already failed stays so."""
        if end.status != "cancelled" or not end.took_effect or self.in_doubt:
            return False
        has_failed = self.buried and run.services.may_record(entries.ChildTookEffect)
        return run.is_over(end.strand) and not has_failed

    def _owe_compensation(self, run: Run, strand: Strand, step: Child, end: RunEnded) -> None:
        if run.services.may_record(entries.ChildTookEffect):
            run.record(entries.ChildTookEffect(of=self.ticket))
            owed = undo.describe(run, strand, step, self.ticket)
            undo.register(run, owed and undo.with_output(run, owed, end.output))
            self.in_doubt = owed is not None

    def _watcher(self, run: Run, strand: Strand) -> Watcher:
        return Watcher(run.id, strand.id, self.ticket)

    def _set_waiting(self, run: Run, suspended: bool = False, stopping: bool = False) -> None:
        run.position.children_stopping += stopping - self.stopping
        self.suspended, self.stopping = suspended, stopping


def take_note(run: Run, end: RunEnded) -> None:
    """Keep the error of an ended child's compensation, and wait for its last handlers."""
    if error := end.undo_error:
        message = f"a compensation of the child run {end.run} failed: {error['message']}"
        run.position.cleanup_error = {**error, "message": message}
    if end.still_busy:
        _await_stop(run, end.run, Watcher(run.id, end.strand, end.of))


def _dismiss(run: Run, child: str, watcher: Watcher) -> None:
    """Cancel a child that no step waits for any more. Cleanup still has to wait for its end."""
    run.outbox.append((child, Cancel(by=run.id, watcher=watcher if run.awaits_handlers else None)))
    if run.awaits_handlers:
        _await_stop(run, child, watcher)


def _await_stop(run: Run, child: str, watcher: Watcher) -> None:
    forget_dismissed(run, watcher.ticket)
    run.parts.put(f"{_DISMISSED}{watcher.ticket}", [child, watcher.strand, watcher.ticket])
    run.position.children_stopping += 1


def forget_dismissed(run: Run, ticket: int) -> bool:
    """Returns whether the run was waiting for the child of that step to end."""
    if not (run.position.children_stopping and run.parts.find(key := f"{_DISMISSED}{ticket}")):
        return False
    run.parts.drop(key)
    run.position.children_stopping -= 1
    return True


def dismiss_again(run: Run, awaited: bool) -> None:
    """Cancel dismissed children again after a rewind, which may have undone their answers."""
    for child, strand, ticket in run.parts.scan(_DISMISSED, loads):
        forget_dismissed(run, ticket)
        if awaited:
            _dismiss(run, child, Watcher(run.id, strand, ticket))
