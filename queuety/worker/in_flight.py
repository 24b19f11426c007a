"""The tasks that a worker holds: their results, their timeouts, and how many to claim ahead."""

import logging
from math import inf
from time import time

from queuety.engine.run import Halt
from queuety.records.inputs import Attempt, Failed, HandedBack, HandlerMissing, Lost, Result
from queuety.times import format_duration
from queuety.turn.names import ALONE, new_run_id
from queuety.worker.commit import PendingWrites, Release
from queuety.worker.job import Job
from queuety.worker.metrics import AttemptMetrics
from queuety.worker.settings import log_event
from queuety.worker.slots import Slots

HORIZON = 0.05  # a task is claimed ahead only if it should start within this time
MOST_AHEAD = 1000
STUCK_AFTER = 0.5  # past its timeout
_IMPORT_AGAIN_AFTER = 30.0


class InFlight:
    def __init__(self, slots: Slots, concurrency: int) -> None:
        self.slots, self.concurrency = slots, concurrency
        self.pending, self.metrics = PendingWrites(), AttemptMetrics()
        self.jobs: dict[str, Job] = {}
        self.ahead = 0
        self.timed_out: dict[Job, tuple[str, float]] = {}  # timed out: its row, and since when
        self.missing: dict[str, float] = {}  # marks of handlers that don't import, and until when
        self._timed: set[Job] = set()
        self._busy_seconds = self._longest_wait = 0.0
        self._finished = 0

    @property
    def runs_alone(self) -> bool:
        return len(self.jobs) == 1 and next(iter(self.jobs.values())).row.partition.endswith(
            f"|{ALONE}"
        )

    def room(self) -> int:
        self._pace()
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
        if not job.closed:
            self.pending.notes.setdefault(job, []).extend(job.take_notes())

    def finish(self, job: Job, result: Result) -> None:
        if job.closed:
            if placeholder := self.timed_out.pop(job, None):
                self._release_placeholder(placeholder[0])
            return
        if isinstance(result, Attempt):
            result = self._attempted(job, result)
        elif isinstance(result, HandlerMissing):
            self._cannot_import(job, result)
        self.give_up(job, result)

    def give_up(self, job: Job, result: Result, still_running: bool = False) -> None:
        if job.notes:
            self.collect_notes(job)
        self._close(job)
        row = None
        if still_running:
            # In the run's range of ids, it also keeps a compensation waiting for the handler.
            prefix = job.row.id if job.invocation.call.compensate else "stuck"
            row = job.row._replace(id=f"{prefix}:{new_run_id(time())}", strand="")
            self.timed_out[job] = row.id, time()
        self.pending.releases.append(Release(job.row.id, result, job, row))

    def hand_back(self, jobs: list[Job]) -> None:
        for job in jobs:
            if not job.closed:
                self.give_up(
                    job, HandedBack(of=job.invocation.ticket, strand=job.invocation.strand)
                )

    def halt(self, halts: dict[str, Halt]) -> None:
        if not (ours := {self.jobs[id]: level for id, level in halts.items() if id in self.jobs}):
            return
        waiting = self.slots.take_back()
        self.hand_back([job for job in waiting if job in ours])
        self.slots.submit(job for job in waiting if job not in ours)
        for job, level in ours.items():
            if level is Halt.CANCEL and not (job.closed or job.cancelled):
                # Where there may be something to undo, a handler's result is worth waiting for.
                built_in = job.invocation.call.handler.startswith("queuety.steps")
                self._cancel(job, interrupt=built_in or not job.invocation.definition.compensates)

    def interrupt_all(self) -> None:
        self.hand_back(self.slots.take_back())
        for job in list(self.jobs.values()):
            self._cancel(job)
            self.give_up(job, _interrupted(job))

    def check_clocks(self) -> float:
        """Time out attempts, and hand back what has waited too long. Returns when to look again."""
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
        return any(time() - since >= STUCK_AFTER for _, since in self.timed_out.values())

    def release_timed_out(self) -> None:
        while self.timed_out:
            self._release_placeholder(self.timed_out.popitem()[1][0])

    def _release_placeholder(self, placeholder: str) -> None:
        """Release a permit. If its row has yet to be written, it need not be."""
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
        job.closed = True
        del self.jobs[job.row.id]
        self._timed.discard(job)

    def _cancel(self, job: Job, interrupt: bool = True) -> None:
        job.cancelled = True
        if interrupt:
            job.interrupted = True
            self.slots.interrupt(job)

    def _time_out(self, job: Job) -> None:
        limit = format_duration(job.invocation.call.policy.timeout or 0)
        error = {"type": "Timeout", "message": f"the attempt took over {limit}", "traceback": None}
        result = job.attempt(Failed, error=error, effect_unknown=True)
        assert isinstance(result, Failed)
        self.give_up(job, self._attempted(job, result), still_running=True)
        self._cancel(job)
        self.slots.abandon(job)

    def _attempted(self, job: Job, result: Attempt) -> Result:
        seconds, call = result.finished_at - result.started_at, job.invocation.call
        self._finished += 1
        self._busy_seconds += seconds
        if (wait := result.started_at - job.claimed_at) > self._longest_wait:
            self._longest_wait = wait
        if type(result) is Failed:
            if job.interrupted and result.error["type"] == "CancelledError":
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

    def _pace(self) -> None:
        """Claim further ahead while tasks start promptly, up to what their length allows."""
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
    """For a job that has yet to start, the earliest that it could be."""
    return (job.started_at or now) + (job.invocation.call.policy.timeout or 0)


def _interrupted(job: Job) -> Lost:
    invocation = job.invocation
    return Lost(
        of=invocation.ticket, strand=invocation.strand, worker=job.host.worker, cause="interrupted"
    )
