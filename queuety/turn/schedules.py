"""Schedules: keeping their rows in step with definitions, and starting the runs that are due."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from math import floor
from typing import TYPE_CHECKING, Any

from queuety.definitions.model import Schedule, Workflow
from queuety.errors import InvalidInput
from queuety.records.inputs import Started
from queuety.records.position import Origin
from queuety.records.row_ids import new_run_id
from queuety.store.queries import catalog as queries
from queuety.store.queries import runs
from queuety.store.queries.catalog import ScheduleRow
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn import catalog
from queuety.turn.starting import admit
from queuety.turn.turn import Turn
from queuety.values import encode

if TYPE_CHECKING:
    from queuety.definitions.cron import Cron

LATE_AFTER = 60.0  # a slot that is older counts as missed
_LOOK_AGAIN = 0.25  # while a slot waits for the run before it
_RUNS_PER_TURN = 100

_log = logging.getLogger("queuety.worker")


def next_slot(schedule: Schedule, after: float, known_slot: float | None = None) -> float:
    """The first slot after a time. Intervals count on from a known slot, or else from that time."""
    if schedule.every is None:
        return _cron(schedule).next_slot(after)
    start = after if known_slot is None else known_slot
    return start + (floor((after - start) / schedule.every + 1e-6) + 1) * schedule.every


def _latest_slot(schedule: Schedule, now: float, known_slot: float) -> float:
    if schedule.every is None:
        return _cron(schedule).latest_slot(now, known_slot)
    return max(known_slot, next_slot(schedule, now, known_slot) - schedule.every)


def _cron(schedule: Schedule) -> "Cron":
    from queuety.definitions.cron import Cron

    return Cron(schedule.cron or "", schedule.timezone)


def synchronize(transaction: Transaction, applied: Mapping[str, Any], now: float) -> None:
    """`applied` has the new definition of each name, or None. A timing that stays keeps its row."""
    old = {row.id: row for row in transaction.all(queries.lock_schedules)}
    paused = {row.name for row in old.values() if row.paused}
    last_runs = {(row.name, row.number): row.last_run for row in old.values()}
    new: dict[str, ScheduleRow] = {}
    for name, definition in applied.items():
        for number, schedule in enumerate(getattr(definition, "schedules", ())):
            timing = encode([schedule.cron, schedule.every, schedule.timezone])
            id = f"{name}:{sha256(timing).hexdigest()[:16]}"
            while id in new:
                id += "+"
            slot = next_slot(schedule, now)
            fresh = ScheduleRow(
                id, name, number, slot, slot, name in paused, last_runs.get((name, number))
            )
            new[id] = old.get(id, fresh)._replace(number=number)
    gone = [id for id, row in old.items() if row.name in applied and id not in new]
    transaction.write([(queries.drop_schedules, gone), (queries.put_schedules, list(new.values()))])


def schedule_of(transaction: Transaction, row: ScheduleRow) -> tuple[Workflow, Schedule]:
    definition = catalog.current(transaction, row.name)
    assert isinstance(definition, Workflow)
    return definition, definition.schedules[row.number]


def fire_due(transaction: Transaction) -> list[tuple[str, float]]:
    """Returns the name and the slot of each run that it started."""
    turn = Turn(transaction)
    due = transaction.all(queries.take_due_schedules, now=turn.now, limit=_RUNS_PER_TURN)
    started: list[tuple[str, float]] = []
    rows = [_fire(turn, row, started) for row in due]
    turn.write(more=[(queries.put_schedules, rows)])
    return started


def _fire(turn: Turn, row: ScheduleRow, started: list[tuple[str, float]]) -> ScheduleRow:
    definition, schedule = schedule_of(turn.transaction, row)
    slot, now = row.slot, turn.now
    if schedule.catch_up != "all":
        slot = _latest_slot(schedule, now, slot)
    following = next_slot(schedule, slot, slot)
    passed = row._replace(slot=following, due=following)
    was_buffered = row.due > row.slot
    if schedule.catch_up == "none" and now - slot > LATE_AFTER and not was_buffered:
        return passed
    if schedule.overlap != "allow" and (earlier := _last_run(turn, row)):
        # A slot that is older than the last run was missed, not overlapped, so it isn't skipped.
        missed = earlier.created_at > slot
        if schedule.overlap == "buffer" or missed:
            return row._replace(slot=slot, due=now + _LOOK_AGAIN)
        return passed
    try:
        payload, key = admit(definition, schedule.payload, name="schedule.payload")
    except InvalidInput as refusal:  # an earlier release may have accepted this payload
        _log.error("Skipped %s for %s: %s", row.name, iso(slot), refusal)
        return passed
    key = key and _key_of_slot(definition, row.number, key, slot)
    origin = Origin(new_run_id(now), now, key, scheduled_at=slot)
    (id,) = turn.dispatch(definition, [Started(origin, payload)])
    started.append((row.name, slot))
    return passed._replace(last_run=id)


def _key_of_slot(definition: Workflow, number: int, key: str, slot: float) -> str:
    """Each slot gets a run, and so does each payload of entries whose keys come out the same."""
    entries = definition.schedules[: number + 1]
    payloads = [encode(it.payload) for it in entries if _key(definition, it) == key]
    place = list(dict.fromkeys(payloads)).index(payloads[-1])
    return f"{key}@{iso(slot)}" + (f"#{place + 1}" if place else "")


def _key(definition: Workflow, schedule: Schedule) -> str | None:
    with suppress(InvalidInput):
        return admit(definition, schedule.payload)[1]
    return None


def _last_run(turn: Turn, row: ScheduleRow) -> Origin | None:
    """The schedule's previous run, if that has not ended."""
    found = row.last_run and turn.transaction.first(runs.load, ids=[row.last_run])
    if found and (run := turn.decode(found)).status in runs.LIVE:
        return run.origin
    return None
