"""One poll: a query that tells a worker what there is to do, and at times one for orphans."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from queuety.definitions.model import Resources
from queuety.engine.run import Revocation, Run
from queuety.store.queries import polling, runs, tasks
from queuety.store.queries.tasks import ReadyTask
from queuety.store.transaction import Transaction

LIMIT = 500  # of the timers, and of the messages, that one poll returns
_FAMILY_READ_EVERY = 0.5


@dataclass
class PollResult:
    now: float = 0  # the database's time, or 0 if no query was made
    ready: dict[str, ReadyTask] = field(default_factory=dict)  # the first of each partition
    timers: list[str] = field(default_factory=list)  # the ids of those that are due
    messages: list[str] = field(default_factory=list)  # ids of runs with messages in the outbox
    revoked: dict[str, Revocation] = field(default_factory=dict)  # our tasks that aren't wanted
    orphans: list[tasks.Claimed] = field(default_factory=list)  # held by workers with no lease
    next_timer: float = inf
    next_schedule: float = inf
    rules_version: str | None = None
    family: list[str] | None = None  # with a `RunFilter`, the only runs that this worker serves

    def add_ready(self, task: ReadyTask) -> None:
        self.ready[task.partition] = min(task, self.ready.get(task.partition, task))


@dataclass
class RunFilter:
    """For `queuety run`: the worker serves only one run and its descendants, its family."""

    root: str
    resources: Sequence[Resources] = ()  # limits from files that are not applied
    family: set[str] = field(default_factory=set)  # the ids of its live runs
    read_at: float = -inf

    def refresh(self, transaction: Transaction) -> bool:
        """Now and then reread the family, which other workers may add to. Says if it did."""
        if due := monotonic() - self.read_at > _FAMILY_READ_EVERY:
            self.family = {id for (id,) in transaction.all(runs.live_family, root=self.root)}
            self.read_at = monotonic()
        return due

    def follow(self, changed: Iterable[Run]) -> None:
        """Update the family from the runs that our own commit changed."""
        ended = set()
        for run in changed:
            if run.origin.parent_id in self.family:
                self.family.add(run.id)
            if run.is_finished:
                ended.add(run.id)
        self.family -= ended


def poll(
    transaction: Transaction, worker: str, run_filter: RunFilter | None, for_orphans: bool
) -> PollResult:
    found = PollResult(transaction.now())
    asked: dict[str, object] = {"worker": worker, "now": found.now, "limit": LIMIT}
    if run_filter is None:
        rows = transaction.all(polling.everything, **asked)
    else:
        # Our limited tasks may wait behind tasks of runs that no worker serves.
        # So now and then treat ours as ready.
        asked["extra_status"] = "limited" if run_filter.refresh(transaction) else "ready"
        found.family = list(run_filter.family)
        rows = transaction.all(polling.of_runs, runs=found.family, **asked)
    for what, key, number, time in rows:
        match what:
            case "ready" if number is not None and time is not None:
                found.add_ready(ReadyTask(number, time, key))
            case "due":
                found.timers.append(key)
            case "message":
                found.messages.append(key)
            case "revoked" if number is not None:
                found.revoked[key] = Revocation(number)
            case "rules_version":
                found.rules_version = key
            case "next" if time is not None:
                found.next_timer = min(found.next_timer, time)
            case "schedule" if time is not None:
                found.next_schedule = time
    if for_orphans:
        found.orphans = [row for row in transaction.all(tasks.orphans) if row.worker != worker]
    return found
