"""From a run to what `status` and `list` show of it."""

from collections import Counter
from typing import Any

from queuety.client.results import Error, Record, Refusal, RunStatus, RunSummary
from queuety.engine.relatives import output_of
from queuety.engine.run import Run
from queuety.engine.scope import state_of
from queuety.engine.summary import summarize
from queuety.engine.waiting import waiting_for
from queuety.records.row_ids import label, split_partition, task_id
from queuety.store.queries import catalog as catalog_queries
from queuety.store.queries import runs, tasks
from queuety.store.queries.runs import RunRow
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn import catalog
from queuety.turn.loading import Reader
from queuety.values import JsonObject, copy, loads
from queuety.worker.rules import PAUSED

_TASKS_READ = 1000


def summaries(transaction: Transaction, rows: list[RunRow]) -> list[RunSummary]:
    posted = _posted_events(transaction, [row.id for row in rows if row.has_messages])
    return [
        RunSummary(**_fields(run, posted[run.id]), waiting_for=list(map(Record, waiting_for(run))))
        for run in map(Reader(transaction).decode, rows)
    ]


def status(transaction: Transaction, run: Run, has_messages: bool) -> RunStatus:
    posted = _posted_events(transaction, [run.id] if has_messages else [])
    fields = {**_fields(run, posted[run.id]), "waiting_for": _waits(transaction, run)}
    return RunStatus(**fields, state=copy(dict(state_of(run))), output=output_of(run))


def read_status(transaction: Transaction, reference: str) -> RunStatus:
    reader = Reader(transaction)
    row = reader.row(reference)
    return status(transaction, reader.decode(row), row.has_messages)


def _waits(transaction: Transaction, run: Run) -> list[Record]:
    found = [Record(wait) for wait in waiting_for(run)]
    if any(wait["kind"] in ("task", "for_each") for wait in found):
        _add_task_rows(transaction, run, found)
    return found


def _posted_events(transaction: Transaction, ids: list[str]) -> Counter[str]:
    """Events that were acknowledged, and that no worker has brought to their runs yet."""
    return Counter(dict(transaction.all(runs.count_posted_events, ids=ids) if ids else ()))


def _fields(run: Run, posted_events: int) -> dict[str, Any]:
    definition, origin, summary = run.definition, run.origin, summarize(run)
    last = summary.last_refusal
    return {
        "id": run.id,
        "kind": definition.kind,
        "name": definition.name,
        "status": run.status,
        "error": _error(run.error),
        "definition_version": definition.version,
        "definition_hash": definition.hash,
        "revision": catalog.revisions[definition],
        "idempotency_key": origin.key,
        "parent_id": origin.parent_id,
        "created_at": iso(origin.created_at),
        "finished_at": None if run.finished_at is None else iso(run.finished_at),
        "current_state": run.current_state,
        "available_events": summary.available_events,
        "held_events": summary.held_events + posted_events,
        "refused_events": summary.refused_events,
        "last_refusal": last and Refusal(last.event, last.reason, iso(last.at), last.entry),
        "ending": None if run.is_finished else run.ending,
        "compensation": summary.compensation,
        "cleanup_error": _error(summary.cleanup_error),
        "can_retry": summary.can_retry,
        "last_entry": run.seq,
    }


def _error(error: JsonObject | None) -> Error | None:
    return None if error is None else Error(error["type"], error["message"], error.get("step"))


def _add_task_rows(transaction: Transaction, run: Run, waits: list[Record]) -> None:
    """What only the task table knows: who runs a task, how far it is, or what holds it back."""
    rows = {row.id: row for row in transaction.all(tasks.of_a_run, id=run.id, limit=_TASKS_READ)}
    settings = dict(transaction.all(catalog_queries.all_settings))
    restrictions = (
        split_partition(row.partition).restriction.partition(" ")[2] for row in rows.values()
    )
    missing = sorted({handler for handler in restrictions if handler})
    queues = {
        split_partition(row.partition).queue
        for row in rows.values()
        if row.status in ("ready", "limited")
    }
    paused = sorted(queue for queue in queues if settings.get(PAUSED + queue))
    for wait in waits:
        if wait["kind"] == "for_each" and missing:
            wait["reason"] = f"no worker has been able to import {', '.join(missing)}"
        elif wait["kind"] == "for_each" and paused:
            wait["reason"] = f"the queue {', '.join(paused)} is paused"
        elif wait["kind"] == "task" and (row := rows.get(task_id(run.id, wait["task"]))):
            wait["status"] = row.status
            if wait["status"] == "running":
                wait.update(worker=row.worker, progress=row.progress and loads(row.progress))
                wait.pop("reason", None)
            elif settings.get(PAUSED + label(wait["queue"])):
                wait["reason"] = "its queue is paused"
            elif wait["status"] == "limited":
                wait["reason"] = "its group is at its limit"
