"""Timestamps as expressions see them: ISO 8601 text, in UTC if it has no offset."""

import re
from datetime import UTC, datetime, timedelta

from queuety.definitions.templates.decimals import Exact
from queuety.definitions.templates.wording import describe
from queuety.times import parse_duration, parse_timestamp

# `fromisoformat` alone takes any separator, so it would read the id 2027-01-02-17 as a time.
TIMESTAMP = re.compile(r"[0-9]{4}-?(?:[0-9]{2}-?[0-9]{2}|W[0-9]{2}(?:-?[0-9])?)(?:[Tt ][0-9].*)?")

_BELOW_MICROSECONDS = re.compile(r"[.,][0-9]{6}([0-9]+)")


def instant_in(value: object) -> tuple[datetime, str] | None:
    """The moment that a timestamp names, and the digits that are too fine for a `datetime`."""
    if not (isinstance(value, str) and TIMESTAMP.fullmatch(value)):
        return None
    try:
        moment = _moment(value)
    except ValueError:
        return None
    finer = _BELOW_MICROSECONDS.search(value)
    return moment, finer[1].rstrip("0") if finer else ""


def plus(time: object, duration: object) -> str:
    return _shifted(time, _span(duration))


def minus(time: object, duration: object) -> str:
    return _shifted(time, -_span(duration))


def _span(duration: object) -> timedelta:
    seconds = parse_duration(str(duration) if isinstance(duration, Exact) else duration)
    return timedelta(seconds=seconds)


def _shifted(time: object, span: timedelta) -> str:
    if not isinstance(time, str):
        raise TypeError(f"a timestamp is text, not {describe(time)}")
    parse_timestamp(time)  # raises the usual error if this is no timestamp
    return (_moment(time) + span).isoformat(timespec="microseconds")


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text.upper())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
