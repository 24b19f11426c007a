"""Keeps the result clean while a command imports or calls users' code."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from queuety.cli.output import say
from queuety.text import escape
from queuety.worker.settings import log

_IN_THE_TIMELINE = ("attempt_failed", "handler_missing", "run_failed")


@contextmanager
def user_code() -> Iterator[None]:
    with _output_diverted(), _worker_log_relayed():
        yield


@contextmanager
def _output_diverted() -> Iterator[None]:
    """What is printed meanwhile goes to standard error, even from a subprocess."""
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if sys.__stdout__:
            sys.__stdout__.flush()
        os.dup2(results, 1)
        os.close(results)


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "event", None) not in _IN_THE_TIMELINE:
            say(escape(record.getMessage()))


@contextmanager
def _worker_log_relayed() -> Iterator[None]:
    """Left to itself, `logging` would print handlers' errors unescaped, and a second time."""
    before = log.handlers, log.propagate
    log.handlers, log.propagate = [_Relay()], False
    try:
        yield
    finally:
        log.handlers, log.propagate = before
