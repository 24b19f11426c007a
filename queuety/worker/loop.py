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
from queuety.store.queries import lanes, survey, tasks
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn import schedules
from queuety.turn.names import ALONE, label, split_line, split_task_id
from queuety.worker.capture import capturing_logs
from queuety.worker.commit import Agenda, Commit, Report
from queuety.worker.hand import Hand
from queuety.worker.job import Host
from queuety.worker.permits import Permits
from queuety.worker.rules import Rules, read_rules
from queuety.worker.settings import Settings, report
from queuety.worker.slots import Loader, Slots
from queuety.worker.survey import LIMIT, Focus, Survey, look

POLL = 0.25  # enough to be correct when every wake-up is lost
_TALLY_EVERY = 2.0
_SWEEP_EVERY = 60.0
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
        self.database, self.settings, self.id, self.focus = database, settings, id, focus
        self._oversight = oversight or Oversight()
        self._until = until or (self._is_drained if settings.drain else None)
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._host = Host(database, id, self._inbox.put)
        self.hand = Hand(Slots(settings.concurrency, loader, self._inbox.put), settings.concurrency)
        self._queues = {label(queue) for queue in settings.queues}
        self._rules, self._served = Rules(), dict[str, bool]()
        self._cache: dict[str, Run] = {}
        self._stop_by = inf
        self._retiring = self._closing = self._disconnected = self._woken = False
        self._blocked_since: float | None = None
        self._must_look = True  # before the next commit
        self._look_at = self._orphans_at = self._tally_at = self._sweep_at = 0.0
        self.should_stop: Callable[[], bool] = bool  # asked between turns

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
        self._collect(min(hand.check_clocks(), self._look_at, self._stop_by))
        if self._stop_by == inf and self.should_stop():
            self.stop()
        stopping = self.is_stopping
        if time() >= self._stop_by:
            hand.interrupt_all()
        elif stopping:
            hand.hand_back(hand.slots.take_back())
        elif hand.ghosts and hand.is_stuck():
            self._retire("a handler that timed out is stuck")
        try:
            idle = self._turn()
            done = not hand.jobs and (
                stopping or (idle and self._until is not None and self._until())
            )
        except DatabaseError as error:
            return self._wait_for_database(error)
        return done and not hand.agenda

    def _collect(self, until: float) -> None:
        """Take everything that the slots have finished, waiting for the first if need be."""
        hand, wait = self.hand, 0 if self.hand.agenda else until - time()
        with suppress(Empty):
            item = self._inbox.get(timeout=wait) if wait > 0 else self._inbox.get_nowait()
            while True:
                if type(item) is tuple:
                    hand.finish(*item)
                elif item is _WAKE:
                    self._woken, self._must_look = False, True
                else:
                    hand.collect_notes(item)
                item = self._inbox.get_nowait()

    def _turn(self) -> bool:
        """Returns whether it looked, and found nothing to do."""
        hand, now = self.hand, time()
        looked = self._must_look or now >= self._look_at
        found = (
            self.database.peek(self._look)
            if looked
            else Survey(family=list(self.focus.family) if self.focus else None)
        )
        hand.halt(found.halts)
        if found.next_schedule <= found.now and not (self.is_stopping or self._closing):
            self._fire_schedules()
        if now >= self._tally_at and hand.tally.cells and not hand.agenda.tallies:
            hand.agenda.tallies, self._tally_at = hand.tally.take(now), now + _TALLY_EVERY
        room = self._room(found)
        claimable = room > 0 and any(map(self._serves, found.heads))
        if not (hand.agenda or claimable or found.timers or found.mail or found.orphans):
            self._must_look = self._must_look or any(map(self._serves, found.heads))
            return looked and self._look_at > now
        busy = bool(hand.agenda or found.timers or found.mail or found.orphans)
        commit = Commit(
            self._host,
            self._cache,
            hand.agenda,
            found,
            self._rules,
            self._serves,
            room,
            not hand.jobs,
        )
        try:
            self.database.write(commit)
        except BaseException:
            commit.discard()
            raise
        self._follow_up(commit)
        if not hand.jobs and busy and self._until:
            self._look_at = 0
        return looked and not busy and not hand.jobs and self._look_at > now

    def _look(self, transaction: Transaction) -> Survey:
        now = time()
        if self._disconnected:
            self._reconcile(transaction)
        found = look(transaction, self.id, self.focus, for_orphans=now >= self._orphans_at)
        if found.stamp != self._rules.stamp:
            self._rules, self._sweep_at = (
                read_rules(transaction, self.focus.resources if self.focus else ()),
                0,
            )
        if now >= self._sweep_at:
            self._sweep(transaction)
        if now >= self._orphans_at:
            self._orphans_at = now + min(0.5, self.settings.lease / 20)
        self._served.clear()
        for line in [line for line in found.heads if split_line(line)[1] == ALONE]:
            if not Permits(transaction, self._rules).room_in(split_line(line)[0]):
                del found.heads[line]  # we must not stand still for a task that can't start
        self._must_look = False
        soonest = min(
            found.next_timer, found.next_schedule if found.next_schedule > found.now else inf
        )
        full = len(found.timers) >= LIMIT or len(found.mail) >= LIMIT
        self._look_at = 0 if full else min(now + POLL, now + soonest - found.now, self._orphans_at)
        return found

    def _sweep(self, transaction: Transaction) -> None:
        """Look at every lane: its limits may have changed."""
        self.hand.agenda.lanes.update(lane for (lane,) in transaction.all(lanes.in_use))
        self._sweep_at = time() + _SWEEP_EVERY

    def _room(self, found: Survey) -> int:
        """While a task waits to run alone, claim nothing else, so as to become free for it."""
        hand = self.hand
        if self.is_stopping or self._closing:
            return 0
        lone = any(split_line(line)[1] == ALONE and self._serves(line) for line in found.heads)
        if not (hand.jobs and (lone or hand.runs_alone)):
            self._blocked_since = None
            return hand.room()
        self._blocked_since = self._blocked_since or time()
        if time() - self._blocked_since > _LONGEST_BLOCKED and found.heads:
            self._retire("a task has to run alone")
        return 0

    def _serves(self, line: str) -> bool:
        if (served := self._served.get(line)) is None:
            queue, mark = split_line(line)
            wanted = queue not in self._rules.paused and (not self._queues or queue in self._queues)
            served = self._served[line] = wanted and self.hand.missing.get(mark, 0) < time()
        return served

    def _follow_up(self, commit: Commit) -> None:
        hand, claims, turn = self.hand, commit.claims, commit.claims.turn
        hand.agenda = Agenda()
        oversized = commit.permits.oversized
        hand.hold(jobs := [job for job in claims.jobs if job.row.id not in oversized])
        self._oversight.expect_by(hand.next_deadline())
        hand.slots.submit(jobs)
        for job in claims.jobs if oversized else ():
            if reason := oversized.get(job.row.id):
                hand.agenda.reports.append(
                    Report(job.row.id, job.failed(LimitExceeded(reason)), job)
                )
        for row in claims.unwanted:
            hand.agenda.reports.append(_hand_back(row.id, row.strand))
        hand.halt(commit.halted)
        self._must_look = (
            self._must_look or claims.lines_left or any(map(self._is_budgeted, commit.survey.heads))
        )
        self._look_at = (
            0 if commit.again else min(self._look_at, time() + commit.next_timer - turn.now)
        )
        self._cache.update(claims.runs)
        if len(self._cache) > 2 * len(hand.jobs):
            held = {job.row.id[:36] for job in hand.jobs.values()}
            self._cache = {id: run for id, run in self._cache.items() if id in held}
        if self.focus:
            self.focus.follow(turn.runs.values())
        commit.tell()
        turn.close()

    def _is_budgeted(self, line: str) -> bool:
        return split_line(line)[0] in self._rules.queues

    def _fire_schedules(self) -> None:
        started = self.database.write(schedules.fire_due)
        for name, slot in started:
            report("schedule_fired", f"Started {name} for {iso(slot)}", name=name, slot=iso(slot))
        self._look_at = 0 if started else time() + 0.02

    def _retire(self, reason: str) -> None:
        self._retiring = self._retiring or self._oversight.retire(reason)

    def _is_drained(self) -> bool:
        lines = self.database.peek(lambda transaction: transaction.all(survey.lines_with_work))
        if remaining := any(line is not None and self._serves(line) for (line,) in lines):
            self._look_at = min(self._look_at, time() + 0.05)
        return not remaining and not self.database.peek(self._anything_new)

    def _anything_new(self, transaction: Transaction) -> bool:
        """Another worker may have ended its last task by leaving mail or a timer."""
        found = look(transaction, self.id, self.focus, for_orphans=False)
        return bool(found.timers or found.mail)

    def _wait_for_database(self, error: DatabaseError) -> bool:
        if not self._disconnected:
            report("database_lost", f"{error} Trying again until it is back.", logging.ERROR)
        self._disconnected = self._must_look = True
        self._look_at = 0
        sleep(POLL)
        return time() >= self._stop_by or (
            self._stop_by < inf and not (self.hand.jobs or self.hand.agenda)
        )

    def _reconcile(self, transaction: Transaction) -> None:
        """A commit whose answer we never got may have claimed tasks that we know nothing of."""
        hand = self.hand
        known = {
            *hand.jobs,
            *(each.task for each in hand.agenda.reports),
            *(id for id, _ in hand.ghosts.values()),
        }
        held = transaction.all(tasks.held_by, worker=self.id)
        hand.agenda.reports += [_hand_back(id, strand) for id, strand in held if id not in known]
        self._disconnected = False
        report("database_back", "The database is back")


def _hand_back(task: str, strand: str) -> Report:
    return Report(task, HandedBack(of=split_task_id(task)[1], strand=strand) if strand else None)
