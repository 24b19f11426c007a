"""The `Queuety` class. The command line, the HTTP API and the web pages are thin layers over it."""

from functools import cached_property
from typing import Any

from queuety.client.aio import Aio
from queuety.client.dispatching import Dispatching
from queuety.client.sending import Sending
from queuety.client.time_travel import TimeTravel
from queuety.client.working import Working


class Queuety(Working, Dispatching, Sending, TimeTravel):
    """Everything that can be done with one database. Threads and forks may share one."""

    @cached_property
    def aio(self) -> Any:
        """The same methods, for `await`."""
        return Aio(self)
