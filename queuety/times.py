"""Durations and timestamps. Inside queuety both are seconds; users see text."""

import re
from datetime import UTC, datetime, timedelta

from queuety.errors import InvalidInput

_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_PART = re.compile(r"(\d+(?:\.\d+)?) ?(ms|[dhms]) ?", re.ASCII)
_NUMBER = re.compile(r"\d+(\.\d+)?", re.ASCII)
_TIMESTAMP_START = r"\d{4}(-|W\d|\d{4}(T| \d))"
# `fromisoformat` alone takes the offset in `2027-01-02+01:00` for the time of day, and the
# half hour in `T09.5` for half a second.
_TIMESTAMP = (
    r"\d{4}-?(\d\d-?\d\d|W\d\d(-?\d)?)"
    r"([^\d+-]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)? ?([Z+-].*)?)?"
)
MAX_DURATION = 1000 * 365 * 86400.0


def parse_duration(value: object) -> float:
    """Seconds, from `250ms`, `1h30m`, a number or a timedelta."""
    seconds: float = -1.0
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and 0 < len(text := value.strip()) < 100:
        if _NUMBER.fullmatch(text):
            seconds = float(text)
        elif not _PART.sub("", text):
            seconds = sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(text))
    if not 0 <= seconds <= MAX_DURATION:
        raise InvalidInput(
            f"{value!r} is not a duration. Write 250ms, 30s, 5m, 1h30m, 2d or a number of seconds."
        )
    return float(seconds)


def parse_timestamp(value: object) -> float:
    """Seconds since the epoch, from ISO 8601 or a `datetime`. Text with no offset is in UTC."""
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise InvalidInput(
            f"The datetime {value} has no time zone, so it could be local time or UTC. "
            "Use datetime.now(UTC), or call .astimezone() on it if it is local time."
        )
    try:
        moment = value if isinstance(value, datetime) else _read_timestamp(value)
        return moment.astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{value!r} is not a timestamp. Write it as 2027-01-02T09:30:00Z."
        ) from None


def _read_timestamp(value: object) -> datetime:
    if not (isinstance(value, str) and re.fullmatch(_TIMESTAMP, text := value.strip().upper())):
        raise ValueError(value)
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def is_timestamp(value: object) -> bool:
    """Whether a delay is meant as a timestamp. Digits alone, such as 20270102, are seconds."""
    if isinstance(value, str):
        return bool(re.match(_TIMESTAMP_START, value.strip().upper()))
    return isinstance(value, datetime)


def due_time(value: object, now: float) -> float:
    """When a delay ends, given as a duration from `now` or as a timestamp."""
    return parse_timestamp(value) if is_timestamp(value) else now + parse_duration(value)


def iso(seconds: float) -> str:
    """A time as ISO 8601 text of fixed width, so that two times compare correctly as text."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.3g}ms" if seconds < 0.1 else f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{seconds:.3g}s"
    parts, rest = [], round(seconds)
    for unit in "dhms":
        count, rest = divmod(rest, int(_UNITS[unit]))
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts[:2])
