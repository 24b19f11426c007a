"""When a worker looks at the database, and which lines it serves."""

from math import inf
from time import time

from queuety.store.database import Database
from queuety.store.queries import lanes, survey
from queuety.store.transaction import Transaction
from queuety.turn.names import ALONE, label, split_line
from queuety.worker.commit import Commit
from queuety.worker.hand import Hand
from queuety.worker.permits import Permits
from queuety.worker.rules import Rules, read_rules
from queuety.worker.settings import Settings
from queuety.worker.survey import LIMIT, Focus, Survey, look

POLL = 0.25  # enough to be correct when every wake-up is lost
_POLL_WHILE_DRAINING = 0.05
_SWEEP_EVERY = 60.0


class Lookout:
    def __init__(
        self, database: Database, settings: Settings, worker: str, hand: Hand, focus: Focus | None
    ) -> None:
        self.database, self.worker, self.hand, self.focus = database, worker, hand, focus
        self.rules = Rules()
        self.is_stale = True  # it must look before the next commit
        self.look_at = 0.0
        self._queues = {label(queue) for queue in settings.queues}
        self._served: dict[str, bool] = {}
        self._orphans_every = min(0.5, settings.lease / 20)
        self._orphans_at = self._sweep_at = 0.0

    def survey(self) -> Survey:
        """Without a look, an empty one: nothing waited last time, and nothing has woken us."""
        if self.is_stale or time() >= self.look_at:
            return self.database.peek(self._look)
        return Survey(family=list(self.focus.family) if self.focus else None)

    def look_by(self, moment: float) -> None:
        self.look_at = min(self.look_at, moment)

    def learn_from(self, commit: Commit) -> None:
        budgeted = (split_line(line)[0] in self.rules.queues for line in commit.survey.heads)
        self.is_stale = self.is_stale or commit.claims.lines_left or any(budgeted)
        self.look_by(0 if commit.again else time() + commit.next_timer - commit.claims.turn.now)
        if self.focus:
            self.focus.follow(commit.claims.turn.runs.values())

    def serves(self, line: str) -> bool:
        if (served := self._served.get(line)) is None:
            queue, mark = split_line(line)
            wanted = queue not in self.rules.paused and (not self._queues or queue in self._queues)
            served = self._served[line] = wanted and self.hand.missing.get(mark, 0) < time()
        return served

    def is_drained(self) -> bool:
        lines = self.database.peek(lambda transaction: transaction.all(survey.lines_with_work))
        if any(line is not None and self.serves(line) for (line,) in lines):
            self.look_by(time() + _POLL_WHILE_DRAINING)
            return False
        # Another worker may have ended its last task by leaving mail or a timer.
        found = self.database.peek(lambda tx: look(tx, self.worker, self.focus, for_orphans=False))
        return not (found.timers or found.mail)

    def _look(self, transaction: Transaction) -> Survey:
        now = time()
        found = look(transaction, self.worker, self.focus, for_orphans=now >= self._orphans_at)
        if now >= self._orphans_at:
            self._orphans_at = now + self._orphans_every
        if found.stamp != self.rules.stamp:
            self.rules = read_rules(transaction, self.focus.resources if self.focus else ())
            self._sweep_at = 0
        if now >= self._sweep_at:  # a lane's limits may have changed
            self.hand.agenda.lanes.update(lane for (lane,) in transaction.all(lanes.in_use))
            self._sweep_at = now + _SWEEP_EVERY
        for line in [line for line in found.heads if split_line(line)[1] == ALONE]:
            if not Permits(transaction, self.rules).room_in(split_line(line)[0]):
                del found.heads[line]  # we must not stand still for a task that can't start
        self._served.clear()
        schedule = found.next_schedule if found.next_schedule > found.now else inf
        soonest = now + min(found.next_timer, schedule) - found.now
        there_is_more = max(len(found.timers), len(found.mail)) >= LIMIT
        self.is_stale = False
        self.look_at = 0 if there_is_more else min(now + POLL, soonest, self._orphans_at)
        return found
