"""`workflow`: a child run, which follows its parent when that fails, goes on or is cancelled."""

from queuety.definitions.steps import Child
from queuety.engine import limits, undo
from queuety.engine.frame import CANCELLED, Done, Move, Strand
from queuety.engine.run import Run
from queuety.engine.scope import evaluate
from queuety.engine.steps.dismissing import dismiss, forget_dismissed, handle_child_end
from queuety.engine.steps.runs import WatchingFrame, failure_of
from queuety.records import entries, frames
from queuety.records.inputs import Cancel, Resume, Retry, RunEnded, Suspend
from queuety.records.position import Watcher
from queuety.values import JsonObject


class ChildFrame(frames.Child, WatchingFrame, tag="workflow"):
    raises_events = True

    def enter(self, run: Run, strand: Strand, step: Child) -> Move:
        payload = evaluate(run, strand, step.payload)
        limits.count_starts(run, 1)
        self.following, self.retry_early, self.retried_at = False, False, 0
        self.child = run.services.start(
            run, step.workflow, payload, None, self._watcher(run, strand)
        )
        run.record(entries.RunStarted(of=self.ticket, run=self.child, name=step.workflow))
        return None

    def is_outdated(self, end: RunEnded) -> bool:
        """Whether it reports a failure from before the retry, which was still on its way then."""
        return end.run == self.child and 0 < end.failed_at <= self.retried_at

    def hear(self, run: Run, strand: Strand, step: Child, end: RunEnded) -> Move:
        if end.run != self.child:
            return None
        was_awaited = forget_dismissed(run, self.ticket) or self.stopping
        self._set_waiting(run)
        self.child_failed = end.awaits_parent
        handle_child_end(run, end)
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
        if self.given_up and self.child_failed:  # it failed before it could be cancelled
            self.stop(run, strand, was_awaited)
        if self.buried or run.is_over(end.strand):
            return None
        if self.following and (end.may_restart or self.retry_early):
            run.position.must_watch_again = run.position.paused
            return None if run.is_frozen(strand.id) else self.arm(run, strand, step)
        raise failure_of(end, end.permanent and end.status == "failed")

    def hear_stopped(self, run: Run) -> None:
        if self.suspended:  # otherwise it was cancelled since, and its end is what counts
            self._set_waiting(run, suspended=True)

    def arm(self, run: Run, strand: Strand, step: Child) -> Move:
        """Go on with the child that it has, resumed or retried, or else with a new one."""
        self._set_waiting(run)
        self.child_failed = self.given_up = False
        forget_dismissed(run, self.ticket)
        child = self.child if self.child and run.services.can_follow(run, self.child) else None
        run.record(entries.ChildFollowed(of=self.ticket, run=child))
        if child is None:
            return self.enter(run, strand, step)
        self.following = True
        if seen := run.services.peek(child):
            self.retried_at = seen.seq
            self.retry_early = seen.ending == "failed" and not seen.is_finished
        run.outbox += [(child, Resume(by=run.id)), (child, Retry(by=run.id))]
        self.watch(run, strand, child)
        return None

    def revive(self, run: Run, strand: Strand, step: Child) -> Move:
        self.buried = None
        return self.arm(run, strand, step)

    def on_halt(self, run: Run, strand: Strand) -> None:
        self.suspend(run, strand, awaited=False)

    def suspend(self, run: Run, strand: Strand, awaited: bool) -> None:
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
        self.given_up, spares_failed = True, run.position.ending != "cancelled"
        if spares_failed and (self.buried or self.child_failed):
            self._abandon(run, strand, awaited)
            return
        self.child_failed = False
        watcher = self._watcher(run, strand) if awaited else None
        cancel = Cancel(by=run.id, watcher=watcher, unless_failed=spares_failed)
        run.outbox.append((self.child, cancel))
        self._set_waiting(run, stopping=awaited)

    def set_aside(self, run: Run, strand: Strand, step: Child) -> None:
        self.clean_up(run, strand, step)
        self.buried = self.buried or CANCELLED

    def clean_up(self, run: Run, strand: Strand, step: Child) -> None:
        self._set_waiting(run)
        if not self.child:
            return
        if not self.in_doubt and (self.child_failed or not self.buried):
            undo.keep_provisional(run, strand, step, self.ticket)
        if self.buried:
            self._abandon(run, strand, run.awaits_handlers)
        else:
            dismiss(run, self.child, self._watcher(run, strand), run.awaits_handlers)

    def describe(self, run: Run, step: Child) -> JsonObject | None:
        return {"kind": "runs", "runs": [self.child]}

    def _abandon(self, run: Run, strand: Strand, awaited: bool) -> None:
        assert self.child is not None
        awaited, self.child_failed = awaited and self.child_failed, False
        dismiss(run, self.child, self._watcher(run, strand), awaited, has_failed=True)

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
