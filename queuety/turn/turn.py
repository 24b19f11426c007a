"""The only path that changes a run: lock, load, decide, write."""

from collections.abc import Collection, Iterable, Sequence
from heapq import merge
from math import inf

from queuety.definitions.model import Definition
from queuety.engine.codec import decode_input
from queuety.engine.drive import drive
from queuety.engine.run import Run
from queuety.engine.waiting import overdue
from queuety.records.ids import is_in_item
from queuety.records.inputs import Abandon, AnyInput, Cancel, Event, Settled, Started, Suspend, Woke
from queuety.store.queries import runs as queries
from queuety.store.queries import tasks
from queuety.store.queries.runs import RunRow
from queuety.store.statements import Batch
from queuety.store.transaction import Transaction
from queuety.turn.loading import no_such_run
from queuety.turn.services import Services
from queuety.turn.writing import Claimer, Writer

MESSAGES_PER_TURN = 2000
_TIMERS_IN_A_ROW = 100  # so that timers which set overdue timers can't loop for ever


RunInputs = Sequence[tuple[Run, AnyInput]]


def _time_of(run_input: tuple[Run, AnyInput]) -> float:
    return run_input[1].at


def in_time_order(messages: RunInputs, timers: RunInputs) -> RunInputs:
    """Merge messages and timers by time, keeping the order within each list."""
    return list(merge(messages, timers, key=_time_of)) if timers else messages


class Turn(Services):
    """One transaction's changes to the runs that it has locked or created."""

    def __init__(self, transaction: Transaction, cache: dict[str, Run] | None = None) -> None:
        super().__init__(transaction)
        self.cache = {} if cache is None else cache
        self.with_messages: list[str] = []
        self.children_stopped_at = inf  # when this turn first told a child to stop

    def lock(self, ids: Collection[str]) -> None:
        """Call it once, before any other write. A run that doesn't exist is left out."""
        transaction, cache = self.transaction, self.cache
        if not ids:
            return
        if cache.keys().isdisjoint(ids):
            rows = transaction.all(queries.lock_and_load, ids=list(ids))
        else:
            stale = []
            for id, seq in transaction.all(queries.lock, ids=list(ids)):
                if (run := cache.get(id)) and run.seq == seq:
                    self.adopt(run, run.status)
                else:
                    stale.append(id)
            rows = transaction.all(queries.load, ids=stale) if stale else []
        for row in rows:
            run = self.refreshed(row)
            self.adopt(run, run.status)
            if row.has_messages:
                self.with_messages.append(run.id)
        self.now = transaction.now()

    def lock_one(self, reference: str) -> Run:
        (id,) = self.identify([reference])
        self.lock([id])
        if id not in self.runs:
            raise no_such_run(reference)
        return self.runs[id]

    def refreshed(self, row: RunRow) -> Run:
        """The cached run if it is still what that row holds, or else the row's."""
        cached = self.cache.get(row.id)
        if cached and cached.seq == row.last_entry:
            cached.source = self
            return cached
        run = self.decode(row)
        if cached:
            run.reuse_cache(cached)
        return run

    def drive(self, run: Run, input: AnyInput) -> None:
        cause_at, sent = input.at or self.now, len(run.outbox)
        if type(input) is Event:
            input.sent_at = input.sent_at or cause_at
        drive(run, input, self.now, self)
        for _, message in run.outbox[sent:]:
            if isinstance(message, Cancel | Suspend | Abandon):
                # Backdated, so that the child stops before timers that came due since then.
                message.at = cause_at
                self.children_stopped_at = min(self.children_stopped_at, cause_at)
        while self._unstarted:
            batch, self._unstarted = self._unstarted, []
            for child, start in batch:
                drive(child, start, self.now, self)

    def postpone_timer(self, run: Run, timer: Woke) -> bool:
        """Leave a child's timer to a later turn, if this one sent an earlier command to stop."""
        if is_late := timer.at > self.children_stopped_at and run.origin.depth > 0:
            run.set_timer(timer.strand, timer.of, timer.at)
        return is_late

    def take_messages(self, ids: Iterable[str]) -> list[tuple[Run, AnyInput]]:
        """Remove these runs' messages from the outbox. Returns them in the order of posting."""
        rows = self.transaction.all(queries.take_messages, ids=list(ids), limit=MESSAGES_PER_TURN)
        runs = self.runs
        return [(runs[id], decode_input(body)) for _, id, body in sorted(rows) if id in runs]

    def catch_up(self, run: Run) -> None:
        """Decide what reached a run before now, though no worker has got to it yet."""
        items = []
        if run.definition.has_items:
            rows = self.transaction.all(tasks.strands_with_due_timers, id=run.id, now=self.now)
            items = [strand for (strand,) in rows if is_in_item(strand)]
        timers = [(run, woke) for woke in overdue(run, self.now, items)]
        messages = []
        while run.id in self.with_messages and (more := self.take_messages([run.id])):
            messages += more
        for _, input in in_time_order(messages, timers):
            self.drive(run, input)
        for _ in range(_TIMERS_IN_A_ROW if messages or timers else 0):
            if not (due := overdue(run, self.now, ())):
                return
            seq = run.seq
            self.drive(run, due[0])
            if run.seq == seq:  # the run is paused or ending, so its timers don't fire
                return

    def dispatch(self, definition: Definition, starts: Sequence[Started]) -> list[str]:
        """Returns each run's id: that of an earlier run, where one has its key."""
        ids = self.reserve_keys(definition, [start.origin for start in starts])
        for id, start in zip(ids, starts, strict=True):
            if id == start.origin.id:
                self.drive(self._create(definition, start), start)
        return ids

    def write(
        self, claimer: Claimer | None = None, more: Batch = (), last: bool = False
    ) -> list[Writer]:
        """Store all changes. Call it once.

        A run that is ending waits for its handlers to stop. If its unclaimed tasks were all that it
        had, it goes on at once, and is written again in a further round.
        """
        rounds: list[Writer] = []
        while True:
            runs = self.runs.values()
            stopping = [run for run in runs if run.revoked or run.cancelled or run.may_settle]
            settling = [run.id for run in stopping if run.may_settle]
            writer = Writer(self.transaction, self.now, claimer)
            writer.withdraw(stopping)
            for run in runs:
                writer.add(run, self._stored_status[run.id])
                run.clear_changes()
            writer.write(() if rounds else more, last and not settling)
            rounds.append(writer)
            if not settling:
                return rounds
            busy = {id for (id,) in self.transaction.all(tasks.runs_still_executing, runs=settling)}
            if busy.issuperset(settling):
                return rounds
            for run in runs:
                self.adopt(run, run.status)
            for id in settling:
                if id not in busy:
                    self.drive(self.runs[id], Settled())

    def close(self) -> None:
        """Free the runs: a cached one refers to this turn, and would keep all the others alive."""
        self.runs, self.cache = {}, {}
