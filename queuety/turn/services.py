"""What a run may ask of other runs during a turn: the engine's `Services`."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import cast

from queuety.definitions.model import Definition
from queuety.engine import relatives
from queuety.engine.drive import new_run
from queuety.engine.events import check_event
from queuety.engine.run import Run
from queuety.errors import EventRefused, LimitExceeded, NotFound
from queuety.records.entries import Entry
from queuety.records.inputs import Dispatch, Started, Watch
from queuety.records.position import Origin, Watcher
from queuety.records.row_ids import key_digest, new_run_id
from queuety.records.signals import Signal
from queuety.store.queries import runs as queries
from queuety.store.transaction import Transaction
from queuety.turn import catalog
from queuety.turn.loading import Reader, no_such_run
from queuety.turn.starting import admit
from queuety.values import Json, JsonObject

MAX_CHILD_DEPTH = 100
_CHILDREN_BEGUN_PER_TURN = 2000  # runs that start runs could otherwise keep a turn going for ever


class KeyTaken(Exception):
    """A handler dispatched a run with a key, and another run took that key before the commit."""


class Services(Reader):
    is_replay = False

    def __init__(self, transaction: Transaction) -> None:
        super().__init__(transaction)
        self.runs: dict[str, Run] = {}  # those that this turn has locked or created
        self.now = transaction.now()
        # The run and the entry of the event whose sender waits for what this turn decides.
        self.awaited_event: tuple[str, int] | None = None
        self._stored_status: dict[str, str | None] = {}
        self._unstarted: list[tuple[Run, Started]] = []
        self._children = 0
        self._current: dict[str, Definition] = {}

    def adopt(self, run: Run, stored_status: str | None) -> None:
        """Make the run part of this turn. One that has no row yet has no `stored_status`."""
        self.runs[run.id] = run
        self._stored_status[run.id] = stored_status
        if stored_status is not None:
            run.source = self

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

    def start(
        self, parent: Run, name: str, payload: Json, key: str | None, watcher: Watcher | None
    ) -> str:
        definition = self._definition(name, parent.origin)
        payload, key = admit(definition, payload, key, f"the payload for {name}: with")
        origin = self._child_origin(parent, new_run_id(self.now), key)
        if watcher:
            origin.depth, origin.awaited = parent.origin.depth + 1, parent.awaits_handlers
            if origin.depth > MAX_CHILD_DEPTH:
                raise LimitExceeded(f"child workflows can nest {MAX_CHILD_DEPTH} deep, and no more")
        (id,) = self.reserve_keys(definition, [origin])
        if id == origin.id:
            self._start_child(definition, Started(origin, payload, watcher=watcher))
        elif watcher:
            parent.outbox.append((id, Watch(watcher)))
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
            definition, status = catalog.definition(self.transaction, row.revision), row.status
        else:
            raise no_such_run(target)
        check_recipient(id, definition, status, event, payload)
        return id

    def existing(self, targets: list[str]) -> list[str]:
        ids = self.identify(targets)
        known = {row.id for row in self.transaction.all(queries.statuses, ids=ids)}
        for target, id in zip(targets, ids, strict=True):
            if id not in known and id not in self.runs:
                raise no_such_run(target)
        return ids

    def dry_run(self, attempt: Callable[["Services"], JsonObject | None]) -> JsonObject | None:
        return attempt(_DryServices(self))

    def can_follow(self, parent: Run, child_id: str) -> bool:
        child = self.peek(child_id)
        return child is not None and relatives.can_be_followed(child, parent.id)

    def peek(self, run_id: str) -> Run | None:
        if run_id in self.runs:
            return self.runs[run_id]
        row = self.transaction.first(queries.load, ids=[run_id])
        return self.decode(row) if row else None

    def is_sender_waiting(self, run: Run, signal: Signal) -> bool:
        return self.awaited_event == (run.id, signal.entry)

    def may_record(self, kind: type[Entry]) -> bool:
        return True

    def _exists(self, id: str) -> bool:
        return id in self.runs or bool(self.transaction.all(queries.statuses, ids=[id]))

    def _definition(self, name: str, origin: Origin) -> Definition:
        if origin.pins:
            return catalog.for_run(self.transaction, name, origin.pins)
        if name not in self._current:
            self._current[name] = catalog.for_run(self.transaction, name, None)
        return self._current[name]

    def _child_origin(self, parent: Run, id: str, key: str | None) -> Origin:
        origin = parent.origin
        return Origin(id, self.now, key, parent.id, priority=origin.priority, pins=origin.pins)

    def _start_child(self, definition: Definition, start: Started) -> None:
        self._children += 1
        if self._children > _CHILDREN_BEGUN_PER_TURN:
            start.not_before = max(start.not_before or 0, self.now + 0.001)
        self._unstarted.append((self._create(definition, start), start))


class _DryServices(Services):
    """For a dry run. Runs can be started and then sent to, but none is stored."""

    def __init__(self, real: Services) -> None:
        Reader.__init__(self, real.transaction)
        self.now, self._current, self._stored_status = real.now, real._current, {}
        self.runs = cast(dict[str, Run], ChainMap({}, real.runs))
        self._new_keys: dict[str, str] = {}  # by NAME:KEY

    def identify(self, references: list[str]) -> list[str]:
        return super().identify([self._new_keys.get(each, each) for each in references])

    def reserve_keys(self, definition: Definition, origins: Sequence[Origin]) -> list[str]:
        (origin,) = origins
        if origin.key is None:
            return [origin.id]
        reference = f"{definition.name}:{origin.key}"
        try:
            return self.identify([reference])
        except NotFound:
            return [self._new_keys.setdefault(reference, origin.id)]

    def _start_child(self, definition: Definition, start: Started) -> None:
        self._create(definition, start)


def check_recipient(
    id: str, definition: Definition, status: str, event: str, payload: Json
) -> None:
    """What can be checked of an event that goes through the outbox, without locking its run."""
    check_event(definition, event, payload)
    if status in queries.ENDED:
        raise EventRefused(f"Run {id} has ended as {status}, and takes no events.")
