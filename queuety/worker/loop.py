"""A worker's loop: collect results, poll, commit, and start the tasks that the commit claimed."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from time import sleep, time
from typing import Any

from queuety.engine.run import Run
from queuety.errors import DatabaseError, LimitExceeded
from queuety.handlers.loading import load
from queuety.records.inputs import HandedBack
from queuety.records.row_ids import ALONE, run_of, split_partition, ticket_of
from queuety.store.database import Database
from queuety.store.queries import tasks
from queuety.times import iso
from queuety.turn import schedules
from queuety.worker import calling
from queuety.worker.capture import capturing_logs
from queuety.worker.claims import BATCH_BYTES
from queuety.worker.commit import Commit, PendingWrites, Release
from queuety.worker.in_flight import InFlight
from queuety.worker.job import Host
from queuety.worker.overlap import Overlap
from queuety.worker.poll import PollResult, RunFilter
from queuety.worker.poller import POLL, Poller
from queuety.worker.settings import Settings, log_event
from queuety.worker.slots import Loader, Slots

_METRICS_EVERY = 2.0
_LONGEST_BLOCKED = 2.0  # seconds that a task which must run alone may keep us from claiming
_WAKE = object()


class SupervisorLink:
    """What a worker tells its supervisor. This base class is for a worker that has none."""

    def retire(self, reason: str) -> bool:
        """Ask for a new process, while this one finishes its work. Returns whether one comes."""
        return False

    def expect_by(self, deadline: float) -> None:
        """Give the next timeout, for the supervisor to enforce if a handler holds the GIL."""


class Worker:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        id: str,
        *,
        supervisor: SupervisorLink | None = None,
        run_filter: RunFilter | None = None,
        until: Callable[[], bool] | None = None,
        loader: Loader = load,
    ) -> None:
        """Whenever it is idle, it asks `until` whether to stop."""
        self.database, self.settings, self.id = database, settings, id
        self.should_stop: Callable[[], bool] = bool  # asked between turns
        # Other threads reach the loop only through this queue; `_collect` lists what it holds.
        self._news: SimpleQueue[Any] = SimpleQueue()
        self._host = Host(database, id, self._news.put)
        self.in_flight = InFlight(
            Slots(settings.concurrency, loader, self._news.put), settings.concurrency
        )
        self._poller = Poller(database, settings, id, self.in_flight, run_filter)
        self._overlap = Overlap(database, self._news.put)
        self._supervisor = supervisor or SupervisorLink()
        self._until = until or (self._poller.is_drained if settings.drain else None)
        self._cache: dict[str, Run] = {}  # the runs of claimed tasks, to save loading them again
        self._stop_by, self._metrics_at = inf, 0.0
        self._retiring = self._closing = self._disconnected = self._woken = False
        self._blocked_since: float | None = None

    def stop(self, grace: float | None = None) -> None:
        """Claim no more, and let running handlers finish. Safe in a signal handler."""
        self._stop_by = min(
            self._stop_by, time() + (self.settings.grace if grace is None else grace)
        )
        self._news.put(_WAKE)

    @property
    def is_stopping(self) -> bool:
        return self._stop_by < inf or self._retiring

    def run(self) -> None:
        ended = threading.Event()
        watch = self.database.dialect.watch
        threading.Thread(
            target=watch, args=(self._wake, ended), name="queuety-watch", daemon=True
        ).start()
        try:
            with capturing_logs():
                while not self._iterate():
                    pass
        finally:
            ended.set()
            self.in_flight.slots.close()
        with suppress(DatabaseError):
            self.in_flight.release_timed_out()
            self._metrics_at, self._closing = 0, True
            self._poll_and_commit()

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._news.put(_WAKE)

    def _iterate(self) -> bool:
        """Returns whether the worker is done."""
        in_flight = self.in_flight
        try:
            self._collect(min(in_flight.check_clocks(), self._poller.poll_at, self._stop_by))
            self._wind_down()
            idle = self._poll_and_commit()
            if in_flight.jobs or in_flight.pending or self._overlap.commit:
                return False
            return self.is_stopping or (idle and self._until is not None and self._until())
        except DatabaseError as error:
            return self._wait_for_database(error)

    def _collect(self, until: float) -> None:
        """Take all news. If there is nothing to write, first wait for an item up to a time.

        An item is a job with its result, a wake-up, an `Overlap` that ended, or a job with notes.
        """
        in_flight, wait = self.in_flight, 0 if self.in_flight.pending else until - time()
        size = 0
        with suppress(Empty):
            item = self._news.get(timeout=wait) if wait > 0 else self._news.get_nowait()
            while True:
                if type(item) is tuple:
                    job, result = item
                    in_flight.finish(job, result)
                    if (size := size + job.output_bytes) > BATCH_BYTES:
                        return
                elif item is _WAKE:
                    self._woken, self._poller.is_stale = False, True
                elif item is self._overlap:
                    self._follow_up(self._overlap.collect(in_flight.pending))
                else:
                    in_flight.collect_notes(item)
                item = self._news.get_nowait()

    def _wind_down(self) -> None:
        """Give up jobs if the worker is stopping, and retire it if a handler is stuck."""
        in_flight = self.in_flight
        if self._stop_by == inf and self.should_stop():
            self.stop()
        if time() >= self._stop_by:
            in_flight.interrupt_all()
        elif self.is_stopping:
            in_flight.hand_back(in_flight.slots.take_back())
        elif in_flight.timed_out and in_flight.is_stuck():
            self._retire("a handler that timed out is stuck")

    def _poll_and_commit(self) -> bool:
        """Poll and commit, as far as either is due. Returns whether it polled and was idle."""
        in_flight, poller, now = self.in_flight, self._poller, time()
        if self._disconnected and not self._overlap.commit:
            self._reconcile()
        found = poller.poll_if_due()
        in_flight.revoke(found.revoked)
        if found.next_schedule <= found.now and not (self.is_stopping or self._closing):
            self._fire_schedules()
        if now >= self._metrics_at and in_flight.metrics.cells and not in_flight.pending.metrics:
            in_flight.pending.metrics = in_flight.metrics.take(now)
            self._metrics_at = now + _METRICS_EVERY
        room, waiting = self._room(found), any(map(poller.serves, found.ready))
        busy = bool(in_flight.pending or found.timers or found.messages or found.orphans)
        if busy or (waiting and room > 0):
            self._commit(found, room)
        else:
            poller.is_stale = poller.is_stale or waiting
        if busy and self._until and not in_flight.jobs:
            poller.poll_by(0)
        return bool(found.now) and not busy and poller.poll_at > now

    def _room(self, found: PollResult) -> int:
        """How many tasks to claim. None while one waits to run alone, so as to be free for it."""
        in_flight, serves = self.in_flight, self._poller.serves
        if self.is_stopping or self._closing:
            return 0
        lone = any(
            split_partition(partition).restriction == ALONE and serves(partition)
            for partition in found.ready
        )
        if not ((in_flight.jobs or self._overlap.commit) and (lone or in_flight.runs_alone)):
            self._blocked_since = None
            return in_flight.room() - self._overlap.room_taken
        self._blocked_since = self._blocked_since or time()
        if time() - self._blocked_since > _LONGEST_BLOCKED and found.ready:
            self._retire("a task has to run alone")
        return 0

    def _commit(self, found: PollResult, room: int) -> None:
        in_flight, rules, serves = self.in_flight, self._poller.rules, self._poller.serves
        holds_nothing = not (in_flight.jobs or self._overlap.commit)
        commit = Commit(
            self._host,
            self._cache,
            in_flight.pending,
            found,
            rules,
            serves,
            room,
            in_flight.concurrency,
            holds_nothing,
        )
        if not (self.is_stopping or self._closing or room <= 0):
            self._overlap.share(commit)
        try:
            self.database.write(commit)
        except BaseException:
            commit.discard()
            raise
        in_flight.pending = PendingWrites()
        self._follow_up(commit)

    def _follow_up(self, commit: Commit) -> None:
        """After a commit has succeeded: start what it claimed, and stop what it cancelled."""
        in_flight, claims, oversized = self.in_flight, commit.claims, commit.permits.oversized
        in_flight.hold(claims.jobs)
        self._supervisor.expect_by(in_flight.next_deadline())
        fitting = (job for job in claims.jobs if job.row.id not in oversized)
        in_flight.slots.submit(fitting if oversized else claims.jobs)
        for id, reason in oversized.items():
            if job := in_flight.jobs.get(id):
                in_flight.release(job, calling.failed(job, LimitExceeded(reason)))
        in_flight.pending.releases += [
            _hand_back(row.id, row.strand) for row in claims.to_hand_back
        ]
        if claims.is_full:
            in_flight.ahead = min(in_flight.ahead, len(claims.jobs))
        in_flight.revoke(commit.revoked)
        self._poller.learn_from(commit)
        self._cache.update(claims.runs)
        # Once most cached runs have no task here, keep only those that do.
        if len(self._cache) > 2 * (len(in_flight.jobs) + len(in_flight.pending.releases)):
            held = {
                run_of(id)
                for id in (*in_flight.jobs, *(each.task for each in in_flight.pending.releases))
            }
            self._cache = {id: run for id, run in self._cache.items() if id in held}
        commit.log_events()
        claims.turn.close()

    def _fire_schedules(self) -> None:
        started = self.database.write(schedules.fire_due)
        for name, scheduled_at in started:
            when = iso(scheduled_at)
            log_event("schedule_fired", f"Started {name} for {when}", name=name, slot=when)
        self._poller.poll_by(0 if started else time() + 0.02)

    def _retire(self, reason: str) -> None:
        self._retiring = self._retiring or self._supervisor.retire(reason)

    def _wait_for_database(self, error: DatabaseError) -> bool:
        """Pause after a database error. Returns whether to stop instead of trying again."""
        if not self._disconnected:
            log_event("database_lost", f"{error} Trying again until it is back.", logging.ERROR)
        self._disconnected = True
        self._poller.poll_by(0)
        sleep(POLL)
        has_results = self.in_flight.jobs or self.in_flight.pending or self._overlap.commit
        return time() >= self._stop_by or (self._stop_by < inf and not has_results)

    def _reconcile(self) -> None:
        """Hand back any tasks that were claimed by a commit whose answer never reached us."""
        in_flight = self.in_flight
        placeholders = (each.placeholder for each in in_flight.timed_out.values())
        known = {
            *in_flight.jobs,
            *(each.task for each in in_flight.pending.releases),
            *placeholders,
        }
        held = self.database.peek(lambda tx: tx.all(tasks.held_by, worker=self.id))
        in_flight.pending.releases += [
            _hand_back(row.id, row.strand) for row in held if row.id not in known
        ]
        self._disconnected = False
        log_event("database_back", "The database is back")


def _hand_back(task: str, strand: str) -> Release:
    """A row with no strand is a placeholder, which is only deleted."""
    return Release(task, HandedBack(of=ticket_of(task), strand=strand) if strand else None)
