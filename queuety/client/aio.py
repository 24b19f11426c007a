"""`q.aio`: each method of the client, run on a thread."""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import wraps
from typing import Any

_ITERATORS = ("stream", "follow", "iter_timeline")


class Aio:
    def __init__(self, client: object) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._client, name)
        if name in _ITERATORS:
            return wraps(method)(lambda *args, **options: _iterate(method(*args, **options)))

        @wraps(method)
        async def call(*args: Any, **options: Any) -> Any:
            if run_sync := getattr(options.get("connection"), "run_sync", None):
                return await run_sync(lambda own: method(*args, **{**options, "connection": own}))
            return await _on_thread(lambda: method(*args, **options))

        return call


async def _iterate(items: Iterator[Any]) -> AsyncIterator[Any]:
    end = object()
    while (item := await _on_thread(lambda: next(items, end))) is not end:
        yield item


async def _on_thread(function: Callable[[], Any]) -> Any:
    """Each call gets a new thread. In the loop's small pool, a few waits would block the rest."""
    import asyncio
    from concurrent.futures import Future
    from contextvars import copy_context
    from threading import Event, Thread

    from queuety.client.polling import given_up

    future: Future[Any] = Future()
    abandoned = Event()

    def run() -> None:
        given_up.set(abandoned)
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    Thread(target=copy_context().run, args=(run,), daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    finally:
        abandoned.set()
