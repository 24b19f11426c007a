"""A run's chunks as server-sent events. A stream that waits holds no thread."""

import asyncio
import time
from collections.abc import AsyncIterator

from fastapi.concurrency import run_in_threadpool

from queuety.client import Queuety
from queuety.client.debugging import Debugger
from queuety.client.results import Chunk, RunSummary
from queuety.values import encode

_POLL = 0.1
_KEEP_ALIVE = 15.0  # proxies close a connection that stays silent


async def chunk_events(q: Queuety, debugger: Debugger, id: str, after: int) -> AsyncIterator[bytes]:
    def poll() -> tuple[RunSummary, list[Chunk]]:
        # In this order, a run that is seen to have ended has no chunk left unread.
        return debugger.summary(id), list(q.stream(id, after=after, timeout=0))

    last_sent = time.monotonic()
    while True:
        run, chunks = await run_in_threadpool(poll)
        if chunks or time.monotonic() - last_sent > _KEEP_ALIVE:
            yield b"".join(map(_event, chunks)) or b": still here\n\n"
            after, last_sent = chunks[-1].id if chunks else after, time.monotonic()
        if run.status in ("completed", "failed", "cancelled"):
            yield b"event: end\ndata: %b\n\n" % encode({"status": run.status})
            return
        await asyncio.sleep(_POLL)


def _event(chunk: Chunk) -> bytes:
    return b"id: %d\ndata: %b\n\n" % (chunk.id, encode(chunk))
