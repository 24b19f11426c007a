"""Runs a guard in the sender's own process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from queuety.engine.inputs import Failed, HandedBack, Result
from queuety.engine.invocation import Invocation
from queuety.handlers.loading import HandlerNotFound, load
from queuety.store.database import Database
from queuety.turn.writing import TaskRow
from queuety.worker.job import Host, Job
from queuety.worker.slots import Loader


def run_guard(
    database: Database, loader: Loader | None, row: TaskRow, invocation: Invocation, is_own: bool
) -> Result:
    """A guard that raises for the sender's own event refuses it, since the sender can be told."""
    try:
        handler = (loader or load)(invocation.call.handler, invocation.call.method)
    except HandlerNotFound:
        return HandedBack(of=invocation.ticket, strand=invocation.strand)
    job = Job(Host(database, row.worker or "", lambda _: None), row, invocation, 0)
    if handler.is_async:
        with ThreadPoolExecutor(1) as thread:  # the sender's thread may have a loop running
            result = thread.submit(asyncio.run, job.call_async(handler)).result()
    else:
        result = job.call(handler)
    if isinstance(result, Failed) and is_own:
        result.permanent = True
    return result
