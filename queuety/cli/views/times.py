"""Times as people read them, always in UTC."""

import time

from queuety.times import format_duration, parse_timestamp


def date_and_time(at: str) -> str:
    return f"{at[:10]} {at[11:19]}"


def clock(at: str) -> str:
    return at[11:23]


def between(start: str, end: str) -> str:
    return format_duration(max(parse_timestamp(end) - parse_timestamp(start), 0))


def relative(at: str) -> str:
    ahead = parse_timestamp(at) - time.time()
    span = format_duration(max(round(abs(ahead)), 1))
    return f"in {span}" if ahead > 0 else f"{span} ago"


def dated(at: str) -> str:
    return f"{date_and_time(at)} UTC ({relative(at)})"
