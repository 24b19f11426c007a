"""`Scenario`: one test's database, clock and mocks, around the real engine and worker."""

import threading
import time
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import msgspec

from queuety.client import Queuety
from queuety.client.arguments import Duration, PathLike
from queuety.client.results import RunStatus, Sent
from queuety.errors import InvalidInput, did_you_mean
from queuety.testing.clock import Clock
from queuety.testing.expectations import ScenarioFailed, compare
from queuety.testing.library import Library
from queuety.testing.mocks import Mocks
from queuety.times import format_duration, parse_duration, parse_timestamp
from queuety.values import to_json
from queuety.worker.settings import Settings

_ONE_AT_A_TIME = Settings(concurrency=1, grace=0)  # mocks then answer in a fixed order
_MOST_RETRY_WAITS = 1000
_ROUNDING = 1e-5  # ten times `100ms` has to reach a timer of `1s`


class Scenario:
    """Each verb returns once nothing more can happen without an event or the passing of time."""

    def __init__(
        self,
        *paths: PathLike | Library,
        app_dir: PathLike | None = None,
        now: str | datetime | None = None,
        timeout: Duration = 30,
    ) -> None:
        """`timeout` is the real time that the runs may work for without coming to rest."""
        start = int(time.time()) if now is None else parse_timestamp(now)
        self._library = _library(paths, app_dir)
        self._timeout = parse_duration(timeout)
        self._mocks = Mocks(self._library.handlers)
        self._run: str | None = None
        self._folder = TemporaryDirectory(prefix="queuety-test-")
        self.client = Queuety(Path(self._folder.name, "test.db"), app_dir=self._library.app_dir)
        self.client._loader = self._mocks.load
        self._clock = Clock(self.client.database, start)
        self._library.store(self.client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.client.close()
        self._folder.cleanup()

    @property
    def run(self) -> str:
        """The id of the run that was dispatched last, which the other verbs act on."""
        if self._run is None:
            raise InvalidInput("There is no run yet. Call dispatch first.")
        return self._run

    def mock(self, handler: str, outcome: object, *later: object) -> None:
        """One outcome for each call; the last repeats. An exception is raised, a value returned."""
        self._mocks.add(handler, (outcome, *later))

    def dispatch(self, name: str, payload: object = None, *, key: object = None) -> str:
        self._library.require(name)
        self._run = self.client.dispatch(name, payload, key=key)
        self.settle()
        return self._run

    def send(self, event: str, payload: object = None, *, run: str | None = None) -> Sent:
        """A refusal raises `EventRefused`."""
        sent = self.client.send(run or self.run, event, payload)
        self.settle()
        return sent

    def advance(self, duration: Duration) -> None:
        """Move the clock forward, and stop at each timer on the way."""
        end = self._clock.now + parse_duration(duration)
        while (due := self._clock.upcoming().next_due) is not None and due <= end + _ROUNDING:
            self._clock.now = due
            self.settle()
        self._clock.now = max(self._clock.now, end)

    def status(self, run: str | None = None) -> RunStatus:
        return self.client.status(run or self.run)

    def calls(self, handler: str) -> list[dict[str, Any]]:
        """The arguments of each call so far, whether the handler is mocked or not."""
        return self._mocks.calls(handler)

    def expect(self, *, run: str | None = None, **fields: Any) -> None:
        """Check fields of the status, and `calls`: how often each handler has been called."""
        __tracebackhide__ = True
        status = self.status(run)
        actual = msgspec.to_builtins(status)
        actual["calls"] = {name: len(self.calls(name)) for name in fields.get("calls", ())}
        for field in fields.keys() - actual.keys():
            raise InvalidInput(f"A status has no field {field!r}.{did_you_mean(field, actual)}")
        compare(to_json(fields, "expect"), actual, _why_it_failed(status))

    def settle(self) -> None:
        """Do all the work there is, moving the clock only for retries and rate limits."""
        for _ in range(_MOST_RETRY_WAITS):
            self._work()
            has_work, due = self._clock.upcoming()
            if not has_work:
                return
            if due is None:
                raise self._unsettled("a task can't start, as its queue is paused")
            self._clock.now = due
        raise self._unsettled(f"it still retries after {_MOST_RETRY_WAITS:,} waits")

    def _work(self) -> None:
        out_of_time = threading.Event()
        alarm = threading.Timer(self._timeout, out_of_time.set)
        alarm.start()
        try:
            self.client._work(
                _ONE_AT_A_TIME, out_of_time, until=lambda: True, loader=self._mocks.load
            )
        finally:
            alarm.cancel()
        if self._mocks.missing:
            raise ScenarioFailed(f"{self._mocks.missing[0]} Or else mock it.")
        if out_of_time.is_set():
            raise self._unsettled(f"it is still at work after {format_duration(self._timeout)}")

    def _unsettled(self, reason: str) -> ScenarioFailed:
        status = self.status()
        handlers = {wait["handler"] for wait in status.waiting_for if wait.get("handler")}
        place = ", ".join(sorted(handlers)) or status.current_state
        return ScenarioFailed(
            f"The run never settles: {reason}." + (f" It is at {place}." if place else "")
        )


def _library(paths: tuple[PathLike | Library, ...], app_dir: PathLike | None) -> Library:
    """Scenario files share a library that was read once."""
    shared = next((each for each in paths if isinstance(each, Library)), None)
    return shared or Library([each for each in paths if not isinstance(each, Library)], app_dir)


def _why_it_failed(status: RunStatus) -> str:
    if (error := status.error) is None:
        return ""
    return f"The run failed at {error.step or 'its start'} with {error.type}: {error.message}"
