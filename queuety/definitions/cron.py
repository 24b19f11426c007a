"""Cron lines: what they may say, and the instants that they stand for in a time zone."""

import re
from bisect import bisect_right
from datetime import datetime, timedelta
from math import floor
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from queuety.errors import InvalidInput, did_you_mean

NEVER = 253402300799.0  # the end of the year 9999

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIVE_FIELDS = "Write minute, hour, day, month and weekday, as in '30 2 * * *'."
_RANGE = re.compile(r"(\w+)-(\w+)(?:/0*([1-9]\d?))?", re.ASCII)


class _Field(NamedTuple):
    values: range
    names: str = ""

    def position(self, word: str) -> int:
        """Raises ValueError for a word that is no value of this field."""
        if word.isdigit():
            return self.values.index(int(word))
        return self.names.split().index(word)


_WEEKDAYS = _Field(range(8), "SUN MON TUE WED THU FRI SAT")  # 7 is Sunday too
_FIELDS = (
    _Field(range(60)),
    _Field(range(24)),
    _Field(range(1, 32)),
    _Field(range(1, 13), "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"),
    _WEEKDAYS,
)


class Cron:
    """A cron line in a time zone.

    cronsim finds the wall-clock times, and we apply the zone, since cronsim misses slots where the
    clocks change by half an hour.
    """

    def __init__(self, line: str, timezone: str) -> None:
        self._fields = _plain_fields(line)
        self._zone = ZoneInfo(timezone)
        # Lint refuses six fields, but a stored definition may have them. Seconds then come first.
        self._is_time_of_day = len(self._fields) == 5 and not any(
            field.startswith("*") for field in self._fields[:2]
        )

    def next_slot(self, after: float) -> float:
        local = datetime.fromtimestamp(floor(after), self._zone)
        # Before the clocks go back, wall-clock times that have passed will come a second time.
        setback = timedelta(seconds=local.replace(fold=1).timestamp() - local.timestamp())
        soonest = NEVER
        for wall_time in CronSim(" ".join(self._fields), local.replace(tzinfo=None) - setback):
            slots = self._slots(wall_time)
            soonest = min([soonest, *(slot for slot in slots if slot > after)])
            if slots and slots[0] > after:
                break
        return soonest

    def latest_slot(self, now: float, known_slot: float) -> float:
        """The last slot up to `now`: the earliest second whose next slot is after `now`."""
        seconds = range(floor(known_slot), floor(now) + 1)
        return float(seconds.start + bisect_right(seconds, now, key=self.next_slot))

    def _slots(self, wall_time: datetime) -> list[float]:
        """When a wall-clock time is due: once for a time of day, else whenever clocks show it."""
        instants = self._instants(wall_time)
        if not self._is_time_of_day:
            return instants
        while not instants:
            wall_time += timedelta(minutes=1)
            instants = self._instants(wall_time)
        return instants[:1]

    def _instants(self, wall_time: datetime) -> list[float]:
        """When clocks show a time: never if they skip it, and twice if they repeat it."""
        first, second = (wall_time.replace(tzinfo=self._zone, fold=n).timestamp() for n in (0, 1))
        return [] if first > second else sorted({first, second})


def check_cron(line: str) -> None:
    if fault := _fault(line):
        raise InvalidInput(f"{line[:100]!r} is not a cron line: {fault}")


def _fault(line: str) -> str | None:
    fields = _plain_fields(line)
    if fields == ["@REBOOT"]:
        return "a schedule has no start-up to run at. Dispatch the run when your program starts."
    if fields and fields[0].startswith("@"):
        close = did_you_mean(line[:100], _NICKNAMES) or f" Use {', '.join(_NICKNAMES)}, or `every`."
        return f"there is no such nickname.{close}"
    if len(fields) > 5:
        return (
            f"it has {len(fields)} fields, and cron has five, with none for seconds or years. "
            f"{_FIVE_FIELDS} For an interval such as 30s, use `every`."
        )
    try:
        next(CronSim(" ".join(fields), datetime(2000, 1, 1)))
    except (CronSimError, StopIteration, ValueError) as error:
        return f"{str(error).lower() or 'it is never due'}. {_FIVE_FIELDS}"
    return None


def _plain_fields(line: str) -> list[str]:
    """The fields as cronsim takes them: with no nickname, and no range that wraps around."""
    fields = _NICKNAMES.get(line.strip().lower(), line).upper().split()
    if len(fields) != len(_FIELDS):
        return fields
    return [
        ",".join(_unwrapped(term, field) for term in text.split(","))
        for text, field in zip(fields, _FIELDS, strict=True)
    ]


def _unwrapped(term: str, field: _Field) -> str:
    """`FRI-MON` as `5,6,0,1`. Any other term is left for cronsim to read or to refuse."""
    if not (match := _RANGE.fullmatch(term)):
        return term
    try:
        start, end = field.position(match[1]), field.position(match[2])
    except ValueError:
        return term
    if start <= end:
        return term
    cycle = field.values[:7] if field is _WEEKDAYS else field.values
    return ",".join(map(str, [*cycle[start:], *cycle[: end + 1]][:: int(match[3] or 1)]))
