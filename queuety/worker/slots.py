"""Runs up to `concurrency` jobs at once: plain handlers on threads, `async` ones on asyncio.

A slot is the right to run one handler. It takes one waiting job after another, and moves between a
thread and the event loop as each handler needs.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context
from queue import SimpleQueue
from typing import TYPE_CHECKING, Literal

from queuety.handlers.loading import Handler, HandlerNotFound
from queuety.records.inputs import HandlerMissing, Result
from queuety.worker import calling
from queuety.worker.job import Job, JobState

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Loader = Callable[[str, Literal["handle", "allows"]], Handler]


class Slots:
    def __init__(
        self, count: int, load: Loader, finish: Callable[[tuple[Job, Result]], None]
    ) -> None:
        self.waiting: deque[Job] = deque()
        self._free, self._load, self._finish = count, load, finish
        self._handlers: dict[tuple[str, str], Handler] = {}
        self._lock = threading.Lock()
        self._occupying: set[Job] = set()  # the jobs that have a slot
        # An idle thread waits here for a job to run, True to pick one itself, or False to end.
        self._for_threads: SimpleQueue[Job | bool] = SimpleQueue()
        self._idle_threads = 0
        self._threads = 0
        self._loop: AbstractEventLoop | None = None
        self._coroutines: set[object] = set()  # asyncio keeps only weak references to tasks

    def submit(self, jobs: Iterable[Job]) -> None:
        self.waiting.extend(jobs)
        with self._lock:
            count = min(self._free, len(self.waiting))
            self._free -= count
        for _ in range(count):
            self._start_slot()

    def take_back(self) -> list[Job]:
        """Remove and return the jobs that have not started."""
        jobs = []
        try:
            while True:
                jobs.append(self.waiting.pop())
        except IndexError:
            return jobs[::-1]

    def free_slot(self, job: Job) -> None:
        """Free the slot of a job that is out of time, though its handler may never return."""
        with self._lock:
            if job not in self._occupying:
                return
            self._occupying.remove(job)
            self._free += 1
        self.submit(())

    def interrupt(self, job: Job) -> None:
        """Cancel a job's `async` handler. A sync one can't be stopped."""
        if self._loop:
            self._loop.call_soon_threadsafe(lambda: job.coroutine and job.coroutine.cancel())

    def close(self) -> None:
        for _ in range(self._threads):
            self._for_threads.put(False)
        if self._loop:
            self._loop.call_soon_threadsafe(self._closing.set)
            self._loop_thread.join(1)

    def _start_slot(self) -> None:
        """Wake a thread without giving it a job, as a running slot may get to that job sooner."""
        try:
            handler = self._known_handler(self.waiting[0])
        except IndexError:
            handler = None
        if handler and handler.is_async and (job := self._next(None)):
            self._to_loop(job)
        elif not (handler and handler.is_async):
            self._to_thread(True)

    def _next(self, finished: Job | None) -> Job | None:
        """Take the next waiting job for a slot. If there is none, the slot becomes free."""
        with self._lock:
            if finished:
                if finished not in self._occupying:  # `free_slot` has passed its slot on already
                    return None
                self._occupying.remove(finished)
            try:
                job = self.waiting.popleft()
            except IndexError:
                self._free += 1
                return None
            self._occupying.add(job)
            return job

    def _known_handler(self, job: Job) -> Handler | None:
        call = job.invocation.call
        return self._handlers.get((call.handler, call.method))

    def _to_thread(self, job: Job | bool) -> None:
        with self._lock:
            start = not self._idle_threads
            self._idle_threads -= not start
            self._threads += start
        self._for_threads.put(job)
        if start:
            threading.Thread(target=self._serve, name="queuety-slot", daemon=True).start()

    def _serve(self) -> None:
        while given := self._for_threads.get():
            self._work(self._next(None) if given is True else given)
            del given  # an idle thread must not keep its last job's values in memory
            with self._lock:
                self._idle_threads += 1

    def _work(self, job: Job | None) -> None:
        while job:
            handler = self._known_handler(job) or self._import(job)
            if handler and handler.is_async:
                return self._to_loop(job)
            if handler:
                self._finish((job, calling.call(job, handler)))
            job = self._next(job)
        return None

    def _import(self, job: Job) -> Handler | None:
        invocation, call = job.invocation, job.invocation.call
        try:
            handler = self._handlers[call.handler, call.method] = self._load(
                call.handler, call.method
            )
        except BaseException as error:
            reason = (
                str(error) if isinstance(error, HandlerNotFound) else f"{call.handler}: {error!r}"
            )
            missing = HandlerMissing(
                of=invocation.ticket,
                strand=invocation.strand,
                worker=job.host.worker,
                message=job.clean(reason),
            )
            self._finish((job, missing))
            return None
        return handler

    def _to_loop(self, job: Job) -> None:
        with self._lock:
            loop = self._loop = self._loop or self._start_loop()
        loop.call_soon_threadsafe(self._begin_async, job)

    def _start_loop(self) -> AbstractEventLoop:
        import asyncio

        loop, self._closing = asyncio.new_event_loop(), asyncio.Event()

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                while not self._closing.is_set():
                    # A task that a handler started may raise these, which would end the loop.
                    with suppress(SystemExit, KeyboardInterrupt):
                        runner.run(self._closing.wait())

        self._loop_thread = threading.Thread(target=run, name="queuety-async", daemon=True)
        self._loop_thread.start()
        return loop

    def _begin_async(self, job: Job) -> None:
        assert self._loop is not None
        handler = self._known_handler(job)
        if handler is None or not handler.is_async:
            return self._to_thread(job)
        task = self._loop.create_task(self._work_async(job, handler), context=Context())
        self._coroutines.add(task)
        return None

    async def _work_async(self, job: Job, handler: Handler) -> None:
        """Each job has its own asyncio task, so that cancelling one can't reach the next."""
        from asyncio import current_task

        job.coroutine = task = current_task()
        if task and job.state in (JobState.INTERRUPTING, JobState.CANCELLED):
            task.cancel()
        result = await calling.call_async(job, handler)
        job.coroutine = None
        self._coroutines.discard(task)
        self._finish((job, result))
        if following := self._next(job):
            self._begin_async(following)
