"""The real product under a virtual clock. All that these tests need of its insides is here."""

import threading
from unittest import mock

from queuety.handlers.loading import HandlerNotFound
from queuety.history.timeline import Timeline
from queuety.worker.settings import Settings


def use_clock(client, clock):
    client.database.dialect.clock = lambda: clock.now


def clock_of(scenario):
    return scenario._clock


def database_of(scenario):
    return scenario.client.database.dialect.url.database


def last_kept_entry(client, run, marker):
    """The last entry of the past that a `rewound` or `forked` entry keeps. Users don't see it."""
    [entry] = Timeline(client.database.peek, run).entries(range(marker, marker + 1))
    return entry.last_kept


def forget_handlers(client):
    """Make it a sender that can't import guards, and so leaves them to a worker."""
    client._loader = mock.Mock(side_effect=HandlerNotFound("not installed here"))


def impatient_senders():
    """A sender waits some real seconds for a worker's verdict, but here the two take turns."""
    return mock.patch("queuety.client.sending._WAIT_FOR_VERDICT", 0)


def work(client, concurrency, between_turns, when_idle):
    """Be a worker until either function returns true. They run while it commits nothing."""
    stop = threading.Event()
    stop.is_set = between_turns
    client._work(Settings(concurrency=concurrency), stop, until=when_idle)


def wake_worker(client):
    """A worker notices a write at once, but not that a virtual clock has moved."""
    client.pause_queue("unused")
    client.resume_queue("unused")
