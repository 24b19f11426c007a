"""The tasks that a worker has claimed: their results, their timeouts, and room for more."""

import logging
from math import inf
from time import time
from typing import NamedTuple

from queuety.engine.run import Revocation
from queuety.records.inputs import Attempt, Failed, HandedBack, HandlerMissing, Lost, Result
from queuety.records.row_ids import ALONE, new_run_id, split_partition
from queuety.times import format_duration
from queuety.worker import calling
from queuety.worker.commit import PendingWrites, Release
from queuety.worker.job import Job, JobState
from queuety.worker.metrics import AttemptMetrics
from queuety.worker.settings import log_event
from queuety.worker.slots import Slots

# A worker claims more tasks than it has slots, if they should start within this many seconds.
HORIZON = 0.05
MOST_AHEAD = 1000
STUCK_AFTER = 0.5  # seconds that a handler may run on after its timeout
_IMPORT_AGAIN_AFTER = 30.0


class TimedOut(NamedTuple):
    """An attempt that has failed by timeout, while its handler is still running."""

    placeholder: str  # the id of the task row that counts toward limits until the handler stops
    since: float


class InFlight:
    def __init__(self, slots: Slots, concurrency: int) -> None:
        self.slots, self.concurrency = slots, concurrency
        self.pending, self.metrics = PendingWrites(), AttemptMetrics()
        self.jobs: dict[str, Job] = {}  # by task id, until each has its result
        self.ahead = 0  # how many tasks to claim beyond the slots
        self.timed_out: dict[Job, TimedOut] = {}
        # For each `METHOD HANDLER` that failed to import, when to claim its tasks again.
        self.missing: dict[str, float] = {}
        self._timed: set[Job] = set()  # the jobs that have a timeout
        # Of the attempts that ended since `ahead` was last adjusted:
        self._busy_seconds = self._longest_wait = 0.0
        self._finished = 0

    @property
    def runs_alone(self) -> bool:
        """Whether it holds a task that has killed workers, and so gets the process to itself."""
        if len(self.jobs) != 1:
            return False
        (job,) = self.jobs.values()
        return split_partition(job.row.partition).restriction == ALONE

    def room(self) -> int:
        """How many more tasks to claim."""
        self._adjust_ahead()
        return 0 if self.runs_alone else self.concurrency + self.ahead - len(self.jobs)

    def hold(self, jobs: list[Job]) -> None:
        now = time()
        for job in jobs:
            job.claimed_at = now
            if earlier := self.jobs.get(job.row.id):  # we lost its claim, and have won it again
                self._close(earlier)
                self._cancel(earlier)
            self.jobs[job.row.id] = job
            if job.invocation.call.policy.timeout is not None:
                self._timed.add(job)

    def collect_notes(self, job: Job) -> None:
        if not job.is_closed:
            self.pending.notes.setdefault(job, []).extend(job.take_notes())

    def finish(self, job: Job, result: Result) -> None:
        """Take a result from a slot. It is dropped if the job already has one, as by timeout."""
        if job.is_closed:
            if timed_out := self.timed_out.pop(job, None):
                self._release_placeholder(timed_out.placeholder)
            return
        if isinstance(result, Attempt):
            result = self._attempted(job, result)
        elif isinstance(result, HandlerMissing):
            self._cannot_import(job, result)
        self.release(job, result)

    def release(self, job: Job, result: Result, still_running: bool = False) -> None:
        """Queue a job's result for the next commit, which also deletes its task."""
        if job.notes:
            self.collect_notes(job)
        self._close(job)
        row = None
        if still_running:
            # A placeholder whose id starts with the run's also makes that run's compensation
            # wait for the handler to stop. One with the prefix `stuck` only counts toward limits.
            prefix = job.row.id if job.invocation.call.compensate else "stuck"
            row = job.row._replace(id=f"{prefix}:{new_run_id(time())}", strand="")
            self.timed_out[job] = TimedOut(row.id, time())
        self.pending.releases.append(Release(job.row.id, result, job, row))

    def hand_back(self, jobs: list[Job]) -> None:
        """Give up jobs that have not started, for any worker to claim. It costs them no attempt."""
        for job in jobs:
            if not job.is_closed:
                self.release(
                    job, HandedBack(of=job.invocation.ticket, strand=job.invocation.strand)
                )

    def revoke(self, revoked: dict[str, Revocation]) -> None:
        """Act on claimed tasks that their runs no longer want. `revoked` is by task id."""
        if not (ours := {self.jobs[id]: level for id, level in revoked.items() if id in self.jobs}):
            return
        waiting = self.slots.take_back()
        self.hand_back([job for job in waiting if job in ours])
        self.slots.submit(job for job in waiting if job not in ours)
        for job, level in ours.items():
            if level is Revocation.CANCEL and job.state is JobState.ACTIVE:
                # A compensation needs to know if the handler had its effect, so a definition that
                # has any lets users' handlers finish.
                built_in = job.invocation.call.handler.startswith("queuety.steps")
                self._cancel(job, interrupt=built_in or not job.invocation.definition.compensates)

    def interrupt_all(self) -> None:
        """Give up every job, when the grace period for stopping is over."""
        self.hand_back(self.slots.take_back())
        for job in list(self.jobs.values()):
            self._cancel(job)
            self.release(job, _interrupted(job))

    def check_clocks(self) -> float:
        """Time out attempts, and hand back jobs that waited too long. Returns when to recheck."""
        now, soonest = time(), inf
        if (oldest := self._oldest_waiting()) is not None:
            if now - oldest.claimed_at > HORIZON:
                self.ahead = self.ahead // 4 if self._finished else 0
                self.hand_back(self.slots.take_back())
            soonest = now + HORIZON / 2
        for job in list(self._timed):
            due = _deadline(job, now)
            if job.started_at and due <= now:
                self._time_out(job)
            else:
                soonest = min(soonest, due)
        return min(soonest, now + STUCK_AFTER) if self.timed_out else soonest

    def next_deadline(self) -> float:
        now = time()
        return min((_deadline(job, now) for job in self._timed), default=inf)

    def is_stuck(self) -> bool:
        return any(time() - each.since >= STUCK_AFTER for each in self.timed_out.values())

    def release_timed_out(self) -> None:
        for each in self.timed_out.values():
            self._release_placeholder(each.placeholder)
        self.timed_out.clear()

    def _release_placeholder(self, placeholder: str) -> None:
        """Have its row deleted; or, if that is still waiting to be written, never written."""
        for index, unwritten in enumerate(releases := self.pending.releases):
            if unwritten.placeholder and unwritten.placeholder.id == placeholder:
                releases[index] = unwritten._replace(placeholder=None)
                return
        releases.append(Release(placeholder))

    def _oldest_waiting(self) -> Job | None:
        try:
            return self.slots.waiting[0] if len(self.jobs) > self.concurrency else None
        except IndexError:
            return None

    def _close(self, job: Job) -> None:
        job.state = JobState.FINISHED if job.state is JobState.ACTIVE else JobState.CANCELLED
        del self.jobs[job.row.id]
        self._timed.discard(job)

    def _cancel(self, job: Job, interrupt: bool = True) -> None:
        """Set `ctx.cancelled`. With `interrupt`, also cancel an `async` handler."""
        if job.is_closed:
            job.state = JobState.CANCELLED
        else:
            job.state = JobState.INTERRUPTING if interrupt else JobState.CANCELLING
        if interrupt:
            self.slots.interrupt(job)

    def _time_out(self, job: Job) -> None:
        limit = format_duration(job.invocation.call.policy.timeout or 0)
        error = {"type": "Timeout", "message": f"the attempt took over {limit}", "traceback": None}
        result = calling.attempt(job, Failed, error=error, effect_unknown=True)
        assert isinstance(result, Failed)
        self.release(job, self._attempted(job, result), still_running=True)
        self._cancel(job)
        self.slots.free_slot(job)

    def _attempted(self, job: Job, result: Attempt) -> Result:
        """Count and log an attempt. One that we interrupted is recorded as lost, not as failed."""
        seconds, call = result.finished_at - result.started_at, job.invocation.call
        self._finished += 1
        self._busy_seconds += seconds
        if (wait := result.started_at - job.claimed_at) > self._longest_wait:
            self._longest_wait = wait
        if type(result) is Failed:
            if job.state is JobState.INTERRUPTING and result.error["type"] == "CancelledError":
                return _interrupted(job)
            facts = {"run": job.invocation.origin.id, "step": call.name, "attempt": result.attempt}
            cause = f"{result.error['type']}: {result.error['message'][:500]}"
            message = (
                f"Attempt {result.attempt} of {call.name} failed in run {facts['run']}: {cause}"
            )
            log_event(
                "attempt_failed", message, logging.WARNING, **facts, error=result.error["type"]
            )
        self.metrics.add(call.handler, result, seconds)
        return result  # type: ignore[return-value]

    def _cannot_import(self, job: Job, result: HandlerMissing) -> None:
        call = job.invocation.call
        if (restriction := f"{call.method} {call.handler}") not in self.missing:
            message = f"A task must wait for a worker that can import its handler. {result.message}"
            log_event("handler_missing", message, logging.WARNING, handler=call.handler)
        self.missing[restriction] = time() + _IMPORT_AGAIN_AFTER

    def _adjust_ahead(self) -> None:
        """Claim further ahead while tasks start promptly, up to `HORIZON` seconds of work."""
        if not self._finished:
            return
        mean = max(self._busy_seconds / self._finished, 1e-6)
        if self._longest_wait < HORIZON / 2:
            wanted = self.ahead * 4 + 16
        else:
            wanted = self.ahead if self._longest_wait < HORIZON else self.ahead // 2
        self.ahead = int(min(wanted, self.concurrency * HORIZON / mean, MOST_AHEAD))
        self._finished, self._busy_seconds, self._longest_wait = 0, 0.0, 0.0


def _deadline(job: Job, now: float) -> float:
    """When a job times out. For one that has yet to start, as if it started now."""
    return (job.started_at or now) + (job.invocation.call.policy.timeout or 0)


def _interrupted(job: Job) -> Lost:
    invocation = job.invocation
    return Lost(
        of=invocation.ticket, strand=invocation.strand, worker=job.host.worker, cause="interrupted"
    )
