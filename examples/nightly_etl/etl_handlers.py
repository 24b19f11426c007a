"""The transform and the load. The extract needs no Python."""

import csv
import io
import logging
from dataclasses import astuple, dataclass, fields
from datetime import date
from typing import Any, TypedDict

from queuety import Context, PermanentError

log = logging.getLogger(__name__)


class BadRecord(PermanentError):
    pass


@dataclass
class Reading:
    id: int
    day: date
    celsius: float


@dataclass
class Rejected:
    id: int
    reason: str


class Report(TypedDict):
    loaded: int
    rejected: list[Rejected]


def parse(record: dict[str, Any]) -> Reading:
    try:
        day, fahrenheit = date.fromisoformat(record["day"]), float(record["fahrenheit"])
    except (KeyError, TypeError, ValueError) as error:
        raise BadRecord(f"The record can't be read: {error}") from None
    if not -130 <= fahrenheit <= 140:
        raise BadRecord(f"{fahrenheit:g} °F is out of range")
    return Reading(record["id"], day, round((fahrenheit - 32) / 1.8, 1))


def load(results: list[Reading | Rejected], ctx: Context) -> Report:
    readings = [result for result in results if isinstance(result, Reading)]
    rejected = [result for result in results if isinstance(result, Rejected)]
    table = io.StringIO()
    header = [field.name for field in fields(Reading)]
    csv.writer(table).writerows([header, *map(astuple, readings)])
    ctx.put_artifact("readings.csv", table.getvalue())
    log.info("Loaded %d readings and rejected %d", len(readings), len(rejected))
    return {"loaded": len(readings), "rejected": rejected}
