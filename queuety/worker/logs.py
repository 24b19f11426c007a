"""The worker's own log on standard error, as text or as one JSON object a line."""

import logging

from queuety.text import escape
from queuety.times import iso
from queuety.values import dumps, printable
from queuety.worker.settings import log


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = {"at": iso(record.created), "level": record.levelname.lower()}
        event, fields = getattr(record, "event", None), getattr(record, "fields", {})
        return dumps({**head, "event": event, "message": printable(record.getMessage()), **fields})


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = escape(record.getMessage())
        return f"{iso(record.created)[:19]}Z {record.levelname.lower():7} {text}"


def configure_log(format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format == "json" else _Text())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
