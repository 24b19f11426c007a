"""Stores what a step's handler writes through `logging` in the log of its run."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from queuety.handlers import secrets
from queuety.worker.job import current_job
from queuety.worker.settings import log as worker_log


class _Capture(logging.Handler):
    def handle(self, record: logging.LogRecord) -> bool:
        """Store a job's record. It takes no lock, so one slow job can't hold up the others."""
        if (job := current_job.get()) is None:
            return self._pass_on(record)
        logger, message = job.data_mask.text(record.name), job.clean(self._text(record))
        job.note("log", {"level": record.levelname, "logger": logger, "message": message})
        job.keep_pace()
        return True

    def mask(self, record: logging.LogRecord) -> None:
        """Mask the secrets in a record, before the application's own log handlers see it."""
        if not secrets.in_use or record.name == worker_log.name:  # ours are masked already
            return
        job = current_job.get()
        if mask := job.message_mask if job else secrets.mask_of_all_calls():
            text = self._text(record)
            # Where a record can't be formatted, `logging` would print its arguments.
            if (masked := mask.message(text)) != text or not hasattr(record, "message"):
                record.msg, record.args = masked, None
                record.exc_info = record.exc_text = record.stack_info = None

    def _text(self, record: logging.LogRecord) -> str:
        try:
            return self.format(record)
        except Exception as error:
            return f"{record.msg!r} can't be formatted: {type(error).__name__}"

    def _pass_on(self, record: logging.LogRecord) -> bool:
        """Print a record from outside any job, if it would have gone to `logging.lastResort`."""
        logger, fallback = logging.getLogger(record.name), logging.lastResort
        while not logger.handlers and logger.parent:
            logger = logger.parent
        if logger.handlers == [self] and fallback and record.levelno >= fallback.level:
            self.mask(record)
            fallback.handle(record)
        return False


class _Root:
    """Lowers the root logger's level to INFO while any worker runs.

    It is also a filter on the application's log handlers, so that they get no more than before.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.capture = _Capture()
        self.level = logging.WARNING

    def filter(self, record: logging.LogRecord) -> bool:
        logger = logging.getLogger(record.name)
        while not logger.level and logger.parent:
            logger = logger.parent
        self.capture.mask(record)
        return logger is not logging.root or record.levelno >= self.level

    def open(self) -> None:
        self.level = logging.root.level
        for handler in logging.root.handlers:
            handler.addFilter(self)
        logging.root.addHandler(self.capture)
        logging.root.setLevel(min(self.level, logging.INFO))

    def close(self) -> None:
        logging.root.setLevel(self.level)
        logging.root.removeHandler(self.capture)
        for handler in logging.root.handlers:
            handler.removeFilter(self)


_root = _Root()


@contextmanager
def capturing_logs() -> Iterator[None]:
    with _root.lock:
        _root.users += 1
        if _root.users == 1:
            _root.open()
    try:
        yield
    finally:
        with _root.lock:
            _root.users -= 1
            if not _root.users:
                _root.close()
