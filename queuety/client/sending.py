"""`send`: giving a run an event, and telling the sender what became of it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from queuety.client.arguments import make_importable
from queuety.client.polling import ticks
from queuety.client.results import Sent
from queuety.definitions.model import Machine
from queuety.engine.events import verdict
from queuety.engine.invocation import Invocation, invocation
from queuety.engine.run import Run, Task
from queuety.engine.signals import event_with_guard, is_guard_at_work
from queuety.errors import EventRefused, InvalidInput
from queuety.records.entries import EventRejected, EventTaken, Verdict
from queuety.records.ids import GUARD
from queuety.records.inputs import AnyInput, Event, HandedBack
from queuety.store.database import Database
from queuety.store.queries import runs, tasks, workers
from queuety.store.queries.notes import add as add_notes
from queuety.store.queries.tasks import TaskRow
from queuety.store.transaction import Transaction
from queuety.turn.loading import LateReader, Reader
from queuety.turn.notes import Note, note_rows
from queuety.turn.services import check_recipient
from queuety.turn.starting import check_size, checked_json, checked_key
from queuety.turn.turn import Turn
from queuety.turn.writing import outbox_row

if TYPE_CHECKING:
    from queuety.worker.slots import Loader

_GUARD_RESERVED_FOR = 15.0  # if the sender dies in a guard, a worker gets it after this
_WAIT_FOR_VERDICT = 2.0  # seconds, while a worker runs the guard
_GUARDS_FOR_OTHERS = 10  # how many a sender runs for later events, once its own is decided


def checked_event(event: str, payload: object, key: object, expect_state: str | None) -> Event:
    checked = None if key is None else checked_key(key)
    name, expected = checked_json([event, expect_state], "the event")
    return Event(name, checked_json(payload), checked, expected)


def send(database: Database, run: str, event: Event, app_dir: str, loader: Loader | None) -> Sent:
    delivery = _Delivery(database, run, event)
    database.write(delivery.deliver)
    delivery.committed()
    if delivery.guard:
        make_importable(app_dir)
        has_handed_back = _run_guards(database, delivery, loader)
        if has_handed_back and not database.peek(lambda tx: tx.all(workers.everyone)):
            return delivery.answer()  # no worker is up to wait for
    _wait_for_verdict(database, delivery)
    return delivery.answer()


def _run_guards(database: Database, delivery: _Delivery, loader: Loader | None) -> bool:
    """Run guards in this process. Returns whether one didn't import, and was left to workers."""
    from queuety.client.guards import run_guard

    spare, has_handed_back = _GUARDS_FOR_OTHERS, False
    while delivery.guard:
        spare -= delivery.verdict is not None
        row, call = delivery.guard
        is_own = delivery.verdict is None and delivery.guard_is_own
        result, notes = run_guard(database, loader, row, call, is_own)
        has_handed_back = isinstance(result, HandedBack)
        delivery.may_reserve = spare > 0 and not has_handed_back
        database.write(partial(delivery.record_guard, row, call, result, notes))
        delivery.committed()
    return has_handed_back


def _wait_for_verdict(database: Database, delivery: _Delivery) -> None:
    """Wait briefly while another process runs a guard that the event's verdict depends on."""
    for _ in ticks(_WAIT_FOR_VERDICT):
        if delivery.verdict is not None or not delivery.is_deciding:
            return
        database.read(delivery.refresh)
        delivery.committed()


def post(transaction: Transaction, reference: str, event: Event) -> Sent:
    """In the application's transaction nothing is locked: a worker decides after the commit."""
    run = Reader(transaction).get(reference)
    check_size(run.definition, event.payload)
    check_recipient(run.id, run.definition, run.status, event.event, event.payload)
    transaction.write(
        [(runs.add_messages, [outbox_row(run.id, event, transaction.now())])], wake=True
    )
    return Sent("held", run.current_state, run.id)


class _Delivery:
    """One event, through the transactions that it takes to decide it."""

    run: Run

    def __init__(self, database: Database, reference: str, event: Event) -> None:
        self.reader = LateReader(database)
        self.reference, self.event = reference, event
        self.verdict: Verdict | None = None  # the committed entry that decided the event
        self.guard: tuple[TaskRow, Invocation] | None = None  # reserved for this sender to run
        self.may_reserve = True  # whether the next guard is reserved, or left to workers
        self._uncommitted: Verdict | None = None  # the verdict that the open transaction saw

    def deliver(self, transaction: Transaction) -> None:
        turn = Turn(transaction)
        run = turn.lock_one(self.reference)
        check_size(run.definition, self.event.payload)
        turn.catch_up(run)
        turn.awaited_event = run.id, run.seq + 1
        self._decide(turn, run, self.event)
        if self._uncommitted is None and run.is_finished:  # in the write itself
            self._read_verdict(turn)

    def record_guard(
        self,
        row: TaskRow,
        call: Invocation,
        result: AnyInput,
        notes: list[Note],
        transaction: Transaction,
    ) -> None:
        turn = Turn(transaction)
        run = turn.lock_one(self.run.id)
        turn.awaited_event = run.id, self.event.id
        is_still_ours = transaction.all(tasks.finish, ids=[row.id], worker=row.worker)
        transaction.write([(add_notes, note_rows(run, call, notes) if is_still_ours else [])])
        self._decide(turn, run, result if is_still_ours else None)
        if self.verdict is None and self._uncommitted is None:  # others may have decided meanwhile
            self._read_verdict(turn)

    def refresh(self, transaction: Transaction) -> None:
        reader = Reader(transaction)
        self.run = reader.get(self.run.id)
        self._read_verdict(reader)

    def committed(self) -> None:
        """Call this after each transaction, since one that is tried again must leave no verdict."""
        self.verdict = self.verdict or self._uncommitted

    @property
    def is_deciding(self) -> bool:
        """Whether a guard is at work, and not just waiting for its retry."""
        return is_guard_at_work(self.run)

    @property
    def guard_is_own(self) -> bool:
        return event_with_guard(self.run) == self.event.id

    def answer(self) -> Sent:
        run, state, outcome = self.run, self.run.current_state, self.verdict
        if outcome is None:
            return Sent("held", state, run.id)
        if not isinstance(outcome, EventRejected):
            return Sent(
                "applied" if isinstance(outcome, EventTaken) else "duplicate", state, run.id
            )
        if outcome.invalid:
            raise InvalidInput(outcome.reason)
        definition, reason = run.definition, outcome.reason
        valid = [] if run.is_finished else sorted(definition.known_events)
        if valid and isinstance(definition, Machine) and state is not None:
            valid = definition.available_events(state)
        ending = f" Valid events: {', '.join(valid)}." if valid else ""
        raise EventRefused(
            f"Refused: {reason}{'' if reason[-1] in '.?' else '.'}{ending}", state, valid
        )

    def _decide(self, turn: Turn, run: Run, input: AnyInput | None) -> None:
        self.run, self.guard, self._now = run, None, turn.now
        if input is not None:
            turn.drive(run, input)
        self._uncommitted = verdict(run.entries, self.event.id)
        turn.write(self._reserve_guard if self.may_reserve else None)

    def _read_verdict(self, reader: Reader) -> None:
        self._uncommitted = verdict(reader.entries(self.run.id, self.event.id), self.event.id)

    def _reserve_guard(self, run: Run, task: Task, row: TaskRow) -> TaskRow:
        """Store a guard's task as a timer, which only this sender may finish before it is due."""
        wanted = (
            run is self.run
            and task.strand == GUARD
            and invocation(run, GUARD, task.ticket, self.reader)
        )
        if not wanted or wanted.call.policy.timeout is not None or task.alone:
            return row
        row = row._replace(
            status="timer", due=self._now + _GUARD_RESERVED_FOR, worker=f"sender-{run.seq}"
        )
        self.guard = row, wanted
        return row
