"""The only path that changes a run: lock, load, decide, write."""

from collections.abc import Collection, Iterable, Sequence
from heapq import merge

from queuety.definitions.model import Definition
from queuety.engine import lifecycle
from queuety.engine.codec import decode_input
from queuety.engine.drive import drive, new_run
from queuety.engine.events import check_event
from queuety.engine.inputs import AnyInput, Dispatch, Settled, Started, Watch
from queuety.engine.machine import TransitionFailed
from queuety.engine.patterns import is_pattern, restart
from queuety.engine.position import Origin, Signal, Watcher
from queuety.engine.run import Run
from queuety.engine.waiting import overdue
from queuety.errors import EventRefused, LimitExceeded
from queuety.store.database import Conflict
from queuety.store.queries import runs as queries
from queuety.store.queries import tasks
from queuety.store.statements import Batch, Row
from queuety.store.transaction import Transaction
from queuety.turn import catalog
from queuety.turn.loading import Reader, no_such_run
from queuety.turn.names import key_digest, new_run_id
from queuety.turn.starting import admit
from queuety.turn.writing import Claimer, Writer
from queuety.values import Json, encode

MAX_CHILD_DEPTH = 100
MAIL_PER_TURN = 2000
_MAIL_AFTER_VETO = 10
_CHILDREN_BEGUN_PER_TURN = 2000  # runs that start runs could otherwise keep a turn going for ever


Happenings = Sequence[tuple[Run, AnyInput]]


def in_time_order(mail: Happenings, timers: Happenings) -> Happenings:
    """Each keeps its own order."""
    return list(merge(mail, timers, key=lambda pair: pair[1].at)) if timers else mail


class KeyTaken(Exception):
    """Another run has won the key of one that a handler dispatched, since the handler asked."""


class Turn(Reader):
    """Changes only runs that it locked or created. It is also the engine's `World`."""

    def __init__(self, transaction: Transaction, cache: dict[str, Run] | None = None) -> None:
        super().__init__(transaction)
        self.cache = {} if cache is None else cache
        self.runs: dict[str, Run] = {}
        self.with_mail: list[str] = []
        self.now = transaction.now()
        self._stored_status: dict[str, str | None] = {}
        self._unstarted: list[tuple[Run, Started]] = []
        self._children = 0
        self._writer = Writer(transaction)
        self._current: dict[str, Definition] = {}

    # Lock and load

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
            if row[4]:
                self.with_mail.append(run.id)
        self.now = transaction.now()

    def lock_one(self, reference: str) -> Run:
        (id,) = self.identify([reference])
        self.lock([id])
        if id not in self.runs:
            raise no_such_run(reference)
        return self.runs[id]

    def refreshed(self, row: Row) -> Run:
        """The run in that row, by way of what the cache has of it."""
        cached = self.cache.get(row[0])
        if cached and cached.seq == row[1]:
            cached.parts.source = self
            return cached
        run = self.decode(row)
        if cached:
            run.parts.loaded = cached.parts.unchanging()
        return run

    def adopt(self, run: Run, stored_status: str | None) -> None:
        self.runs[run.id] = run
        self._stored_status[run.id] = stored_status
        run.parts.source = None if stored_status is None else self

    # Decide

    def drive(self, run: Run, happening: AnyInput) -> None:
        try:
            drive(run, happening, self.now, self)
        except TransitionFailed as failed:
            self.transaction.lessons[_decision(run, failed.signal)] = str(failed)
            raise Conflict from None
        while self._unstarted:
            batch, self._unstarted = self._unstarted, []
            for child, start in batch:
                drive(child, start, self.now, self)

    def take_mail(self, ids: Iterable[str]) -> list[tuple[Run, AnyInput]]:
        """In the order of posting. Mail for a run that is gone is dropped."""
        # Each veto means starting over, so a turn that has met one takes on little.
        limit = _MAIL_AFTER_VETO if self.transaction.lessons else MAIL_PER_TURN
        rows = self.transaction.all(queries.take_mail, ids=list(ids), limit=limit)
        runs = self.runs
        return [(runs[id], decode_input(body)) for _, id, body in sorted(rows) if id in runs]

    def catch_up(self, run: Run) -> None:
        """Decide what reached a run before now, though no worker has got to it yet."""
        timers = [(run, woke) for woke in overdue(run, self.now)]
        mail = []
        while run.id in self.with_mail and (more := self.take_mail([run.id])):
            mail += more
        for _, happening in in_time_order(mail, timers):
            self.drive(run, happening)

    def dispatch(self, definition: Definition, starts: Sequence[Started]) -> list[str]:
        """Returns each run's id: that of an earlier run, where one has its key.

        The starts differ in id, key and payload only.
        """
        ids = self.reserve_keys(definition, [start.origin for start in starts])
        pattern: Run | None = None
        for id, start in zip(ids, starts, strict=True):
            if id != start.origin.id:
                continue
            if pattern is None or not restart(pattern, start):
                pattern = self._create(definition, start)
                self.drive(pattern, start)
                if len(starts) == 1 or not is_pattern(pattern):
                    pattern = None
                    continue
                del self.runs[id]
            self._writer.add(pattern, None)
        return ids

    def reserve_keys(self, definition: Definition, origins: Sequence[Origin]) -> list[str]:
        digests = {o.id: key_digest(definition.name, o.key) for o in origins if o.key is not None}
        if not digests:
            return [origin.id for origin in origins]
        first = {digest: id for id, digest in reversed(digests.items())}
        self.transaction.write([(queries.reserve_keys, sorted(first.items()))])
        owners = dict(self.transaction.all(queries.by_keys, digests=list(first)))
        return [owners[digests[o.id]] if o.id in digests else o.id for o in origins]

    def _create(self, definition: Definition, start: Started) -> Run:
        run = new_run(definition, start)
        self.adopt(run, None)
        return run

    # Write

    def write(
        self, claimer: Claimer | None = None, more: Batch = (), last: bool = False
    ) -> list[Writer]:
        """A run that is ending goes on in a second round, if none of its handlers is executing."""
        rounds: list[Writer] = []
        while True:
            runs = self.runs.values()
            settling = [run.id for run in runs if run.may_settle]
            writer, self._writer = self._writer, Writer(self.transaction)
            writer.now, writer.claimer = self.now, claimer
            writer.withdraw([run for run in runs if run.halt or run.cancelled])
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
        """A cached run points back at its turn, and must not keep that turn's runs alive."""
        self.runs, self.cache = {}, {}

    # The engine's World

    def start(
        self, parent: Run, name: str, payload: Json, key: str | None, watcher: Watcher | None
    ) -> str:
        definition = self._definition(name, parent.position.origin)
        payload, key = admit(definition, payload, key, f"the payload for {name}: with")
        origin = self._child_origin(parent, new_run_id(self.now), key)
        if watcher:
            origin.depth = parent.position.origin.depth + 1
            if origin.depth > MAX_CHILD_DEPTH:
                raise LimitExceeded(f"child workflows can nest {MAX_CHILD_DEPTH} deep, and no more")
        (id,) = self.reserve_keys(definition, [origin])
        if id == origin.id:
            self._start_child(definition, Started(origin, payload, watcher=watcher))
        elif watcher:
            parent.mail.append((id, Watch(watcher)))
        return id

    def start_prepared(self, parent: Run, dispatch: Dispatch) -> None:
        definition = catalog.definition(self.transaction, dispatch.revision)
        origin = self._child_origin(parent, dispatch.run, dispatch.key)
        if dispatch.priority is not None:
            origin.priority = dispatch.priority
        if self.reserve_keys(definition, [origin]) != [origin.id]:
            raise KeyTaken
        if origin.key is not None and self._exists(origin.id):
            return
        self._start_child(definition, Started(origin, dispatch.payload, dispatch.not_before))

    def recipient(self, target: str, event: str, payload: Json) -> str:
        (id,) = self.identify([target])
        if run := self.runs.get(id):
            definition, status = run.definition, run.status
        elif row := self.transaction.first(queries.statuses, ids=[id]):
            definition, status = catalog.definition(self.transaction, row[2]), row[1]
        else:
            raise no_such_run(target)
        check_event(definition, event, payload)
        if status in queries.ENDED:
            raise EventRefused(f"Run {id} has ended as {status}, and takes no events.")
        return id

    def existing(self, targets: list[str]) -> list[str]:
        ids = self.identify(targets)
        known = {row[0] for row in self.transaction.all(queries.statuses, ids=ids)}
        for target, id in zip(targets, ids, strict=True):
            if id not in known and id not in self.runs:
                raise no_such_run(target)
        return ids

    def veto(self, run: Run, signal: Signal) -> str | None:
        lessons = self.transaction.lessons
        return lessons.get(_decision(run, signal)) if lessons else None

    def can_follow(self, parent: Run, child_id: str) -> bool:
        if (child := self.runs.get(child_id)) is None:
            if (row := self.transaction.first(queries.load, ids=[child_id])) is None:
                return False
            child = self.decode(row)
        position = child.position
        if position.ending == "completed":
            return True
        is_own = position.origin.parent_id == parent.id
        return is_own and position.ending != "cancelled" and lifecycle.can_go_on(child)

    def _exists(self, id: str) -> bool:
        return id in self.runs or bool(self.transaction.all(queries.statuses, ids=[id]))

    def _definition(self, name: str, origin: Origin) -> Definition:
        if origin.pins:
            return catalog.for_run(self.transaction, name, origin.pins)
        if name not in self._current:
            self._current[name] = catalog.for_run(self.transaction, name, None)
        return self._current[name]

    def _child_origin(self, parent: Run, id: str, key: str | None) -> Origin:
        origin = parent.position.origin
        return Origin(id, self.now, key, parent.id, priority=origin.priority, pins=origin.pins)

    def _start_child(self, definition: Definition, start: Started) -> None:
        self._children += 1
        if self._children > _CHILDREN_BEGUN_PER_TURN:
            start.not_before = max(start.not_before or 0, self.now + 0.001)
        self._unstarted.append((self._create(definition, start), start))


def _decision(run: Run, signal: Signal) -> tuple[str, bytes]:
    return run.id, encode(signal)
