"""`send`: giving a run an event, and telling the sender what became of it."""

from typing import Any

from queuety.client.base import Base
from queuety.client.polling import ticks
from queuety.client.results import Sent
from queuety.definitions.model import Machine
from queuety.engine.events import verdict
from queuety.engine.inputs import AnyInput, Event
from queuety.engine.invocation import Invocation, invocation
from queuety.engine.run import Run, Task
from queuety.engine.signals import GUARD, is_resting
from queuety.errors import EventRefused, InvalidInput
from queuety.store.queries import runs, tasks, workers
from queuety.store.queries.notes import add as add_notes
from queuety.store.queries.tasks import TaskRow
from queuety.store.transaction import Transaction
from queuety.turn.loading import Reader
from queuety.turn.starting import check_size, checked_json, checked_key
from queuety.turn.turn import Turn
from queuety.turn.world import check_recipient
from queuety.turn.writing import outbox_row
from queuety.values import JsonObject

_GUARD_RESERVED_FOR = 15.0  # if the sender dies in a guard, a worker gets it after this
_WAIT_FOR_VERDICT = 2.0
_GUARDS_FOR_OTHERS = 10


class Sending(Base):
    def send(
        self,
        run: str,
        event: str,
        payload: object = None,
        *,
        event_key: object = None,
        expect_state: str | None = None,
        connection: Any = None,
    ) -> Sent:
        """Send an event. A refusal raises `EventRefused`, and a bad payload `InvalidInput`."""
        key = None if event_key is None else checked_key(event_key)
        name, expected = checked_json([event, expect_state], "the event")
        happening = Event(name, checked_json(payload), key, expected)
        if connection is not None:
            return self.database.join(connection, lambda tx: _post(tx, run, happening))
        exchange = _Exchange(run, happening)
        self.database.write(exchange.deliver)
        exchange.accept()
        if exchange.guard or (exchange.outcome is None and exchange.is_deciding):
            self._see_through(exchange)
        return exchange.answer()

    def _see_through(self, exchange: "_Exchange") -> None:
        """Run guards here where that can be done. Otherwise wait briefly for whoever runs them."""
        from queuety.client.guards import run_guard

        self._find_handlers()
        spare, handed_back = _GUARDS_FOR_OTHERS, False
        while exchange.guard:
            spare -= exchange.outcome is not None
            row, wanted = exchange.guard
            result, notes = run_guard(
                self.database,
                self._loader,
                row,
                wanted,
                is_own=exchange.outcome is None and exchange.guard_is_own,
            )
            handed_back = not hasattr(result, "attempt")
            exchange.may_reserve = spare > 0 and not handed_back
            self.database.write(lambda tx: exchange.record(tx, row, result, notes))  # noqa: B023
            exchange.accept()
        if handed_back and not self.database.peek(lambda tx: tx.all(workers.everyone)):
            return
        for _ in ticks(_WAIT_FOR_VERDICT):
            if exchange.outcome is not None or not exchange.is_deciding:
                return
            self.database.read(exchange.look)
            exchange.accept()


def _post(transaction: Transaction, reference: str, event: Event) -> Sent:
    """In the application's transaction nothing is locked: a worker decides after the commit."""
    run = Reader(transaction).get(reference)
    check_size(run.definition, event.payload)
    check_recipient(run.id, run.definition, run.status, event.event, event.payload)
    transaction.write(
        [(runs.add_messages, [outbox_row(run.id, event, transaction.now())])], wake=True
    )
    return Sent("held", run.position.machine.state if run.position.machine else None, run.id)


class _Exchange:
    """One event, through the transactions that it takes to decide it."""

    run: Run

    def __init__(self, reference: str, event: Event) -> None:
        self.reference, self.event = reference, event
        self.outcome: JsonObject | None = None
        self.guard: tuple[TaskRow, Invocation] | None = None
        self.may_reserve = True
        self._found: JsonObject | None = None

    def deliver(self, transaction: Transaction) -> None:
        turn = Turn(transaction)
        run = turn.lock_one(self.reference)
        check_size(run.definition, self.event.payload)
        turn.catch_up(run)
        turn.awaited_event = run.id, run.seq + 1
        self._decide(turn, run, self.event)

    def record(
        self, transaction: Transaction, row: TaskRow, result: AnyInput, notes: list[Any]
    ) -> None:
        turn = Turn(transaction)
        run = turn.lock_one(self.run.id)
        turn.awaited_event = run.id, self.event.id
        held = transaction.all(tasks.finish, ids=[row.id], worker=row.worker)
        transaction.write([(add_notes, notes if held else [])])
        self._decide(turn, run, result if held else None)
        self._found = self._found or verdict(turn.entries(run.id, self.event.id), self.event.id)

    def look(self, transaction: Transaction) -> None:
        reader = Reader(transaction)
        self.run = reader.get(self.run.id)
        self._found = verdict(reader.entries(self.run.id, self.event.id), self.event.id)

    def accept(self) -> None:
        """The transaction has committed."""
        self.outcome = self.outcome or self._found

    @property
    def is_deciding(self) -> bool:
        """Whether a guard is at work, and not just waiting for its retry."""
        guard = self.run.position.strands.get(GUARD)
        return guard is not None and self.run.status == "running" and not is_resting(guard)

    @property
    def guard_is_own(self) -> bool:
        machine = self.run.position.machine
        return bool(machine and machine.deciding and machine.deciding.entry == self.event.id)

    def answer(self) -> Sent:
        run, outcome = self.run, self.outcome or {}
        state = run.position.machine.state if run.position.machine else None
        if outcome.get("kind") != "event_refused":
            names: Any = {"event_taken": "applied", "event_duplicate": "duplicate", None: "held"}
            return Sent(names[outcome.get("kind")], state, run.id)
        if outcome.get("invalid"):
            raise InvalidInput(outcome["reason"])
        definition, reason = run.definition, outcome["reason"]
        valid = [] if run.position.phase == "ended" else sorted(definition.known_events)
        if valid and isinstance(definition, Machine) and state is not None:
            valid = definition.available_events(state)
        ending = f" Valid events: {', '.join(valid)}." if valid else ""
        raise EventRefused(
            f"Refused: {reason}{'' if reason[-1] in '.?' else '.'}{ending}", state, valid
        )

    def _decide(self, turn: Turn, run: Run, happening: AnyInput | None) -> None:
        self.run, self.guard, self._now = run, None, turn.now
        if happening is not None:
            turn.drive(run, happening)
        self._found = verdict(run.entries, self.event.id)
        turn.write(self._reserve_guard if self.may_reserve else None)
        if self._found is None and run.position.phase == "ended":  # it may have ended in the write
            self._found = verdict(turn.entries(run.id, self.event.id), self.event.id)

    def _reserve_guard(self, run: Run, task: Task, row: TaskRow) -> TaskRow:
        """Store a guard's task as a timer, which only this sender may finish before it is due."""
        wanted = run is self.run and task.strand == GUARD and invocation(run, GUARD, task.ticket)
        if not wanted or wanted.call.policy.timeout is not None or task.alone:
            return row
        row = row._replace(
            status="timer", due=self._now + _GUARD_RESERVED_FOR, worker=f"sender-{run.seq}"
        )
        self.guard = row, wanted
        return row
