"""The ids of runs and tasks, and the labels of queues and groups, as the tables hold them."""

import os
import re
import threading
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from queuety.values import printable

RUN_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LONGEST_LABEL = 200
ALONE = "alone"

_clock_lock = threading.Lock()
_last_tick = 0


def new_run_id(now: float) -> str:
    """A UUIDv7 with 12 more bits of time, which grows with each call in one process."""
    global _last_tick
    with _clock_lock:
        tick = int(now * 1000 * 4096)
        _last_tick = tick = _last_tick + 1 if 0 <= _last_tick - tick < 4096_000 else tick
    time, random = f"{tick:015x}", os.urandom(8).hex()
    variant = "89ab"[int(random[0], 16) & 3]
    return f"{time[:8]}-{time[8:12]}-7{time[12:]}-{variant}{random[1:4]}-{random[4:]}"


def first_run_id(time: float) -> str:
    """Text that sorts before the id of every run made from that time on."""
    digits = f"{max(0, int(time * 1000)):012x}"
    return f"{digits[:8]}-{digits[8:]}"


def is_run_id(text: str) -> bool:
    return RUN_ID.fullmatch(text) is not None


def key_digest(name: str, key: str) -> str:
    return sha256(printable(f"{name}:{key}").encode()).hexdigest()[:40]


def task_id(run_id: str, ticket: int) -> str:
    return f"{run_id}:{ticket:08d}"  # padded, so that ids sort as tickets do


def run_of(task: str) -> str:
    """The run's id that a task's id begins with."""
    return task[:36]


def split_task_id(id: str) -> tuple[str, int]:
    run_id, _, ticket = id.partition(":")
    return run_id, int(ticket)


def ticket_of(task: str) -> int:
    return int(task.partition(":")[2])


def is_storable(text: str) -> bool:
    return text.isprintable() and len(text) <= _LONGEST_LABEL


@lru_cache(maxsize=1024)
def label(text: str) -> str:
    """A queue's or a group's name, made fit for an index. Most stay as they are."""
    if is_storable(text) and "|" not in text:
        return text
    kept = "".join(letter for letter in text[:100] if letter.isprintable() and letter != "|")
    return f"{kept}~{sha256(printable(text).encode()).hexdigest()[:32]}"


def partition_of(queue: str, restriction: str | None = None) -> str:
    """Tasks wait in one partition for each queue and restriction.

    The restriction is ALONE for a task that keeps killing workers, or `METHOD HANDLER` for a task
    whose handler a worker could not import.
    """
    return label(queue) if restriction is None else f"{label(queue)}|{restriction}"


class Partition(NamedTuple):
    queue: str
    restriction: str  # empty where any worker of the queue may take its tasks


@lru_cache(maxsize=1024)
def split_partition(partition: str) -> Partition:
    queue, _, restriction = partition.partition("|")
    return Partition(queue, restriction)
