"""When a worker polls the database, and which partitions it takes tasks from."""

from math import inf
from time import time

from queuety.records.row_ids import ALONE, label, split_partition
from queuety.store.database import Database
from queuety.store.queries import limits, polling
from queuety.store.transaction import Transaction
from queuety.worker.commit import Commit
from queuety.worker.in_flight import InFlight
from queuety.worker.permits import Permits
from queuety.worker.poll import LIMIT, PollResult, RunFilter, poll
from queuety.worker.rules import Rules, read_rules
from queuety.worker.settings import Settings

POLL = 0.25  # the longest time between polls, so work is found even if every wake-up is lost
_POLL_WHILE_DRAINING = 0.05
_SWEEP_EVERY = 60.0  # how often every concurrency group is checked for room


class Poller:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        worker: str,
        in_flight: InFlight,
        run_filter: RunFilter | None,
    ) -> None:
        self.database, self.worker = database, worker
        self.in_flight, self.run_filter = in_flight, run_filter
        self.rules = Rules()
        self.is_stale = True  # it must poll before the next commit
        self.poll_at = 0.0
        self._queues = {label(queue) for queue in settings.queues}
        self._served: dict[str, bool] = {}
        self._orphans_every = min(0.5, settings.lease / 20)
        self._orphans_at = self._sweep_at = 0.0

    def poll_if_due(self) -> PollResult:
        """Skip the query, and find nothing, if no task waited last time and nothing woke us."""
        if self.is_stale or time() >= self.poll_at:
            return self.database.peek(self._poll)
        return PollResult(family=list(self.run_filter.family) if self.run_filter else None)

    def poll_by(self, moment: float) -> None:
        """Have the next poll come at that time or sooner."""
        self.poll_at = min(self.poll_at, moment)

    def learn_from(self, commit: Commit) -> None:
        """Bring the next poll forward, if a commit left tasks, messages or timers behind."""
        in_limited_queue = (  # its limit may have left tasks waiting
            split_partition(partition).queue in self.rules.queues
            for partition in commit.polled.ready
        )
        self.is_stale = self.is_stale or commit.claims.partitions_left or any(in_limited_queue)
        self.poll_by(
            0 if commit.poll_again else time() + commit.next_timer - commit.claims.turn.now
        )
        if self.run_filter:
            self.run_filter.follow(commit.claims.turn.runs.values())

    def serves(self, partition: str) -> bool:
        """Whether its queue is ours and not paused, and its handler may be importable here."""
        if (served := self._served.get(partition)) is None:
            queue, restriction = split_partition(partition)
            wanted = queue not in self.rules.paused and (not self._queues or queue in self._queues)
            served = self._served[partition] = (
                wanted and self.in_flight.missing.get(restriction, 0) < time()
            )
        return served

    def is_drained(self) -> bool:
        """For `--drain`: whether all work in our partitions is done, on any worker."""
        partitions = self.database.peek(
            lambda transaction: transaction.all(polling.partitions_with_work)
        )
        if any(partition is not None and self.serves(partition) for (partition,) in partitions):
            self.poll_by(time() + _POLL_WHILE_DRAINING)
            return False
        # Another worker may have ended its last task by leaving messages or a timer.
        found = self.database.peek(
            lambda tx: poll(tx, self.worker, self.run_filter, for_orphans=False)
        )
        return not (found.timers or found.messages)

    def _poll(self, transaction: Transaction) -> PollResult:
        now = time()
        found = poll(transaction, self.worker, self.run_filter, for_orphans=now >= self._orphans_at)
        if now >= self._orphans_at:
            self._orphans_at = now + self._orphans_every
        if found.rules_version != self.rules.version:
            self.rules = read_rules(
                transaction, self.run_filter.resources if self.run_filter else ()
            )
            self._sweep_at = 0
        if now >= self._sweep_at:  # a group's limits may have changed
            self.in_flight.pending.groups.update(
                group for (group,) in transaction.all(limits.groups_in_use)
            )
            self._sweep_at = now + _SWEEP_EVERY
        # We stop claiming while a task waits to run alone, so ignore one that a limit holds back.
        for partition in list(found.ready):
            queue, restriction = split_partition(partition)
            if restriction == ALONE and not Permits(transaction, self.rules).room_in(queue):
                del found.ready[partition]
        self._served.clear()
        schedule = found.next_schedule if found.next_schedule > found.now else inf
        soonest = now + min(found.next_timer, schedule) - found.now
        there_is_more = max(len(found.timers), len(found.messages)) >= LIMIT
        self.is_stale = False
        self.poll_at = 0 if there_is_more else min(now + POLL, soonest, self._orphans_at)
        return found
