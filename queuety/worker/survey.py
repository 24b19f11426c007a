"""One look at what there is to do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from queuety.definitions.model import Resources
from queuety.engine.run import Halt, Run
from queuety.store.queries import runs, survey, tasks
from queuety.store.transaction import Transaction

LIMIT = 500
_FAMILY_READ_EVERY = 0.5


@dataclass
class Survey:
    now: float = 0
    heads: dict[str, tuple[int, float]] = field(default_factory=dict)  # priority and time, by line
    timers: list[str] = field(default_factory=list)
    mail: list[str] = field(default_factory=list)
    halts: dict[str, Halt] = field(default_factory=dict)
    orphans: list[tuple[str, str, str]] = field(default_factory=list)  # task, strand, worker
    next_timer: float = inf
    next_schedule: float = inf
    stamp: str | None = None
    family: list[str] | None = None  # the only runs that this worker serves

    def add_head(self, line: str, priority: int, due: float) -> None:
        self.heads[line] = min((priority, due), self.heads.get(line, (priority, due)))


@dataclass
class Focus:
    """For `run`: the worker serves one run, and what that starts."""

    root: str
    resources: Sequence[Resources] = ()  # that aren't applied
    family: set[str] = field(default_factory=set)  # those that are live
    read_at: float = -inf

    def refresh(self, transaction: Transaction) -> bool:
        """Other workers may have added to the family. That is rare, and costly to find out."""
        if due := monotonic() - self.read_at > _FAMILY_READ_EVERY:
            self.family = {id for (id,) in transaction.all(runs.live_family, root=self.root)}
            self.read_at = monotonic()
        return due

    def follow(self, changed: Iterable[Run]) -> None:
        ended = set()
        for run in changed:
            if run.position.origin.parent_id in self.family:
                self.family.add(run.id)
            if run.position.phase == "ended":
                ended.add(run.id)
        self.family -= ended


def look(transaction: Transaction, worker: str, focus: Focus | None, for_orphans: bool) -> Survey:
    found = Survey(transaction.now())
    asked: dict[str, object] = {"worker": worker, "now": found.now, "limit": LIMIT}
    if focus is None:
        rows = transaction.all(survey.everything, **asked)
    else:
        # Other runs' tasks may be ahead of ours in a lane, with no worker to take them.
        asked["also"] = "limited" if focus.refresh(transaction) else "ready"
        found.family = list(focus.family)
        rows = transaction.all(survey.of_runs, runs=found.family, **asked)
    for what, key, number, time in rows:
        match what:
            case "head" if number is not None:
                found.add_head(key, number, time)
            case "due":
                found.timers.append(key)
            case "mail":
                found.mail.append(key)
            case "halt":
                found.halts[key] = Halt(number)
            case "stamp":
                found.stamp = key
            case "next" if time is not None:
                found.next_timer = min(found.next_timer, time)
            case "schedule" if time is not None:
                found.next_schedule = time
    if for_orphans:
        found.orphans = [row for row in transaction.all(tasks.orphans) if row[2] != worker]
    return found
