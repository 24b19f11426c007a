"""Runs a guard in the sender's own process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from queuety.engine.invocation import Invocation
from queuety.handlers.loading import HandlerNotFound, load
from queuety.records.inputs import Failed, HandedBack, Result
from queuety.store.database import Database
from queuety.store.queries.tasks import TaskRow
from queuety.turn.notes import Note
from queuety.worker import calling
from queuety.worker.capture import capturing_logs
from queuety.worker.job import Host, Job
from queuety.worker.slots import Loader


def run_guard(
    database: Database, loader: Loader | None, row: TaskRow, invocation: Invocation, is_own: bool
) -> tuple[Result, list[Note]]:
    """Returns its result, and what it logged or emitted.

    A guard that raises for the sender's own event refuses it, since the sender can be told.
    """
    try:
        handler = (loader or load)(invocation.call.handler, invocation.call.method)
    except HandlerNotFound:
        return HandedBack(of=invocation.ticket, strand=invocation.strand), []
    notes: list[Note] = []
    host = Host(database, row.worker or "", lambda job: notes.extend(job.take_notes()))
    job = Job(host, row, invocation, 0)
    with capturing_logs():
        if handler.is_async:
            with ThreadPoolExecutor(1) as thread:  # the sender's thread may have a loop running
                result = thread.submit(asyncio.run, calling.call_async(job, handler)).result()
        else:
            result = calling.call(job, handler)
    if isinstance(result, Failed) and is_own:
        result.permanent = True
    return result, notes
