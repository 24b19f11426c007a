"""The one loop of a process that writes: wait, look, commit, and start what was claimed."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from time import sleep, time
from typing import Any

from queuety.engine.inputs import HandedBack
from queuety.engine.run import Run
from queuety.errors import DatabaseError, LimitExceeded
from queuety.handlers.loading import load
from queuety.store.database import Database
from queuety.store.queries import tasks
from queuety.times import iso
from queuety.turn import schedules
from queuety.turn.names import ALONE, run_of, split_line, split_task_id
from queuety.worker.capture import capturing_logs
from queuety.worker.claims import BATCH_BYTES
from queuety.worker.commit import Agenda, Commit, Report
from queuety.worker.hand import Hand
from queuety.worker.job import Host
from queuety.worker.lookout import POLL, Lookout
from queuety.worker.overlap import Overlap
from queuety.worker.settings import Settings, report
from queuety.worker.slots import Loader, Slots
from queuety.worker.survey import Focus, Survey

_TALLY_EVERY = 2.0
_LONGEST_BLOCKED = 2.0
_WAKE = object()


class Oversight:
    """What a worker tells the supervisor of its process. This one stands for none."""

    def retire(self, reason: str) -> bool:
        """Ask for a process to take over. Returns whether one will."""
        return False

    def expect_by(self, deadline: float) -> None:
        """An attempt is out of time then, even if its handler never lets go of the GIL."""


class Worker:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        id: str,
        *,
        oversight: Oversight | None = None,
        focus: Focus | None = None,
        until: Callable[[], bool] | None = None,
        loader: Loader = load,
    ) -> None:
        """Whenever it is idle, it asks `until` whether to stop."""
        self.database, self.settings, self.id = database, settings, id
        self.should_stop: Callable[[], bool] = bool  # asked between turns
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._host = Host(database, id, self._inbox.put)
        self.hand = Hand(Slots(settings.concurrency, loader, self._inbox.put), settings.concurrency)
        self._lookout = Lookout(database, settings, id, self.hand, focus)
        self._overlap = Overlap(database, self._inbox.put)
        self._oversight = oversight or Oversight()
        self._until = until or (self._lookout.is_drained if settings.drain else None)
        self._cache: dict[str, Run] = {}
        self._stop_by, self._tally_at = inf, 0.0
        self._retiring = self._closing = self._disconnected = self._woken = False
        self._blocked_since: float | None = None

    def stop(self, grace: float | None = None) -> None:
        """Claim no more, and let running handlers finish. Safe in a signal handler."""
        self._stop_by = min(
            self._stop_by, time() + (self.settings.grace if grace is None else grace)
        )
        self._inbox.put(_WAKE)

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
                while not self._step():
                    pass
        finally:
            ended.set()
            self.hand.slots.close()
        with suppress(DatabaseError):
            self.hand.lay_ghosts()
            self._tally_at, self._closing = 0, True
            self._turn()

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._inbox.put(_WAKE)

    def _step(self) -> bool:
        """Returns whether the worker is done."""
        hand = self.hand
        try:
            self._collect(min(hand.check_clocks(), self._lookout.look_at, self._stop_by))
            self._wind_down()
            idle = self._turn()
            if hand.jobs or hand.agenda or self._overlap.commit:
                return False
            return self.is_stopping or (idle and self._until is not None and self._until())
        except DatabaseError as error:
            return self._wait_for_database(error)

    def _collect(self, until: float) -> None:
        """Take everything that has finished, waiting for the first if need be."""
        hand, wait = self.hand, 0 if self.hand.agenda else until - time()
        size = 0
        with suppress(Empty):
            item = self._inbox.get(timeout=wait) if wait > 0 else self._inbox.get_nowait()
            while True:
                if type(item) is tuple:
                    hand.finish(*item)
                    if (size := size + item[0].output_bytes) > BATCH_BYTES:
                        return
                elif item is _WAKE:
                    self._woken, self._lookout.is_stale = False, True
                elif item is self._overlap:
                    self._follow_up(self._overlap.collect(hand.agenda))
                else:
                    hand.collect_notes(item)
                item = self._inbox.get_nowait()

    def _wind_down(self) -> None:
        hand = self.hand
        if self._stop_by == inf and self.should_stop():
            self.stop()
        if time() >= self._stop_by:
            hand.interrupt_all()
        elif self.is_stopping:
            hand.hand_back(hand.slots.take_back())
        elif hand.ghosts and hand.is_stuck():
            self._retire("a handler that timed out is stuck")

    def _turn(self) -> bool:
        """Returns whether it looked, and found nothing to do."""
        hand, lookout, now = self.hand, self._lookout, time()
        if self._disconnected and not self._overlap.commit:
            self._reconcile()
        found = lookout.survey()
        hand.halt(found.halts)
        if found.next_schedule <= found.now and not (self.is_stopping or self._closing):
            self._fire_schedules()
        if now >= self._tally_at and hand.tally.cells and not hand.agenda.tallies:
            hand.agenda.tallies, self._tally_at = hand.tally.take(now), now + _TALLY_EVERY
        room, waiting = self._room(found), any(map(lookout.serves, found.heads))
        busy = bool(hand.agenda or found.timers or found.mail or found.orphans)
        if busy or (waiting and room > 0):
            self._commit(found, room)
        else:
            lookout.is_stale = lookout.is_stale or waiting
        if busy and self._until and not hand.jobs:
            lookout.look_by(0)
        return bool(found.now) and not busy and lookout.look_at > now

    def _room(self, found: Survey) -> int:
        """While a task waits to run alone, claim nothing else, so as to become free for it."""
        hand, serves = self.hand, self._lookout.serves
        if self.is_stopping or self._closing:
            return 0
        lone = any(split_line(line)[1] == ALONE and serves(line) for line in found.heads)
        if not ((hand.jobs or self._overlap.commit) and (lone or hand.runs_alone)):
            self._blocked_since = None
            return hand.room() - self._overlap.room_taken
        self._blocked_since = self._blocked_since or time()
        if time() - self._blocked_since > _LONGEST_BLOCKED and found.heads:
            self._retire("a task has to run alone")
        return 0

    def _commit(self, found: Survey, room: int) -> None:
        hand, rules, serves = self.hand, self._lookout.rules, self._lookout.serves
        empty_handed = not (hand.jobs or self._overlap.commit)
        commit = Commit(
            self._host,
            self._cache,
            hand.agenda,
            found,
            rules,
            serves,
            room,
            hand.concurrency,
            empty_handed,
        )
        if not (self.is_stopping or self._closing or room <= 0):
            self._overlap.share(commit)
        try:
            self.database.write(commit)
        except BaseException:
            commit.discard()
            raise
        hand.agenda = Agenda()
        self._follow_up(commit)

    def _follow_up(self, commit: Commit) -> None:
        hand, claims, oversized = self.hand, commit.claims, commit.permits.oversized
        hand.hold(claims.jobs)
        self._oversight.expect_by(hand.next_deadline())
        hand.slots.submit([job for job in claims.jobs if job.row.id not in oversized])
        for id, reason in oversized.items():
            if job := hand.jobs.get(id):
                hand.give_up(job, job.failed(LimitExceeded(reason)))
        hand.agenda.reports += [_hand_back(row.id, row.strand) for row in claims.unwanted]
        if claims.is_full:
            hand.ahead = min(hand.ahead, len(claims.jobs))
        hand.halt(commit.halted)
        self._lookout.learn_from(commit)
        self._cache.update(claims.runs)
        if len(self._cache) > 2 * (len(hand.jobs) + len(hand.agenda.reports)):
            held = {run_of(id) for id in (*hand.jobs, *(each.task for each in hand.agenda.reports))}
            self._cache = {id: run for id, run in self._cache.items() if id in held}
        commit.tell()
        claims.turn.close()

    def _fire_schedules(self) -> None:
        started = self.database.write(schedules.fire_due)
        for name, slot in started:
            report("schedule_fired", f"Started {name} for {iso(slot)}", name=name, slot=iso(slot))
        self._lookout.look_by(0 if started else time() + 0.02)

    def _retire(self, reason: str) -> None:
        self._retiring = self._retiring or self._oversight.retire(reason)

    def _wait_for_database(self, error: DatabaseError) -> bool:
        """Returns whether to give up, as the worker was told to stop."""
        if not self._disconnected:
            report("database_lost", f"{error} Trying again until it is back.", logging.ERROR)
        self._disconnected = True
        self._lookout.look_by(0)
        sleep(POLL)
        has_results = self.hand.jobs or self.hand.agenda or self._overlap.commit
        return time() >= self._stop_by or (self._stop_by < inf and not has_results)

    def _reconcile(self) -> None:
        """A commit whose answer we never got may have claimed tasks that we know nothing of."""
        hand = self.hand
        ghosts = (id for id, _ in hand.ghosts.values())
        known = {*hand.jobs, *(each.task for each in hand.agenda.reports), *ghosts}
        held = self.database.peek(lambda tx: tx.all(tasks.held_by, worker=self.id))
        hand.agenda.reports += [_hand_back(id, strand) for id, strand in held if id not in known]
        self._disconnected = False
        report("database_back", "The database is back")


def _hand_back(task: str, strand: str) -> Report:
    return Report(task, HandedBack(of=split_task_id(task)[1], strand=strand) if strand else None)
